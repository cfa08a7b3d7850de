"""The report of a replay."""

from dataclasses import dataclass, field

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.text import failure_counts, text_table


@dataclass(frozen=True)
class Held:
    """Rows that were not evaluated or not published, since that would be unsound."""

    reason: str
    rows: int


@dataclass
class ReplayReport(RunReport):
    """A replay's report: each selected row has `returned`, was removed, `failed` again or is `held`."""

    _JSON_FIELDS = f"{RunReport._JSON_FIELDS} returned failed held"

    returned: int = 0
    failed: int = 0
    held: list[Held] = field(default_factory=list)

    def __str__(self) -> str:
        rows, outcome = self.rows, f"{'dry run of ' * self.dry_run}replay {self.status}"
        head = self._headline(self.contract, outcome, "replay id")
        if self.status == "failed":
            return head
        grown = f" as {rows.accepted:,} rows" if rows.added else ""
        ledger = [
            ("selected", rows.read, self.quarantine.get("location", "")),
            ("returned", self.returned, f"{self.target['location']}{grown}{' (not written)' * self.dry_run}"),
            ("removed", rows.removed, "by a later step, or for a newer row" if rows.removed else ""),
            ("failed again", self.failed, failure_counts(self.row_rules)),
            *(("held", held.rows, held.reason) for held in self.held),
        ]
        return scrub("\n".join([head, *text_table(ledger)]))
