"""The dialect of PostgreSQL 11 and later."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from lakelogic_spark.databases.catalog import Ask, CatalogColumn, CatalogEntry, CatalogTable, ServerFacts
from lakelogic_spark.databases.codecs import Codec
from lakelogic_spark.databases.dialect import ExactDialect, SharedSnapshot, decimal_size
from lakelogic_spark.databases.postgres import catalog, snapshot, types
from lakelogic_spark.databases.postgres.catalog import text_literal
from lakelogic_spark.spec.source import Connection
from lakelogic_spark.sql.types import TIMESTAMP, DataType

_OLDEST = 11
_ARGUMENTS_AT_ONCE = 50
_SETTINGS = (
    "TimeZone = 'UTC'",
    "extra_float_digits = 3",
    "bytea_output = 'hex'",
    "idle_in_transaction_session_timeout = 0",
    # Compiling a hash of every column takes longer than it saves.
    "jit = off",
)


class Postgres(ExactDialect):
    divide = "/"
    fence = "OFFSET 0"
    row_address = "ctid"

    def facts(self, ask: Ask) -> ServerFacts | None:
        ((banner, name),) = ask("SELECT version(), CAST(current_database() AS TEXT) AS name")
        product, version = banner.split()[:2]
        major = version.partition(".")[0].partition("beta")[0].partition("rc")[0]
        is_known = product == "PostgreSQL" and major.isdecimal() and int(major) >= _OLDEST
        return ServerFacts(product, version, name) if is_known else None

    def session(self, snapshot: SharedSnapshot | None, *, every_row: bool) -> str:
        # Without BEGIN the snapshot would end with this statement, and the query read current rows.
        opening = ["BEGIN"]
        if snapshot:
            opening = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
            opening.append(f"SET TRANSACTION SNAPSHOT '{snapshot.id}'")
        settings = [*_SETTINGS, *(["row_security = off"] if every_row else [])]
        return "; ".join([*opening, *(f"SET LOCAL {setting}" for setting in settings)])

    def hold_snapshot(self, connection: Connection) -> AbstractContextManager[SharedSnapshot]:
        return snapshot.exported(connection)

    def entries(self, ask: Ask, schemas: Sequence[str]) -> list[CatalogEntry]:
        return catalog.entries(ask)

    def describe(
        self, ask: Ask, names: Sequence[Sequence[str]], *, own_rows: bool = False
    ) -> list[CatalogTable | None]:
        return catalog.tables(ask, names, [self.qualified(parts) for parts in names], own_rows=own_rows)

    def describe_query(self, ask: Ask, relation: str, fields: Sequence[Any]) -> CatalogTable:
        each = ", ".join(
            f"({n}, {text_literal(field.name)}, pg_typeof(s.{self.quote(field.name)})::oid)"
            for n, field in enumerate(fields)
        )
        one_row = f"(SELECT 1) one LEFT JOIN (SELECT * FROM {relation} LIMIT 0) s ON TRUE"
        given = f"SELECT 0, c.*, -1, 0 FROM {one_row}, LATERAL (VALUES {each}) c"
        columns = []
        for column, field in zip(catalog.columns(ask, given)[0], fields, strict=True):
            if column.base == "bit":
                column = replace(column, precision=int(field.dataType.typeName() == "boolean"))
            elif column.base == "numeric" and column.precision is None:
                precision, scale = decimal_size(field)
                column = replace(column, precision=precision, scale=scale)
            depth = field.dataType.simpleString().count("array<") if column.dimensions else 0
            columns.append(replace(column, dimensions=max(column.dimensions, depth)))
        return CatalogTable(relation, tuple(columns))

    def codec(self, column: CatalogColumn, wanted: DataType | None, *, utc: bool) -> Codec:
        return types.codec(column, wanted, utc=utc)

    def type_in_sparks_reader(self, column: CatalogColumn) -> DataType | None:
        return TIMESTAMP if column.base == "time" and not column.dimensions else None

    def stand_in(self, column: CatalogColumn, name: str, value: str | None) -> tuple[str, str] | None:
        is_time = column.base in ("date", "timestamp", "timestamptz") and name.endswith("infinity")
        is_number = column.base == "numeric" and (name == "NaN" or (name.endswith("infinity") and not value))
        if column.dimensions or not (is_time or is_number):
            return None
        kind = column.base
        if is_number and column.precision:
            kind = f"numeric({column.precision},{column.scale})"
        # Before version 14, 'infinity' is no numeric.
        holds = f"lower({self.quote(column.name)}::text) = '{name.lower()}'"
        return holds, f"CAST({text_literal(value) if value else 'NULL'} AS {kind})"

    def text_hash(self, texts: Sequence[str], charsets: Collection[str]) -> str:
        starts = range(0, len(texts), _ARGUMENTS_AT_ONCE)
        runs = ("concat(" + ", '|', ".join(texts[n : n + _ARGUMENTS_AT_ONCE]) + ")" for n in starts)
        joined = " || '|' || ".join(runs) or "''"
        in_utf8 = joined if set(charsets) <= {"UTF8"} else f"convert_to({joined}, 'UTF8')"
        return f"('x' || substr(md5({in_utf8}), 1, 15))::bit(60)::int8"

    def digest_in_spark(self, value: str) -> str:
        return f"md5({value})"

    def as_text(self, value: str) -> str:
        return f"({value})::text"

    def same_text(self, text: str, value: str) -> str:
        return f"convert_to({text}, 'UTF8') = decode('{value.encode().hex()}', 'hex')"
