"""The report of a project's run."""

from dataclasses import dataclass, field

from lakelogic_spark.reports.model import Ledger, Report, now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.text import text_table


@dataclass
class ProjectReport(Report):
    """What `run_project` returns: the reports of its `contracts` in the order they ran, and their sums.

    A contract that waited for a failed one is `skipped`, with an `error`.
    """

    _JSON_FIELDS = "run_id status rows contracts warnings error started_at finished_at timings"

    contracts: list[RunReport] = field(default_factory=list)
    rows: Ledger = field(default_factory=Ledger)

    def add(self, report: RunReport) -> None:
        self.contracts.append(report)
        self.warnings += report.warnings
        self.rows = Ledger(**{name: n + getattr(report.rows, name) for name, n in vars(self.rows).items()})
        statuses = {other.status for other in self.contracts}
        self.status = next(status for status in ("failed", "succeeded", "skipped") if status in statuses)
        self.error = (
            "\n".join(f"{r.contract}: {r.error}" for r in self.contracts if r.status == "failed") or None
        )
        self.finished_at = now()
        self.timings["total"] = round((self.finished_at - self.started_at).total_seconds(), 3)

    def __str__(self) -> str:
        def outcome(report: RunReport) -> str:
            if report.status == "skipped" and report.error:
                return f"skipped: {report.error}"
            return "nothing new" if report.source.get("nothing_new") else report.status

        rows = [
            (report.contract, f"{report.rows.accepted:,} accepted", outcome(report))
            for report in self.contracts
        ]
        return "\n".join([f"Run id {self.run_id}", *text_table(rows, right=[1])])
