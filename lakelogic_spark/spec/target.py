"""Where a contract's rows go, and how."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, warning
from lakelogic_spark.spec.formats.yaml import Map
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.types import find

_LINEAGE = {
    "source": ("capture_source_path", "source_column_name"),
    "processed_at": ("capture_timestamp", "timestamp_column_name"),
    **{
        name: (f"capture_{name}", f"{name}_column_name")
        for name in ("run_id", "contract_name", "domain", "system", "created_at", "created_by")
    },
}
_ONLY_FOR = {
    "sequence_by": ("merge", "scd2"), "merge_dedup_guard": ("merge", "scd2"), "scd1": ("merge",),
    "scd2": ("scd2",), "unknown_member": ("scd2",), "soft_delete_column": ("merge",),
}  # fmt: skip


@dataclass(frozen=True)
class Deletes:
    """Which change records delete their key. With a `flag` column the row stays, flagged."""

    op_field: str
    values: tuple[str, ...]
    flag: str | None = None
    flag_value: Any = True
    time_column: str | None = None
    reason_column: str | None = None


@dataclass(frozen=True)
class Scd2:
    """The settings of `scd2`. A column name of None leaves that column out."""

    timestamp: str | None
    track: tuple[str, ...]
    start: str
    end: str
    current: str
    version: str | None
    reason: str | None
    surrogate: str | None
    random_surrogate: bool
    first_start: str
    last_end: str | None
    unknown_member: Map | None
    where: FilePosition

    @property
    def generated(self) -> tuple[str, ...]:
        return tuple(
            filter(None, (self.surrogate, self.start, self.end, self.current, self.version, self.reason))
        )


@dataclass(frozen=True)
class TargetSpec:
    location: Location | None
    where: FilePosition | None = None
    strategy: str = "append"
    format: str = "delta"
    evolution: str = "allow"
    storage_path: str | None = None
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    pick_one: bool = False
    surrogate_key: str | None = None
    deletes: Deletes | None = None
    scd2: Scd2 | None = None

    @property
    def is_keyed(self) -> bool:
        return self.strategy in ("merge", "scd2")


@dataclass(frozen=True)
class QuarantineSpec:
    """`refused_by` names the setting under which any bad row fails the run."""

    location: Location | None = None
    storage_path: str | None = None
    refused_by: str | None = None
    max_ratio: float | None = None
    reasons: bool = True
    mask: bool = True


@dataclass(frozen=True)
class Lineage:
    """`columns` maps each captured fact to its column; it is empty when lineage is off."""

    columns: Mapping[str, str]
    preserved: Mapping[str, str]
    domain: str | None
    system: str | None
    created_by: str | None


def table_or_path(settings: Map, key: str) -> Location | None:
    """A setting that is usually a bare table name, and a path if it has a slash."""
    if key not in settings:
        return None
    text = settings[key]
    return Location(text if "/" in text or Location(text).is_table else f"table:{text}", settings.at(key))


def build_target(document: Map, evolution: str, schema: str | None, problems: list[Problem]) -> TargetSpec:
    """`schema` is where a project keeps the tables that are named only by `info.table_name`."""
    settings, server, source, info = map(document.section, ("materialization", "server", "source", "info"))
    location = None
    if "target_path" in settings or "path" in server:
        owner, key = (settings, "target_path") if "target_path" in settings else (server, "path")
        location = Location(owner[key], owner.at(key))
        # A project's default is shared by its contracts, so it is the place that holds their tables.
        if owner.at(key).file != document.where.file:
            name = info.get("table_name") or Path(document.where.file).stem
            if not location.text.rstrip("/").endswith(name):
                location = location.with_suffix(f".{name}" if location.is_table else f"/{name}")
    elif name := info.get("table_name"):
        location = Location(
            f"table:{schema}.{name}" if schema and "." not in name else f"table:{name}", info.at("table_name")
        )
    strategy, is_cdc = settings.get("strategy", "append"), source.get("load_mode") == "cdc"
    if is_cdc and strategy == "append":
        strategy = "merge"
    changed_at = [source["cdc_timestamp_field"]] if "cdc_timestamp_field" in source else []
    target = TargetSpec(
        location,
        settings.where,
        strategy,
        settings.get("format", server.get("format", "delta")),
        evolution,
        settings.get("location"),
        tuple(settings.get("partition_by", ())),
        tuple(settings.get("cluster_by", ())),
        settings.section("table_properties"),
        tuple(document.get("primary_key", ())),
        tuple(settings.get("sequence_by", changed_at)) if strategy in ("merge", "scd2") else (),
        settings.get("merge_dedup_guard", False),
        settings.section("scd1").get("surrogate_key") if strategy == "merge" else None,
        _deletes(document, is_cdc) if strategy == "merge" else None,
        _history(settings, changed_at, problems) if strategy == "scd2" else None,
    )
    problems += _conflicts(target, settings, source)
    soft = document.section("soft_deletes")
    if not target.deletes and (
        soft.get("enabled", bool(soft)) or (strategy == "merge" and "soft_delete_column" in settings)
    ):
        where = soft.where if soft else settings.key_at("soft_delete_column")
        problems.append(
            warning("no row is ever deleted", where, "Deletes need merge and source.cdc_op_field.")
        )
    return target


def _conflicts(target: TargetSpec, settings: Map, source: Map) -> list[Problem]:
    found: list[Problem] = []
    mode, strategy, at = source.get("load_mode", "full"), target.strategy, settings.at("strategy")
    if target.is_keyed and not target.key:
        found.append(
            Problem(
                f"{strategy} needs a primary_key",
                at if "strategy" in settings else source.at("load_mode"),
                "Add 'primary_key: [column]' at the top level.",
            )
        )
    if target.format != "delta" and (
        target.is_keyed or mode != "full" or target.cluster_by or target.properties
    ):
        found.append(
            Problem(
                f"a {target.format} target takes only plain full loads",
                settings.at("format"),
                "Use 'format: delta' for merge, scd2, increments, clustering and properties.",
            )
        )
    if target.partition_by and target.cluster_by:
        found.append(
            Problem(
                "Delta cannot both partition and cluster a table", settings.key_at("cluster_by"), "Keep one."
            )
        )
    if mode != "full" and strategy == "overwrite":
        found.append(
            Problem(
                f"overwrite with 'load_mode: {mode}' would keep only the newest batch",
                at,
                "Use append or merge, or 'load_mode: full'.",
            )
        )
    if mode == "cdc" and not ("cdc_op_field" in source or "cdc_timestamp_field" in source):
        found.append(
            Problem(
                "cdc needs cdc_op_field or cdc_timestamp_field", source.at("load_mode"), "Name the column."
            )
        )
    if "cdc_op_field" in source and strategy != "merge":
        found.append(
            Problem(
                f"{strategy} cannot apply delete records",
                source.key_at("cdc_op_field"),
                "Use 'strategy: merge', or remove cdc_op_field and keep the operation as a column.",
            )
        )
    if "cdc_delete_values" in source and "cdc_op_field" not in source:
        found.append(
            Problem(
                "cdc_delete_values needs cdc_op_field",
                source.key_at("cdc_delete_values"),
                "Name the column that holds them.",
            )
        )
    generated = [target.surrogate_key, *(target.scd2.generated if target.scd2 else ())]
    if clash := next((name for name in generated if name and find(name, target.key)), None):
        message = f"'{clash}' is part of the primary_key, and would be overwritten"
        found.append(Problem(message, settings.where, "Give the generated column another name."))
    if (
        target.deletes
        and not target.deletes.flag
        and (target.deletes.time_column or target.deletes.reason_column)
    ):
        message = "a soft delete needs soft_delete_column; without it, rows are removed"
        found.append(Problem(message, settings.where, "Name the flag column."))
    if "cdc_timestamp_field" in source and not target.is_keyed:
        message = f"'cdc_timestamp_field' has no effect under {strategy}"
        found.append(warning(message, source.key_at("cdc_timestamp_field"), "Set 'load_mode: cdc'."))
    for key, strategies in _ONLY_FOR.items():
        if settings.get(key) and strategy not in strategies:
            found.append(
                warning(
                    f"'{key}' has no effect under {strategy}",
                    settings.key_at(key),
                    f"It applies to {' and '.join(strategies)}.",
                )
            )
    return found


def _deletes(document: Map, is_cdc: bool) -> Deletes | None:
    source, settings, soft = map(document.section, ("source", "materialization", "soft_deletes"))
    if "cdc_op_field" not in source:
        return None
    by_default = soft.get("enabled", is_cdc or bool(soft))

    def column(own_key: str, key: str, default: str) -> str | None:
        return settings.get(own_key, soft.get(key, default) if by_default else None)

    return Deletes(
        source["cdc_op_field"],
        tuple(source.get("cdc_delete_values", ("D", "d", "DELETE", "delete"))),
        column("soft_delete_column", "flag_field", "_lakelogic_is_deleted"),
        settings.get("soft_delete_value", True),
        column("soft_delete_time_column", "timestamp_field", "_lakelogic_deleted_at"),
        column("soft_delete_reason_column", "reason_field", "_lakelogic_delete_reason"),
    )


def _history(materialization: Map, changed_at: list[str], problems: list[Problem]) -> Scd2:
    settings = materialization.section("scd2")
    for key in ("effective_from_default", "effective_to_default"):
        try:
            datetime.datetime.fromisoformat((settings.get(key) or "2000-01-01").removesuffix("Z"))
        except ValueError:
            problems.append(Problem(f"{key} is not a date", settings.at(key), "Write it like 1900-01-01."))
    owner = settings if "unknown_member" in settings else materialization
    member = owner.section("unknown_member")
    wanted = owner.get("unknown_member", False) is not False and member.get("enabled", True)
    return Scd2(
        settings.get("timestamp_field", next(iter(changed_at), None)),
        tuple(settings.get("track_columns", ())),
        settings.get("effective_from_field", "effective_from"),
        settings.get("effective_to_field", "effective_to"),
        settings.get("current_flag_field", "is_current"),
        settings.get("version_column", "_version"),
        settings.get("change_reason_column", "_change_reason"),
        settings.get("surrogate_key", "_sk"),
        settings.get("surrogate_key_strategy") == "uuid",
        settings.get("effective_from_default", "1900-01-01"),
        settings.get("effective_to_default", "9999-12-31"),
        member if wanted else None,
        settings.where,
    )


def build_quarantine(document: Map, problems: list[Problem]) -> QuarantineSpec:
    settings = document.section("quarantine")
    location = table_or_path(settings, "table")
    if location and "target" in settings:
        problems.append(
            Problem("the quarantine has both a 'target' and a 'table'", settings.key_at("table"), "Keep one.")
        )
    elif "target" in settings:
        location = Location(settings["target"], settings.at("target"))
        name = document.get("dataset", document.section("info").get("table_name"))
        if name and not location.is_table and not location.text.rstrip("/").endswith(name):
            location = location.with_suffix(f"/{name}")
    if settings.get("format", "delta").lower() != "delta":
        problems.append(
            warning("the quarantine is always a Delta table", settings.at("format"), "Remove 'format'.")
        )
    refusals = {
        "quarantine.enabled is false": not settings.get("enabled", True),
        "quarantine.fail_on_quarantine is true": settings.get("fail_on_quarantine"),
    }
    return QuarantineSpec(
        location,
        settings.get("location"),
        next((reason for reason, holds in refusals.items() if holds), None),
        float(settings["max_ratio"]) if "max_ratio" in settings else None,
        settings.get("include_error_reason", True),
        settings.get("mask", True),
    )


def build_lineage(document: Map, variables: Mapping[str, str]) -> Lineage:
    settings, metadata, info = map(document.section, ("lineage", "metadata", "info"))
    facts = {name: metadata.get(name, info.get(name, variables.get(name))) for name in ("domain", "system")}
    enabled, prefix = settings.get("enabled", False), settings.get("upstream_prefix", "_upstream")
    return Lineage(
        {
            fact: settings.get(rename, f"_lakelogic_{fact}")
            for fact, (switch, rename) in _LINEAGE.items()
            if enabled and settings.get(switch, True) and facts.get(fact, True)
        },
        {name: f"{prefix}_{name.removeprefix('_')}" for name in settings.get("preserve_upstream", ())},
        facts["domain"],
        facts["system"],
        settings.get("created_by_override"),
    )
