"""Read where and how a contract writes: `materialization`, `quarantine` and `lineage`."""

import datetime
from collections.abc import Iterator, Mapping
from pathlib import Path

from lakelogic_spark.errors import FilePosition, Problem, warning
from lakelogic_spark.spec.formats.lakelogic.compaction import build_compaction
from lakelogic_spark.spec.formats.lakelogic.deletes import with_deletes
from lakelogic_spark.spec.formats.schema import Notice
from lakelogic_spark.spec.location import Location, table_or_path
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.target import LINEAGE_FACTS, Lineage, QuarantineSpec, Scd2, TargetSpec
from lakelogic_spark.sql.types import find

_LINEAGE = {name: (f"capture_{name}", f"{name}_column_name") for name in LINEAGE_FACTS}
_LINEAGE["source"] = ("capture_source_path", "source_column_name")
_LINEAGE["processed_at"] = ("capture_timestamp", "timestamp_column_name")


_ONLY_FOR = {
    "sequence_by": ("merge", "scd2"), "merge_dedup_guard": ("merge", "scd2"), "scd1": ("merge",),
    "scd2": ("scd2",), "unknown_member": ("scd2",), "soft_delete_column": ("merge",),
    "remember_days": ("merge", "scd2"),
}  # fmt: skip


def build_target(
    document: Settings, evolution: str, schema: str | None, problems: list[Problem]
) -> TargetSpec:
    """Read the target. A project keeps a table that only `info.table_name` names in `schema`."""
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
        scd2=_scd2(settings, changed_at, problems) if strategy == "scd2" else None,
        key_at=document.key_at("primary_key"),
        remember_days=settings.get("remember_days", TargetSpec.remember_days),
        compaction=build_compaction(settings, problems),
    )
    target = with_deletes(target, document, problems)
    problems += _conflicts(target, settings, source)
    return target


def _conflicts(target: TargetSpec, settings: Settings, source: Settings) -> Iterator[Problem]:
    mode, strategy = source.get("load_mode", "full"), target.strategy
    is_window = source.get("watermark_strategy") in ("lookback", "date_range")
    if is_window and strategy == "append" and target.format != "delta":
        message = f"a {target.format} target cannot replace the rows of a window"
        yield Problem(message, settings.at("format"), "Use 'format: delta'.")
    if target.is_keyed and not target.key:
        where = settings.at("strategy") if "strategy" in settings else source.at("load_mode")
        if (
            where.file != source.where.file
        ):  # The strategy is the project's, but the fault is this contract's.
            where = FilePosition(source.where.file)
        message = f"{strategy} needs a primary_key"
        yield Problem(message, where, "Add 'primary_key: [column]' at the top level.")
    if target.format != "delta" and (
        target.is_keyed or mode != "full" or target.cluster_by or target.properties
    ):
        hint = "Use 'format: delta' for merge, scd2, increments, clustering and properties."
        yield Problem(f"a {target.format} target takes only plain full loads", settings.at("format"), hint)
    if target.partition_by and target.cluster_by:
        message = "Delta cannot both partition and cluster a table"
        yield Problem(message, settings.key_at("cluster_by"), "Keep one.")
    if mode != "full" and strategy == "overwrite" and not is_window:
        message = f"overwrite with 'load_mode: {mode}' would keep only the newest batch"
        yield Problem(message, settings.at("strategy"), "Use append or merge, or 'load_mode: full'.")
    if mode == "cdc" and not ("cdc_op_field" in source or "cdc_timestamp_field" in source):
        message = "cdc needs cdc_op_field or cdc_timestamp_field"
        yield Problem(message, source.at("load_mode"), "Name the column.")
    generated = [target.surrogate_key, *(target.scd2.generated if target.scd2 else ())]
    if clash := next((name for name in generated if name and find(name, target.key)), None):
        message = f"'{clash}' is part of the primary_key, and would be overwritten"
        yield Problem(message, settings.where, "Give the generated column another name.")
    if "cdc_timestamp_field" in source and not target.is_keyed:
        message = f"'cdc_timestamp_field' has no effect under {strategy}"
        yield warning(message, source.key_at("cdc_timestamp_field"), "Set 'load_mode: cdc'.")
    for key, strategies in _ONLY_FOR.items():
        if settings.get(key) and strategy not in strategies:
            hint = f"It applies to {' and '.join(strategies)}."
            where = settings.key_at(key)
            is_default = where.file != settings.at("strategy").file  # Meant for the project's strategy.
            yield (Notice if is_default else warning)(f"'{key}' has no effect under {strategy}", where, hint)


def _scd2(materialization: Settings, changed_at: list[str], problems: list[Problem]) -> Scd2:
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


def build_quarantine(document: Settings, problems: list[Problem]) -> QuarantineSpec:
    settings = document.section("quarantine")
    location = table_or_path(settings, "table")
    if location and "target" in settings:
        message = "the quarantine has both a 'target' and a 'table'"
        problems.append(Problem(message, settings.key_at("table"), "Keep one."))
    elif "target" in settings:
        location = Location(settings["target"], settings.at("target"))
        name = document.get("dataset", document.section("info").get("table_name"))
        if name and not location.is_table and not location.text.rstrip("/").endswith(name):
            location = location.with_suffix(f"/{name}")
    if settings.get("format", "delta").lower() != "delta":
        message = "the quarantine is always a Delta table"
        problems.append(Notice(message, settings.at("format"), "Remove 'format'."))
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
        document.key_at("quarantine"),
    )


def build_lineage(document: Settings, variables: Mapping[str, str]) -> Lineage:
    settings, metadata, info = map(document.section, ("lineage", "metadata", "info"))
    facts = {name: metadata.get(name, info.get(name, variables.get(name))) for name in ("domain", "system")}
    enabled, prefix = settings.get("enabled", False), settings.get("upstream_prefix", "_upstream")
    captured = (
        f for f in LINEAGE_FACTS if enabled and settings.get(_LINEAGE[f][0], True) and facts.get(f, True)
    )
    columns = {fact: settings.get(_LINEAGE[fact][1], f"_lakelogic_{fact}") for fact in captured}
    preserved = {name: f"{prefix}_{name.removeprefix('_')}" for name in settings.get("preserve_upstream", ())}
    created_by, where = settings.get("created_by_override"), settings.at("preserve_upstream")
    return Lineage(columns, preserved, facts["domain"], facts["system"], created_by, where)
