"""The Delta targets that write by key, with a MERGE that is safe to repeat: merge and scd2."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.writes.deletes import is_delete, is_flagged
from lakelogic_spark.compiler.writes.dimension import Dimension, scd2_columns
from lakelogic_spark.compiler.writes.merge import Merge, memory_columns
from lakelogic_spark.compiler.writes.scd2 import Versions
from lakelogic_spark.compiler.writes.timeline import Timeline, remembered_columns
from lakelogic_spark.delta.marks import BatchId, Mark, idempotent_write_options
from lakelogic_spark.delta.memory import Memory
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.errors import Problem
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import Columns, DataType, find, typed_nulls
from lakelogic_spark.targets.base import Receipt, Write
from lakelogic_spark.targets.delta import DeltaTarget, revert
from lakelogic_spark.targets.missing import Missing, find_missing
from lakelogic_spark.targets.salt import SALT_CHECK, require_same_salt, salt_check


class _KeyedTarget(DeltaTarget):
    def __init__(self, snapshot: Snapshot, contract: Contract, batch_id: BatchId, full_refresh: bool) -> None:
        super().__init__(snapshot, contract.target, batch_id, full_refresh)
        self.contract = contract
        self._missing: Missing | None = None

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        warnings = super().prepare(rows, inputs)
        if (check := salt_check(self.contract)) and not self.full_refresh:
            if self.snapshot.exists:
                require_same_salt(self.table, self.contract, rows, check)
            self.spec = replace(self.spec, properties={**self.spec.properties, SALT_CHECK: check})
        return warnings

    def check(self, write: Write) -> Sequence[Problem]:
        return self._find_missing(write).warnings

    def _find_missing(self, write: Write) -> Missing:
        is_complete = write.is_whole or write.replaces or (self.spec.reconcile and not write.mark.replay)
        if not is_complete or not self.snapshot.exists or self._replaces_schema:
            return Missing()
        if self._missing is None:
            stored = self.table.columns()
            new = {name: kind for name, kind in self.evolution.columns.items() if name not in stored}
            rows = f"(SELECT {', '.join(['*', *typed_nulls(new)])} FROM {self.table.sql})"
            self._missing = find_missing(self.contract, write, self._batch(write), rows, self._is_alive())
        return self._missing

    def _is_alive(self) -> str:
        """Whether a `stored` row stands for a key that has not been deleted."""
        return f"NOT {is_flagged(self.contract, 'stored.')}"

    def _batch(self, write: Write) -> Relation:
        rows = self.converted(write.rows, hidden.LACKS, hidden.VALUES_FROM)
        if given := columns_of(rows).get(hidden.VALUES_FROM):
            columns = self.evolution.columns
            fields = tuple((name, columns[find(name, columns) or name]) for name, _ in given.children)
            value = cast(hidden.VALUES_FROM, given, DataType("struct", children=fields)).value
            rows = rows.withColumn(hidden.VALUES_FROM, F.expr(value))
        return write.views.add_input("batch", rows)

    def _open_memory(self, write: Write, columns: Columns, *, afresh: bool) -> Memory | None:
        """Get the table ready for the commit, and open its memory if the contract needs one."""
        if not self.full_refresh:
            self._add_columns()
        if not self.spec.needs_memory:
            return None
        if self.full_refresh and not self.snapshot.exists:
            self._create_or_alter()
        return Memory(self.table, columns, write.mark.attempt, self.spec.remember_days, afresh=afresh)

    def _confirm(self, memory: Memory | None, receipt: Receipt, unchanged: int) -> Receipt:
        """Delta does not see that a MERGE read the memory, so a batch that came in between is caught here."""
        commit = None if receipt.repeated else receipt.commit
        if memory and commit and memory.confirm(commit) and not self.full_refresh:
            revert(self.table, commit, f"another run wrote to {self.table} at the same time")
        counts = {**receipt.counts, "unchanged": max(0, unchanged)} if receipt.counts else {}
        return replace(receipt, counts=counts)

    def _save(self, rows: DataFrame, write: Write) -> Receipt:
        receipt = super()._save(rows, write)
        if self.full_refresh and not receipt.repeated and (check := salt_check(self.contract)):
            self.table.set_properties({SALT_CHECK: check})  # Not before the old hashes are gone.
        return receipt

    def _columns(self, rows: DataFrame) -> Columns:
        return columns_of(rows.drop(hidden.LACKS, hidden.VALUES_FROM))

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
        spec, missing = self.spec, self._find_missing(write)
        columns = memory_columns(spec, self.evolution.columns)
        memory = self._open_memory(write, columns, afresh=self.full_refresh or write.is_whole)
        batch, recalled = self._batch(write), _recall(memory, write)
        merge = Merge(
            self.contract, batch, write.run, recalled, missing.query, write.replaces, write.is_whole
        )
        if memory:
            records = self.table.spark.sql(merge.to_remember(None if self.full_refresh else self.table.sql))
            memory.remember(None if records.isEmpty() else records)
        if not self.full_refresh:
            receipt = self._merge(merge.statement(self.table.sql, write.mark.attempt), write.mark)
        elif spec.deletes and not spec.soft_delete:
            receipt = self._save(write.rows.where(f"NOT {is_delete(spec.deletes)}"), write)
        else:
            receipt = super().commit(write)
        return self._confirm(memory, receipt, write.accepted + missing.count - sum(receipt.counts.values()))


class Scd2Target(_KeyedTarget):
    """One row per version of a key."""

    def commit(self, write: Write) -> Receipt:
        spark, missing, table = self.table.spark, self._find_missing(write), self._dimension(write.run.utc)
        first_load = self.full_refresh or not self.snapshot.exists or self.table.read().isEmpty()
        memory = self._open_memory(write, remembered_columns(table), afresh=self.full_refresh)
        nothing = f"(SELECT {', '.join(typed_nulls(table.columns))} WHERE FALSE)"
        timeline = Timeline(
            table,
            self._batch(write),
            write.run,
            nothing if self.full_refresh else self.table.sql,
            _recall(memory, write),
            missing.query,
            write.is_whole,
            bool(write.mark.replay),
        )
        versions = Versions(timeline, first_load=first_load)
        changing, to_remember = spark.sql(versions.counts()).collect()[0]
        if memory:
            memory.remember(spark.sql(versions.to_remember()) if to_remember else None)
        if self.full_refresh:
            receipt = self._save(spark.sql(versions.changes()), write)
        else:
            receipt = self._merge(versions.statement(write.mark.attempt), write.mark)
        return self._confirm(memory, receipt, write.accepted - changing)

    def _columns(self, rows: DataFrame) -> Columns:
        table = Dimension(self.contract, scd2_columns(self.contract, super()._columns(rows)))
        if table.scd2.unknown_member is not None:
            table.unknown_member()  # Raises now for settings that do not fit the columns.
        return table.columns

    def _dimension(self, utc: bool = True) -> Dimension:
        stored = self.table.columns() if self.snapshot.exists and not self._replaces_schema else {}
        return Dimension(self.contract, stored | self.evolution.columns, utc)

    def _is_alive(self) -> str:
        table = self._dimension()
        current = f"CAST(stored.{identifier(table.scd2.current)} AS BOOLEAN)"
        return f"{current} AND NOT {table.is_unknown_member('stored.')}"


def _recall(memory: Memory | None, write: Write) -> str | None:
    records = memory.recall() if memory else None
    return None if records is None else write.views.add_input("memory", records).sql
