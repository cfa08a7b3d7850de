"""Settings of a caller's session that a job changes, and puts back."""

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial

from pyspark.sql import SparkSession

from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.session import is_connect, setting, side_session

_REBASE_MODES = ("spark.sql.parquet.datetimeRebaseModeInWrite", "spark.sql.parquet.int96RebaseModeInWrite")
_TIME_TRAVEL = "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration"
_CLASSES_KEPT = "spark.sql.codegen.cache.maxEntries"
_LOG_PARTITIONS, _USUAL_LOG_PARTITIONS = "spark.databricks.delta.snapshotPartitions", 50

INTERPRETED = {
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
}
"""For queries so small that generating code, and planning again, take longer than the work."""

_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()
_before: dict[tuple[int, str], str | None] = {}


@contextmanager
def job_settings(spark: SparkSession) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(old_versions_allowed(spark))
        for name in _REBASE_MODES:
            stack.enter_context(_changed(spark, name, partial(_rebase_mode, spark, name)))
        stack.enter_context(_changed(spark, _LOG_PARTITIONS, partial(_log_partitions, spark)))
        yield


@contextmanager
def session_for_log(spark: SparkSession) -> Iterator[SparkSession]:
    """Where to read the log of a table on the local disk.

    By default Spark keeps 100 generated classes, and those of a log would push out the run's own.
    """
    is_short = (setting(spark, _CLASSES_KEPT) or "100") == "100" and not is_connect(spark)
    if not (is_short and (partitions := setting(spark, _LOG_PARTITIONS))):
        yield spark
        return
    with side_session(spark, INTERPRETED | {_LOG_PARTITIONS: partitions}) as other:
        yield other or spark


def old_versions_allowed(spark: SparkSession) -> AbstractContextManager[None]:
    """From Delta 4.1, a version that is a week old is refused, whether or not VACUUM has run.

    That is the version before any commit to a quiet table.
    """
    return _changed(spark, _TIME_TRAVEL, lambda: "false")


def _rebase_mode(spark: SparkSession, name: str) -> str | None:
    """Let Spark 3.5 write dates before 1582 and timestamps before 1900. A caller's own choice is kept.

    Parquet's writer has no option for it. East of UTC, even scd2's default start is such a timestamp.
    """
    return "CORRECTED" if spark.conf.get(name) == "EXCEPTION" and not setting(spark, name) else None


def _log_partitions(spark: SparkSession) -> str | None:
    """Delta reads a log in several stages of 50 tasks. With fewer cores, that is most of a small run."""
    local = re.fullmatch(r"local(?:\[(\d+|\*).*)?", setting(spark, "spark.master") or "")
    if not local or setting(spark, _LOG_PARTITIONS):
        return None
    cores = (os.cpu_count() or 1) if local[1] == "*" else int(local[1] or 1)
    return str(min(cores, _USUAL_LOG_PARTITIONS))


@contextmanager
def _changed(spark: SparkSession, name: str, choose: Callable[[], str | None]) -> Iterator[None]:
    """The value that `choose` gives, if any, holds until the session's last such block ends."""
    key = id(spark), name
    with _lock, suppress(*SPARK_ERRORS):  # A platform may refuse to tell or change a setting.
        _users[key] += 1
        if _users[key] == 1 and (value := choose()):
            before = setting(spark, name)
            spark.conf.set(name, value)
            _before[key] = before
    try:
        yield
    finally:
        with _lock, suppress(*SPARK_ERRORS):  # The session may be gone.
            _users[key] -= 1
            if not _users[key] and key in _before:
                before = _before.pop(key)
                spark.conf.unset(name) if before is None else spark.conf.set(name, before)
