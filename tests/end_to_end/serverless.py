"""The documented limits of Databricks serverless compute, imposed on a Spark Connect client.

Spark Connect itself already has no sparkContext and no RDDs.
"""

import re
import sys

from pyspark.errors import AnalysisException

SETTINGS = {
    "spark.databricks.execution.timeout",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
}
FRAME_METHODS = (
    "cache persist unpersist checkpoint localCheckpoint createGlobalTempView createOrReplaceGlobalTempView"
)
CATALOG_METHODS = "cacheTable uncacheTable clearCache isCached refreshTable refreshByPath"
STATEMENTS = re.compile(r"\s*(CACHE|UNCACHE|CLEAR\s+CACHE|REFRESH|SET|RESET)\b", re.IGNORECASE)


def impose(spark, monkeypatch):
    def restrict(owner, name, allowed):
        original = getattr(type(owner), name)

        def method(self, *arguments, **named):
            # The client reads settings of its own, which the platform's build of it may do too.
            if not sys._getframe(1).f_globals["__name__"].startswith("pyspark.") and not allowed(*arguments):
                raise AnalysisException(f"[NOT_SUPPORTED_WITH_SERVERLESS] {name}{arguments} is refused")
            return original(self, *arguments, **named)

        monkeypatch.setattr(type(owner), name, method)

    for owner, names in ((spark.range(0), FRAME_METHODS), (spark.catalog, CATALOG_METHODS)):
        for name in names.split():
            restrict(owner, name, lambda *_: False)
    for name in ("get", "set", "unset"):
        restrict(spark.conf, name, lambda key, *_: key in SETTINGS)
    restrict(spark.range(0).write, "format", lambda name: name not in ("noop", "jdbc"))
    restrict(spark, "sql", lambda statement, *_: not STATEMENTS.match(statement))
