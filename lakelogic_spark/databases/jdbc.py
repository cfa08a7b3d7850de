"""Connections to a database through Spark: streamed, at one snapshot if it has one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, Row, SparkSession

from lakelogic_spark.databases.catalog import CatalogEntry, CatalogTable, ServerFacts
from lakelogic_spark.databases.dialect import Dialect, ExactDialect, SharedSnapshot
from lakelogic_spark.databases.registry import dialect_of
from lakelogic_spark.errors import DataError, LakelogicError, RunError, SpecError, scrub
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.secrets import with_hidden_options
from lakelogic_spark.spec.source import Connection, SourceSpec
from lakelogic_spark.sql.quoting import name_parts

MAX_CATALOG_ROWS = 1_000_000

_DRIVER_SAID = re.compile(r" WHERE 1=0\. (.+?)\.?(?: SQLSTATE: \w+)?$", re.MULTILINE)
_CUT_OFF = re.compile(
    "EOFException|Connection reset|Broken pipe|I/O error occurred|terminating connection|canceling statement"
    "|Socket error|Connection was killed|execution was interrupted|Server shutdown in progress"
)
_QUERY_FAULTS = (
    "syntax error",
    "ERROR: column",
    "ERROR: function",
    "error in your SQL syntax",
    "Unknown column",
)


@dataclass(frozen=True)
class Server:
    """A database that has answered. `facts` are None unless its dialect is exact."""

    dialect: Dialect
    facts: ServerFacts | None = None
    snapshot: SharedSnapshot | None = None


@dataclass(frozen=True)
class Database:
    """The database of one source. With `every_row`, a query fails where a policy would hide rows from it."""

    spark: SparkSession
    spec: SourceSpec
    server: Server
    every_row: bool = False

    @property
    def connection(self) -> Connection:
        assert self.spec.connection
        return self.spec.connection

    @property
    def dialect(self) -> Dialect:
        return self.server.dialect

    @property
    def relation(self) -> str:
        """The source in a FROM clause."""
        spec = self.spec
        return (
            f"(\n{spec.sql}\n) lakelogic_source"
            if spec.sql
            else self.dialect.qualified(name_parts(spec.table or ""))
        )

    def read(self, relation: str, predicates: Sequence[str] = (), **options: str) -> DataFrame:
        """Each of `predicates` is read by a task and a connection of its own."""
        connection, dialect = self.connection, self.dialect
        user, password = connection.login()
        session = ""
        if isinstance(dialect, ExactDialect) and self.server.facts:
            session = dialect.session(self.server.snapshot, every_row=self.every_row)
        given = {
            "user": user,
            "password": password,
            "driver": connection.driver or dialect.driver or "",
            # Without a fetch size, PostgreSQL's driver holds the whole result in memory.
            "fetchsize": str(connection.fetch_size),
            "sessionInitStatement": session,
            **dialect.options,
            # A database compares text by its own collation and padding, so a filter that Spark hands
            # over can keep other rows than the same filter in Spark.
            "pushDownPredicate": "false",
        }
        options |= {name: value for name, value in given.items() if value}
        url, reader = dialect.url_for_spark(connection.full_url()), self.spark.read
        with self.explained():
            if predicates:
                rows = reader.jdbc(url, relation, predicates=list(predicates), properties=options)
            else:
                rows = reader.format("jdbc").options(**options, url=url, dbtable=relation).load()
            rows = with_hidden_options(rows)
            rows.schema  # noqa: B018 (Spark Connect opens the database only now)
        return rows

    def ask(self, query: str) -> list[Row]:
        """The rows of a query whose result is small."""
        rows = self.read(f"({query}) lakelogic_answer")
        with self.explained():
            found = rows.limit(MAX_CATALOG_ROWS + 1).collect()
        if len(found) > MAX_CATALOG_ROWS:
            message = f"the database has over {MAX_CATALOG_ROWS:,} tables or columns to describe"
            raise RunError(message, self.spec.where, "Migrate it in parts, with tables.include.")
        return found

    def describe(self, entries: Sequence[CatalogEntry]) -> dict[CatalogEntry, CatalogTable | None]:
        """For reading them all: a table leaves out the rows of those that inherit it."""
        if not isinstance(self.dialect, ExactDialect):
            return dict.fromkeys(entries)
        found = self.dialect.describe(
            self.ask, [(entry.schema, entry.name) for entry in entries], own_rows=True
        )
        return dict(zip(entries, found, strict=True))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except SPARK_ERRORS as error:
            raise self._explanation(error) from None

    def hidden_rows(self) -> DataError:
        message = f"row-level security hides rows of {self.spec} from this user"
        hint = "Use a user with BYPASSRLS; or, to take the visible rows, set 'allow_row_security: true'."
        return DataError(message, self.spec.where, hint)

    def _explanation(self, error: BaseException) -> LakelogicError:
        text, spec, where = str(error), self.spec, self.connection.where
        # Spark calls any refusal a syntax error, and quotes our whole query before the reason.
        causes = _DRIVER_SAID.findall(text) if "JDBC_EXTERNAL_ENGINE_SYNTAX_ERROR" in text else ()
        reason = scrub(causes[0], foreign=True)[:600] if causes else summary(error)
        said = f"could not read {spec or 'the database'}: {reason}"
        if "ClassNotFoundException" in text or "No suitable driver" in text or "CLASS_NOT_FOUND" in text:
            package = self.dialect.package or "GROUP:ARTIFACT:VERSION"
            hint = f"Install it on the cluster, or add to spark-submit: --packages {package}"
            return RunError(f"Spark has no JDBC driver for {self.connection.subprotocol()}", where, hint)
        if "affected by row-level security" in text:
            return self.hidden_rows()
        if spec.sql and "No value specified for parameter" in text:
            return SpecError(said, spec.where, "JDBC takes a ? in the query for a parameter. Write it as ??.")
        if spec.sql and any(sign in text for sign in _QUERY_FAULTS):
            return SpecError(said, spec.where, "The query runs in the database, in its dialect.")
        if re.search("ERROR: relation|Table '.*' doesn't exist", text):
            return RunError(said, spec.where, "A table's name is quoted, so its case must be the database's.")
        if re.search("permission denied for|command denied to user", text):
            return RunError(
                said, spec.where, "Grant the user SELECT on all its columns, and USAGE on its schema."
            )
        if self.server.facts and _CUT_OFF.search(text):  # It has answered, so the url and login are right.
            hint = "The database or the network ended the query. Run again; the server's log may say why."
            return RunError(said, where, hint)
        return RunError(said, where, "Check the url, the user, the password and the table.")


def greet(spark: SparkSession, spec: SourceSpec) -> Server:
    """Find out which dialect the source's database speaks."""
    assert spec.connection
    dialect = dialect_of(spec.connection)
    if not isinstance(dialect, ExactDialect):
        return Server(dialect)
    hasty = replace(dialect, options={**dialect.options, **dialect.greeting})
    if facts := dialect.facts(Database(spark, spec, Server(hasty)).ask):
        return Server(dialect, facts)
    return Server(Dialect(dialect.driver, dialect.package, dialect.quote_mark, dialect.options))


class Servers(ExitStack):
    """The databases of one run. Each is read at one snapshot, if it can be, until the `with` block ends."""

    def __init__(self, spark: SparkSession) -> None:
        super().__init__()
        self.spark = spark
        self._opened: dict[tuple[str, str | None], Server] = {}

    def open(self, spec: SourceSpec, *, needs_snapshot: bool = False) -> Server:
        """Without `needs_snapshot`, a database that offers snapshots may be read without one."""
        assert spec.connection
        name = (spec.connection.url, spec.connection.user)
        if name not in self._opened:
            server = greet(self.spark, spec)
            try:
                server = self._at_snapshot(server, spec)
            except RunError:
                if needs_snapshot:
                    raise
            self._opened[name] = server
        return self._opened[name]

    def _at_snapshot(self, server: Server, spec: SourceSpec) -> Server:
        assert spec.connection
        held = (
            server.dialect.hold_snapshot(spec.connection)
            if isinstance(server.dialect, ExactDialect)
            else None
        )
        if not held:
            return server
        with ExitStack() as attempt:
            server = replace(server, snapshot=attempt.enter_context(held))
            Database(self.spark, spec, server).ask("SELECT 1 AS one")  # A proxy may lead to another server.
            self.push(attempt.pop_all())
        return server
