"""The overlap table: digests of the rows that a contract's next increment will read from its database again.

Each batch adds a set of its own, and names it in its position. So a set counts exactly when that batch does.
"""

import datetime
import uuid
from contextlib import suppress

from pyspark.sql import DataFrame

from lakelogic_spark.delta import upkeep
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.reports.model import now
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.sql.quoting import literal, literals

FORMAT = 1
SUFFIX = "_overlap"
ROW_DIGEST, KEY_DIGEST = "row_digest", "key_digest"
"""Of all of a row's values; and of its key and watermark, which outlast a change of columns."""
KEPT = datetime.timedelta(days=7)
"""As long as Delta keeps what a RESTORE of the target needs."""


class SeenRows:
    """One contract's sets, in the table beside its `state`."""

    def __init__(self, state: Table, contract: str) -> None:
        self.table, self.contract = Table.at(state.spark, state.location.with_suffix(SUFFIX)), contract
        self.owned = OwnedTable(self.table, "overlap", FORMAT)

    def read(self, name: str) -> DataFrame | None:
        if not self.owned.exists():
            return None
        rows = self.table.read().where(f"name = {literal(name)}")
        return None if rows.isEmpty() else rows

    def add(self, digests: DataFrame) -> str:
        """Return the new set's name."""
        name = uuid.uuid4().hex
        facts = {"contract": self.contract, "name": name, "recorded_at": now()}
        self.owned.append(digests.selectExpr(*(f"{literal(v)} AS {n}" for n, v in facts.items()), "*"))
        return name

    def prune(self, in_use: list[str]) -> None:
        """A failure costs only space."""
        old = f"contract = {literal(self.contract)} AND recorded_at < {literal(now() - KEPT)}"
        with suppress(*SPARK_ERRORS):
            if self.owned.exists():
                self.table.execute(
                    f"DELETE FROM {self.table.sql} WHERE {old} AND name NOT IN ({literals(in_use)})"
                )
                upkeep.compact(self.table)
