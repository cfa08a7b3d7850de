"""The column types in a Parquet file's footer, and SQL for those that Spark does not read by itself.

Spark refuses to infer a schema that holds such a type, but does read the plain numbers or bytes behind it.
"""

from collections.abc import Callable, Iterator
from typing import Any

from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import BIGINT, INT, TIMESTAMP, Columns, DataType, array_of, parse_type

BINARY = DataType("binary")
NANOSECONDS = ("nanoseconds", "nanoseconds_ntz")
FOREIGN = {
    **dict.fromkeys([*NANOSECONDS, "time_6", "time_9"], BIGINT),
    "time_3": INT,
    "uuid": BINARY,
}
"""Our names for the types that Spark refuses, each with the type that it is stored as."""

UNREADABLE = ("float16", "interval", "unknown")

# The numbers are those of parquet.thrift.
_PHYSICAL = ("boolean", "int", "bigint", "int96", "float", "double", "binary", "binary")
_CONVERTED = {
    0: "string", 4: "string", 6: "date", 7: "time_3", 8: "time_6", 9: "timestamp", 10: "timestamp",
    11: "smallint", 12: "int", 13: "bigint", 15: "tinyint", 16: "smallint", 19: "string", 21: "interval",
}  # fmt: skip
_LOGICAL = {1: "string", 14: "uuid", 15: "float16", 17: "unknown", 18: "unknown"}
_TYPE, _REPETITION, _NAME, _CHILDREN, _CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE = 1, *range(3, 9), 10
_REPEATED = 2

_Element = dict[int, Any]


def footer_columns(footer: bytes) -> Columns | None:
    """The columns that the start of a footer declares; None if it is cut short, or is no footer."""
    try:
        elements = iter(next(value for number, value in _fields(iter(footer)) if number == 2))
        return {child[_NAME].decode(): _type(child) for child in _tree(elements)[_CHILDREN]}
    except (StopIteration, RuntimeError, LookupError, TypeError, ValueError, AttributeError):
        return None


def _fields(data: Iterator[int]) -> Iterator[tuple[int, Any]]:
    """A struct in Thrift's compact protocol."""
    number = 0
    while header := next(data):
        number = number + (header >> 4) if header >> 4 else _value(data, 4)
        yield number, _value(data, header & 15)


def _value(data: Iterator[int], kind: int) -> Any:
    if kind <= 3:
        return next(data) if kind == 3 else kind == 1
    if kind <= 6:
        return (number := _varint(data)) >> 1 ^ -(number & 1)
    if kind == 8:
        return bytes([next(data) for _ in range(_varint(data))])
    if kind == 9:
        size, element = divmod(next(data), 16)
        return [_value(data, max(element, 3)) for _ in range(_varint(data) if size == 15 else size)]
    return dict(_fields(data))


def _varint(data: Iterator[int]) -> int:
    byte = next(data)
    return byte if byte < 128 else byte - 128 + (_varint(data) << 7)


def _tree(elements: Iterator[_Element]) -> _Element:
    element = next(elements)
    return element | {_CHILDREN: [_tree(elements) for _ in range(element.get(_CHILDREN, 0))]}


def _type(element: _Element, *, is_item: bool = False) -> DataType:
    children, converted = element[_CHILDREN], element.get(_CONVERTED_TYPE, -1)
    logical = min(element.get(_LOGICAL_TYPE) or [0])
    if element[_REPETITION] == _REPEATED and not is_item:
        return array_of(_type(element, is_item=True))
    if converted == 3 or logical == 3:
        # Older writers leave out the level between a list and its items.
        (item,) = children
        is_level = len(item[_CHILDREN]) == 1 and item[_NAME] not in (b"array", element[_NAME] + b"_tuple")
        return array_of(_type(item[_CHILDREN][0]) if is_level else _type(item, is_item=True))
    if converted in (1, 2) or logical == 2:
        key, value = map(_type, children[0][_CHILDREN])
        return DataType("map", children=(("key", key), ("value", value)))
    if logical == 16:
        return DataType("variant")
    if children:
        return DataType("struct", children=tuple((c[_NAME].decode(), _type(c)) for c in children))
    if logical in (7, 8):
        is_utc, unit = element[_LOGICAL_TYPE][logical].values()
        digits, zone = 3 * min(unit), "" if is_utc else "_ntz"
        instant = "nanoseconds" if digits == 9 else "timestamp"
        return DataType(f"time_{digits}" if logical == 7 else instant + zone)
    if converted == 5:
        fits = element[_PRECISION] <= 38
        return (
            DataType("decimal", element[_PRECISION], element.get(_SCALE, 0)) if fits else DataType("unknown")
        )
    if converted == 14:
        return parse_type("decimal(20,0)")
    return DataType(_LOGICAL.get(logical) or _CONVERTED.get(converted) or _PHYSICAL[element[_TYPE]])


