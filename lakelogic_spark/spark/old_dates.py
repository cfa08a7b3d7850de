"""Let Spark 3.5 write dates before 1582 and timestamps before 1900, as Spark 4 does."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.session import setting

_SETTINGS = ("spark.sql.parquet.datetimeRebaseModeInWrite", "spark.sql.parquet.int96RebaseModeInWrite")
_lock = threading.Lock()
_users: Counter[tuple[int, str]] = Counter()


@contextmanager
def old_dates_allowed(spark: SparkSession) -> Iterator[None]:
    """Lift Spark's default refusal until the session's last such block ends. A caller's own choice is kept.

    Parquet's writer has no option for it. East of UTC, even scd2's default start is such a timestamp.
    """
    held = []
    with _lock, suppress(*SPARK_ERRORS):  # A platform may refuse to tell or change a setting.
        for name in _SETTINGS:
            if not _users[id(spark), name]:
                if spark.conf.get(name) != "EXCEPTION" or setting(spark, name):
                    continue
                spark.conf.set(name, "CORRECTED")
            _users[id(spark), name] += 1
            held.append(name)
    try:
        yield
    finally:
        with _lock:
            for name in held:
                _users[id(spark), name] -= 1
                if not _users[id(spark), name]:
                    del _users[id(spark), name]
                    with suppress(*SPARK_ERRORS):  # The session may be gone.
                        spark.conf.unset(name)
