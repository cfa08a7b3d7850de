"""The one place where names and values become SQL."""

import datetime
import math
import re
from collections.abc import Callable, Iterable
from decimal import Decimal

Condition = Callable[[str], str]
"""A condition on a table's columns, given what goes before their names: an alias with its dot, or nothing."""

_ESCAPES = {"\\": "\\\\", "'": "\\'", "$": "\\u0024", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\0": "\\u0000"}

# Spark replaces ${name} everywhere in a statement, quoted names included, and has no escape for it.
# This reference to an unset variable expands to nothing, which keeps "$" and "{" apart until then.
NOTHING = "${lakelogic.nothing}"


def identifier(name: str) -> str:
    """Quote one name for Spark SQL. A dot is part of the name, not a path into a struct.

    >>> identifier("unit.price")
    '`unit.price`'
    """
    return "`" + name.replace("`", "``").replace("${", "$" + NOTHING + "{") + "`"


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
