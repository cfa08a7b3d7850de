"""PostgreSQL's types as codecs. A type that is not named here is read as the text that psql prints."""

from dataclasses import replace

from lakelogic_spark.compiler.casts.epoch import micros
from lakelogic_spark.databases import codecs
from lakelogic_spark.databases.catalog import CatalogColumn
from lakelogic_spark.databases.codecs import BINARY, Codec, cast_to, plain_text, unchanged
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.types import (
    BIGINT,
    BOOLEAN,
    DATE,
    DOUBLE,
    INT,
    STRING,
    TIMESTAMP,
    DataType,
    array_of,
)

_INTEGERS = {"int2": DataType("smallint"), "int4": INT, "int8": BIGINT, "oid": DataType("decimal", 20, 0)}
_FLOATS = {"float4": DataType("float"), "float8": DOUBLE}
_MICROS_TO_2000 = 946_684_800_000_000
_ESCAPED = literal(r"(?s)\\(.)")
_QUOTED = r'"(?:[^"\\]++|\\.)*+"'


def codec(column: CatalogColumn, wanted: DataType | None, *, utc: bool) -> Codec:
    if wanted and wanted.kind == "string":
        return _text(column)
    if not column.dimensions:
        return _scalar(column, wanted, utc)
    inner, depth = wanted, 0
    while inner and inner.kind == "array":
        inner, depth = inner.children[0][1], depth + 1
    element = replace(column, dimensions=0)
    is_text = depth and inner == STRING
    return _array(
        _text(element) if is_text else _scalar(element, inner, utc), column, depth or column.dimensions
    )


def own_text(value: str) -> str:
    """A cast to text would strip padding, and add a mask to an address. IS NULL holds for a row of NULLs."""
    return f"CASE WHEN num_nulls({value}) = 0 THEN concat({value}) END"


def _cast(value: str) -> str:
    return f"({value})::text"


def _text(column: CatalogColumn) -> Codec:
    select = _cast if column.base in ("text", "varchar") and not column.dimensions else own_text

    def with_length(value: str) -> str:
        text = select(value)
        in_utf8 = text if column.charset == "UTF8" else f"convert_to({text}, 'UTF8')"
        return f"octet_length({in_utf8})::text || ':' || {text}"

    return Codec(STRING, select, unchanged, with_length, codecs.with_length)


def _scalar(column: CatalogColumn, wanted: DataType | None, utc: bool) -> Codec:
    base = column.base
    if kind := _INTEGERS.get(base):
        integer = Codec(kind, lambda x: f"({x})::int8", cast_to(kind), unchanged, plain_text)
        return replace(integer, is_comparable=base != "oid")  # Beside an oid, -1 is the highest.
    if kind := _FLOATS.get(base):
        return Codec(kind, _cast, cast_to(kind), _float_bits, codecs.float_bits)
    if base == "bool" or (base == "bit" and column.precision == 1):
        return Codec(
            BOOLEAN, lambda x: f"({x})::int", cast_to(BOOLEAN), lambda x: f"({x})::int", codecs.as_bit
        )
    if base == "bytea":
        return Codec(
            BINARY, lambda x: f"({x})::bytea", unchanged, lambda x: f"md5({x})", lambda x: f"md5({x})"
        )
    if base == "bit":  # One byte for each digit, as Spark's own reader gives it.
        return Codec(BINARY, _cast, cast_to(BINARY), lambda x: f"md5({_cast(x)})", lambda x: f"md5({x})")
    if base == "numeric":
        return _numeric(column, wanted)
    if base == "date":
        return Codec(
            DATE,
            _cast,
            lambda x: cast_to(DATE)(_iso(x)),
            _days,
            lambda x: plain_text(f"unix_date({x})"),
            can_be_odd=True,
            surely_fits=_is_ordinary_time,
        )
    if base in ("timestamp", "timestamptz"):
        return _timestamp(base, wanted if wanted and wanted.kind == "timestamp_ntz" else TIMESTAMP, utc)
    if base == "time" and wanted == TIMESTAMP:
        return codecs.time_as_timestamp(_cast, lambda x: _cast(f"(extract(epoch FROM {x}) * 1000000)::int8"))
    return _text(column)


def _float_bits(number: str) -> str:
    bits = f"('x' || encode(float8send(abs({number})::float8), 'hex'))::bit(64)::int8::text"
    return (
        f"CASE WHEN {number} = 'NaN'::float8 THEN 'NaN' WHEN {number} < 0 THEN '-' || {bits} ELSE {bits} END"
    )


def _numeric(column: CatalogColumn, wanted: DataType | None) -> Codec:
    def trimmed(number: str) -> str:
        text = _cast(number)
        return f"CASE WHEN scale({number}) > 0 THEN rtrim(rtrim({text}, '0'), '.') ELSE {text} END"

    def any_decimal(kind: DataType) -> Codec:
        def fits(number: str) -> str:
            return f"(abs({number}) < 1e{kind.whole_digits} AND {number} = trunc({number}, {kind.scale}))"

        return replace(codecs.any_decimal(kind, _cast, trimmed), surely_fits=fits)

    if column.precision is not None:
        scale = max(column.scale, 0)
        digits = max(column.precision - min(column.scale, 0), scale)
        if digits <= codecs.MAX_PRECISION:
            kind = DataType("decimal", digits, scale)
            sized = Codec(kind, _cast, cast_to(kind), unchanged, plain_text, can_be_odd=True)
            return replace(sized, surely_fits=lambda x: f"{x} <> 'NaN'")
    if wanted and wanted.kind == "decimal":
        return any_decimal(wanted)
    if column.precision is None or (wanted and wanted.is_numeric):
        return any_decimal(codecs.UNSIZED_DECIMAL)
    return _text(column)


