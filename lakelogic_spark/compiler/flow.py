"""A chain of views under construction, with what a run must stage, count and quarantine."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from lakelogic_spark.compiler.checks import groups
from lakelogic_spark.compiler.checks.converting import Converting, lay_out
from lakelogic_spark.compiler.checks.failure_bits import Bit, FailureBits, none_of
from lakelogic_spark.compiler.checks.groups import Check, CheckGroup, Conversion
from lakelogic_spark.compiler.plan import Count, Plan
from lakelogic_spark.compiler.relation import Catalog, Fragment, Relation, View, select_list
from lakelogic_spark.errors import FilePosition, SpecError, warning
from lakelogic_spark.spec import topic
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import FUSED_COLUMNS
from lakelogic_spark.sql.determinism import nondeterminism, sees_other_rows, short_circuits
from lakelogic_spark.sql.quoting import all_of, identifier, literal
from lakelogic_spark.sql.scanning import code, embed, mentions
from lakelogic_spark.sql.types import STRING, Columns, DataType, find

_PASSING = (*groups.REJECTION_COLUMNS, hidden.WARNED)
_KEPT = hidden.PREFIX + "kept"

LINE_PARSED = "line_parsed"
"""The rule that a line fails if its reader could not parse it."""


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
        self.where: FilePosition | None = None
        self._uncounted: tuple[int, Count] | None = (0, Count(source.view))
        self._parted = 0
        self._layouts: dict[str, Converting] = {}
        """Of the views that also hold converted columns in arrays, which are cheaper to split and stage."""
        self.is_staged = False
        """Whether `rows` come from staging, and no longer from the source."""
        self.splits: list[tuple[Relation, tuple[int, ...]]] = []
        """Since the last count: the rows before each split, and the steps that they had been through."""
        self.keeps_rejected: Callable[[], str | None] = lambda: None
        """A condition on the rejected rows, if some are to be removed rather than quarantined."""

    def at(self, phase: str, label: str, where: FilePosition | None) -> None:
        """Say which part of the YAML the next views come from."""
        self.phase, self.label, self.where = phase, label, where

    def warn(self, message: str, where: FilePosition | None, hint: str) -> None:
        self.plan.warnings.append(warning(message, where, hint))

    def probe(self) -> Flow:
        """A flow from the same rows whose views belong to no plan, to learn what steps would give."""
        probe = Flow(self.catalog, self.rows, utc=self.utc)
        probe.names, probe.aliases, probe._prefix = self.names, self.aliases, f"{self._prefix}probe_"
        return probe

    def view(
        self,
        sql: str,
        guess: Columns | None = None,
        *,
        role: str = "",
        parts: Sequence[Fragment] = (),
        like: Relation | None = None,
    ) -> Relation:
        """Define a view beside the chain, as deterministic as `like` (by default, as `rows`).

        Offline its columns are `guess`, and with no guess they are unknown.
        """
        slug = re.sub(
            r"[^a-z0-9]+", "_", re.sub(r"^(the|step \d+) ", "", f"{self.label} {role}").lower()
        ).strip("_")
        name = f"{self._prefix}{len(self.plan.views) + 1:02}_{self.phase}_{slug[:40]}"
        view = View(name, sql, self.phase, self.label, self.where, tuple(parts))
        self.plan.views.append(view)
        like, found = like or self.rows, self.catalog.define(view)
        columns = found if found is not None else guess or {}
        data = {column: kind for column, kind in columns.items() if not hidden.is_hidden(column)}
        is_open = found is None and (guess is None or like.open)
        relation = Relation(
            name, data, tuple(filter(hidden.is_hidden, columns)), like.staging_reason, is_open
        )
        return self.cast_void_to_string(relation)

    def cast_void_to_string(self, rows: Relation) -> Relation:
        """Return `rows` with its untyped NULLs as text, since no table can hold those."""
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
        parts: Sequence[Fragment] = (),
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
                message = f"{self.label} gives two columns named '{name}'"
                raise SpecError(message, self.where, "Rename or drop one.")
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
        for reason in filter(None, map(nondeterminism, written)):
            self.mark_nondeterministic(f"{'a rule' if role == 'checked' else self.label} {reason}")

    def assign(self, changes: Mapping[str, str], types: Mapping[str, DataType] | None = None) -> None:
        """Add or replace columns, by expressions that cannot raise."""
        self.query(self.rows.expressions(changes), f"FROM {self.rows.sql}", types=types)

    def bindings(self, user_sql: Iterable[str], *, whole_query: bool = False) -> str:
        """A WITH clause that defines the names which this SQL may use as tables."""
        used = {name for sql in user_sql if whole_query or sees_other_rows(sql) for name in mentions(sql)}
        tables = self.names | dict.fromkeys(self.aliases, self.rows)
        bound = [f"{identifier(n)} AS ({rows.data_query})" for n, rows in tables.items() if n.lower() in used]
        return f"WITH {', '.join(bound)}\n" if bound else ""

    def alias(self, user_sql: Iterable[str]) -> str:
        """The name by which this SQL qualifies our columns."""
        used = {name for sql in user_sql for name in mentions(sql)}
        return identifier(next((name for name in self.aliases if name.lower() in used), "source"))

    def mark_nondeterministic(self, reason: str) -> None:
        """Note that two queries of the rows could differ, or would repeat costly work."""
        self.rows = replace(self.rows, staging_reason=self.rows.staging_reason or reason)

    def require_staging(self, rows: Relation) -> Relation:
        """Have the run stage `rows`, unless every query of them already sees the same ones."""
        if rows.staging_reason:
            self.plan.staged[rows.view] = rows.staging_reason
            self.is_staged |= rows.view == self.rows.view
        return replace(rows, staging_reason="")

    def count_after(self, step: str) -> None:
        """Note that the views since the last `count_and_split` may have changed the number of rows."""
        self._uncounted = (len(self.plan.counts), Count(self.rows.view, step, self.phase))
        self.splits = []

    def drop_rejected(self) -> Relation:
        """Split off the rejected rows, if there can be any, for SQL that must not see those."""
        return self.count_and_split() if set(self.rows.hidden) & set(_PASSING) else self.rows

    def count_and_split(self) -> Relation:
        """Count the rows and split off the rejected ones. Call it before changing the number of rows."""
        rows, flagged = self.rows, set(self.rows.hidden) & set(_PASSING)
        if not flagged and not self._uncounted:
            return rows
        whole, layout = rows, self._layouts.get(rows.view)
        if layout:
            self.rows = rows = self._packed(rows, layout)
        self.rows = self.require_staging(rows)
        if self._uncounted:
            position, count = self._uncounted
            self.plan.counts.insert(
                position, replace(count, view=rows.view) if rows.staging_reason else count
            )
            self._uncounted = None
        if hidden.WARNED in flagged:
            self.plan.warned.append(rows.view)
        clauses, kept = f"FROM {rows.sql}", None
        if hidden.REJECTED_BY in flagged:
            file = hidden.FILE if hidden.FILE in rows.hidden else f"CAST(NULL AS STRING) AS {hidden.FILE}"
            failed, self._parted = (
                groups.failed_checks(self.plan.groups[self._parted :]),
                len(self.plan.groups),
            )
            number = f"{groups.SPLIT_COLUMN} AS {hidden.REJECTED_BY}"
            flags = f"{number}, {failed} AS {hidden.FAILED}, {hidden.VALUES}, {file}"
            query = f"SELECT {flags}\n{groups.split_clauses(rows, rejected=True)}"
            kept = self.keeps_rejected()
            rejected = self.view(f"{query} AND {kept}" if kept else query, role="bad")
            self.plan.rejected[rejected.view] = rows.view
            self.splits.append((whole, self.applied))
            clauses = groups.split_clauses(rows, rejected=False)
        if flagged:
            values, carried = layout.packed if layout else {}, [n for n in whole.hidden if n not in flagged]
            types = {name: whole.columns[name] for name in values}
            self.query(whole.expressions(values), clauses, carried=carried, types=types, role="good")
        if kept:
            self.plan.counts.append(Count(self.rows.view, "erase", self.phase))
            self.splits = []
        return self.rows

    def _packed(self, rows: Relation, layout: Converting) -> Relation:
        """`rows` without the columns that its arrays hold."""
        others = {name: identifier(name) for name in rows.columns if name not in layout.packed}
        listed = select_list(others, [*rows.hidden, *layout.arrays], more=rows.open)
        packed = self.view(f"{listed}\nFROM {rows.sql}", role="packed")
        if len(others) <= len(layout.packed):
            self.plan.worth_staging[packed.view] = (
                f"{len(layout.packed):,} columns of text are cast only once"
            )
        return packed

    def reject_unparsed(self) -> None:
        """Add the check group for the lines that a reader could not parse."""
        rows = self.rows
        if hidden.RAW not in rows.hidden:
            return
        number, check = len(self.plan.groups), len(self.plan.checks)
        columns = {topic.KEY: STRING} if hidden.MESSAGE_KEY in rows.hidden else {}
        line = (*[hidden.MESSAGE_KEY] * len(columns), hidden.RAW, hidden.CAUSE)
        values = (str(number), "array(1)", f"array({', '.join(line)})")
        flags = {
            m: f"CASE WHEN {hidden.RAW} IS NOT NULL THEN {v} END"
            for m, v in zip(groups.REJECTION_COLUMNS, values, strict=True)
        }
        kept = [name for name in rows.hidden if name not in line]
        self.query(rows.expressions() | flags, f"FROM {rows.sql}", carried=kept, role="lines")
        parsed = Check(LINE_PARSED, "TRUE", "Unreadable line")
        self.plan.counts.append(
            CheckGroup(number, "read", "pre", columns, {check: parsed}, bits={check: Bit(0, 1)})
        )

    def reject_odd(self, columns: Mapping[str, str]) -> None:
        """Add the check group for a database's odd values. `columns` maps names here to those in `ODD`."""
        texts = {name: f"try_element_at({hidden.ODD}, {literal(key)})" for name, key in columns.items()}
        checks = [
            Check(
                f"{n}_type", f"{text} IS NULL", f"Type Mismatch: {n} cannot be cast to {self.rows.type_of(n)}"
            )
            for n, text in texts.items()
        ]
        self.add_checks("database", checks=checks, own_texts=texts)
        self.rows = replace(self.rows, hidden=tuple(name for name in self.rows.hidden if name != hidden.ODD))

    def query_keeping_file(self, sql: str) -> None:
        """Extend the chain by a user's query that takes each row alone, and pass `hidden.FILE` through it.

        Spark refuses that if the query aggregates without GROUP BY, which its text cannot tell.
        """
        rows, first_item = self.rows, code(sql)[1].start
        query = embed(f"{sql[:first_item]} {hidden.FILE} AS {_KEPT}, {sql[first_item:]}")
        self.rows = replace(rows, columns=rows.columns | {hidden.FILE: STRING})
        try:
            self.rows = self.view(f"{self.bindings([query], whole_query=True)}SELECT * FROM {query}")
        except SpecError:
            self.rows = rows
            self.plan.views.pop()
            raise
        self.query(self.rows.expressions() | {hidden.FILE: _KEPT}, f"FROM {self.rows.sql}", carried=())

    def add_checks(
        self,
        name: str,
        conversions: Sequence[Conversion] = (),
        checks: Sequence[Check] | Callable[[Relation], Sequence[Check]] = (),
        *,
        first: Sequence[Check] = (),
        own_texts: Mapping[str, str] | None = None,
    ) -> None:
        """Add a check group: convert, then evaluate `checks`, which may be built from the converted rows.

        `first` are checks whose failures are listed before the conversions'.
        """
        before, start = self.rows, len(self.plan.checks)
        narrow = len(before.columns) + len(conversions) < FUSED_COLUMNS
        bitmasks = FailureBits(narrow=narrow)
        layout = lay_out(conversions, before, len(self.plan.views), narrow=narrow)
        placed = {n: bitmasks.conversion(conversions[n].cast, *sql) for n, sql in layout.faults.items()}
        own = [placed[n] for n in range(len(conversions))]
        # In a bitmask of their own, so that counting them needs none of the casts.
        columns, notes = (
            bitmasks.take(),
            [check for conversion in conversions for check in conversion.notes()],
        )
        noted = [bitmasks.check(check.passes, repeatable=True) for check in notes]
        converted = {c.column.lower(): bits for c, bits in zip(conversions, own, strict=True)}
        if conversions:
            changes = {c.column: layout.values[n] for n, c in enumerate(conversions)}
            types = {
                c.column: replace(c.type, precision=0) if c.type.kind == "string" else c.type
                for c in conversions
            }
            expressions = before.expressions(changes) | layout.carried | columns | bitmasks.take()
            self.query(expressions, f"FROM {layout.table}", types=types, role="typed")
        rest = checks(self.rows) if callable(checks) else checks
        bits = self._evaluate([*first, *rest], converted, bitmasks) if first or rest else []
        bits[len(first) : len(first)] = itertools.chain(*own)
        listed = [
            *first,
            *(check for conversion in conversions for check in conversion.checks()),
            *rest,
            *notes,
        ]
        numbered, bit_of = dict(enumerate(listed, start)), dict(enumerate([*bits, *noted], start))
        number = len(self.plan.groups)
        group = CheckGroup(
            number, name, self.phase, before.columns, numbered, self.applied, bit_of, own_texts or {}
        )
        if not listed:
            self.rows = replace(self.rows, hidden=before.hidden)
            return
        self.plan.counts.append(group)
        flags = {
            *(groups.REJECTION_COLUMNS if group.errors else ()),
            *([hidden.WARNED] if group.warnings else ()),
        }
        kept = [*before.hidden, *layout.arrays]
        sql = groups.rejection_sql(group, self.rows, kept, layout.was, utc=self.utc, narrow=narrow)
        rows = self.view(
            sql, self.rows.columns | dict.fromkeys([*before.hidden, *sorted(flags)], STRING), role="judged"
        )
        self.rows = replace(rows, hidden=tuple(name for name in rows.hidden if name not in layout.arrays))
        if layout.arrays:
            self._layouts[rows.view] = layout

    def _evaluate(
        self, checks: Sequence[Check], converted: Mapping[str, list[Bit]], bitmasks: FailureBits
    ) -> list[Bit]:
        """One projection for all checks."""
        rows, written = self.rows, [check.user_sql for check in checks if check.user_sql]
        alias, alive = (
            self.alias(written),
            [f"{hidden.REJECTED_BY} IS NULL"] if hidden.REJECTED_BY in rows.hidden else [],
        )
        source = f"FROM {rows.sql} AS {alias}"
        bits, parts = [], []
        for check in checks:
            needed = [bit for need in sorted(check.needs) for bit in converted.get(need, ())]
            applies = [*alive, *([none_of(needed)] if needed else [])]
            passes = f"IF({all_of(applies)}, {check.passes}, TRUE)" if applies else check.passes
            # Outside a branch, Spark may evaluate a repeated operand ahead of the AND or OR that guards it.
            exposed = not applies and short_circuits(check.user_sql)
            repeatable = not exposed and not nondeterminism(check.user_sql or check.passes)
            bits.append(bitmasks.check(passes, repeatable=repeatable))
            alone = f"{self.bindings([check.user_sql])}SELECT {passes} {source} {check.join}"
            parts.append(Fragment(f"rule '{check.rule}'", check.where, alone))
        joins = [check.join for check in checks if check.join]
        if joins:
            shielded = groups.optimizer_barrier(
                f"(SELECT *, 0 AS {hidden.PREFIX}zero FROM {rows.sql})", f"{hidden.PREFIX}zero"
            )
            source = f"FROM (SELECT * FROM {shielded}) AS {alias}"
        expressions = rows.expressions() | bitmasks.take()
        self.query(expressions, "\n".join([source, *joins]), user_sql=written, role="checked", parts=parts)
        return bits
