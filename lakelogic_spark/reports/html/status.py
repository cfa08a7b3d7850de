"""The status page: the project's graph, then each table, the worst first."""

import datetime
from collections import Counter

from lakelogic_spark.reports.html import charts, parts
from lakelogic_spark.reports.html.parts import Html, badge, markup, section, table, tag
from lakelogic_spark.reports.html.run import service_levels
from lakelogic_spark.reports.project import left_out_lines
from lakelogic_spark.reports.status import StatusReport, TableStatus

_WORST_FIRST = ("failed", "breached", "unreadable", "warning", "healthy", "no runs")
_RUNS_SHOWN = 10


def status(report: StatusReport) -> Html:
    tables, time = report.tables, report.started_at
    states = Counter(one.state for one in tables)
    troubled = sum(states[state] for state in _WORST_FIRST[:3])
    verdict = (
        badge(f"{troubled} of {len(tables)} need attention", "bad")
        if troubled
        else badge("no breach", "good")
    )
    shown = [state for state in _WORST_FIRST if states[state] or state in ("failed", "breached", "healthy")]
    figures = [(state, states[state], charts.STATE_TONES.get(state, "")) for state in shown]
    figures.append(("rows in quarantine", sum(one.waiting for one in tables), "warn"))
    order = sorted(range(len(tables)), key=lambda n: _WORST_FIRST.index(tables[n].state))
    return markup(
        parts.heading(
            report.title,
            badge("failed", "bad") if report.error else verdict,
            {"As of": f"{time:%Y-%m-%d %H:%M} UTC"},
        ),
        parts.notices(report.error, [*report.warnings, *left_out_lines(report.left_out)]),
        parts.tiles(figures) if tables else None,
        section("Dependencies", charts.graph(tables)) if len(tables) > 1 else None,
        tag("div.cards", (_card(n, tables[n], time) for n in order)),
    )


def _card(position: int, one: TableStatus, time: datetime.datetime) -> Html:
    last = one.runs[0] if one.runs else None
    failure = f"Run {last.run_id}: {last.error}" if last and last.status == "failed" else None
    runs = (
        (
            tag("td.label", f"{run.time:%m-%d %H:%M}", title=run.run_id),
            badge(run.outcome, "bad" if run.status == "failed" else "plain"),
            *(run.rows.read, run.rows.quarantined, run.rows.accepted),
        )
        for run in one.runs[:_RUNS_SHOWN]
    )
    breached = [level for level in one.service_levels if level.passed is False]
    others = [level for level in one.service_levels if level.passed is not False]
    counts = Counter("passed" if level.passed else "not judged" for level in others)
    return tag(
        "section",
        tag("h2", one.contract, " ", badge(one.state, charts.STATE_TONES.get(one.state, "plain"))),
        tag("small", one.target, f" · loaded {one.age}" if one.age else ""),
        parts.notices(one.error or failure, ()),
        charts.trend(one.runs, time) if one.runs else None,
        service_levels(breached),
        _folded(
            f"Service levels: {', '.join(f'{n} {word}' for word, n in counts.items())}",
            service_levels(others),
        ),
        _folded(
            f"{one.waiting:,} rows wait in the quarantine",
            table(("rule", "rows"), one.waiting_by_rule.items()),
        ),
        _folded("Last runs", table(("UTC", "", "read", "quarantined", "accepted"), runs)),
        id=f"table{position}",
    )


def _folded(title: str, content: Html) -> Html | None:
    return tag("details", tag("summary", title), content) if content else None