def _iso(text: str) -> str:
    """ISO 8601 has a year 0, so 44 BC is its -0043."""
    year = f"lpad(CAST(try_cast(left({text}, 4) AS INT) - 1 AS STRING), 4, '0')"
    return f"IF(endswith({text}, ' BC'), concat('-', {year}, substr({text}, 5, length({text}) - 7)), {text})"


def _is_ordinary_time(time: str) -> str:
    return f"{time} BETWEEN '0001-01-01' AND '10000-01-01'"


def _days(date: str) -> str:
    return f"CASE WHEN isfinite({date}) THEN ({date} - DATE '1970-01-01')::text ELSE {_cast(date)} END"


def _timestamp(base: str, kind: DataType, utc: bool) -> Codec:
    def decode(text: str) -> str:
        local = f"replace({text}, '+00', '')" if base == "timestamptz" else text
        return codecs.from_utc_text(_iso(local), kind, utc=utc)

    def in_spark(time: str) -> str:
        stored = f"lpad(lower(hex(try_subtract({micros(time, kind)}, {_MICROS_TO_2000}))), 16, '0')"
        return f"CASE WHEN {time} IS NOT NULL THEN coalesce({stored}, '?') END"

    return Codec(
        kind,
        _cast,
        decode,
        lambda x: f"encode({base}_send({x}), 'hex')",
        in_spark,
        can_be_odd=True,
        surely_fits=_is_ordinary_time,
    )


def _array(element: Codec, column: CatalogColumn, dimensions: int) -> Codec:
    """An array with other dimensions, a first index other than 1, or an odd element is odd."""
    kind = element.kind
    for _ in range(dimensions):
        kind = array_of(kind)

    def flat(array: str) -> str:
        return "flatten(" * (dimensions - 1) + array + ")" * (dimensions - 1)

    def decode_element(item: str) -> str:
        inside = f"regexp_replace(substr({item}, 2, length({item}) - 2), {_ESCAPED}, '$1')"
        text = f"CASE WHEN startswith({item}, '\"') THEN {inside} WHEN {item} != 'NULL' THEN {item} END"
        is_hex = column.base == "bytea" and element.kind == BINARY
        return f"unhex(substr({text}, 3))" if is_hex else element.decode(f"({text})")

    def decode(text: str) -> str:
        items = _parts(text, 0)
        fits = f"forall({items}, item -> item = 'NULL' OR ({decode_element('item')}) IS NOT NULL)"
        shape = (
            f"startswith({text}, '{'{' * dimensions}') AND NOT startswith({text}, '{'{' * (dimensions + 1)}')"
        )
        return f"CASE WHEN ({text} = '{{}}' OR {shape}) AND {fits} THEN {nested(text, dimensions)} END"

    def nested(text: str, depth: int) -> str:
        if not depth:
            return decode_element(text)
        parts = _parts(f"substr({text}, 2, length({text}) - 2)", depth - 1)
        return f"transform({parts}, part{depth} -> {nested(f'part{depth}', depth - 1)})"

    def in_database(array: str) -> str:
        # Through its text, since unnest would spread the fields of a composite type.
        items = f"({array})::text::text[]" if element.kind == STRING else array
        each = f"string_agg(concat({element.in_database('item')}), ',' ORDER BY place)"
        joined = f"(SELECT {each} FROM unnest({items}) WITH ORDINALITY AS lakelogic_items(item, place))"
        return f"CASE WHEN {array} IS NOT NULL THEN concat(array_dims({array}), '=', {joined}) END"

    def in_spark(array: str) -> str:
        bounds, level = [f"'[1:', size({array}), ']'"], array
        for _ in range(dimensions - 1):
            sizes = f"array_join(array_distinct(transform({level}, row -> size(row))), ';')"
            bounds, level = [*bounds, f"'[1:', {sizes}, ']'"], f"flatten({level})"
        joined = f"array_join(transform({flat(array)}, item -> {element.in_spark('item')}), ',', '')"
        whole = f"coalesce(concat({', '.join(bounds)}, '=', {joined}), '?')"
        return f"CASE WHEN {array} IS NOT NULL THEN IF(size({array}) = 0, '=', {whole}) END"

    return Codec(kind, _cast, decode, in_database, in_spark, can_be_odd=True)


def _parts(text: str, depth: int) -> str:
    """The arrays of that depth in an array's text; at depth 0, its elements."""
    pattern = rf'{_QUOTED}|[^{{}},"]++'
    for _ in range(depth):
        pattern = rf"\{{(?:{pattern}|,)*+\}}"
    return f"regexp_extract_all({text}, {literal(f'(?s){pattern}')}, 0)"
