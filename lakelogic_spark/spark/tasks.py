"""How far the tasks of Spark's running stages have come."""

from collections.abc import Callable

from pyspark.sql import SparkSession

from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.session import is_connect


def task_counter() -> Callable[[], tuple[int, int]]:
    """For the active session: a function for the tasks done, and all. Spark Connect does not tell them."""
    spark = SparkSession.getActiveSession()
    if spark is None or is_connect(spark):
        return lambda: (0, 0)
    tracker = spark.sparkContext.statusTracker()

    def count() -> tuple[int, int]:
        try:
            stages = [info for info in map(tracker.getStageInfo, tracker.getActiveStageIds()) if info]
        except SPARK_ERRORS:
            return 0, 0
        return sum(stage.numCompletedTasks for stage in stages), sum(stage.numTasks for stage in stages)

    return count
