"""The new rows of a table: above a watermark, or since a Delta version."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.convert import from_text
from lakelogic_spark.compiler.casts.ordering import sort_key
from lakelogic_spark.compiler.offline import expected_columns
from lakelogic_spark.delta.state import START_AGAIN, State
from lakelogic_spark.delta.table import Table, columns_of
from lakelogic_spark.errors import RunError, SpecError, suggest, warning
from lakelogic_spark.reports.run import now
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files import reader as readers
from lakelogic_spark.sources.selection import Chosen
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.sql.types import STRING, find

_LINEAGE_TIME = "_lakelogic_processed_at"
_KEEP_ROWS = (
    "OPTIMIZE",
    "VACUUM",
    "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES",
    "ADD COLUMNS",
    "CLUSTER BY",
    "UPGRADE",
)
_SIGN = hidden.PREFIX + "sign"


def from_table(spark: SparkSession, contract: Contract, source: SourceSpec, state: State | None) -> Chosen:
    spec, whole = contract.selection, readers.read(spark, source, expected=expected_columns(contract))
    if spec.partition:
        raise SpecError(
            "source.partition picks folders of files, and the source is a table",
            spec.partition.where,
            "Use a filter step.",
        )
    by_version = whole.version is not None and (spec.by_version or not spec.watermark_field)
    if spec.by_version and not by_version:
        raise SpecError(
            f"{source.location} is not a Delta table, so it has no versions",
            spec.where,
            "Use watermark_field.",
        )
    if state is None or (spec.load_mode == "cdc" and not by_version and not spec.watermark_field):
        return Chosen(whole, {"at": now().isoformat()})
    table = Table.at(spark, source.location.resolved(reading=True))
    way = (
        f"versions of {table.detail()['id']}"
        if by_version
        else f"{(spec.watermark_field or _LINEAGE_TIME).lower()} of {table.sql}"
    )
    before = state.head.position if state.head else None
    if before is not None and before.get("way") != way:
        raise RunError(
            f"{source.location} is not the table, or the watermark, that the earlier runs followed",
            source.location.where,
            START_AGAIN,
        )
    with wrap_spark_errors(
        f"find the new rows of {source.location}",
        source.location.where,
        f"If VACUUM has removed its old versions: {START_AGAIN}",
    ):
        selection = (
            _by_version(table, whole, before, source, appends=not contract.target.is_keyed)
            if by_version
            else _by_watermark(contract, whole, before)
        )
    selection.position |= {"way": way, "at": now().isoformat()}
    return selection


def _by_watermark(contract: Contract, whole: Batch, before: dict[str, Any] | None) -> Chosen:
    spec, columns = contract.selection, columns_of(whole.frame)
    wanted = spec.watermark_field or _LINEAGE_TIME
    name = find(wanted, columns)
    if name is None:
        raise SpecError(
            f"the source has no watermark column '{wanted}'",
            spec.where,
            f"Set watermark_field. {suggest(wanted, [c for c in columns if not hidden.is_hidden(c)])}",
        )
    declared = contract.field(name)
    if declared and declared.masking:
        raise SpecError(
            f"the watermark '{name}' is masked",
            declared.where,
            "Use a column that may be stored as it is.",
        )
    kind = declared.type if declared and columns[name] == STRING else columns[name]
    value = sort_key(identifier(name), columns[name], declared)

    def stored(text: str) -> str:
        return from_text(literal(text), kind).value

    old = (
        f"{value} <= {stored(before['watermark'])}" if before and before["watermark"] is not None else "FALSE"
    )
    highest, counted, passed, blank = whole.frame.selectExpr(
        as_text(f"max({value})", kind, utc=False),
        f"count({value})",
        f"count_if({old})",
        f"count_if({value} IS NULL)",
    ).collect()[0]
    notes = []
    if before and (late := passed + blank - before["rows"]) > 0:
        notes.append(
            warning(
                f"rows whose '{name}' is NULL or not above the watermark arrived, and are not read: {late:,}",
                spec.where,
                f"Use 'watermark_strategy: delta_version'. Or: {START_AGAIN}",
            )
        )
    if before and counted == passed:
        return Chosen(None, warnings=notes)
    upto = f"{value} <= {stored(highest)}" if highest is not None else "FALSE"
    rows = whole.frame.where(f"NOT ({old}) AND {upto}" if before else f"{upto} OR {value} IS NULL")
    position = {"watermark": highest, "rows": counted - passed + (before["rows"] if before else blank)}
    return Chosen(
        replace(whole, frame=rows, detected=whole.detected | {"watermark": highest}), position, notes
    )


def _by_version(
    table: Table, whole: Batch, before: dict[str, Any] | None, source: SourceSpec, *, appends: bool
) -> Chosen:
    """The rows that are in the table now and were not at the last run."""
    assert whole.version is not None
    position = {"version": whole.version}
    if before is None:
        return Chosen(whole, position)
    last = before["version"]
    commits = (
        [c for c in table.history(table.version() - last) if last < c.version <= whole.version]
        if whole.version > last
        else []
    )
    changes = [
        c
        for c in commits
        if not c.operation.startswith(_KEEP_ROWS)
        and (c.operation, c.parameters.get("mode"), c.metrics.get("numOutputRows"))
        != ("WRITE", "Append", "0")
    ]
    complete = len(commits) == whole.version - last
    if complete and not changes:
        return Chosen(None)
    now_rows, notes = table.read(whole.version), []
    stamped = any(name.startswith("_lakelogic_") for name in now_rows.columns)
    if appends and stamped and any(c.parameters.get("mode") == "Overwrite" for c in changes):
        message = (
            f"{source.location} was overwritten with fresh lineage, so every row would be appended again"
        )
        raise RunError(message, source.location.where, START_AGAIN)
    only_added = [c for c in commits if c.parameters.get("mode", c.parameters.get("outputMode")) == "Append"]
    if complete and len(only_added) == len(commits):
        added = sorted(
            {_base_name(path) for path in now_rows.inputFiles()}
            - {_base_name(path) for path in table.read(last).inputFiles()}
        )
        rows, pinned = now_rows.where(F.col("_metadata.file_name").isin(added)), True
    else:
        enabled_since = not any("enableChangeDataFeed" in str(c.parameters) for c in commits)
        if complete and enabled_since and table.properties().get("delta.enableChangeDataFeed") == "true":
            feed = table.changes(last + 1, whole.version)
            signed = feed.withColumn(
                _SIGN, F.expr("IF(_change_type IN ('insert', 'update_postimage'), 1, -1)")
            )
        else:
            signed = now_rows.withColumn(_SIGN, F.lit(1)).unionByName(
                table.read(last).withColumn(_SIGN, F.lit(-1)), allowMissingColumns=True
            )
            hint = "Set its property delta.enableChangeDataFeed to true, and only the changes are read."
            notes.append(
                warning(
                    f"{source.location} had other commits than appends, so two whole versions were compared",
                    source.location.where,
                    hint,
                )
            )
        rows, pinned = _net_additions(signed, now_rows), False
        if any(
            c.operation in ("DELETE", "RESTORE")
            or c.parameters.get("mode") == "Overwrite"
            or int(c.metrics.get("numTargetRowsDeleted", 0))
            for c in changes
        ):
            notes.append(
                warning(
                    f"rows were removed from {source.location}; an increment does not pass that on",
                    source.location.where,
                    START_AGAIN,
                )
            )
    frame = readers.shaped(rows.withColumn(hidden.FILE, F.lit(None).cast("string")), source)
    return Chosen(
        replace(whole, frame=frame, pinned=pinned, detected=whole.detected | {"after_version": last}),
        position,
        notes,
    )


def _base_name(path: str) -> str:
    return path.rpartition("/")[2]


def _net_additions(signed: DataFrame, like: DataFrame) -> DataFrame:
    """Each row as often as it was added more than removed."""
    columns = columns_of(like)
    groups = [
        F.expr(sortable(identifier(name), kind)).alias(f"{hidden.PREFIX}{n}")
        for n, (name, kind) in enumerate(columns.items())
    ]
    totals = signed.groupBy(*groups).agg(
        *(F.first(identifier(name)).alias(name) for name in columns), F.sum(_SIGN).alias(_SIGN)
    )
    copies = totals.where(f"{_SIGN} > 0").withColumn(_SIGN, F.explode(F.sequence(F.lit(1), F.col(_SIGN))))
    return copies.select(*map(identifier, columns))
