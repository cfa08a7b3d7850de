"""What differs between two versions of a contract, and which of it can break a reader or reject a row."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from lakelogic_spark.compiler.effects import Effects, effect_of, fingerprint
from lakelogic_spark.compiler.writes.evolution import widens
from lakelogic_spark.reports.diff import Change
from lakelogic_spark.spec.contract import BOUNDS, Contract, Rule, Step
from lakelogic_spark.sql.scanning import scan
from lakelogic_spark.sql.types import DataType

_BEHAVIOUR = (
    "dataset", "primary_key", "source", "links", "quality", "quarantine", "schema_policy", "server",
    "materialization", "soft_deletes", "deletion", "lineage", "info.table_name",
)  # fmt: skip
_ABOUT_A_RULE = ("name", "description", "category", "severity", "phase", "allow_null", "field", "fields")
_OF_A_CONSTRAINT = {"range": ("min", "max"), "accepted_values": ("values",), "max_length": ("max_length",)}
_UPPER_BOUNDS = ("max", "max_length", "must_be_less_than")
_LOWER_BOUNDS = ("min", "min_length", "must_be_greater_than")


def changes(old: Contract, new: Contract) -> list[Change]:
    """A change counts as breaking unless it is known not to be: SQL is not interpreted."""
    return [
        *_columns(old, new),
        *_steps(old, new),
        *_rules("rule", old.row_rules, new.row_rules, can_reject=True),
        *_rules("dataset rule", old.dataset_rules, new.dataset_rules, can_reject=new.fail_on_dataset_error),
        *_settings(old, new),
    ]


def changes_of_tables(old: Sequence[Contract], new: Sequence[Contract]) -> list[Change]:
    """For files of several tables, which are paired by name."""
    was, now = ({str(contract.part or contract.name): contract for contract in side} for side in (old, new))
    found = [Change("table", name, "removed", "", True) for name in was if name not in now]
    for name in now:
        own = changes(was[name], now[name]) if name in was else [Change("table", "", "added", "", False)]
        found += (replace(change, name=f"{name}: {change.name}".removesuffix(": ")) for change in own)
    return found


def _columns(old: Contract, new: Contract) -> Iterator[Change]:
    for field in old.fields:
        if not new.field(field.name):
            yield Change("column", field.name, "removed", str(field.type), True)
    made = {name for effect in Effects(new).of(new.steps) for name in effect.writes - effect.reads}
    made -= {name for effect in Effects(old).of(old.steps) for name in effect.writes}
    for field in new.fields:
        before = old.field(field.name)
        if before is None:
            # The source may have had it all along, passing through as it was.
            may_exist = old.unknown_fields == "allow" and field.name.lower() not in made
            yield Change("column", field.name, "added", str(field.type), may_exist and bool(field.masking))
            continue
        if before.type != field.type:
            breaking = not _holds(before.type, field.type)
            yield Change("column", field.name, "changed", f"{before.type} -> {field.type}", breaking)
        if before.options != field.options:
            yield Change("column", field.name, "changed", _differences(before.options, field.options), True)
    kept = [
        [f.name.lower() for f in one.fields if other.field(f.name)] for one, other in ((old, new), (new, old))
    ]
    if kept[0] != kept[1]:
        yield Change("column", "(all)", "moved", "the order differs", False)


def _holds(old: DataType, new: DataType) -> bool:
    if old.kind == new.kind == "string":
        return not new.precision or 0 < old.precision <= new.precision
    return widens(old, new)


def _steps(old: Contract, new: Contract) -> Iterator[Change]:
    marks = [[(step.phase, fingerprint(step)) for step in contract.steps] for contract in (old, new)]
    for tag, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, marks[0], marks[1], False
    ).get_opcodes():
        gone = list(old.steps[start:end]) if tag != "equal" else []
        for step in new.steps[new_start:new_end] if tag != "equal" else ():
            if before := next((other for other in gone if other.kind == step.kind), None):
                gone.remove(before)
                was, now = ({**s.settings, "phase": s.phase} for s in (before, step))
                yield Change("step", _name(step), "changed", _differences(was, now), True)
            else:
                yield Change(
                    "step", _name(step), "added", _shown(step.settings), not _only_adds(step, old, new)
                )
        yield from (Change("step", _name(step), "removed", _shown(step.settings), True) for step in gone)


def _name(step: Step) -> str:
    return step.label.removeprefix("step ")


def _only_adds(step: Step, old: Contract, new: Contract) -> bool:
    """Whether a step fills columns that are new to the model, and leaves the rows as they are."""
    effect = effect_of(step)
    is_new = all(new.field(name) and not old.field(name) for name in effect.writes)
    return bool(old.fields) and is_new and effect.additive


def _rules(area: str, old: Sequence[Rule], new: Sequence[Rule], *, can_reject: bool) -> Iterator[Change]:
    before = {rule.name: rule for rule in old}
    gone = [rule for rule in old if rule.name not in {other.name for other in new}]
    for rule in new:
        rejects, now = can_reject and rule.severity == "error", _meaning(rule)
        if rule.name in before:
            if (was := _meaning(before[rule.name])) != now:
                relaxed = all(_is_looser(key, was.get(key), now.get(key)) for key in was | now)
                action = "relaxed" if relaxed else "changed"
                yield Change(area, rule.name, action, _differences(was, now), rejects and not relaxed)
        elif twin := next((other for other in gone if _meaning(other) == now), None):
            gone.remove(twin)
            yield Change(area, rule.name, "renamed", f"it was {twin.name}", False)
        else:
            yield Change(area, rule.name, "added", _summary(rule), rejects)
    yield from (Change(area, rule.name, "removed", _summary(rule), False) for rule in gone)


def _meaning(rule: Rule) -> dict[str, Any]:
    if rule.from_model:
        stated = {key: rule.settings.get(key) for key in _OF_A_CONSTRAINT.get(rule.kind, ())}
    else:
        unused = (*_ABOUT_A_RULE, *([] if rule.kind == "sql" else [rule.kind]))
        stated = {k: v for k, v in rule.settings.items() if k not in unused and not k.startswith("x-")}
    if "sql" in stated:
        stated["sql"] = "".join(
            " " if t.kind == "space" else t.text for t in scan(rule.settings["sql"].strip())
        )
    own = {"check": rule.kind, "columns": list(rule.columns), "severity": rule.severity, "phase": rule.phase}
    stated |= {f"must be {name}": list(values) for name, values in rule.expected}
    stated |= {"of": list(map(_meaning, rule.parts))} if rule.parts else {}
    stated |= {"within": [getattr(step, "value", step) for step in rule.within]} if rule.within else {}
    return {k: v for k, v in {**own, **stated, "allow_null": rule.allow_null}.items() if v is not None}


def _summary(rule: Rule) -> str:
    meaning = _meaning(replace(rule, allow_null=False))
    plain = {k: v for k, v in meaning.items() if k not in ("check", "columns", "allow_null") and v != "error"}
    about = "" if rule.kind == "sql" else f"{rule.kind} of {', '.join(rule.columns)}"
    return " ".join(filter(None, [about, _shown(plain)]))


def _is_looser(key: str, old: Any, new: Any) -> bool:
    """Whether every row that passed under the old value of a rule's setting passes under the new."""
    if old == new:
        return True
    if key in (*_UPPER_BOUNDS, *_LOWER_BOUNDS):
        numbers = all(isinstance(value, int | Decimal) for value in (old, new))
        removed = new is None and key not in BOUNDS
        return removed or (numbers and (new > old if key in _UPPER_BOUNDS else new < old))
    if key == "values" and old and new:
        return all(value in new for value in old)
    return (key == "severity" and new != "error") or (key == "allow_null" and bool(new))


