"""The types of MySQL and MariaDB as codecs."""

from dataclasses import replace

from lakelogic_spark.compiler.casts.epoch import MICROS_PER_DAY, micros
from lakelogic_spark.databases import codecs
from lakelogic_spark.databases.catalog import CatalogColumn
from lakelogic_spark.databases.codecs import BINARY, Codec, cast_to, plain_text, unchanged
from lakelogic_spark.sql.types import BOOLEAN, DATE, DOUBLE, STRING, TIMESTAMP, DataType

_INTEGERS = {
    "tinyint": ("tinyint", "smallint"),
    "smallint": ("smallint", "int"),
    "mediumint": ("int", "int"),
    "int": ("int", "bigint"),
    "bigint": ("bigint", ""),
    "year": ("smallint", "smallint"),
}
"""The Spark type of each, signed and unsigned."""
_FLOATS = {"float": DataType("float"), "double": DOUBLE}
_BYTES = ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob")
_TEXT_WITHOUT_CHARSET = ("json", "time", "uuid", "inet4", "inet6")
_LONG = ("mediumtext", "longtext", "json")
_WHOLE_CHARSETS = ("", "utf8", "utf8mb3", "utf8mb4", "latin1", "ucs2", "utf16", "utf16le", "utf32")
"""Those in which every stored byte has a character in Unicode."""


def digest(value: str) -> str:
    """The same in Spark. MySQL 9.6 and later have no MD5."""
    return f"sha2({value}, 256)"


def own_text(value: str) -> str:
    return f"CONVERT({value} USING utf8mb4)"


def codec(column: CatalogColumn, wanted: DataType | None, *, utc: bool) -> Codec:
    usual = _usual(column, wanted, utc)
    if column.base == "year":  # Beside one, 24 means 2024.
        usual = replace(usual, is_comparable=False)
    return (
        _text(column)
        if wanted == STRING and usual.kind not in (BINARY, BOOLEAN, *_FLOATS.values())
        else usual
    )


def _usual(column: CatalogColumn, wanted: DataType | None, utc: bool) -> Codec:
    base = column.base
    if base == "year" and wanted == DATE:
        return Codec(DATE, _signed, lambda x: f"make_date({x}, 1, 1)", _signed, _year_of_first_day)
    if base in _INTEGERS:
        if name := _INTEGERS[base]["unsigned" in column.declared]:
            return Codec(DataType(name), _signed, cast_to(DataType(name)), _signed, plain_text)
        kind = DataType("decimal", 20, 0)
        return Codec(kind, _digits, cast_to(kind), _digits, plain_text)
    if base in _FLOATS:  # The server prints a FLOAT with six digits only.
        return Codec(_FLOATS[base], _double, cast_to(_FLOATS[base]), _float_bits, codecs.float_bits)
    if base == "decimal":
        return _decimal(column, wanted)
    if base == "bit" and column.precision == 1:
        return Codec(BOOLEAN, _signed, cast_to(BOOLEAN), _signed, codecs.as_bit)
    if base == "date":
        return Codec(
            DATE, own_text, cast_to(DATE), _date_number, lambda x: plain_text(_date_in_spark(x)), True
        )
    if base in ("datetime", "timestamp"):
        return _timestamp(wanted if wanted and wanted.kind == "timestamp_ntz" else TIMESTAMP, utc)
    if base == "time" and wanted == TIMESTAMP:
        return codecs.time_as_timestamp(own_text, _time_in_micros)
    if column.charset not in ("", "binary") or base in (*_TEXT_WITHOUT_CHARSET, "enum", "set"):
        return _text(column)
    return _bytes(column)


def _signed(number: str) -> str:
    return f"CAST({number} + 0 AS SIGNED)"


def _digits(number: str) -> str:
    """Without the zeros of ZEROFILL."""
    return own_text(f"{number} + 0")


def _double(number: str) -> str:
    return f"({number} + 0E0)"


def _float_bits(number: str) -> str:
    """As `codecs.float_bits`. These servers store no infinity and no NaN."""
    size = f"ABS({_double(number)})"
    exponent = f"LEAST(GREATEST(ROUND(LOG2({size})), -1021), 1023)"
    fraction = f"({size} / POW(2, {exponent}))"
    bits = (
        f"CAST({exponent} + IF({fraction} >= 1, 1022, 1021) AS SIGNED) * {2**52} "
        f"+ CAST({fraction} * IF({fraction} >= 1, {2**52}E0, {2**53}E0) AS SIGNED)"
    )
    return f"CASE WHEN {size} = 0 THEN 0 WHEN {number} < 0 THEN -({bits}) ELSE {bits} END"


