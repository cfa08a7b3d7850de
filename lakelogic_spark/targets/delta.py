"""A Delta table as a target, for append and overwrite. `keyed` adds merge and scd2."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.writes.evolution import Evolution, evolve
from lakelogic_spark.delta.marks import (
    BatchId,
    Commit,
    idempotent_write_options,
    ledger_mismatch,
    marked_commits,
    require_sound,
)
from lakelogic_spark.delta.table import Snapshot, Table, needs_column_mapping
from lakelogic_spark.errors import LakelogicError, Problem, RunError, SpecError
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier, identifiers
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.targets.base import Receipt, Target, Write


class DeltaTarget(Target):
    """Commits with the batch's mark, so that a retry finds it. A `full_refresh` replaces rows and schema."""

    def __init__(
        self, snapshot: Snapshot, spec: TargetSpec, batch_id: BatchId, full_refresh: bool = False
    ) -> None:
        self.snapshot, self.table, self.spec = snapshot, snapshot.table, spec
        self.batch_id, self.full_refresh = batch_id, full_refresh
        self.evolution = Evolution({}, {})
        self._replaces_schema = full_refresh or spec.strategy == spec.evolution == "overwrite"
        self._was_empty = False

    def find(self, since: int = 0) -> Receipt | None:
        if self.batch_id.is_new:
            return None
        history = self.snapshot.recent(lambda c: c[-1].version <= since) if since else self.snapshot.history
        if not (commit := self.batch_id.published_in(history)):
            return None
        if not self.spec.is_keyed:
            require_sound(commit, str(self.table))
        return Receipt(commit, repeated=True, is_latest=commit is marked_commits(history)[0][0])

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        spec, columns = self.spec, self._columns(rows)
        if self.snapshot.exists:
            self.table.require_history()
        stored = self.table.columns() if self.snapshot.exists and not self._replaces_schema else None
        try:
            self.evolution = evolve(columns, stored, spec, str(self.table))
            if stored is not None and spec.partition_by:
                self._require_same_partitions()
        except LakelogicError:
            if rows.isEmpty() and not spec.is_keyed:
                self.evolution = Evolution(stored or {}, {})
            elif spec.evolution != "strict" and self.table.read().isEmpty():
                self._replaces_schema = self._was_empty = True
                self.evolution = evolve(columns, None, spec, str(self.table))
            else:
                probes = partial(_always, rows), partial(_always, self.table.read())
                self.evolution = evolve(columns, stored, spec, str(self.table), probes)
                if spec.partition_by:
                    self._require_same_partitions()
        return self.evolution.warnings

    def commit(self, write: Write) -> Receipt:
        receipt = self._save(write.rows, write)
        if receipt.commit and not receipt.repeated and (reason := ledger_mismatch(receipt.commit)):
            revert(self.table, receipt.commit, reason)
        return receipt

    def _columns(self, rows: DataFrame) -> Columns:
        """The columns that the load writes."""
        return columns_of(rows)

    def _save(self, rows: DataFrame, write: Write) -> Receipt:
        """Append or overwrite, unless Delta already has a write with this key."""
        spec, exists = self.spec, self.snapshot.exists
        needs_ddl = spec.cluster_by or spec.properties or needs_column_mapping(self.evolution.columns)
        if exists or needs_ddl or not self.table.path:
            self._create_or_alter()
        history = [] if self.batch_id.is_new or write.transaction else self.snapshot.history
        # Otherwise the id must not name a RESTORE: a late retry, to which that is lost, would use another.
        history = history if self.batch_id.may_be_undone(history) else []
        options = {
            **(write.transaction or idempotent_write_options(self.batch_id.key, history)),
            "userMetadata": write.mark.to_json(),
            "overwriteSchema" if self._replaces_schema else "mergeSchema": "true",
            "partitionOverwriteMode": "static",
        }
        if write.replaces and exists and not self._replaces_schema:
            options["replaceWhere"] = write.replaces("")
            options["userMetadata"] = replace(write.mark, partial=True).to_json()
        replaces = spec.strategy == "overwrite" or self._replaces_schema or "replaceWhere" in options
        mode = "overwrite" if replaces or write.is_whole else "append"
        partitions = spec.partition_by if not exists or self._replaces_schema else ()
        self.table.write(self.converted(rows), mode, options, partitions)
        if commit := self.table.commit_of(self.batch_id):
            return Receipt(commit)
        if (commit := self.batch_id.published_in(self.table.history())) and not spec.is_keyed:
            require_sound(commit, str(self.table))
        return Receipt(commit, repeated=True)

    def converted(self, rows: DataFrame, *carried: str) -> DataFrame:
        """Return `rows` in the table's types, with those of the hidden columns `carried` that they have."""
        if not self.evolution.expressions:
            return self.table.read().limit(0)
        present = {name.lower() for name in rows.columns}
        wanted = {name: sql for name, sql in self.evolution.expressions.items() if name.lower() in present}
        return rows.selectExpr(
            *(f"{sql} AS {identifier(name)}" for name, sql in wanted.items()),
            *(name for name in carried if name in present),
        )

    def _create_or_alter(self) -> None:
        """Create the table, or bring its properties, clustering and types in line with the contract."""
        spec, table, columns = self.spec, self.table, self.evolution.columns
        if not self.snapshot.exists:
            table.create(columns, spec.partition_by, spec.cluster_by, spec.properties, spec.storage_path)
            table.require_history()
            return
        if self._was_empty and not table.read().isEmpty():
            message = f"another run filled {table} while its schema was being replaced"
            raise RunError(message, hint="Run again.")
        self.evolution = self.evolution.on_spark(table.spark.version)
        if rewritten := self.evolution.rewritten:
            values = [
                f"{rewritten[name]} AS {identifier(name)}" if name in rewritten else identifier(name)
                for name in table.columns()
            ]
            options = {"overwriteSchema": "true", "partitionOverwriteMode": "static"}
            table.write(table.read().selectExpr(*values), "overwrite", options, table.partition_columns())
        wanted = dict(spec.properties)
        if needs_column_mapping(columns) and (self.evolution.adds_columns or self._replaces_schema):
            wanted.setdefault("delta.columnMapping.mode", "name")
        if self.evolution.widened:
            wanted["delta.enableTypeWidening"] = "true"
        current = table.properties() if wanted else {}
        if changed := {name: value for name, value in wanted.items() if current.get(name) != value}:
            table.set_properties(changed)
        for name, kind in self.evolution.widened.items():
            table.execute(f"ALTER TABLE {table.sql} ALTER COLUMN {identifier(name)} TYPE {kind.sql}")
        if spec.cluster_by and _folded(table.detail().get("clusteringColumns") or []) != _folded(
            spec.cluster_by
        ):
            table.execute(f"ALTER TABLE {table.sql} CLUSTER BY ({identifiers(spec.cluster_by)})")

    def _require_same_partitions(self) -> None:
        stored = self.table.partition_columns()
        if _folded(stored) != _folded(self.spec.partition_by):
            theirs, ours = ", ".join(stored), ", ".join(self.spec.partition_by)
            hint = "To change that, overwrite it with 'schema_policy: {evolution: overwrite}'."
            raise SpecError(
                f"{self.table} is partitioned by [{theirs}], not by [{ours}]", self.spec.where, hint
            )


def revert(table: Table, commit: Commit, reason: str) -> NoReturn:
    """Take our commit back, unless another lies on top of it, and fail."""
    if table.version() != commit.version:
        hint = f"Version {commit.version} of {table} is suspect, and later commits follow it; inspect it."
    elif commit.version:
        table.execute(f"RESTORE TABLE {table.sql} TO VERSION AS OF {commit.version - 1}")
        reason, hint = (
            f"{reason}, so the commit was undone",
            "Did the input change during the run? Run again.",
        )
    else:
        hint = f"Did the input change during the run? Remove the new table {table} and run again."
    raise RunError(reason, hint=hint)


def _always(rows: DataFrame, column: str, condition: str) -> bool:
    return bool(find(column, rows.columns)) and rows.where(f"NOT ({condition})").isEmpty()


def _folded(names: Any) -> list[str]:
    return [name.strip("`").lower() for name in names]
