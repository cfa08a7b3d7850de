"""The report of a contract's run, as data and as a summary."""

from collections import Counter
from dataclasses import astuple, dataclass, field, replace
from itertools import zip_longest
from typing import Any

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import Clause, DatasetRuleResult, Ledger, LevelResult, Report, Results
from lakelogic_spark.reports.text import clause_lines, ledger_table, level_lines, text_table

_CHANGES = ("inserted", "updated", "deleted", "unchanged")
_MAX_WARNINGS = 100


@dataclass
class RunReport(Report):
    """What `run_contract` returns. docs/reports.md describes the fields."""

    _JSON_FIELDS = (
        "contract run_id status dry_run source target quarantine rows steps row_rules dataset_rules "
        "service_levels clauses execution warnings error started_at finished_at timings"
    )

    contract: str
    source: dict[str, Any] = field(default_factory=dict)
    rows: Ledger = field(default_factory=Ledger)
    dataset_rules: list[DatasetRuleResult] = field(default_factory=list)
    service_levels: list[LevelResult] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)
    execution: dict[str, Any] = field(default_factory=dict)

    def record(self, results: Results) -> None:
        super().record(results)
        self.rows, self.dataset_rules = results.rows, list(results.dataset_rules)
        self.source |= {"operations": dict(results.operations)} if results.operations else {}

    def add_batch(self, later: "RunReport") -> None:
        """Add a stream's next batch. A dataset rule or level keeps its last failure, else its last value."""
        if self.status == "skipped" and later.source.get("nothing_new"):
            return
        self.warnings = list(dict.fromkeys([*self.warnings, *later.warnings]))[-_MAX_WARNINGS:]
        for name, seconds in later.timings.items():
            self.timings[name] = round(self.timings.get(name, 0) + seconds, 3)
        breached = {level.name: level for level in self.service_levels if level.passed is False}
        latest = [
            level if level.passed is False else breached.get(level.name, level)
            for level in later.service_levels
        ]
        self.service_levels = latest or self.service_levels
        if later.source.get("nothing_new") or later.status == "failed":
            return
        if self.status == "skipped":
            self.status, self.rows = later.status, Ledger()
        self.rows = Ledger(*map(sum, zip(astuple(self.rows), astuple(later.rows), strict=True)))
        self.steps = [
            replace(step, rows_in=step.rows_in + old.rows_in, rows_out=step.rows_out + old.rows_out)
            if old
            else step
            for step, old in zip_longest(later.steps, self.steps[: len(later.steps)])
        ]
        failed = {(rule.name, rule.severity): rule for rule in self.row_rules}
        for rule in later.row_rules:
            old = failed.get((rule.name, rule.severity))
            failed[rule.name, rule.severity] = replace(rule, failed=rule.failed + (old.failed if old else 0))
        self.row_rules = list(failed.values())
        broken = {rule.name: rule for rule in self.dataset_rules if not rule.passed}
        self.dataset_rules = [broken.get(r.name, r) if r.passed else r for r in later.dataset_rules]
        changes = {w: self.target.get(w, 0) + later.target[w] for w in _CHANGES if w in later.target}
        self.target, self.execution = {**later.target, **changes}, later.execution
        self.source = _joined_sources(self.source, later.source)

    def batch_line(self) -> str:
        rows, seconds = self.rows, self.timings.get("total", 0)
        counts = f"{rows.read:,} read, {rows.accepted:,} accepted, {rows.quarantined:,} quarantined"
        return scrub(
            f"batch {self.run_id} {self.status} in {seconds:.1f} s: {counts}, {rows.removed:,} removed"
        )

    def __str__(self) -> str:
        outcome = f"dry run {self.status}" if self.dry_run else self.status
        if self.status == "skipped":
            outcome = "skipped, as this batch is already published"
        lines = [self._headline(self.contract, outcome)]
        levels = ["Service levels", *level_lines(self.service_levels)] if self.service_levels else []
        if self.source.get("nothing_new"):
            return scrub("\n".join([*lines, "  nothing new to read", *levels]))
        if self.status == "failed" and not self.rows.read:
            return lines[0]
        source, quarantine, target = (
            x.get("location", "") for x in (self.source, self.quarantine, self.target)
        )
        if changes := [f"{self.target[w]:,} {w}" for w in _CHANGES if w in self.target]:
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
        if unenforced := [clause for clause in self.clauses if not clause.enforced]:
            levels += [f"Clauses: {len(self.clauses) - len(unenforced)} enforced", *clause_lines(unenforced)]
        return scrub("\n".join([*lines, *levels]))


def _joined_sources(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    spans = earlier.get("offsets", {})
    offsets = {
        part: span | {"from": spans.get(part, span)["from"]} for part, span in later["offsets"].items()
    }
    operations = Counter(earlier.get("operations", {})) + Counter(later.get("operations", {}))
    joined = later | {"offsets": offsets, "batches": earlier["batches"] + 1}
    return joined | ({"operations": dict(operations)} if operations else {})
