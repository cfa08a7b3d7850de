"""The report of a project's run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lakelogic_spark.reports.model import Ledger, Report, now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.text import text_table


@dataclass
class ProjectReport(Report):
    """What `run_project` returns: the reports of its `contracts` in dependency order, and their sums.

    A contract that waited for a failed one is `skipped`, with an `error`. `left_out` has the reason
    for each of the folder's files that was not to run.
    """

    _JSON_FIELDS = "run_id status rows contracts left_out warnings error started_at finished_at timings"

    contracts: list[RunReport] = field(default_factory=list)
    rows: Ledger = field(default_factory=Ledger)
    left_out: dict[str, str] = field(default_factory=dict)

    def add(self, report: RunReport) -> None:
        self.contracts.append(report)
        self.warnings = list(dict.fromkeys([*self.warnings, *report.warnings]))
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
        return "\n".join(
            [
                *left_out_lines(self.left_out),
                f"Run id {self.run_id}",
                *(text_table(rows, right=[1]) if rows else ()),
            ]
        )


def left_out_lines(reasons: Mapping[str, str]) -> list[str]:
    """One line for each reason, with its files."""
    return [
        f"Left out ({reason}): {', '.join(file for file in reasons if reasons[file] == reason)}"
        for reason in dict.fromkeys(reasons.values())
    ]
