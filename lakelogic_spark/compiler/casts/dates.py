"""Text to dates and timestamps: ISO first, then stated formats, then spellings with one meaning."""

import datetime
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from lakelogic_spark.spec.values import ZONE_NAMES, DateFormat, ValueFormat
from lakelogic_spark.sql.codegen import let
from lakelogic_spark.sql.quoting import any_of, literal, literals
from lakelogic_spark.sql.text import ends_in_digit, stripped
from lakelogic_spark.sql.types import DATE, DataType

_ZONE = r"( ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?))?"
_AMBIGUOUS = r"^\s*\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})\b"
_MONTH = (
    "(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_MONTH_NUMBERS = "#jan1feb2mar3apr4may5jun6jul7aug8sep9oct10nov11dec12"
_LATE_DAY = "(1[3-9]|[23]\\d)"
_YEARS_AHEAD = 20
_EPOCH_RANGE = "-62135596800000000 AND 253402300799999999"
"""Microseconds of the years 1 to 9999. Milliseconds that are read as seconds lie beyond."""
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
    (r"(?<=\d[ T])(\d\d?:\d\d)(?= ?[ZUG+-])", "$1:00"),
)


def parse(text: str, target: DataType, values: ValueFormat, *, utc: bool) -> tuple[str, str | None]:
    """SQL for the date or timestamp that `text` spells; NULL if it spells none, or more than one.

    The second is as `Cast.inline`.
    """
    zone = "" if target.kind == "timestamp_ntz" else _ZONE
    fraction = r"\d{1,9}" if target.kind == "date" or values.truncate_nanoseconds else r"\d{1,6}0*"
    iso = rf"\d{{4}}-\d\d?-\d\d?([ T]\d\d?:\d\d(:\d\d(\.{fraction})?{zone})?)?"
    formats = [form for form in values.date_formats if zone or not form.has_offset]

    def by_formats(bare: str) -> str:
        tries = (
            f"CASE WHEN {bare} RLIKE {literal(form.shape)} THEN {_by_format(bare, form, target, values)} END"
            for form in formats
        )
        return f"coalesce({', '.join(tries)})"

    def ending_in(other: str) -> str:
        is_iso = f"{text} RLIKE " + literal(rf"^{iso}\z")
        quick = f"{_usual(text, target, utc)} WHEN {is_iso} THEN {_from_iso(text, target, utc)}"
        return f"CASE {quick} WHEN {text} IS NOT NULL THEN {other} END"

    # With formats stated, day and month stand where they say: 03/25/2024 does not fit dd/MM/yyyy.
    respelt = _as_iso(stripped(text), iso, by_position=not formats)
    parsed = ending_in(let(respelt, lambda spelt: _from_iso(spelt, target, utc)))
    if formats:
        return f"coalesce({let(stripped(text), by_formats)}, {parsed})", None
    is_read_once = utc or target.kind != "timestamp"
    return parsed, ending_in(_from_iso(respelt, target, utc)) if is_read_once else None


def _usual(text: str, target: DataType, utc: bool) -> str:
    """A branch for the commonest spellings, told by their punctuation, which is cheaper than a regex."""

    def has(flags: dict[int, str]) -> str:
        return " AND ".join(f"substr({text}, {position}, 1) = '{mark}'" for position, mark in flags.items())

    size, day = f"octet_length({text})", {5: "-", 8: "-"}
    if target.kind == "date":
        return f"WHEN {size} = 10 AND {has(day)} AND {ends_in_digit(text)} THEN try_cast({text} AS DATE)"
    length = f"{size} = 19 AND {ends_in_digit(text)}"
    if target.kind == "timestamp":
        length += f" OR endswith({text}, 'Z') AND ({size} = 20 OR {size} IN (24, 27) AND {has({20: '.'})})"
    return f"WHEN ({length}) AND {has(day | {14: ':', 17: ':'})} THEN {_from_iso(text, target, utc)}"


def is_ambiguous(text: str) -> str:
    """True where `text` looks like a date whose day, month or century we would have to guess."""
    return f"{text} RLIKE {literal(_AMBIGUOUS)}"


def notes(text: str, value: str, values: ValueFormat) -> tuple[tuple[str, str], ...]:
    """What to count among the texts that are read, so that no reading of a column is silent."""
    if not values.date_formats:
        likely = " OR ".join(f"substr({text}, {position}, 1) IN ('/', '.', '-')" for position in (2, 3))
        month, rest = "(0?[1-9]|1[0-2])[-/.]", f"{_LATE_DAY}[-/.]"
        orders = {"day first": f"^{rest}{month}", "month first": f"^{month}{rest}"}
        return tuple(
            (name, f"IF({likely}, {text} RLIKE {literal(start)}, FALSE)") for name, start in orders.items()
        )
    short = [
        f"{stripped(text)} RLIKE {literal(form.shape)}"
        for form in values.date_formats
        if "year" in form.roles
    ]
    ahead = f"year({value}) >= {datetime.date.today().year + _YEARS_AHEAD}"
    return (("far ahead", f"IF({any_of(short)}, {ahead}, FALSE)"),) if short and not values.first_year else ()


