"""What a change to a contract does, as data, as text and as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import REPORT_VERSION, Ledger, to_json_value
from lakelogic_spark.reports.text import cell_text, text_table
from lakelogic_spark.reports.validation import ValidationResult

_EXAMPLES = 5


@dataclass(frozen=True)
class Change:
    """One difference between two contracts. `area` is table, column, step, rule, dataset rule or setting."""

    area: str
    name: str
    action: str
    detail: str
    breaking: bool


@dataclass(frozen=True)
class Moved:
    """Rows that change sides, and how many of them fail each rule on the side where they are bad."""

    rows: int
    by_rule: dict[str, int]


@dataclass(frozen=True)
class Impact:
    """What a change does to real rows. `output` compares the accepted ones, the old as its source."""

    source: str
    old: Ledger
    new: Ledger
    newly_quarantined: Moved
    newly_accepted: Moved
    newly_failing_dataset_rules: list[str]
    output: ValidationResult


@dataclass(frozen=True)
class Section:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int]]


@dataclass
class DiffReport:
    """The report of `diff`."""

    old: str
    new: str
    changes: list[Change] = field(default_factory=list)
    data: Impact | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def breaking(self) -> int:
        return sum(change.breaking for change in self.changes)

    @property
    def headline(self) -> str:
        count = len(self.changes)
        return f"{count} change{'s' * (count > 1)}, {self.breaking} breaking" if count else "no changes"

    def to_dict(self) -> dict[str, Any]:
        names = ("old", "new", "breaking", "changes", "data", "warnings", "error")
        head = {"report_version": REPORT_VERSION, "status": "failed" if self.error else "succeeded"}
        return to_json_value(head | {name: getattr(self, name) for name in names})

    def sections(self) -> list[Section]:
        """The tables that every form of this report shows; an empty one is left out."""
        listed = [("BREAKING" * c.breaking, f"{c.area} {c.name}", c.action, c.detail) for c in self.changes]
        found = [Section("Changes", ("", "what", "how", "detail"), listed)]
        if data := self.data:
            old, new, output = asdict(data.old), asdict(data.new), data.output
            moved = {"newly quarantined": data.newly_quarantined, "newly accepted": data.newly_accepted}
            sides: list[tuple[str | int, ...]] = []
            for label, side in moved.items():
                sides += [(label, side.rows), *((f"  {rule}", count) for rule, count in side.by_rule.items())]
            accepted = [("only under the old", output.missing), ("only under the new", output.extra)]
            accepted += [
                ("changed", output.changed),
                *((f"  {name}", n) for name, n in output.columns.items()),
            ]
            schema = [(name, "removed") for name in output.schema.missing]
            schema += [(name, "added") for name in output.schema.extra]
            schema += [(name, f"{was} -> {now}") for name, (was, now) in output.schema.retyped.items()]
            changed = [example for example in output.examples if example.kind == "changed"][:_EXAMPLES]
            found += [
                Section(f"Rows of {data.source}", ("", "old", "new"), [(n, old[n], new[n]) for n in old]),
                Section("Rows that change sides, by rule", ("", "rows"), sides),
                Section(
                    "Dataset rules that newly fail", ("",), [(n,) for n in data.newly_failing_dataset_rules]
                ),
                Section("Accepted rows, by column", ("", "rows"), accepted),
                Section("Columns of the output", ("", ""), schema),
                Section("Examples", ("",), [(str(example),) for example in changed]),
            ]
        return [section for section in found if section.rows]

    def __str__(self) -> str:
        lines = [f"{self.old} -> {self.new}: {self.headline}"]
        for section in self.sections():
            header = [section.header] if "old" in section.header else []
            lines += [section.title, *text_table([*header, *section.rows])]
        return scrub("\n".join(lines))

    def markdown(self) -> str:
        blocks = [f"### {_escaped(self.new)}: {self.headline}"]
        for section in self.sections():
            rule = ["--:" if isinstance(cell, int) else "---" for cell in section.rows[0]]
            body = ([_escaped(cell_text(cell)) for cell in row] for row in section.rows)
            rows = [section.header, rule, *body]
            blocks += [f"**{_escaped(section.title)}**", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        return scrub("\n\n".join(blocks))


def _escaped(text: str) -> str:
    """Text that Markdown shows as it is. An indent is kept, and `@name` notifies nobody."""
    plain_text = re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", scrub(text)).replace("@", "@&#8203;")
    return re.sub("^  ", "&emsp;", plain_text)
