"""Write one of our contracts as ODCS 3.1.0. What the standard cannot say goes into a custom property."""

import os
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

import yaml

from lakelogic_spark.errors import SECRET_NAME, Problem, SpecError, warning
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract, Field, Rule
from lakelogic_spark.spec.formats.odcs.document import OURS
from lakelogic_spark.spec.formats.odcs.types import physical_type
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.source import url_passwords
from lakelogic_spark.spec.variables import REFERENCE
from lakelogic_spark.sql.types import DataType, find

_LOGICAL = {
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "timestamp_ntz": "timestamp",
    "array": "array",
}
_LOGICAL |= dict.fromkeys(("struct", "map", "variant"), "object")


class _Spelt(str):
    """A number or a switch as it was written: `1.10` beside text is "1.10"."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    if isinstance(text, _Spelt):
        return dumper.represent_scalar(dumper.resolve(yaml.ScalarNode, text, (True, False)), text)
    is_number = bool(text) and text.lstrip("+-.")[:1].isdigit()  # YAML 1.1 has fewer numbers than we read.
    style = "|" if "\n" in text else "'" if is_number or text.lower() in ("true", "false", "null") else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_multi_representer(str, _text)
_Dumper.add_representer(str, _text)
_Dumper.add_representer(Decimal, lambda dumper, number: _text(dumper, _Spelt(number)))


def export_odcs(contract: Contract, document: Settings, problems: list[Problem]) -> str:
    """`document` is the contract as it was read, with its project's defaults and its variables filled in."""
    _refuse_secrets(document)
    own = _plain(document)
    _anchor(own, contract, document, problems)
    info, fields = own.setdefault("info", {}), own.get("model", {}).pop("fields", [])
    properties = [
        _property(field, written, contract) for field, written in zip(contract.fields, fields, strict=True)
    ]
    table: dict[str, Any] = {"name": contract.name, "logicalType": "object", "physicalType": "table"}
    table |= {"properties": properties} if properties else {}
    _move_dataset_rules(contract, own, table)
    for level in (level for level in contract.service_levels.freshness if level.name == "freshness"):
        if (field := contract.field(level.columns[0])) and field.type.is_temporal:
            hours = Decimal(f"{level.hours:.6f}").normalize() + 0
            own["sla"] = [
                {
                    "property": "latency",
                    "value": hours,
                    "unit": "h",
                    "element": f"{contract.name}.{field.name}",
                }
            ]
    head: dict[str, Any] = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": contract.name}
    head["version"] = contract.version
    head |= {"name": info.pop("title", contract.name), "status": str(info.pop("status", "active"))}
    if isinstance(info.get("description"), str):
        head["description"] = {"purpose": info.pop("description")}
    info.pop("version", None)
    levels = {"slaProperties": own.pop("sla")} if "sla" in own else {}
    kept = {
        key: value
        for key, value in own.items()
        if value != {} and key not in ("$schema", "version", "identity", "environments")
    }
    table["customProperties"] = [{"property": OURS, "value": kept}]
    return yaml.dump(
        {**head, "schema": [table], **levels}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110
    )


def _refuse_secrets(parent: Any, *, are_options: bool = False) -> None:
    """An export is made to be shared."""
    for key in parent if isinstance(parent, Settings) else range(len(parent)):
        value = parent[key]
        if isinstance(value, Settings | SettingsList):
            if key != "notifications":
                _refuse_secrets(value, are_options=key in ("options", "engine_options"))
        elif value is not None:
            is_secret = are_options and re.fullmatch(
                rf"(?i).*\b(?:{SECRET_NAME}|account\.key\..*|secret\.key)", str(key)
            )
            written = [str(value)] if is_secret else url_passwords(str(value)) if "://" in str(value) else []
            if any(not (REFERENCE.fullmatch(text) or text.startswith("env:")) for text in written):
                hint = "Put it in an environment variable, and write ${NAME}."
                raise SpecError("the export would show this password", replace(parent.at(key), text=""), hint)


def _plain(parent: Any) -> Any:
    def value(key: Any) -> Any:
        item = parent[key]
        if isinstance(item, Settings | SettingsList):
            return _plain(item)
        return (
            _Spelt(parent.spellings[key])
            if key in parent.spellings and not isinstance(item, str | bool | None)
            else item
        )

    return (
        {key: value(key) for key in parent}
        if isinstance(parent, Settings)
        else list(map(value, range(len(parent))))
    )


