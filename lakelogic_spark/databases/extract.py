"""A table of a database as rows for Spark, and as hashes that either of them can compute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.databases.catalog import CatalogTable
from lakelogic_spark.databases.columns import ReadColumn
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.databases.filters import PushedFilter
from lakelogic_spark.databases.jdbc import Database
from lakelogic_spark.databases.ranges import Ranges, cut
from lakelogic_spark.databases.sums import PART_SIZE, BucketSums, Suspects, integer_key_hash
from lakelogic_spark.errors import RunError
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hashing import hash_of
from lakelogic_spark.sql.quoting import identifier, literal

KEY_HASH, ROW_HASH = f"{hidden.PREFIX}key_hash", f"{hidden.PREFIX}row_hash"

_QUICK_HASH = f"{hidden.PREFIX}quick_hash"
_ROW_TO_KEY_HASH = 2**29
_INTEGERS = ("int2", "int4", "int8", "tinyint", "smallint", "mediumint", "int", "bigint")
_HALF = 2**30
_SUM = "DECIMAL(38,0)"


@dataclass
class Extract:
    """The rows of `table` that pass `filter`. The `key`, or else the whole row, spreads them over `buckets`.

    It opens at most `connections` at once. Nothing is read until a DataFrame is used, or sums are asked for.
    """

    database: Database
    dialect: ExactDialect
    table: CatalogTable
    columns: Sequence[ReadColumn]
    filter: PushedFilter
    key: Sequence[ReadColumn]
    buckets: int
    connections: int

    @cached_property
    def ranges(self) -> Ranges:
        kinds = {column.name: column.usual for column in self.columns}
        return cut(self.database, self.table, kinds, self.connections)

    @property
    def hashed(self) -> list[ReadColumn]:
        return [column for column in self.columns if column.is_hashed]

    def rounds(self, *, with_hashes: bool = False) -> list[DataFrame]:
        """Every row, in as few DataFrames as keep to the number of connections."""
        conditions, step = self.ranges.conditions("place"), self.connections
        starts = range(0, len(conditions) or 1, step)
        return [self._rows("", conditions[start : start + step], with_hashes) for start in starts]

    def rows(self, suspects: Suspects | None = None, *, in_ranges: bool = False) -> DataFrame:
        """The suspects, or every row, with the database's hashes. Without `in_ranges`, in one statement."""
        ranges = self.ranges.at_most(self.connections).conditions("place") if in_ranges else []
        return self._rows(self._among(suspects), ranges, with_hashes=True)

    def hashes(self, suspects: Suspects) -> DataFrame:
        """Only the database's hashes of these rows."""
        ranges = self._consistent_ranges().conditions("place")
        selected = [f"{self._key_hash()} AS k", f"{self._row_hash()} AS h"]
        read = self._read(selected, self._among(suspects), ranges)
        return read.selectExpr(f"CAST(k AS BIGINT) AS {KEY_HASH}", f"CAST(h AS BIGINT) AS {ROW_HASH}")

    def sums(self) -> BucketSums:
        """As the database computes them. Only they cross the network."""
        dialect, ranges, divide = self.dialect, self._consistent_ranges(), self.dialect.divide
        key = "k" if self.key else f"h {divide} {_ROW_TO_KEY_HASH}"
        inner = [f"{self._row_hash()} AS h", f"{self._may_be_odd()} AS odd"]
        inner += [f"{self._key_hash()} AS k"] if self.key else []
        # In halves, whose products fit a BIGINT, which is quicker than a decimal.
        part = f"({key} {divide} {PART_SIZE})"
        weighted = f"sum((h {divide} {_HALF}) * {part}) * {_HALF} + sum((h % {_HALF}) * {part})"
        texts = f"{dialect.as_text('sum(h)')} AS plain, {dialect.as_text(weighted)} AS weighted"
        totals = f"count(*) AS n, {texts}, count(odd) AS odd"
        pieces = [
            f"SELECT {n} AS piece, {key} % {self.buckets} AS bucket, {totals} "
            f"FROM (SELECT {', '.join(inner)} {self._clauses(condition)} {dialect.fence}) hashes GROUP BY 2"
            for n, condition in enumerate(ranges.conditions(ranges.column) or [""])
        ]
        # Each connection asks for one piece, and the database drops the others before it reads a row.
        asked = [f"piece = {n}" for n in range(len(pieces))] if ranges.cuts else []
        rows = self.database.read(f"({' UNION ALL '.join(pieces)}) lakelogic_sums", asked)
        typed = rows.selectExpr(
            "bucket", "n", f"CAST(plain AS {_SUM}) p", f"CAST(weighted AS {_SUM}) w", "odd"
        )
        with self.database.explained():
            found = (typed.groupBy("bucket").sum("n", "p", "w", "odd") if asked else typed).collect()
        self.require_unchanged()
        buckets = {
            int(bucket): (int(n), int(plain), int(weighted)) for bucket, n, plain, weighted, _ in found
        }
        return BucketSums(buckets, may_be_odd=any(row[4] for row in found))

    def plain_rows(self) -> DataFrame:
        """Every row of a table whose sums show no odd value. Should one come all the same, the read fails."""
        ranges = self.ranges.at_most(self.connections).conditions("place")
        return self._rows("", ranges, with_hashes=False, is_plain=True)

    def counts(self) -> tuple[int, dict[str, int]]:
        """How many rows the filter drops in the database; and by column, how many stand-ins are replaced."""
        mapped = [column for column in self.columns if column.is_read and column.is_mapped]
        if not mapped and not self.filter.sql:
            return 0, {}
        kept = f"({self.filter.sql or 'TRUE'}) IS TRUE"
        conditions = [f"NOT ({kept})", *(f"{kept} AND ({column.is_mapped})" for column in mapped)]
        counted = ", ".join(f"count(CASE WHEN {sql} THEN 1 END) AS c{n}" for n, sql in enumerate(conditions))
        ((dropped, *replaced),) = self.database.ask(f"SELECT {counted} FROM {self.table.relation}")
        return dropped, {column.name: n for column, n in zip(mapped, replaced, strict=True) if n}

    def require_unchanged(self) -> None:
        snapshot = self.database.server.snapshot
        if snapshot and snapshot.was_replaced(self.table):
            message = f"{self.database.spec} was truncated, rewritten or dropped while it was being read"
            raise RunError(message, self.database.spec.where, "Run again.")

    def with_hashes(self, rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
        """`rows` with the hashes as Spark computes them. `names` has their column for each of the table's."""

        def text_hash(columns: Sequence[ReadColumn]) -> str:
            texts = (f"coalesce({c.codec.in_spark(identifier(names[c.name]))}, '')" for c in columns)
            joined = f"concat_ws('|', {', '.join(texts) or 'NULL'})"
            return f"CAST(conv(substr({self.dialect.digest_in_spark(joined)}, 1, 15), 16, 10) AS BIGINT)"

        key = f"{text_hash(self.key) if self.key else ROW_HASH} DIV {_ROW_TO_KEY_HASH}"
        if self._has_integer_key:
            key = integer_key_hash(f"CAST({identifier(names[self.key[0].name])} AS BIGINT)")
        return rows.withColumn(ROW_HASH, F.expr(text_hash(self.hashed))).withColumn(KEY_HASH, F.expr(key))

    def sums_of(self, hashed: DataFrame, names: Mapping[str, str] | None = None) -> BucketSums:
        """The sums of rows that have their hashes. With the `names` of their columns, a fingerprint too."""
        terms = [
            *_thirds(ROW_HASH),
            *(f"{part} * ({KEY_HASH} DIV {PART_SIZE})" for part in _thirds(ROW_HASH)),
        ]
        if names:
            hashed, terms = self._with_quick_hash(hashed, names), [*terms, *_thirds(_QUICK_HASH)]
        grouped = hashed.groupBy(F.expr(f"{KEY_HASH} % {self.buckets}"))
        found = grouped.agg(F.count("*"), *(F.expr(f"sum({term})") for term in terms)).collect()
        buckets = {row[0]: (row[1], _whole(row[2:5]), _whole(row[5:8])) for row in found}
        return BucketSums(buckets, fingerprint=sum(_whole(row[8:]) for row in found))

    def fingerprint_of(self, rows: DataFrame, names: Mapping[str, str]) -> tuple[int, int]:
        """The count of `rows`, and their fingerprint."""
        totals = (f"coalesce(sum({term}), 0)" for term in _thirds(_QUICK_HASH))
        ((count, *thirds),) = self._with_quick_hash(rows, names).selectExpr("count(*)", *totals).collect()
        return count, _whole(thirds)

    def _with_quick_hash(self, rows: DataFrame, names: Mapping[str, str]) -> DataFrame:
        kinds = {names[column.name]: column.codec.kind for column in self.hashed}
        return rows.withColumn(_QUICK_HASH, F.expr(hash_of(kinds)))

    @property
    def _has_integer_key(self) -> bool:
        return (
            len(self.key) == 1 and self.key[0].codec.kind.is_integer and self.key[0].source.base in _INTEGERS
        )

    def _consistent_ranges(self) -> Ranges:
        """Only under a snapshot do several statements see one moment."""
        return self.ranges.at_most(self.connections) if self.database.server.snapshot else Ranges()

    def _row_hash(self) -> str:
        return self._text_hash(self.hashed)

    def _key_hash(self) -> str:
        if self._has_integer_key:
            key = self.key[0]
            return integer_key_hash(key.codec.select(key.sql) if key.usual.is_integer else key.sql)
        return f"({self._text_hash(self.key or self.hashed)} {self.dialect.divide} {_ROW_TO_KEY_HASH})"

    def _text_hash(self, columns: Sequence[ReadColumn]) -> str:
        texts = [column.codec.in_database(column.sql) for column in columns]
        return self.dialect.text_hash(texts, {column.source.charset for column in columns})

    def _may_be_odd(self) -> str:
        """NULL for a row that surely has no odd value."""
        risky = (column for column in self.columns if column.is_read and column.codec.can_be_odd)
        fitting = " AND ".join(f"({c.sql} IS NULL OR {c.codec.surely_fits(c.sql)})" for c in risky)
        return f"CASE WHEN {fitting or 'TRUE'} THEN NULL ELSE 1 END"

    def _among(self, suspects: Suspects | None) -> str:
        return "" if suspects is None else suspects.sql(self._key_hash(), self.dialect.divide)

    def _clauses(self, condition: str) -> str:
        terms = " AND ".join(filter(None, (self.filter.sql, condition)))
        return f"FROM {self.table.relation}" + (f" WHERE {terms}" if terms else "")

    def _read(self, selected: Sequence[str], condition: str, ranges: Sequence[str]) -> DataFrame:
        listed = ", ".join([*selected, *([f"{self.ranges.column} AS place"] if ranges else [])]) or "1 AS one"
        return self.database.read(f"(SELECT {listed} {self._clauses(condition)}) lakelogic_rows", ranges)

    def _rows(
        self, condition: str, ranges: Sequence[str], with_hashes: bool, is_plain: bool = False
    ) -> DataFrame:
        """An odd value is NULL in its column, and has its text in `hidden.ODD`."""
        read = {n: column for n, column in enumerate(self.columns) if column.is_read}
        selected = [f"{column.codec.select(column.sql)} AS c{n}" for n, column in read.items()]
        hashes = [f"{self._key_hash()} AS k", f"{self._row_hash()} AS h"] if with_hashes else []
        decoded = self._read([*selected, *hashes], condition, ranges).selectExpr(
            "*", *(f"{_decoded(column, f'c{n}', is_plain)} AS v{n}" for n, column in read.items())
        )
        values = (
            f"{f'v{n}' if n in read else _null(column)} AS {identifier(column.name)}"
            for n, column in enumerate(self.columns)
        )
        texts = {
            column.name: f"IF(v{n} IS NULL, {column.codec.own_text(f'c{n}')}, NULL)"
            for n, column in read.items()
            if column.codec.can_be_odd and not is_plain
        }
        entries = ", ".join(f"{literal(name)}, {text}" for name, text in texts.items())
        is_odd = f"coalesce({', '.join(texts.values())}) IS NOT NULL"
        odd = f"CASE WHEN {is_odd} THEN map({entries}) END" if texts else "NULL"
        signed = (
            [f"CAST(k AS BIGINT) AS {KEY_HASH}", f"CAST(h AS BIGINT) AS {ROW_HASH}"] if with_hashes else []
        )
        return decoded.selectExpr(*values, f"CAST({odd} AS MAP<STRING, STRING>) AS {hidden.ODD}", *signed)

    def no_rows(self) -> DataFrame:
        """The columns that `rounds` gives, with no word to the database."""
        nulls = (f"{_null(column)} AS {identifier(column.name)}" for column in self.columns)
        odd = f"CAST(NULL AS MAP<STRING, STRING>) AS {hidden.ODD}"
        return self.database.spark.sql(f"SELECT {', '.join([*nulls, odd])} WHERE FALSE")


def _decoded(column: ReadColumn, raw: str, is_plain: bool) -> str:
    if not (is_plain and column.codec.can_be_odd):
        return column.codec.decode(raw)
    failure = literal(f"a value of column '{column.name}' cannot be converted to {column.codec.kind}")
    return f"coalesce({column.codec.decode(raw)}, IF({raw} IS NULL, NULL, raise_error({failure})))"


def _null(column: ReadColumn) -> str:
    return f"CAST(NULL AS {column.codec.kind.sql})"


def _thirds(hash: str) -> list[str]:
    """Of 60 bits. Even weighted, their sums fit a BIGINT for 2**31 rows. Decimals take half as long again."""
    return [f"(shiftright({hash}, {shift}) & {2**20 - 1})" for shift in (0, 20, 40)]


def _whole(thirds: Sequence[int]) -> int:
    return sum(third << 20 * place for place, third in enumerate(thirds))
