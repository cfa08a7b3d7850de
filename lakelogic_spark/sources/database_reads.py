"""A contract's reads of a database: each is of one moment, and is stored before anything counts it."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import reduce

from lakelogic_spark.databases.catalog import CatalogColumn
from lakelogic_spark.databases.codecs import Codec, cast_to, unchanged
from lakelogic_spark.databases.columns import ReadColumn
from lakelogic_spark.databases.difference import Keep
from lakelogic_spark.databases.extract import Extract
from lakelogic_spark.databases.filters import PushedFilter
from lakelogic_spark.databases.generic import read_generic
from lakelogic_spark.databases.jdbc import Database
from lakelogic_spark.databases.ranges import Ranges
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.overlap import Watermark
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.sql.types import INT, Columns

_FLAG = Codec(INT, unchanged, cast_to(INT), unchanged, unchanged)


class GenericReads:
    """With the conversions of Spark's own reader. It is `overlap.Followed`."""

    key: Sequence[str] = ()

    def __init__(self, database: Database, keep: Keep) -> None:
        self.database, self.keep = database, keep
        self.name = database.spec.table or "a query"
        self.columns = self._columns()

    def _columns(self) -> Columns:
        return columns_of(self.database.read(self.database.relation))

    def quote(self, name: str) -> str:
        return self.database.dialect.quote(name)

    def constant(self, value: Watermark) -> str:
        """As JDBC's escapes, which each driver puts into its database's words."""
        if isinstance(value, Decimal):
            return format(value, "f")
        return f"{{{'ts' if isinstance(value, datetime.datetime) else 'd'} '{value}'}}"

    def highest(self, column: str, condition: str) -> str | None:
        query = f"SELECT max({self.quote(column)}) hi FROM {self.database.relation} WHERE {condition}"
        with self.database.explained():
            rows = self.database.read(f"({query}) lakelogic_high", preferTimestampNTZ="true")
            return rows.selectExpr("CAST(hi AS STRING)").collect()[0][0]

    def count(self, condition: str) -> int:
        return int(
            self.database.ask(f"SELECT count(*) n FROM {self.database.relation} WHERE {condition}")[0][0]
        )

    def fetch(self, condition: str, flags: dict[str, str]) -> Batch:
        database = self.database
        if condition or flags:
            listed = [*map(self.quote, self.columns)]
            listed += [f"{_as_flag(sql)} {self.quote(name)}" for name, sql in flags.items()]
            query = f"SELECT {', '.join(listed)} FROM {database.relation} WHERE {condition or '1 = 1'}"
            database = replace(database, spec=replace(database.spec, sql=query))
        rows, warnings = read_generic(database)
        with self.database.explained():
            return Batch(self.keep(rows), True, "jdbc", {"format": "jdbc"}, warnings)


class ExactReads(GenericReads):
    """Through a dialect, which loses no value."""

    def __init__(self, extract: Extract, keep: Keep) -> None:
        self.extract, self.key = extract, extract.table.key
        super().__init__(extract.database, keep)

    def _columns(self) -> Columns:
        return {column.name: column.codec.kind for column in self.extract.columns}

    def constant(self, value: Watermark) -> str:
        if isinstance(value, Decimal):
            return format(value, "f")
        return f"{'TIMESTAMP' if isinstance(value, datetime.datetime) else 'DATE'} '{value}'"

    def highest(self, column: str, condition: str) -> str | None:
        text = self.extract.dialect.as_text(f"max({self.quote(column)})")
        return self.database.ask(f"SELECT {text} AS hi FROM {self.database.relation} WHERE {condition}")[0][0]

    def fetch(self, condition: str, flags: dict[str, str]) -> Batch:
        """In one statement, unless ranges were asked for or all rows are read under a snapshot."""
        added = [
            ReadColumn(CatalogColumn(name, "int", "int"), _FLAG, INT, _as_flag(sql), "", True, False, False)
            for name, sql in flags.items()
        ]
        extract = replace(
            self.extract, columns=[*self.extract.columns, *added], filter=PushedFilter(condition)
        )
        if not self.database.connection.partition_column and (condition or not self.database.server.snapshot):
            extract.ranges = Ranges()
        with self.database.explained():
            stored = reduce(lambda first, second: first.union(second), map(self.keep, extract.rounds()))
        extract.require_unchanged()
        return Batch(stored, True, "jdbc", {"format": "jdbc"})


def _as_flag(condition: str) -> str:
    return f"CASE WHEN {condition} THEN 1 ELSE 0 END"
