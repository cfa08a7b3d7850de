"""The quarantine table, batch by batch."""

from collections.abc import Iterable

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.quarantine import CONTRACT, FORMAT, ROW_ID, RUN_ID, SOURCE, STATE
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.sql.hidden import PREFIX
from lakelogic_spark.sql.quoting import literal, literals

_MAX_RUNS = 100_000


class Quarantine:
    """One batch's part of a quarantine table. The table is not created until a row needs it."""

    def __init__(self, table: Table, batch_id: BatchId, storage_path: str | None = None) -> None:
        properties = {
            "delta.columnMapping.mode": "name",
            "delta.dataSkippingStatsColumns": f"{RUN_ID},{STATE}",
        }
        self.table, self.batch_id = table, batch_id
        self.owned = OwnedTable(table, "quarantine", FORMAT, properties, storage_path)

    def of_runs(self, run_ids: Iterable[str]) -> str:
        return f"{RUN_ID} IN ({literals(run_ids)}) AND {CONTRACT} = {literal(self.batch_id.name)}"

    def write(self, bad: DataFrame) -> DataFrame:
        """Replace this batch's rows and return them as stored. With no row, no table is created."""
        # isEmpty would try the partitions in waves, which is slow for the batch that has no bad row.
        if not self.owned.exists() and not bad.select().limit(1).count():
            return bad.limit(0)
        self.put(bad)
        return self._stored()

    def put(self, bad: DataFrame) -> None:
        """Replace this batch's rows."""
        self.owned.put(bad, self.batch_id, self.of_runs([self.batch_id.run_id]))

    def clear(self) -> None:
        """This attempt has no bad rows; remove those of an earlier one."""
        if not self.batch_id.is_new and self.owned.exists() and not self._stored().isEmpty():
            self.owned.replace(
                self._stored().limit(0), self.of_runs([self.batch_id.run_id]), self.batch_id.mark.to_json()
            )

    def _stored(self) -> DataFrame:
        return self.table.read().where(self.of_runs([self.batch_id.run_id]))

    def undo(self) -> None:
        """Put back the rows that this batch had before `write`."""
        if self.owned.exists() and (commit := self.table.commit_of(self.batch_id)):
            condition = self.of_runs([self.batch_id.run_id])
            self.owned.replace(self.table.read(commit.version - 1).where(condition), condition)

    def delete_runs(self, run_ids: list[str]) -> None:
        """Remove the rows of runs that were never published, once a later run has evaluated them again."""
        if run_ids and self.owned.exists():
            self.table.execute(f"DELETE FROM {self.table.sql} WHERE {self.of_runs(run_ids)}")

    def supersede_all_but(self, run_id: str) -> None:
        """After a fresh start, earlier rows stay as a record but are no longer to be replayed."""
        self._supersede(f"{RUN_ID} != {literal(run_id)}")

    def supersede_runs(self, run_ids: list[str]) -> None:
        if run_ids:
            self._supersede(self.of_runs(run_ids))

    def supersede_files(self, paths: list[str], run_id: str) -> None:
        """That run has loaded these files in place of their earlier versions."""
        self._supersede(f"{RUN_ID} != {literal(run_id)} AND {SOURCE} IN ({literals(paths)})")

    def supersede_rows(self, ids: str) -> None:
        """`ids` is a view of row ids."""
        self.table.execute(
            f"MERGE INTO {self.table.sql} USING (SELECT DISTINCT {ROW_ID} AS {PREFIX}id FROM {ids}) "
            f"ON {ROW_ID} = {PREFIX}id AND {self._active} WHEN MATCHED THEN UPDATE SET {STATE} = 'superseded'"
        )

    def active(self) -> DataFrame:
        """The contract's rows that still need attention."""
        return self.table.read().where(self._active)

    def runs_with_active_rows(self, among: Iterable[str] | None = None, condition: str = "TRUE") -> list[str]:
        if not self.owned.exists():
            return []
        rows = self.active().where(condition).where("TRUE" if among is None else self.of_runs(among))
        return [row[0] for row in rows.select(RUN_ID).distinct().limit(_MAX_RUNS).collect() if row[0]]

    @property
    def _active(self) -> str:
        return f"{CONTRACT} = {literal(self.batch_id.name)} AND {STATE} = 'active'"

    def _supersede(self, condition: str) -> None:
        if self.owned.exists():
            chosen = f"{self._active} AND {condition}"
            self.table.execute(f"UPDATE {self.table.sql} SET {STATE} = 'superseded' WHERE {chosen}")
