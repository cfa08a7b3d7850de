"""A contract's past runs, from the marks in its target's history and from its run log."""

import datetime
import json
from collections.abc import Callable, Iterator, Sequence

from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import Commit, marked_commits
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.run_log import FORMAT
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.reports.model import Ledger
from lakelogic_spark.reports.status import PastRun
from lakelogic_spark.spec.contract import Contract

MAX_RUNS = 5000
"""No more than these newest runs are read from a run log."""
MAX_SHOWN = 400
"""And `status` shows no more than these."""


def marked_runs(
    contract: Contract, target: Snapshot, is_enough: Callable[[list[PastRun]], bool]
) -> list[PastRun]:
    """The published batches, newest first: as many as make `is_enough` true, or all that the history has."""
    if not target.exists or contract.target.format != "delta":
        return []
    commits = target.recent(lambda commits: is_enough(list(_published(contract, commits))))
    return list(_published(contract, commits))


def _published(contract: Contract, commits: Sequence[Commit]) -> Iterator[PastRun]:
    for commit, mark in marked_commits(commits):
        if mark.contract == contract.name and mark.rows and not mark.replay:
            kind = mark.kind or kind_of_run(
                contract, mark.rows, is_backfill=False, is_afresh=bool(mark.afresh)
            )
            yield PastRun(
                mark.run_id,
                _utc(commit.epoch_millis),
                "succeeded",
                mark.rows,
                kind,
                commit.version,
                bool(mark.new_normal),
                mark.measured or {},
            )


def with_logged_runs(contract: Contract, marked: Sequence[PastRun], log: Table, target: str) -> list[PastRun]:
    """Add failures, runs with no commit, and runs older than the history. Undone runs stay out."""
    if not OwnedTable(log, "run log", FORMAT).exists():
        return list(marked)
    rows = log.read().where((F.col("contract") == contract.name) & (F.col("target") == target))
    facts = "source struct<backfill: string, full_refresh: boolean, volume_accepted: boolean>"
    newest = rows.orderBy(F.desc("finished_at")).limit(MAX_RUNS)
    newest = newest.select(
        *("run_id", "status", "target_version", "error", *(f"rows_{name}" for name in vars(Ledger()))),
        *(F.expr(f"unix_millis({name}_at)").alias(name) for name in ("started", "finished")),
        F.from_json("report", facts)["source"].alias("source"),
        F.get_json_object("report", "$.service_levels").alias("levels"),
    )
    runs = {run.run_id: run for run in marked}
    oldest = marked[-1].time if marked else None
    for row in newest.collect():
        seconds, time = (row.finished - row.started) / 1000, _utc(row.finished)
        if known := runs.get(row.run_id):
            known.seconds = seconds if row.status == "succeeded" else None
        elif row.target_version is None or oldest is None or time < oldest:
            ledger, source = Ledger(*(row[f"rows_{n}"] or 0 for n in vars(Ledger()))), row.source
            source = source.asDict() if source else {}
            kind = kind_of_run(
                contract,
                ledger,
                is_backfill=bool(source.get("backfill")),
                is_afresh=bool(source.get("full_refresh")),
            )
            measured = {level["name"]: level["value"] for level in json.loads(row.levels or "[]")}
            runs[row.run_id] = PastRun(
                row.run_id,
                time,
                row.status,
                ledger,
                kind,
                row.target_version,
                bool(source.get("volume_accepted")),
                measured,
                seconds,
                row.error,
            )
    return sorted(runs.values(), key=lambda run: run.time, reverse=True)


def kind_of_run(contract: Contract, rows: Ledger, *, is_backfill: bool, is_afresh: bool) -> str:
    if is_backfill or is_afresh:
        return "backfill" if is_backfill else "full refresh"
    return "nothing new" if contract.selection.load_mode != "full" and not rows.read else "ordinary"


def _utc(millis: int) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(millis / 1000, datetime.timezone.utc)
