"""A table as a source: all of it, the rows above a watermark, or those added since a Delta version."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.convert import from_text, sort_key
from lakelogic_spark.delta.cursor import Cursor, Position
from lakelogic_spark.delta.marks import Commit
from lakelogic_spark.delta.state import START_AGAIN
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import RunError, SpecError, suggest, warning
from lakelogic_spark.sources.base import Batch, MissingInput, NothingNew, Source
from lakelogic_spark.sources.files.columns import with_options
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.sql.types import STRING, DataType, find

_LINEAGE_TIME = "_lakelogic_processed_at"
_KEEP_ROWS = (
    "OPTIMIZE", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "ADD COLUMNS", "CLUSTER BY", "UPGRADE",
)  # fmt: skip
_SIGN = hidden.PREFIX + "sign"


class TableSource(Source):
    has_increments = True

    def __init__(self, listing: Listing, spec: SourceSpec, expected: Mapping[str, DataType]) -> None:
        self.listing, self.spec, self.expected, self.name = listing, spec, expected, str(spec)
        self.table = Table.at(listing.spark, listing.location)

    def read(self) -> Batch:
        table, options, format, where = self.table, self.listing.options, self.listing.format, self.spec.where
        if options.pattern or options.engine_options:
            raise SpecError(f"pattern and engine_options are for files, and {table} is a table", where)
        with wrap_spark_errors(f"read {table}", where):
            if not table.exists():
                problem = "does not exist" if table.location.is_table else "holds no Delta table"
                raise MissingInput(f"{table} {problem}", where, "Check its name.")
            version = options.version
            if version is None and (table.path or table.is_delta()):
                version = table.version()
            detected: dict[str, object] = {"format": format} | (
                {} if version is None else {"version": version}
            )
            return self._with_rows(
                Batch(table.read(version), version is not None, format, detected, version=version)
            )

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        selection, whole, where = contract.selection, self.read(), self.spec.where
        if not (cursor.is_incremental or selection.partition or selection.empty_behavior == "skip"):
            return whole
        if selection.partition:
            message = "source.partition picks folders of files, and the source is a table"
            raise SpecError(message, selection.partition.where, "Use a filter step.")
        by_version = whole.version is not None and (selection.by_version or not selection.watermark_field)
        if selection.by_version and not by_version:
            message = f"{self.name} is not a Delta table, so it has no versions"
            raise SpecError(message, selection.where, "Use watermark_field.")
        if not cursor.is_incremental or (
            selection.load_mode == "cdc" and not by_version and not selection.watermark_field
        ):
            return whole
        way = f"{(selection.watermark_field or _LINEAGE_TIME).lower()} of {self.table.sql}"
        way, before = f"versions of {self.table.detail()['id']}" if by_version else way, cursor.position
        if before is not None and before.get("way") != way:
            message = f"{self.name} is not the table, or the watermark, that the earlier runs followed"
            raise RunError(message, where, START_AGAIN)
        hint = f"If VACUUM has removed its old versions: {START_AGAIN}"
        with wrap_spark_errors(f"find the new rows of {self.name}", where, hint):
            if by_version:
                found = self._by_version(whole, before, appends=not contract.target.is_keyed)
                if selection.deletes == "apply" and isinstance(found, Batch) and found.warnings:
                    found = replace(whole, position=found.position, is_whole=True)
            else:
                found = _by_watermark(contract, whole, before)
        return replace(found, position={**found.position, "way": way}) if isinstance(found, Batch) else found

    def _with_rows(self, batch: Batch) -> Batch:
        frame = batch.frame.selectExpr("*", f"CAST(NULL AS STRING) AS {hidden.FILE}")
        return with_options(replace(batch, frame=frame), self.listing, self.spec, self.expected)

    def _by_version(self, whole: Batch, before: Position | None, *, appends: bool) -> Batch | NothingNew:
        """The rows that are in the table now and were not at the last run."""
        table, version, where = self.table, whole.version or 0, self.spec.where
        whole = replace(whole, position={"version": version})
        if before is None:
            return whole
        last = before["version"]
        history = table.history(table.version() - last) if version > last else []
        commits = [commit for commit in history if last < commit.version <= version]
        changes, complete = list(filter(_changes_rows, commits)), len(commits) == version - last
        if complete and not changes:
            return NothingNew()
        current, warnings = table.read(version), []
        overwritten = any(commit.parameters.get("mode") == "Overwrite" for commit in changes)
        if appends and overwritten and any(name.startswith("_lakelogic_") for name in current.columns):
            message = f"{self.name} was overwritten with fresh lineage, so every row would be appended again"
            raise RunError(message, where, START_AGAIN)
        whole = replace(whole, detected=whole.detected | {"after_version": last})
        if complete and all(
            c.parameters.get("mode", c.parameters.get("outputMode")) == "Append" for c in commits
        ):
            now_files, old_files = (
                set(map(posixpath.basename, rows.inputFiles())) for rows in (current, table.read(last))
            )
            added = current.where(F.col("_metadata.file_name").isin(sorted(now_files - old_files)))
            return self._with_rows(replace(whole, frame=added))
        enabled_since = not any("enableChangeDataFeed" in str(c.parameters) for c in commits)
        if complete and enabled_since and table.properties().get("delta.enableChangeDataFeed") == "true":
            sign = F.expr("IF(_change_type IN ('insert', 'update_postimage'), 1, -1)")
            signed = table.changes(last + 1, version).withColumn(_SIGN, sign)
        else:
            earlier = table.read(last).withColumn(_SIGN, F.lit(-1))
            signed = current.withColumn(_SIGN, F.lit(1)).unionByName(earlier, allowMissingColumns=True)
            message = f"{self.name} had other commits than appends, so two whole versions were compared"
            hint = "Set its property delta.enableChangeDataFeed to true, and only the changes are read."
            warnings.append(warning(message, where, hint))
        if overwritten or any(map(_deletes_rows, changes)):
            message = f"rows were removed from {self.name}; an increment does not pass that on"
            warnings.append(warning(message, where, START_AGAIN))
        return self._with_rows(
            replace(whole, frame=_net_additions(signed, current), pinned=False, warnings=tuple(warnings))
        )


def _changes_rows(commit: Commit) -> bool:
    facts = (commit.operation, commit.parameters.get("mode"), commit.metrics.get("numOutputRows"))
    return not commit.operation.startswith(_KEEP_ROWS) and facts != ("WRITE", "Append", "0")


def _deletes_rows(commit: Commit) -> bool:
    return commit.operation in ("DELETE", "RESTORE") or int(commit.metrics.get("numTargetRowsDeleted", 0)) > 0


def _by_watermark(contract: Contract, whole: Batch, before: Position | None) -> Batch | NothingNew:
    spec, columns = contract.selection, columns_of(whole.frame)
    wanted = spec.watermark_field or _LINEAGE_TIME
    name = find(wanted, columns)
    if name is None:
        hint = f"Set watermark_field. {suggest(wanted, [c for c in columns if not hidden.is_hidden(c)])}"
        raise SpecError(f"the source has no watermark column '{wanted}'", spec.where, hint)
    declared = contract.field(name)
    if declared and declared.masking:
        message = f"the watermark '{name}' is masked"
        raise SpecError(message, declared.where, "Use a column that may be stored as it is.")
    kind = declared.type if declared and columns[name] == STRING else columns[name]
    value = sort_key(identifier(name), columns[name], declared)

    def stored(text: str) -> str:
        return from_text(literal(text), kind).value

    old = (
        f"{value} <= {stored(before['watermark'])}" if before and before["watermark"] is not None else "FALSE"
    )
    counts = f"count({value})", f"count_if({old})", f"count_if({value} IS NULL)"
    figures = whole.frame.selectExpr(as_text(f"max({value})", kind, utc=False), *counts)
    highest, counted, passed, blank = figures.collect()[0]
    notes = []
    if before and (late := passed + blank - before["rows"]) > 0:
        message = (
            f"rows whose '{name}' is NULL or not above the watermark arrived, and are not read: {late:,}"
        )
        notes.append(
            warning(message, spec.where, f"Use 'watermark_strategy: delta_version'. Or: {START_AGAIN}")
        )
    if before and counted == passed:
        return NothingNew(tuple(notes))
    upto = f"{value} <= {stored(highest)}" if highest is not None else "FALSE"
    rows = whole.frame.where(f"NOT ({old}) AND {upto}" if before else f"{upto} OR {value} IS NULL")
    position = {"watermark": highest, "rows": counted - passed + (before["rows"] if before else blank)}
    detected = whole.detected | {"watermark": highest}
    return replace(whole, frame=rows, detected=detected, position=position, warnings=tuple(notes))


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
