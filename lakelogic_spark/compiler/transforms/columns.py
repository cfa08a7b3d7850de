"""Transforms that name, pick or clean columns."""

from collections.abc import Callable

from lakelogic_spark.compiler.checks.groups import Conversion
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, computes, named_by, transform
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import trimmed
from lakelogic_spark.sql.types import find


def _rename_effect(spec: Settings) -> Effect:
    pairs = spec.get("mappings") or ({spec["from"]: spec["to"]} if "from" in spec and "to" in spec else {})
    renames = {old.lower(): new for old, new in pairs.items()}
    return Effect(frozenset(renames), frozenset(map(str.lower, pairs.values())), renames, mixes_values=False)


def _in_place(key: str) -> Callable[[Settings], Effect]:
    return computes(key, key, mixes_values=False)


@transform("rename", "pre", _rename_effect)
def rename(spec: Settings, scope: Scope) -> None:
    """All mappings apply at once, so swaps work. A column that already has a new name is replaced."""
    rows, mappings = scope.rows, spec.section("mappings")
    if mappings:
        pairs = {rows.resolve(old, mappings.key_at(old)): new for old, new in mappings.items()}
        if "from" in spec or "to" in spec:
            message = "'from' and 'to' are not used beside 'mappings'"
            scope.flow.warn(message, spec.where, "Move them into it.")
    elif "from" in spec and "to" in spec:
        pairs = {scope.name(spec, "from"): spec["to"]}
    else:
        raise SpecError("rename needs 'from' and 'to', or 'mappings'", spec.where, "Add them.")
    taken = {new.lower() for new in pairs.values()}
    if len(taken) < len(pairs):
        message = "rename gives two columns the same name"
        raise SpecError(message, spec.at("mappings"), "To combine columns, use coalesce.")
    kept = [name for name in {**rows.columns, **pairs} if name in pairs or name.lower() not in taken]
    types = {new: rows.type_of(old) for old, new in pairs.items()}
    scope.flow.query(
        {pairs.get(name, name): identifier(name) for name in kept}, f"FROM {rows.sql}", types=types
    )


@transform("select", "pre", lambda s: Effect(named_by(s, "columns"), keeps_only=named_by(s, "columns")))
def select(spec: Settings, scope: Scope) -> None:
    names = scope.names(spec, "columns")
    scope.flow.query({name: identifier(name) for name in names}, f"FROM {scope.rows.sql}", closed=True)


@transform("drop", "pre", lambda spec: Effect(drops=named_by(spec, "columns")))
def drop(spec: Settings, scope: Scope) -> None:
    rows, names = scope.rows, spec["columns"]
    for position, name in enumerate(names):
        if not rows.open and not find(name, rows.columns):
            message = f"there is no column '{name}' to drop"
            scope.flow.warn(message, names.at(position), suggest(name, rows.columns))
    kept = {name: sql for name, sql in rows.expressions().items() if not find(name, names)}
    if not kept and not rows.open:
        raise SpecError("drop leaves no column", spec.at("columns"), "Keep at least one.")
    scope.flow.query(kept, f"FROM {rows.sql}")


@transform("cast", "pre", _in_place("columns"))
def cast(spec: Settings, scope: Scope) -> None:
    """A value that does not convert quarantines its row, with the text that it had."""
    columns, conversions = spec["columns"], []
    for written in columns:
        name, kind = scope.rows.resolve(written, columns.key_at(written)), scope.type(columns, written)
        conversions.append(
            Conversion(
                name,
                scope.cast(name, kind, columns.at(written)),
                kind,
                columns.key_at(written),
                source=scope.rows.type_of(name),
            )
        )
    scope.flow.add_checks(scope.label, conversions)


@transform("trim", "pre", _in_place("fields"))
def trim(spec: Settings, scope: Scope) -> None:
    _change_text(spec, scope, lambda text: trimmed(text, spec.get("side", "both")))


@transform("lower", "pre", _in_place("fields"))
def lower(spec: Settings, scope: Scope) -> None:
    _change_text(spec, scope, lambda text: f"lower({text})")


@transform("upper", "pre", _in_place("fields"))
def upper(spec: Settings, scope: Scope) -> None:
    _change_text(spec, scope, lambda text: f"upper({text})")


def _change_text(spec: Settings, scope: Scope, change: Callable[[str], str]) -> None:
    """Numbers, dates and booleans have no spaces and no case, so they keep their value and type."""
    changes = {}
    for name in scope.names(spec, "fields"):
        sql, kind = scope.operand(name)
        if kind.kind == "array" and kind.children[0][1].kind == "string":
            changes[name] = f"transform({sql}, `an item` -> {change('`an item`')})"
        elif kind.is_nested or kind.kind == "binary":
            message = f"column '{name}' is {kind}, not text"
            raise SpecError(message, spec.at("fields"), "Use a derive step for its parts.")
        elif kind.kind == "string":
            changes[name] = change(sql)
    scope.flow.assign(changes)
