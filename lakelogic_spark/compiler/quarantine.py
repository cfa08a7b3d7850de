"""The rejected rows of all gates, as the quarantine table holds them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lakelogic_spark.compiler.checks.groups import Gate
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.masking import REDACTED, masked
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.compiler.scope import Run
from lakelogic_spark.spec.model import Field
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal, literals
from lakelogic_spark.sql.types import STRING, Columns

FORMAT = 1
"""Rises when an earlier release could no longer write to the table, or a later one read it."""

RUN_ID = "_lakelogic_run_id"
CONTRACT = "_lakelogic_contract"
FAILED_RULES = "_lakelogic_failed_rules"
GATE = "_lakelogic_gate"
REPLAY = "_lakelogic_replay"
REPLAY_ID = "_lakelogic_replay_id"
REPLAY_NOTE = "_lakelogic_replay_note"
ROW_ID = "_lakelogic_row_id"
RAW = "_lakelogic_raw"
STATE = "quarantine_state"
REPROCESSED = "quarantine_reprocessed"
OWN_COLUMNS = (
    "_lakelogic_errors", "_lakelogic_categories", FAILED_RULES, "_lakelogic_phase", GATE, ROW_ID, RUN_ID,
    CONTRACT, "_lakelogic_contract_name", "_lakelogic_source", "_lakelogic_processed_at", "_lakelogic_domain",
    "_lakelogic_system", RAW, REPLAY, REPLAY_ID, REPLAY_NOTE, STATE, REPROCESSED,
)  # fmt: skip


@dataclass(frozen=True)
class Origin:
    """Whose rows these are. `name` and the run id identify a batch; `title` is for people.

    `masks` gives a gate's columns to hide. `steps` identifies each step by its number, for replay,
    which also needs the source's `columns` and those that the post steps have `created`.
    """

    name: str
    title: str
    domain: str | None = None
    system: str | None = None
    reasons: bool = True
    hide_lines: bool = False
    masks: Callable[[Gate], Mapping[str, Field]] = lambda gate: {}
    steps: Mapping[int, str] | None = None
    columns: Columns | None = None
    created: tuple[str, ...] = ()


def stored_name(column: str) -> str:
    """A data column keeps its name, unless the quarantine needs that name itself."""
    return f"_lakelogic_data_{column}" if column.lower() in OWN_COLUMNS else column


def quarantine_view(flow: Flow, origin: Origin, run: Run) -> Relation:
    """Call it after the flow's last checkpoint. With no gate that can reject, the view is empty."""
    plan = flow.plan
    gates = [gate for gate in plan.gates if gate.errors]
    checks = list(plan.checks.values())
    masks = {gate.number: origin.masks(gate) for gate in gates}
    names: dict[str, str] = {}
    values: dict[str, dict[int, str]] = {}
    for gate in gates:
        for position, column in enumerate(gate.columns):
            value, field = f"{hidden.VALUES}[{position}]", masks[gate.number].get(column)
            name = names.setdefault(column.lower(), stored_name(column))
            values.setdefault(name, {})[gate.number] = (
                masked(value, STRING, field, run.salt) if field else value
            )

    def by_gate(choices: Mapping[int, str]) -> str:
        if len(choices) == len(gates) and len(set(choices.values())) == 1:
            return choices[gates[0].number]
        branches = " ".join(f"WHEN {number} THEN {sql}" for number, sql in choices.items())
        return f"CASE {hidden.GATE} {branches} END" if choices else "CAST(NULL AS STRING)"

    def per_failure(texts: list[str]) -> str:
        return f"transform({hidden.FAILED}, n -> array({literals(texts or [''])})[n])"

    def for_replay(gate: Gate) -> str:
        applied = [origin.steps[number] for number in gate.applied] if origin.steps else []
        columns = (origin.columns or {}) if gate.name == "read" else gate.columns
        record = {
            "types": {column: str(kind.replacing("void", STRING)) for column, kind in columns.items()},
            "masked": {column: field.masking for column, field in masks[gate.number].items()},
            "applied": applied,
            "created": origin.created if gate.phase == "post" else (),
        }
        return literal(json.dumps(record, ensure_ascii=False))

    reading = [gate.number for gate in gates if gate.name == "read"]
    errors = per_failure([check.message for check in checks])
    for number in reading:
        errors = (
            f"CASE WHEN {hidden.GATE} = {number} THEN array(concat_ws(': "
            f"', 'Unreadable line', {hidden.VALUES}[1])) ELSE {errors} END"
        )
    reasons = {
        "_lakelogic_errors": errors,
        "_lakelogic_categories": per_failure([check.category for check in checks]),
    }
    own = {
        **(reasons if origin.reasons else {}),
        FAILED_RULES: f"array_distinct({per_failure([check.rule for check in checks])})",
        "_lakelogic_phase": by_gate({gate.number: literal(gate.phase) for gate in gates}),
        GATE: by_gate({gate.number: literal(gate.name) for gate in gates}),
        ROW_ID: "uuid()",
        RUN_ID: literal(run.run_id),
        CONTRACT: literal(origin.name),
        "_lakelogic_contract_name": literal(origin.title),
        "_lakelogic_source": f"coalesce({hidden.FILE}, {literal(run.source)})",
        "_lakelogic_processed_at": literal(run.time.replace(microsecond=0)),
        "_lakelogic_domain": f"CAST({literal(origin.domain)} AS STRING)",
        "_lakelogic_system": f"CAST({literal(origin.system)} AS STRING)",
        RAW: by_gate(
            dict.fromkeys(reading, literal(REDACTED) if origin.hide_lines else f"{hidden.VALUES}[0]")
        ),
        REPLAY: by_gate({gate.number: for_replay(gate) for gate in gates}),
        REPLAY_ID: "CAST(NULL AS STRING)",
        REPLAY_NOTE: "CAST(NULL AS STRING)",
        STATE: "'active'",
        REPROCESSED: "FALSE",
    }
    nothing = (
        f"SELECT 0 AS {hidden.GATE}, array(0) AS {hidden.FAILED}, "
        f"array('') AS {hidden.VALUES}, '' AS {hidden.FILE} WHERE FALSE"
    )
    rejected = "\nUNION ALL ".join(f"SELECT * FROM {identifier(view)}" for view in plan.rejected) or nothing
    flow.at("output", "the quarantine", None)
    data = {name: by_gate(choices) for name, choices in values.items()}
    return flow.view(f"{select_list(data | own)}\nFROM ({rejected})")
