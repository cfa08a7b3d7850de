"""The report of a contract's run, as data and as a summary."""

from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import DatasetRuleResult, Ledger, Report, Results
from lakelogic_spark.reports.text import ledger_table, text_table


@dataclass
class RunReport(Report):
    """What `run_contract` returns. docs/reports.md describes the fields."""

    _JSON_FIELDS = (
        "contract run_id status dry_run source target quarantine rows steps row_rules dataset_rules "
        "execution warnings error started_at finished_at timings"
    )

    contract: str
    source: dict[str, Any] = field(default_factory=dict)
    rows: Ledger = field(default_factory=Ledger)
    dataset_rules: list[DatasetRuleResult] = field(default_factory=list)
    execution: dict[str, Any] = field(default_factory=dict)

    def record(self, results: Results) -> None:
        super().record(results)
        self.rows, self.dataset_rules = results.rows, list(results.dataset_rules)
        self.source |= {"operations": dict(results.operations)} if results.operations else {}

    def __str__(self) -> str:
        outcome = f"dry run {self.status}" if self.dry_run else self.status
        if self.status == "skipped":
            outcome = "skipped, as this batch is already published"
        lines = [self._headline(self.contract, outcome)]
        if self.source.get("nothing_new"):
            return f"{lines[0]}\n  nothing new to read"
        if self.status == "failed" and not self.rows.read:
            return lines[0]
        source, quarantine, target = (
            x.get("location", "") for x in (self.source, self.quarantine, self.target)
        )
        if changes := [
            f"{self.target[w]:,} {w}"
            for w in ("inserted", "updated", "deleted", "unchanged")
            if w in self.target
        ]:
            target += f" ({', '.join(changes)})"
        if self.dry_run or "version" not in self.target and self.status == "failed":
            target += " (not written)"
        lines += ledger_table(self.rows, self.steps, source, quarantine, target)
        if operations := self.source.get("operations"):
            lines += ["Change records", *text_table(list(operations.items()))]
        if failed := [rule for rule in self.row_rules if rule.failed]:
            counts = [
                (r.name, r.failed, "" if r.severity == "error" else f"{r.severity}, kept") for r in failed
            ]
            lines += ["Rows that failed a rule", *text_table(counts)]
        is_published = self.status == "succeeded" and not self.dry_run
        failure = "FAILED, and the batch was published all the same" if is_published else "FAILED"
        if values := [(r.name, str(r.value), "passed" if r.passed else failure) for r in self.dataset_rules]:
            lines += ["Dataset rules", *text_table(values, right=[1])]
        if is_published and any(r.severity == "error" and not r.passed for r in self.dataset_rules):
            lines.append("  To stop such a batch, set quality.fail_pipeline_on_dataset_error: true.")
        return scrub("\n".join(lines))
