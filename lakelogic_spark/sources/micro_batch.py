"""One micro-batch of a streaming query as a source. Its position is each query's last batch."""

from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import RunError, warning
from lakelogic_spark.sources.base import Batch, NothingNew
from lakelogic_spark.sources.dataframe import DataFrameSource
from lakelogic_spark.spec.contract import Contract

_WAY = "streaming queries"
_QUERIES_KEPT = 20


class MicroBatch(DataFrameSource):
    """The batch of this `number`, of the `query` with that id. A new checkpoint makes a new query."""

    name = "stream"
    has_increments = True

    def __init__(self, frame: DataFrame, query: str, number: int) -> None:
        super().__init__(frame)
        self.query, self.number = query, number

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        before, warnings = cursor.position, []
        if before is not None and before.get("way") != _WAY:
            message = f"the earlier runs of {contract.name} into this target were not of a streaming query"
            raise RunError(
                message, contract.where, "Give the contract an 'identity' of its own for the stream."
            )
        reached = dict((before or {}).get("batches", ()))
        last = reached.pop(self.query, None)
        if last is not None and self.number <= last:
            return NothingNew()
        if contract.target.strategy != "overwrite":
            self._require_no_gap(last, cursor)
            if reached and last is None:
                message = "the checkpoint is new, so rows that its source gives again are loaded again"
                warnings.append(warning(message, hint="Have the source start where the earlier query ended."))
        batches = [*reached.items(), (self.query, self.number)][-_QUERIES_KEPT:]
        batch = self.read()
        detected = batch.detected | {"query": self.query, "batch": self.number}
        return replace(
            batch,
            detected=detected,
            warnings=tuple(warnings),
            position={"way": _WAY, "is_stream": True, "batches": batches},
        )

    def _require_no_gap(self, last: int | None, cursor: Cursor) -> None:
        """Spark never offers a finished batch again. A checkpoint may also come from another sink."""
        if last is None and self.number and cursor.target:
            marks = (commit.mark for commit in cursor.target.history if commit.mark)
            last = -1 if any(mark.run_id.startswith(self.query) for mark in marks) else None
        if last is not None and self.number > last + 1:
            message = (
                f"the checkpoint is at batch {self.number}, and the target lacks those from {last + 1} on"
            )
            hint = (
                "It was restored to an earlier version. Undo that; or start the source at the first "
                "lost row, with a new checkpoint."
            )
            raise RunError(message, hint=hint)
