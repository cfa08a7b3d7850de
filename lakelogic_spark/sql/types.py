"""Spark types as plain data, from the names that YAML uses or from the schema that Spark reports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lakelogic_spark.errors import suggest
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.scanning import code

_ALIASES = {
    "string": "string text char varchar json",
    "tinyint": "tinyint byte",
    "smallint": "smallint short",
    "int": "int integer int32",
    "bigint": "bigint long int64",
    "float": "float float32 real",
    "double": "double float64 number decimal numeric",
    "boolean": "boolean bool",
    "date": "date",
    "binary": "binary",
    "timestamp": "timestamp datetime timestamp_tz timestamp_ltz",
    "timestamp_ntz": "timestamp_ntz",
    "variant": "variant",
}
_KINDS = {alias: kind for kind, aliases in _ALIASES.items() for alias in aliases.split()}
INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}
_MAX_DEPTH = 20


@dataclass(frozen=True)
class DataType:
    """One Spark type.

    `kind` is its SQL name in lower case, without parameters. `children` are an array's `element`,
    a map's `key` and `value`, or a struct's fields. For a string, `precision` is the declared length.
    """

    kind: str
    precision: int = 0
    scale: int = 0
    children: tuple[tuple[str, DataType], ...] = ()

    @property
    def sql(self) -> str:
        """The type as a cast names it."""
        if self.kind == "decimal":
            return f"DECIMAL({self.precision},{self.scale})"
        if self.kind == "struct":
            return f"STRUCT<{', '.join(f'{identifier(n)}: {t.sql}' for n, t in self.children)}>"
        if self.children:
            return f"{self.kind.upper()}<{', '.join(child.sql for _, child in self.children)}>"
        return self.kind.upper()

    def __str__(self) -> str:
        if self.kind == "string" and self.precision:
            return f"varchar({self.precision})"
        if self.kind == "struct":
            fields = (
                f"{n if re.fullmatch('[A-Za-z_]+', n) else identifier(n)}:{t}" for n, t in self.children
            )
            return f"struct<{','.join(fields)}>"
        if self.children:
            return f"{self.kind}<{','.join(str(child) for _, child in self.children)}>"
        return self.sql.lower()

    @property
    def is_integer(self) -> bool:
        return self.kind in INTEGER_DIGITS

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "double")

    @property
    def is_numeric(self) -> bool:
        return self.is_integer or self.is_float or self.kind == "decimal"

    @property
    def is_temporal(self) -> bool:
        return self.kind in ("date", "timestamp", "timestamp_ntz")

    @property
    def is_nested(self) -> bool:
        return self.kind in ("array", "map", "struct", "variant")

    @property
    def whole_digits(self) -> int:
        """The most digits that an integer or a decimal can have before the point."""
        return INTEGER_DIGITS.get(self.kind, self.precision - self.scale)

    def contains(self, *kinds: str) -> bool:
        """Whether this type, or any type inside it, is of one of these kinds."""
        return self.kind in kinds or any(child.contains(*kinds) for _, child in self.children)

    def replacing(self, kind: str, new: DataType) -> DataType:
        """This type with every type of one kind, at any depth, replaced."""
        if self.kind == kind:
            return new
        children = tuple((name, child.replacing(kind, new)) for name, child in self.children)
        return DataType(self.kind, self.precision, self.scale, children)


STRING = DataType("string")
BOOLEAN = DataType("boolean")
INT = DataType("int")
BIGINT = DataType("bigint")
DOUBLE = DataType("double")
DATE = DataType("date")
TIMESTAMP = DataType("timestamp")
TIMESTAMP_NTZ = DataType("timestamp_ntz")

Columns = dict[str, DataType]
"""Column names, in order, with their types."""


def array_of(element: DataType) -> DataType:
    return DataType("array", children=(("element", element),))


def find(name: str, names: Any) -> str | None:
    """The one of `names` that Spark takes `name` to mean: the same, ignoring case."""
    if name in names:
        return name
    folded = name.lower()
    return next((candidate for candidate in names if candidate.lower() == folded), None)


def from_spark(json_type: Any) -> DataType:
    """Convert what `pyspark.sql.types.DataType.jsonValue()` returns."""
    if isinstance(json_type, str):
        if match := re.fullmatch(r"decimal\((\d+),\s*(-?\d+)\)", json_type):
            return DataType("decimal", int(match[1]), int(match[2]))
        if json_type.startswith(("string", "char", "varchar")):
            return STRING
        return DataType(_KINDS.get(json_type, json_type))
    if json_type["type"] == "array":
        return array_of(from_spark(json_type["elementType"]))
    if json_type["type"] == "map":
        key, value = from_spark(json_type["keyType"]), from_spark(json_type["valueType"])
        return DataType("map", children=(("key", key), ("value", value)))
    if json_type["type"] == "struct":
        return DataType(
            "struct", children=tuple((f["name"], from_spark(f["type"])) for f in json_type["fields"])
        )
    return DataType("udt")


def parse_type(text: str) -> DataType:
    """Read a type name. A `ValueError` carries the problem and a hint as its two arguments.

    >>> parse_type("Array<numeric(9, 2)>").sql
    'ARRAY<DECIMAL(9,2)>'
    """
    words = [token.text for token in code(text)][::-1]
    malformed = ValueError(
        f"'{text}' is not a type", "Write types like decimal(10,2), array<int> or struct<a:int,b:string>."
    )

    def take(expected: str) -> bool:
        return bool(words) and words[-1] == expected and bool(words.pop())

    def listed(item: Any, closing: str) -> list[Any]:
        items = [item()]
        while take(","):
            items.append(item())
        if not take(closing):
            raise malformed
        return items

    def word() -> str:
        if not words:
            raise malformed
        return words.pop()

    def field(depth: int) -> tuple[str, DataType]:
        name = word()
        take(":")
        return (name[1:-1].replace("``", "`") if name.startswith("`") else name), parse(depth)

    def parse(depth: int) -> DataType:
        name = word().lower()
        if depth > _MAX_DEPTH:
            raise ValueError(f"the type is nested more than {_MAX_DEPTH} levels deep", "Flatten it.")
        if name == "struct" and take("<"):
            return DataType("struct", children=tuple(listed(lambda: field(depth + 1), ">")))
        if name in ("array", "map") and take("<"):
            roles = ("element",) if name == "array" else ("key", "value")
            inner = listed(lambda: parse(depth + 1), ">")
            if len(inner) != len(roles):
                raise malformed
            return DataType(name, children=tuple(zip(roles, inner, strict=True)))
        if name == "array":
            return array_of(STRING)
        if name in ("map", "struct"):
            raise malformed
        if name not in _KINDS:
            raise ValueError(f"unknown type '{name}'", suggest(name, [*_KINDS, "array"]))
        if not take("("):
            return DataType(_KINDS[name])
        sizes = listed(word, ")")
        if not all(size.isdecimal() for size in sizes):
            raise malformed
        if name in ("char", "varchar") and len(sizes) == 1:
            return DataType("string", int(sizes[0]))
        if name not in ("decimal", "numeric") or len(sizes) > 2:
            raise malformed
        precision, scale = int(sizes[0]), int(sizes[1]) if sizes[1:] else 0
        if not 0 < precision <= 38 or scale > precision:
            raise ValueError(
                f"'{text}' is out of range", "Precision is 1 to 38, and scale at most the precision."
            )
        return DataType("decimal", precision, scale)

    parsed = parse(0)
    if words:
        raise malformed
    return parsed


def typed_nulls(columns: Mapping[str, DataType]) -> list[str]:
    """Select items that give these columns, all NULL."""
    return [f"CAST(NULL AS {kind.sql}) AS {identifier(name)}" for name, kind in columns.items()]
