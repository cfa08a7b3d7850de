"""Let a job read old versions of Delta tables whose files are still there."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.session import setting

_ENFORCED = "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration"
_lock = threading.Lock()
_jobs: Counter[int] = Counter()
_before: dict[int, str | None] = {}


@contextmanager
def old_versions_allowed(spark: SparkSession) -> Iterator[None]:
    """From Delta 4.1, a version that is a week old is refused, whether or not VACUUM has run.

    That is the version before any commit to a quiet table. The setting that lifts the refusal holds
    until the session's last such block ends, where the platform allows it at all.
    """
    session = id(spark)
    with _lock, suppress(*SPARK_ERRORS):
        _jobs[session] += 1
        if _jobs[session] == 1:
            before = setting(spark, _ENFORCED)
            spark.conf.set(_ENFORCED, "false")
            _before[session] = before
    try:
        yield
    finally:
        with _lock, suppress(*SPARK_ERRORS):
            _jobs[session] -= 1
            if not _jobs[session] and session in _before:
                before = _before.pop(session)
                spark.conf.unset(_ENFORCED) if before is None else spark.conf.set(_ENFORCED, before)
