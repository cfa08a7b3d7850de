"""Hold one moment of a PostgreSQL database open, for Spark's connections to read."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from lakelogic_spark.databases.catalog import CatalogTable
from lakelogic_spark.errors import RunError, scrub
from lakelogic_spark.spec.source import Connection

_CONNECT_SECONDS = 15
_SHARED_PARAMETERS = (
    "user",
    "password",
    "options",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "sslpassword",
)
_EXPORT = """
SELECT pg_export_snapshot(), to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"')
"""
_NO_TIMEOUTS = """
SELECT set_config(name, '0', FALSE) FROM pg_settings
WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout')
"""
# The transaction sees pg_class as it was, and pg_relation_filenode the file of this moment.
_REPLACED = """
SELECT count(*) FROM pg_class
WHERE oid = ANY (%s::oid[]) AND relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(oid)
"""


@dataclass
class ExportedSnapshot:
    """It takes no locks, so TRUNCATE and some ALTER TABLEs can still change what it sees."""

    id: str
    taken_at: str
    transaction: Any

    def was_replaced(self, table: CatalogTable) -> bool:
        with _explained("the connection that holds the snapshot was lost"):
            return bool(self.transaction.execute(_REPLACED, [list(table.storage)]).fetchone()[0])


@contextmanager
def exported(connection: Connection) -> Iterator[ExportedSnapshot]:
    try:
        import psycopg
    except ImportError as error:
        hint = 'Install this package with its extra: pip install ".[postgres]"'
        raise RunError(
            "one snapshot of PostgreSQL needs psycopg, which is not installed", hint=hint
        ) from error
    user, password = connection.login()
    with _explained("could not take a snapshot of the database"):
        held = psycopg.connect(libpq_url(connection.full_url(), user, password), autocommit=True)
    with closing(held):
        with _explained("could not take a snapshot of the database"):
            held.execute(_NO_TIMEOUTS)
            held.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            ((name, taken_at),) = held.execute(_EXPORT).fetchall()
        yield ExportedSnapshot(name, taken_at, held)


def libpq_url(jdbc_url: str, user: str, password: str) -> str:
    """The same database for psycopg. As in JDBC, the URL's own user and password win.

    >>> libpq_url("jdbc:postgresql://db/shop?ssl=true&tcpKeepAlive=true", "a b", "").partition("&connect")[0]
    'postgresql://db/shop?user=a%20b&sslmode=verify-full'
    """
    address, _, query = jdbc_url.removeprefix("jdbc:postgresql:").partition("?")
    given = dict(parse_qsl(query))
    parameters = {"user": user, "password": password}
    if given.get("ssl") == "true":
        parameters["sslmode"] = "verify-full"
    if given.get("targetServerType") in ("primary", "master"):
        parameters["target_session_attrs"] = "read-write"
    parameters |= {name: given[name] for name in _SHARED_PARAMETERS if name in given}
    parameters |= {"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "UTF8"}
    stated = urlencode({name: value for name, value in parameters.items() if value}, quote_via=quote)
    return f"postgresql:{address if address.startswith('//') else f'//localhost/{address}'}?{stated}"


@contextmanager
def _explained(what: str) -> Iterator[None]:
    import psycopg

    try:
        yield
    except psycopg.Error as error:
        said = scrub(" ".join(str(error).split()), foreign=True)
        hint = "This process must reach the same server as Spark does, and stay connected."
        raise RunError(f"{what}: {said}", hint=hint) from None
