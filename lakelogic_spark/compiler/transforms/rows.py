"""Transforms that remove or multiply rows."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lakelogic_spark.compiler.casts.json_sql import opened
from lakelogic_spark.compiler.casts.ordering import unordered_check
from lakelogic_spark.compiler.checks.groups import Check, Conversion
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, computes, named_by, transform
from lakelogic_spark.compiler.writes.deletes import is_delete
from lakelogic_spark.compiler.writes.messages import ARRIVAL, IS_TOMBSTONE, add_arrival, has_places
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.analysis import is_row_by_row
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, literal
from lakelogic_spark.sql.scanning import mentions
from lakelogic_spark.sql.text import is_blank, sortable
from lakelogic_spark.sql.types import DATE, STRING, array_of, find

_RANK = hidden.PREFIX + "rank"
_RIVALS = hidden.PREFIX + "rivals"
_ELEMENT = hidden.PREFIX + "element"
_UNITS = {"d": "DAY", "day": "DAY", "w": "WEEK", "week": "WEEK", "mo": "MONTH", "month": "MONTH"}


def _sql_effect(spec: Settings) -> Effect:
    reads, query = frozenset(mentions(spec["sql"])), spec["sql"]
    return Effect(reads, opaque=True, uses_unlisted=True, adds_rows=True, removes_rows=True, query=query)


@transform("sql", "post", _sql_effect)
def sql(spec: Settings, scope: Scope) -> None:
    flow = scope.flow
    flow.count_and_split()
    query = scope.user_sql(spec, "sql", query=True)
    result = flow.view(f"{flow.bindings([query], whole_query=True)}SELECT * FROM {query}")
    names = [name.lower() for name in flow.aliases]
    if flow.catalog.online and has_places(scope) and is_row_by_row(spec["sql"], names):
        with suppress(SpecError):  # A message keeps its place, and so its order, where it can.
            flow.query_keeping_file(spec["sql"])
            result = flow.rows
    flow.rows = result
    flow.mark_nondeterministic(f"{flow.label} is a query")
    flow.count_after("sql")


def _filter_effect(spec: Settings) -> Effect:
    return Effect(frozenset(mentions(spec["sql"])), removes_rows=True, expressions=(spec["sql"],))


@transform("filter", "pre", _filter_effect)
def filter_rows(spec: Settings, scope: Scope) -> None:
    rows = scope.flow.count_and_split()
    condition = scope.user_sql(spec, "sql")
    kept = _or_a_delete(scope, condition)
    clauses = f"FROM {rows.sql} AS {scope.flow.alias([condition])}\nWHERE {kept}"
    scope.flow.query(rows.expressions(), clauses, user_sql=[condition])
    scope.flow.count_after("filter")


def _or_a_delete(scope: Scope, condition: str) -> str:
    """A delete record need hold only its key, so a filter cannot judge it by what it lacks."""
    deletes, columns = scope.contract.target.deletes, scope.rows.columns
    named = (name for name in columns if deletes and find(scope.final_name(name), [deletes.op_field]))
    if not (deletes and (operation := next(named, None))):
        return condition
    read = mentions(condition) if scope.contract.source.topic else ()
    lacks = any_of(f"{identifier(name)} IS NULL" for name in columns if name.lower() in read)
    deleting = is_delete(replace(deletes, op_field=operation))
    return f"IF({deleting}, {lacks} OR coalesce({condition}, TRUE), {condition})"


def _deduplicates(key: str, order: str) -> Callable[[Settings], Effect]:
    return lambda spec: Effect(
        named_by(spec, key, order),
        removes_rows=True,
        needs_batch=True,
        unique_key=tuple(spec[key]),
        keeps_null_keys=spec.get("blank_keys") == "keep",
    )


@transform("deduplicate", "pre", _deduplicates("on", "sort_by"))
def deduplicate(spec: Settings, scope: Scope) -> None:
    keys, order = scope.names(spec, "on"), scope.names(spec, "sort_by")
    if not order and not has_places(scope):
        message = "deduplicate has no sort_by, so the row that stays is chosen by its content"
        scope.flow.warn(message, spec.where, "Add sort_by to keep the newest.")
    _keep_first(scope, spec, "deduplicate", keys, order)


@transform("deduplicate_by_latest", "pre", _deduplicates("key_columns", "timestamp_column"))
def deduplicate_by_latest(spec: Settings, scope: Scope) -> None:
    keys, order = scope.names(spec, "key_columns"), [scope.name(spec, "timestamp_column")]
    _keep_first(scope, spec, "deduplicate_by_latest", keys, order)


def _keep_first(scope: Scope, spec: Settings, step: str, keys: list[str], order: list[str]) -> None:
    """Keys and order follow the model's types. Rows with a NULL key are never duplicates of each other."""
    flow, groups, present = scope.flow, [], []

    def typed(name: str) -> tuple[str, str]:
        """The column as the model's type, and a condition that is true where it holds no value."""
        value, kind = scope.operand(name)
        field = scope.model_field(name)
        if field is None or kind != STRING or field.type.is_nested or scope.contract.as_text:
            return sortable(value, kind), f"{value} IS NULL"
        unlimited = replace(field.type, precision=0) if field.type.kind == "string" else field.type
        cast = scope.cast(name, unlimited, field.where)
        return cast.value, cast.null_is_valid or f"{cast.value} IS NULL"

    for key in keys:
        value, absent = typed(key)
        # A key that does not convert is its own key, and reaches the type check.
        unconverted = f"CASE WHEN {value} IS NULL THEN {sortable(*scope.operand(key))} END"
        groups += [value] if value == identifier(key) else [value, unconverted]
        present.append(f"NOT ({absent})")
    rule = f"{'__'.join(keys)}_required_for_dedup"
    bypass = spec.get("blank_keys") == "keep" or scope.defer(keys, rule)
    if not bypass:
        message = f"[{flow.phase}] Rule failed: {rule} ({' AND '.join(f'{key} IS NOT NULL' for key in keys)})"
        flow.add_checks(
            scope.label, checks=[Check(rule, all_of(present), message, "completeness", where=spec.where)]
        )
    if has_places(scope):
        add_arrival(scope, groups)
    rows = flow.count_and_split()
    carried = [name for name in rows.hidden if name != ARRIVAL]
    direction = f"{spec.get('order', 'desc').upper()} NULLS LAST"
    sorting = [*(scope.order(name).key for name in order), *(name for name in rows.hidden if name == ARRIVAL)]
    # A row that cannot be ordered displaces none and is displaced by none, so it is there to be rejected.
    unknown = {name: condition for name in order if (condition := scope.order(name).unknown)}
    apart = [f"IF({condition}, {identifier(name)}, NULL)" for name, condition in unknown.items()]
    if scope.run.has_tombstones and has_places(scope):  # The keys' own check places those.
        apart.append(f"IF({IS_TOMBSTONE}, {hidden.FILE}, NULL)")
    content = [sortable(*scope.operand(name)) for name in [*rows.columns, *carried]]
    ordering = ", ".join(f"{value} {direction}" for value in [*sorting, *content] or ["1"])
    rank = f"row_number() OVER (PARTITION BY {', '.join([*groups, *apart])} ORDER BY {ordering})"
    ranked = f"SELECT *, {rank} AS {_RANK} FROM {rows.sql}"
    kept = f"FROM ({ranked}) WHERE {_RANK} = 1"
    if bypass:
        keyless = f"SELECT *, 1 FROM {rows.sql} WHERE NOT {all_of(present)}"
        kept = (
            f"FROM (SELECT * FROM ({ranked} WHERE {all_of(present)}) WHERE {_RANK} = 1\nUNION ALL {keyless})"
        )
    flow.query(rows.expressions(), kept, carried=carried)
    flow.mark_nondeterministic(f"{flow.label} shuffles the rows")
    flow.count_after(step)
    has_rivals = f"{all_of(present)} AND count(*) OVER (PARTITION BY {', '.join(groups)}) > 1"
    if unchecked := [name for name in unknown if not (scope.model_field(name) and scope.is_cast_later(name))]:
        rows = flow.rows
        flow.query(rows.expressions({_RIVALS: has_rivals}), f"FROM {rows.sql}", role="rivals")
        checks = [
            unordered_check(n, scope.model_field(n), f"{_RIVALS} AND {unknown[n]}", spec.where)
            for n in unchecked
        ]
        flow.add_checks(scope.label, checks=checks)
        flow.rows = replace(flow.rows, hidden=tuple(name for name in flow.rows.hidden if name != _RIVALS))


