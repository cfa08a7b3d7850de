"""How a batch's columns fit an existing table, so that no write casts or drops a value."""

from dataclasses import dataclass, field

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.errors import DataError, Problem, SpecError, warning
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import Columns, DataType, find


@dataclass(frozen=True)
class Evolution:
    """How a batch fits its table: its `columns` as stored, and the `expressions` that convert them."""

    columns: Columns
    expressions: dict[str, str]
    adds_columns: bool = False
    widened: Columns = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()


def evolve(ours: Columns, stored: Columns | None, spec: TargetSpec, table: str) -> Evolution:
    """Fit our columns to those `stored`, which are None for a new table or a schema to replace."""
    columns, expressions, widened, conflicts = {}, {}, {}, []
    for name, kind in ours.items():
        found = find(name, stored or {}) or name
        theirs = (stored or {}).get(found, kind)
        joined = _holding_both(kind, theirs)
        if joined is None and spec.evolution == "compatible" and kind.is_numeric and widens(theirs, kind):
            joined = widened[found] = kind
        if joined is None:
            hint = (
                "Give the field that type in the model. To change the table, "
                "use evolution 'compatible' for a wider number, or overwrite it with evolution 'overwrite'."
            )
            message = f"column '{name}' is {kind} here and {theirs} in {table}"
            conflicts.append(Problem(message, spec.where, hint))
            continue
        columns[found], expressions[found] = joined, cast(identifier(name), kind, joined).value
    if conflicts:
        raise SpecError(conflicts)
    if stored is None:
        return Evolution(columns, expressions)
    added = [name for name, kind in columns.items() if stored.get(name) != kind and name not in widened]
    lacking = [name for name in stored if name not in columns]
    if spec.evolution == "strict" and (added or lacking):
        what = f"would add {', '.join(added)} to" if added else f"lacks {', '.join(lacking)} of"
        message = f"the batch {what} {table}, and schema_policy.evolution is strict"
        raise DataError(message, spec.where, "Change the table or the policy.")
    message = f"the batch lacks {', '.join(lacking)} of {table}; new rows get NULL there"
    notes = [warning(message, spec.where)] if lacking else []
    return Evolution(columns, expressions, bool(added), widened, tuple(notes))


def _holding_both(ours: DataType, theirs: DataType) -> DataType | None:
    """The table's type, with any new struct fields, if it can hold every value of ours."""
    if ours == theirs or widens(ours, theirs) or (theirs.kind == "string" and ours.kind != "binary"):
        return theirs
    if ours.kind != theirs.kind or not ours.children:
        return None
    children = dict(theirs.children)
    for name, kind in ours.children:
        found = find(name, children) or name
        joined = _holding_both(kind, children.get(found, kind))
        if joined is None:
            return None
        children[found] = joined
    return DataType(theirs.kind, children=tuple(children.items()))


def widens(narrow: DataType, wide: DataType) -> bool:
    digits = narrow.whole_digits
    if wide.is_integer:
        return narrow.is_integer and digits <= wide.whole_digits
    if wide.kind == "decimal":
        exact = narrow.is_integer or narrow.kind == "decimal"
        return exact and narrow.scale <= wide.scale and digits <= wide.whole_digits
    return wide.kind == "double" and (narrow.kind == "float" or (narrow.is_integer and digits <= 10))
