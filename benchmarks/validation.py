"""Data and contenders for the validation benchmark.

Each contender takes the source and the target and returns how many keys differ, so that a runner can
check that they agree. `bare_scan` compares nothing and returns None.
"""

from __future__ import annotations

import functools
import importlib.util
import operator
import time
from collections.abc import Callable
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.driver import shuffled_bytes
from lakelogic_spark.reconcile.compare import compare

KEY = "id"
Contender = Callable[[DataFrame, DataFrame], int | None]

_COLUMNS = {
    "customer_id": "pmod(xxhash64(n, 1), 50000)",
    "email": "concat('user', pmod(xxhash64(n, 2), 1000000), '@example.com')",
    "status": "array('new', 'paid', 'sent', 'returned')[CAST(pmod(xxhash64(n, 3), 4) AS INT)]",
    "country": "array('DE', 'FR', 'GB', 'JP', 'US', NULL)[CAST(pmod(xxhash64(n, 4), 6) AS INT)]",
    "quantity": "CAST(pmod(xxhash64(n, 5), 20) + IF(edited, 1, 0) AS INT)",
    "amount": "CAST(pmod(xxhash64(n, 6), 1000000) / 100 AS DECIMAL(10,2))",
    "weight": "pmod(xxhash64(n, 7), 100000) / 1000",
    "ordered_at": "timestamp_seconds(1700000000 + pmod(xxhash64(n, 8), 30000000))",
    "note": "hex(xxhash64(n, 9))",
}


class DatasetQuery(NamedTuple):
    seconds: float
    shuffled_bytes: int
    differing: int | None


def build(
    spark: SparkSession,
    folder: str,
    rows: int = 5_000_000,
    *,
    differing: int = 100,
    columns: int = 10,
    heavy_key: bool = False,
) -> tuple[DataFrame, DataFrame]:
    """Write both sides as Parquet, in different orders, and read them back.

    `differing` rows of the target have another quantity. With `heavy_key`, half the rows share one key.
    """
    step = rows // max(differing, 1)
    filler = [f"CAST(pmod(xxhash64(n, {10 + n}), 1000) AS INT) AS extra_{n}" for n in range(columns - 10)]
    key = f"IF(n < {rows // 2}, -1, n)" if heavy_key else "n"
    sides = {
        "source": ("id", "FALSE"),
        # Multiplying by a prime that does not divide `rows` reorders the rows without a shuffle.
        "target": (f"pmod(id * 1000003, {rows})", f"n % {step} = 0 AND n < {step * differing}"),
    }
    for name, (position, edited) in sides.items():
        numbered = spark.range(rows).selectExpr(f"{position} AS n").selectExpr("n", f"{edited} AS edited")
        values = [f"{sql} AS {column}" for column, sql in _COLUMNS.items()]
        numbered.selectExpr(f"{key} AS {KEY}", *values, *filler).write.parquet(
            f"{folder}/{name}", "overwrite"
        )
    return spark.read.parquet(f"{folder}/source"), spark.read.parquet(f"{folder}/target")


def bare_scan(source: DataFrame, target: DataFrame) -> None:
    source.union(target).write.format("noop").mode("overwrite").save()


def ours(source: DataFrame, target: DataFrame, sample: float | None = None) -> int:
    result = compare(source, target, [KEY], sample=sample)
    return result.changed + max(result.missing, result.extra)


def ours_with_medium_sample(source: DataFrame, target: DataFrame) -> int:
    """As a migration's default validates: 2% of the rows are shuffled and compared by value."""
    return ours(source, target, sample=0.02)


def except_all(source: DataFrame, target: DataFrame) -> int:
    return max(source.exceptAll(target).count(), target.exceptAll(source).count())


def full_join(source: DataFrame, target: DataFrame) -> int:
    """A join on the key with a SHA-256 per row. It does not say which columns changed."""
    left, right = (
        rows.selectExpr(KEY, f"sha2(to_json(struct(*)), 256) AS {name}")
        for rows, name in ((source, "old"), (target, "new"))
    )
    return left.join(right, KEY, "full").where("NOT old <=> new").count()


def full_join_by_column(source: DataFrame, target: DataFrame) -> int:
    """A join on the key that counts the changes of each column. It is right only if keys are unique."""
    names = [name for name in source.columns if name != KEY]
    changes = [F.expr(f"NOT old.{name} <=> new.{name}") for name in names]
    joined = source.alias("old").join(target.alias("new"), KEY, "full")
    return joined.agg(*map(F.count_if, [functools.reduce(operator.or_, changes), *changes])).collect()[0][0]


def datacompy(source: DataFrame, target: DataFrame) -> int:
    from datacompy import SparkSQLCompare

    compared = SparkSQLCompare(source.sparkSession, source, target, join_columns=KEY)
    return compared.intersect_rows.count() - compared.count_matching_rows()


def contenders() -> dict[str, Contender]:
    """By name; datacompy only where it is installed."""
    always: list[Contender] = [
        bare_scan,
        ours,
        ours_with_medium_sample,
        except_all,
        full_join,
        full_join_by_column,
    ]
    optional = [datacompy] if importlib.util.find_spec("datacompy") else []
    return {contender.__name__: contender for contender in [*always, *optional]}


def measure(contender: Contender, source: DataFrame, target: DataFrame) -> DatasetQuery:
    before, started = shuffled_bytes(source.sparkSession), time.perf_counter()
    differing = contender(source, target)
    seconds = time.perf_counter() - started
    return DatasetQuery(seconds, shuffled_bytes(source.sparkSession) - before, differing)
