"""Run small, independent queries side by side. Each spends most of its time waiting for Spark."""

import contextvars
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import pyspark
from pyspark.sql import SparkSession

from lakelogic_spark.spark.session import is_connect

T = TypeVar("T")

THREADS = 8


@dataclass(frozen=True)
class Background:
    spark: SparkSession
    pool: ThreadPoolExecutor

    def start(self, work: Callable[[], T]) -> Future[T]:
        """The work's jobs join the caller's job group, pool and tags, so cancelling those cancels them."""
        return self.pool.submit(contextvars.copy_context().run, _inheriting(self.spark, work))


@contextmanager
def background(spark: SparkSession, threads: int = THREADS) -> Iterator[Background]:
    """No work outlives the block. An error is raised only by asking its future for the result."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="lakelogic")
    try:
        yield Background(spark, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _inheriting(spark: SparkSession, work: Callable[[], T]) -> Callable[[], T]:
    if is_connect(spark):
        tags = set(spark.getTags())

        def tagged() -> T:
            for tag in tags:
                spark.addTag(tag)
            return work()

        return tagged
    if pyspark.__version__.startswith("3."):
        return pyspark.inheritable_thread_target(work)
    wrap = pyspark.inheritable_thread_target(spark)
    # Where Python's threads are not pinned to the JVM's, PySpark hands its argument back.
    return wrap(work) if callable(wrap) else work
