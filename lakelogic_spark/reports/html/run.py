"""The parts of a page that follow rows through a contract or a load."""

from collections.abc import Sequence

from lakelogic_spark.reports.html.parts import Html, badge, bar, markup, section, table, tag, tiles, value
from lakelogic_spark.reports.model import (
    Clause,
    DatasetRuleResult,
    Details,
    Ledger,
    LevelResult,
    RowRuleResult,
    StepCount,
)

_RULES_OPEN = 5


def ledger_tiles(rows: Ledger) -> Html:
    tones = {"quarantined": "bad", "accepted": "good"}
    return tiles((name, count, tones.get(name, "")) for name, count in vars(rows).items())


def flow(rows: Ledger, steps: Sequence[StepCount]) -> Html:
    """Rows that vanish between two counts were quarantined there."""
    stages: list[tuple[str, int, int, str]] = [("read", rows.read, 0, "")]
    present = rows.read
    for step in [*steps, StepCount("accepted", "", rows.accepted, rows.accepted)]:
        if step.rows_in < present:
            stages.append(("quarantined", step.rows_in, step.rows_in - present, "bad"))
        stages.append((step.name, step.rows_out, step.rows_out - step.rows_in, "warn"))
        present = step.rows_out
    whole = max(count for _, count, _, _ in stages)
    lines = []
    for position, (name, count, change, tone) in enumerate(stages, 1):
        shares = bar([(count, "good" if position == len(stages) else "plain"), (-change, tone)], whole)
        lines.append(
            (tag("td.label", name), tag("td.figure", f"{change:+,}" if change else ""), count, shares)
        )
    return section("From read to accepted", table(("", "", "", ""), lines))


def row_rules(rules: Sequence[RowRuleResult], details: Details) -> Html:
    failed = sorted((rule for rule in rules if rule.failed), key=lambda rule: -rule.failed)
    passed = ", ".join(rule.name for rule in rules if not rule.failed)
    blocks = []
    for position, rule in enumerate(failed):
        rejects = rule.severity == "error"
        count = badge(f"{rule.failed:,} {'quarantined' if rejects else 'kept'}", "bad" if rejects else "warn")
        head = tag(
            "summary", tag("b", rule.name), " ", count, " ", tag("small", details.messages.get(rule.name))
        )
        samples = _samples(rule.name, details) if rejects else None
        blocks.append(tag("details", head, samples, open="open" if position < _RULES_OPEN else ""))
    return section(
        "Failures by rule", blocks, tag("p", tag("small", f"No row failed: {passed}")) if passed else None
    )


def _samples(rule: str, details: Details) -> Html:
    """The rule's own columns come first, and those without a value in any sample are left out."""
    rows, about = details.samples.get(rule, []), details.about.get(rule, set())
    own = [n for n, name in enumerate(details.columns) if name.lower() in about]
    rest = [
        n for n in range(len(details.columns)) if n not in own and any(row[n] is not None for row in rows)
    ]
    cells = ([value(row[n], "bad" if n in own else "") for n in own + rest] for row in rows)
    return table([details.columns[n] for n in own + rest], cells)


def dataset_rules(rules: Sequence[DatasetRuleResult]) -> Html:
    lines = (
        (rule.name, value(rule.value), badge("passed", "good") if rule.passed else badge("failed", "bad"))
        for rule in rules
    )
    return section("Dataset rules", table(("rule", "value", ""), lines))


def service_levels(levels: Sequence[LevelResult]) -> Html:
    tones = {"passed": "good", "BREACHED": "bad", "warning": "warn"}
    lines = (
        (level.name, badge(level.verdict.lower(), tones.get(level.verdict, "plain")), level.detail)
        for level in levels
    )
    return table(("", "", ""), lines)


def clauses(listed: Sequence[Clause]) -> Html:
    lines = (
        (one.path, badge("enforced", "good") if one.enforced else badge("not enforced", "warn"), one.reason)
        for one in sorted(listed, key=lambda one: one.enforced)
    )
    return section("Clauses", table(("", "", ""), lines))


def statements(details: Details) -> Html:
    blocks = (
        tag("details", tag("summary", item.label, " ", tag("small", item.view)), tag("pre", item.sql))
        for item in details.statements
    )
    return section("SQL of each view", markup(blocks))
