"""The optional Delta table with one row per run."""

from __future__ import annotations

import json
from dataclasses import asdict

from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sql.quoting import literal

FORMAT = 1


def record(table: Table, batch: BatchId, report: RunReport) -> None:
    """A retry replaces its run's row. A skipped one writes it only if a crash left it out."""
    log = OwnedTable(table, "run log", FORMAT)
    this_run = f"contract = {literal(batch.name)} AND run_id = {literal(batch.run_id)}"
    this_run += f" AND target = {literal(report.to_dict()['target']['location'])}"
    status = report.status
    if status == "skipped":
        if log.exists() and not table.read().where(f"{this_run} AND status = 'succeeded'").isEmpty():
            return
        status = "succeeded"
    data = report.to_dict()
    columns = [
        *(
            F.lit(value).cast("string").alias(name)
            for name, value in {"contract": batch.name, "run_id": batch.run_id, "status": status}.items()
        ),
        *(F.expr(literal(getattr(report, name))).alias(name) for name in ("started_at", "finished_at")),
        *(F.lit(count).cast("bigint").alias(f"rows_{name}") for name, count in asdict(report.rows).items()),
        *(F.lit(data[name].get("location")).cast("string").alias(name) for name in ("source", "target")),
        F.lit(report.target.get("version")).cast("bigint").alias("target_version"),
        F.lit(data["error"]).cast("string").alias("error"),
        F.lit(json.dumps(data)).alias("report"),
    ]
    log.put(table.spark.range(0, 1, 1, 1).select(*columns), batch, this_run)
