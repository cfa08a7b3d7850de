"""The Delta targets that write by key, with a MERGE that is safe to repeat: merge and scd2."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.writes.merge import is_delete, merge_statement
from lakelogic_spark.compiler.writes.scd2 import Timeline, scd2_columns
from lakelogic_spark.delta.marks import BatchId, Mark, idempotent_write_options
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.errors import Problem
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import Columns, typed_nulls
from lakelogic_spark.targets.base import Receipt, Write
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.targets.salt import SALT_CHECK, require_same_salt, salt_check


class _KeyedTarget(DeltaTarget):
    def __init__(self, snapshot: Snapshot, contract: Contract, batch_id: BatchId, full_refresh: bool) -> None:
        super().__init__(snapshot, contract.target, batch_id, full_refresh)
        self.contract = contract

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        warnings = super().prepare(rows, inputs)
        if (check := salt_check(self.contract)) and not self.full_refresh:
            if self.snapshot.exists:
                require_same_salt(self.table, self.contract, rows, check)
            self.spec = replace(self.spec, properties={**self.spec.properties, SALT_CHECK: check})
        return warnings

    def _save(self, rows: DataFrame, write: Write) -> Receipt:
        receipt = super()._save(rows, write)
        if self.full_refresh and not receipt.repeated and (check := salt_check(self.contract)):
            self.table.set_properties({SALT_CHECK: check})  # Not before the old hashes are gone.
        return receipt

    def _columns(self, rows: DataFrame) -> Columns:
        return columns_of(rows.drop(hidden.LACKS))

    def _add_columns(self) -> None:
        """Create the table or add the batch's columns to it, as a MERGE needs."""
        self._create_or_alter()
        if self.snapshot.exists and (self.evolution.adds_columns or self._replaces_schema):
            nothing = self.table.spark.range(0).selectExpr(*typed_nulls(self.evolution.columns))
            if self._replaces_schema:
                self.table.write(nothing, "overwrite", {"overwriteSchema": "true"}, self.spec.partition_by)
            else:
                self.table.write(nothing, "append", {"mergeSchema": "true"})

    def _merge(self, statement: str, mark: Mark) -> Receipt:
        """Where the MERGE cannot be marked, or changed nothing and left no commit, an empty write is."""
        counts = self.table.execute_marked(statement, replace(mark, signed=True).to_json())
        if not (commit := self.table.commit_of(self.batch_id)):
            options = {**idempotent_write_options(mark.attempt), "userMetadata": mark.to_json()}
            self.table.write(self.table.read().limit(0), "append", options)
            commit = self.table.commit_of(self.batch_id)
        words = ("inserted", "updated", "deleted")
        return Receipt(commit, {word: int(counts.get(f"num_{word}_rows") or 0) for word in words})


class MergeTarget(_KeyedTarget):
    """One row per key."""

    def commit(self, write: Write) -> Receipt:
        deletes = self.spec.deletes
        if self.full_refresh and deletes and not deletes.flag:
            return self._save(write.rows.where(f"NOT {is_delete(deletes)}"), write)
        if self.full_refresh:
            return super().commit(write)
        self._add_columns()
        batch = write.views.add_input("batch", self.converted(write.rows, hidden.LACKS))
        statement = merge_statement(self.contract, self.table.sql, batch, write.mark.attempt)
        return self._merge(statement, write.mark)


class Scd2Target(_KeyedTarget):
    """One row per version of a key."""

    def commit(self, write: Write) -> Receipt:
        columns = self.evolution.columns
        if self.snapshot.exists and not self._replaces_schema and not write.run.omits_nulls:
            columns = self.table.columns() | columns  # A new version keeps what the batch lacks.
        batch = write.views.add_input("batch", self.converted(write.rows, hidden.LACKS))
        timeline = self._timeline(columns, tuple(batch.columns), write.run)
        timeline = replace(timeline, has_flags=hidden.LACKS in batch.hidden)
        if self.full_refresh:
            nothing = f"(SELECT {', '.join(typed_nulls(columns))} WHERE FALSE)"
            return self._save(
                self.table.spark.sql(timeline.changes(batch.sql, nothing, first_load=True)), write
            )
        first_load = not self.snapshot.exists or self.table.read().isEmpty()
        self._add_columns()
        changes = timeline.changes(batch.sql, self.table.sql, first_load=first_load)
        return self._merge(timeline.statement(self.table.sql, changes, write.mark.attempt), write.mark)

    def _columns(self, rows: DataFrame) -> Columns:
        columns = scd2_columns(self.contract, super()._columns(rows))
        self._timeline(columns, (), RunConstants()).check()
        return columns

    def _timeline(self, columns: Columns, arriving: tuple[str, ...], run: RunConstants) -> Timeline:
        assert self.spec.scd2
        return Timeline(self.contract, self.spec.scd2, columns, arriving, run)
