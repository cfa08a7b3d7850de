"""The rejected rows of all check groups, as the quarantine table holds them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lakelogic_spark.compiler.checks.groups import CheckGroup
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.masking import REDACTED, masked
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.spec.contract import Field
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal, literals
from lakelogic_spark.sql.types import STRING, Columns

FORMAT = 1
"""Rises when an earlier release could no longer write to the table, or a later one read it."""

RUN_ID = "_lakelogic_run_id"
CONTRACT = "_lakelogic_contract"
FAILED_RULES = "_lakelogic_failed_rules"
CHECK_GROUP = "_lakelogic_gate"
REPLAY = "_lakelogic_replay"
REPLAY_ID = "_lakelogic_replay_id"
REPLAY_NOTE = "_lakelogic_replay_note"
ROW_ID = "_lakelogic_row_id"
RAW = "_lakelogic_raw"
SOURCE = "_lakelogic_source"
STATE = "quarantine_state"
REPROCESSED = "quarantine_reprocessed"
OWN_COLUMNS = (
    "_lakelogic_errors", "_lakelogic_categories", FAILED_RULES, "_lakelogic_phase", CHECK_GROUP, ROW_ID,
    RUN_ID, CONTRACT, "_lakelogic_contract_name", SOURCE, "_lakelogic_processed_at",
    "_lakelogic_domain", "_lakelogic_system", RAW, REPLAY, REPLAY_ID, REPLAY_NOTE, STATE, REPROCESSED,
)  # fmt: skip


@dataclass(frozen=True)
class QuarantineOwner:
    """The contract or migration that quarantined rows belong to.

    `name` and the run id identify a batch; `title` is for people.
    `masks` gives a group's columns to hide. `steps` identifies each step by its number, for replay,
    which also needs the source's `columns` and those that the post steps have `created`.
    """

    name: str
    title: str
    domain: str | None = None
    system: str | None = None
    reasons: bool = True
    hide_lines: bool = False
    masks: Callable[[CheckGroup], Mapping[str, Field]] = lambda group: {}
    steps: Mapping[int, str] | None = None
    columns: Columns | None = None
    created: tuple[str, ...] = ()


def stored_name(column: str) -> str:
    """A data column keeps its name, unless the quarantine needs that name itself."""
    return f"_lakelogic_data_{column}" if column.lower() in OWN_COLUMNS else column


def quarantine_view(flow: Flow, owner: QuarantineOwner, run: RunConstants) -> Relation:
    """Define the view of all rejected rows, after the flow's last split. It is empty if none can be."""
    plan = flow.plan
    groups = [group for group in plan.groups if group.errors]
    checks = list(plan.checks.values())
    masks = {group.number: owner.masks(group) for group in groups}
    names: dict[str, str] = {}
    values: dict[str, dict[int, str]] = {}
    for group in groups:
        for position, column in enumerate(group.columns):
            value, field = f"{hidden.VALUES}[{position}]", masks[group.number].get(column)
            name = names.setdefault(column.lower(), stored_name(column))
            if group.name == "read" and owner.hide_lines:
                value, field = literal(REDACTED), None
            values.setdefault(name, {})[group.number] = (
                masked(value, STRING, field, run.salt) if field else value
            )

    def by_group(choices: Mapping[int, str]) -> str:
        if len(choices) == len(groups) and len(set(choices.values())) == 1:
            return choices[groups[0].number]
        branches = " ".join(f"WHEN {number} THEN {sql}" for number, sql in choices.items())
        return f"CASE {hidden.REJECTED_BY} {branches} END" if choices else "CAST(NULL AS STRING)"

    def per_failure(texts: list[str]) -> str:
        return f"transform({hidden.FAILED}, n -> array({literals(texts or [''])})[n])"

    def for_replay(group: CheckGroup) -> str:
        applied = [owner.steps[number] for number in group.applied] if owner.steps else []
        columns = (owner.columns or {}) if group.name == "read" else group.columns
        record = {
            "types": {column: str(kind.replacing("void", STRING)) for column, kind in columns.items()},
            "masked": {column: field.masking for column, field in masks[group.number].items()},
            "applied": applied,
            "created": owner.created if group.phase == "post" else (),
        }
        return literal(json.dumps(record, ensure_ascii=False))

    # The line and the cause follow the group's columns.
    reading = {group.number: len(group.columns) for group in groups if group.name == "read"}
    errors = per_failure([check.message for check in checks])
    for number, line in reading.items():
        errors = (
            f"CASE WHEN {hidden.REJECTED_BY} = {number} THEN array(concat_ws(': "
            f"', 'Unreadable line', {hidden.VALUES}[{line + 1}])) ELSE {errors} END"
        )
    reasons = {
        "_lakelogic_errors": errors,
        "_lakelogic_categories": per_failure([check.category for check in checks]),
    }
    own = {
        **(reasons if owner.reasons else {}),
        FAILED_RULES: f"array_distinct({per_failure([check.rule for check in checks])})",
        "_lakelogic_phase": by_group({group.number: literal(group.phase) for group in groups}),
        CHECK_GROUP: by_group({group.number: literal(group.name) for group in groups}),
        ROW_ID: "uuid()",
        RUN_ID: literal(run.run_id),
        CONTRACT: literal(owner.name),
        "_lakelogic_contract_name": literal(owner.title),
        SOURCE: f"coalesce({hidden.FILE}, {literal(run.source)})",
        "_lakelogic_processed_at": literal(run.time.replace(microsecond=0)),
        "_lakelogic_domain": f"CAST({literal(owner.domain)} AS STRING)",
        "_lakelogic_system": f"CAST({literal(owner.system)} AS STRING)",
        RAW: by_group(
            {
                n: literal(REDACTED) if owner.hide_lines else f"{hidden.VALUES}[{at}]"
                for n, at in reading.items()
            }
        ),
        REPLAY: by_group({group.number: for_replay(group) for group in groups}),
        REPLAY_ID: "CAST(NULL AS STRING)",
        REPLAY_NOTE: "CAST(NULL AS STRING)",
        STATE: "'active'",
        REPROCESSED: "FALSE",
    }
    nothing = (
        f"SELECT 0 AS {hidden.REJECTED_BY}, array(0) AS {hidden.FAILED}, "
        f"array('') AS {hidden.VALUES}, '' AS {hidden.FILE} WHERE FALSE"
    )
    rejected = "\nUNION ALL ".join(f"SELECT * FROM {identifier(view)}" for view in plan.rejected) or nothing
    flow.at("output", "the quarantine", None)
    data = {name: by_group(choices) for name, choices in values.items()}
    return flow.view(f"{select_list(data | own)}\nFROM ({rejected})")
