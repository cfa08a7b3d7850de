"""How a file spells its numbers, dates and missing values."""

import itertools
import re
from dataclasses import dataclass

_STRFTIME = {
    "Y": "yyyy", "y": "yy", "m": "M", "d": "d", "e": "d", "b": "MMM", "B": "MMMM", "H": "H", "I": "h",
    "M": "mm", "S": "ss", "f": "SSSSSS", "p": "a", "z": "XX", "j": "D", "a": "EEE", "A": "EEEE", "Z": "z",
}  # fmt: skip
ZONE_NAMES = {
    "UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6,
    "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2,
    "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
}  # fmt: skip
"""Hours from UTC: the names of RFC 2822, and others that have one meaning. Java would guess at the rest."""
_LETTERS = {
    "yyyy": r"\d{4}", "yy": r"\d\d", "M": r"\d\d?", "MM": r"\d\d", "MMM": "[A-Za-z]{3}",
    "MMMM": "[A-Za-z]{3,9}", "d": r"\d\d?", "dd": r"\d\d", "D": r"\d{1,3}", "DDD": r"\d{3}",
    "H": r"\d\d?", "HH": r"\d\d", "h": r"\d\d?",
    "hh": r"\d\d", "m": r"\d\d?", "mm": r"\d\d", "s": r"\d\d?", "ss": r"\d\d", "a": "[AaPp][Mm]",
    **{"S" * width: rf"\d{{1,{width}}}" for width in range(1, 7)},
    **dict.fromkeys(["X", "XX", "XXX", "Z"], r"(?:Z|[+-]\d\d(?::?\d\d)?)"),
    **dict.fromkeys(["E", "EEE", "EEEE"], "[A-Za-z]{3,9}"),
    **dict.fromkeys(["z", "zzz", "VV"], rf"(?:{'|'.join(ZONE_NAMES)}|[A-Z]\w+(?:/[\w+-]+)+)"),
}  # fmt: skip
_ROLES = {"yy": "year", "E": "weekday", **dict.fromkeys("zVXZ", "zone")}
_QUOTE = "'"
_EPOCHS = {"%s": 1_000_000, "epoch_seconds": 1_000_000, "epoch_milliseconds": 1000, "epoch_microseconds": 1}


@dataclass(frozen=True)
class DateFormat:
    """A pattern in Spark's letters, and a regular expression for the text that it can apply to.

    Where Spark cannot be given the text as it is, each group of `shape` has one of `roles`: a two-digit
    `year`, a `weekday`, a `zone`, or other `text`. A count since 1970 has `epoch_unit` microseconds.
    """

    pattern: str
    shape: str
    has_offset: bool
    roles: tuple[str, ...] = ()
    epoch_unit: int = 0


@dataclass(frozen=True)
class ValueFormat:
    """How values are spelt. `decimal_comma` and `thousands` are None where nothing was stated."""

    null_values: tuple[str, ...] = ()
    decimal_comma: bool | None = None
    thousands: str | None = None
    date_formats: tuple[DateFormat, ...] = ()
    implied_decimals: int = 0
    first_year: int | None = None
    currency: tuple[str, ...] = ()
    negatives: tuple[str, ...] = ()
    truncate_nanoseconds: bool = False
    are_whole: bool = False
    """A number with a fraction is refused, even by a type that could hold it or round it."""


def date_format(written: str) -> DateFormat:
    """Read a strftime or a Spark pattern. A `ValueError` carries the problem and a hint.

    >>> date_format("%d/%m/%Y").pattern
    'd/M/yyyy'
    """
    if unit := _EPOCHS.get(written.lower() if written != "%S" else ""):
        return DateFormat(written, r"^-?\d+(\.\d+)?(E\d\d?)?$", True, epoch_unit=unit)
    pattern = _from_strftime(written) if "%" in written else written
    pieces = [match[0] for match in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", pattern)]
    example = "Write it like dd/MM/yyyy HH:mm:ss or %d/%m/%Y %H:%M:%S, or epoch_seconds."
    for piece in pieces:
        if piece not in _LETTERS and (piece[0].isalpha() and piece.isascii() or piece in "'[]{}#"):
            raise ValueError(f"date format '{written}' cannot use '{piece}'", example)
    letters = {piece[0] for piece in pieces if piece in _LETTERS}
    if "y" not in letters or not ({"M", "d"} <= letters or "D" in letters):
        raise ValueError(
            f"date format '{written}' needs a year, a month and a day",
            f"MM is the month and mm the minute. {example}",
        )
    if "h" in letters and "a" not in letters:
        raise ValueError(
            f"date format '{written}' has a 12-hour clock but no AM or PM", "Use HH, or add 'a' (%p)."
        )
    shape, roles = "", []
    for role, run in itertools.groupby(pieces, lambda piece: _ROLES.get(piece, _ROLES.get(piece[0], "text"))):
        shape += (
            f"({''.join(_LETTERS.get(piece) or re.escape(piece.strip(_QUOTE) or _QUOTE) for piece in run)})"
        )
        roles.append(role)
    given = {"yy": "yyyy", "E": "", "z": "VV", "V": "VV"}
    pattern = "".join(given.get(piece, given.get(piece[0], piece)) for piece in pieces)
    return DateFormat(
        pattern, f"^{shape}$", "zone" in roles, tuple(roles) if letters & set("EzV") or "yy" in pieces else ()
    )


def _from_strftime(written: str) -> str:
    # Without separators, as in %Y%m%d, each number has its full width.
    packed = bool(re.search(r"%[YymdHMS]%[YymdHMS]", written))

    def piece(match: re.Match[str]) -> str:
        if not match[1]:
            return f"'{match[0]}'"
        if match[1] not in _STRFTIME:
            raise ValueError(
                f"date format '{written}' cannot use '{match[0]}'", f"Use %{', %'.join(_STRFTIME)}."
            )
        letters = _STRFTIME[match[1]]
        return letters * 2 if packed and letters in "MdHh" else letters

    return re.sub(r"%-?(.)|[A-Za-z]+", piece, written)


def parse_bool(text: object, *, switches: bool = False, digits: bool = False) -> bool | None:
    """Read true, yes, false or no, in any case; on request also on, y, off and n, or 1 and 0.

    >>> parse_bool("Yes"), parse_bool("off"), parse_bool("off", switches=True)
    (True, None, False)
    """
    words = ["true", "false", "yes", "no", *["on", "off", "y", "n"] * switches, *["1", "0"] * digits]
    word = str(text).strip().lower()
    return words.index(word) % 2 == 0 if word in words else None
