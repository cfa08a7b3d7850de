"""Sources about which nothing can be assumed: a caller's DataFrame, and a Spark SQL query."""

from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.delta.attempts import START_AGAIN
from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.delta.table import register_mentioned
from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.sources.base import Batch, NothingNew, Source, SpecSource, Unread
from lakelogic_spark.sources.files.columns import with_value_options
from lakelogic_spark.sources.watermark import LINEAGE_TIME, by_watermark
from lakelogic_spark.sources.window import in_window
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.scanning import embed


class DataFrameSource(Source):
    name = "DataFrame"

    def __init__(self, frame: DataFrame) -> None:
        self.frame = frame

    def read(self) -> Batch:
        return Batch(self.frame, False, "dataframe", {"format": "dataframe"})


class QuerySource(SpecSource):
    has_increments = True

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        selection, whole = contract.selection, with_value_options(self.read(), self.spec, self.expected)
        if selection.window:
            return in_window(contract, whole)
        if not cursor.is_incremental or (selection.load_mode == "cdc" and not selection.watermark_field):
            return whole
        way, before = f"{(selection.watermark_field or LINEAGE_TIME).lower()} of a query", cursor.position
        if before is not None and before.get("way") != way:
            message = "the query's watermark is not what the earlier runs followed"
            raise RunError(message, self.spec.where, START_AGAIN)
        before = None if before and before.get("unread") else before
        with wrap_spark_errors("run the query", self.spec.where):
            # Stored first, so that the watermark and the rows are of one evaluation.
            whole = replace(whole, frame=self.usage.keep(whole.frame), pinned=True)
            found = by_watermark(contract, whole, before)
        found = replace(found, position={**found.position, "way": way}) if found.position else found
        if not selection.backfill:
            return found
        unread = Unread(found) if isinstance(found, Batch) else None
        return replace(whole, position=before or {"way": way, "unread": True}, unread=unread)

    def read(self) -> Batch:
        query = self.spec.sql or ""
        register_mentioned(self.spark, [query])
        with wrap_spark_errors(
            "analyse the query", self.spec.where, "It must be valid Spark SQL.", SpecError
        ):
            return Batch(self.spark.sql(f"SELECT * FROM {embed(query)}"), False, "sql")
