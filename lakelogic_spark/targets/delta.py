"""Committing a batch to a Delta target, marked so that a retry finds it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.writes.evolution import Evolution, evolve
from lakelogic_spark.delta.marks import BatchId, idempotent_write_options
from lakelogic_spark.delta.table import Commit, Table, needs_column_mapping
from lakelogic_spark.errors import LakelogicError, RunError, SpecError
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier, identifiers
from lakelogic_spark.sql.types import Columns


class Target:
    """Use in this order: `published`, `prepare` before any write, then `write` or `merge`."""

    def __init__(self, table: Table, spec: TargetSpec, batch: BatchId) -> None:
        self.table, self.spec, self.batch = table, spec, batch
        self.exists = table.exists()
        self.evolution: Evolution | None = None
        self._replaces_schema = self._was_empty = False

    @cached_property
    def history(self) -> list[Commit]:
        """As it was when first asked for."""
        with wrap_spark_errors(
            f"read the history of {self.table}",
            self.table.location.where,
            "The target must be a Delta table.",
        ):
            return self.table.history() if self.exists else []

    def published(self) -> Commit | None:
        """The commit of an earlier attempt at this batch."""
        return None if self.batch.is_new else self.batch.published_in(self.history)

    def prepare(self, columns: Columns, rows: DataFrame, *, full_refresh: bool = False) -> Evolution:
        """Work out how `columns` fit the table, and refuse now if `rows` could not be written."""
        spec = self.spec
        self._replaces_schema = full_refresh or (
            spec.strategy == "overwrite" and spec.evolution == "overwrite"
        )
        stored = self.table.columns() if self.exists and not self._replaces_schema else None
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
                raise
        return self.evolution

    def write(
        self, rows: DataFrame, facts: Mapping[str, Any], *, overwrite: bool = False, key: str = ""
    ) -> Commit | None:
        """Append or overwrite. None means that Delta already has a write for `key` (or the batch)."""
        assert self.evolution is not None
        spec, overwrite = self.spec, overwrite or self._replaces_schema
        plain = self.table.path and not (
            spec.cluster_by or spec.properties or needs_column_mapping(self.evolution.columns)
        )
        if self.exists or not plain:
            self._ready()
        options = {
            **idempotent_write_options(
                key or self.batch.key, [] if self.batch.is_new and not key else self.history
            ),
            "userMetadata": self.batch.mark(**facts),
            "overwriteSchema" if self._replaces_schema else "mergeSchema": "true",
            "partitionOverwriteMode": "static",
        }
        partitions = spec.partition_by if not self.exists or self._replaces_schema else ()
        self.table.write(self.converted(rows), "overwrite" if overwrite else "append", options, partitions)
        return self.batch.own_commit(self.table)

    def converted(self, rows: DataFrame) -> DataFrame:
        """`rows` in the table's types."""
        assert self.evolution is not None
        if not self.evolution.expressions:
            return self.table.read().limit(0)
        present = {name.lower() for name in rows.columns}
        wanted = {name: sql for name, sql in self.evolution.expressions.items() if name.lower() in present}
        return rows.selectExpr(*(f"{sql} AS {identifier(name)}" for name, sql in wanted.items()))

    def shape(self) -> None:
        """Create the table or add the batch's columns to it, as a MERGE needs."""
        assert self.evolution is not None
        self._ready()
        if self.exists and (self.evolution.adds_columns or self._replaces_schema):
            nothing = self.table.spark.range(0).selectExpr(
                *(
                    f"CAST(NULL AS {kind.sql}) AS {identifier(name)}"
                    for name, kind in self.evolution.columns.items()
                )
            )
            if self._replaces_schema:
                self.table.write(nothing, "overwrite", {"overwriteSchema": "true"}, self.spec.partition_by)
            else:
                self.table.write(nothing, "append", {"mergeSchema": "true"})

    def merge(self, statement: str, facts: Mapping[str, Any]) -> tuple[Commit, dict[str, int]]:
        """Run a MERGE that is safe to repeat, and return its commit and its counts.

        Where the platform refuses the setting that marks a MERGE, or it changed nothing and left no
        commit, an empty write after it carries the mark.
        """
        mark = self.batch.mark(**facts)
        counts = self.table.execute_marked(statement, self.batch.mark(**facts, signed=True))
        commit = self.batch.own_commit(self.table)
        if commit is None:
            self.table.write(
                self.table.read().limit(0),
                "append",
                {**idempotent_write_options(self.batch.attempt), "userMetadata": mark},
            )
            commit = self.batch.own_commit(self.table)
        assert commit is not None
        return commit, {
            word: int(counts.get(f"num_{word}_rows") or 0) for word in ("inserted", "updated", "deleted")
        }

    def verify(self, commit: Commit, accepted: int) -> None:
        """Check the ledger against the commit's own count."""
        written = commit.metrics.get("numOutputRows")
        if written is not None and int(written) != accepted:
            self.revert(
                commit, f"the target received {int(written):,} rows where the ledger has {accepted:,}"
            )

    def revert(self, commit: Commit, reason: str) -> None:
        """Take our commit back, unless another lies on top of it, and fail."""
        if self.table.version() != commit.version:
            raise RunError(
                reason,
                hint=(
                    f"Version {commit.version} of {self.table} is suspect, "
                    "and later commits follow it; inspect it."
                ),
            )
        if commit.version:
            self.table.execute(f"RESTORE TABLE {self.table.sql} TO VERSION AS OF {commit.version - 1}")
            raise RunError(
                f"{reason}, so the commit was undone", hint="Did the input change during the run? Run again."
            )
        raise RunError(
            reason,
            hint=f"Did the input change during the run? Remove the new table {self.table} and run again.",
        )

    def _ready(self) -> None:
        """Create the table, or bring its properties, clustering and types in line with the contract."""
        assert self.evolution is not None
        spec, table, columns = self.spec, self.table, self.evolution.columns
        if not self.exists:
            table.create(
                columns,
                partition_by=spec.partition_by,
                cluster_by=spec.cluster_by,
                properties=spec.properties,
                storage_path=spec.storage_path,
            )
            return
        if self._was_empty and not table.read().isEmpty():
            raise RunError(
                f"another run filled {table} while its schema was being replaced", hint="Run again."
            )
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
            raise SpecError(
                f"{self.table} is partitioned by [{', '.join(stored)}], "
                f"not by [{', '.join(self.spec.partition_by)}]",
                self.spec.where,
                "To change that, overwrite it with 'schema_policy: {evolution: overwrite}'.",
            )


def _folded(names: Any) -> list[str]:
    return [name.strip("`").lower() for name in names]
