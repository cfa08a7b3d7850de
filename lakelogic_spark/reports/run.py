"""The report of a contract's run, as data and as a summary."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from lakelogic_spark.errors import Problem, scrub
from lakelogic_spark.reports.evidence import Details
from lakelogic_spark.reports.model import DatasetRuleResult, Ledger, RowRuleResult, StepCount

REPORT_VERSION = 1


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


@dataclass
class RunReport:
    """`to_dict()` is the JSON report. Fields that start with `_` are not part of it, and not public."""

    contract: str
    run_id: str
    status: str = "failed"
    dry_run: bool = False
    source: dict[str, Any] = field(default_factory=dict)
    target: dict[str, Any] = field(default_factory=dict)
    quarantine: dict[str, Any] = field(default_factory=dict)
    rows: Ledger = field(default_factory=Ledger)
    steps: list[StepCount] = field(default_factory=list)
    row_rules: list[RowRuleResult] = field(default_factory=list)
    dataset_rules: list[DatasetRuleResult] = field(default_factory=list)
    execution: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    started_at: datetime.datetime = field(default_factory=now)
    finished_at: datetime.datetime | None = None
    timings: dict[str, float] = field(default_factory=dict)
    _details: Details = field(default_factory=Details, repr=False, compare=False)

    def warn(self, problems: Iterable[Problem]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *(problem.brief() for problem in problems)]))

    def to_dict(self) -> dict[str, Any]:
        public = {name: value for name, value in asdict(self).items() if not name.startswith("_")}
        return to_json_value({"report_version": REPORT_VERSION, **public})

    def __str__(self) -> str:
        rows, outcome = self.rows, "dry run " + self.status if self.dry_run else self.status
        if self.status == "skipped":
            outcome = "skipped, as this batch is already published"
        lines = [f"{self.contract}: {outcome} in {self.timings.get('total', 0):.1f} s (run id {self.run_id})"]
        if self.source.get("nothing_new"):
            return f"{lines[0]}\n  nothing new to read"
        if self.status == "failed" and not rows.read:
            return lines[0]
        changes = ", ".join(
            f"{self.target[word]:,} {word}"
            for word in ("inserted", "updated", "deleted")
            if word in self.target
        )
        unpublished = (
            " (not written)"
            if self.dry_run or "version" not in self.target and self.status == "failed"
            else ""
        )
        ledger = [
            ("read", rows.read, self.source.get("location", "")),
            (
                "removed",
                rows.removed,
                ", ".join(
                    f"{s.name} {s.rows_in - s.rows_out:,}" for s in self.steps if s.rows_out < s.rows_in
                ),
            ),
            (
                "added",
                rows.added,
                ", ".join(
                    f"{s.name} {s.rows_out - s.rows_in:,}" for s in self.steps if s.rows_out > s.rows_in
                ),
            ),
            (
                "quarantined",
                rows.quarantined,
                self.quarantine.get("location", "") if rows.quarantined else "",
            ),
            (
                "accepted",
                rows.accepted,
                f"{self.target.get('location', '')}{f' ({changes})' if changes else ''}{unpublished}",
            ),
        ]
        lines += aligned([(name, f"{count:,}", note) for name, count, note in ledger])
        if failed := [rule for rule in self.row_rules if rule.failed]:
            lines += [
                "Rows that failed a rule",
                *aligned(
                    [
                        (r.name, f"{r.failed:,}", "" if r.severity == "error" else f"{r.severity}, kept")
                        for r in failed
                    ]
                ),
            ]
        if self.dataset_rules:
            lines += [
                "Dataset rules",
                *aligned(
                    [(r.name, str(r.value), "passed" if r.passed else "FAILED") for r in self.dataset_rules]
                ),
            ]
        return scrub("\n".join(lines))


def aligned(rows: Sequence[tuple[str, str, str]]) -> list[str]:
    """Lines of a name, a right-aligned figure and a note."""
    names, figures = (max(len(row[column]) for row in rows) for column in (0, 1))
    return [f"  {name:<{names}}  {figure:>{figures}}  {note}".rstrip() for name, figure, note in rows]


def to_json_value(value: Any) -> Any:
    """`value` as what JSON can hold, with no secret in it."""
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    if value is None or isinstance(value, int) or (isinstance(value, float) and value - value == 0):
        return value
    return scrub(str(value))
