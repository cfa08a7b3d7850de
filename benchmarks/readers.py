"""Time our readers against Spark's own with a schema: python benchmarks/readers.py [ROWS]

Each way reads every column of the same file into Spark's noop sink. Our time includes listing, detection
and the checking pass. The ways take turns; the first turn warms the JVM, and the best of the rest counts.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spark import session
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec

NAMES = ["id", "name", "email", "day", "amount", "status", "tier", "address", "active", "points"]
TURNS = 4


def row(n: int) -> list[object]:
    person = [n, f"Customer {n % 9973}", f"user{n}@example.com", f"2024-01-{n % 28 + 1:02}"]
    return [*person, n % 1000 + 0.5, "ACTIVE", n % 7, "12 High Street Leeds", n % 2 == 0, n * 7]


LINES: dict[str, Callable[[int], str]] = {
    "plain.csv": lambda n: ",".join(map(str, row(n))),
    "quoted.csv": lambda n: json.dumps(row(n), separators=(",", ":"))[1:-1],
    "lines.json": lambda n: json.dumps(dict(zip(NAMES, row(n), strict=True))),
}


def seconds(read: Callable[[], DataFrame]) -> float:
    start = time.perf_counter()
    read().write.format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def compare(spark: SparkSession, path: Path) -> None:
    def ours(**options: object) -> DataFrame:
        return open_source(spark, SourceSpec(Location(str(path)), options=options)).read().frame

    schema = ours().select(*NAMES).schema
    ways: dict[str, Callable[[], DataFrame]] = {
        "Spark": lambda: spark.read.load(str(path), path.suffix[1:], schema, header=True, escape='"'),
        "ours": ours,
    }
    if path.suffix == ".csv":
        ways["ours, multiline and encoding stated"] = lambda: ours(multiline=False, encoding="utf-8")
    turns = [{name: seconds(read) for name, read in ways.items()} for _ in range(TURNS)]
    best = {name: min(turn[name] for turn in turns[1:]) for name in ways}
    for name, taken in best.items():
        size = path.stat().st_size >> 20
        print(f"{path.name:11}{size:5} MB  {name:36}{taken:6.2f} s {taken / best['Spark']:5.2f}x", flush=True)


def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder, session.spark_session(folder) as spark:
        for name, line in LINES.items():
            path = Path(folder, name)
            with path.open("w") as file:
                file.write(",".join(NAMES) + "\n" if path.suffix == ".csv" else "")
                file.writelines(line(n) + "\n" for n in range(rows))
            compare(spark, path)
            path.unlink()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)
