"""The key that a quarantined row would have had in the target."""

import json
from dataclasses import dataclass

from lakelogic_spark.compiler.casts.convert import NoCast, cast, from_text
from lakelogic_spark.compiler.effects import Effects, effect_of
from lakelogic_spark.compiler.masking import masked
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.quarantine import stored_name
from lakelogic_spark.spec.contract import Contract, Step
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import trimmed
from lakelogic_spark.sql.types import STRING, Columns, DataType, find, parse_type

_IN_PLACE = ("cast", "trim", "lower", "upper")


class KeyUnknown(Exception):
    """Why a quarantined row's key cannot be told."""


@dataclass(frozen=True)
class QuarantinedKey:
    """SQL over the quarantine for each key column.

    Unless `is_certain`, a value was hashed in a spelling that may not be the target's.
    """

    values: dict[str, str]
    is_certain: bool


def quarantined_key(contract: Contract, record: str, columns: Columns, run: RunConstants) -> QuarantinedKey:
    """For the rows whose `_lakelogic_replay` is `record`. `columns` are the target's."""
    facts, values, is_certain = json.loads(record), {}, True
    ahead = contract.steps[len(facts["applied"]) :]
    for key in contract.target.key:
        name = find(_earlier_name(key, ahead), facts["types"])
        if not name:
            raise KeyUnknown(f"had no column for '{key}'")
        text, field = identifier(stored_name(name)), contract.field(key)
        try:
            kind = parse_type(facts["types"][name])
            restored = text if kind == STRING else from_text(text, kind, utc=run.utc).value
            value, final = _finished(contract, name, (restored, kind), ahead, run)
            if name in facts["masked"]:
                if not field or field.masking != "hash" or facts["masked"][name] != "hash":
                    raise KeyUnknown(f"has '{name}' masked")
                is_certain &= value == restored and (kind == STRING or kind.is_integer)
                value, final = text, STRING
            elif field and field.masking:
                value, final = masked(value, final, field, run.salt), STRING
            values[key] = cast(value, final, columns[find(key, columns) or key], utc=run.utc).value
        except (NoCast, ValueError):
            raise KeyUnknown(f"has '{name}' in another type") from None
    return QuarantinedKey(values, is_certain)


def _earlier_name(key: str, ahead: tuple[Step, ...]) -> str:
    name = key.lower()
    for step in reversed(ahead):
        effect = effect_of(step)
        if old := next((old for old, new in effect.renames.items() if new.lower() == name), None):
            name = old
        elif effect.opaque or (name in effect.writes and step.kind not in _IN_PLACE):
            raise KeyUnknown(f"failed before {step.label}, which may set '{key}'")
    return name


def _finished(
    contract: Contract, name: str, start: tuple[str, DataType], ahead: tuple[Step, ...], run: RunConstants
) -> tuple[str, DataType]:
    """Take a value through the steps that its row did not reach, and the model's cast after each phase."""
    (value, kind), effects = start, Effects(contract)
    field = contract.field(effects.final_name(name, ahead))

    def convert(to: DataType) -> tuple[str, DataType]:
        return cast(value, kind, to, field.values if field else contract.values, utc=run.utc).value, to

    for phase in ("pre", "post"):
        for step in (step for step in ahead if step.phase == phase):
            if step.kind == "cast" and (written := find(name, step.settings["columns"])):
                value, kind = convert(parse_type(step.settings["columns"][written]))
            elif step.kind in _IN_PLACE and kind == STRING and name.lower() in effect_of(step).writes:
                side = step.settings.get("side", "both")
                value = trimmed(value, side) if step.kind == "trim" else f"{step.kind}({value})"
            name = effects.final_name(name, [step])
        if listed := contract.field(name):
            value, kind = convert(STRING if contract.as_text else listed.type)
    return value, kind
