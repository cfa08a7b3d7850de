"""Read how a contract deletes: change records, `source.deletes`, `deletion` and soft deletes."""

from collections.abc import Iterator
from dataclasses import replace

from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.target import Deletes, Reconcile, SoftDelete, TargetSpec


def with_deletes(target: TargetSpec, document: Settings, problems: list[Problem]) -> TargetSpec:
    source, settings = document.section("source"), document.section("materialization")
    owner = settings if "deletion" in settings else document
    problems += _conflicts(target, document, owner)
    if target.is_keyed and "cdc_op_field" in source:
        codes = tuple(source.get("cdc_delete_values", ("D", "d", "DELETE", "delete")))
        target = replace(
            target, deletes=Deletes(source["cdc_op_field"], codes, source.get("cdc_timestamp_field"))
        )
    if target.is_keyed and "deletion" in owner:
        deletion = owner.section("deletion")
        ratio, scope = float(deletion.get("max_delete_ratio", 0.2)), tuple(deletion.get("scope", ()))
        target = replace(target, reconcile=Reconcile(ratio, scope, owner.key_at("deletion")))
    applies = target.is_keyed and source.get("deletes") == "apply"
    target = replace(target, deletes_missing=applies or bool(target.reconcile))
    return replace(target, soft_delete=_soft_delete(target, document, problems))


def _soft_delete(target: TargetSpec, document: Settings, problems: list[Problem]) -> SoftDelete | None:
    source, settings, soft = map(document.section, ("source", "materialization", "soft_deletes"))
    is_merge, is_asked = target.strategy == "merge", soft.get("enabled", bool(soft))
    if not (target.deletes or target.deletes_missing):
        if is_asked or (is_merge and "soft_delete_column" in settings):
            where = soft.where if soft else settings.key_at("soft_delete_column")
            hint = "Deletes need merge, and source.cdc_op_field, source.deletes or deletion."
            problems.append(warning("no row is ever deleted", where, hint))
        return None
    if not is_merge:
        if is_asked:
            message = "'soft_deletes' has no effect under scd2"
            problems.append(warning(message, soft.where, "A delete closes the key's period."))
        return None
    by_default = soft.get("enabled", bool(soft or (target.deletes and source.get("load_mode") == "cdc")))

    def column(own_key: str, key: str, default: str) -> str | None:
        return settings.get(own_key, soft.get(key, default) if by_default else None)

    flag = column("soft_delete_column", "flag_field", "_lakelogic_is_deleted")
    time = column("soft_delete_time_column", "timestamp_field", "_lakelogic_deleted_at")
    reason = column("soft_delete_reason_column", "reason_field", "_lakelogic_delete_reason")
    if not flag and (time or reason):
        message = "a soft delete needs soft_delete_column; without it, rows are removed"
        problems.append(Problem(message, settings.where, "Name the flag column."))
    return SoftDelete(flag, settings.get("soft_delete_value", True), time, reason) if flag else None


def _conflicts(target: TargetSpec, document: Settings, owner: Settings) -> Iterator[Problem]:
    source, strategy = document.section("source"), target.strategy
    use_keyed = "Use 'strategy: merge' or 'scd2'"
    if "cdc_op_field" in source and not target.is_keyed:
        hint = f"{use_keyed}, or remove cdc_op_field and keep the operation as a column."
        yield Problem(f"{strategy} cannot apply delete records", source.key_at("cdc_op_field"), hint)
    if "cdc_delete_values" in source and "cdc_op_field" not in source:
        hint = "Name the column that holds them."
        yield Problem("cdc_delete_values needs cdc_op_field", source.key_at("cdc_delete_values"), hint)
    if source.get("deletes") == "apply" and not target.is_keyed:
        message = f"{strategy} cannot apply the source's deletes"
        yield Problem(message, source.at("deletes"), f"{use_keyed}, with a primary_key.")
    if "deletion" not in owner:
        return
    where, mode = owner.key_at("deletion"), source.get("load_mode", "full")
    if owner is not document and "deletion" in document:
        message = "'deletion' is set both at the top level and under materialization"
        yield Problem(message, document.key_at("deletion"), "Keep one.")
    if not target.is_keyed:
        hint = f"{use_keyed}, with a primary_key; or overwrite, without 'deletion'."
        yield Problem(f"{strategy} cannot reconcile a snapshot", where, hint)
    partial = "snapshot_reconcile needs every key in each load, and"
    if mode != "full":
        hint = "Use 'load_mode: full'. For a Delta source, 'source.deletes: apply' passes deletes on."
        yield Problem(f"{partial} 'load_mode: {mode}' reads only what is new", where, hint)
    elif (window := source.get("watermark_strategy")) in ("lookback", "date_range"):
        yield Problem(f"{partial} {window} reads only a window", where, "Remove watermark_strategy.")
    if key := next(
        (k for k in ("lookback_days", "start_date", "end_date") if k in source.section("partition")), None
    ):
        hint = f"Remove '{key}', and let source.path name the snapshot."
        yield Problem(f"{partial} source.partition reads a window of folders", where, hint)
