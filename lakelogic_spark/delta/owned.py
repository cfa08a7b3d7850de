"""Delta tables whose layout is ours, such as the quarantine, the run log and the state of increments."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.table import FORMAT_VERSION, Table
from lakelogic_spark.spark.tables import columns_of


@dataclass
class OwnedTable:
    """A table of one `kind`, created with its format `version` when the first rows arrive.

    A later format has only more columns, so the first append to a table of an earlier one migrates it.
    """

    table: Table
    kind: str
    version: int
    properties: Mapping[str, str] = field(default_factory=dict)
    storage_path: str | None = None
    _exists: bool | None = None
    _is_outdated: bool = False

    def exists(self) -> bool:
        """Also refuses a table of another kind, or of a later format."""
        if self._exists is None:
            if found := self.table.exists():
                self._is_outdated = self.table.require_format(self.version, self.kind) < self.version
            self._exists = found
        return self._exists

    def append(self, rows: DataFrame, options: Mapping[str, str] | None = None) -> None:
        format = {FORMAT_VERSION: f"{self.kind}/{self.version}"}
        if not self.exists():
            properties = {**format, **self.properties}
            self.table.create(columns_of(rows), properties=properties, storage_path=self.storage_path)
            self._exists = True
        elif self._is_outdated:  # First, so that no earlier release reads the new rows.
            self.table.set_properties(format)
            self._is_outdated = False
        self.table.write(rows, "append", {"mergeSchema": "true", **(options or {})})

    def put(self, rows: DataFrame, batch_id: BatchId, condition: str) -> None:
        """Make `rows` the batch's only rows; `condition` selects those.

        A first attempt only appends, which conflicts with no other run.
        """
        if self.exists() and not batch_id.is_new and not self.table.read().where(condition).isEmpty():
            self.replace(rows, condition, batch_id.mark.to_json())
        else:
            self.append(rows, {"userMetadata": batch_id.mark.to_json()})

    def replace(self, rows: DataFrame, condition: str, mark: str = "") -> None:
        self.table.write(
            rows, "overwrite", {"replaceWhere": condition, "mergeSchema": "true", "userMetadata": mark}
        )
