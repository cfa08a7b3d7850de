"""The pieces of a page. Only `Html` passes unescaped, and only this module's functions make it."""

import html
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.text import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Html(str):
    """Markup."""


def markup(*children: object) -> Html:
    """Text is escaped, whole numbers get separators, lists are flattened and None is left out."""
    parts = []
    for child in children:
        if isinstance(child, Html):
            parts.append(str(child))
        elif isinstance(child, str):
            parts.append(_escaped(child))
        elif isinstance(child, Iterable):
            parts.append(markup(*child))
        elif child is not None:
            parts.append(f"{child:,}" if type(child) is int else _escaped(str(child)))
    return Html("".join(parts))


def _escaped(text: str) -> str:
    return html.escape(printable(scrub(text), keep="\n\t"))


def tag(name: str, *children: object, **attributes: str) -> Html:
    """One element. `name` may end in classes, as in `td.figure.bad`."""
    name, *classes = name.split(".")
    attributes = {"class": " ".join(filter(None, classes)), **attributes}
    listed = "".join(f' {key}="{_escaped(value)}"' for key, value in attributes.items() if value)
    return Html(f"<{name}{listed}>{markup(*children)}</{name}>")


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Whole numbers are set to the right. A cell that is already a `td` stays as it is."""

    def cell(value: object) -> Html:
        if isinstance(value, Html) and value.startswith("<td"):
            return value
        return tag("td.figure" if type(value) is int else "td", value)

    body = list(rows)
    if not body:
        return Html("")
    names = (
        tag("th.figure" if type(x) is int else "th", name) for name, x in zip(header, body[0], strict=True)
    )
    lines = (tag("tr", map(cell, row)) for row in body)
    return tag(
        "div.scroll",
        tag("table", tag("thead", tag("tr", names)) if any(header) else None, tag("tbody", lines)),
    )


def value(text: object, style: str = "") -> Html:
    """A cell of user data, in which NULL, empty text and spaces can be told apart."""
    shown = tag("i", "NULL") if text is None else tag("i", "empty") if text == "" else tag("span", str(text))
    return tag(f"td.value.{style}", shown)


def section(title: str, *children: object) -> Html:
    """Nothing, if it would be empty."""
    content = markup(*children)
    return tag("section", tag("h2", title), content) if content else Html("")


def badge(text: str, tone: str) -> Html:
    return tag(f"span.badge.{tone}", text)


def tiles(figures: Iterable[tuple[str, int, str]]) -> Html:
    """Each a label, a count, and the tone that it has unless it is zero."""
    return tag(
        "div.tiles", (tag(f"div.{tone if n else ''}", tag("b", n), label) for label, n, tone in figures)
    )


def bar(parts: Iterable[tuple[int, str]], whole: int) -> Html:
    """Counts with their tones, as shares of `whole`. No count is too small to see."""
    pieces = (
        tag(f"span.{tone}", style=f"width:{100 * n / max(whole, 1):.2f}%") for n, tone in parts if n > 0
    )
    return tag("td.wide", tag("div.bar", pieces))


def heading(title: str, status: Html, facts: Mapping[str, object]) -> Html:
    listed = (tag("div", tag("dt", name), tag("dd", fact)) for name, fact in facts.items() if fact)
    return tag("header", tag("h1", title, " ", status), tag("dl", listed))


def notices(error: str | None, warnings: Sequence[str]) -> Html:
    return markup(
        tag("p.notice.bad", error) if error else None, (tag("p.notice.warn", text) for text in warnings)
    )


def page(title: str, body: Html) -> str:
    """One file with no script, which may load nothing."""
    style = (resources.files("lakelogic_spark") / "reports/html/report.css").read_text("utf-8")
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>\n{style}</style></head>\n<body>{tag('main', body)}</body></html>\n"
    )
