"""The report of an erasure. It holds counts, and no value."""

from dataclasses import dataclass, field

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import Report
from lakelogic_spark.reports.text import printable, text_table

AFTERWARDS = "Older files hold the rows until these run, once a table's retention (7 days) has passed"


@dataclass
class TableErasure:
    """The subject's `rows` in one table, and whether they are `erased` by now.

    The table could not be searched by the columns that it `lacks`, or `masks` other than by hash.
    """

    contract: str
    role: str
    location: str
    rows: int
    lacks: list[str]
    masks: list[str]
    erased: bool = False


@dataclass(kw_only=True)
class ErasureReport(Report):
    """`keys` counts the values by column, and `vacuum` has the statements that remove the old files."""

    _JSON_FIELDS = "run_id status dry_run keys tables vacuum warnings error started_at finished_at timings"

    keys: dict[str, int] = field(default_factory=dict)
    tables: list[TableErasure] = field(default_factory=list)
    vacuum: list[str] = field(default_factory=list)

    def lines(self) -> list[tuple[str, str, int, str, str]]:
        return [(t.contract, t.role, t.rows, t.location, self._note(t)) for t in self.tables]

    def _note(self, table: TableErasure) -> str:
        notes = [f"has no column {', '.join(table.lacks)}"] if table.lacks else []
        notes += [f"masks {', '.join(table.masks)}, so no row can be found by it"] if table.masks else []
        notes += ["NOT ERASED"] if table.rows and not table.erased and not self.dry_run else []
        return "; ".join(notes)

    def __str__(self) -> str:
        head = self._headline(f"{'dry run of ' * self.dry_run}erase", self.status, "erasure id")
        is_done = any(table.erased for table in self.tables)
        steps = (
            [f"{AFTERWARDS}:", *(f"  {printable(s)};" for s in self.vacuum)]
            if is_done and self.vacuum
            else []
        )
        return scrub("\n".join([head, *text_table(self.lines()), *steps]))
