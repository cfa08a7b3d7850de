"""Transforms that compute one column from others."""

from __future__ import annotations

import re

from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.compiler.casts.json_sql import opened
from lakelogic_spark.compiler.checks.groups import Conversion
from lakelogic_spark.compiler.constants import Constant, unify
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import transform
from lakelogic_spark.errors import SpecError, warning
from lakelogic_spark.spec.formats.yaml import Map
from lakelogic_spark.sql.quoting import all_of, calls, literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import DATE, DOUBLE, INT, STRING, TIMESTAMP, DataType, array_of

_OPERATORS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "eq": "="}
_OBJECT = DataType("map", children=(("key", STRING), ("value", STRING)))
_GENERATORS = {
    f"{name}{outer}" for name in ("explode", "posexplode", "inline") for outer in ("", "_outer")
} | {"stack"}
_PATH_PART = re.compile(
    r"""\.(?P<plain>[^.\["']+)|\."(?P<double>[^"]*)"|\[(?P<index>\d+|\*)\]|\[(['"])(?P<quoted>.*?)\4\]"""
)


@transform("derive")
def derive(spec: Map, scope: Scope) -> None:
    key = "sql_spark" if "sql_spark" in spec else "sql"
    if key not in spec:
        raise SpecError("derive needs 'sql'", spec.where, "Add the expression for the column.")
    multiplies = bool(calls(spec[key]) & _GENERATORS)
    rows = scope.flow.count_and_split() if multiplies else scope.flow.drop_rejected()
    sql = scope.user_sql(spec, key)
    scope.writes(spec["field"])
    scope.flow.query(
        rows.expressions({spec["field"]: sql}),
        f"FROM {rows.sql} AS {scope.flow.alias([sql])}",
        user_sql=[sql],
    )
    if multiplies:
        scope.flow.count_after("derive")


@transform("coalesce")
def coalesce(spec: Map, scope: Scope) -> None:
    sources = scope.names(spec, "sources") or [scope.name(spec, "field")]
    default = [Constant.at(spec, "default")] if "default" in spec else []
    candidates = unify([scope.operand(name) for name in sources], default, utc=scope.run.utc)
    scope.assign({spec.get("output", spec["field"]): f"coalesce({', '.join(candidates)})"})


@transform("map_values")
def map_values(spec: Map, scope: Scope) -> None:
    """Translate codes; an unlisted code takes `default`, or is kept when there is none."""
    operand, mapping = scope.operand(scope.name(spec, "field")), spec["mapping"]
    results = [Constant.at(mapping, old) for old in mapping]
    if "default" in spec:
        otherwise, *translated = unify([], [Constant.at(spec, "default"), *results])
    else:
        otherwise, *translated = unify([operand], results, utc=scope.run.utc)
    matches = (
        is_value(operand, Constant(None if mapping.is_null_key(old) else old, old), scope) for old in mapping
    )
    branches = " ".join(f"WHEN {match} THEN {new}" for match, new in zip(matches, translated, strict=True))
    scope.assign(
        {spec.get("output", spec["field"]): f"CASE {branches} ELSE {otherwise} END" if mapping else otherwise}
    )


def is_value(operand: tuple[str, DataType], constant: Constant, scope: Scope) -> str:
    """True where a column holds a value. One that the column's type cannot hold is compared as text."""
    sql, kind = operand
    if constant.value is None:
        return f"{sql} IS NULL"
    typed = constant.as_type(kind)
    return (
        f"{sql} = {typed}" if typed else f"{as_text(sql, kind, utc=scope.run.utc)} = {literal(constant.text)}"
    )


@transform("split")
def split(spec: Map, scope: Scope) -> None:
    text = as_text(*scope.operand(scope.name(spec, "field")), utc=scope.run.utc)
    delimiter = "".join(
        f"\\x{{{ord(c):x}}}" if not c.isalnum() and c not in ",;_ " else c for c in spec.get("delimiter", ",")
    )
    output = spec.get("output", spec["field"])
    scope.assign({output: f"split({text}, {literal(delimiter)}, -1)"}, {output: array_of(STRING)})


