"""Transforms that change what a row stands for."""

import re
from collections.abc import Iterable
from typing import Any

from lakelogic_spark.compiler.constants import Constant, unify
from lakelogic_spark.compiler.relation import Fragment
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, named_by, transform
from lakelogic_spark.compiler.transforms.values import is_value, read_as
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, identifiers, literal
from lakelogic_spark.sql.scanning import mentions
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import BIGINT, DOUBLE, STRING, find

_AGGREGATES = {
    "first": "first({}, TRUE)", "any_value": "first({}, TRUE)", "last": "last({}, TRUE)", "sum": "sum({})",
    "avg": "avg({})", "mean": "avg({})", "min": "min({})", "max": "max({})", "count": "count({})",
    "count_distinct": "count(DISTINCT {})", "distinct_count": "count(DISTINCT {})",
}  # fmt: skip
_LABEL, _VALUE = hidden.PREFIX + "label", hidden.PREFIX + "value"


def _reshaping(reads: Iterable[str], writes: Iterable[str | None], **more: Any) -> Effect:
    written = frozenset(name.lower() for name in writes if name)
    return Effect(frozenset(reads), written, opaque=True, uses_unlisted=True, removes_rows=True, **more)


def _key_lists(spec: Settings) -> tuple[str | None, str | None]:
    """The columns in which a rollup lists and counts its keys."""
    listing = spec.get("rollup_keys_column", "_lakelogic_rollup_keys")
    return listing, spec.get("rollup_keys_count_column", "_lakelogic_rollup_keys_count")


def _rollup_effect(spec: Settings) -> Effect:
    aggregations = spec.section("aggregations")
    written = (*aggregations.values(), *([spec["key_expr"]] if "key_expr" in spec else []))
    reads = named_by(spec, "group_by", "keys").union(*map(mentions, written))
    lists = _key_lists(spec) if spec.get("keys") or "key_expr" in spec else ()
    return _reshaping(reads, [*aggregations, *lists], needs_batch=True, expressions=written)


@transform("rollup", "post", _rollup_effect)
def rollup(spec: Settings, scope: Scope) -> None:
    rows = scope.flow.count_and_split()
    groups, aggregations = scope.names(spec, "group_by"), spec.section("aggregations")
    outputs = [(name, scope.user_sql(aggregations, name)) for name in aggregations]
    written = [sql for _, sql in outputs]
    source = f"FROM {rows.sql} AS {scope.flow.alias(written)}"
    parts = [
        Fragment(f"aggregation '{name}'", aggregations.at(name), f"SELECT {sql} {source}{_group_by(groups)}")
        for name, sql in outputs
    ]
    collect = "collect_set" if spec.get("distinct", True) else "collect_list"
    keys, key = [scope.operand(name) for name in scope.names(spec, "keys")], ""
    if "key_expr" in spec:
        key = scope.user_sql(spec, "key_expr")
    elif keys:
        texts = ", ".join(as_text(*operand, utc=scope.run.utc) for operand in keys)
        key = keys[0][0] if len(keys) == 1 else f"concat_ws('||', {texts})"
        key = f"CASE WHEN {' OR '.join(f'{sql} IS NOT NULL' for sql, _ in keys)} THEN {key} END"
    secret = next((field for field in scope.contract.masked if field.name.lower() in mentions(key)), None)
    if secret and spec.get("rollup_keys_column", True):
        message = f"rollup would list the values of the masked field '{secret.name}'"
        raise SpecError(message, spec.where, "Use another key, or set 'rollup_keys_column: null'.")
    if key:
        listing, counting = _key_lists(spec)
        outputs += [
            (listing or "", f"array_sort({collect}({key}))"),
            (counting or "", f"size({collect}({key}))"),
        ]
    if run_ids := find(spec.get("upstream_run_id_column", "_upstream_lakelogic_run_id") or "", rows.columns):
        column = spec.get("upstream_run_ids_column", "_upstream_lakelogic_run_ids")
        outputs.append((column, f"array_sort({collect}({identifier(run_ids)}))"))
    outputs = [(name, sql) for name, sql in outputs if name]
    if not groups and not outputs:
        raise SpecError("rollup has nothing to output", spec.where, "Add 'group_by' or 'aggregations'.")
    _reshape(scope, "rollup", groups, outputs, source + _group_by(groups), written, parts)


def _pivot_effect(spec: Settings) -> Effect:
    values = [Constant.at(spec["values"], position).text for position in range(len(spec["values"]))]
    writes = [_pivot_name(spec, name, value) for name in spec["value_cols"] for value in values]
    reads = named_by(spec, "pivot_col", "pivot_cols", "id_vars", "value_cols")
    return _reshaping(reads, writes, needs_batch=True)


