"""The report of a whole database: one entry for each table, and their sums."""

from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.evidence import Proof, SyncCounts
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import Ledger
from lakelogic_spark.reports.project import left_out_lines
from lakelogic_spark.reports.text import printable, text_table
from lakelogic_spark.reports.validation import ValidationResult


@dataclass(frozen=True)
class TableReport:
    """One table of a database, from the `report` of its own run."""

    source: str
    report: MigrationReport = field(repr=False)

    @property
    def target(self) -> str | None:
        return self.report.target.get("location")

    @property
    def status(self) -> str:
        return self.report.status

    @property
    def rows(self) -> Ledger | None:
        return self.report.rows

    @property
    def validation(self) -> ValidationResult | None:
        return self.report.validation

    @property
    def sync(self) -> SyncCounts | None:
        return self.report.sync

    @property
    def proof(self) -> Proof | None:
        return next(iter(self.report.proofs.values()), None)

    @property
    def outcome(self) -> str:
        """In a few words."""
        report, result = self.report, self.validation
        if result is None:
            return "failed" if report.error else "not validated"
        if not result.passed:
            return f"differs: {result.missing:,} missing, {result.extra:,} extra, {result.changed:,} changed"
        return "proven; loaded earlier" if self.status == "skipped" else "proven"

    @property
    def count(self) -> int | None:
        """The target's rows, or in the dry run of a load those that it would get."""
        if self.validation is not None:
            return self.validation.target_rows
        return self.rows.accepted if self.rows and not (self.sync or self.report.error) else None

    def to_dict(self) -> dict[str, Any]:
        report = self.report
        own = {
            name: getattr(self, name)
            for name in ("source", "target", "status", "rows", "validation", "sync", "proof")
        }
        places = {
            "target_version": report.target.get("version"),
            "quarantine": report.quarantine.get("location"),
        }
        rest = {
            name: getattr(report, name)
            for name in ("differences", "row_rules", "warnings", "error", "timings")
        }
        return own | places | rest


@dataclass
class DatabaseReport(MigrationReport):
    """What a migration with `tables` returns. `left_out` has the reason for each table or view not taken."""

    _JSON_FIELDS = (
        "name version run_id status dry_run migration_sha256 database snapshot target rows sync "
        "tables left_out warnings error started_at finished_at timings"
    )

    database: dict[str, str | None] = field(default_factory=dict)
    snapshot: dict[str, str | None] = field(default_factory=dict)
    tables: list[TableReport] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    def add(self, table: TableReport) -> None:
        self.tables.append(table)
        self.warnings = list(dict.fromkeys([*self.warnings, *table.report.warnings]))
        if table.rows:
            so_far = vars(self.rows or Ledger())
            self.rows = Ledger(**{name: count + getattr(table.rows, name) for name, count in so_far.items()})
        if table.sync:
            self.sync = (self.sync or SyncCounts()) + table.sync
        statuses = {other.status for other in self.tables}
        self.status = next(status for status in ("failed", "succeeded", "skipped") if status in statuses)

    def __str__(self) -> str:
        lines = [self._headline(self.title, f"dry run {self.status}" if self.dry_run else self.status)]
        rows = [
            (t.source, "" if t.count is None else f"{t.count:,} rows", t.outcome, str(t.sync or ""))
            for t in self.tables
        ]
        lines += text_table(rows, right=[1]) if rows else ()
        lines += map(printable, left_out_lines(self.left_out))
        if self.tables:
            lines.append(f"Guarantee: {self.snapshot.get('guarantee')}")
        for table in self.tables:
            if table.validation is not None and not table.validation.passed:
                lines += ["", f"{printable(table.source)}: {table.validation}"]
                if table.rows and table.rows.quarantined:
                    lines.append(
                        f"  {table.rows.quarantined:,} rows are in {table.report.quarantine['location']}"
                    )
        return scrub("\n".join(lines))
