"""The report of `migrate` and `validate`, as data and as a summary."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from lakelogic_spark.errors import Problem, scrub
from lakelogic_spark.reports.evidence import Details
from lakelogic_spark.reports.model import Ledger, RowRuleResult, StepCount
from lakelogic_spark.reports.run import REPORT_VERSION, aligned, now, to_json_value
from lakelogic_spark.reports.validation import ValidationResult


@dataclass
class MigrationReport:
    """`to_dict()` is the JSON report.

    `rows` is None unless this run loaded, and `validation` is None unless there is a verdict.
    """

    name: str
    version: str | None
    run_id: str
    status: str = "failed"
    dry_run: bool = False
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    target: dict[str, Any] = field(default_factory=dict)
    quarantine: dict[str, Any] = field(default_factory=dict)
    differences: dict[str, Any] = field(default_factory=dict)
    rows: Ledger | None = None
    steps: list[StepCount] = field(default_factory=list)
    row_rules: list[RowRuleResult] = field(default_factory=list)
    validation: ValidationResult | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    started_at: datetime.datetime = field(default_factory=now)
    finished_at: datetime.datetime | None = None
    timings: dict[str, float] = field(default_factory=dict)
    _details: Details = field(default_factory=Details, repr=False, compare=False)

    def warn(self, problems: Iterable[Problem]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *(problem.brief() for problem in problems)]))

    def to_dict(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(self) if item.name[0] != "_"}
        values |= {name: [asdict(item) for item in values[name]] for name in ("steps", "row_rules")}
        values["rows"] = asdict(self.rows) if self.rows else None
        values["validation"] = None if self.validation is None else self.validation.to_dict()
        return to_json_value({"report_version": REPORT_VERSION, **values})

    def __str__(self) -> str:
        outcome = f"dry run {self.status}" if self.dry_run else self.status
        if self.status == "skipped":
            outcome = "already loaded, and validated again"
        title = f"{self.name} (v{self.version})" if self.version else self.name
        lines = [f"{title}: {outcome} in {self.timings.get('total', 0):.1f} s (run id {self.run_id})"]
        if rows := self.rows:
            changes = [(step.name, step.rows_out - step.rows_in) for step in self.steps]
            failed = ", ".join(f"{rule.name} {rule.failed:,}" for rule in self.row_rules if rule.failed)
            unwritten = "" if "version" in self.target else " (not written)"
            ledger = [
                ("read", rows.read, ""),
                ("removed", rows.removed, ", ".join(f"{name} {-n:,}" for name, n in changes if n < 0)),
                ("added", rows.added, ", ".join(f"{name} {n:,}" for name, n in changes if n > 0)),
                ("quarantined", rows.quarantined, failed and f"{self.quarantine['location']} ({failed})"),
                ("accepted", rows.accepted, f"{self.target['location']}{unwritten}"),
            ]
            lines += aligned([(name, f"{count:,}", note) for name, count, note in ledger])
        if self.validation is not None:
            lines.append(str(self.validation))
        if "rows" in self.differences:
            lines.append(f"{self.differences['rows']:,} differing rows are in {self.differences['location']}")
        return scrub("\n".join(lines))
