"""Text to dates and timestamps: ISO first, then stated formats, then spellings with one meaning."""

from lakelogic_spark.spec.values import DateFormat, ValueFormat
from lakelogic_spark.sql.codegen import let
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.text import ends_in_digit, stripped
from lakelogic_spark.sql.types import DataType

_ZONE = r"( ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?))?"
_AMBIGUOUS = r"^\s*\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})\b"
_MONTH = (
    "(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    "|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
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
    (r"(?<=\d[ T])(\d\d?:\d\d)(?= ?[ZUG+-])", "$1:00"),
)


def parse(text: str, target: DataType, values: ValueFormat, *, utc: bool) -> str:
    """SQL for the date or timestamp that `text` spells; NULL if it spells none, or more than one."""
    zone = "" if target.kind == "timestamp_ntz" else _ZONE
    fraction = r"\d{1,9}" if target.kind == "date" else r"\d{1,6}0*"
    iso = literal(rf"^\d{{4}}-\d\d?-\d\d?([ T]\d\d?:\d\d(:\d\d(\.{fraction})?{zone})?)?\z")
    formats = [form for form in values.date_formats if zone or not form.has_offset]

    def by_formats(bare: str) -> str:
        tries = (
            f"CASE WHEN {bare} RLIKE {literal(form.shape)} THEN {_by_pattern(bare, form, target)} END"
            for form in formats
        )
        return f"coalesce({', '.join(tries)})"

    def if_iso(spelt: str) -> str:
        return f"WHEN {spelt} RLIKE {iso} THEN {_from_iso(spelt, target, utc)}"

    # With formats stated, day and month stand where they say: 03/25/2024 does not fit dd/MM/yyyy.
    respelt = _as_iso(stripped(text), by_position=not formats)
    other = let(respelt, lambda spelt: f"CASE {if_iso(spelt)} END")
    parsed = f"CASE {_usual(text, target, utc)} {if_iso(text)} WHEN {text} IS NOT NULL THEN {other} END"
    return f"coalesce({let(stripped(text), by_formats)}, {parsed})" if formats else parsed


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


def _as_iso(text: str, *, by_position: bool) -> str:
    text = let(text, _on_24_hours)
    for pattern, replacement in _SPELLINGS if by_position else _SPELLINGS[:2] + _SPELLINGS[5:]:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
    # A month's name, now between dashes, gives its number by its place in this text.
    name = literal(f"(?i)-{_MONTH}-")
    number = (
        "CAST(instr('..janfebmaraprmayjunjulaugsepoctnovdec', "
        "lower(left(regexp_extract({}, {}), 3))) div 3 AS STRING)"
    )
    return let(text, lambda t: f"regexp_replace({t}, {name}, concat('-', {number.format(t, name)}, '-'))")
