"""The one place where names and values become SQL, and a scanner for the SQL that users write."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

_ESCAPES = {"\\": "\\\\", "'": "\\'", "$": "\\u0024", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\u0000"}

# Spark replaces ${name} everywhere in a statement, quoted names included, and has no escape for it.
# This reference to an unset variable expands to nothing, which keeps "$" and "{" apart until then.
_NOTHING = "${lakelogic.nothing}"


def identifier(name: str) -> str:
    """Quote one name for Spark SQL. A dot is part of the name, not a path into a struct.

    >>> identifier("unit.price")
    '`unit.price`'
    """
    return "`" + name.replace("`", "``").replace("${", "$" + _NOTHING + "{") + "`"


def identifiers(names: Iterable[str]) -> str:
    """A comma-separated list of quoted names."""
    return ", ".join(map(identifier, names))


def name_parts(name: str) -> tuple[str, ...]:
    """Split a table name at its dots; backticks keep a dot inside a part.

    >>> name_parts("main.`a.b`.orders")
    ('main', 'a.b', 'orders')
    """
    parts = re.findall(r"(?:^|\.)(`(?:[^`]|``)*`(?=\.|$)|[^.]*)", name)
    return tuple(p[1:-1].replace("``", "`") if re.fullmatch("`.*`", p) else p for p in parts)


def table_name(name: str) -> str:
    """Quote a dotted table name part by part."""
    return ".".join(map(identifier, name_parts(name)))


def literal(value: object) -> str:
    r"""Write a Python value as Spark SQL. Text arrives exactly as given.

    >>> print(literal("it's ${x} \\d"))
    'it\'s \u0024{x} \\d'
    """
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, Decimal):
        plain = format(value, "f")
        return plain if len(plain) <= 38 else literal(float(value))
    if isinstance(value, float):
        return f"{value!r}D" if math.isfinite(value) else f"CAST('{value}' AS DOUBLE)"
    if isinstance(value, datetime.datetime):
        return f"TIMESTAMP '{value.isoformat(sep=' ')}'"
    if isinstance(value, datetime.date):
        return f"DATE '{value.isoformat()}'"
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + "".join(_ESCAPES.get(character, character) for character in value) + "'"
    raise TypeError(f"no SQL literal for {type(value).__name__}")


def literals(values: Iterable[object]) -> str:
    """A comma-separated list of literals."""
    return ", ".join(map(literal, values))


def all_of(conditions: Iterable[str]) -> str:
    """The conjunction of conditions; TRUE when there are none."""
    return "(" + (" AND ".join(f"({condition})" for condition in conditions) or "TRUE") + ")"


def any_of(conditions: Iterable[str]) -> str:
    """The disjunction of conditions; FALSE when there are none."""
    return "(" + (" OR ".join(f"({condition})" for condition in conditions) or "FALSE") + ")"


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


def table_references(sql: str) -> list[tuple[str, ...]]:
    """The dotted names that follow FROM or JOIN, in lower case.

    >>> table_references("SELECT 1 FROM a.B x JOIN c ON x.k = c.k")
    [('a', 'b'), ('c',)]
    """
    tokens, found = [*code(sql), Token("symbol", "", 0)], []
    for position, token in enumerate(tokens):
        if token.kind == "word" and token.name in ("from", "join") and tokens[position + 1].name:
            end = position + 1
            while tokens[end + 1].text == "." and tokens[end + 2].name:
                end += 2
            found.append(tuple(part.name for part in tokens[position + 1 : end + 1 : 2]))
    return found


def embed(sql: str) -> str:
    """User SQL in parentheses, as written.

    A final `;` goes, a trailing comment cannot swallow the parenthesis, and `${x}` stays text
    instead of being replaced by a setting or an environment variable.
    """
    tokens = code(sql)
    while tokens and tokens[-1].text == ";":
        sql = sql[: tokens.pop().start]
    sql = sql.strip().replace("${", "$" + _NOTHING + "{")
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
