"""A contract's service levels on its tables: what is read to judge them, and the gate of a run."""

import datetime
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from pyspark.sql import functions as F

from lakelogic_spark.compiler.checks.measures import DAY, Unmeasurable, is_load_time, newest_time
from lakelogic_spark.delta.marks import Mark
from lakelogic_spark.delta.run_log import log_of_stops
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.health import history, levels, volume
from lakelogic_spark.errors import Breach, FilePosition, LakelogicError, Problem, shareable, warning
from lakelogic_spark.reports.model import LevelResult, Results, now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.status import PastRun
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.operations import Freshness
from lakelogic_spark.sql.quoting import identifier

T = TypeVar("T")


@dataclass
class StoredRuns:
    """What a contract's tables tell of its runs up to `time`. `target` is None if it has none.

    `since` asks for all runs from then on, beyond those that the levels need.
    """

    contract: Contract
    target: Snapshot | None
    time: datetime.datetime
    since: datetime.datetime | None = None

    @cached_property
    def runs(self) -> list[PastRun]:
        """Newest first."""
        contract, target = self.contract, self.target
        if not target:
            return []
        runs = history.marked_runs(contract, target, self._is_enough)
        log, name = contract.run_log, str(target.table)
        if self.since and not log and contract.service_levels.is_gate:
            log = log_of_stops(name)
        if log and (self.since or not self._is_enough(runs) or self._misses_deadline(runs)):
            return history.with_logged_runs(contract, runs, Table.at(target.table.spark, log), name)
        return runs

    def _is_enough(self, runs: Sequence[PastRun]) -> bool:
        anomaly = self.contract.service_levels.anomaly
        if not any(run.rows.accepted for run in runs):
            return False
        if self.since and runs[-1].time > self.since and len(runs) < history.MAX_SHOWN:
            return False
        return not (anomaly and levels.has_counts(self.contract)) or volume.is_enough(
            anomaly, runs, self.time
        )

    def _misses_deadline(self, runs: Sequence[PastRun]) -> bool:
        """Going by the marks, which a run that loads nothing does not leave."""
        schedule = self.contract.service_levels.schedule
        due = schedule and schedule.completion and levels.last_deadline(schedule.completion, self.time)
        return bool(due and runs[0].time < due - levels.HALF_DAY)

    @property
    def last_load(self) -> PastRun | None:
        return next((run for run in self.runs if run.is_load), None)

    def freshness(self, level: Freshness) -> LevelResult:
        """Of the rows that the target holds."""
        if is_load_time(self.contract, level) and (load := self.last_load):
            return levels.judge_freshness(level, load.time.timestamp(), "the last load", self.time)
        try:
            name, newest = self._newest(level)
        except Unmeasurable as reason:
            name, newest = "", str(reason)
        return levels.judge_freshness(level, newest, f"the newest '{name}'", self.time)

    def _newest(self, level: Freshness) -> tuple[str, float | str]:
        if not (self.target and self.target.exists and self.contract.target.format == "delta"):
            raise Unmeasurable("there is no Delta target to look at")
        table = self.target.table
        columns = table.columns()
        name, seconds = newest_time(self.contract, level, columns, self.time, utc=is_utc(table.spark))
        tries = [table.read()]
        if name in columns and columns[name].kind != "string":
            # Delta skips the older files, so only a table that is stale is read whole.
            start = int(self.time.timestamp() - level.hours * 3600 - 2 * DAY)
            recent = f"{identifier(name)} >= CAST(timestamp_seconds({max(start, 0)}) AS {columns[name].sql})"
            tries.insert(0, table.read().where(recent))
        found = (rows.agg(F.max(F.expr(seconds))).collect()[0][0] for rows in tries)
        return name, next((time for time in found if time is not None), f"no row has a time in '{name}'")

    def completion(self, time: datetime.datetime, *, is_run: bool) -> Iterator[LevelResult]:
        contract, schedule = self.contract, self.contract.service_levels.schedule
        if schedule and schedule.completion:
            always_commits = contract.selection.load_mode == "full" and contract.target.format == "delta"
            runs = () if schedule.only_in else self.runs
            sees_all = bool(contract.run_log) or always_commits
            yield from levels.judge_completion(schedule, runs, time, is_run=is_run, sees_all=sees_all)