@transform("pivot", "post", _pivot_effect)
def pivot(spec: Settings, scope: Scope) -> None:
    if "pivot_col" not in spec and not spec.get("pivot_cols"):
        raise SpecError("pivot needs 'pivot_col'", spec.where, "Name the column whose values become columns.")
    label = scope.operand(
        scope.name(spec, "pivot_col") if "pivot_col" in spec else scope.names(spec, "pivot_cols")[0]
    )
    groups, columns = scope.names(spec, "id_vars"), scope.names(spec, "value_cols")
    values = [Constant.at(spec["values"], position) for position in range(len(spec["values"]))]
    aggs = _settings_for(spec, "aggs", columns)
    _settings_for(spec, "value_aliases", [value.text for value in values], fold=False)
    functions = {name: aggs.get(name, spec.get("agg", "first")) for name in columns}
    operands = {name: scope.operand(name) for name in columns}
    summed = [
        name for name in columns if functions[name] in ("sum", "avg", "mean") and operands[name][1] == STRING
    ]
    operands |= {
        name: (sql, DOUBLE) for name, sql in zip(summed, read_as(scope, spec, summed, DOUBLE), strict=True)
    }
    rows, outputs = scope.flow.count_and_split(), []
    for name, (sql, kind) in operands.items():
        for value in values:
            matches = is_value(label, value, scope)
            cell = _AGGREGATES[functions[name]].format(f"CASE WHEN {matches} THEN {sql} END")
            if "count" in functions[name]:
                cell, kind = f"CASE WHEN any({matches}) THEN {cell} END", BIGINT
            if "fill_value" in spec:
                cell = f"coalesce({', '.join(unify([(cell, kind)], [Constant.at(spec, 'fill_value')]))})"
            outputs.append((_pivot_name(spec, name, value.text), cell))
    _reshape(scope, "pivot", groups, outputs, f"FROM {rows.sql}{_group_by(groups)}")


def _unpivot_effect(spec: Settings) -> Effect:
    writes = [spec.get("key_field", "key"), spec.get("value_field", "value")]
    return _reshaping(named_by(spec, "id_vars", "value_vars"), writes, adds_rows=True)


@transform("unpivot", "post", _unpivot_effect)
def unpivot(spec: Settings, scope: Scope) -> None:
    rows = scope.flow.count_and_split()
    ids, columns = scope.names(spec, "id_vars"), scope.names(spec, "value_vars")
    aliases = _settings_for(spec, "value_aliases", columns)
    values = unify([scope.operand(name) for name in columns], utc=scope.run.utc)
    pairs = ", ".join(
        f"named_struct('k', {literal(aliases.get(n, n))}, 'v', {v})"
        for n, v in zip(columns, values, strict=True)
    )
    clauses = f"FROM {rows.sql} LATERAL VIEW inline(array({pairs})) pairs AS {_LABEL}, {_VALUE}"
    outputs = [(spec.get("key_field", "key"), _LABEL), (spec.get("value_field", "value"), _VALUE)]
    clauses += "" if spec.get("include_nulls") else f"\nWHERE {_VALUE} IS NOT NULL"
    _reshape(scope, "unpivot", ids, outputs, clauses)


def _reshape(
    scope: Scope, step: str, kept: list[str], outputs: list[tuple[str, str]], clauses: str,
    user_sql: list[str] | None = None, parts: list[Fragment] | None = None,
) -> None:  # fmt: skip
    flow, expressions = scope.flow, {name: identifier(name) for name in kept}
    for name, sql in outputs:
        if find(name, expressions):
            message = f"{step} gives two columns named '{name}'"
            raise SpecError(message, flow.where, "Give each output its own name.")
        expressions[name] = sql
    carried = None if step == "unpivot" else ()
    flow.query(expressions, clauses, carried=carried, closed=True, user_sql=user_sql or (), parts=parts or ())
    if step != "unpivot":
        flow.mark_nondeterministic(f"{flow.label} aggregates")
    flow.count_after(step)


def _group_by(groups: list[str]) -> str:
    return f"\nGROUP BY {identifiers(groups)}" if groups else ""


def _settings_for(spec: Settings, key: str, names: list[str], *, fold: bool = True) -> dict[str, str]:
    """A mapping whose keys must be among `names`."""
    settings, found = spec.section(key), {}
    for written, value in settings.items():
        name = find(written, names) if fold else written if written in names else None
        if name is None:
            message = f"{key} names '{written}', which this step does not use"
            raise SpecError(message, settings.key_at(written), suggest(written, names))
        found[name] = value
    return found


def _pivot_name(spec: Settings, column: str, label: str) -> str:
    template = spec.get("name_template", "{value_col}" + spec.get("separator", "_") + "{pivot_alias}")
    alias = spec.section("value_aliases").get(label, label)
    tokens = {"value_col": column, "pivot_value": label, "pivot_alias": alias}

    def value(match: re.Match[str]) -> str:
        if match[1] not in tokens:
            message = f"name_template has no token '{match[0]}'"
            raise SpecError(message, spec.at("name_template"), suggest(match[1], tokens))
        return str(tokens[match[1]])

    return re.sub(r"\{(\w+)\}", value, template)
