"""Row rules as checks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.checks.collections import as_collection, for_each, key_count, size
from lakelogic_spark.compiler.checks.groups import Check
from lakelogic_spark.compiler.constants import Constant, Operand
from lakelogic_spark.compiler.links import broadcast_hint, key_pair
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.writes.deletes import is_delete
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Each, Rule
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, identifier, literal, literals
from lakelogic_spark.sql.scanning import mentions
from lakelogic_spark.sql.text import as_text, sortable, stripped
from lakelogic_spark.sql.types import DATE, DOUBLE, STRING, TIMESTAMP, array_of, find

_REMOVING_CODES = {
    "d",
    "del",
    "delete",
    "deleted",
    "remove",
    "removed",
    "t",
    "trunc",
    "truncate",
    "truncated",
}


@dataclass(frozen=True)
class _Condition:
    """`sql` is NULL where the value is; `shown` is how an error message puts it."""

    sql: str
    shown: str
    join: str = ""


def names_in(rule: Rule) -> frozenset[str]:
    """The names in a rule that may be columns of ours, in lower case."""
    named = {column.lower() for column in rule.columns}
    if rule.kind == "lifecycle_window":
        named.add(rule.settings["event_ts"].lower())
    named |= {name.partition(".")[0] for name in named}  # The column that holds a nested field.
    return frozenset(named | (mentions(rule.settings["sql"]) if rule.kind == "sql" else set()))


def row_check(rule: Rule, scope: Scope, number: int) -> Check:
    """Compile one row rule. `number` tells this rule's joined columns from another's."""
    if rule.kind == "sql":
        condition = _Condition(scope.user_sql(rule.settings, "sql"), " ".join(rule.settings["sql"].split()))
    else:
        condition = _built_in(rule, scope, f"{hidden.PREFIX}rule_{number}")
    passes = f"coalesce({condition.sql}, {literal(rule.allow_null)})"
    target = scope.contract.target
    if target.deletes and find(target.deletes.op_field, scope.rows.columns):
        # A delete record need hold no more than its key.
        if rule.kind != "not_null":
            passes = f"coalesce({condition.sql}, {literal(rule.allow_null)} OR {is_delete(target.deletes)})"
        elif not any(find(name, target.key) for name in rule.columns):
            passes = f"({passes} OR {is_delete(target.deletes)})"
    message = f"[{scope.flow.phase}] Rule failed: {rule.name} ({condition.shown})"
    check = Check(rule.name, passes, message, rule.category, rule.severity, rule.where, names_in(rule))
    return replace(check, join=condition.join, user_sql=condition.sql if rule.kind == "sql" else "")


def passes_all(rules: Sequence[Rule], scope: Scope) -> str:
    """A condition that is never NULL, for built-in rules that need no link."""
    return all_of(f"coalesce({_built_in(rule, scope, '').sql}, {literal(rule.allow_null)})" for rule in rules)


def _built_in(rule: Rule, scope: Scope, slot: str) -> _Condition:
    column, build, shown = scope.column(rule.columns[0], rule.where), _CONDITIONS[rule.kind], []
    name = ".".join([column, *(step.value if isinstance(step, Each) else step for step in rule.within)])

    def passes(value: Operand) -> str:
        condition = build(replace(rule, columns=(name,)), replace(scope, bound={name: value}), name, slot)
        shown.append(condition.shown)
        return f"coalesce({condition.sql}, {literal(rule.allow_null)})"

    try:
        if not rule.within:
            return build(rule, scope, column, slot)
        return _Condition(for_each(scope.operand(column), rule.within, passes), shown[0])
    except NoCast as reason:
        raise SpecError(
            f"{rule.label} cannot check '{name}': {reason}", rule.where, "Give it a type."
        ) from None


def _all_of(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    shown = " AND ".join(_built_in(part, scope, slot).shown for part in rule.parts)
    return _Condition(passes_all(rule.parts, scope), shown)


def _not_null(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    names = [scope.column(name, rule.where) for name in rule.columns]
    return _Condition(
        all_of(f"{scope.operand(name)[0]} IS NOT NULL" for name in names),
        " AND ".join(f"{name} IS NOT NULL" for name in names),
    )


def _not_empty(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    null_folder = "'__HIVE_DEFAULT_PARTITION__'"
    return _Condition(
        f"coalesce({identifier(column)} NOT IN ('', {null_folder}), TRUE)",
        f"{column} != '' and != {null_folder}, since a partition would store it as NULL",
    )


def _accepted_values(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    (sql, kind), listed = scope.operand(column), rule.settings["values"]
    constants = [Constant.at(listed, position) for position in range(len(listed))]
    values = [constant.compared_with(column, kind) for constant in constants if constant.value is not None]
    options = [f"{sql} IN ({', '.join(values)})"] if values else []
    if len(values) < len(constants):
        options.append(f"{sql} IS NULL")
    is_bare = kind.is_numeric or kind.kind == "boolean"  # The column's type decides, not the YAML's.
    shown = ", ".join(c.text if is_bare or c.value is None else repr(c.text) for c in constants)
    return _Condition(" OR ".join(options), f"{column} IN ({shown})")


def _refused_values(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    """A value that the column's type cannot hold is not in it."""
    (sql, kind), listed = scope.operand(column), rule.settings["values"]
    constants = [
        Constant.at(listed, position) for position in range(len(listed)) if listed[position] is not None
    ]
    values = list(filter(None, (constant.as_type(kind) for constant in constants)))
    shown = f"{column} NOT IN ({', '.join(repr(constant.text) for constant in constants)})"
    return _Condition(f"{sql} NOT IN ({', '.join(values)})" if values else "TRUE", shown)


