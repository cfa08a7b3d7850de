"""A Delta table that is brought up to date: the rows of the keys that differ are replaced, in one commit."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import BatchId, idempotent_write_options
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.errors import DataError, Problem
from lakelogic_spark.reports.evidence import SyncCounts
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hashing import hash_of
from lakelogic_spark.sql.quoting import identifier, literals
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.targets.base import Receipt, Write
from lakelogic_spark.targets.delta import DeltaTarget

LARGE_TABLE_ROWS = 1_000
"""From this size on, the share of deleted rows is a gate."""
MAX_LISTED_KEYS = 20_000
"""With more differing keys, the table is written anew."""

_ID = f"{hidden.PREFIX}id"


@dataclass(frozen=True)
class HeldRows:
    """The target's `count` rows at one version. The batch replaces the `stale` ones; the rest are `kept`."""

    kept: DataFrame
    stale: DataFrame
    count: int


class SyncTarget(DeltaTarget):
    """Set `held` before the load. After `check`, `counts` says what the commit changes."""

    held: HeldRows

    def __init__(self, snapshot: Snapshot, migration: Migration, batch_id: BatchId) -> None:
        location = snapshot.table.location
        super().__init__(
            snapshot, TargetSpec(location, location.where, "append", evolution="allow"), batch_id
        )
        self.migration, self.counts = migration, SyncCounts()
        self._ids: list[int] | None = []

    def find(self, since: int = 0) -> Receipt | None:
        """A repeated sync doubles nothing, so one that has a commit still looks for what is new."""
        return None

    def check(self, write: Write) -> list[Problem]:
        fresh, is_keyed = self.converted(write.rows), bool(self.migration.validation.key_columns)
        columns = self._compared(fresh)
        new, old = (
            rows.selectExpr(f"{self._id(columns)} AS id", f"{hash_of(columns)} AS value", f"{sign} AS copies")
            for rows, sign in ((fresh, 1), (self._widened(self.held.stale, fresh), -1))
        )
        surplus = new.union(old).groupBy("id", "value").agg(F.sum("copies").alias("n")).where("n != 0")
        sides = surplus.groupBy("id").agg(
            F.expr("sum(greatest(n, 0)) AS new"), F.expr("sum(greatest(-n, 0)) AS old")
        )
        updated = "least(new, old)" if is_keyed else "0"
        changes = sides.selectExpr("id", f"new - {updated} AS i", f"{updated} AS u", f"old - {updated} AS d")
        found = changes.limit(MAX_LISTED_KEYS + 1).collect()
        self._ids = [row[0] for row in found] if len(found) <= MAX_LISTED_KEYS else None
        if self._ids is None:
            found = changes.selectExpr("0", "sum(i)", "sum(u)", "sum(d)").collect()
        self.counts = counts = SyncCounts(*(sum(row[n] for row in found) for n in (1, 2, 3)))
        # Without a key, an update is a delete and an insert.
        lost, limit = counts.deleted - (0 if is_keyed else counts.inserted), self.migration.max_delete_ratio
        if self.held.count >= LARGE_TABLE_ROWS and lost / self.held.count > limit:
            message = (
                f"sync would delete {lost:,} of the {self.held.count:,} rows of {self.table}, "
                f"above sync.max_delete_ratio {limit}"
            )
            raise DataError(
                message, self.migration.where, "The target is untouched. If that is right, raise the ratio."
            )
        return []

    def commit(self, write: Write) -> Receipt:
        if self._ids == [] and not self.evolution.adds_columns:
            return Receipt()
        fresh = self.converted(write.rows)
        identity = self._id(self._compared(fresh))
        rows = self._with_own_columns(fresh)
        write = replace(write, transaction=idempotent_write_options(write.mark.attempt))
        if self._ids is None or self.evolution.adds_columns:
            accepted = self.held.count + self.counts.inserted - self.counts.deleted
            rows, write = (
                self.held.kept.unionByName(rows, allowMissingColumns=True),
                replace(write, is_whole=True),
            )
        else:
            listed = [value for value in self._ids if value is not None]
            terms = [f"{identity} IN ({literals(listed)})"] if listed else []
            condition = " OR ".join([*terms, *([f"{identity} IS NULL"] if None in self._ids else [])])
            rows, write = rows.where(condition), replace(write, replaces=lambda _: condition)
            accepted = rows.count()
        self.evolution = replace(
            self.evolution, expressions={name: identifier(name) for name in rows.columns}
        )
        return super().commit(replace(write, rows=rows, mark=replace(write.mark, accepted=accepted)))

    def _compared(self, fresh: DataFrame) -> Columns:
        ignored = self.migration.validation.ignored
        return {name: kind for name, kind in columns_of(fresh).items() if name.lower() not in ignored}

    def _id(self, columns: Columns) -> str:
        """A whole number for each key. An integer key is its own, so that Delta can skip files."""
        names = [find(name, columns) or name for name in self.migration.validation.key_columns] or list(
            columns
        )
        if self.migration.validation.key_columns and len(names) == 1 and columns[names[0]].is_integer:
            return identifier(names[0])
        return hash_of({name: columns[name] for name in names})

    def _widened(self, stale: DataFrame, fresh: DataFrame) -> DataFrame:
        """With NULL in the columns that are new."""
        new = {name: kind for name, kind in columns_of(fresh).items() if not find(name, stale.columns)}
        return stale.selectExpr(
            "*", *(f"CAST(NULL AS {kind.sql}) AS {identifier(n)}" for n, kind in new.items())
        )

    def _with_own_columns(self, fresh: DataFrame) -> DataFrame:
        """An updated row keeps its values in the columns that only the target has.

        Where there is no key, or its column is new, a row is known by the columns that both sides have.
        """
        own = [identifier(name) for name in self.held.stale.columns if not find(name, fresh.columns)]
        shared = {n: kind for n, kind in self._compared(fresh).items() if find(n, self.held.stale.columns)}
        if not (own and shared):
            return fresh
        has_key = all(find(name, shared) for name in self.migration.validation.key_columns)
        identity = self._id(shared) if has_key else hash_of(shared)
        stale = self.held.stale.groupBy(F.expr(identity).alias(f"{_ID}_held"))
        values = stale.agg(F.expr(f"first(struct({', '.join(own)})) AS {_ID}_values"))
        joined = fresh.join(values, F.expr(f"{identity} <=> {_ID}_held"), "left")
        return joined.selectExpr(*map(identifier, fresh.columns), f"{_ID}_values.*")
