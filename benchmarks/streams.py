"""Drain and follow a Kafka topic, on a throw-away broker that shares Spark's cores."""

from __future__ import annotations

import json
import logging
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import yaml
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks import contracts, databases, driver
from lakelogic_spark import load_contract, run_contract

if TYPE_CHECKING:
    from benchmarks.__main__ import Bench
    from tests.kafka import Kafka

ROWS = 2_000_000
BATCHES, BATCH_ROWS = 305, 1000
PARTITIONS = 4
TYPES = {
    "scan_id": "bigint",
    "parcel": "string",
    "depot": "string",
    "status": "string",
    "grams": "int",
    "fee": "decimal(10,2)",
    "is_fragile": "boolean",
    "scanned_at": "timestamp",
}
RULES = {
    "has_id": "scan_id IS NOT NULL",
    "known_status": "status IN ('IN', 'OUT', 'DONE')",
    "some_weight": "grams > 0",
    "sane_fee": "fee BETWEEN 0 AND 1000",
}


def filled_topic(kafka: Kafka, rows: int) -> str:
    """2% of the messages fail a rule."""

    def message(n: int) -> tuple[str, str]:
        values = (
            n,
            f"P{n * 7919 % 1_000_003:07}",
            f" depot {n % 41} ",
            "LOST" if n % 100 == 1 else ("IN", "OUT", "DONE")[n % 3],
            0 if n % 100 == 2 else 1 + n % 30_000,
            n % 9973 / 100,
            n % 5 == 0,
            time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + n)),
        )
        return str(n), json.dumps(dict(zip(TYPES, values, strict=True)))

    topic = kafka.new_topic(PARTITIONS)
    for start in range(0, rows, 50_000):
        kafka.send(topic, map(message, range(start, min(start + 50_000, rows))))
    return topic


def by_hand(bench: Bench, kafka: Kafka, topic: str, target: str) -> None:
    """It caches the batch, gives each write a transaction id, and counts nothing."""
    ok, errors = contracts.verdict(RULES)

    def write(rows: DataFrame, number: int) -> None:
        once = {"txnAppId": target, "txnVersion": str(number)}
        rows.persist()
        rows.where(~ok).withColumn("errors", errors).write.save(
            f"{target}_quarantine", "delta", "append", **once
        )
        rows.where(ok).write.save(target, "delta", "append", **once)
        rows.unpersist()

    options = {"kafka.bootstrap.servers": kafka.brokers, "subscribe": topic, "startingOffsets": "earliest"}
    messages = bench.spark.readStream.load(format="kafka", **options)
    schema = ", ".join(f"{name} {kind}" for name, kind in TYPES.items())
    rows = messages.select(F.from_json(F.col("value").cast("string"), schema).alias("row")).select("row.*")
    writer = rows.withColumn("depot", F.upper(F.trim("depot"))).writeStream.foreachBatch(write)
    writer.trigger(availableNow=True).start(checkpointLocation=f"{target}_checkpoint").awaitTermination()


def ours(bench: Bench, kafka: Kafka, topic: str, target: str, **options: object) -> None:
    definition = {
        "source": {"type": "stream", "options": {"brokers": kafka.brokers, "topic": topic, **options}},
        "model": {"fields": [{"name": name, "type": kind} for name, kind in TYPES.items()]},
        "transformations": [{"trim": {"fields": ["depot"]}}, {"upper": {"fields": ["depot"]}}],
        "quality": {"row_rules": [{"name": name, "sql": sql} for name, sql in RULES.items()]},
    }
    path = Path(f"{target}.yaml")
    path.write_text(yaml.safe_dump(definition))
    run_contract(load_contract(path), bench.spark, target=target)


def drain(bench: Bench) -> None:
    from tests.kafka import server

    with server() as kafka, tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        topic = filled_topic(kafka, bench.rows)

        def run(way: Callable[..., None], turn: int) -> None:
            way(bench, kafka, topic, f"{folder}/{way.__name__}{turn}")

        bench.race("kafka", {way.__name__: partial(run, way) for way in (by_hand, ours)})
        for suffix, names in (("", list(TYPES)), ("_quarantine", ["scan_id"])):
            tables = (
                bench.spark.read.load(f"{folder}/{way}1{suffix}", "delta") for way in ("by_hand", "ours")
            )
            if len({contracts.digest(rows, names) for rows in tables}) > 1:
                raise SystemExit("the contenders wrote different rows")


class _Watch(logging.Handler):
    """Times a run's batches by the line that it logs for each, and notes the memory around every tenth."""

    def __init__(self, bench: Bench, target: str) -> None:
        super().__init__()
        self.bench, self.target, self.since = bench, Path(target), time.perf_counter()
        self.seconds: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not record.getMessage().startswith("batch "):
            return
        self.seconds.append(time.perf_counter() - self.since)
        if (middle := len(self.seconds) - 5) == 10 or (middle and middle % 50 == 0):
            taken, heap = self.seconds[-10:], driver.live_heap(self.bench.spark)
            files = self.bench.spark.sql(f"DESCRIBE DETAIL delta.`{self.target}`").first()["numFiles"]
            print(
                f"{'kafka':18}{f'batches {middle - 4} to {middle + 5}':26}{statistics.mean(taken):7.2f} s "
                f"{sum(taken) / sum(self.seconds[5:15]):6.2f}x   {heap / 1e6:.0f} MB of heap in use, "
                f"{databases.peak_rss() / 1e6:.0f} MB at Python's peak, {files} files in the target",
                flush=True,
            )
        self.since = time.perf_counter()


def long_run(bench: Bench) -> None:
    """One run of many small batches. Ten at a time are timed, since every tenth has upkeep to do."""
    from tests.kafka import server

    log = logging.getLogger("lakelogic_spark")
    with server() as kafka, tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        topic, watch = filled_topic(kafka, BATCHES * BATCH_ROWS), _Watch(bench, f"{folder}/t")
        log.addHandler(watch)
        log.setLevel(logging.INFO)
        try:
            ours(bench, kafka, topic, f"{folder}/t", max_offsets_per_trigger=BATCH_ROWS)
        finally:
            log.removeHandler(watch)
        counts = (
            bench.spark.read.load(f"{folder}/{name}", "delta").count() for name in ("t", "t_quarantine")
        )
        if (total := sum(counts)) != BATCHES * BATCH_ROWS:
            raise SystemExit(f"the tables hold {total:,} messages")