def _anchor(own: dict[str, Any], contract: Contract, document: Settings, problems: list[Problem]) -> None:
    """Write out what depended on the contract's folder and project, so that the export runs from anywhere."""
    steps = [step["python"] for step in own.get("transformations", ()) if "python" in step]
    for settings in (own.get("source", {}), *own.get("links", ()), own.get("external_logic", {}), *steps):
        path = settings.get("path", "")
        if (
            path
            and not path.startswith(("$", "{"))
            and (found := storage.found_beside(contract.where.file, path))
        ):
            settings["path"] = found if storage.is_remote(found) else os.path.abspath(found)
    if (target := contract.target.location) and target.text != f"table:{contract.table_name}":
        own.setdefault("materialization", {})["target_path"] = target.text
    facts = {"domain": contract.lineage.domain, "system": contract.lineage.system}
    own.setdefault("info", {}).update({name: fact for name, fact in facts.items() if fact})
    for owner, settings in ((own, document), (own.get("quarantine", {}), document.section("quarantine"))):
        if owner.pop("notifications", None):
            where = settings.key_at("notifications")
            problems.append(
                warning(
                    "notifications are not exported, as their URLs are secrets",
                    hint=f"Copy them from line {where.line}.",
                )
            )


def _typed(kind: DataType) -> dict[str, Any]:
    logical = (
        "integer" if kind.is_integer else "number" if kind.is_numeric else _LOGICAL.get(kind.kind, "string")
    )
    typed: dict[str, Any] = {
        "logicalType": logical,
        "physicalType": str(kind.replacing("float", DataType("real"))),
    }
    if kind.kind == "array":
        typed["items"] = _typed(kind.children[0][1])
    elif kind.kind == "struct":
        typed["properties"] = [{"name": name, **_typed(member)} for name, member in kind.children]
    return typed


def _property(field: Field, written: dict[str, Any], contract: Contract) -> dict[str, Any]:
    """What is moved to the standard's keys is removed from `written`."""
    found = {"name": written.pop("name"), **_typed(field.type)}
    if physical_type(found["physicalType"]) == field.type:
        del written["type"]
    for key in ("description", "classification", "required"):
        if isinstance(written.get(key), bool if key == "required" else str):
            found[key] = written.pop(key)
    if (name := find(field.name, contract.target.key)) and contract.target.strategy != "scd2":
        found |= {"primaryKey": True, "primaryKeyPosition": contract.target.key.index(name) + 1}
    if name := find(field.name, contract.target.partition_by):
        found |= {"partitioned": True, "partitionKeyPosition": contract.target.partition_by.index(name) + 1}
    options = {}
    for ours, theirs in (("min", "minimum"), ("max", "maximum")):
        is_number = isinstance(bound := written.get(ours), _Spelt) and not isinstance(
            yaml.safe_load(bound), str
        )
        if (field.type.is_numeric and is_number) or (field.type.is_temporal and type(bound) is str):
            options[theirs] = written.pop(ours)
    if found["logicalType"] == "string" and "max_length" in written:
        options["maxLength"] = written.pop("max_length")
    found |= {"logicalTypeOptions": options} if options else {}
    if values := written.pop("accepted_values", None):
        found["quality"] = [{"metric": "invalidValues", "arguments": {"validValues": values}, "mustBe": 0}]
    return found | ({"customProperties": [{"property": OURS, "value": written}]} if written else {})


def _move_dataset_rules(contract: Contract, own: dict[str, Any], table: dict[str, Any]) -> None:
    """In the standard a failed rule is a gate, so ours stop nothing there unless they did here."""
    quality = own.setdefault("quality", {})
    rules = [rule for rule in contract.dataset_rules if not rule.from_model]
    entries = [_entry(rule, contract) for rule in rules]
    kept = [item for item, entry in zip(quality.pop("dataset_rules", ()), entries, strict=True) if not entry]
    quality |= {"dataset_rules": kept} if kept else {}
    quality.pop("fail_pipeline_on_dataset_error", None)
    if not contract.fail_on_dataset_error and (kept or contract.target.key):
        quality["fail_pipeline_on_dataset_error"] = False
    for rule, entry in zip(rules, entries, strict=True):
        if entry:
            severity = (
                "warning"
                if rule.severity == "error" and not contract.fail_on_dataset_error
                else rule.severity
            )
            table.setdefault("quality", []).append({"name": rule.name, **entry, "severity": severity})


def _entry(rule: Rule, contract: Contract) -> dict[str, Any] | None:
    settings = _plain(rule.settings)
    if rule.phase:
        return None
    if rule.kind == "unique" and all(map(contract.field, rule.columns)):
        return {"metric": "duplicateValues", "arguments": {"properties": list(rule.columns)}, "mustBe": 0}
    if rule.kind == "row_count_between":
        bounds = [settings[key] for key in ("min", "max") if key in settings]
        if len(set(bounds)) == 2:
            return {"metric": "rowCount", "mustBeBetween": bounds}
        operator = (
            "mustBe"
            if len(bounds) == 2
            else "mustBeGreaterOrEqualTo"
            if "min" in settings
            else "mustBeLessOrEqualTo"
        )
        return {"metric": "rowCount", operator: bounds[0]}
    return None
