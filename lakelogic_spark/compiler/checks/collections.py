"""Conditions on nested values: on each element of an array or a map, and on how many there are."""

from collections.abc import Callable, Sequence

from lakelogic_spark.compiler.casts.convert import NoCast
from lakelogic_spark.compiler.casts.json_sql import opened
from lakelogic_spark.compiler.constants import Operand
from lakelogic_spark.compiler.nested import JSON_OBJECT, value_at
from lakelogic_spark.spec.contract import Each
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import STRING, DataType, array_of


def for_each(value: Operand, path: Sequence[str | Each], passes: Callable[[Operand], str]) -> str:
    """True where every value at `path` `passes`. Under a NULL there is none."""
    if not path:
        return passes(value)
    step, item = path[0], f"`nested {len(path)}`"
    if not isinstance(step, Each):
        return f"({value[0]} IS NULL OR {for_each(value_at(*value, [step]), path[1:], passes)})"
    sql, kind = as_collection(value, array_of(STRING) if step is Each.ELEMENT else JSON_OBJECT)
    values = sql if step is Each.ELEMENT else f"map_{step.value}s({sql})"
    inner = for_each((item, dict(kind.children)[step.value]), path[1:], passes)
    return f"coalesce(forall({values}, {item} -> {inner}), {value[0]} IS NULL)"


def as_collection(value: Operand, wanted: DataType) -> Operand:
    """Text is read as JSON, and gives NULL if it is not of the `wanted` kind."""
    sql, kind = value
    if kind.kind in ("string", "variant"):
        return opened(f"CAST({sql} AS STRING)", wanted), wanted
    if kind.kind != wanted.kind:
        raise NoCast(f"it is {kind}, not {'an array' if wanted.kind == 'array' else 'an object'}")
    return value


def key_count(value: Operand) -> str:
    """A struct has every key, so those that have a value count."""
    sql, kind = value
    if kind.kind == "struct":
        return " + ".join(f"int({sql}.{identifier(name)} IS NOT NULL)" for name, _ in kind.children)
    return size(as_collection(value, JSON_OBJECT)[0])


def size(sql: str) -> str:
    """Outside ANSI mode, the size of NULL is -1."""
    return f"nullif(size({sql}), -1)"