def _multiple_of(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    """In decimals, as the double 0.3 is no multiple of the double 0.1."""
    (sql, kind), unit = scope.operand(column), Decimal(rule.settings["of"])
    scale = min(max(-int(unit.as_tuple().exponent), 0), 30)
    exact = f"try_cast(CAST({sql} AS STRING) AS DECIMAL(38,{scale}))"
    is_whole = (
        f"{exact} = {sql}"
        if kind.is_numeric and not kind.is_float
        else f"double({exact}) = try_cast(string({sql}) AS DOUBLE)"
    )
    passes = f"IF({sql} IS NULL, NULL, coalesce({is_whole} AND {exact} % {literal(unit)} = 0, FALSE))"
    return _Condition(passes, f"{column} is a multiple of {unit}")


def _count(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    """Text that is no array, or no object, fails."""
    value, of_keys = scope.operand(column), rule.kind == "key_count"
    count = key_count(value) if of_keys else size(as_collection(value, array_of(STRING))[0])
    bounds = [
        f"{sign} {rule.settings[key]}" for key, sign in (("min", ">="), ("max", "<=")) if key in rule.settings
    ]
    passes = (
        f"IF({value[0]} IS NULL, NULL, coalesce({all_of(f'{count} {bound}' for bound in bounds)}, FALSE))"
    )
    return _Condition(passes, f"{column} has {' and '.join(bounds)} {'keys' if of_keys else 'items'}")


def _unique_items(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    sql, kind = as_collection(scope.operand(column), array_of(STRING))
    items = f"transform({sql}, `an item` -> {sortable('`an item`', kind.children[0][1])})"
    return _Condition(f"{size(f'array_distinct({items})')} = {size(sql)}", f"{column} repeats no item")


def _range(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    settings, equal = rule.settings, "=" if rule.settings.get("inclusive", True) else ""
    signs = {key: sign + equal for key, sign in (("min", ">"), ("max", "<")) if settings.get(key) is not None}
    bounds = {sign: Constant.at(settings, key) for key, sign in signs.items()}
    (sql, kind), conditions = scope.operand(column), []
    if kind == STRING and all(bound.is_number for bound in bounds.values()):
        number = scope.cast(column, DOUBLE, rule.where)
        sql, kind, conditions = number.value, DOUBLE, [number.ok()]
    conditions += [
        f"{sql} {operator} {bound.compared_with(column, kind)}" for operator, bound in bounds.items()
    ]
    if kind.is_float:  # To Spark, NaN is above every number.
        conditions.append(f"NOT isnan({sql})")
    return _Condition(
        all_of(conditions),
        " AND ".join(f"{column} {operator} {bound.text}" for operator, bound in bounds.items()),
    )


def _length(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    limit = f"{'<=' if rule.kind == 'max_length' else '>='} {rule.settings[rule.kind]}"
    sql, kind = scope.operand(column)
    value = sql if kind.kind == "binary" else as_text(sql, kind, utc=scope.run.utc)
    return _Condition(f"length({value}) {limit}", f"length({column}) {limit}")


def _regex_match(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    pattern = rule.settings["pattern"]
    try:
        # Java has classes and groups that Python lacks; only faults common to both are refused here.
        re.compile(re.sub(r"\\Q.*?(\\E|$)|\\[pPx]\{\w+\}|\\.|(?<=\()\?[^)]", "x", pattern))
    except re.error as error:
        if error.msg.startswith(("missing )", "unterminated", "unbalanced")):
            message = f"the pattern is not a regular expression: {error.msg}"
            hint = "Escape ( ) [ ] with a backslash."
            raise SpecError(message, rule.settings.at("pattern"), hint) from None
    text = as_text(*scope.operand(column), utc=scope.run.utc)
    return _Condition(f"{text} RLIKE {literal(_strict_end(pattern))}", f"{column} RLIKE '{pattern}'")


def _strict_end(pattern: str) -> str:
    r"""Make `$` the very end of the text: to Java it also matches before a final line break.

    >>> print(_strict_end(r"^[$]\$\d$"))
    ^[$]\$\d\z
    """
    if re.search(r"\(\?[a-zA-Z]*m", pattern):
        return pattern
    quoted = r"(?s)\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\\.|\[[^\]]*\]|[^\]])*\]|\$"
    return re.sub(quoted, lambda found: r"\z" if found[0] == "$" else found[0], pattern)


def _known_operation(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    deletes = scope.contract.target.deletes
    assert deletes
    words = sorted({*_REMOVING_CODES, *(code.strip().lower() for code in deletes.values)})
    code = f"lower({stripped(f'CAST({identifier(column)} AS STRING)')})"
    return _Condition(
        f"{is_delete(deletes)} OR NOT coalesce({code} IN ({literals(words)}), FALSE)",
        f"{column} looks like a delete or a truncation, and is not in cdc_delete_values",
    )


def _referential_integrity(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    settings = rule.settings
    link = scope.link(settings)
    columns = [scope.column(name, rule.where) for name in rule.columns]
    names, slots = (
        settings.get("keys", [settings.get("key")]),
        [slot, *(f"{slot}_{n}" for n in range(1, len(columns)))],
    )
    specs = (
        Settings.of({"reference": settings["reference"], "key": name}, settings.at("key")) for name in names
    )
    ours, theirs = zip(
        *(key_pair(scope, name, link, spec, "key") for name, spec in zip(columns, specs, strict=True)),
        strict=True,
    )
    distinct = ", ".join(f"{value} AS {name}" for value, name in zip(theirs, slots, strict=True))
    keys = f"SELECT {broadcast_hint(scope, settings)}* FROM (SELECT DISTINCT {distinct} FROM {link.sql})"
    present = " AND ".join(f"{scope.operand(name)[0]} IS NOT NULL" for name in columns)
    shown = column if len(columns) == 1 else f"({', '.join(columns)})"
    return _Condition(
        f"CASE WHEN {present} THEN {slot} IS NOT NULL END",
        f"{shown} IN (SELECT {', '.join(names)} FROM {settings['reference']})",
        f"LEFT JOIN ({keys}) ON {' AND '.join(f'{a} = {b}' for a, b in zip(ours, slots, strict=True))}",
    )


def _lifecycle_window(rule: Rule, scope: Scope, column: str, slot: str) -> _Condition:
    """An end that is a date includes that whole day."""
    settings, link = rule.settings, scope.link(rule.settings)
    ours, theirs = key_pair(scope, column, link, settings, "reference_key")
    event = scope.column(settings["event_ts"], settings.at("event_ts"))
    time = scope.cast(event, TIMESTAMP, rule.where).value
    start, end = (
        link.resolve(settings.get(key, default), settings.at(key), f"link '{settings['reference']}'")
        for key, default in (("start_field", "start_date"), ("end_field", "end_date"))
    )
    begins, ends = (
        cast(identifier(name), link.type_of(name), TIMESTAMP, utc=scope.run.utc) for name in (start, end)
    )
    whole_day = (
        "TRUE" if link.type_of(end) == DATE else f"NOT contains(CAST({identifier(end)} AS STRING), ':')"
    )
    last_moment = (
        f"{ends.value} + CASE WHEN {whole_day} "
        "THEN INTERVAL '86399.999999' SECOND ELSE INTERVAL '0' SECOND END"
    )
    written = settings.get("end_default", "9999-12-31")
    open_end = Constant(written, written, settings.at("end_default")).compared_with(end, TIMESTAMP)
    latest_end = (
        f"max(CASE WHEN {ends.null_is_valid or f'{identifier(end)} IS NULL'} "
        f"THEN {open_end} ELSE {last_moment} END)"
    )
    windows = (
        f"SELECT {theirs} AS {slot}, max({begins.value}) AS {slot}_start, "
        f"{latest_end} AS {slot}_end FROM {link.sql} GROUP BY 1"
    )
    return _Condition(
        f"CASE WHEN {scope.operand(column)[0]} IS NOT NULL AND {scope.operand(event)[0]} IS NOT NULL "
        f"THEN coalesce({time} BETWEEN {slot}_start AND {slot}_end, FALSE) END",
        f"{event} BETWEEN {settings['reference']}.{start} AND {settings['reference']}.{end}",
        f"LEFT JOIN ({windows}) ON {ours} = {slot}",
    )


_CONDITIONS: dict[str, Callable[[Rule, Scope, str, str], _Condition]] = {
    "not_null": _not_null,
    "not_empty": _not_empty,
    "known_operation": _known_operation,
    "accepted_values": _accepted_values,
    "range": _range,
    "min_length": _length,
    "max_length": _length,
    "refused_values": _refused_values,
    "multiple_of": _multiple_of,
    "item_count": _count,
    "key_count": _count,
    "unique_items": _unique_items,
    "all_of": _all_of,
    "regex_match": _regex_match,
    "referential_integrity": _referential_integrity,
    "lifecycle_window": _lifecycle_window,
}