@transform("explode", "pre", computes("output", "field", adds_rows=True))
def explode(spec: Settings, scope: Scope) -> None:
    """NULL, an empty array and text that is no JSON array keep one row, with NULL; the last is counted."""
    name = scope.name(spec, "field")
    value, kind = scope.operand(name)
    if kind == STRING:
        elements = opened(value, array_of(STRING))
        readable = f"({value} IS NULL OR {elements} IS NOT NULL OR {is_blank(value)})"
        message = f"{name} is not a JSON array"
        scope.flow.add_checks(
            scope.label, checks=[Check(f"{name}_json_array", readable, message, severity="warning")]
        )
    elif kind.kind == "array":
        elements = value
    else:
        message = f"column '{name}' is {kind}, not an array"
        raise SpecError(message, spec.at("field"), "Explode an array, or JSON array text.")
    _one_row_each(scope, "explode", spec.get("output", name), f"explode_outer({elements})")


@transform("date_range_explode", "post", computes("output", "start_col", "end_col", adds_rows=True))
def date_range_explode(spec: Settings, scope: Scope) -> None:
    interval = re.fullmatch(r"\s*([1-9]\d{0,4})\s*([a-z]+?)s?\s*", spec.get("interval", "1d").lower())
    if not interval or interval[2] not in _UNITS:
        hint = "Write it like 1d, 2w or 1mo."
        raise SpecError(f"'{spec['interval']}' is not an interval", spec.at("interval"), hint)
    names = [scope.name(spec, key) for key in ("start_col", "end_col") if key in spec]
    conversions = [Conversion(name, scope.cast(name, DATE, spec.where), DATE, spec.where) for name in names]
    start, *given_end = (conversion.cast.value for conversion in conversions)
    end = f"coalesce({', '.join([*given_end, f'CAST({literal(scope.run.time)} AS DATE)'])})"
    rule, readable = (
        f"{spec['output']}_date_range",
        all_of(conversion.cast.ok() for conversion in conversions),
    )
    message = (
        f"[{scope.flow.phase}] Rule failed: "
        f"{rule} ({names[0]} is not NULL or after {' or '.join([*names[1:], 'today'])})"
    )
    passes = f"(coalesce({start} <= {end}, FALSE) OR NOT {readable})"
    ordered = Check(rule, passes, message, "validity", where=spec.where)
    scope.flow.add_checks(
        scope.label, checks=[*(check for c in conversions for check in c.checks()), ordered]
    )
    days = f"explode(sequence({start}, {end}, INTERVAL {interval[1]} {_UNITS[interval[2]]}))"
    _one_row_each(scope, "date_range_explode", spec["output"], days)


def _one_row_each(scope: Scope, step: str, output: str, generator: str) -> None:
    rows = scope.flow.count_and_split()
    scope.flow.query(
        rows.expressions({output: _ELEMENT}),
        f"FROM {rows.sql} LATERAL VIEW {generator} elements AS {_ELEMENT}",
    )
    scope.flow.count_after(step)
