"""Sources about which nothing can be assumed: a caller's DataFrame, and a Spark SQL query."""

from pyspark.sql import DataFrame

from lakelogic_spark.delta.table import register_mentioned
from lakelogic_spark.errors import SpecError
from lakelogic_spark.sources.base import Batch, Source, SpecSource
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.sql.scanning import embed


class DataFrameSource(Source):
    name = "DataFrame"

    def __init__(self, frame: DataFrame) -> None:
        self.frame = frame

    def read(self) -> Batch:
        return Batch(self.frame, False, "dataframe", {"format": "dataframe"})


class QuerySource(SpecSource):
    def read(self) -> Batch:
        query = self.spec.sql or ""
        register_mentioned(self.spark, [query])
        with wrap_spark_errors(
            "analyse the query", self.spec.where, "It must be valid Spark SQL.", SpecError
        ):
            return Batch(self.spark.sql(f"SELECT * FROM {embed(query)}"), False, "sql")
