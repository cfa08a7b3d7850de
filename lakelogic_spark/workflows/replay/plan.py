"""A contract's plan for quarantined rows, which enter it at the check that rejected them.

Each row's id travels in `hidden.FILE`, ahead of its source, since every view passes that column on.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from lakelogic_spark.compiler import output, quarantine
from lakelogic_spark.compiler.casts.convert import Cast, from_text
from lakelogic_spark.compiler.checks.batch_wide import needs_batch
from lakelogic_spark.compiler.checks.groups import Check, Conversion
from lakelogic_spark.compiler.checks.row_rules import names_in
from lakelogic_spark.compiler.contract import Planner
from lakelogic_spark.compiler.effects import effect_of, fingerprint
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.links import define_links
from lakelogic_spark.compiler.plan import Compiled, RunConstants
from lakelogic_spark.compiler.quarantine import QuarantineOwner, quarantine_view, stored_name
from lakelogic_spark.compiler.relation import Catalog, Relation
from lakelogic_spark.compiler.writes import keys
from lakelogic_spark.compiler.writes.absent import flag_absent
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract, Rule, Step
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.analysis import reads_other_rows
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.scanning import embed
from lakelogic_spark.sql.types import STRING, Columns, find, parse_type

ROW = "_lakelogic_replayed_row"
"""The id of the quarantined row that an output row came from."""

CARRIER = f"concat({quarantine.ROW_ID}, '\\n', coalesce({quarantine.SOURCE}, '')) AS {hidden.FILE}"
_JSON_FILE = r"(?i)\.(nd)?jsonl?(\.\w+)?$|\nkafka://"


class NotReplayable(Exception):
    """Why rows cannot be replayed."""


def row_id(carrier: str) -> str:
    return f"substring_index({carrier}, '\\n', 1)"


@dataclass(frozen=True)
class ReplayRecord:
    """Where some rows left the contract, as `_lakelogic_replay` records it."""

    unparsed: bool
    types: Columns
    masked: Mapping[str, str]
    applied: tuple[str, ...]
    created: frozenset[str]

    @staticmethod
    def parse(record: str | None, *, unparsed: bool) -> ReplayRecord:
        try:
            facts = json.loads(record or "")
            types = {name: parse_type(kind) for name, kind in facts["types"].items()}
            return ReplayRecord(
                unparsed, types, dict(facts["masked"]), tuple(facts["applied"]), frozenset(facts["created"])
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            raise NotReplayable(
                f"{quarantine.REPLAY} was changed, or names a type that text cannot restore"
            ) from None

    def holds(self, stored: Sequence[str]) -> dict[str, str]:
        """Conditions under which one of these rows must stay, each with its reason."""
        absent = [stored_name(name) for name in self.types if not find(stored_name(name), stored)]
        found = {}
        if self.unparsed:
            found[f"{quarantine.RAW} IS NOT NULL"] = (
                f"the line could not be read; fill in its columns and set {quarantine.RAW} to NULL"
            )
        if absent:
            return found | {"TRUE": f"the quarantine table lacks the columns {', '.join(absent)}; add them"}
        for name, masking in self.masked.items():
            is_masked = "TRUE" if masking == "nullify" else f"{identifier(stored_name(name))} IS NOT NULL"
            found[is_masked] = f"'{name}' was masked, so its value is gone; load the row again"
        return found

    def texts(self) -> list[str]:
        """What `resume` takes of each row of the quarantine."""
        columns = (f"CAST({identifier(stored_name(n))} AS STRING) AS {identifier(n)}" for n in self.types)
        return [*columns, CARRIER]


def resume(
    contract: Contract,
    catalog: Catalog,
    texts: Relation,
    entry: ReplayRecord,
    links: Mapping[str, Relation],
    run: RunConstants,
) -> Compiled:
    """The steps and rules that the rows still have to meet. `good` is not yet ready for the target."""
    return _Resumed(contract, Flow(catalog, texts, utc=run.utc), run, entry).build(links)


def finish(contract: Contract, catalog: Catalog, rows: Relation, run: RunConstants) -> Compiled:
    """The good rows of all entries, as the target gets them, and `ROW`."""
    flow = Flow(catalog, rows, utc=run.utc)
    # Without an order, picking by content could pick the older of two runs' rows.
    target = replace(contract.target, pick_one=contract.target.pick_one and bool(contract.target.sequence_by))
    planner = Planner(replace(contract, target=target), flow, replace(run, is_load=True, erased=()))
    scope, lacks = planner.scope(), [name for name in rows.hidden if name == hidden.LACKS]
    flow.plan.absent = tuple(rows.columns) if lacks else ()
    if target.is_keyed:
        keys.one_row_per_key(scope, already_unique=False)
    flow.count_and_split()
    flow.at("output", "the rows", None)
    source = f"substr({hidden.FILE}, instr({hidden.FILE}, '\\n') + 1)"
    parted = flow.rows.expressions({ROW: row_id(hidden.FILE)}) | {hidden.FILE: source}
    flow.query(parted, f"FROM {flow.rows.sql}", carried=[n for n in flow.rows.hidden if n != hidden.FILE])
    output.project_output(scope, planner.effects)
    return _compiled(flow, contract, run)


def _compiled(flow: Flow, contract: Contract, run: RunConstants) -> Compiled:
    good = flow.rows
    return Compiled(
        flow.plan, good, quarantine_view(flow, QuarantineOwner(contract.name, contract.title), run), run
    )


class _Resumed(Planner):
    def __init__(self, contract: Contract, flow: Flow, run: RunConstants, entry: ReplayRecord) -> None:
        super().__init__(contract, flow, run)
        self.entry, count = entry, len(entry.applied)
        self.done, self.ahead = contract.steps[:count], contract.steps[count:]
        self.done_post = [step for step in self.done if step.phase == "post"]
        flow.aliases = contract.aliases
        self.source_names = [name.lower() for name in flow.aliases]

    def build(self, links: Mapping[str, Relation]) -> Compiled:
        flow = self.flow
        self.require_sound_steps()
        self.steps_done = len(self.done)
        self.restore_types()
        self.remove_erased(len(self.done), is_start=True)
        if self.entry.unparsed:
            output.preserve_upstream(self.scope())
        define_links(flow, self.contract.links, links)
        self.require_keys()
        for step in self.done:
            effect = effect_of(step)
            if (on := list(effect.unique_key)) and not effect.keeps_null_keys:
                self.defer(step, on, f"{'__'.join(on)}_required_for_dedup")

        for step in self.ahead:
            if step.phase == "pre":
                self.apply(step)
        every_post, fields, rules = self.post, self.fields, self.rules
        self.post = [step for step in self.ahead if step.phase == "post"]
        created = self.created_by_post_steps() | (self.entry.created if self.done_post else set())
        remaining, self.post = self.post, every_post
        # A repair may break a pre rule, so a row from a later check meets again those that still apply to it.
        self.fields = [field for field in fields if self.is_as_before({field.name})]
        self.rules = [rule for rule in rules if self.is_as_before(names_in(rule))]
        self.check_phase("pre", created)
        self.fields, self.rules = fields, rules
        flow.drop_rejected()

        for step in remaining:
            self.apply(step)
        self.check_phase("post", created)
        scope = replace(self.scope(), run=replace(self.run, omits_nulls=False))
        flag_absent(scope, self.effects, self.filled, f"NOT {hidden.FILE} RLIKE {literal(_JSON_FILE)}")
        flow.count_and_split()
        return _compiled(flow, self.contract, self.run)

    def is_as_before(self, columns: set[str] | frozenset[str]) -> bool:
        return self.effects.untouched(columns, self.done_post)

    def require_sound_steps(self) -> None:
        if tuple(map(fingerprint, self.done)) != self.entry.applied:
            raise NotReplayable(
                "a step that the row has been through was changed, moved or removed; "
                "restore it and add a new step after it, or load the row again"
            )
        for step in self.ahead:
            if needs_batch(step, self.source_names):
                raise NotReplayable(_not_alone(step.label))

    def restore_types(self) -> None:
        """Text back to the types that it had. A repair that does not fit fails as `<column>_type`."""
        scope, conversions = self.scope(), []
        self.flow.at("read", "the quarantined values", None)
        for name, kind in self.entry.types.items():
            if kind == STRING:
                continue
            text, field = identifier(name), self.contract.field(name)
            restored = from_text(text, kind, utc=self.run.utc)
            if field and field.type != kind and self.is_cast_next(name):
                # The value may have been repaired to fit the model's type, and no longer fit its old one.
                usual = scope.cast(name, field.type, field.where, (restored.value, kind))
                direct = from_text(text, field.type, utc=self.run.utc)
                value = f"CASE WHEN {restored.value} IS NULL THEN {direct.value} ELSE {usual.value} END"
                restored, kind = Cast(value, restored.null_is_valid), field.type
            conversions.append(Conversion(name, restored, kind))
        self.flow.add_checks("restored", conversions)

    def is_cast_next(self, column: str) -> bool:
        if self.contract.as_text or any(step.phase == "pre" for step in self.ahead):
            return False
        return not self.ahead or self.is_as_before({column})

    def apply(self, step: Step, flow: Flow | None = None) -> None:
        if not (sql := effect_of(step).query):
            return super().apply(step, flow)
        flow = flow or self.flow
        flow.at(step.phase, step.label, step.where)
        flow.count_and_split()
        # The query is analysed as written first, so that a mistake in it is reported as one.
        written = embed(sql)
        flow.view(f"{flow.bindings([written], whole_query=True)}SELECT * FROM {written}", role="as written")
        try:
            flow.query_keeping_file(sql)
        except SpecError:
            raise NotReplayable(_not_alone(step.label)) from None
        flow.mark_nondeterministic(f"{step.label} is a query")
        if flow is self.flow:
            self.remove_erased(self.contract.steps.index(step) + 1)
        return None

    def checks(self, rules: Sequence[Rule]) -> Callable[[Relation], list[Check]]:
        for rule in rules:
            if rule.kind == "sql" and reads_other_rows(rule.settings["sql"], self.source_names):
                raise NotReplayable(_not_alone(rule.label))
        return super().checks(rules)

    def unknown_fields(self) -> list[Check]:
        return [] if self.done_post else super().unknown_fields()


def _not_alone(label: str) -> str:
    return f"{label} needs the rest of the row's batch; load the batch again"
