"""A quality rule's query, which was written for the server's database, as Spark must be given it."""

import re
from collections.abc import Mapping

from lakelogic_spark.spec.formats.odcs.table import SchemaObject, table_named
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.scanning import code, scan

_QUOTE_TEXT = {"mysql", "mariadb", "bigquery", "databricks", "hive"}
"""Servers for which, as for Spark, double quotes hold text."""
_ONLY_COUNTS = re.compile(r"(?is)select\s+count\s*\([^()]*\)(\s+as)?(\s+\w+)?\s+from\b")


def only_counts(query: str) -> bool:
    return bool(_ONLY_COUNTS.match(query))


def with_spark_quotes(query: str, table: SchemaObject, tables: Mapping[str, SchemaObject]) -> str:
    """Spark would take `"Order Id"` for text, which is never NULL. So names get backticks."""
    if table.servers.types & _QUOTE_TEXT:
        return query
    names = {
        str(owner.get(key, "")).lower()
        for one in tables.values()
        for owner in (one.settings, *(value.settings for column in one.properties for value in column.walk()))
        for key in ("name", "physicalName")
    } - {""}
    tokens = code(query)
    words = ["", *(token.text.lower() for token in tokens), ""]
    for token, before, after in zip(tokens, words, words[2:], strict=False):
        if token.text.startswith('"') and (before in (".", "as", "from", "join") or after == "."):
            names.add(token.text[1:-1].lower())
    return "".join(
        identifier(text[1:-1]) if text.startswith('"') and text[1:-1].lower() in names else text
        for _, text, _ in scan(query)
    )


def with_short_names(query: str, table: SchemaObject, tables: Mapping[str, SchemaObject]) -> str:
    """`sales.orders` is the file's own `orders`, unless its servers put that in another schema."""
    for parts in sorted(tables_read(query).names, key=len, reverse=True):
        *above, name = ".".join(parts).lower().split(".")
        if not above:
            continue
        meant = table_named(".".join([*above, name]), tables) or table_named(f"{above[-1]}.{name}", tables)
        if not meant and (above[-1] in table.servers.schemas or not table.servers.schemas):
            meant = table_named(name, tables)
        if meant:
            query = _renamed(
                query, parts, identifier(name if table_named(name, tables) is meant else meant.name)
            )
    return query


def _renamed(query: str, parts: tuple[str, ...], name: str) -> str:
    wanted = [piece for part in parts for piece in (".", part.lower())][1:]
    tokens = code(query)
    spelt = [token.name or token.text for token in tokens]
    for n in reversed(range(len(tokens))):
        if spelt[n : n + len(wanted)] == wanted and spelt[n - 1] != ".":
            last = tokens[n + len(wanted) - 1]
            query = query[: tokens[n].start] + name + query[last.start + len(last.text) :]
    return query
