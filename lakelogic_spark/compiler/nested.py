"""Dotted paths into nested columns, such as `customer.email`. A column of that very name comes first."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lakelogic_spark.compiler.casts.convert import NoCast
from lakelogic_spark.compiler.casts.json_sql import opened
from lakelogic_spark.compiler.constants import Operand
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import STRING, Columns, DataType, array_of, find

JSON_OBJECT = DataType("map", children=(("key", STRING), ("value", STRING)))
_NULL = "CAST(NULL AS STRING)"


class NestedPath(NamedTuple):
    """A `column`, and the keys that lead from it to a value."""

    column: str
    keys: tuple[str, ...]


def nested_path(name: str, columns: Columns) -> NestedPath | None:
    head, *keys = name.split(".")
    column = None if find(name, columns) or not keys else find(head, columns)
    holds_keys = column and (columns[column].is_nested or columns[column] == STRING)
    return NestedPath(column, tuple(keys)) if column and holds_keys else None


def value_at(sql: str, kind: DataType, keys: Sequence[str]) -> Operand:
    """The value under `keys`, which is NULL where one is absent. Raises `NoCast` at an array."""
    if not keys:
        return sql, kind
    children = dict(kind.children)
    if kind.kind == "array":
        raise NoCast("it leads through an array")
    if kind.kind == "map":
        return value_at(f"try_element_at({sql}, {literal(keys[0])})", children["value"], keys[1:])
    if kind.kind in ("string", "variant"):
        return value_at(opened(f"CAST({sql} AS STRING)", JSON_OBJECT), JSON_OBJECT, keys)
    found = find(keys[0], children)
    return value_at(f"{sql}.{identifier(found)}", children[found], keys[1:]) if found else (_NULL, STRING)


def with_type_at(kind: DataType, keys: Sequence[str], leaf: DataType) -> DataType:
    """Return `kind` with the field under `keys` retyped, or added. Only structs and arrays are entered."""
    children = dict(kind.children)
    if not keys:
        return leaf
    if kind.kind == "array":
        return array_of(with_type_at(children["element"], keys, leaf))
    if kind.kind != "struct":
        return kind
    name = find(keys[0], children) or keys[0]
    children[name] = with_type_at(children.get(name, DataType("struct")), keys[1:], leaf)
    return DataType("struct", children=tuple(children.items()))


def rewritten_at(
    sql: str, kind: DataType, keys: Sequence[str], rewrite: Callable[[str, DataType], str], whole: str
) -> str:
    """Return the value with `rewrite` applied under `keys`, in any letter case and in every array element.

    Text, and a variant, on the way may hold the value in any form, and become the literal `whole`.
    """
    if not keys:
        return rewrite(sql, kind)
    children, item = dict(kind.children), f"`nested {len(sql)}`"

    def inside(value: str, inner: DataType, rest: Sequence[str] = keys[1:]) -> str:
        return rewritten_at(value, inner, rest, rewrite, whole)

    if kind.kind == "array":
        return f"transform({sql}, {item} -> {inside(item, children['element'], keys)})"
    if kind.kind == "map":
        chosen = f"lower(CAST({item}.key AS STRING)) = {literal(keys[0].lower())}"
        new = f"try_cast({inside(f'{item}.value', children['value'])} AS {children['value'].sql})"
        entry = f"struct({item}.key, IF({chosen}, {new}, {item}.value))"
        return f"map_from_entries(transform(map_entries({sql}), {item} -> {entry}))"
    if kind.kind == "struct":
        values = {name: f"{sql}.{identifier(name)}" for name in children}
        values |= {
            name: inside(values[name], children[name]) for name in children if name.lower() == keys[0].lower()
        }
        members = ", ".join(f"{literal(name)}, {value}" for name, value in values.items())
        return f"IF({sql} IS NULL, NULL, named_struct({members}))"
    return (
        f"IF({sql} IS NULL, NULL, CAST({whole} AS {kind.sql}))" if kind.kind in ("string", "variant") else sql
    )


def keys_beside(kind: DataType, keys: Sequence[str]) -> list[str]:
    """The names in the struct that holds, or would hold, the last of `keys`."""
    children = dict(kind.children)
    if kind.kind == "array":
        return keys_beside(children["element"], keys)
    found = find(keys[0], children) if keys[1:] else None
    return keys_beside(children[found], keys[1:]) if found else list(children) * (kind.kind == "struct")