def note_warnings(column: str, counts: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """Warnings, each with its hint, from the numbers of rows that had each of `notes`."""
    if (days := counts.get("day first")) and (months := counts.get("month first")):
        message = f"'{column}' has {days:,} dates with the day first and {months:,} with the month first"
        yield f"{message}, and each was read its own way", "Set date_formats to the order that is meant."
    if ahead := counts.get("far ahead"):
        message = f"in {ahead:,} rows, the two-digit year of '{column}' is {_YEARS_AHEAD} or more years ahead"
        yield message, "Set first_year to the earliest year that two digits can mean, such as 1930."


def _by_format(text: str, form: DateFormat, target: DataType, values: ValueFormat) -> str:
    if form.epoch_unit:
        micros = f"try_multiply(try_cast({text} AS DECIMAL(27,9)), {form.epoch_unit})"
        is_exact = "TRUE" if values.truncate_nanoseconds else f"{micros} % 1 = 0"
        moment = f"CAST(timestamp_micros(CAST(floor({micros}) AS BIGINT)) AS {target.sql})"
        return f"CASE WHEN {micros} BETWEEN {_EPOCH_RANGE} AND {is_exact} THEN {moment} END"
    parts = {
        f"regexp_extract({text}, {literal(form.shape)}, {n})": role for n, role in enumerate(form.roles, 1)
    }
    first = values.first_year or 1969
    offsets = literals(x for name, hours in ZONE_NAMES.items() for x in (name, f"{hours:+03}:00"))
    rewrites = {
        "year": lambda year: f"CAST({first} + pmod(CAST({year} AS INT) - {first}, 100) AS STRING)",
        "zone": lambda zone: (
            f"coalesce(try_element_at(map({offsets}), {zone}), {zone})" if "VV" in form.pattern else zone
        ),
        "weekday": lambda day: "''",
        "text": str,
    }
    given = f"concat({', '.join(rewrites[role](part) for part, role in parts.items())})" if parts else text
    value = _by_pattern(given, form, target)
    for weekday in (part for part, role in parts.items() if role == "weekday"):
        # Read in UTC, the text gives the day as it was written.
        in_utc = (rewrites[role](part) if role != "zone" else "'Z'" for part, role in parts.items())
        bare = replace(form, pattern=re.sub("VV|X+|Z", "'Z'", form.pattern), has_offset=False)
        local = _by_pattern(f"concat({', '.join(in_utc)})", bare, DATE)
        value = (
            f"CASE WHEN startswith(lower(date_format({local}, 'EEEE')), lower({weekday})) THEN {value} END"
        )
    return value


def _by_pattern(text: str, form: DateFormat, target: DataType) -> str:
    if form.has_offset:
        return f"CAST(try_to_timestamp({text}, {literal(form.pattern)}) AS {target.sql})"
    # Read as UTC, so that no clock change in the session's zone can shift it unnoticed.
    instant = f"try_to_timestamp(concat({text}, ' Z'), {literal(form.pattern + ' X')})"
    local = let(f"unix_micros({instant})", _since_1970)
    if target.kind != "timestamp":
        return f"CAST({local} AS {target.sql})"
    exists = "CASE WHEN CAST(CAST({0} AS TIMESTAMP) AS TIMESTAMP_NTZ) = {0} THEN CAST({0} AS TIMESTAMP) END"
    return let(local, exists.format)


def _since_1970(micros: str) -> str:
    days, rest = f"CAST({micros} div 86400000000 AS INT)", f"CAST({micros} % 86400000000 AS DECIMAL(12,0))"
    return f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + make_dt_interval({days}, 0, 0, {rest} / 1000000)"


def _from_iso(text: str, target: DataType, utc: bool) -> str:
    if target.kind == "date":
        # The day as written; through a timestamp, so that 25:61 after it is refused.
        return f"CAST(try_cast({text} AS TIMESTAMP_NTZ) AS DATE)"
    value = f"try_cast({text} AS {target.sql})"
    if utc or target.kind == "timestamp_ntz":
        return value
    # Spark moves a local time that the clocks skipped an hour on.
    zoned = literal(r":\d\d(\.\d+)? ?[ZUG+-]")
    return (
        f"CASE WHEN {text} RLIKE {zoned} OR CAST({value} "
        f"AS TIMESTAMP_NTZ) = try_cast({text} AS TIMESTAMP_NTZ) THEN {value} END"
    )


def _on_24_hours(text: str) -> str:
    """`3:05 PM` at the end of `text` as `15:05`."""
    clock = literal(r"(?i) (0?[1-9]|1[0-2])(:\d\d(?::\d\d)?) ?[AP]M$")
    hour = f"try_cast(regexp_extract({text}, {clock}) AS INT) % 12 + IF(upper({text}) LIKE '%PM', 12, 0)"
    return f"coalesce(regexp_replace({text}, {clock}, concat(' ', CAST({hour} AS STRING), '$2')), {text})"


def _as_iso(text: str, iso: str, *, by_position: bool) -> str:
    """`text` respelt so that it matches `iso`, or NULL. Each step names the one before it only once."""
    text = _on_24_hours(text)
    for pattern, replacement in _SPELLINGS if by_position else _SPELLINGS[:2] + _SPELLINGS[5:]:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
    # A month's name, now between dashes, finds its number in the list that is appended.
    name = literal(rf"(?i)^(\d{{4}})-(?=(...)){_MONTH}-(?=.*\2(\d+))")
    numbered = f"regexp_replace(concat({text}, '{_MONTH_NUMBERS}'), {name}, '$1-$4-')"
    whole = literal(rf"^({iso}){_MONTH_NUMBERS}\z")
    return f"get(regexp_extract_all({numbered}, {whole}), 0)"