@dataclass
class Monitor:
    """Judges one run, into its report. `measured` is what its mark keeps, for `status`."""

    stored: StoredRuns
    report: RunReport
    is_afresh: bool = False
    accepts_volume: bool = False
    measured: dict[str, float] = field(default_factory=dict)

    def gate(
        self, results: Results, values: Mapping[str, int], reasons: Mapping[str, str]
    ) -> Iterator[Problem]:
        """Yield a warning for each breach, or raise if breaches stop the batch.

        `values` were measured in the good rows, and `reasons` say why others could not be.
        """
        contract, rows = self.stored.contract, results.rows
        wanted = contract.service_levels
        self.measured = levels.shares_by_severity(wanted, rows, results.row_rules)
        if rows.accepted and "availability" in values:
            self.measured["availability"] = 100 * values["availability"] / rows.accepted
        is_backfill = bool(contract.selection.backfill)
        kind = history.kind_of_run(contract, rows, is_backfill=is_backfill, is_afresh=self.is_afresh)
        run = PastRun("", self.stored.time, "succeeded", rows, kind, None, self.accepts_volume, self.measured)
        is_compared = wanted.anomaly and kind == "ordinary" and levels.has_counts(contract)
        found = [self._freshness(level, run, values, reasons) for level in wanted.freshness]
        found += levels.judge_batch(contract, run, self._earlier() if is_compared else (), reasons)
        if wanted.schedule and wanted.schedule.completion and not wanted.schedule.only_in:
            self._earlier()  # Before this run's own commit is among them.
        self.report.service_levels = found
        flags = {"full_refresh": self.is_afresh, "volume_accepted": self.accepts_volume}
        self.report.source |= {name: True for name, is_set in flags.items() if is_set}
        if self.accepts_volume and not is_compared:
            yield warning("--accept-volume has no effect, as this run's volume is not judged")
        stops = [result for result in found if wanted.is_gate and result.is_breach]
        for result in found:
            where = self._place(result.name)
            if result.passed is False and result not in stops:
                fatal = "To stop such a batch, set service_levels.on_breach: fail."
                yield warning(_breached(result), where, "" if wanted.is_gate or not rows.read else fatal)
            elif result.name in reasons and where and where.file == contract.where.file:
                yield warning(f"service level '{result.name}' is not judged: {result.detail}", where)
        if stops:
            raise Breach(shareable(_breached(r), self._place(r.name), _remedy(r, run)) for r in stops)

    def annotate(self, mark: Mark) -> Mark:
        """Add what later runs and `status` need to know of this one."""
        is_backfill = bool(self.stored.contract.selection.backfill)
        return replace(
            mark,
            kind="backfill" if is_backfill else "full refresh" if self.is_afresh else None,
            new_normal=self.accepts_volume or None,
            measured=self.measured or None,
        )

    def finish(self) -> None:
        """Judge the schedule. A late batch is better than none, so this comes after the commit."""
        if schedule := self.stored.contract.service_levels.schedule:
            time = now()
            found = list(self.stored.completion(time, is_run=True))
            found += levels.judge_duration(schedule, (time - self.report.started_at).total_seconds())
            self.report.service_levels += found
            self.report.warn(warning(_breached(r), schedule.where) for r in found if r.passed is False)

    def _earlier(self) -> list[PastRun]:
        self.stored.runs = self._reading(lambda: self.stored.runs) or []
        return [run for run in self.stored.runs if run.run_id != self.report.run_id]

    def _reading(self, read: Callable[[], T]) -> T | None:
        """A table that cannot be read fails only a run that has asked for a gate."""
        try:
            with wrap_spark_errors("read what the service levels need"):
                return read()
        except LakelogicError as error:
            if self.stored.contract.service_levels.is_gate:
                raise
            self.report.warn(error.problems)
            return None

    def _freshness(
        self, level: Freshness, run: PastRun, values: Mapping[str, int], reasons: Mapping[str, str]
    ) -> LevelResult:
        contract, time = self.stored.contract, self.stored.time
        if run.kind == "backfill":
            return levels.judge_freshness(level, "a backfill loads old rows", "", time)
        if not run.rows.accepted:
            unknown = levels.judge_freshness(level, "the target could not be read", "", time)
            return self._reading(lambda: self.stored.freshness(level)) or unknown
        if is_load_time(contract, level):
            return levels.judge_freshness(level, time.timestamp(), "this load", time)
        newest: float | str = values.get(level.name, reasons.get(level.name, "no good row has a time"))
        return levels.judge_freshness(level, newest, "the newest row", time)

    def _place(self, name: str) -> FilePosition | None:
        wanted = self.stored.contract.service_levels
        owners = {
            **{level.name: level for level in wanted.freshness},
            **{f"min_good_ratio.{severity}": bound for severity, bound in wanted.by_severity.items()},
            **wanted.bounds,
            "availability": wanted.availability,
            "volume": wanted.anomaly,
        }
        return getattr(owners[name], "where", None)


def _breached(result: LevelResult) -> str:
    return f"service level '{result.name}' is breached: {result.detail}"


def _remedy(result: LevelResult, run: PastRun) -> str:
    if result.name == "volume":
        return "The target is untouched. If this size is right, run again with --accept-volume."
    return "The target is untouched." if run.rows.read else "There was nothing to load: check the feed."
