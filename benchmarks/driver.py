"""What the JVM of a classic session knows about the work that it has done."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from pyspark.sql import SparkSession


def _status(spark: SparkSession) -> Any:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return context.statusStore()


def shuffled_bytes(spark: SparkSession) -> int:
    """All that this session's executors have written to shuffles."""
    executors = _status(spark).executorList(False)
    return sum(executors.apply(n).totalShuffleWrite() for n in range(executors.size()))


def received_by_stage(spark: SparkSession) -> dict[int, int]:
    """The bytes of task results that came to the driver, for each stage that Spark still remembers."""
    no_quantiles = spark.sparkContext._gateway.new_array(spark._jvm.double, 0)
    stages = _status(spark).stageList(None, False, False, no_quantiles, None)
    return {stage.stageId(): stage.resultSize() for stage in map(stages.apply, range(stages.size()))}


def live_heap(spark: SparkSession) -> int:
    """Bytes in use after a full collection."""
    spark._jvm.System.gc()
    runtime = spark._jvm.Runtime.getRuntime()
    return runtime.totalMemory() - runtime.freeMemory()


def cost(spark: SparkSession, work: Callable[[], object]) -> tuple[float, int, int]:
    """The seconds that `work` takes, the bytes that it sends to the driver, and the heap in use after it."""
    before, start = received_by_stage(spark), time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    received = sum(n for stage, n in received_by_stage(spark).items() if stage not in before)
    return seconds, received, live_heap(spark)
