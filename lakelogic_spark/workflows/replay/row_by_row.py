"""Whether a step gives the same result for a row on its own as it did within its batch."""

from __future__ import annotations

from collections.abc import Collection

from lakelogic_spark.spec.steps import Step
from lakelogic_spark.sql.quoting import Token, code

_OVER_MANY_ROWS = ("deduplicate", "deduplicate_by_latest", "rollup", "pivot")
_RELATING_ROWS = frozenset(
    "distinct group having over qualify limit offset tablesample pivot union intersect minus".split()  # noqa: SIM905
)


def needs_batch(step: Step, source_names: Collection[str]) -> bool:
    """`source_names` are the names, in lower case, by which SQL reads the batch."""
    settings = step.settings
    if step.kind == "sql":
        return not _is_projection(settings["sql"], source_names)
    if step.kind in _OVER_MANY_ROWS or (step.kind == "join" and settings.get("type") in ("right", "full")):
        return True
    return any(reads_batch(settings[key], source_names) for key in ("sql", "sql_spark") if key in settings)


def reads_batch(expression: str, source_names: Collection[str]) -> bool:
    """Whether an expression has a window, or a subquery of the batch.

    >>> [reads_batch(f"a IN (SELECT b FROM {table})", ["source"]) for table in ("link", "source")]
    [False, True]
    """
    tokens = code(expression)
    words = {token.name for token in tokens if token.kind == "word"}
    return "over" in words or ("select" in words and bool(_tables(tokens, source_names)))


def also_selecting(query: str, item: str) -> str:
    """A query that `needs_batch` let pass, with one more item at the head of its list.

    Spark refuses the result if the query aggregates without GROUP BY, which no scan of its text can tell.
    """
    start = code(query)[1].start
    return f"{query[:start]} {item}, {query[start:]}"


def _tables(tokens: list[Token], names: Collection[str]) -> list[int]:
    following = [token.text for token in tokens[1:]] + [""]
    return [n for n, token in enumerate(tokens) if token.name in names and following[n] != "."]


def _is_projection(query: str, source_names: Collection[str]) -> bool:
    """One SELECT that starts from the batch, and at most filters it or joins other tables to it."""
    tokens = code(query)
    places = _tables(tokens, source_names)
    if tokens[0].name != "select" or len(places) != 1:
        return False
    before = [token.text for token in tokens[: places[0]]]
    if before[-1].lower() != "from" or before.count("(") != before.count(")"):
        return False
    for token, after, third in zip(tokens, tokens[1:], [*tokens[2:], tokens[0]], strict=False):
        word = token.name if token.kind == "word" else ""
        if (
            (word in _RELATING_ROWS and (word, after.name) != ("distinct", "from"))
            or (word in ("right", "full") and after.name in ("join", "outer"))
            or (word == "except" and (after.text != "(" or third.name == "select"))
        ):
            return False
    # A star among a function's arguments would take in the column that identifies the row.
    depth = 0
    for previous, token in zip(tokens, tokens[1:], strict=False):
        depth += {"(": 1, ")": -1}.get(token.text, 0)
        if depth and token.text == "*" and previous.text in ("(", ",", "."):
            return False
    return True
