"""A tokenizer for the SQL that users write.

It is not sqlglot's, because its tokens must join to the very text that they came from, for any text:
user SQL runs as written. `analysis` has the questions that need a parser.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lakelogic_spark.sql.quoting import NOTHING


class Token(NamedTuple):
    """A piece of SQL: space, comment, string, quoted, number, word, symbol or unclosed."""

    kind: str
    text: str
    start: int

    @property
    def name(self) -> str:
        """The name that a word or a quoted name stands for, in lower case; else empty."""
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`").lower()
        return self.text.lower() if self.kind == "word" else ""


_TOKEN = re.compile(
    r"""(?P<space>\s+)
      | (?P<comment>--[^\n]*|/\*)
      | (?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
      | (?P<quoted>`(?:[^`]|``)*`)
      | (?P<unclosed>['"`].*)
      | (?P<number>\d+(?:\.\d*)?(?:[eE][+-]?\d+)?(?:BD|bd|[LSYDFlsydf])?(?!\w))
      | (?P<word>\w+)
      | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)


_COMMENT_EDGE = re.compile(r"/\*|\*/")


def scan(sql: str) -> Iterator[Token]:
    """Every token of `sql`; their texts, joined, are `sql` again."""
    position = 0
    while match := _TOKEN.match(sql, position):
        kind, end = str(match.lastgroup), match.end()
        if match.group() == "/*":
            depth = 1
            while depth and (edge := _COMMENT_EDGE.search(sql, end)):
                depth, end = depth + (1 if edge.group() == "/*" else -1), edge.end()
            if depth:
                kind, end = "unclosed", len(sql)
        yield Token(kind, sql[position:end], position)
        position = end


def code(sql: str) -> list[Token]:
    """The tokens of `sql` without spaces and comments."""
    return [token for token in scan(sql) if token.kind not in ("space", "comment")]


def mentions(sql: str) -> set[str]:
    """Every name in `sql` that is not called as a function, in lower case.

    >>> sorted(mentions("upper(`A b`) = 'c' -- d"))
    ['a b']
    """
    tokens = code(sql)
    following = [token.text for token in tokens[1:]] + [""]
    return {
        token.name for token, after in zip(tokens, following, strict=False) if token.name and after != "("
    }


def calls(sql: str) -> set[str]:
    """Every name in `sql` that stands before an opening parenthesis, in lower case."""
    tokens = code(sql)
    return {t.name for t, after in zip(tokens, tokens[1:], strict=False) if t.name and after.text == "("}


def embed(sql: str) -> str:
    """User SQL in parentheses, as written.

    A final `;` goes, a trailing comment cannot swallow the parenthesis, and `${x}` stays text
    instead of being replaced by a setting or an environment variable.
    """
    tokens = code(sql)
    while tokens and tokens[-1].text == ";":
        sql = sql[: tokens.pop().start]
    sql = sql.strip().replace("${", "$" + NOTHING + "{")
    return f"(\n{sql}\n)" if "--" in sql or "\n" in sql else f"({sql})"


def fault(sql: str, *, query: bool) -> str | None:
    """Why `sql` is not exactly one query (or one expression); None if nothing is seen to be wrong."""
    tokens = code(sql)
    while tokens and tokens[-1].text == ";":
        tokens.pop()
    if not tokens:
        return "is empty"
    depth = 0
    for token in tokens:
        depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token.text, 0)
        if token.kind == "unclosed":
            return "has a quote or comment that is never closed"
        if token.text == ";":
            return "holds more than one statement"
        if depth < 0:
            return "closes a parenthesis that was never opened"
    if depth:
        return "has a parenthesis that is never closed"
    first = next((token for token in tokens if token.text != "("), tokens[0]).text.lower()
    if query and first not in ("select", "with", "from", "values", "table"):
        return "must be a query, starting with SELECT or WITH"
    if not query and tokens[0].text.lower() in ("select", "with"):
        return "must be an expression, not a whole query"
    return None


def names_a_result(query: str, name: str) -> bool:
    """Whether the query seems to give this name to a value that it computes.

    >>> names_a_result("SELECT trim(a) AS a, b FROM t", "a"), names_a_result("SELECT a FROM t", "a")
    (True, False)
    """
    return bool(re.search(rf"(?i)(\bAS\s|\))\s*`?{re.escape(name)}\b", query))