def _settings(old: Contract, new: Contract) -> Iterator[Change]:
    was, now = old.other_settings, new.other_settings
    for path in {**was, **now}:
        if was.get(path) != now.get(path):
            action = "added" if path not in was else "removed" if path not in now else "changed"
            detail = " -> ".join(_shown(side[path]) for side in (was, now) if path in side)
            acts = f"{path}.".startswith(tuple(f"{key}." for key in _BEHAVIOUR))
            describes = path.endswith(".description") or ".x-" in path
            new_link = action == "added" and path.startswith("links.") and len(new.links) > len(old.links)
            new_link = new_link and path.split(".")[1] not in {link.name for link in old.links}
            yield Change("setting", path, action, detail, acts and not describes and not new_link)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    def side(settings: Mapping[str, Any], key: str) -> str:
        return _shown(settings[key]) if key in settings else "(none)"

    differing = (key for key in {**old, **new} if _shown(old.get(key)) != _shown(new.get(key)))
    return "; ".join(f"{key}: {side(old, key)} -> {side(new, key)}" for key in differing)


def _shown(value: Any, *, nested: bool = False) -> str:
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{key}: {_shown(item, nested=True)}" for key, item in value.items())
        return f"{{{pairs}}}" if nested else pairs
    if isinstance(value, list):
        return f"[{', '.join(_shown(item, nested=True) for item in value)}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return " ".join(str(value).splitlines()).strip() or "''"
