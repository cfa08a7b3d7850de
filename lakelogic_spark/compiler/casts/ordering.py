"""Which of two rows is the newer: by the model's types, even where the values are held as text."""

from __future__ import annotations

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.spec.model import Field
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import STRING, DataType


def sort_key(value: str, kind: DataType, field: Field | None, *, utc: bool = True) -> str:
    """`value` in a form that sorts as its field's type does."""
    if field is None or kind != STRING or field.type.kind == "string" or field.type.is_nested:
        return sortable(value, kind)
    return cast(value, kind, field.type, field.values, utc=utc).value
