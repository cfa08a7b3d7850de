"""Any value as text that loses nothing, and what counts as blank."""

from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.types import DataType

MAX_EXAMPLE_LENGTH = 500
"""The most characters of a value that a message or an example shows."""

WHITESPACE = (
    " \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007"
    "\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000"
)
_ESCAPED_WHITESPACE = "'" + "".join(f"\\u{ord(character):04x}" for character in WHITESPACE) + "'"
_TRIMS = {"both": ("trim", "BOTH"), "left": ("ltrim", "LEADING"), "right": ("rtrim", "TRAILING")}
_TIME = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_JSON_OPTIONS = (
    f"map('timestampFormat', {literal(_TIME + 'XXXXX')}, 'timestampNTZFormat', {literal(_TIME)}, "
    "'ignoreNullFields', 'false')"
)


def trimmed(text: str, side: str = "both") -> str:
    """Text without the whitespace at its ends: tabs, line breaks and Unicode spaces too."""
    function, keyword = _TRIMS[side]
    # Trimming by a set of characters is slow, so it is kept for values that plain spaces do not settle.
    quick = f"{function}({text})"
    last = f"substr(CAST({quick} AS BINARY), -1)"
    starts_well, ends_well = f"{quick} >= '!' AND {quick} < '~'", f"{last} > X'20' AND {last} < X'7F'"
    settled = {"both": f"{starts_well} AND {ends_well}", "left": starts_well, "right": ends_well}[side]
    return f"CASE WHEN {settled} THEN {quick} ELSE trim({keyword} {_ESCAPED_WHITESPACE} FROM {text}) END"


def stripped(text: str) -> str:
    """Like `trimmed`, in less SQL; for code that few rows reach."""
    return f"regexp_replace({text}, {literal(_EDGES)}, '')"


_EDGES = r"^[\h\v]+|[\h\v]+\z"
_BLANK = r"^[\h\v]*\z"


def ends_in_digit(text: str) -> str:
    """Far cheaper than a regular expression."""
    last = f"substr(CAST({text} AS BINARY), -1)"
    return f"{last} >= X'30' AND {last} <= X'39'"


def is_blank(text: str) -> str:
    """True for text that is empty or all whitespace; NULL for NULL."""
    return f"IF({text} >= '!' AND {text} < '~', FALSE, {text} RLIKE {literal(_BLANK)})"


def as_json(value: str) -> str:
    """A nested value as compact JSON, with NULLs and microseconds kept."""
    return f"to_json({value}, {_JSON_OPTIONS})"


def as_text(value: str, kind: DataType, *, utc: bool = True) -> str:
    """The value as the quarantine keeps it: nested values as JSON, bytes in hex.

    Outside UTC a timestamp carries its offset, since one local time can name two instants.
    """
    if kind.kind == "string":
        return value
    if kind.is_nested:
        return as_json(value)
    if kind.kind == "binary":
        return f"hex({value})"
    if kind.kind == "timestamp" and not utc:
        return f"concat(CAST({value} AS STRING), date_format({value}, 'XXXXX'))"
    return f"CAST({value} AS STRING)"


def sortable(value: str, kind: DataType) -> str:
    """The value in a form that Spark can sort and group: maps and variants cannot be."""
    if kind.kind == "map" and not kind.children[1][1].contains("map", "variant"):
        return f"array_sort(map_entries({value}))"
    return as_json(value) if kind.contains("map", "variant") else value
