"""Transforms that compute one column from others."""

import re

from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.compiler.casts.json_sql import opened
from lakelogic_spark.compiler.checks.groups import Conversion
from lakelogic_spark.compiler.constants import Constant, unify
from lakelogic_spark.compiler.nested import JSON_OBJECT
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, computes, named_by, transform
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import all_of, literal
from lakelogic_spark.sql.scanning import calls, mentions
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import DATE, DOUBLE, INT, STRING, TIMESTAMP, DataType, array_of

_OPERATORS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "eq": "="}
_GENERATORS = {
    f"{name}{outer}" for name in ("explode", "posexplode", "inline") for outer in ("", "_outer")
} | {"stack"}
_PATH_PART = re.compile(
    r"""\.(?P<plain>[^.\["']+)|\."(?P<double>[^"]*)"|\[(?P<index>\d+|\*)\]|\[(['"])(?P<quoted>.*?)\4\]"""
)


def _derive_effect(spec: Settings) -> Effect:
    sql = spec.get("sql_spark", spec.get("sql", ""))
    generates = bool(calls(sql) & _GENERATORS)
    return Effect(
        frozenset(mentions(sql)),
        named_by(spec, "field"),
        additive=not generates,
        uses_unlisted=True,
        adds_rows=generates,
        removes_rows=generates,
        expressions=(sql,),
    )


@transform("derive", "post", _derive_effect)
def derive(spec: Settings, scope: Scope) -> None:
    key = "sql_spark" if "sql_spark" in spec else "sql"
    if key not in spec:
        raise SpecError("derive needs 'sql'", spec.where, "Add the expression for the column.")
    rows = scope.flow.count_and_split() if scope.changes_row_count else scope.flow.drop_rejected()
    sql = scope.user_sql(spec, key)
    source = f"FROM {rows.sql} AS {scope.flow.alias([sql])}"
    scope.flow.query(rows.expressions({spec["field"]: sql}), source, user_sql=[sql])
    if scope.changes_row_count:
        scope.flow.count_after("derive")


@transform("coalesce", "pre", lambda s: computes("output", "sources" if s.get("sources") else "field")(s))
def coalesce(spec: Settings, scope: Scope) -> None:
    sources = scope.names(spec, "sources") or [scope.name(spec, "field")]
    default = [Constant.at(spec, "default")] if "default" in spec else []
    candidates = unify([scope.operand(name) for name in sources], default, utc=scope.run.utc)
    scope.flow.assign({spec.get("output", spec["field"]): f"coalesce({', '.join(candidates)})"})


@transform("map_values", "pre", computes("output", "field"))
def map_values(spec: Settings, scope: Scope) -> None:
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
    scope.flow.assign(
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


@transform("split", "pre", computes("output", "field"))
def split(spec: Settings, scope: Scope) -> None:
    text = as_text(*scope.operand(scope.name(spec, "field")), utc=scope.run.utc)
    delimiter = "".join(
        f"\\x{{{ord(c):x}}}" if not c.isalnum() and c not in ",;_ " else c for c in spec.get("delimiter", ",")
    )
    output = spec.get("output", spec["field"])
    scope.flow.assign({output: f"split({text}, {literal(delimiter)}, -1)"}, {output: array_of(STRING)})


@transform("bucket", "post", computes("field", "source"))
def bucket(spec: Settings, scope: Scope) -> None:
    """NULL gives NULL. Text is read as a number if the bounds are numbers."""
    name, bins = scope.name(spec, "source"), []
    for item in spec.entries("bins"):
        if bounds := {
            _OPERATORS[key]: Constant.at(item, key) for key in _OPERATORS if item.get(key) is not None
        }:
            bins.append((bounds, Constant.at(item, "label")))
        else:
            scope.flow.warn("a bin with no bound is skipped", item.where, "Use 'default' for the rest.")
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
    binned = f"CASE WHEN {value} IS NULL THEN NULL{not_a_number} {' '.join(branches)} ELSE {otherwise} END"
    scope.flow.assign({spec["field"]: binned})


def read_as(scope: Scope, spec: Settings, names: list[str], kind: DataType) -> list[str]:
    """The columns' values as `kind`, after a check that rejects the rows where one is not."""
    conversions = [Conversion(name, scope.cast(name, kind, spec.where), kind, spec.where) for name in names]
    scope.flow.add_checks(
        scope.label, checks=[check for conversion in conversions for check in conversion.checks()]
    )
    return [conversion.cast.value for conversion in conversions]


@transform("json_extract", "post", computes("field", "source"))
def json_extract(spec: Settings, scope: Scope) -> None:
    """Bad JSON and a missing path give NULL. So does a failed `cast`, which is counted as a warning."""
    source, field = as_text(*scope.operand(scope.name(spec, "source")), utc=scope.run.utc), spec["field"]
    path = spec["path"] if spec["path"].startswith("$") else f"$.{spec['path']}"
    parts = list(_PATH_PART.finditer(path, 1))
    if "".join(part[0] for part in parts) != path[1:]:
        message = f"'{spec['path']}' is not a JSON path"
        raise SpecError(message, spec.at("path"), 'Write it like $.a.b[0] or $."my key".')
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
                value = f"try_element_at({opened(value, JSON_OBJECT)}, {literal(key)})"
    kind = scope.type(spec, "cast") if "cast" in spec else STRING
    converted = scope.cast(field, kind, spec.at("cast"), (value, STRING)) if "cast" in spec else Cast(value)
    output = scope.rows.resolve(field, None) if field.lower() in map(str.lower, scope.rows.columns) else field
    scope.flow.add_checks(scope.label, [Conversion(output, converted, kind, spec.at("cast"), "warning")])


@transform("date_diff", "post", computes("field", "from_col", "to_col"))
def date_diff(spec: Settings, scope: Scope) -> None:
    unit = spec.get("unit", "days").removesuffix("s")
    names = [scope.name(spec, "from_col"), scope.name(spec, "to_col")]
    start, end = read_as(scope, spec, names, DATE if unit == "day" else TIMESTAMP)
    difference = {
        "day": f"datediff({end}, {start})",
        "hour": f"(unix_micros({end}) - unix_micros({start})) div 3600000000",
        "month": f"timestampdiff(MONTH, {start}, {end})",
    }[unit]
    scope.flow.assign({spec["field"]: f"CAST({difference} AS INT)"}, {spec["field"]: INT})
