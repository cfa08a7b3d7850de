"""Text to dates and timestamps: ISO first, then stated formats, then spellings with one meaning."""

from __future__ import annotations

from lakelogic_spark.compiler.text import stripped
from lakelogic_spark.datatypes import DataType
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.sql import literal

_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r"( ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?))?"
_AMBIGUOUS = r"^\s*\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})\b"
_MONTHS = "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? sep(?:t|tember)? oct(?:ober)? nov(?:ember)? dec(?:ember)?".split()  # noqa: E501
_MONTH = f"((?:{'|'.join(_MONTHS)}))"
_LATE_DAY = "(1[3-9]|[23]\\d)"
_REST = r"(?=$|[ T,])"
_SPELLINGS = (
    (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)" + _REST, "$1-$2-$3"),
    (r"^((?:19|2\d)\d\d)(\d\d)(\d\d)" + _REST, "$1-$2-$3"),
    # A day over 12, or equal to the month, leaves nothing to guess.
    (rf"^{_LATE_DAY}[-/.](\d\d?)[-/.](\d{{4}})" + _REST, "$3-$2-$1"),
    (rf"^(\d\d?)[-/.]{_LATE_DAY}[-/.](\d{{4}})" + _REST, "$3-$1-$2"),
    (r"^0?(\d\d?)[-/.]0?\1[-/.](\d{4})" + _REST, "$2-$1-$1"),
    (rf"(?i)^(\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}\.?,?[-/ ]?(\d{{4}})" + _REST, "$3-$2-$1"),
    (rf"(?i)^{_MONTH}\.?[- ](\d\d?)(?:st|nd|rd|th)?,?[- ](\d{{4}})" + _REST, "$3-$1-$2"),
    (r"^([^ ,]+),? +(?=\d\d?:)", "$1 "),
)


def parse(text: str, target: DataType, values: ValueFormat, *, utc: bool) -> str:
    """SQL for the date or timestamp that `text` spells; NULL if it spells none, or more than one."""
    zone = "" if target.kind == "timestamp_ntz" else _ZONE
    iso = literal(rf"^\d{{4}}-\d\d?-\d\d?([ T]{_CLOCK}{zone})?\z")
    stated = [
        f"CASE WHEN {stripped(text)} RLIKE {literal(form.shape)} "
        f"THEN {_by_pattern(stripped(text), form.pattern, form.has_offset, target)} END"
        for form in values.date_formats
        if zone or not form.has_offset
    ]
    # With formats stated, day and month stand where they say: 03/25/2024 does not fit dd/MM/yyyy.
    respelt = _as_iso(stripped(text), by_position=not stated)
    other = _from_iso(f"regexp_extract({respelt}, {iso}, 0)", target, utc)
    parsed = f"CASE WHEN {text} RLIKE {iso} THEN {_from_iso(text, target, utc)} WHEN {text} IS NOT NULL THEN {other} END"
    return f"coalesce({', '.join(stated)}, {parsed})" if stated else parsed


def is_ambiguous(text: str) -> str:
    """True where `text` looks like a date whose day, month or century we would have to guess."""
    return f"{text} RLIKE {literal(_AMBIGUOUS)}"


def _by_pattern(text: str, pattern: str, has_offset: bool, target: DataType) -> str:
    if target.kind == "timestamp" or has_offset:
        return f"CAST(try_to_timestamp({text}, {literal(pattern)}) AS {target.sql})"
    # Read as UTC and moved back, so that no clock change in the session's zone can shift it.
    instant = f"try_to_timestamp(concat({text}, ' Z'), {literal(pattern + ' X')})"
    return (
        f"CAST(convert_timezone(current_timezone(), 'UTC', CAST({instant} AS TIMESTAMP_NTZ)) AS {target.sql})"
    )


def _from_iso(text: str, target: DataType, utc: bool) -> str:
    if target.kind == "date":
        # The day as written; through a timestamp, so that 25:61 after it is refused.
        return f"CAST(try_cast({text} AS TIMESTAMP_NTZ) AS DATE)"
    value = f"try_cast({text} AS {target.sql})"
    if utc or target.kind == "timestamp_ntz":
        return value
    # Spark moves a local time that the clocks skipped an hour on.
    zoned = literal(r":\d\d(\.\d+)? ?[ZUG+-]")
    return f"CASE WHEN {text} RLIKE {zoned} OR CAST({value} AS TIMESTAMP_NTZ) = try_cast({text} AS TIMESTAMP_NTZ) THEN {value} END"


def _as_iso(text: str, *, by_position: bool) -> str:
    for pattern, replacement in _SPELLINGS if by_position else _SPELLINGS[:2] + _SPELLINGS[5:]:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
    for number, month in enumerate(_MONTHS, 1):
        text = f"regexp_replace({text}, {literal(f'(?i)-{month}-')}, '-{number}-')"
    return text
