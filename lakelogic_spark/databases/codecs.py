"""How one column's values travel from a database to Spark, and how each side spells them for the hash.

Values travel in a form that no driver converts: mostly the database's own text. For the hash the database
spells its own value, and Spark the value that it holds, so a fault of the transfer shows as a difference.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.writes.evolution import widens
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.types import STRING, DataType

Sql = Callable[[str], str]

BINARY = DataType("binary")
UNSIZED_DECIMAL = DataType("decimal", 38, 18)
MAX_PRECISION = 38


def unchanged(value: str) -> str:
    return value


def plain_text(value: str) -> str:
    """Unlike CAST without ANSI mode, this writes no decimal with an exponent."""
    return f"try_cast({value} AS STRING)"


def _never(value: str) -> str:
    return "FALSE"


@dataclass(frozen=True)
class Codec:
    """`select` and `in_database` are the database's SQL over its column; the others are Spark's.

    `decode` turns what was selected into `kind`, or into NULL for an odd value, if there `can_be_odd`.
    `own_text` is then the database's text for it. `in_database` and `in_spark` give the same text for
    the same value, and NULL for NULL. That text is never empty, and holds '|' only after its length.
    `is_converted` says that the values pass through another Spark type on their way to `kind`.
    A value of which the database finds that it `surely_fits` is not odd. Unless a column `is_comparable`, the
    database reads a constant beside it otherwise than Spark does.
    """

    kind: DataType
    select: Sql
    decode: Sql
    in_database: Sql
    in_spark: Sql
    can_be_odd: bool = False
    own_text: Sql = plain_text
    is_converted: bool = False
    surely_fits: Sql = _never
    is_comparable: bool = True


def cast_to(kind: DataType) -> Sql:
    return lambda value: f"try_cast({value} AS {kind.sql})"


def with_length(text: str) -> str:
    return f"concat(CAST(octet_length({text}) AS STRING), ':', {text})"


def as_bit(flag: str) -> str:
    return f"CAST(CAST({flag} AS INT) AS STRING)"


def float_bits(number: str) -> str:
    """The sign, and the bits of the magnitude as a whole number: every system prints doubles differently.

    Spark has no function for the bits. Dividing by a power of two is exact, and whichever way the
    logarithm is rounded, the two branches arrive at the same number.
    """
    size = f"abs(CAST({number} AS DOUBLE))"
    exponent = f"least(greatest(rint(log2({size})), -1021D), 1023D)"
    fraction = f"({size} / pow(2D, {exponent}))"
    bits = (
        f"CAST({exponent} + IF({fraction} >= 1, 1022, 1021) AS BIGINT) * {2**52} "
        f"+ CAST({fraction} * IF({fraction} >= 1, {2**52}D, {2**53}D) AS BIGINT)"
    )
    magnitude = f"CASE {size} WHEN 0D THEN 0L WHEN double('inf') THEN {2047 * 2**52} ELSE {bits} END"
    signed = f"concat(IF({number} < 0, '-', ''), CAST({magnitude} AS STRING))"
    return f"CASE WHEN isnan({number}) THEN 'NaN' WHEN {number} IS NOT NULL THEN {signed} END"


def any_decimal(kind: DataType, select: Sql, trimmed: Sql) -> Codec:
    """A number of any size as the decimal `kind`. `trimmed` is its text without final zeros or point."""
    too_fine = literal(rf"\.\d{{{kind.scale},}}[1-9]")

    def decode(text: str) -> str:
        is_short = f"length(substring_index({text}, '.', -1)) <= {kind.scale}"
        return f"CASE WHEN {is_short} OR NOT {text} RLIKE {too_fine} THEN {cast_to(kind)(text)} END"

    def in_spark(number: str) -> str:
        text = plain_text(number)
        return f"trim(TRAILING '.' FROM trim(TRAILING '0' FROM {text}))" if kind.scale else text

    return Codec(kind, select, decode, trimmed, in_spark, can_be_odd=True)


def from_utc_text(text: str, kind: DataType, *, utc: bool) -> str:
    """Read ISO text with no zone. As a TIMESTAMP it is taken to be in UTC, whatever the session's zone."""
    return cast_to(kind)(text if utc or kind.kind != "timestamp" else f"concat({text}, 'Z')")


def time_as_timestamp(select: Sql, in_micros: Sql) -> Codec:
    """A time of day, or a span of hours, as that long after 1970-01-01."""

    def decode(text: str) -> str:
        hours, minutes, seconds = (
            f"abs(try_cast(split({text}, ':')[{n}] AS DECIMAL(9,6)))" for n in range(3)
        )
        size = f"CAST(({hours} * 3600 + {minutes} * 60 + {seconds}) * 1000000 AS BIGINT)"
        return f"timestamp_micros(IF(startswith({text}, '-'), -1, 1) * {size})"

    def in_spark(time: str) -> str:
        return plain_text(f"unix_micros({time})")

    return Codec(DataType("timestamp"), select, decode, in_micros, in_spark, is_comparable=False)


def converted(codec: Codec, kind: DataType, *, utc: bool) -> Codec | None:
    """The same column as another type. A value that would not convert back to itself is odd."""
    own = codec.kind
    if not utc and (own.contains("timestamp") or kind.contains("timestamp")):
        return None  # The session's zone would decide.
    if own.is_nested or kind.is_nested or (own.is_temporal != kind.is_temporal and own != STRING):
        return None
    try:
        cast("value", own, kind), cast("value", kind, own)
    except NoCast:
        return None

    def exactly(value: str, old: DataType, new: DataType) -> str:
        there = f"({cast(value, old, new).value})"
        return f"CASE WHEN ({cast(there, new, old).value}) = {value} THEN {there} END"

    def decode(raw: str) -> str:
        value = f"({codec.decode(raw)})"
        return cast_to(kind)(value) if widens(own, kind) else exactly(value, own, kind)

    def in_spark(value: str) -> str:
        text = codec.in_spark(f"({exactly(value, kind, own)})")
        return f"CASE WHEN {value} IS NOT NULL THEN coalesce({text}, '?') END"

    can_be_odd = codec.can_be_odd or not widens(own, kind)
    return replace(
        codec,
        kind=kind,
        decode=decode,
        in_spark=in_spark,
        can_be_odd=can_be_odd,
        is_converted=True,
        surely_fits=codec.surely_fits if widens(own, kind) else _never,
    )
