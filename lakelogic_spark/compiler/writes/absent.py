"""For merge and scd2: flag the columns that a row's file lacks, so that they blank no stored value."""

from collections.abc import Iterable, Sequence

from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, literal, literals
from lakelogic_spark.sql.types import find


def flag_absent(scope: Scope, effects: Effects, filled: Iterable[str], when: str = "TRUE") -> None:
    """Add `hidden.LACKS`, if any row lacks a column. The fields `filled` with NULL are absent `when` true."""
    rows, run, target = scope.rows, scope.run, scope.contract.target
    if run.omits_nulls or not target.is_keyed:
        return
    absent = dict.fromkeys(map(str.lower, filled), when)
    for name, paths in run.lacking.items():
        knows_files = hidden.FILE in rows.hidden
        absent[name.lower()] = (
            f"coalesce({hidden.FILE} IN ({literals(paths)}), TRUE)" if knows_files else "TRUE"
        )
        if not knows_files:
            message = f"some files lack '{name}' and a query hides which, so none of its NULLs is merged"
            scope.flow.warn(message, target.where, "To blank stored values, load those files on their own.")
    for effect in effects.of(scope.contract.steps):
        absent |= {new.lower(): absent[old] for old, new in effect.renames.items() if old in absent}
        inputs = [name for name in effect.reads if name in absent or find(name, rows.columns)]
        if inputs and all(name in absent for name in inputs):
            absent |= dict.fromkeys(effect.writes, all_of(sorted({absent[name] for name in inputs})))
    if run.lacking and scope.contract.python_steps:
        lacks_any = any_of(sorted({absent[name.lower()] for name in run.lacking}))
        absent = {
            name.lower(): lacks_any for name in rows.columns if not find(name, run.source_columns)
        } | absent
        message = "some files lack a column and Python may use it, so no NULL in a new column is merged"
        scope.flow.warn(message, target.where, "To blank stored values, load those files on their own.")
    flags = {
        name: f"IF({absent[name.lower()]} AND {identifier(name)} IS NULL, {literal(name.lower())}, NULL)"
        for name in rows.columns
        if name.lower() in absent and not find(name, [*target.key, *target.sequence_by])
    }
    if flags:
        lacks = f"array_compact(array({', '.join(flags.values())}))"
        scope.flow.query(rows.expressions({hidden.LACKS: lacks}), f"FROM {rows.sql}", role="absent")
        scope.flow.plan.absent = tuple(flags)


def lacks(name: str, table: str = "") -> str:
    return f"coalesce(array_contains({table}{hidden.LACKS}, {literal(name.lower())}), FALSE)"


def last_known(name: str, window: str, unknown: str) -> str:
    """The last value of a column so far, as a struct's field `value`; NULL if none is known."""
    known = f"IF({unknown}, NULL, named_struct('value', {identifier(name)}))"
    return f"last({known}, TRUE) OVER ({window} ROWS UNBOUNDED PRECEDING)"


def fill_from_batch(scope: Scope, partition: str, ordering: Sequence[str]) -> None:
    """A row takes what it lacks from the batch's last row of its key, which it is about to displace."""
    rows, names = scope.rows, scope.flow.plan.absent
    found = {
        name: last_known(name, f"{partition} ORDER BY {', '.join([*ordering, lacks(name)])}", lacks(name))
        for name in names
    }
    still = ", ".join(f"IF({sql} IS NULL, {literal(name.lower())}, NULL)" for name, sql in found.items())
    filled = {name: f"IF({lacks(name)}, ({sql}).value, {identifier(name)})" for name, sql in found.items()}
    scope.flow.query(
        rows.expressions(filled | {hidden.LACKS: f"array_compact(array({still}))"}),
        f"FROM {rows.sql}",
        carried=[name for name in rows.hidden if name != hidden.LACKS],
        role="filled",
    )
