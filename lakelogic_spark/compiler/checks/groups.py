"""Gates convert values and judge rows.

A gate does not drop a row. It marks it, and keeps its values as text in hidden columns, so that
several gates can share one scan. `Flow.checkpoint` later parts the marked rows from the good ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.compiler.checks.failure_bits import Bit, none_of, word_column
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.errors import Location
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import in_own_method
from lakelogic_spark.sql.quoting import identifier, literals
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import Columns, DataType

MARKS = (hidden.GATE, hidden.FAILED, hidden.VALUES)
VERDICT = hidden.PREFIX + "verdict"


@dataclass(frozen=True)
class Check:
    """A condition that each row must meet. `passes` is never NULL.

    It is not evaluated where a column in `needs` failed its conversion. `join` is a JOIN clause that
    it needs, which adds no rows; `user_sql` is the part of `passes` that the user wrote.
    """

    rule: str
    passes: str
    message: str
    category: str = "schema"
    severity: str = "error"
    location: Location | None = None
    needs: frozenset[str] = frozenset()
    join: str = ""
    user_sql: str = ""


@dataclass(frozen=True)
class Conversion:
    """A new value for `column`, and how to report the rows that have none."""

    column: str
    cast: Cast
    type: DataType
    location: Location | None = None
    severity: str = "error"

    def checks(self) -> list[Check]:
        """One check; or two that never both fail, where some failures come with advice."""
        if self.cast.excused is None:
            return []
        ok, rule = self.cast.ok(), f"{self.column}_type"
        message = f"Type Mismatch: {self.column} cannot be cast to {self.type}"
        if self.type.kind == "decimal":
            message = f"Type Mismatch: {self.column} exceeds {self.type} or is not a number"
        if not self.cast.doubt:
            return [Check(rule, ok, message, severity=self.severity, location=self.location)]
        doubt = self.cast.doubt
        return [
            Check(rule, f"IF({ok}, TRUE, {doubt})", message, severity=self.severity, location=self.location),
            Check(
                rule, f"IF({ok}, TRUE, NOT {doubt})", f"{message}; {self.cast.advice}", severity=self.severity
            ),
        ]


@dataclass(frozen=True)
class Gate:
    """A place where rows can be rejected.

    `columns` are the values that it keeps of a rejected row, and `checks` are numbered across the
    whole plan. `applied` says which steps those values have been through. `bits` are by check.
    """

    number: int
    name: str
    phase: str
    columns: Columns
    checks: Mapping[int, Check] = field(default_factory=dict)
    applied: tuple[int, ...] = ()
    bits: Mapping[int, Bit] = field(default_factory=dict)

    @property
    def errors(self) -> list[int]:
        """The checks that reject a row."""
        return [number for number, check in self.checks.items() if check.severity == "error"]

    @property
    def warnings(self) -> list[int]:
        """The checks that keep it."""
        return [number for number, check in self.checks.items() if check.severity != "error"]


def converted_values(conversions: Sequence[Conversion], *, narrow: bool) -> str:
    """A select list of the new values. A lambda would end the fused loop, at two copies of every row."""
    values = (in_own_method(c.cast.inline) if c.cast.inline and narrow else c.cast.value for c in conversions)
    return ",\n  ".join(f"{value} AS {converted(position)}" for position, value in enumerate(values))


def original(position: int) -> str:
    """The hidden column that holds a value as it was before its conversion."""
    return f"{hidden.PREFIX}was_{position}"


def converted(position: int) -> str:
    return f"{hidden.PREFIX}new_{position}"


def judged_sql(
    gate: Gate, rows: Relation, kept: Sequence[str], was: Mapping[str, str], *, utc: bool, narrow: bool
) -> str:
    """Mark the rows of `rows` that failed a check; `kept` are the hidden columns to pass on.

    `was` names the column that holds each converted column's earlier value.
    """
    errors, others = gate.errors, gate.warnings
    alive = f"{hidden.GATE} IS NULL AND " if hidden.GATE in kept else ""
    marks: dict[str, str] = {}
    if errors:
        rejected = f"{alive}NOT {none_of(gate.bits[number] for number in errors)}"
        words = map(word_column, range(max(gate.bits[number].word for number in errors) + 1))
        texts = (
            as_text(identifier(was.get(name, name)), kind, utc=utc) for name, kind in gate.columns.items()
        )
        values = (
            str(gate.number),
            f"array({', '.join(words)})",
            f"array({', '.join(texts) or 'CAST(NULL AS STRING)'})",
        )
        for mark, value in zip(MARKS, values, strict=True):
            marks[mark] = f"CASE WHEN {rejected} THEN {value}{f' ELSE {mark}' if mark in kept else ''} END"
        if narrow:
            marks[hidden.VALUES] = in_own_method(marks[hidden.VALUES])
    if others:
        each = (f"IF({none_of([gate.bits[number]])}, NULL, '{number}')" for number in others)
        failed = f"concat_ws(',', {', '.join(each)})"
        warned = f"CASE WHEN {alive}NOT {none_of(gate.bits[number] for number in others)} THEN {failed} END"
        marks[hidden.WARNED] = (
            f"nullif(concat_ws(',', {hidden.WARNED}, {warned}), '')" if hidden.WARNED in kept else warned
        )
    listed = select_list(
        rows.expressions() | marks, [name for name in kept if name not in marks], more=rows.open
    )
    return f"{listed}\nFROM {rows.sql}"


def failed_checks(gates: Sequence[Gate]) -> str:
    """For a `fenced` row that one of `gates` rejected: the numbers of its failed checks, as an array."""

    def of(gate: Gate) -> str:
        words, values = zip(*(gate.bits[number] for number in gate.errors), strict=True)
        is_set = f"{hidden.FAILED}[array({literals(words)})[i]] & array({literals(values)})[i] != 0"
        return f"filter(array({literals(gate.errors)}), (n, i) -> {is_set})"

    branches = [f"WHEN {gate.number} THEN {of(gate)}" for gate in gates if gate.errors]
    return f"CASE {VERDICT} {' '.join(branches)} END" if branches else "array(0)"


def opaque(table: str, column: str) -> str:
    """`table` with `column` renamed to `VERDICT`, in a way that Spark's optimiser cannot see through.

    A filter on that column is not pushed down, which would repeat every cast once per rule. And
    Spark derives no constraints from the projections beneath, which takes minutes for a wide table.
    """
    return f"{table} UNPIVOT INCLUDE NULLS ({VERDICT} FOR {VERDICT}_name IN ({column}))"


def fenced(rows: Relation, *, rejected: bool) -> str:
    """FROM and WHERE for the rejected rows, or the good ones.

    The last condition is always true, but nondeterministic to Spark. That keeps a later step's filter
    from being merged with this one, where it would run, and could raise, on rejected rows.
    """
    condition = f"{VERDICT} IS {'NOT ' if rejected else ''}NULL AND spark_partition_id() >= 0"
    return f"FROM {opaque(rows.sql, hidden.GATE)}\nWHERE {condition}"
