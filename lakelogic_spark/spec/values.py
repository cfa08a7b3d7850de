"""How a file spells its numbers, dates and missing values."""

import re
from dataclasses import dataclass

_STRFTIME = {
    "Y": "yyyy", "y": "yy", "m": "M", "d": "d", "e": "d", "b": "MMM", "B": "MMMM", "H": "H", "I": "h",
    "M": "mm", "S": "ss", "f": "SSSSSS", "p": "a", "z": "XX", "j": "D",
}  # fmt: skip
_LETTERS = {
    "yyyy": r"\d{4}", "yy": r"\d\d", "M": r"\d\d?", "MM": r"\d\d", "MMM": "[A-Za-z]{3}",
    "MMMM": "[A-Za-z]{3,9}", "d": r"\d\d?", "dd": r"\d\d", "D": r"\d{1,3}", "DDD": r"\d{3}",
    "H": r"\d\d?", "HH": r"\d\d", "h": r"\d\d?",
    "hh": r"\d\d", "m": r"\d\d?", "mm": r"\d\d", "s": r"\d\d?", "ss": r"\d\d", "a": "[AaPp][Mm]",
    **{"S" * width: rf"\d{{1,{width}}}" for width in range(1, 7)},
    **dict.fromkeys(["X", "XX", "XXX", "Z"], r"(Z|[+-]\d\d(:?\d\d)?)"),
}  # fmt: skip


@dataclass(frozen=True)
class DateFormat:
    """A pattern in Spark's letters, and a regular expression for the text that it can apply to."""

    pattern: str
    shape: str
    has_offset: bool


@dataclass(frozen=True)
class ValueFormat:
    """How values are spelt. `decimal_comma` and `thousands` are None where nothing was stated."""

    null_values: tuple[str, ...] = ()
    decimal_comma: bool | None = None
    thousands: str | None = None
    date_formats: tuple[DateFormat, ...] = ()
    implied_decimals: int = 0
    truncate_nanoseconds: bool = False


def date_format(written: str) -> DateFormat:
    """Read a strftime or a Spark pattern. A `ValueError` carries the problem and a hint.

    >>> date_format("%d/%m/%Y").pattern
    'd/M/yyyy'
    """
    pattern = _from_strftime(written) if "%" in written else written
    pieces = [match[0] for match in re.finditer(r"'[^']*'|([A-Za-z])\1*|.", pattern)]
    example = "Write it like dd/MM/yyyy HH:mm:ss or %d/%m/%Y %H:%M:%S."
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
    shape = "".join(_LETTERS.get(piece) or re.escape(piece.strip("'") or "'") for piece in pieces)
    return DateFormat(pattern, f"^{shape}$", bool(letters & {"X", "Z"}))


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
