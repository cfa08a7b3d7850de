"""Plain-text tables, and users' values made safe for a terminal."""

from collections.abc import Collection, Sequence

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.model import Clause, Ledger, LevelResult, RowRuleResult, StepCount


def printable(text: str, keep: str = "") -> str:
    r"""Spell out the characters that would not show, move the cursor or reorder their neighbours.

    >>> print(printable("a\x1b\u202eb"))
    a\x1b\u202eb
    """
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def cell_text(value: str | int) -> str:
    return f"{value:,}" if isinstance(value, int) else printable(value)


def text_table(
    rows: Sequence[Sequence[str | int]], *, indent: str = "  ", right: Collection[int] = ()
) -> list[str]:
    """Align rows in columns. Whole numbers, and the columns in `right`, are set to the right.

    >>> text_table([("read", 1200, "in.csv"), ("added", 0, "")])
    ['  read   1,200  in.csv', '  added      0']
    """
    columns = []
    for position, values in enumerate(zip(*rows, strict=True)):
        texts = [cell_text(value) for value in values]
        pad = str.rjust if position in right or isinstance(values[-1], int) else str.ljust
        if width := max(map(len, texts)):
            columns.append([pad(text, width) for text in texts])
    return [f"{indent}{'  '.join(line)}".rstrip() for line in zip(*columns, strict=True)]


def ledger_table(
    rows: Ledger, steps: Sequence[StepCount], source: str, quarantine: str, target: str
) -> list[str]:
    """A ledger's five lines, each with a note on where those rows came from or went."""
    changes = [(step.name, step.rows_out - step.rows_in) for step in steps]
    removed = ", ".join(f"{name} {-count:,}" for name, count in changes if count < 0)
    added = ", ".join(f"{name} {count:,}" for name, count in changes if count > 0)
    notes = (source, removed, added, quarantine if rows.quarantined else "", target)
    return text_table([(*entry, scrub(note)) for entry, note in zip(vars(rows).items(), notes, strict=True)])


def clause_lines(clauses: Sequence[Clause]) -> list[str]:
    return [
        printable(f"  enforced      {c.path}" if c.enforced else f"  not enforced  {c.path}: {c.reason}")
        for c in clauses
    ]


def level_lines(levels: Sequence[LevelResult]) -> list[str]:
    return text_table([(level.name, level.verdict, level.detail) for level in levels])


def duration(seconds: float) -> str:
    """A span of time in the unit that suits it.

    >>> duration(45), duration(600), duration(6 * 3600), duration(9.5 * 86_400)
    ('45 s', '10 min', '6 h', '9.5 days')
    """
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 6000:
        return f"{seconds / 60:.0f} min"
    return (
        f"{round(seconds / 3600, 1):g} h" if seconds < 72 * 3600 else f"{round(seconds / 86_400, 1):,g} days"
    )


def failure_counts(rules: Sequence[RowRuleResult]) -> str:
    return ", ".join(f"{rule.name} {rule.failed:,}" for rule in rules if rule.failed)
