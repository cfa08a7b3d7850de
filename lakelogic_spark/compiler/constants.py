"""Values from YAML beside columns, typed so that Spark never has to coerce either."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import BOOLEAN, DOUBLE, INT, STRING, DataType

Operand = tuple[str, DataType]
"""An expression and its type."""


@dataclass(frozen=True)
class Constant:
    """A YAML value, with its spelling: `1.10` beside text is "1.10"."""

    value: Any
    text: str
    where: FilePosition | None = None

    @staticmethod
    def at(parent: Any, key: str | int) -> Constant:
        value = parent[key]
        return Constant(value, parent.spellings.get(key, str(value)), parent.at(key))

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | Decimal) and not isinstance(self.value, bool)

    def as_type(self, kind: DataType) -> str | None:
        """The value as SQL that compares or combines with `kind`; None if it is no such value."""
        if self.value is None:
            return "NULL"
        if kind.kind == "string":
            return literal(self.text)
        if kind.is_numeric and re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", self.text):
            number = Decimal(self.text)
            # A 32-bit 0.1 is above the decimal 0.1, so the constant gets the column's width.
            return f"CAST('{number}' AS {kind.sql})" if kind.is_float else literal(number)
        if kind.kind == "boolean":
            return None if (flag := parse_bool(self.text, digits=True)) is None else literal(flag)
        if kind.is_temporal and re.match(r"\d{4}-\d\d-\d\d", self.text):
            try:
                datetime.datetime.fromisoformat(self.text.removesuffix("Z"))
            except ValueError:
                return None
            return f"CAST({literal(self.text)} AS {kind.sql})"
        return None

    def compared_with(self, column: str, kind: DataType) -> str:
        sql = self.as_type(kind)
        if sql is None:
            example = " like 2024-01-31" if kind.is_temporal else ""
            message = f"'{self.text}' cannot be compared with {column}, which is {kind}"
            raise SpecError(message, self.where, f"Write a {kind} value{example}.")
        return sql


def unify(operands: Sequence[Operand], constants: Sequence[Constant] = (), *, utc: bool = True) -> list[str]:
    """SQL of one type for each operand, then each constant. Where types do not mix, that type is text."""
    kinds = [kind for _, kind in operands] or [
        DataType("decimal", 38) if c.is_number else BOOLEAN if isinstance(c.value, bool) else STRING
        for c in constants
        if c.value is not None
    ]
    common = kinds[0] if kinds else STRING
    columns = [sql for sql, _ in operands]
    if len(set(kinds)) > 1:
        if all(kind.is_numeric for kind in kinds):
            common = DOUBLE if any(kind.is_float for kind in kinds) else INT
            columns = [cast(sql, kind, DOUBLE).value if common == DOUBLE else sql for sql, kind in operands]
        elif all(kind.is_temporal for kind in kinds):
            common = max(kinds, key=lambda kind: ("date", "timestamp_ntz", "timestamp").index(kind.kind))
        else:
            common = STRING
    written = [constant.as_type(common) for constant in constants]
    if common != STRING and None not in written:
        return [*columns, *map(str, written)]
    return [
        *(as_text(sql, kind, utc=utc) for sql, kind in operands),
        *(str(c.as_type(STRING)) for c in constants),
    ]