@transform("bucket")
def bucket(spec: Map, scope: Scope) -> None:
    """NULL gives NULL. Text is read as a number if the bounds are numbers."""
    name, bins = scope.name(spec, "source"), []
    for item in spec.entries("bins"):
        if bounds := {
            _OPERATORS[key]: Constant.at(item, key) for key in _OPERATORS if item.get(key) is not None
        }:
            bins.append((bounds, Constant.at(item, "label")))
        else:
            scope.flow.plan.warnings.append(
                warning("a bin with no bound is skipped", item.where, "Use 'default' for the rest.")
            )
    value, kind = scope.operand(name)
    if kind == STRING and bins and all(bound.is_number for bounds, _ in bins for bound in bounds.values()):
        (value,), kind = read_as(scope, spec, [name], DOUBLE), DOUBLE
    default = Constant.at(spec, "default") if "default" in spec else Constant(None, "")
    otherwise, *labels = unify([], [default, *(label for _, label in bins)])
    branches = []
    for (bounds, _), label in zip(bins, labels, strict=True):
        within = (f"{value} {sign} {bound.compared_with(name, kind)}" for sign, bound in bounds.items())
        branches.append(f"WHEN {all_of(within)} THEN {label}")
    not_a_number = f" WHEN isnan({value}) THEN {otherwise}" if kind.is_float else ""
    scope.assign(
        {
            spec[
                "field"
            ]: f"CASE WHEN {value} IS NULL THEN NULL{not_a_number} {' '.join(branches)} ELSE {otherwise} END"
        }
    )


def read_as(scope: Scope, spec: Map, names: list[str], kind: DataType) -> list[str]:
    """The columns' values as `kind`, after a check that rejects the rows where one is not."""
    conversions = [Conversion(name, scope.cast(name, kind, spec.where), kind, spec.where) for name in names]
    scope.flow.add_checks(
        scope.label, checks=[check for conversion in conversions for check in conversion.checks()]
    )
    return [conversion.cast.value for conversion in conversions]


@transform("json_extract")
def json_extract(spec: Map, scope: Scope) -> None:
    """Bad JSON and a missing path give NULL. So does a failed `cast`, which is counted as a warning."""
    source, field = as_text(*scope.operand(scope.name(spec, "source")), utc=scope.run.utc), spec["field"]
    path = spec["path"] if spec["path"].startswith("$") else f"$.{spec['path']}"
    parts = list(_PATH_PART.finditer(path, 1))
    if "".join(part[0] for part in parts) != path[1:]:
        raise SpecError(
            f"'{spec['path']}' is not a JSON path", spec.at("path"), 'Write it like $.a.b[0] or $."my key".'
        )
    if any(part["index"] == "*" for part in parts):
        value = f"get_json_object({source}, {literal(path)})"
    else:
        # Level by level, as text: get_json_object cannot name every key, and rewrites numbers.
        value = source
        for part in parts:
            if part["index"]:
                value = f"get({opened(value, array_of(STRING))}, {int(part['index'])})"
            else:
                key = part["plain"] or part["double"] or part["quoted"] or ""
                value = f"try_element_at({opened(value, _OBJECT)}, {literal(key)})"
    kind = scope.type(spec, "cast") if "cast" in spec else STRING
    converted = scope.cast(field, kind, spec.at("cast"), (value, STRING)) if "cast" in spec else Cast(value)
    scope.writes(field)
    output = scope.rows.resolve(field, None) if field.lower() in map(str.lower, scope.rows.columns) else field
    scope.flow.add_checks(scope.label, [Conversion(output, converted, kind, spec.at("cast"), "warning")])


@transform("date_diff")
def date_diff(spec: Map, scope: Scope) -> None:
    unit = spec.get("unit", "days").removesuffix("s")
    names = [scope.name(spec, "from_col"), scope.name(spec, "to_col")]
    start, end = read_as(scope, spec, names, DATE if unit == "day" else TIMESTAMP)
    difference = {
        "day": f"datediff({end}, {start})",
        "hour": f"(unix_micros({end}) - unix_micros({start})) div 3600000000",
        "month": f"timestampdiff(MONTH, {start}, {end})",
    }[unit]
    scope.assign({spec["field"]: f"CAST({difference} AS INT)"}, {spec["field"]: INT})
