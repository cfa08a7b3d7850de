"""A table or a query of a database, over JDBC."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

from pyspark.sql import DataFrame

from lakelogic_spark.databases.catalog import CatalogTable
from lakelogic_spark.databases.columns import ColumnUse, read_columns
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.databases.difference import Keep, find_difference
from lakelogic_spark.databases.extract import KEY_HASH, Extract
from lakelogic_spark.databases.filters import push_down
from lakelogic_spark.databases.generic import read_generic
from lakelogic_spark.databases.jdbc import Database, Server, Servers, greet
from lakelogic_spark.databases.ranges import Ranges
from lakelogic_spark.databases.sums import BucketSums, bucket_count
from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources.base import Batch, NothingNew, SpecSource, Unread
from lakelogic_spark.sources.database_reads import ExactReads, GenericReads
from lakelogic_spark.sources.files.columns import with_value_options
from lakelogic_spark.sources.overlap import DatabaseIncrement
from lakelogic_spark.sources.window import Period
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.migration import DEFAULT_CONNECTIONS
from lakelogic_spark.sql.quoting import name_parts
from lakelogic_spark.sql.types import find


@dataclass(frozen=True)
class ReadRequest:
    """What a reader wants of a table. `filter` is Spark SQL, and `key` is by default the table's own.

    The proof's buckets are a multiple of `buckets`.
    """

    use: ColumnUse = field(default_factory=ColumnUse)
    filter: str | None = None
    key: Sequence[str] | None = None
    buckets: int = 1


class DatabaseSource(SpecSource):
    """A caller that knows the `server`, with its snapshot, the `table` or the `connections` may set them."""

    has_increments = True

    @cached_property
    def connections(self) -> int:
        connection = self.database.connection
        return connection.partitions if connection.partition_column else DEFAULT_CONNECTIONS

    @cached_property
    def server(self) -> Server:
        return greet(self.spark, self.spec)

    @property
    def is_exact(self) -> bool:
        return isinstance(self.server.dialect, ExactDialect)

    @property
    def dialect(self) -> ExactDialect:
        assert isinstance(self.server.dialect, ExactDialect)
        return self.server.dialect

    @cached_property
    def table(self) -> CatalogTable:
        spec, dialect, database = self.spec, self.dialect, Database(self.spark, self.spec, self.server)
        if spec.sql:
            return dialect.describe_query(
                database.ask, database.relation, database.read(database.relation).schema.fields
            )
        (found,) = dialect.describe(database.ask, [name_parts(spec.table or "")])
        if not found:
            database.read(database.relation)  # The database's own error says more.
            hint = "A table's name is quoted, so its case must be the database's."
            raise RunError(f"the database's catalog has no table {spec.table}", spec.where, hint)
        return found

    @cached_property
    def database(self) -> Database:
        """Refuses a table of which the user cannot see all."""
        if not self.is_exact:
            return Database(self.spark, self.spec, self.server)
        table, is_guarded = self.table, not self.spec.allow_row_security
        database = Database(
            self.spark, self.spec, self.server, every_row=is_guarded and table.hides_rows is None
        )
        if is_guarded and table.hides_rows:
            raise database.hidden_rows()
        if table.probe or database.every_row:
            database.ask(
                f"SELECT count(*) AS n FROM {table.probe or f'(SELECT 1 FROM {table.relation} LIMIT 0) t'}"
            )
        return database

    def extract(self, request: ReadRequest) -> Extract:
        dialect, table, utc = self.dialect, self.table, is_utc(self.spark)
        spelt: dict[str, str] = {}
        for name in (column.name for column in table.columns):
            if (other := spelt.setdefault(name.lower(), name)) != name:
                message = f"{self.spec} has the columns '{other}' and '{name}', and Delta ignores case"
                raise SpecError(
                    message, self.spec.where, "Read it through a view or a query that renames one."
                )
        columns = read_columns(dialect, table, self.spec, request.use, utc=utc)
        pushed = push_down(request.filter, {c.name: (c.sql, c.codec) for c in columns}, dialect, utc=utc)
        hashed = {column.name: column for column in columns if column.is_hashed}
        names = [find(name, hashed) for name in (table.key if request.key is None else request.key)]
        key = [hashed[name] for name in names if name] if all(names) else []
        buckets = bucket_count(table.rows, request.buckets)
        return Extract(self.database, dialect, table, columns, pushed, key, buckets, self.connections)

    def read(self) -> Batch:
        """Each action on the rows reads the database again. `stored_rows` reads it once."""
        if not self.is_exact:
            rows, warnings = read_generic(self.database)
            return Batch(rows, False, "jdbc", warnings=warnings)
        extract = self.extract(ReadRequest())
        if extract.table.pages and not (self.server.snapshot or self.database.connection.partition_column):
            extract.ranges = Ranges()  # An update can move a row from one range of pages to another.
        rows, warnings = _union(extract.rounds()), tuple(padding_warnings(extract))
        batch = Batch(rows, False, "jdbc", warnings=warnings, odd=self._odd(extract))
        return with_value_options(batch, self.spec, self.expected)

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        selection = contract.selection
        with Servers(self.spark) as servers:
            self.server = servers.open(self.spec)
            reads, odd, warnings = self._reads()
            found: Batch | NothingNew
            if selection.window:
                period = Period.of(contract, reads.columns)
                if not period.kind.is_temporal:
                    message = f"a window needs a date or a timestamp, and '{period.column}' is {period.kind}"
                    raise SpecError(message, selection.window.where, "Convert it in the query.")
                column = reads.quote(period.column)
                inside = (f"{column} {sign} {reads.constant(time)}" for sign, time in period.bounds.items())
                found = period.replacing(contract, reads.fetch(" AND ".join(inside), {}))
            elif cursor.is_incremental and selection.watermark_field:
                found = DatabaseIncrement(reads, contract, cursor).batch()
            else:
                found = reads.fetch("", {})
        if isinstance(found, NothingNew):
            return found

        def finished(batch: Batch) -> Batch:
            batch = replace(batch, odd=odd, warnings=(*warnings, *batch.warnings))
            return with_value_options(batch, self.spec, self.expected)

        return replace(finished(found), unread=found.unread and Unread(finished(found.unread.batch)))

    def _reads(self) -> tuple[GenericReads, tuple[str, ...], tuple[Problem, ...]]:
        """Also the odd columns, and warnings. The model may ask for a finer decimal, or for no zone."""
        if not self.is_exact:
            return GenericReads(self.database, self.usage.keep), (), ()
        wishes = {n.lower(): k for n, k in self.expected.items() if k.kind in ("decimal", "timestamp_ntz")}
        extract = self.extract(ReadRequest(ColumnUse(preferred=wishes, is_binding=False)))
        return ExactReads(extract, self.usage.keep), self._odd(extract), tuple(padding_warnings(extract))

    def _odd(self, extract: Extract) -> tuple[str, ...]:
        return tuple(
            c.name for c in extract.columns if c.codec.can_be_odd and not self.usage.is_unused(c.name)
        )


def stored_rows(extract: Extract, keep: Keep, on_progress: Callable[[float], None]) -> DataFrame:
    """Transfer every row, once. `on_progress` gets the share that has arrived."""
    rounds, stored = extract.rounds(), []
    with extract.database.explained():
        for number, rows in enumerate(rounds, 1):
            stored.append(keep(rows))
            on_progress(number / len(rounds))
    extract.require_unchanged()
    return _union(stored)


def proven_rows(extract: Extract, rows: DataFrame, keep: Keep) -> tuple[DataFrame, BucketSums, int]:
    """Make stored rows those of one moment, by the database's sums. Also return those, and the rows fetched.

    Rows that changed during the read are fetched again, as are odd ones, which have no hash in Spark.
    """
    # Rows that could not be stored are read from the database again, and would double its connections.
    found = find_difference(extract, rows, {c.name: c.name for c in extract.columns}, keep, at_once=False)
    proven = found.agreed.unionByName(found.fetched.drop(KEY_HASH)) if found.has_suspects else rows
    return proven, found.source, found.transferred


def padding_warnings(extract: Extract) -> Iterator[Problem]:
    spec = extract.database.spec
    for column in extract.columns:
        if column.is_read and column.source.base == "bpchar" and not column.source.dimensions:
            yield warning(
                f"column '{column.name}' of {spec} is char(n): its values are padded with spaces, "
                "and padded text differs from unpadded text here",
                spec.where,
                "Use trim(?) in its field, the validation rule 'trim', or a contract's trim step.",
            )


def _union(frames: Sequence[DataFrame]) -> DataFrame:
    return reduce(lambda first, second: first.union(second), frames)
