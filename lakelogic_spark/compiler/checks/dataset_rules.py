"""Dataset rules as one-cell queries, and the verdict on each result."""

import math
import operator
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from lakelogic_spark.compiler.checks.row_rules import passes_all
from lakelogic_spark.compiler.plan import DatasetQuery
from lakelogic_spark.compiler.scope import Scope, checked_sql
from lakelogic_spark.spec.contract import BOUNDS, Rule
from lakelogic_spark.sql.analysis import columns_shown
from lakelogic_spark.sql.quoting import all_of
from lakelogic_spark.sql.text import sortable

_OPERATORS: dict[str, Callable[..., bool]] = {
    **{
        "=": operator.eq,
        "!=": operator.ne,
        ">": operator.gt,
        ">=": operator.ge,
        "<": operator.lt,
        "<=": operator.le,
    },
    "between": lambda number, low, high: low <= number <= high,
    "not between": lambda number, low, high: not low <= number <= high,
}


def measure(rule: Rule, scope: Scope, phase: str, masked: Collection[str]) -> DatasetQuery:
    """Define a rule's query. `masked` are the columns, in lower case, whose values it must not show."""
    flow, rows = scope.flow, scope.rows
    flow.at(phase, f"dataset {rule.label}", rule.where)
    names = [scope.column(name, rule.where) for name in rule.columns]
    if rule.kind == "sql":
        text = rule.settings["sql"].replace("{source}", "source").replace("{dataset}", "source")
        query = checked_sql(text, rule.settings.at("sql"), query=True)
        sql = f"{flow.bindings([query], whole_query=True)}SELECT * FROM {query}"
    elif rule.kind == "failing_rows":
        failing = f"count_if(NOT ({passes_all(rule.parts, scope)}))"
        sql = f"SELECT {_as_asked(rule, failing, 'count(*)')} FROM {rows.sql}"
    elif rule.kind == "repeated_keys":
        present = all_of(f"{scope.operand(name)[0]} IS NOT NULL" for name in names)
        key = ", ".join(sortable(*scope.operand(name)) for name in names)
        groups = f"SELECT count(*) AS copies, bool_and({present}) AS is_whole FROM {rows.sql} GROUP BY {key}"
        sql = f"SELECT {_as_asked(rule, 'count_if(is_whole AND copies > 1)', 'sum(copies)')} FROM ({groups})"
    elif rule.kind == "unique":
        present = all_of(f"{scope.operand(name)[0]} IS NOT NULL" for name in names)
        key = ", ".join(sortable(*scope.operand(name)) for name in names)
        sql = (
            "SELECT coalesce(sum(copies - 1), 0) AS repeats\nFROM (SELECT count(*) "
            f"AS copies FROM {rows.sql} WHERE {present} GROUP BY {key})"
        )
    elif rule.kind == "null_ratio":
        sql = (
            f"SELECT (count(*) - count({scope.operand(names[0])[0]})) / greatest(count(*), "
            f"1) AS ratio FROM {rows.sql}"
        )
    else:
        sql = f"SELECT count(*) AS total FROM {rows.sql}"
    shown = columns_shown(text) if rule.kind == "sql" and masked else set()
    return DatasetQuery(rule, flow.view(sql).view, is_masked=bool(shown & {*masked, "*"}))


def _as_asked(rule: Rule, count: str, rows: str) -> str:
    return (
        f"100D * {count} / greatest({rows}, 1) AS percent"
        if rule.settings.get("percent")
        else f"{count} AS total"
    )


def passes(rule: Rule, value: Any) -> bool:
    """A NULL result fails, and so does one that is no number where the rule has a bound."""
    settings = rule.settings
    if rule.expected:  # True and false are 1 and 0.
        is_number = isinstance(value, int | float | Decimal) and not math.isnan(value)
        return is_number and all(
            _OPERATORS[name](Decimal(str(value + 0)), *given) for name, given in rule.expected
        )
    if rule.kind == "sql" and not any(bound in settings for bound in BOUNDS):
        return value is True
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or math.isnan(value):
        return False
    number = Decimal(str(value))
    if rule.kind == "unique":
        return number == 0
    if rule.kind == "null_ratio":
        return float(number) <= float(Decimal(settings["max"]) / (100 if settings["max"] > 1 else 1))
    if rule.kind == "row_count_between":
        return bool(settings.get("min", 0) <= number <= settings.get("max", number))
    lowest, highest = settings.get("must_be_between", (number, number))
    below, above = settings.get("must_be_less_than"), settings.get("must_be_greater_than")
    is_within = (below is None or number < below) and (above is None or number > above)
    return is_within and lowest <= number <= highest
