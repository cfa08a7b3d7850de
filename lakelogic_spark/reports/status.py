"""The report of `status`: each table's runs, its quarantine and its service levels."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import Ledger, LevelResult, Report
from lakelogic_spark.reports.project import left_out_lines
from lakelogic_spark.reports.text import duration, level_lines, printable, text_table

BAD_STATES = ("failed", "breached")
_RUNS_SHOWN = 10


@dataclass(frozen=True)
class Band:
    """The `usual` number of rows, and the `least` and the `most` that are taken for normal."""

    usual: float
    least: int
    most: int

    @staticmethod
    def around(usual: float, min_ratio: float, max_ratio: float) -> "Band":
        """Rounded first, as 0.1 times 30 is a little more than 3."""
        return Band(usual, math.ceil(round(usual * min_ratio, 6)), math.floor(round(usual * max_ratio, 6)))


@dataclass
class PastRun:
    """One run, as a mark or the run log has it. `kind` is ordinary, nothing new, backfill or full refresh."""

    run_id: str
    time: datetime.datetime
    status: str
    rows: Ledger
    kind: str = "ordinary"
    version: int | None = None
    is_new_normal: bool = False
    measured: Mapping[str, float | None] = field(default_factory=dict)
    seconds: float | None = None
    error: str | None = None
    expected: Band | None = None

    @property
    def is_load(self) -> bool:
        return self.status == "succeeded" and self.rows.accepted > 0

    @property
    def outcome(self) -> str:
        return self.status if self.status == "failed" or self.kind == "ordinary" else self.kind

    def to_dict(self) -> dict[str, object]:
        names = ("run_id", "time", "status", "kind", "version", "rows", "expected", "seconds", "error")
        return {name: getattr(self, name) for name in names}


@dataclass
class TableStatus:
    """One contract's table. `runs` are newest first, and `needs` are the positions of those that it reads.

    `waiting` rows are active in the quarantine. `error` says why the tables could not be read.
    """

    contract: str
    file: str
    target: str | None = None
    needs: list[int] = field(default_factory=list)
    age_seconds: float | None = None
    runs: list[PastRun] = field(default_factory=list)
    waiting: int = 0
    waiting_by_rule: dict[str, int] = field(default_factory=dict)
    service_levels: list[LevelResult] = field(default_factory=list)
    has_run_log: bool = False
    error: str | None = None

    @property
    def state(self) -> str:
        if self.error:
            return "unreadable"
        if self.runs and self.runs[0].status == "failed":
            return "failed"
        if any(level.is_breach for level in self.service_levels):
            return "breached"
        if any(level.passed is False for level in self.service_levels):
            return "warning"
        return "healthy" if self.runs else "no runs"

    @property
    def age(self) -> str:
        return "" if self.age_seconds is None else f"{duration(self.age_seconds)} ago"

    def to_dict(self) -> dict[str, object]:
        return {"state": self.state, **vars(self)}

    def details(self, *, is_alone: bool) -> list[str]:
        """In a folder, only what needs attention."""
        lines = [f"  {printable(line)}" for line in (self.error or "").splitlines()]
        if self.runs and self.runs[0].status == "failed":
            last = self.runs[0]
            lines.append(f"  Run {printable(last.run_id)} failed at {last.time:%Y-%m-%d %H:%M} UTC")
            lines += [f"    {printable(line)}" for line in (last.error or "").splitlines()]
        lines += level_lines([level for level in self.service_levels if is_alone or level.passed is False])
        if self.waiting and (is_alone or lines):
            rules = ", ".join(f"{printable(rule)} {count:,}" for rule, count in self.waiting_by_rule.items())
            lines.append(f"  {self.waiting:,} rows wait in the quarantine: {rules}")
        if is_alone and self.runs:
            header = ("finished (UTC)", "outcome", "read", "quarantined", "accepted", "run id")
            runs = [
                (
                    f"{r.time:%Y-%m-%d %H:%M}",
                    r.outcome,
                    r.rows.read,
                    r.rows.quarantined,
                    r.rows.accepted,
                    r.run_id,
                )
                for r in self.runs[:_RUNS_SHOWN]
            ]
            lines += ["", *text_table([header, *runs])]
        return lines


@dataclass
class StatusReport(Report):
    """What `status` gives. Its `status` is `failed` if a table is, is in breach, or could not be read."""

    _JSON_FIELDS = "status tables left_out warnings error started_at finished_at timings"

    title: str = ""
    tables: list[TableStatus] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        header = ("contract", "state", "last load", "accepted", "waiting")
        rows = [
            (
                t.contract,
                t.state,
                t.age,
                next((r.rows.accepted for r in t.runs if r.is_load), 0),
                t.waiting,
            )
            for t in self.tables
        ]
        lines = [*left_out_lines(self.left_out), *text_table([header, *rows], indent="")]
        for table in self.tables:
            if details := table.details(is_alone=len(self.tables) == 1):
                lines += ["", printable(table.contract), *details]
        if unlogged := sum(not table.has_run_log for table in self.tables):
            which = "This contract has" if len(self.tables) == 1 else f"{unlogged} of these have"
            lines += [
                "",
                f"{which} no metadata.run_log_table, so failures show only if a service level stopped them.",
            ]
        return scrub("\n".join(lines))
