"""The dialect of MySQL and MariaDB. Neither lets two connections share a snapshot."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lakelogic_spark.databases.catalog import Ask, CatalogColumn, CatalogEntry, CatalogTable, ServerFacts
from lakelogic_spark.databases.codecs import Codec
from lakelogic_spark.databases.dialect import ExactDialect, SharedSnapshot, decimal_size, entry_of
from lakelogic_spark.databases.mysql import types
from lakelogic_spark.sql.types import BOOLEAN, DATE, TIMESTAMP, DataType

MARIADB_DRIVER = "org.mariadb.jdbc.Driver"
PERMIT_SCHEME = "permitMysqlScheme"

_SYSTEM_SCHEMAS = ("mysql", "information_schema", "performance_schema", "sys")
_FROM_SPARK = {
    "byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint", "float": "float",
    "double": "double", "decimal": "decimal", "date": "date", "timestamp": "datetime",
    "timestamp_ntz": "datetime", "binary": "longblob", "boolean": "bit",
}  # fmt: skip


class MySql(ExactDialect):
    def url_for_spark(self, url: str) -> str:
        """Spark knows no `jdbc:mariadb:`, and would quote names as if they were text."""
        if self.driver != MARIADB_DRIVER or PERMIT_SCHEME in url:
            return url.replace("jdbc:mariadb:", "jdbc:mysql:", 1)
        return f"{url.replace('jdbc:mariadb:', 'jdbc:mysql:', 1)}{'&' if '?' in url else '?'}{PERMIT_SCHEME}"

    def facts(self, ask: Ask) -> ServerFacts:
        ((version, name),) = ask("SELECT VERSION() AS version, DATABASE() AS name")
        return ServerFacts(
            "MariaDB" if "MariaDB" in version else "MySQL", version.partition("-")[0], name or ""
        )

    def session(self, snapshot: SharedSnapshot | None, *, every_row: bool) -> str:
        return "SET time_zone = '+00:00', net_write_timeout = 3600"

    def entries(self, ask: Ask, schemas: Sequence[str]) -> list[CatalogEntry]:
        """Those of the URL's database and of `schemas`; with neither, those of the whole server."""
        others = f"DATABASE() IS NULL AND TABLE_SCHEMA NOT IN ({_texts(_SYSTEM_SCHEMAS)})"
        scope = f"TABLE_SCHEMA IN ({', '.join(['DATABASE()', *map(_text, schemas)])})"
        query = f"SELECT {_converted('TABLE_SCHEMA TABLE_NAME TABLE_TYPE')} FROM information_schema.TABLES"
        return [
            entry_of(*row) for row in ask(f"{query} WHERE {others if not schemas else 'FALSE'} OR {scope}")
        ]

    def may_hide_tables(self, ask: Ask) -> bool:
        own = "REPLACE(GRANTEE, '''', '') = CURRENT_USER()"
        views = (
            f"SELECT 1 AS one FROM information_schema.{n}_PRIVILEGES WHERE {own}" for n in ("TABLE", "COLUMN")
        )
        return bool(ask(" UNION ".join(views)))

    def describe(
        self, ask: Ask, names: Sequence[Sequence[str]], *, own_rows: bool = False
    ) -> list[CatalogTable | None]:
        schemas = ", ".join({_text(parts[-2]) if len(parts) > 1 else "DATABASE()" for parts in names})
        scope = f"TABLE_SCHEMA IN ({schemas}) AND TABLE_NAME IN ({_texts(parts[-1] for parts in names)})"

        def by_table(view: str, columns: str, condition: str = "TRUE") -> dict[tuple[str, str], list[Any]]:
            selected = _converted(f"TABLE_SCHEMA TABLE_NAME {columns}")
            found = defaultdict(list)
            for row in ask(f"SELECT {selected} FROM information_schema.{view} WHERE {scope} AND {condition}"):
                found[row[0], row[1]].append(row[2:])
            return found

        sizes = by_table("TABLES", "TABLE_ROWS DATA_LENGTH")
        indexes = by_table("STATISTICS", "INDEX_NAME SEQ_IN_INDEX COLUMN_NAME NULLABLE", "NON_UNIQUE = 0")
        columns = by_table(
            "COLUMNS",
            "ORDINAL_POSITION COLUMN_NAME COLUMN_TYPE DATA_TYPE NUMERIC_PRECISION NUMERIC_SCALE "
            "CHARACTER_SET_NAME",
        )

        def described(parts: Sequence[str]) -> CatalogTable | None:
            wanted = tuple(parts[-2:])
            alike = (name for name in sizes if _folded(name[-len(wanted) :]) == _folded(wanted))
            exact = (name for name in sizes if name[-len(wanted) :] == wanted)
            if not (name := next(exact, None) or next(alike, None)):
                return None
            rows, size = (int(figure or 0) for figure in sizes[name][0])
            listed = tuple(_column(*row[1:]) for row in sorted(columns[name], key=lambda row: int(row[0])))
            # The catalog leaves out columns that the user may not read, and * then fails.
            relation = f"(SELECT * FROM {self.qualified(parts)} LIMIT 0) every_column"
            return CatalogTable(
                self.qualified(parts),
                listed,
                _key(indexes[name]),
                rows,
                size,
                hides_rows=False,
                probe=relation,
            )

        return [described(parts) for parts in names]

    def describe_query(self, ask: Ask, relation: str, fields: Sequence[Any]) -> CatalogTable:
        columns = []
        for field in fields:
            base = _FROM_SPARK.get(field.dataType.typeName(), "longtext")
            declared = str(field.metadata.get("jdbcClientType", base)).lower()
            if declared in ("time", "year") or field.metadata.get("logical_time_type"):
                base = "year" if declared == "year" else "time"
            elif declared == "bit" and base == "longblob":
                base = "bits"  # Of a width that only their bytes tell.
            precision, scale = (1, 0) if base == "bit" else decimal_size(field)
            charset = "utf8mb4" if base == "longtext" else ""
            # Spark's type is already wide enough for an unsigned one.
            declared = declared.removesuffix(" unsigned")
            columns.append(CatalogColumn(field.name, declared, base, precision, scale, charset=charset))
        return CatalogTable(relation, tuple(columns), hides_rows=False)

    def codec(self, column: CatalogColumn, wanted: DataType | None, *, utc: bool) -> Codec:
        return types.codec(column, wanted, utc=utc)

    def type_in_sparks_reader(self, column: CatalogColumn) -> DataType | None:
        return {"tinyint(1)": BOOLEAN, "year": DATE, "year(4)": DATE, "time": TIMESTAMP}.get(
            "time" if column.base == "time" else column.declared
        )

    def stand_in(self, column: CatalogColumn, name: str, value: str | None) -> tuple[str, str] | None:
        if name != "0000-00-00" or column.base not in ("date", "datetime", "timestamp"):
            return None
        kind = "DATE" if column.base == "date" else "DATETIME(6)"
        holds = f"{types.own_text(self.quote(column.name))} NOT REGEXP '[1-9]'"
        return (
            holds,
            f"CAST({_text(value) if value else 'NULL'} AS {kind})",
        )

    def text_hash(self, texts: Sequence[str], charsets: Collection[str]) -> str:
        # A binary separator makes the whole binary, so that no two collations clash.
        parts = ", ".join(f"IFNULL({text}, '')" for text in texts) or "''"
        return f"CAST(CONV(LEFT({types.digest(f'CONCAT_WS(0x7C, {parts})')}, 15), 16, 10) AS SIGNED)"

    def digest_in_spark(self, value: str) -> str:
        return types.digest(value)

    def as_text(self, value: str) -> str:
        return types.own_text(value)

    def same_text(self, text: str, value: str) -> str:
        return f"HEX(LEFT({text}, {len(value) + 1})) = '{value.encode().hex().upper()}'"


