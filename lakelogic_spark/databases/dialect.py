"""What differs from one database to the next. A dialect only makes settings and SQL text."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from lakelogic_spark.databases.catalog import (
    TABLE,
    Ask,
    CatalogColumn,
    CatalogEntry,
    CatalogTable,
    ServerFacts,
)
from lakelogic_spark.databases.codecs import Codec
from lakelogic_spark.spec.source import Connection
from lakelogic_spark.sql.types import DataType

_KINDS = {"BASE TABLE": TABLE, "TABLE": TABLE, "SYSTEM VERSIONED": TABLE}


class SharedSnapshot(Protocol):
    """One moment of a database, which any connection can read for as long as it is held."""

    id: str
    taken_at: str

    def was_replaced(self, table: CatalogTable) -> bool:
        """Whether the table has since lost the files in which that moment's rows were."""


@dataclass(frozen=True)
class Dialect:
    """A JDBC database in general, whose values Spark's own reader converts.

    `package` is the driver's Maven coordinate, if we can fetch it. Under the options of its `greeting`, a
    server that does not answer fails the first query within half a minute.
    """

    driver: str | None = None
    package: str | None = None
    quote_mark: str = '"'
    options: Mapping[str, str] = field(default_factory=dict)
    greeting: Mapping[str, str] = field(default_factory=dict)

    def quote(self, name: str) -> str:
        return self.quote_mark + name.replace(self.quote_mark, self.quote_mark * 2) + self.quote_mark

    def qualified(self, parts: Sequence[str]) -> str:
        return ".".join(map(self.quote, parts))

    def url_for_spark(self, url: str) -> str:
        return url

    def entries(self, ask: Ask, schemas: Sequence[str]) -> list[CatalogEntry]:
        """The users' tables and views. `schemas` are those that the file names, and so must be looked at."""
        query = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.TABLES"
        found = (entry_of(*row) for row in ask(query))
        return [entry for entry in found if entry.schema.lower() not in ("information_schema", "pg_catalog")]

    def may_hide_tables(self, ask: Ask) -> bool:
        """Whether the catalog may lack tables, since it shows only those that the user has a right on."""
        return False

    def primary_keys(self, ask: Ask) -> dict[tuple[str, str], tuple[str, ...]]:
        query = (
            "SELECT k.TABLE_SCHEMA, k.TABLE_NAME, k.COLUMN_NAME, k.ORDINAL_POSITION "
            "FROM INFORMATION_SCHEMA.KEY_COLUMN_USAGE k JOIN INFORMATION_SCHEMA.TABLE_CONSTRAINTS c "
            "ON c.CONSTRAINT_SCHEMA = k.CONSTRAINT_SCHEMA AND c.CONSTRAINT_NAME = k.CONSTRAINT_NAME "
            "AND c.TABLE_NAME = k.TABLE_NAME WHERE c.CONSTRAINT_TYPE = 'PRIMARY KEY'"
        )
        keys: dict[tuple[str, str], tuple[str, ...]] = {}
        for schema, table, column, _ in sorted(ask(query), key=lambda row: row[3]):
            keys[schema, table] = (*keys.get((schema, table), ()), column)
        return keys


def entry_of(schema: str, name: str, table_type: str) -> CatalogEntry:
    """From a row of the standard INFORMATION_SCHEMA.TABLES."""
    return CatalogEntry(schema, name, _KINDS.get(table_type, f"a {table_type.lower()}"))


class ExactDialect(Dialect):
    """A database whose every type we can read without loss, and which computes hashes for the proof."""

    divide = "DIV"
    """The operator of whole-number division."""
    fence = ""
    """Ends a subquery whose columns must be computed only once."""
    row_address = ""
    """The column by which `CatalogTable.pages` are read."""

    def facts(self, ask: Ask) -> ServerFacts | None:
        """None for another product that only speaks this protocol."""
        raise NotImplementedError

    def session(self, snapshot: SharedSnapshot | None, *, every_row: bool) -> str:
        """What each connection runs first. With `every_row`, a query fails rather than leave out rows."""
        raise NotImplementedError

    def hold_snapshot(self, connection: Connection) -> AbstractContextManager[SharedSnapshot] | None:
        return None

    def describe(
        self, ask: Ask, names: Sequence[Sequence[str]], *, own_rows: bool = False
    ) -> list[CatalogTable | None]:
        """The tables of these names. With `own_rows`, a table leaves out those of tables that inherit it."""
        raise NotImplementedError

    def describe_query(self, ask: Ask, relation: str, fields: Sequence[Any]) -> CatalogTable:
        """`fields` are the `StructField`s that Spark's own reader gives the query."""
        raise NotImplementedError

    def codec(self, column: CatalogColumn, wanted: DataType | None, *, utc: bool) -> Codec:
        """The column as the `wanted` type if the dialect has a way to that, else as its usual one."""
        raise NotImplementedError

    def type_in_sparks_reader(self, column: CatalogColumn) -> DataType | None:
        """If that is another kind of type than the usual one. SQL may have been written for it."""
        return None

    def stand_in(self, column: CatalogColumn, name: str, value: str | None) -> tuple[str, str] | None:
        """If the column can hold the stand-in `name`: the condition that it does, and `value` as SQL."""
        raise NotImplementedError

    def text_hash(self, texts: Sequence[str], charsets: Collection[str]) -> str:
        """The first 60 bits of the digest of `texts` in UTF-8, joined by '|', with nothing for a NULL."""
        raise NotImplementedError

    def digest_in_spark(self, value: str) -> str:
        """The digest that `text_hash` takes its bits from, in hexadecimal."""
        raise NotImplementedError

    def as_text(self, value: str) -> str:
        raise NotImplementedError

    def same_text(self, text: str, value: str) -> str:
        """Whether the SQL `text` has the very bytes of `value`."""
        raise NotImplementedError


def decimal_size(spark_field: Any) -> tuple[int | None, int]:
    """The precision and scale of a query's decimal, as far as the type that Spark cut it to tells."""
    kind, scale = spark_field.dataType, int(spark_field.metadata.get("scale", 0))
    kind = getattr(kind, "elementType", kind)
    if not hasattr(kind, "precision") or (kind.precision, kind.scale, scale) == (38, 18, 0):
        return None, 0
    return (kind.precision if kind.scale == scale else 39), scale
