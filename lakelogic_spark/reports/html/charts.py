"""The status page's drawings, as inline SVG: runs over time, and the dependency graph."""

import datetime
import graphlib
import statistics
from collections.abc import Sequence

from lakelogic_spark.reports.html.parts import Html, markup, tag
from lakelogic_spark.reports.status import PastRun, TableStatus

STATE_TONES = {"healthy": "good", "warning": "warn", "breached": "bad", "failed": "bad", "unreadable": "bad"}

_WIDTH, _LEFT, _RIGHT = 500, 46, 10
_ROWS_TOP, _ROWS_BASE, _SHARE_TOP, _SHARE_BASE, _HEIGHT = 18, 92, 116, 144, 160
_NODE_WIDTH, _NODE_HEIGHT, _COLUMN_GAP, _ROW_GAP, _LABEL_LENGTH = 210, 38, 60, 8, 28


def _shape(name: str, *children: object, **attributes: float | str) -> Html:
    texts = {
        key.replace("_", "-"): value if isinstance(value, str) else f"{value:.1f}"
        for key, value in attributes.items()
    }
    return tag(name, *children, **texts)


def trend(runs: Sequence[PastRun], end: datetime.datetime) -> Html:
    """Above, each run's good rows in its expected band. Below, the share that it quarantined."""
    start = min(run.time for run in runs)
    span = max((end - start).total_seconds(), 1)
    room = _WIDTH - _LEFT - _RIGHT
    width = max(1.0, min(9.0, 0.65 * room / len(runs)))
    # A full refresh would flatten the ordinary runs, so its bar is cut off.
    scaled = [run for run in runs if run.kind == "ordinary"] or runs
    top = max(
        1, *(run.rows.accepted for run in scaled), *(run.expected.most for run in scaled if run.expected)
    )
    shares = [run.rows.quarantined / max(run.rows.quarantined + run.rows.accepted, 1) for run in runs]
    top_share = max(0.01, *shares)

    def y(rows: float) -> float:
        return _ROWS_BASE - (_ROWS_BASE - _ROWS_TOP) * min(rows / top, 1)

    bands, bars = [], []
    # Runs that are minutes apart share a place, so the short bars are drawn last.
    for run, share in sorted(zip(runs, shares, strict=True), key=lambda pair: -pair[0].rows.accepted):
        x = _LEFT + 2 + (room - width - 4) * (run.time - start).total_seconds() / span
        rows, band = run.rows, run.expected
        if band:
            height = y(band.least) - y(band.most)
            bands.append(
                _shape("rect.band", x=x - width * 0.27, y=y(band.most), width=width * 1.54, height=height)
            )
        is_outside = band and not band.least <= rows.accepted <= band.most
        tone = "bad" if run.status == "failed" else "warn" if is_outside else "plain"
        counts = f"{rows.accepted:,} good, {rows.quarantined:,} quarantined"
        title = tag("title", f"{run.time:%Y-%m-%d %H:%M} UTC, {run.outcome}: {counts}")
        height = max(_ROWS_BASE - y(rows.accepted), 4 if run.status == "failed" else 1)
        bars.append(_shape(f"rect.{tone}", title, x=x, y=_ROWS_BASE - height, width=width, height=height))
        if share:
            height = max(1, (_SHARE_BASE - _SHARE_TOP) * share / top_share)
            bars.append(_shape("rect.warn", title, x=x, y=_SHARE_BASE - height, width=width, height=height))
    day = "%b %d" if span > 2 * 86_400 else "%b %d %H:%M"
    labels = [
        ("Good rows" + (", and the expected band" if bands else ""), _LEFT, _ROWS_TOP - 7, "start"),
        ("Share quarantined", _LEFT, _SHARE_TOP - 6, "start"),
        (_short(top), _LEFT - 5, _ROWS_TOP + 7, "end"),
        ("0", _LEFT - 5, _ROWS_BASE, "end"),
        (f"{top_share:.0%}" if top_share >= 0.1 else f"{top_share:.1%}", _LEFT - 5, _SHARE_TOP + 7, "end"),
        (start.strftime(day), _LEFT, _HEIGHT - 3, "start"),
        (end.strftime(day), _WIDTH - _RIGHT, _HEIGHT - 3, "end"),
    ]
    return _shape(
        "svg.trend",
        bands,
        (_shape("path.axis", d=f"M{_LEFT} {base}.5H{_WIDTH - _RIGHT}") for base in (_ROWS_BASE, _SHARE_BASE)),
        bars,
        (_shape("text", text, x=x, y=y, text_anchor=anchor) for text, x, y, anchor in labels),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label="Good rows and the share quarantined, by run",
    )


