"""What a contract's commit would remove from its target, which the user may not have meant."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.errors import DataError, Problem, warning
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import find
from lakelogic_spark.targets.base import Receipt, Target, Write

_SHOWN = 3


@dataclass
class GuardedTarget(Target):
    """A contract's Delta `target`, which stops a backfill that has no rows and names dropped partitions."""

    target: Target
    snapshot: Snapshot
    contract: Contract

    def find(self, since: int = 0) -> Receipt | None:
        return self.target.find(since)

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        return self.target.prepare(rows, inputs)

    def check(self, write: Write) -> Sequence[Problem]:
        spec, days, table = self.contract.target, self.contract.selection.backfill, self.snapshot.table
        if not self.snapshot.exists:
            return self.target.check(write)
        if days and write.replaces and not write.accepted:
            if not table.read().where(write.replaces("")).isEmpty():
                message = (
                    f"the source has no row of {days}, so the backfill would empty those days of {table}"
                )
                hint = "The target is untouched. Check the dates, and that the source still holds those days."
                raise DataError(message, spec.where, hint)
        elif spec.strategy == "overwrite" and spec.partition_by and write.accepted and not days:
            return [*self._dropped_partitions(write.rows), *self.target.check(write)]
        return self.target.check(write)

    def commit(self, write: Write) -> Receipt:
        return self.target.commit(write)

    def _dropped_partitions(self, rows: DataFrame) -> list[Problem]:
        table = self.snapshot.table
        if not (names := table.partition_columns()) or not all(find(name, rows.columns) for name in names):
            return []
        texts = [f"CAST({identifier(name)} AS STRING)" for name in names]
        found = table.read().selectExpr(*texts).subtract(rows.selectExpr(*texts)).limit(_SHOWN + 1).collect()
        if not found:
            return []
        shown = sorted("/".join(map("{}={}".format, names, row)) for row in found)
        listed = ", ".join(shown[:_SHOWN]) + (" and more" if len(shown) > _SHOWN else "")
        message = f"the overwrite drops the partitions of {table} that the batch lacks: {listed}"
        hint = "To replace only some days, backfill them with --reprocess-from and --reprocess-to."
        return [warning(message, self.contract.target.where, hint)]
