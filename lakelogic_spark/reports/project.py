"""The report of a folder's run."""

from __future__ import annotations

import datetime
from dataclasses import asdict, dataclass, field
from typing import Any

from lakelogic_spark.reports.model import Ledger
from lakelogic_spark.reports.run import REPORT_VERSION, RunReport, aligned, now, to_json_value


@dataclass
class ProjectReport:
    """`contracts` are in the order they ran. One that waited for a failure is `skipped`, with an `error`."""

    run_id: str
    contracts: list[RunReport] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    started_at: datetime.datetime = field(default_factory=now)

    def to_dict(self) -> dict[str, Any]:
        errors = [
            f"{report.contract}: {report.error}" for report in self.contracts if report.status == "failed"
        ]
        status = (
            "failed"
            if errors
            else "skipped"
            if all(r.status == "skipped" for r in self.contracts)
            else "succeeded"
        )
        finished = max(
            (report.finished_at for report in self.contracts if report.finished_at), default=self.started_at
        )
        return to_json_value(
            {
                "report_version": REPORT_VERSION,
                "run_id": self.run_id,
                "status": status,
                "rows": {
                    name: sum(getattr(r.rows, name) for r in self.contracts) for name in asdict(Ledger())
                },
                "contracts": [report.to_dict() for report in self.contracts],
                "warnings": [text for report in self.contracts for text in report.warnings],
                "error": "\n".join(errors) or None,
                "started_at": self.started_at,
                "finished_at": finished,
                "timings": {"total": round((finished - self.started_at).total_seconds(), 3)},
            }
        )

    def __str__(self) -> str:
        def outcome(report: RunReport) -> str:
            return (
                "nothing new"
                if report.source.get("nothing_new")
                else f"{report.status}: {report.error}"
                if report.status == "skipped" and report.error
                else report.status
            )

        rows = [
            (report.contract, f"{report.rows.accepted:,} accepted", outcome(report))
            for report in self.contracts
        ]
        return "\n".join([f"Run id {self.run_id}", *aligned(rows)])
