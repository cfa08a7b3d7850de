"""Time this project against hand-written Spark, in one JVM, and print the ratios."""

from __future__ import annotations

import argparse
import importlib.util
import os
import platform
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from benchmarks import cold, contracts, databases, everyday, growth, streams, validation
from lakelogic_spark import load_contract, run_contract
from lakelogic_spark.spark import session

ROWS = 5_000_000
SPARKS_DEFAULTS = {
    "spark.sql.shuffle.partitions": "200",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "10000",
    "spark.sql.codegen.cache.maxEntries": "100",
}


@dataclass(frozen=True)
class Bench:
    spark: SparkSession
    folder: str
    rows: int
    turns: int

    def race(
        self,
        title: str,
        contenders: Mapping[str, Callable[[int], object]],
        turns: int | None = None,
        warming: int = 1,
    ) -> dict[str, float]:
        """Median seconds of each contender, after `warming` untimed turns. The first is the baseline."""
        times: dict[str, list[float]] = {name: [] for name in contenders}
        for turn in range(warming + (turns or self.turns)):
            for name in list(contenders)[:: -1 if turn % 2 else 1]:
                start = time.perf_counter()
                contenders[name](turn)
                if turn >= warming:
                    times[name].append(time.perf_counter() - start)
        medians = {name: statistics.median(taken) for name, taken in times.items()}
        baseline = next(iter(medians.values()))
        for name, median in medians.items():
            each = (
                f"{min(times[name]):.2f} to {max(times[name]):.2f}, mean {statistics.mean(times[name]):.2f}"
            )
            print(f"{title:18}{name:26}{median:7.2f} s {median / baseline:6.2f}x   {each}", flush=True)
        return medians