def _short(count: int) -> str:
    """A count for an axis.

    >>> _short(950), _short(12_300), _short(4_000_000)
    ('950', '12.3k', '4M')
    """
    size, unit = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= pair[0]), (1, ""))
    return f"{round(count / size, 1):g}{unit}"


def graph(tables: Sequence[TableStatus]) -> Html:
    """Each table stands to the right of those that it reads, and as near their height as it can."""
    depths: dict[int, int] = {}
    for n in graphlib.TopologicalSorter({n: table.needs for n, table in enumerate(tables)}).static_order():
        depths[n] = max((depths[other] + 1 for other in tables[n].needs), default=0)
    rows: dict[int, float] = {}
    for depth in range(max(depths.values()) + 1):
        column = [n for n in range(len(tables)) if depths[n] == depth]
        wanted = {n: statistics.fmean([rows[other] for other in tables[n].needs] or [0]) for n in column}
        free = 0.0
        for n in sorted(column, key=wanted.__getitem__):
            rows[n] = max(free, wanted[n])
            free = rows[n] + 1
    at = {
        n: (1 + depths[n] * (_NODE_WIDTH + _COLUMN_GAP), 1 + rows[n] * (_NODE_HEIGHT + _ROW_GAP))
        for n in rows
    }
    edges = []
    for n, table in enumerate(tables):
        for other in table.needs:
            (x1, y1), (x2, y2) = at[other], at[n]
            x1, y1, y2 = x1 + _NODE_WIDTH, y1 + _NODE_HEIGHT / 2, y2 + _NODE_HEIGHT / 2
            bend = x2 - _COLUMN_GAP / 2
            edges.append(
                _shape("path.edge", d=f"M{x1} {y1:.0f}C{bend} {y1:.0f} {bend} {y2:.0f} {x2} {y2:.0f}")
            )
    width = max(x for x, _ in at.values()) + _NODE_WIDTH + 1
    height = max(y for _, y in at.values()) + _NODE_HEIGHT + 1
    nodes = (_node(n, table, *at[n]) for n, table in enumerate(tables))
    style = f"width:100%;max-width:{width}px;min-width:{width * 0.7:.0f}px"
    return tag(
        "div.scroll", _shape("svg.graph", edges, nodes, viewBox=f"0 0 {width} {height:.0f}", style=style)
    )


def _node(position: int, table: TableStatus, x: float, y: float) -> Html:
    name = table.contract
    half = _LABEL_LENGTH // 2
    label = name if len(name) <= _LABEL_LENGTH else f"{name[: half - 4]}…{name[-half - 3 :]}"
    return tag(
        f"a.{STATE_TONES.get(table.state, 'plain')}",
        markup(
            tag("title", name),
            _shape("rect", x=x, y=y, width=_NODE_WIDTH, height=_NODE_HEIGHT, rx=6),
            _shape("text.name", label, x=x + 10, y=y + 16),
            _shape(
                "text.state",
                " · ".join(filter(None, (table.state, table.age and f"loaded {table.age}"))),
                x=x + 10,
                y=y + 31,
            ),
        ),
        href=f"#table{position}",
    )
