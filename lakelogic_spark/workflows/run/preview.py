"""The first rows of a contract's two tables, as text."""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.quarantine import FAILED_RULES, OWN_COLUMNS, RAW
from lakelogic_spark.delta.table import columns_of
from lakelogic_spark.engine.destinations import Place, destinations
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text

MAX_ROWS = 1000
_MAX_WIDTH = 60


def preview(spark: SparkSession, contract: Contract, target: Place, quarantine: Place, limit: int) -> str:
    places = destinations(spark, contract, target, quarantine)
    blocks = []
    if places and places.target.exists():
        blocks.append(f"\n{places.target}\n{grid(places.target.read(), limit)}")
    if places and places.quarantine.exists():
        rows = places.quarantine.read()
        shown = [FAILED_RULES, *(name for name in rows.columns if name not in OWN_COLUMNS), RAW]
        blocks.append(f"\n{places.quarantine}\n{grid(rows.select(*map(identifier, shown)), limit)}")
    return "\n".join(blocks)


def sample(rows: DataFrame, limit: int) -> list[list[str | None]]:
    """Up to `limit` rows, every value as text."""
    texts = [as_text(identifier(name), kind) for name, kind in columns_of(rows).items()]
    return [list(row) for row in rows.selectExpr(*texts).limit(min(limit, MAX_ROWS)).collect()]


def grid(rows: DataFrame, limit: int) -> str:
    def cell(text: str | None) -> str:
        shown = "NULL" if text is None else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
        return shown if len(shown) <= _MAX_WIDTH else shown[: _MAX_WIDTH - 3] + "..."

    lines = [list(map(cell, rows.columns)), *(list(map(cell, row)) for row in sample(rows, limit))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip()
        for line in lines
    )
