"""Profile columns in one query, and choose for each a type that accepts all of its values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.text import is_blank
from lakelogic_spark.sql.types import BIGINT, BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, DataType

_DIGITS = "(0|[1-9][0-9]*)"
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_SHAPES = {
    "flag": ("(?i)true|false", BOOLEAN),
    "whole": (f"-?{_DIGITS}", None),
    "fixed": (rf"-?({_DIGITS}(\.[0-9]+)?|\.[0-9]+)", None),
    "real": (rf"-?({_DIGITS}(\.[0-9]+)?|\.[0-9]+)([eE][+-]?[0-9]+)?|NaN|-?Infinity", DOUBLE),
    "day": (_DAY, DATE),
    "moment": (f"{_DAY}([ T][0-9]{{2}}:.+)?", TIMESTAMP),
    "padded": ("0[0-9]+", None),
    "local_day": ("[0-9]{1,2}[./-][0-9]{1,2}[./-][0-9]{2,4}( .+)?", None),
    "comma": ("-?[0-9][0-9.]*,[0-9][0-9,.]*", None),
}
_MOSTLY = 0.9
_MAX_FIXED_SCALE = 6
_DOUBLE_DIGITS = 17


@dataclass(frozen=True)
class ColumnProfile:
    """What one column holds. `filled` counts its values, and `note` says why text stayed text."""

    name: str
    type: DataType
    filled: int
    distinct: int
    low: float | None = None
    high: float | None = None
    note: str = ""
    values: tuple[str, ...] = ()


def figures() -> list[str]:
    """Aggregates over one column's distinct values `value`, each of which stands in `copies` rows."""
    text, filled = "trim(value)", f"NOT {is_blank('value')}"
    number = f"nanvl(try_cast({text} AS DOUBLE), NULL)"
    found = {
        "present": "sum(copies)",
        "filled": f"sum(IF({filled}, copies, 0))",
        "different": f"count_if({filled})",
        "low": f"min({number})",
        "high": f"max({number})",
        "digits": f"max(length(regexp_extract({text}, '^-?([0-9]*)', 1)))",
        "scale": f"max(length(regexp_extract({text}, '[.]([0-9]*)', 1)))",
        "significant": f"max(length(regexp_replace({text}, '^[-0.]+|[.]|[eE].*', '')))",
    }
    for name, (pattern, kind) in _SHAPES.items():
        fits = f"{text} RLIKE {literal(f'^(?:{pattern})' + chr(92) + 'z')}"
        converts = cast("value", STRING, kind).ok() if kind else "TRUE"
        found[name] = f"sum(CASE WHEN {fits} THEN IF({converts}, copies, 0) ELSE 0 END)"
    return [f"{sql} AS {name}" for name, sql in found.items()]


def profiled(name: str, kind: DataType, counts: Mapping[str, Any], *, is_untyped: bool) -> ColumnProfile:
    """Profile a column from its `figures`, which are empty for NULLs. Only untyped text gets a type."""
    if not counts.get("filled"):
        return ColumnProfile(name, kind, 0, 0, note="no values")
    note = ""
    if kind == STRING and is_untyped:
        kind, note = _narrowest(counts)
    low, high = (counts["low"], counts["high"]) if kind.is_numeric else (None, None)
    return ColumnProfile(name, kind, counts["filled"], counts["different"], low, high, note)


def _narrowest(counts: Mapping[str, Any]) -> tuple[DataType, str]:
    """Numbers get room to grow, since the next file will not have these bounds."""
    filled, digits, scale = counts["filled"], counts["digits"], counts["scale"]
    everywhere = {shape for shape in _SHAPES if counts[shape] == filled}
    if "whole" in everywhere:
        return (BIGINT, "") if digits <= 18 else (STRING, "too many digits for bigint")
    is_short = counts["significant"] <= _DOUBLE_DIGITS
    if "fixed" in everywhere and (scale <= _MAX_FIXED_SCALE or not is_short) and digits + max(scale, 2) <= 38:
        return DataType("decimal", 18 if digits + scale <= 14 else 38, max(scale, 2)), ""
    if "real" in everywhere:
        return (DOUBLE, "") if is_short else (STRING, "too many digits for a number")
    for shape, kind in (("flag", BOOLEAN), ("day", DATE), ("moment", TIMESTAMP)):
        if shape in everywhere:
            return kind, ""
    if counts["padded"] and counts["padded"] + counts["whole"] == filled:
        return STRING, "codes with leading zeros"
    if counts["local_day"] >= _MOSTLY * filled:
        return STRING, "dates? Set the type, and date_formats such as [dd/MM/yyyy]"
    if counts["comma"] and counts["comma"] + counts["fixed"] >= _MOSTLY * filled:
        return STRING, "numbers? Set the type, and decimal_comma: true or thousands: ','"
    for shape, type_name in (
        ("whole", "bigint"),
        ("real", "double"),
        ("day", "date"),
        ("moment", "timestamp"),
    ):
        if counts[shape] >= _MOSTLY * filled:
            return (
                STRING,
                f"as {type_name}, up to {filled - counts[shape]:,} of the rows would be quarantined",
            )
    return STRING, ""
