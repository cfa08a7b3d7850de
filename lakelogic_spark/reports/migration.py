"""The report of `migrate` and `validate`, as data and as a summary."""

from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.evidence import Proof, SyncCounts
from lakelogic_spark.reports.model import Ledger, Report, Results
from lakelogic_spark.reports.text import failure_counts, ledger_table, printable
from lakelogic_spark.reports.validation import ValidationResult


@dataclass
class MigrationReport(Report):
    """What `run_migration`, `validate_migration` and `sync_migration` return.

    `rows` is None unless this run loaded, and `validation` is None unless there is a verdict.
    """

    _JSON_FIELDS = (
        "name version run_id status dry_run sources target quarantine differences rows steps row_rules "
        "validation sync migration_sha256 warnings error started_at finished_at timings"
    )

    name: str
    version: str | None = None
    sources: dict[str, dict[str, Any]] = field(default_factory=dict)
    differences: dict[str, Any] = field(default_factory=dict)
    rows: Ledger | None = None
    validation: ValidationResult | None = None
    sync: SyncCounts | None = None
    migration_sha256: str | None = None

    @property
    def proofs(self) -> dict[str, Proof]:
        """By the name of each source that is a database."""
        return {name: facts["proof"] for name, facts in self.sources.items() if "proof" in facts}

    @property
    def title(self) -> str:
        return f"{self.name} (v{self.version})" if self.version else self.name

    def record(self, results: Results) -> None:
        super().record(results)
        self.rows = results.rows

    def __str__(self) -> str:
        outcome = f"dry run {self.status}" if self.dry_run else self.status
        if self.status == "skipped":
            outcome = "already loaded, and validated again"
        lines = [self._headline(self.title, outcome)]
        if self.sync:
            lines.append(f"  {'Would be: ' if self.dry_run else ''}{self.sync}")
        if self.rows and not (self.sync and not self.rows.quarantined):
            quarantine = f"{self.quarantine.get('location')} ({failure_counts(self.row_rules)})"
            target = self.target["location"] + ("" if "version" in self.target else " (not written)")
            lines += ledger_table(self.rows, self.steps, "", quarantine, target)
        if self.validation is not None:
            lines.append(str(self.validation))
        lines += [printable(f"Source {name}: {proof}") for name, proof in self.proofs.items()]
        if "rows" in self.differences:
            lines.append(f"{self.differences['rows']:,} differing rows are in {self.differences['location']}")
        return scrub("\n".join(lines))
