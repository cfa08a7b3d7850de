"""Check groups: the conversions and checks that are evaluated together, and can reject a row.

A group does not drop a row. It flags it, and keeps its values as text in hidden columns, so that
several groups can share one scan. `Flow.count_and_split` later parts the flagged rows from the good ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lakelogic_spark.compiler.casts.convert import Cast, unlisted_keys
from lakelogic_spark.compiler.checks.failure_bits import Bit, bitmask_column, none_of
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.errors import FilePosition
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import in_own_method, interpreted
from lakelogic_spark.sql.quoting import identifier, literals
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import Columns, DataType

REJECTION_COLUMNS = (hidden.REJECTED_BY, hidden.FAILED, hidden.VALUES)
NOTE = "note"
SPLIT_COLUMN = hidden.PREFIX + "verdict"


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
    where: FilePosition | None = None
    needs: frozenset[str] = frozenset()
    join: str = ""
    user_sql: str = ""


@dataclass(frozen=True)
class Conversion:
    """A new value for `column`, and how to report the rows that have none."""

    column: str
    cast: Cast
    type: DataType
    where: FilePosition | None = None
    severity: str = "error"
    source: DataType | None = None

    def notes(self) -> list[Check]:
        """Checks that only count: each has the column as its rule, and the note's name as its category."""
        return [
            Check(self.column, f"{seen} IS NOT TRUE", "", name, NOTE, self.where)
            for name, seen in self.cast.notes
        ]

    def checks(self) -> list[Check]:
        """One check; or two that never both fail, where some failures come with a hint."""
        if self.cast.null_is_valid is None:
            return []
        ok, rule = self.cast.ok(), f"{self.column}_type"
        message = f"Type Mismatch: {self.column} cannot be cast to {self.type}"
        if self.type.kind == "decimal":
            message = f"Type Mismatch: {self.column} exceeds {self.type} or is not a number"
        if keys := unlisted_keys(self.source or self.type, self.type):
            message += f"; the source has the keys {', '.join(keys[:20])}, which that type lacks"
        if not self.cast.ambiguous:
            return [Check(rule, ok, message, severity=self.severity, where=self.where)]
        ambiguous = self.cast.ambiguous
        plain = Check(rule, f"IF({ok}, TRUE, {ambiguous})", message, severity=self.severity, where=self.where)
        hinted = f"{message}; {self.cast.hint}"
        return [plain, Check(rule, f"IF({ok}, TRUE, NOT {ambiguous})", hinted, severity=self.severity)]


@dataclass(frozen=True)
class CheckGroup:
    """Checks that are evaluated together. The quarantine has its `name` in `_lakelogic_gate`.

    `columns` are the values that it keeps of a rejected row, and `checks` are numbered across the
    whole plan. `applied` says which steps those values have been through. `bits` are by check.
    `own_texts` is SQL for the source's text of a value, where the column could not hold it.
    """

    number: int
    name: str
    phase: str
    columns: Columns
    checks: Mapping[int, Check] = field(default_factory=dict)
    applied: tuple[int, ...] = ()
    bits: Mapping[int, Bit] = field(default_factory=dict)
    own_texts: Mapping[str, str] = field(default_factory=dict)

    @property
    def errors(self) -> list[int]:
        """The checks that reject a row."""
        return [number for number, check in self.checks.items() if check.severity == "error"]

    @property
    def warnings(self) -> list[int]:
        """The checks that keep it."""
        return [number for number, check in self.checks.items() if check.severity != "error"]


def rejection_sql(
    group: CheckGroup, rows: Relation, kept: Sequence[str], was: Mapping[str, str], *, utc: bool, narrow: bool
) -> str:
    """Flag the rows of `rows` that failed a check; `kept` are the hidden columns to pass on.

    `was` is SQL for each converted column's earlier value.
    """
    errors, others = group.errors, group.warnings
    alive = f"{hidden.REJECTED_BY} IS NULL AND " if hidden.REJECTED_BY in kept else ""
    flags: dict[str, str] = {}
    if errors:
        rejected = f"{alive}NOT {none_of(group.bits[number] for number in errors)}"
        bitmasks = map(bitmask_column, range(max(group.bits[number].bitmask for number in errors) + 1))
        texts = {n: as_text(was.get(n, identifier(n)), kind, utc=utc) for n, kind in group.columns.items()}
        texts |= {name: f"coalesce({own}, {texts[name]})" for name, own in group.own_texts.items()}
        kept_values = f"array({', '.join(texts.values()) or 'CAST(NULL AS STRING)'})"
        kept_values = kept_values if narrow else interpreted(kept_values)
        values = (str(group.number), f"array({', '.join(bitmasks)})", kept_values)
        for flag, value in zip(REJECTION_COLUMNS, values, strict=True):
            flags[flag] = f"CASE WHEN {rejected} THEN {value}{f' ELSE {flag}' if flag in kept else ''} END"
        if narrow:
            flags[hidden.VALUES] = in_own_method(flags[hidden.VALUES])
    if others:
        each = (f"IF({none_of([group.bits[number]])}, NULL, '{number}')" for number in others)
        failed = f"concat_ws(',', {', '.join(each)})"
        warned = f"CASE WHEN {alive}NOT {none_of(group.bits[number] for number in others)} THEN {failed} END"
        flags[hidden.WARNED] = (
            f"nullif(concat_ws(',', {hidden.WARNED}, {warned}), '')" if hidden.WARNED in kept else warned
        )
    listed = select_list(
        rows.expressions() | flags, [name for name in kept if name not in flags], more=rows.open
    )
    return f"{listed}\nFROM {rows.sql}"


def failed_checks(groups: Sequence[CheckGroup]) -> str:
    """SQL for the numbers of a rejected row's failed checks, as an array. Use it over `split_clauses`."""

    def of(group: CheckGroup) -> str:
        bitmasks, values = zip(*(group.bits[number] for number in group.errors), strict=True)
        is_set = f"{hidden.FAILED}[array({literals(bitmasks)})[i]] & array({literals(values)})[i] != 0"
        return f"filter(array({literals(group.errors)}), (n, i) -> {is_set})"

    branches = [f"WHEN {group.number} THEN {of(group)}" for group in groups if group.errors]
    return f"CASE {SPLIT_COLUMN} {' '.join(branches)} END" if branches else "array(0)"


def optimizer_barrier(table: str, column: str) -> str:
    """`table` with `column` renamed to `SPLIT_COLUMN`, in a way that Spark's optimiser cannot see through.

    A filter on that column is not pushed down, which would repeat every cast once per rule. And
    Spark derives no constraints from the projections beneath, which takes minutes for a wide table.
    """
    return f"{table} UNPIVOT INCLUDE NULLS ({SPLIT_COLUMN} FOR {SPLIT_COLUMN}_name IN ({column}))"


def split_clauses(rows: Relation, *, rejected: bool) -> str:
    """FROM and WHERE for the rejected rows, or the good ones.

    The last condition is always true, but nondeterministic to Spark. That keeps a later step's filter
    from being merged with this one, where it would run, and could raise, on rejected rows.
    """
    condition = f"{SPLIT_COLUMN} IS {'NOT ' if rejected else ''}NULL AND spark_partition_id() >= 0"
    return f"FROM {optimizer_barrier(rows.sql, hidden.REJECTED_BY)}\nWHERE {condition}"
