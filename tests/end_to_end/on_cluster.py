"""For spark-submit: check the large table, then play the scenario. The argument is the data's folder."""

import sys
from pathlib import Path

import lakelogic_spark
from lakelogic_spark.spark.session import spark_session
from tests.end_to_end import scenario

LARGE_ROWS = 500_000
LARGE_TABLE = f"""
SELECT CAST(id AS INT), 1, CAST(id % 1000 + 0.25 AS DECIMAL(9,2)), DATE '2024-03-01'
FROM range({LARGE_ROWS}) WHERE id % 100 != 0
"""

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    assert ".whl" in lakelogic_spark.__file__
    with spark_session() as spark:
        assert spark.conf.get("spark.master").startswith("spark://")
        good = scenario.read(spark, (folder / "large").as_uri())
        bad = scenario.read(spark, (folder / "large_quarantine").as_uri()).selectExpr(
            "CAST(order_id AS BIGINT)"
        )
        for actual, expected in ((good, spark.sql(LARGE_TABLE)), (bad, spark.range(0, LARGE_ROWS, 100))):
            assert actual.exceptAll(expected).union(expected.exceptAll(actual)).count() == 0
        scenario.play(spark, lambda name: (folder / name).as_uri(), folder)
