"""The entries of `quality`: the five metrics, and SQL."""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from lakelogic_spark.errors import nearest, suggest
from lakelogic_spark.spec.contract import Expectation, Rule
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.formats.odcs.constraints import in_model
from lakelogic_spark.spec.formats.odcs.document import filled_in
from lakelogic_spark.spec.formats.odcs.patterns import as_java
from lakelogic_spark.spec.formats.odcs.queries import only_counts, with_short_names, with_spark_quotes
from lakelogic_spark.spec.formats.odcs.table import Property, SchemaObject, table_named
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.scanning import mentions

OPERATORS = {
    "mustBe": "=", "mustNotBe": "!=", "mustBeGreaterThan": ">", "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<", "mustBeLessOrEqualTo": "<=", "mustBeBetween": "between",
    "mustNotBeBetween": "not between", "mustBeGreaterThanOrEqualTo": ">=", "mustBeLessThanOrEqualTo": "<=",
}  # fmt: skip
_METRICS = ("nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount")
_FORMER = {
    "duplicateCount": "duplicateValues",
    "validValues": "invalidValues",
    "nullCheck": "nullValues",
    "nullCount": "nullValues",
}
_ONLY_WARNS = ("info", "warning", "warn", "low", "minor", "trivial")
_IS_ZERO = (Expectation("=", (Decimal(0),)),)
_QUOTE = '["`]?'
_TABLE = re.compile(
    rf"(?:{_QUOTE}(?:\$?\{{\w+\}}|\w+){_QUOTE}\.)*{_QUOTE}\$?\{{(?:object|table|model)\}}{_QUOTE}"
)
_COLUMN = re.compile(rf"{_QUOTE}\$?\{{(?:property|column|field)\}}{_QUOTE}")


def read_quality(table: SchemaObject, tables: Mapping[str, SchemaObject]) -> None:
    values = (value for column in table.properties for value in column.walk())
    for value, owner, path in [
        *((v, v.settings, v.path) for v in values),
        (None, table.settings, table.path),
    ]:
        for position, item in enumerate(owner.entries("quality")):
            if not isinstance(item, Settings):
                table.skip(f"{path}.quality[{position}]", "it is text")
                continue
            misspelt = [key for key in item if key not in OPERATORS and key.lower().startswith("must")]
            table.reader.checked(item, "quality")
            if reason := _read(table, value, item, tables, misspelt):
                table.skip(f"{path}.quality[{position}]", reason)
            else:
                table.enforce(f"{path}.quality[{position}]", owner["quality"], position)


def _read(
    table: SchemaObject,
    value: Property | None,
    item: Settings,
    tables: Mapping[str, SchemaObject],
    misspelt: list[str],
) -> str | None:
    """Add the entry's rule, or return why it has none. Only a known metric or a query has operators."""
    kind, key = item.get("type", "").lower(), "metric" if "metric" in item else "rule"
    if kind in ("custom", "text") or not {"metric", "rule", "query"} & set(item):
        return (
            f"it is for the engine '{item['engine']}'"
            if "engine" in item
            else "it is text"
            if kind in ("", "text")
            else f"it is {kind} and has no metric or query"
        )
    expected, label = _comparisons(table, item), value.label if value else table.name
    is_sql = "query" in item and (kind == "sql" or key not in item)
    where = item.key_at("query" if is_sql else key)
    severity = "warning" if item.get("severity", "").lower() in _ONLY_WARNS else "error"
    metric = (
        "sql"
        if is_sql
        else next(
            (
                now
                for old, now in [*zip(_METRICS, _METRICS, strict=True), *_FORMER.items()]
                if old.lower() == item[key].lower()
            ),
            None,
        )
    )
    if metric is None:
        hint = (
            f"Did you mean '{meant}'?"
            if (meant := nearest(item[key], _METRICS))
            else f"Choose from: {', '.join(_METRICS)}."
        )
        table.reader.problems.append(
            schema.Notice(f"there is no metric '{item[key]}', so it is not enforced", item.at(key), hint)
        )
        return f"the standard has no metric '{item[key]}'"
    for name in misspelt:
        table.reader.error(f"there is no operator '{name}'", item.key_at(name), suggest(name, OPERATORS))
    check, is_percent = f"{label}_{metric}", item.get("unit", "").lower() in ("percent", "percentage", "%")
    settings = Settings.of(
        {"percent": True} if is_percent and metric not in ("sql", "rowCount") else {}, where
    )
    rule = Rule(
        item.get("name") or item.get("id") or check,
        check,
        "sql",
        settings,
        (),
        "validity",
        where,
        severity,
        expected=expected,
    )
    if is_sql:
        return _sql(table, value, item, rule, tables)
    if metric == "rowCount":
        table.dataset_rules += [replace(rule, kind="row_count", category="completeness")] if expected else []
        return None if expected else "it has no operator, such as mustBeGreaterThan"
    rule, arguments = (
        replace(rule, expected=expected or _IS_ZERO),
        table.reader.checked(item.section("arguments"), "arguments"),
    )
    if metric == "duplicateValues":
        return _duplicates(table, value, arguments, rule)
    if value is None:
        return f"{metric} needs a property"
    if value.type and value.type.is_numeric and _lists_comparisons(item, arguments):
        return "its validValues are comparisons; write those as minimum and maximum"
    if not (parts := _parts(value, metric, item, arguments)):
        return "it has no arguments.validValues or arguments.pattern"
    if rule.expected != _IS_ZERO:
        table.dataset_rules.append(replace(rule, kind="failing_rows", parts=tuple(parts)))
    elif not (
        [part.kind for part in parts] == ["accepted_values"]
        and (rule.name, severity) == (check, "error")
        and in_model(table, value, "accepted_values", parts[0].settings, "values")
    ):
        whole = (
            parts[0]
            if len(parts) == 1
            else replace(parts[0], kind="all_of", settings=Settings(where), within=(), parts=tuple(parts))
        )
        table.row_rules.append(replace(whole, name=rule.name, check=check, severity=severity, where=where))
    return None


