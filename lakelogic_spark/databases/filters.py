"""The part of a Spark SQL filter that must mean the same in the database, in the database's SQL.

That is a column against a constant: numbers, dates and times in any comparison, and text and booleans for
equality. Text is compared by its bytes, since a collation may hold 'a' equal to 'A ' or order it otherwise.
"""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from lakelogic_spark.databases.codecs import Codec
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.sql.analysis import parse_expression
from lakelogic_spark.sql.types import find

_OPERATORS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NUMBER = re.compile(r"\d{1,18}(\.\d{1,18})?")
_DATE = re.compile(r"[1-9]\d{3}-\d\d-\d\d")
_TIME = re.compile(rf"{_DATE.pattern}( \d\d:\d\d:\d\d)?")


class _Differs(Exception):
    """The database might keep other rows."""


@dataclass(frozen=True)
class PushedFilter:
    """`sql` is empty if nothing can be pushed. Unless it `is_whole`, it keeps more rows than the filter."""

    sql: str = ""
    is_whole: bool = True


def push_down(
    condition: str | None, columns: Mapping[str, tuple[str, Codec]], dialect: ExactDialect, *, utc: bool
) -> PushedFilter:
    """`columns` has each column's SQL in the database, and its codec."""
    if not condition:
        return PushedFilter()
    # Spark versions read a doubled quote and a backslash differently.
    if "\\" in condition or "''" in condition or not (tree := parse_expression(condition)):
        return PushedFilter(is_whole=False)
    tree, translator, pushed = tree.unnest(), _Translator(columns, dialect, utc), []
    terms = list(tree.flatten()) if isinstance(tree, exp.And) else [tree]
    for term in terms:
        try:
            pushed.append(f"({translator.condition(term)})")
        except _Differs:
            continue
    return PushedFilter(" AND ".join(pushed), len(pushed) == len(terms))


@dataclass(frozen=True)
class _Translator:
    columns: Mapping[str, tuple[str, Codec]]
    dialect: ExactDialect
    utc: bool

    def condition(self, node: Any) -> str:
        node = node.unnest()
        stated = {name for name, value in node.args.items() if value}
        if isinstance(node, exp.And | exp.Or):
            return f" {node.key.upper()} ".join(f"({self.condition(part)})" for part in node.flatten())
        if isinstance(node, exp.Not):
            return f"NOT ({self.condition(node.this)})"
        if (
            isinstance(node, exp.Is)
            and isinstance(node.expression, exp.Null)
            and stated == {"this", "expression"}
        ):
            sql, codec = self.column(node.this)
            return f"({codec.select(sql)}) IS NULL"
        if isinstance(node, exp.In) and stated == {"this", "expressions"}:
            return " OR ".join(f"({self.comparison(node.this, '=', item)})" for item in node.expressions)
        if isinstance(node, exp.Between) and stated == {"this", "low", "high"}:
            low, high = node.args["low"], node.args["high"]
            return f"{self.comparison(node.this, '>=', low)} AND {self.comparison(node.this, '<=', high)}"
        if operator := _OPERATORS.get(type(node)):
            if isinstance(node.this, exp.Column):
                return self.comparison(node.this, operator, node.expression)
            return self.comparison(node.expression, _MIRRORED.get(operator, operator), node.this)
        return self.comparison(node, "=", exp.true())

    def column(self, node: Any) -> tuple[str, Codec]:
        name = find(node.name, self.columns) if isinstance(node, exp.Column) else None
        if not name or self.columns[name][1].is_converted or not self.columns[name][1].is_comparable:
            raise _Differs
        return self.columns[name]

    def comparison(self, column: Any, operator: str, constant: Any) -> str:
        sql, codec = self.column(column)
        kind, is_text = codec.kind, isinstance(constant, exp.Literal) and constant.is_string
        if kind.is_integer or kind.kind == "decimal":
            sign, number = ("-", constant.this) if isinstance(constant, exp.Neg) else ("", constant)
            if isinstance(number, exp.Literal) and not number.is_string and _NUMBER.fullmatch(number.name):
                return f"{sql} {operator} {sign}{number.name}"
        elif kind.is_temporal and (self.utc or kind.kind != "timestamp"):
            return f"{sql} {operator} '{self.time(constant, is_date=kind.kind == 'date')}'"
        elif operator in ("=", "<>"):
            negation = "NOT " if operator == "<>" else ""
            if kind.kind == "string" and is_text and not codec.can_be_odd:
                return f"{negation}({self.dialect.same_text(codec.select(sql), constant.name)})"
            if kind.kind == "boolean" and isinstance(constant, exp.Boolean):
                return f"{codec.select(sql)} {operator} {int(constant.this)}"
        raise _Differs

    def time(self, constant: Any, *, is_date: bool) -> str:
        pattern = _DATE if is_date else _TIME
        if type(constant) in (exp.Cast, exp.TryCast) and constant.to.is_type("date"):
            constant, pattern = constant.this, _DATE
        elif type(constant) in (exp.Cast, exp.TryCast) and self.utc and not is_date:
            constant = constant.this if constant.to.this.name.startswith("TIMESTAMP") else None
        if not (
            isinstance(constant, exp.Literal) and constant.is_string and pattern.fullmatch(constant.name)
        ):
            raise _Differs
        try:
            datetime.datetime.fromisoformat(constant.name)
        except ValueError:
            raise _Differs from None
        return str(constant.name)