def _decimal(column: CatalogColumn, wanted: DataType | None) -> Codec:
    def trimmed(number: str) -> str:
        text = _digits(number)
        return f"IF(LOCATE('.', {text}), TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {text})), {text})"

    if column.precision and column.precision <= codecs.MAX_PRECISION:
        return codecs.any_decimal(DataType("decimal", column.precision, column.scale), _digits, trimmed)
    if wanted and wanted.is_numeric:
        return codecs.any_decimal(
            wanted if wanted.kind == "decimal" else codecs.UNSIZED_DECIMAL, _digits, trimmed
        )
    return _text(column)


def _text(column: CatalogColumn) -> Codec:
    def hashed(text: str) -> str:
        # Past max_allowed_packet, CONCAT gives NULL.
        return digest(text) if column.base in _LONG else f"CONCAT(LENGTH({text}), ':', {text})"

    in_spark = digest if column.base in _LONG else codecs.with_length
    whole = Codec(STRING, own_text, unchanged, lambda x: hashed(own_text(x)), in_spark)
    if column.charset in _WHOLE_CHARSETS:
        return whole

    def is_whole(text: str) -> str:
        """A byte that stands for no character is converted to a question mark."""
        before, after = (f"CHAR_LENGTH(REPLACE({form}, '?', ''))" for form in (text, own_text(text)))
        return f"{before} = {after}"

    def marked(text: str) -> str:
        in_hex = own_text(f"CONCAT(' 0x', HEX({text}))")
        return f"IF({is_whole(text)}, CONCAT('=', {own_text(text)}), {in_hex})"

    return replace(
        whole,
        select=marked,
        decode=lambda x: f"CASE WHEN startswith({x}, '=') THEN substr({x}, 2) END",
        in_database=lambda x: f"IF({is_whole(x)}, {whole.in_database(x)}, {marked(x)})",
        can_be_odd=True,
        own_text=lambda x: f"substr({x}, 2)",
    )


def _bytes(column: CatalogColumn) -> Codec:
    def select(value: str) -> str:
        if column.base == "bit":
            return f"UNHEX(LPAD(HEX({value} + 0), {2 * -(-(column.precision or 64) // 8)}, '0'))"
        return value if column.base in _BYTES else f"CAST({value} AS BINARY)"

    return Codec(BINARY, select, unchanged, lambda x: digest(select(x)), digest)


def _year_of_first_day(date: str) -> str:
    return f"concat(CAST(year({date}) AS STRING), IF(dayofyear({date}) = 1, '', '?'))"


def _date_number(date: str) -> str:
    """Through its text, since the date functions give NULL for a zero date in some SQL modes."""
    return f"CAST(REPLACE(LEFT({own_text(date)}, 10), '-', '') AS SIGNED)"


def _date_in_spark(date: str) -> str:
    return f"year({date}) * 10000L + month({date}) * 100 + day({date})"


def _timestamp(kind: DataType, utc: bool) -> Codec:
    def in_database(time: str) -> str:
        digits = f"RPAD(REPLACE(REPLACE(SUBSTRING({own_text(time)}, 12), ':', ''), '.', ''), 12, '0')"
        return f"CONCAT({_date_number(time)}, ' ', CAST({digits} AS SIGNED))"

    def in_spark(time: str) -> str:
        since = micros(time, kind)
        of_day = f"pmod({since}, {MICROS_PER_DAY})"
        date = f"date_from_unix_date(CAST(try_subtract({since}, {of_day}) DIV {MICROS_PER_DAY} AS INT))"
        minutes = f"({of_day} DIV 60000000)"
        digits = f"({minutes} DIV 60 * 100 + {minutes} % 60) * 100000000 + {of_day} % 60000000"
        return f"concat({plain_text(_date_in_spark(date))}, ' ', {plain_text(digits)})"

    return Codec(
        kind, own_text, lambda x: codecs.from_utc_text(x, kind, utc=utc), in_database, in_spark, True
    )


def _time_in_micros(time: str) -> str:
    seconds = f"HOUR({time}) * 3600 + MINUTE({time}) * 60 + SECOND({time})"
    sign = f"IF(LEFT({own_text(time)}, 1) = '-', -1, 1)"
    return f"{sign} * CAST(({seconds}) * 1000000 + MICROSECOND({time}) AS SIGNED)"
