"""`{name}` placeholders and `${ENV_VAR}` and `{{secrets/SCOPE/KEY}}` references."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal

from lakelogic_spark.errors import FilePosition, SpecError, keep_secret, scrub
from lakelogic_spark.spec.secrets import read_secret
from lakelogic_spark.sql.scanning import scan

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}|\{\{ *secrets/([\w.@-]+)/([\w.@-]+) *\}\}")
_LIKE_A_SECRET = re.compile(r"\{\{ *secrets?/[^{}]*\}*")
_SECRET_NAME = re.compile("pass|pwd|secret|token|key|salt|credential", re.IGNORECASE)
_MAX_LENGTH = 1_000_000

Dialect = Literal["spark", "standard"]
"""How SQL puts a quote inside a string: after a backslash, or doubled."""

# Standard SQL's strings, quoted names and comments, with Postgres's E'...' and $tag$...$tag$.
_STANDARD = re.compile(
    r"""(?P<string>\b[eE]'(?:[^'\\]|\\.|'')*')
      | (?P<quoted>'(?:[^']|'')*'|"(?:[^"]|"")*")
      | (?P<dollar>(?P<tag>\$\w*\$).*?(?P=tag))
      | (?P<comment>--[^\n]*|/\*.*?\*/)
      | (?P<code>.)""",
    re.VERBOSE | re.DOTALL,
)


def substitute(
    text: str, variables: Mapping[str, str], where: FilePosition | None = None, sql: Dialect | None = None
) -> str:
    r"""Fill in `{name}`. Values may hold placeholders too; unknown names stay as they are.

    If `text` is `sql`, a value cannot end the string, quoted name or comment that it stands in.

    >>> substitute("{root}/{other}/x{4}", {"root": "/{env}", "env": "dev"})
    '/dev/{other}/x{4}'
    >>> print(substitute("{column} = '{who}'", {"column": "name", "who": "O'Brien"}, sql="spark"))
    name = 'O\'Brien'
    """

    def fill(text: str, open_names: tuple[str, ...], sql: Dialect | None) -> str:
        def value(name: str, sql: Dialect | None = None) -> str:
            if name not in variables:
                return f"{{{name}}}"
            if name in open_names:
                chain = " -> ".join((*open_names, name))
                raise SpecError(f"variable '{name}' is defined by itself: {chain}", where, "Give it a value.")
            return fill(variables[name], (*open_names, name), sql)

        filled = "".join(
            _PLACEHOLDER.sub(lambda match: value(match[1], sql), piece)
            if kind == "code"
            else _fill_enclosed(kind, piece, value)
            for kind, piece in (_pieces(text, sql) if sql and unresolved(text) else [("code", text)])
        )
        if open_names and len(filled) > _MAX_LENGTH:
            raise SpecError(f"variable '{open_names[0]}' grows past {_MAX_LENGTH:,} characters", where)
        return filled

    return fill(text, (), sql)


def _pieces(sql: str, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """Each string, quoted name and comment with its kind, and the code between them."""
    tokens = (
        ((token.kind, token.text) for token in scan(sql))
        if dialect == "spark"
        else ((str(match.lastgroup), match[0]) for match in _STANDARD.finditer(sql))
    )
    code = ""
    for kind, text in tokens:
        if kind in ("string", "quoted", "dollar", "comment"):
            yield from (("code", code), (kind, text))
            code = ""
        else:
            code += text
    yield "code", code


def _fill_enclosed(kind: str, piece: str, value: Callable[[str], str]) -> str:
    """Fill in the placeholders of one string, quoted name or comment."""
    quote = piece[:2] if kind == "comment" else piece[-1]
    if kind == "dollar" or (kind == "string" and piece[0] in "rR"):
        # These have no escapes, so one whose value would end it becomes an ordinary string.
        opening = piece[: piece.index(quote, 1) + 1]
        closing = opening if kind == "dollar" else quote
        text = _PLACEHOLDER.sub(lambda match: value(match[1]), piece[len(opening) : -len(closing)])
        if (text + closing).index(closing) == len(text):
            return opening + text + closing
        return "E" * (kind == "dollar") + "'" + _escape(text, "string", "'") + "'"

    def escaped(match: re.Match[str]) -> str:
        text, before = _escape(value(match[1]), kind, quote), piece[: match.start()]
        # A backslash just before the placeholder must not take the value's escape, or the closing quote.
        dangles = kind == "string" and (len(before) - len(before.rstrip("\\"))) % 2
        return "\\" + text if dangles and text[:1] in ("", "\\") else text

    return _PLACEHOLDER.sub(escaped, piece)


def _escape(text: str, kind: str, quote: str) -> str:
    if kind == "comment":
        escaped = re.sub(r"[\r\n]|(?<=\\)\Z" if quote == "--" else r"(?<=\*)(?=/)|(?<=/)(?=\*)", " ", text)
    elif kind == "quoted":
        escaped = text.replace(quote, quote * 2)
    else:
        escaped = text.replace("\\", "\\\\").replace(quote, "\\" + quote)
    return keep_secret(escaped) if escaped != text and scrub(text) != text else escaped


def unresolved(text: str) -> str | None:
    """The first placeholder left in `text`."""
    match = _PLACEHOLDER.search(text)
    return match[1] if match else None


def expand_environment(text: str, where: FilePosition | None = None, *, secret: bool = False) -> str:
    """Fill in `${NAME}` and `{{secrets/SCOPE/KEY}}`.

    A secret is kept out of our output; so is a variable if `secret`, or if its name suggests it.
    """
    if malformed := _LIKE_A_SECRET.search(REFERENCE.sub("", text)):
        raise SpecError(f"'{malformed[0]}' names no secret", where, "Write {{secrets/SCOPE/KEY}}.")

    def value(match: re.Match[str]) -> str:
        if not (name := match[1]):
            return read_secret(match[2], match[3], where)
        if name not in os.environ:
            raise SpecError(f"environment variable {name} is not set", where, f"Set it: export {name}=...")
        found = os.environ[name]
        # A short value under such a name, like PARTITION_KEY=id, would blot out ordinary words.
        return keep_secret(found) if secret or (_SECRET_NAME.search(name) and len(found) >= 6) else found

    return REFERENCE.sub(value, text)