def _text(value: str) -> str:
    """In hexadecimal, which means the same in every SQL mode."""
    return f"_utf8mb4 X'{value.encode().hex()}'"


def _texts(values: Iterable[str]) -> str:
    return ", ".join(map(_text, values))


def _converted(columns: str) -> str:
    return ", ".join(f"{types.own_text(name)} AS c{n}" for n, name in enumerate(columns.split()))


def _folded(parts: Sequence[str]) -> list[str]:
    return [part.lower() for part in parts]


def _column(
    name: str, declared: str, base: str, precision: str | None, scale: str | None, charset: str | None
) -> CatalogColumn:
    size = int(precision) if precision else None
    return CatalogColumn(name, declared, base.lower(), size, int(scale or 0), charset=charset or "")


def _key(rows: Sequence[Sequence[Any]]) -> tuple[str, ...]:
    """The primary key, else the shortest unique index that allows no NULL."""
    indexes: dict[str, list[str]] = defaultdict(list)
    for index, _, column, nullable in sorted(rows, key=lambda row: (row[0], int(row[1]))):
        indexes[index].append("" if nullable else column)
    usable = [tuple(columns) for columns in indexes.values() if all(columns)]
    return tuple(indexes["PRIMARY"]) if "PRIMARY" in indexes else min(usable, key=len, default=())
