"""The first rows of a contract's two tables, as text."""

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.quarantine import FAILED_RULES, OWN_COLUMNS, RAW
from lakelogic_spark.engine.tables import LocationArgument, contract_tables
from lakelogic_spark.reports.text import printable, text_table
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text

MAX_ROWS = 1000
_MAX_WIDTH = 60


def preview(
    spark: SparkSession,
    contract: Contract,
    target: LocationArgument,
    quarantine: LocationArgument,
    limit: int,
) -> str:
    tables, blocks = contract_tables(spark, contract, target, quarantine), []
    if tables.target.exists():
        blocks.append(f"\n{tables.target}\n{_grid(tables.target.read(), limit)}")
    if tables.quarantine.exists():
        rows = tables.quarantine.read()
        shown = [FAILED_RULES, *(name for name in rows.columns if name not in OWN_COLUMNS), RAW]
        blocks.append(f"\n{tables.quarantine}\n{_grid(rows.select(*map(identifier, shown)), limit)}")
    return "\n".join(blocks)


def _grid(rows: DataFrame, limit: int) -> str:
    def cell(text: str | None) -> str:
        shown = "NULL" if text is None else printable(text)
        return shown if len(shown) <= _MAX_WIDTH else shown[: _MAX_WIDTH - 3] + "..."

    texts = [as_text(identifier(name), kind) for name, kind in columns_of(rows).items()]
    found = rows.selectExpr(*texts).limit(min(limit, MAX_ROWS)).collect()
    lines = [list(map(cell, line)) for line in (rows.columns, *found)]
    lines.insert(1, ["-" * max(map(len, column)) for column in zip(*lines, strict=True)])
    return "\n".join(text_table(lines, indent=""))
