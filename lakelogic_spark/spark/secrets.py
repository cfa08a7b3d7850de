"""Hand a secret to Spark so that it stays out of the event log and the UI."""

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.spark.session import is_connect
from lakelogic_spark.sql.quoting import literal

_LOGGED_LEVELS = 8


def secret_row(spark: SparkSession, name: str, value: str) -> DataFrame:
    """One row that holds `value` as data, where a plan would show a literal."""
    if is_connect(spark):  # The server logs a request's SQL too, but not its data.
        return spark.createDataFrame([(value,)], f"{name} string")
    return spark.sql(f"SELECT * FROM VALUES ({literal(value)}) AS secret({name})")


def with_hidden_options(rows: DataFrame) -> DataFrame:
    """Put a reader's options below the levels of a request that a Spark Connect server logs."""
    for _ in range(_LOGGED_LEVELS // 2 if is_connect(rows.sparkSession) else 0):
        rows = rows.select("*")  # Two levels: a relation and its projection.
    return rows
