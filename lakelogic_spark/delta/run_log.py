"""The optional Delta table with one row per run."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import literal

FORMAT = 1
STOPS_SUFFIX = "_stops"

WRITING = threading.RLock()
"""Contracts that run side by side share a log, and to replace or compact its rows conflicts with appends."""


def log_of_stops(target: str) -> Location:
    """Where a contract with no run log records the runs that a service level has stopped, for `status`."""
    return Location(target).with_suffix(STOPS_SUFFIX)


def last_run_failed(table: Table, contract: str) -> bool:
    if not OwnedTable(table, "run log", FORMAT).exists():
        return False
    runs = table.read().where(F.col("contract") == contract)
    return bool(runs.agg(F.max_by("status", "finished_at")).collect()[0][0] == "failed")


def record_run(table: Table, batch_id: BatchId, report: Mapping[str, Any]) -> None:
    """Write a JSON report's row. A retry replaces it; a skipped run writes it only if a crash left it out."""
    log, status, target = OwnedTable(table, "run log", FORMAT), report["status"], report["target"]
    this_run = f"contract = {literal(batch_id.name)} AND run_id = {literal(batch_id.run_id)}"
    this_run += f" AND target <=> {literal(target.get('location'))}"
    if status == "skipped":
        if log.exists() and not table.read().where(f"{this_run} AND status = 'succeeded'").isEmpty():
            return
        status = "succeeded"
    columns = [
        ("contract", batch_id.name, "string"),
        ("run_id", batch_id.run_id, "string"),
        ("status", status, "string"),
        *((name, report[name], "timestamp") for name in ("started_at", "finished_at")),
        *((f"rows_{name}", count, "bigint") for name, count in report["rows"].items()),
        ("source", report["source"].get("location"), "string"),
        ("target", target.get("location"), "string"),
        ("target_version", target.get("version"), "bigint"),
        ("error", report["error"], "string"),
        ("report", json.dumps(report), "string"),
    ]
    row = (F.lit(value).cast(kind).alias(name) for name, value, kind in columns)
    with WRITING:
        log.put(table.spark.range(0, 1, 1, 1).select(*row), batch_id, this_run)
