"""The dialects, by the name that follows `jdbc:` in a URL."""

from collections.abc import Iterable

from lakelogic_spark.databases.dialect import Dialect
from lakelogic_spark.databases.mysql.dialect import MARIADB_DRIVER, PERMIT_SCHEME, MySql
from lakelogic_spark.databases.postgres.dialect import Postgres
from lakelogic_spark.spec.source import Connection

# Without these, the drivers give a query's TINYINT(1) as a boolean and its YEAR as a date.
_AS_STORED = {"tinyInt1isBit": "false", "yearIsDateType": "false"}
_MYSQL_GREETING = {"connectTimeout": "30000", "socketTimeout": "30000"}

DIALECTS = {
    "postgresql": Postgres(
        "org.postgresql.Driver", "org.postgresql:postgresql:42.7.7", greeting={"loginTimeout": "30"}
    ),
    "mysql": MySql(
        "com.mysql.cj.jdbc.Driver",
        "com.mysql:mysql-connector-j:9.4.0",
        "`",
        {"useCursorFetch": "true", **_AS_STORED},
        _MYSQL_GREETING,
    ),
    "mariadb": MySql(
        MARIADB_DRIVER,
        "org.mariadb.jdbc:mariadb-java-client:3.5.11",
        "`",
        {"uuidAsString": "true", **_AS_STORED},
        _MYSQL_GREETING,
    ),
    "h2": Dialect("org.h2.Driver", "com.h2database:h2:2.3.232"),
    "sqlserver": Dialect("com.microsoft.sqlserver.jdbc.SQLServerDriver"),
    "oracle": Dialect("oracle.jdbc.OracleDriver"),
}


def dialect_of(connection: Connection) -> Dialect:
    name = connection.subprotocol()
    if name == "mysql" and (connection.driver == MARIADB_DRIVER or PERMIT_SCHEME in connection.full_url()):
        name = "mariadb"
    return DIALECTS.get(name, Dialect())


def driver_packages(connections: Iterable[Connection | None]) -> list[str]:
    """The Maven coordinates that a session of our own needs to read these."""
    return sorted(filter(None, {dialect_of(connection).package for connection in connections if connection}))
