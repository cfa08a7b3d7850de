"""Read the state of contracts' tables. Nothing is written, and no source is read."""

import datetime
from dataclasses import replace
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.quarantine import FAILED_RULES
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.health import levels, volume
from lakelogic_spark.engine.health.history import MAX_SHOWN
from lakelogic_spark.engine.health.monitor import StoredRuns
from lakelogic_spark.engine.project import Project
from lakelogic_spark.engine.tables import LocationArgument, contract_tables
from lakelogic_spark.errors import LakelogicError, brief
from lakelogic_spark.reports.model import Ledger, now
from lakelogic_spark.reports.status import BAD_STATES, Band, PastRun, StatusReport, TableStatus
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spec.contract import Contract

DAYS = 35
_MAX_RULES = 20


def read_status(
    project: Project,
    spark: SparkSession,
    title: str,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
) -> StatusReport:
    """A table that cannot be read has an `error`, and does not keep the others from being shown."""
    report = StatusReport(
        title=title, left_out={f: why for f, why in project.left_out.items() if why != "a test"}
    )
    read = partial(_table, spark, time=report.started_at, target=target, quarantine=quarantine)
    with quiet_query_logs(), background(spark) as threads:
        pending = [threads.start(partial(read, contract)) for contract in project.contracts]
        report.tables = [replace(t.result(), needs=sorted(project.needs[n])) for n, t in enumerate(pending)]
    for contract in project.contracts:
        report.warn(problem for problem in contract.warnings if "is ignored" in problem.message)
    is_bad = any(table.state in (*BAD_STATES, "unreadable") for table in report.tables)
    report.status, report.finished_at = "failed" if is_bad else "succeeded", now()
    report.timings["total"] = round((report.finished_at - report.started_at).total_seconds(), 3)
    return report


def _table(
    spark: SparkSession,
    contract: Contract,
    time: datetime.datetime,
    target: LocationArgument,
    quarantine: LocationArgument,
) -> TableStatus:
    status = TableStatus(contract.name, contract.where.file, has_run_log=bool(contract.run_log))
    try:
        with wrap_spark_errors(f"read the tables of {contract.name}"):
            tables = contract_tables(spark, contract, target, quarantine)
            status.target, since = str(tables.target), time - datetime.timedelta(days=DAYS)
            stored = StoredRuns(contract, Snapshot(tables.target), time, since)
            _judge(status, stored)
            status.runs = [
                run for n, run in enumerate(stored.runs[:MAX_SHOWN]) if n < 10 or run.time >= since
            ]
            _count_waiting(status, tables.quarantine)
    except LakelogicError as error:
        status.error = brief(error)
    return status


def _judge(status: TableStatus, stored: StoredRuns) -> None:
    """Freshness and the schedule as of now; the rest by the last ordinary batch, published or not."""
    contract, runs, time = stored.contract, stored.runs, stored.time
    wanted = contract.service_levels
    if load := stored.last_load:
        status.age_seconds = round(max(0.0, (time - load.time).total_seconds()), 1)
    for position, run in enumerate(
        runs[:MAX_SHOWN] if wanted.anomaly and levels.has_counts(contract) else ()
    ):
        if wanted.anomaly and run.kind == "ordinary":
            band = volume.expected_band(wanted.anomaly, runs[position + 1 :], run.time)
            run.expected = band if isinstance(band, Band) else None
    status.service_levels = [stored.freshness(level) for level in wanted.freshness]
    # A batch that was stopped has been withdrawn if a later run succeeded without it.
    current = next((n for n, run in enumerate(runs) if run.status == "succeeded"), len(runs))
    standing = ((n, run) for n, run in enumerate(runs) if n < current or run.status == "succeeded")
    counted = (n for n, run in standing if run.kind == "ordinary" and _has_ledger(run))
    if (last := next(counted, None)) is not None:
        status.service_levels += levels.judge_batch(contract, runs[last], runs[last + 1 :], {})
    else:
        blank = PastRun("", time, "succeeded", Ledger(), "nothing new")
        found = levels.judge_batch(contract, blank, (), {})
        status.service_levels += (replace(level, detail="there is no batch to judge") for level in found)
    status.service_levels += stored.completion(time, is_run=False)
    if wanted.schedule:
        status.service_levels += levels.judge_duration(wanted.schedule, runs[0].seconds if runs else None)


def _has_ledger(run: PastRun) -> bool:
    """A run that failed before its rows were counted says nothing about their number."""
    return run.status == "succeeded" or bool(run.rows.read or run.measured)


def _count_waiting(status: TableStatus, table: Table) -> None:
    quarantine = Quarantine(table, BatchId(status.contract, ""))
    if quarantine.owned.exists():
        # The NULL stands for the row itself.
        names = F.explode(F.expr(f"concat(array(NULL), coalesce({FAILED_RULES}, array()))")).alias("rule")
        counts = quarantine.active().select(names).groupBy("rule").count()
        found = counts.orderBy(F.desc("count"), F.asc_nulls_first("rule")).limit(_MAX_RULES + 1).collect()
        status.waiting_by_rule = {row[0]: row[1] for row in found if row[0] is not None}
        status.waiting = found[0][1] if found else 0