def _lists_comparisons(*owners: Settings) -> bool:
    return any(
        str(text).startswith(("<", ">", "!=")) for owner in owners for text in owner.entries("validValues")
    )


def _comparisons(table: SchemaObject, item: Settings) -> tuple[Expectation, ...]:
    found = []
    for key in [key for key in item if key in OPERATORS]:
        values = item[key] if isinstance(item[key], list) else [item[key]]
        if "query" not in item and all(str(value).endswith("%") for value in values):
            values, item["unit"] = [str(value)[:-1] for value in values], "percent"
        numbers = tuple(number for number in map(_number, values) if number is not None)
        if len(numbers) == len(values) == 1 + key.endswith("Between"):
            found.append(Expectation(OPERATORS[key], tuple(sorted(numbers))))
        else:
            wanted = "two numbers" if key.endswith("Between") else "a number"
            table.reader.error(
                f"{key} must be {wanted}", item.at(key), "A query may also give true or false."
            )
    return tuple(found)


def _number(value: Any) -> Decimal | None:
    """True and false are 1 and 0."""
    try:
        number = Decimal(str(value)) if (flag := parse_bool(value)) is None else Decimal(flag)
    except InvalidOperation:
        return None
    return number if number.is_finite() else None


def _parts(value: Property, metric: str, item: Settings, arguments: Settings) -> list[Rule]:
    """The row rules, any of which a counted value fails. 3.0 has `validValues` beside the rule."""
    where, parts = item.where, []
    if metric != "invalidValues":
        parts.append(value.rule(metric, "not_null", where))
    if metric == "missingValues" and arguments.get("missingValues"):
        parts.append(value.rule(metric, "refused_values", where, values=(arguments, "missingValues")))
    if metric == "invalidValues":
        if owner := next((owner for owner in (arguments, item) if owner.get("validValues")), None):
            parts.append(value.rule(metric, "accepted_values", where, values=(owner, "validValues")))
        if "pattern" in arguments:
            parts.append(
                value.rule(
                    metric, "regex_match", arguments.at("pattern"), pattern=as_java(arguments["pattern"])
                )
            )
    return parts


def _duplicates(table: SchemaObject, value: Property | None, arguments: Settings, rule: Rule) -> str | None:
    names = arguments.entries("properties")
    values = [table.find([name]) or table.find(name.split(".")) for name in names] or [value]
    if None in values and names:
        known = [column.column for column in table.properties]
        name = names[values.index(None)]
        table.reader.error(
            f"'{table.name}' has no property '{name}'", names.at(values.index(None)), suggest(name, known)
        )
    if not all(found and found.is_single for found in values):
        return (
            "a row has several of these values; use uniqueItems"
            if value
            else "it has no arguments.properties"
        )
    columns = tuple(found.label for found in values if found)
    table.dataset_rules.append(replace(rule, kind="repeated_keys", columns=columns, category="uniqueness"))
    return None


def _sql(
    table: SchemaObject,
    value: Property | None,
    item: Settings,
    rule: Rule,
    tables: Mapping[str, SchemaObject],
) -> str | None:
    """The file's other tables that the query reads become links."""
    query = re.sub(r"'\$?\{(object|table|model)\}'", lambda _: literal(table.physical_name), item["query"])
    used = mentions(query)  # It may qualify a column by the table's name.
    called = next((identifier(n) for n in (table.physical_name, table.name) if n.lower() in used), "source")
    query = _TABLE.sub(lambda _: called, query)
    if _COLUMN.search(query):
        if not (value and value.is_single):
            return "its query has {property}, and it is not on a property with one value"
        column = ".".join(map(identifier, [value.column, *map(str, value.within)]))
        query = _COLUMN.sub(
            lambda _: column,
            re.sub(r"'\$?\{(property|column|field)\}'", lambda _: literal(value.label), query),
        )
    query = filled_in(query, item.at("query"), is_sql=True).strip().rstrip("; \n")
    item["query"] = query = with_short_names(with_spark_quotes(query, table, tables), table, tables)
    if not rule.expected and only_counts(query):
        return "it counts rows and has no operator, such as mustBe"
    own = []
    for name in sorted(
        parts[0] for parts in tables_read(query).names if len(parts) == 1 and parts[0].lower() != "source"
    ):
        if (other := table_named(name, tables)) is table:
            own.append(name)
        elif other:
            table.links.setdefault(name, (other, item.at("query")))
    table.aliases += own
    rule.settings.take("sql", item, "query")
    table.dataset_rules.append(replace(rule, category="correctness"))
    return None