def contract(bench: Bench, format: str, *, merge: bool = False) -> None:
    """Each turn writes new tables. A merge's target starts with half of the batch's keys."""
    job = contracts.build(bench.spark, bench.folder, bench.rows, format, merge=merge)
    root = tempfile.mkdtemp(dir=bench.folder)
    if merge:
        contracts.by_hand(
            contracts.build(bench.spark, bench.folder, bench.rows // 2, format, merge=True), f"{root}/seed"
        )

    def run(contender: Callable[[contracts.Job, str], None], turn: int) -> None:
        target = f"{root}/{contender.__name__}{turn}"
        if merge:
            shutil.copytree(f"{root}/seed", target, copy_function=os.link)
        contender(job, target)

    bench.race(
        "merge" if merge else format,
        {c.__name__: partial(run, c) for c in (contracts.by_hand, contracts.ours)},
    )
    contracts.require_same_rows(bench.spark, [f"{root}/by_hand1", f"{root}/ours1"])
    shutil.rmtree(root)


def peers(bench: Bench) -> None:
    """Against whichever of LakeLogic and datacompy are installed."""
    if importlib.util.find_spec("lakelogic"):
        job, root = (
            contracts.build(bench.spark, bench.folder, bench.rows, "parquet"),
            tempfile.mkdtemp(dir=bench.folder),
        )
        ways = (contracts.by_hand, contracts.ours, contracts.lakelogic)
        bench.race(
            "peers",
            {w.__name__: lambda turn, w=w: w(job, f"{root}/{w.__name__}{turn}") for w in ways},
            turns=1,
        )
        contracts.require_same_rows(bench.spark, [f"{root}/{way.__name__}1" for way in ways])
    if importlib.util.find_spec("datacompy"):
        sides, known = validation.build(bench.spark, bench.folder, bench.rows), validation.contenders()
        found: dict[str, int | None] = {}
        names = ("bare_scan", "ours", "datacompy")
        bench.race(
            "peers", {n: lambda turn, n=n: found.update({n: known[n](*sides)}) for n in names}, turns=1
        )
        if found["ours"] != found["datacompy"]:
            raise SystemExit(f"the contenders found different rows: {found}")


def small(bench: Bench) -> None:
    """Loading the same file again also supersedes the rows that the last turn quarantined."""
    job = contracts.build(bench.spark, bench.folder, 1000, "parquet")

    def ours(job: contracts.Job, target: str) -> None:
        source = shutil.copytree(job.source, f"{tempfile.mkdtemp(dir=bench.folder)}/new")
        contracts.ours(replace(job, source=source), target)

    ways = {
        "two_plain_writes": contracts.two_plain_writes,
        "two_retry_safe_writes": contracts.two_retry_safe_writes,
        "by_hand": contracts.by_hand,
        "ours": ours,
        "ours_same_file_again": contracts.ours,
    }
    bench.race(
        "1,000 rows",
        {name: lambda turn, name=name: ways[name](job, f"{bench.folder}/small_{name}") for name in ways},
        turns=4 * bench.turns,
        warming=4 * bench.turns,
    )
    contracts.require_same_rows(bench.spark, [f"{bench.folder}/small_{name}" for name in list(ways)[2:]])


def validate(bench: Bench, *, everything: bool) -> None:
    differing = bench.rows if everything else 100
    sides = validation.build(bench.spark, bench.folder, bench.rows, differing=differing)
    known, shuffled = validation.contenders(), {}

    def run(name: str, turn: int) -> None:
        result = validation.measure(known[name], *sides)
        if result.differing not in (None, differing):
            raise SystemExit(f"{name} found {result.differing} differing rows, not {differing}")
        shuffled[name] = result.shuffled_bytes

    names = (
        ["full_join", "full_join_by_column", "ours"]
        if everything
        else ["bare_scan", "ours", "ours_with_medium_sample"]
    )
    bench.race(
        "all rows differ" if everything else "100 rows differ", {name: partial(run, name) for name in names}
    )
    if not everything:
        run("except_all", 0)
        for name, size in shuffled.items():
            print(
                f"{'shuffled':18}{name:26}{size / 1e6:7.1f} MB {size / shuffled['except_all']:6.2%}",
                flush=True,
            )


def widest(bench: Bench) -> None:
    """With fallback off, generated code that is too large is an error."""
    path = contracts.wide(bench.spark, bench.folder)
    strict = {"spark.sql.codegen.fallback": "false", "spark.sql.codegen.factoryMode": "CODEGEN_ONLY"}
    for name, value in strict.items():
        bench.spark.conf.set(name, value)
    try:
        report = run_contract(load_contract(path), bench.spark, target=f"{bench.folder}/wide_target")
    finally:
        for name in strict:
            bench.spark.conf.unset(name)
    if (report.rows.quarantined, report.rows.accepted) != (500, 9500):
        raise SystemExit(f"the wide contract gave {report.rows}")
    print(f"{'1,000 columns':18}500 rules: {report.timings}", flush=True)


def skew(bench: Bench) -> None:
    """Half the rows share one key."""
    job = contracts.build(bench.spark, bench.folder, bench.rows, "parquet", merge=True, heavy_key=True)
    root, ways = tempfile.mkdtemp(dir=bench.folder), (contracts.by_hand, contracts.ours)
    bench.race(
        "one heavy key",
        {w.__name__: lambda turn, w=w: w(job, f"{root}/{w.__name__}{turn}") for w in ways},
        turns=1,
    )
    contracts.require_same_rows(bench.spark, [f"{root}/{way.__name__}1" for way in ways])
    sides = validation.build(bench.spark, bench.folder, bench.rows, heavy_key=True)
    result = validation.measure(validation.ours, *sides)
    print(
        f"{'one heavy key':18}{'validation':26}{result.seconds:7.2f} s, {result.differing} differ", flush=True
    )


def s3(bench: Bench) -> None:
    """SeaweedFS's program `weed` must be on the PATH; scripts/test-storage fetches it."""
    from tests.s3 import server

    with server(Path(tempfile.mkdtemp(dir=bench.folder))) as running:
        running.put("lake")
        for name, value in running.settings.items():
            bench.spark._jsc.hadoopConfiguration().set(name.removeprefix("spark.hadoop."), value)
        sent = everyday.requests(bench.spark, "s3a://lake")
    for name, count in sent.items():
        print(
            f"{'500 files on S3':18}{name:26}{count:7,} requests {count / sent['by_hand']:6.2f}x", flush=True
        )


DATABASE_WORKLOADS: dict[str, Callable[[Bench], None]] = {
    "database": databases.load_and_sync,
    "database-scale": databases.scale,
    "database-peers": databases.peers,
}
KAFKA_WORKLOADS: dict[str, Callable[[Bench], None]] = {"kafka": streams.drain, "kafka-long": streams.long_run}
WORKLOADS: dict[str, Callable[[Bench], None]] = {
    "small": small,  # First, since its many turns also warm the driver's code for the others.
    "parquet": partial(contract, format="parquet"),
    "delta": partial(contract, format="delta"),
    "csv": partial(contract, format="csv"),
    "merge": partial(contract, format="parquet", merge=True),
    "validate": partial(validate, everything=False),
    "validate-all": partial(validate, everything=True),
    "one-file": lambda bench: everyday.race(
        bench, "one file", everyday.one_file(bench.spark, bench.folder, bench.rows)
    ),
    "json": lambda bench: everyday.race(bench, "JSON Lines", everyday.json_lines(bench.spark, bench.folder)),
    "wide": lambda bench: everyday.race(bench, "400 columns", everyday.wide_table(bench.spark, bench.folder)),
    "folder": everyday.folder_of_contracts,
    "widest": widest,
    "s3": s3,
    "cold": cold.race,
    "skew": skew,
    "scale": growth.rows,
    "columns": growth.columns,
    "files": growth.files,
    "history": growth.history,
    "peers": peers,
    **DATABASE_WORKLOADS,
    **KAFKA_WORKLOADS,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; default: all"
    )
    parser.add_argument(
        "--rows", type=int, help=f"default: {ROWS:,}, or {databases.ROWS:,} in a database or a topic"
    )
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--memory", default="4g", help="the JVM's heap")
    parser.add_argument(
        "--untuned", action="store_true", help="keep Spark's defaults, as a caller's session does"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    names = arguments.workloads or list(WORKLOADS)
    usual = dict.fromkeys(DATABASE_WORKLOADS, databases.ROWS) | dict.fromkeys(KAFKA_WORKLOADS, streams.ROWS)
    rows = {name: arguments.rows or usual.get(name, ROWS) for name in names}
    packages = [databases.JDBC_DRIVER] if DATABASE_WORKLOADS.keys() & names else []
    packages += [session.kafka_package(pyspark.__version__)] if KAFKA_WORKLOADS.keys() & names else []
    packages += session.connectors(["s3a://"]) if "s3" in names else []
    settings = {"spark.driver.memory": arguments.memory, **(SPARKS_DEFAULTS if arguments.untuned else {})}
    with tempfile.TemporaryDirectory() as folder:
        spark = session.start(folder, packages=packages, settings=settings)
        if arguments.untuned:
            spark.conf.unset("spark.databricks.delta.snapshotPartitions")
        print(
            f"Spark {spark.version}, {os.cpu_count()} cores ({platform.machine()}), "
            f"heap {arguments.memory}, {rows[names[0]]:,} rows"
        )
        for name in names:
            WORKLOADS[name](Bench(spark, folder, rows[name], arguments.turns))
        spark.stop()


if __name__ == "__main__":
    main()
