"""Which of two rows is the newer, also where the values are held as text."""

from dataclasses import replace
from typing import NamedTuple

from lakelogic_spark.compiler.casts import dates
from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.checks.groups import Check
from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.contract import Field
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import STRING, TIMESTAMP, DataType

_COUNTER = literal(r"^(?=.*\d)[0-9A-Za-z]+(\.\d+)?\z")
_NEGATIVE = literal(r"^-\d+(\.\d+)?\z")


class Order(NamedTuple):
    """SQL to sort by, and a condition for the values that have no place in that order."""

    key: str
    unknown: str | None = None


def order_of(
    value: str, kind: DataType, field: Field | None, values: ValueFormat, *, utc: bool = True
) -> Order:
    """By the model's type. Text outside the model goes by the time or number that it spells, else as text."""
    if kind != STRING or (field and (field.type.kind == "string" or field.type.is_nested)):
        return Order(sortable(value, kind))
    if field:
        typed = cast(value, kind, field.type, field.values, utc=utc)
        return Order(typed.value, f"NOT {typed.ok()}" if typed.null_is_valid else None)
    text = f"trim({value})"
    is_counter = f"{text} RLIKE {_COUNTER}"
    parsed, _ = dates.parse(text, TIMESTAMP, replace(values, truncate_nanoseconds=True), utc=utc)
    time = f"IF({is_counter} AND {literal(not values.date_formats)}, NULL, {parsed})"
    # By length and then by text, which also keeps codes of a fixed width, such as hexadecimal, in order.
    digits = f"IF({is_counter}, trim(LEADING '0' FROM {text}), {text})"
    length = f"IF({is_counter}, length(substring_index({digits}, '.', 1)), 1000)"
    below_zero = f"IF({text} RLIKE {_NEGATIVE}, try_cast({text} AS DOUBLE), 0)"
    key = f"named_struct('n', {below_zero}, 't', {time}, 'l', {length}, 'd', {digits})"
    return Order(
        f"IF({value} IS NULL, NULL, {key})", f"IF({dates.is_ambiguous(text)}, {time} IS NULL, FALSE)"
    )


def unordered_check(name: str, field: Field | None, fails: str, where: FilePosition | None) -> Check:
    """The check that rejects the rows for which `fails` holds, since `name` cannot order them."""
    message = (
        f"Type Mismatch: {name} cannot be cast to {field.type if field else 'timestamp'}, so it orders no row"
    )
    return Check(
        f"{name}_type",
        f"NOT coalesce({fails}, FALSE)",
        f"{message}; for dates, set date_formats",
        where=where,
    )
