"""The dialects, by the name that follows `jdbc:` in a URL."""

from collections.abc import Iterable

from lakelogic_spark.databases.dialect import Dialect
from lakelogic_spark.databases.postgres import Postgres
from lakelogic_spark.spec.source import Connection, SourceSpec

DIALECTS = {
    "postgresql": Postgres(),
    "mysql": Dialect("com.mysql.cj.jdbc.Driver", quote_mark="`", options={"useCursorFetch": "true"}),
    "mariadb": Dialect("org.mariadb.jdbc.Driver", quote_mark="`"),
    "sqlserver": Dialect("com.microsoft.sqlserver.jdbc.SQLServerDriver"),
    "oracle": Dialect("oracle.jdbc.OracleDriver"),
}


def dialect_of(connection: Connection) -> Dialect:
    return DIALECTS.get(connection.subprotocol(), Dialect())


def driver_packages(specs: Iterable[SourceSpec]) -> list[str]:
    """The Maven coordinates that a session of our own needs to read these."""
    packages = {dialect_of(spec.connection).package for spec in specs if spec.connection}
    return sorted(filter(None, packages))