def stored_as(kind: DataType, int96: DataType = TIMESTAMP) -> DataType:
    """The type to ask Spark for."""
    for name, plain in (FOREIGN | {"int96": int96}).items():
        kind = kind.replacing(name, plain)
    return kind


def mapped(value: str, kind: DataType, leaves: dict[str, Callable[[str], str]], depth: int = 0) -> str:
    """`value`, with a function applied wherever it holds one of the kinds in `leaves`."""
    if not kind.contains(*leaves):
        return value
    if not kind.children:
        return leaves[kind.kind](value)
    if kind.kind == "struct":
        members = (
            f"{literal(name)}, {mapped(f'{value}.{identifier(name)}', child, leaves, depth)}"
            for name, child in kind.children
        )
        return f"IF({value} IS NULL, NULL, named_struct({', '.join(members)}))"
    key, item = f"`key {depth}`", f"`item {depth}`"
    inner = mapped(item, kind.children[-1][1], leaves, depth + 1)
    if kind.kind == "array":
        return f"transform({value}, {item} -> {inner})"
    keys = (
        f"transform_keys({value}, ({key}, {item}) -> {mapped(key, kind.children[0][1], leaves, depth + 1)})"
    )
    return f"transform_values({keys}, ({key}, {item}) -> {inner})"


def uuid_text(value: str) -> str:
    return f"regexp_replace(lower(hex({value})), '(.{{8}})(.{{4}})(.{{4}})(.{{4}})(.+)', '$1-$2-$3-$4-$5')"


def time_text(digits: int, value: str) -> str:
    """A count of 10^-`digits` seconds as `10:30:00` or `10:30:00.25`."""
    seconds = f"({value} div {10**digits})"
    parts = f"{seconds} div 3600, {seconds} div 60 % 60, {seconds} % 60, {value} % {10**digits}"
    text = f"regexp_replace(format_string('%02d:%02d:%02d.%0{digits}d', {parts}), '[.]?0*$', '')"
    return f"IF({value} IS NULL, NULL, {text})"


def microseconds(value: str, kind: str) -> str:
    """One of `NANOSECONDS` as a timestamp, without its last three digits."""
    micros = f"({value} div 1000 - IF({value} % 1000 < 0, 1, 0))"
    if kind == "nanoseconds":
        return f"timestamp_micros({micros})"
    return f"(TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * {micros})"


def nine_digits(timestamp: str, rest: str, *, zoned: bool) -> str:
    """A timestamp and the `rest` of its nanoseconds, as ISO text."""
    text = f"CAST({timestamp} AS STRING)"
    fraction = f"rpad(substr({text}, 21), 6, '0'), lpad(CAST({rest} AS STRING), 3, '0')"
    zone = f", date_format({timestamp}, 'XXX')" if zoned else ""
    return f"concat(replace(left({text}, 19), ' ', 'T'), '.', {fraction}{zone})"


def little_endian(value: str, start: int, size: int) -> str:
    """The number in `size` bytes of `value`."""
    parts = ", ".join(f"substr({value}, {start + n}, 1)" for n in reversed(range(size)))
    return f"try_cast(conv(hex(concat({parts})), 16, 10) AS BIGINT)"
