"""How a batch's columns fit an existing table, so that no write casts or drops a value."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.errors import DataError, Problem, SpecError, warning
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import all_of, identifier, literal
from lakelogic_spark.sql.types import DOUBLE, Columns, DataType, find


@dataclass(frozen=True)
class Evolution:
    """How a batch fits its table: its `columns` as stored, and the `expressions` that convert them.

    Delta changes the type of a `widened` column in place. A `rewritten` one needs its SQL run on every row.
    """

    columns: Columns
    expressions: dict[str, str]
    adds_columns: bool = False
    widened: Columns = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    rewritten: dict[str, str] = field(default_factory=dict)
    stored: Columns = field(default_factory=dict)

    def on_spark(self, version: str) -> "Evolution":
        """The same, with each column rewritten that this Spark's Delta cannot widen in place."""
        casts = {
            name: f"CAST({identifier(name)} AS {kind.sql})"
            for name, kind in self.widened.items()
            if not _widens_in_place(self.stored[name], kind, version)
        }
        widened = {name: kind for name, kind in self.widened.items() if name not in casts}
        return replace(self, widened=widened, rewritten=self.rewritten | casts)


Probe = Callable[[str, str], bool]
"""Whether a condition on a column holds in every row."""


def evolve(
    ours: Columns,
    stored: Columns | None,
    spec: TargetSpec,
    table: str,
    probes: tuple[Probe, Probe] | None = None,
) -> Evolution:
    """Fit our columns to those `stored`, which are None for a new table or a schema to replace.

    Where the types alone do not settle it, `probes` look at the batch's values and at the table's.
    """
    columns, expressions, widened, rewritten, conflicts = {}, {}, {}, {}, []
    for name, kind in ours.items():
        found = find(name, stored or {}) or name
        theirs, column = (stored or {}).get(found, kind), identifier(name)
        joined = holding_both(kind, theirs)
        if joined is None and spec.evolution == "compatible" and kind.is_numeric and widens(theirs, kind):
            joined = widened[found] = kind
        if joined:
            columns[found], expressions[found] = joined, cast(column, kind, joined).value
            continue
        message = f"column '{name}' is {kind} here and {theirs} in {table}"
        same, wider = _joined(kind, theirs, _keep), _joined(kind, theirs, _grow)
        if probes and same and probes[0](name, _is_exact(column, kind, same)):
            joined = same
        elif (
            probes
            and wider
            and wider != same
            and probes[0](name, _is_exact(column, kind, wider))
            and probes[1](found, _is_exact(column, theirs, wider))
        ):
            if spec.evolution != "compatible":
                hint = (
                    f"Set 'schema_policy: {{evolution: compatible}}', which makes the table's column {wider}."
                )
                conflicts.append(Problem(message, spec.where, hint))
                continue
            joined, rewritten[found] = wider, _converted(column, theirs, wider, message)
        else:
            hint = (
                f"List the field in the model with the type {theirs}, so that rows which do not fit are "
                "quarantined; or replace the table, with strategy and evolution 'overwrite'."
            )
            conflicts.append(Problem(message, spec.where, hint))
            continue
        columns[found], expressions[found] = joined, _converted(column, kind, joined, message)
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
    return Evolution(columns, expressions, bool(added), widened, tuple(notes), rewritten, stored)


def holding_both(ours: DataType, theirs: DataType) -> DataType | None:
    """The table's type, with any new struct fields, if it can hold every value of ours."""
    return _joined(ours, theirs, lambda ours, theirs: None)


def _joined(
    ours: DataType, theirs: DataType, otherwise: Callable[[DataType, DataType], DataType | None]
) -> DataType | None:
    if ours == theirs or widens(ours, theirs) or (theirs.kind == "string" and ours.kind != "binary"):
        return theirs
    if ours.kind != theirs.kind or not ours.children:
        return otherwise(ours, theirs)
    children = dict(theirs.children)
    for name, kind in ours.children:
        found = find(name, children) or name
        joined = _joined(kind, children.get(found, kind), otherwise)
        if joined is None:
            return None
        children[found] = joined
    return DataType(theirs.kind, children=tuple(children.items()))


def _keep(ours: DataType, theirs: DataType) -> DataType | None:
    try:
        cast("value", ours, theirs)
    except NoCast:
        return None
    return theirs


def _grow(ours: DataType, theirs: DataType) -> DataType | None:
    is_wider = widens(theirs, ours) or (ours == DOUBLE and theirs.is_integer)
    return ours if is_wider else _keep(ours, theirs)


def _is_exact(value: str, ours: DataType, theirs: DataType, depth: int = 0) -> str:
    """True where `theirs` holds the value: a number that comes back the same, or a NULL."""
    if holding_both(ours, theirs):
        return "TRUE"
    if ours.is_numeric and theirs.is_numeric:
        return f"{cast(f'({cast(value, ours, theirs).value})', theirs, ours).value} <=> {value}"
    if ours.kind == theirs.kind == "array":
        item = f"`exact {depth}`"
        each = _is_exact(item, ours.children[0][1], theirs.children[0][1], depth + 1)
        return f"coalesce(forall({value}, {item} -> {each}), TRUE)"
    if ours.kind == theirs.kind == "struct":
        held = dict(theirs.children)
        return all_of(
            _is_exact(f"{value}.{identifier(name)}", kind, held[find(name, held) or name], depth)
            for name, kind in ours.children
        )
    if ours.kind == "string" and theirs.kind in ("struct", "map"):
        return f"coalesce({value} = '{{}}', TRUE)"
    return f"{value} IS NULL"


def _converted(value: str, ours: DataType, theirs: DataType, conflict: str) -> str:
    """The values were probed earlier, and may have changed since."""
    refusal = f"raise_error({literal(f'{conflict}, and its values changed during the run; run again')})"
    return f"IF({_is_exact(value, ours, theirs)}, {cast(value, ours, theirs).value}, {refusal})"


def _widens_in_place(narrow: DataType, wide: DataType, spark_version: str) -> bool:
    """Parquet stores a bigint in 64 bits and other integers in 32, and its readers convert only some."""
    if spark_version.startswith("3."):
        return wide.is_integer and wide.kind != "bigint"
    if narrow.is_integer and wide.kind == "decimal":
        return wide.whole_digits >= (20 if narrow.kind == "bigint" else 10)
    return True


def widens(narrow: DataType, wide: DataType) -> bool:
    digits = narrow.whole_digits
    if wide.is_integer:
        return narrow.is_integer and digits <= wide.whole_digits
    if wide.kind == "decimal":
        exact = narrow.is_integer or narrow.kind == "decimal"
        return exact and narrow.scale <= wide.scale and digits <= wide.whole_digits
    return wide.kind == "double" and (narrow.kind == "float" or (narrow.is_integer and digits <= 10))
