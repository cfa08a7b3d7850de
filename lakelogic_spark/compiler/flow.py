"""A chain of views under construction, with what a run must stage, count and quarantine."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lakelogic_spark.compiler.checks import groups as gates
from lakelogic_spark.compiler.checks.failure_bits import Bit, Words, none_of
from lakelogic_spark.compiler.checks.groups import Check, Conversion, Gate
from lakelogic_spark.compiler.relation import Catalog, Part, Relation, View, select_list
from lakelogic_spark.errors import Location, Problem, SpecError
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import FUSED_COLUMNS
from lakelogic_spark.sql.determinism import instability, sees_other_rows, short_circuits
from lakelogic_spark.sql.quoting import all_of, identifier, identifiers, mentions
from lakelogic_spark.sql.types import STRING, Columns, DataType, find

_PASSING = (*gates.MARKS, hidden.WARNED)


@dataclass(frozen=True)
class Count:
    """The ledger counts `view` here: the rows read, or those that came out of `step`."""

    view: str
    step: str | None = None
    phase: str = "pre"


@dataclass(frozen=True)
class Guard:
    """The run fails if `view` has a row. `problem` words that, from the first values of its column."""

    view: str
    problem: Callable[[list[str]], Problem]


@dataclass
class Plan:
    """`staged` maps each view that must be written out before it is used to the reason.

    `ledger` lists counts and gates in the order that rows meet them. `rejected` and `warned` are the
    views that hold marked rows.
    """

    views: list[View] = field(default_factory=list)
    staged: dict[str, str] = field(default_factory=dict)
    ledger: list[Count | Gate] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    warned: list[str] = field(default_factory=list)
    guards: list[Guard] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    @property
    def gates(self) -> list[Gate]:
        return [entry for entry in self.ledger if isinstance(entry, Gate)]

    @property
    def checks(self) -> dict[int, Check]:
        return {number: check for gate in self.gates for number, check in gate.checks.items()}


class Flow:
    """Builds a `Plan`, one view at a time. `rows` is the newest link of the chain.

    `names` are the relations that user SQL may name besides `source`, for which `aliases` also stand.
    """

    def __init__(self, catalog: Catalog, source: Relation, *, utc: bool = True) -> None:
        self.catalog, self.rows, self.utc = catalog, source, utc
        self.plan, self._prefix = Plan(), catalog.prefix
        self.names: dict[str, Relation] = {}
        self.aliases: tuple[str, ...] = ("source",)
        self.applied: tuple[int, ...] = ()
        self.phase, self.label = "read", "the source"
        self.location: Location | None = None
        self._uncounted: tuple[int, Count] | None = (0, Count(source.view))
        self._parted = 0

    def at(self, phase: str, label: str, location: Location | None) -> None:
        """Say which part of the YAML the next views come from."""
        self.phase, self.label, self.location = phase, label, location

    def trial(self) -> Flow:
        """A flow from the same rows whose views belong to no plan, to learn what steps would give."""
        trial = Flow(self.catalog, self.rows, utc=self.utc)
        trial.names, trial.aliases, trial._prefix = self.names, self.aliases, f"{self._prefix}trial_"
        return trial

    def view(
        self,
        sql: str,
        guess: Columns | None = None,
        *,
        role: str = "",
        parts: Sequence[Part] = (),
        like: Relation | None = None,
    ) -> Relation:
        """Define a view beside the chain, as stable as `like` (by default, as `rows`).

        Offline its columns are `guess`, and with no guess they are unknown.
        """
        slug = re.sub(
            r"[^a-z0-9]+", "_", re.sub(r"^(the|step \d+) ", "", f"{self.label} {role}").lower()
        ).strip("_")
        name = f"{self._prefix}{len(self.plan.views) + 1:02}_{self.phase}_{slug[:40]}"
        view = View(name, sql, self.phase, self.label, self.location, tuple(parts))
        self.plan.views.append(view)
        like, found = like or self.rows, self.catalog.define(view)
        columns = found if found is not None else guess or {}
        relation = Relation(
            name,
            {name: kind for name, kind in columns.items() if not hidden.is_hidden(name)},
            tuple(filter(hidden.is_hidden, columns)),
            like.unstable,
            found is None and (guess is None or like.open),
        )
        return self.storable(relation)

    def storable(self, rows: Relation) -> Relation:
        """`rows` with its untyped NULLs as text, since no table can hold those."""
        untyped = {name: kind for name, kind in rows.columns.items() if kind.contains("void")}
        if not untyped:
            return rows
        typed = {
            name: f"CAST({identifier(name)} AS {kind.replacing('void', STRING).sql})"
            for name, kind in untyped.items()
        }
        return self.view(
            f"{select_list(rows.expressions(typed), rows.hidden)}\nFROM {rows.sql}", role="nulls", like=rows
        )

    def query(
        self,
        expressions: Mapping[str, str],
        clauses: str,
        *,
        carried: Iterable[str] | None = None,
        types: Mapping[str, DataType] | None = None,
        closed: bool = False,
        user_sql: Iterable[str] = (),
        role: str = "",
        parts: Sequence[Part] = (),
    ) -> None:
        """Extend the chain by `SELECT expressions clauses`.

        `carried` are the hidden columns to keep, all by default. `closed` says that `expressions`
        lists every column even offline, where `types` are all that is known of the new ones.
        """
        rows, written = self.rows, list(user_sql)
        carried = rows.hidden if carried is None else tuple(carried)
        seen: set[str] = set()
        for name in expressions:
            if name.lower() in seen:
                raise SpecError(
                    f"{self.label} gives two columns named '{name}'", self.location, "Rename or drop one."
                )
            seen.add(name.lower())
        guess = {
            name: rows.columns.get(name, STRING) if sql == identifier(name) else STRING
            for name, sql in expressions.items()
        }
        guess |= {find(name, guess) or name: kind for name, kind in (types or {}).items()}
        sql = (
            f"{self.bindings(written)}{select_list(expressions, carried, more=rows.open and not closed)}\n"
            f"{clauses}"
        )
        like = replace(rows, open=False) if closed else rows
        self.rows = self.view(sql, guess | dict.fromkeys(carried, STRING), role=role, parts=parts, like=like)
        for reason in filter(None, map(instability, written)):
            self.unsettle(f"{'a rule' if role == 'checked' else self.label} {reason}")

    def assign(self, changes: Mapping[str, str], types: Mapping[str, DataType] | None = None) -> None:
        """Add or replace columns, by expressions that cannot raise."""
        self.query(self.rows.expressions(changes), f"FROM {self.rows.sql}", types=types)

    def bindings(self, user_sql: Iterable[str], *, whole_query: bool = False) -> str:
        """A WITH clause that defines the names which this SQL may use as tables."""
        used = {name for sql in user_sql if whole_query or sees_other_rows(sql) for name in mentions(sql)}
        bound = [
            f"{identifier(name)} "
            f"AS (SELECT {'*' if rows.open else identifiers(rows.columns)} FROM {rows.sql})"
            for name, rows in (self.names | dict.fromkeys(self.aliases, self.rows)).items()
            if name.lower() in used
        ]
        return f"WITH {', '.join(bound)}\n" if bound else ""

    def alias(self, user_sql: Iterable[str]) -> str:
        """The name by which this SQL qualifies our columns."""
        used = {name for sql in user_sql for name in mentions(sql)}
        return identifier(next((name for name in self.aliases if name.lower() in used), "source"))

    def unsettle(self, reason: str) -> None:
        self.rows = replace(self.rows, unstable=self.rows.unstable or reason)

    def stable(self, rows: Relation) -> Relation:
        """`rows`, such that every query of it sees the same ones."""
        if rows.unstable:
            self.plan.staged[rows.view] = rows.unstable
        return replace(rows, unstable="")

    def recount(self, step: str) -> None:
        """Note that the views since the last `checkpoint` may have changed the number of rows."""
        self._uncounted = (len(self.plan.ledger), Count(self.rows.view, step, self.phase))

    def settle(self) -> Relation:
        """The rows with no rejected ones among them, for SQL that must not see those."""
        return self.checkpoint() if set(self.rows.hidden) & set(_PASSING) else self.rows

    def checkpoint(self) -> Relation:
        """Count the rows and set the rejected ones aside. Call it before changing the number of rows."""
        rows, marked = self.rows, set(self.rows.hidden) & set(_PASSING)
        if not marked and not self._uncounted:
            return rows
        self.rows = self.stable(rows)
        if self._uncounted:
            position, count = self._uncounted
            self.plan.ledger.insert(position, replace(count, view=rows.view) if rows.unstable else count)
            self._uncounted = None
        if hidden.WARNED in marked:
            self.plan.warned.append(rows.view)
        clauses = f"FROM {rows.sql}"
        if hidden.GATE in marked:
            file = hidden.FILE if hidden.FILE in rows.hidden else f"CAST(NULL AS STRING) AS {hidden.FILE}"
            failed, self._parted = gates.failed_checks(self.plan.gates[self._parted :]), len(self.plan.gates)
            marks = f"{gates.VERDICT} AS {hidden.GATE}, {failed} AS {hidden.FAILED}, {hidden.VALUES}, {file}"
            rejected = self.view(f"SELECT {marks}\n{gates.fenced(rows, rejected=True)}", role="bad")
            self.plan.rejected.append(rejected.view)
            clauses = gates.fenced(rows, rejected=False)
        if marked:
            self.query(
                rows.expressions(), clauses, carried=[n for n in rows.hidden if n not in marked], role="good"
            )
        return self.rows

    def reject_unparsed(self) -> None:
        """The gate for the lines that a reader could not parse."""
        rows = self.rows
        if hidden.RAW not in rows.hidden:
            return
        number, check = len(self.plan.gates), len(self.plan.checks)
        values = (str(number), "array(1)", f"array({hidden.RAW}, {hidden.CAUSE})")
        marks = {
            m: f"CASE WHEN {hidden.RAW} IS NOT NULL THEN {v} END"
            for m, v in zip(gates.MARKS, values, strict=True)
        }
        kept = [name for name in rows.hidden if name not in (hidden.RAW, hidden.CAUSE)]
        self.query(rows.expressions() | marks, f"FROM {rows.sql}", carried=kept, role="lines")
        parsed = Check("line_parsed", "TRUE", "Unreadable line")
        self.plan.ledger.append(Gate(number, "read", "pre", {}, {check: parsed}, bits={check: Bit(0, 1)}))

    def judge(
        self,
        name: str,
        conversions: Sequence[Conversion] = (),
        checks: Sequence[Check] | Callable[[Relation], Sequence[Check]] = (),
        *,
        first: Sequence[Check] = (),
    ) -> None:
        """Add a gate: convert, then evaluate `checks`, which may be built from the converted rows.

        `first` are checks whose failures are listed before the conversions'.
        """
        before, start = self.rows, len(self.plan.checks)
        narrow = len(before.columns) + len(conversions) < FUSED_COLUMNS
        words = Words(narrow=narrow)
        was = {c.column: gates.original(n) for n, c in enumerate(conversions) if c.column in before.columns}
        own = [words.conversion(c.cast, gates.converted(n)) for n, c in enumerate(conversions)]
        converted = {c.column.lower(): bits for c, bits in zip(conversions, own, strict=True)}
        if conversions:
            values = gates.converted_values(conversions, narrow=narrow)
            changes = {c.column: gates.converted(n) for n, c in enumerate(conversions)}
            types = {
                c.column: replace(c.type, precision=0) if c.type.kind == "string" else c.type
                for c in conversions
            }
            self.query(
                before.expressions(changes)
                | {name: identifier(column) for column, name in was.items()}
                | words.take(),
                f"FROM (SELECT *,\n  {values}\nFROM {before.sql})",
                types=types,
                role="typed",
            )
        rest = checks(self.rows) if callable(checks) else checks
        bits = self._evaluate([*first, *rest], converted, words) if first or rest else []
        bits[len(first) : len(first)] = itertools.chain(*own)
        listed = [*first, *(check for conversion in conversions for check in conversion.checks()), *rest]
        gate = Gate(
            len(self.plan.gates),
            name,
            self.phase,
            before.columns,
            dict(enumerate(listed, start)),
            self.applied,
            dict(enumerate(bits, start)),
        )
        if not listed:
            self.rows = replace(self.rows, hidden=before.hidden)
            return
        self.plan.ledger.append(gate)
        marks = {*(gates.MARKS if gate.errors else ()), *([hidden.WARNED] if gate.warnings else ())}
        sql = gates.judged_sql(gate, self.rows, before.hidden, was, utc=self.utc, narrow=narrow)
        self.rows = self.view(
            sql, self.rows.columns | dict.fromkeys([*before.hidden, *sorted(marks)], STRING), role="judged"
        )

    def _evaluate(
        self, checks: Sequence[Check], converted: Mapping[str, list[Bit]], words: Words
    ) -> list[Bit]:
        """One projection for all checks."""
        rows, written = self.rows, [check.user_sql for check in checks if check.user_sql]
        alias, alive = self.alias(written), [f"{hidden.GATE} IS NULL"] if hidden.GATE in rows.hidden else []
        source = f"FROM {rows.sql} AS {alias}"
        bits, parts = [], []
        for check in checks:
            needed = [bit for need in sorted(check.needs) for bit in converted.get(need, ())]
            applies = [*alive, *([none_of(needed)] if needed else [])]
            passes = f"IF({all_of(applies)}, {check.passes}, TRUE)" if applies else check.passes
            # Outside a branch, Spark may evaluate a repeated operand ahead of the AND or OR that guards it.
            exposed = not applies and short_circuits(check.user_sql)
            repeatable = not exposed and not instability(check.user_sql or check.passes)
            bits.append(words.check(passes, repeatable=repeatable))
            alone = f"{self.bindings([check.user_sql])}SELECT {passes} {source} {check.join}"
            parts.append(Part(f"rule '{check.rule}'", check.location, alone))
        joins = [check.join for check in checks if check.join]
        if joins:
            shielded = gates.opaque(
                f"(SELECT *, 0 AS {hidden.PREFIX}zero FROM {rows.sql})", f"{hidden.PREFIX}zero"
            )
            source = f"FROM (SELECT * FROM {shielded}) AS {alias}"
        self.query(
            rows.expressions() | words.take(),
            "\n".join([source, *joins]),
            user_sql=written,
            role="checked",
            parts=parts,
        )
        return bits
