"""Load, prove and catch up one PostgreSQL table, on a throw-away server that shares Spark's cores."""

from __future__ import annotations

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pyspark.sql import DataFrame, SparkSession

import lakelogic_spark
from benchmarks import contracts, driver
from tests.postgres import Postgres, server

if TYPE_CHECKING:
    from benchmarks.__main__ import Bench
    from lakelogic_spark.spec.migration import Migration

ROWS = 2_000_000
JDBC_DRIVER = "org.postgresql:postgresql:42.7.7"
TABLE = "orders"
CHANGES = {"updated": 34, "inserted": 33, "deleted": 33}
CORES = os.cpu_count() or 1
COLUMNS = {
    "id": ("bigint PRIMARY KEY", "n"),
    "quantity": ("integer", "n % 97"),
    "reference": ("text", "md5(n::text)"),
    "note": ("text", "CASE WHEN n % 7 > 0 THEN 'parcel ' || n % 50021 END"),
    "amount": ("numeric(12, 2)", "n * 7919 % 10000019 / 100.0"),
    "ordered_on": ("date", "date '2020-01-01' + (n % 1999)::integer"),
    "updated_at": ("timestamp", "timestamp '2020-01-01' + n * interval '1.000003 seconds'"),
    "is_gift": ("boolean", "n % 3 = 0"),
}
_INSERT = f"INSERT INTO {TABLE} SELECT {', '.join(value for _, value in COLUMNS.values())}"


@dataclass(frozen=True)
class Database:
    """A database that holds the table. Its keys start even, so that inserts can fall between them."""

    postgres: Postgres
    folder: str
    rows: int = 0
    name: str = "postgres"

    @property
    def jdbc_url(self) -> str:
        return f"jdbc:postgresql://127.0.0.1:{self.postgres.port}/{self.name}"

    @property
    def uri(self) -> str:
        login = f"{self.postgres.user}:{self.postgres.password}"
        return f"postgresql://{login}@127.0.0.1:{self.postgres.port}/{self.name}"

    def run(self, script: str) -> None:
        self.postgres.run(f"\\connect {self.name}\n{script}")

    def grow(self, rows: int) -> Database:
        keys = f"generate_series({2 * self.rows}::bigint, {2 * rows - 2}, 2) AS n"
        self.run(f"{_INSERT} FROM {keys}; VACUUM ANALYZE {TABLE}; CHECKPOINT;")
        return replace(self, rows=rows)

    def copy(self, name: str) -> Database:
        self.run(f"CREATE DATABASE {name} TEMPLATE {self.name};")
        return replace(self, name=name)

    def change(self, turn: int) -> None:
        """Make `CHANGES`, evenly spread over the keys. Each turn takes other rows."""
        stride = self.rows // 100
        if turn >= stride:
            raise SystemExit(f"{self.rows:,} rows are too few for 100 changes in each turn")
        updated, inserted, deleted = (
            f"(SELECT 2 * (place * {stride} + {turn}) FROM generate_series({first}::bigint, 99, 3) AS place)"
            for first in range(3)
        )
        self.run(
            f"UPDATE {TABLE} SET amount = amount + 0.01 WHERE id IN {updated};"
            f"{_INSERT} FROM (SELECT even + 1 AS n FROM {inserted} AS evens (even)) AS odds;"
            f"DELETE FROM {TABLE} WHERE id IN {deleted};"
        )

    def migration(self) -> Migration:
        os.environ["BENCHMARK_DB_PASSWORD"] = self.postgres.password
        login = {"user": self.postgres.user, "password": "${BENCHMARK_DB_PASSWORD}"}
        settings = {
            "connection": {"url": self.jdbc_url, **login},
            "tables": {},
            "target_schema": f"{self.folder}/lake",
        }
        path = Path(self.folder, f"{self.name}.yaml")
        path.write_text(yaml.safe_dump(settings))
        return lakelogic_spark.load_migration(path)


@contextmanager
def filled_database(bench: Bench) -> Iterator[Database]:
    with server() as postgres, tempfile.TemporaryDirectory(dir=bench.folder) as folder:
        columns = ", ".join(f"{name} {declared}" for name, (declared, _) in COLUMNS.items())
        postgres.run(f"CREATE TABLE {TABLE} ({columns});")
        version = postgres.run("SHOW server_version;").split()[0]
        print(f"PostgreSQL {version}, {bench.rows:,} rows of {len(COLUMNS)} columns", flush=True)
        yield Database(postgres, folder).grow(bench.rows)


def read_by_hand(spark: SparkSession, database: Database) -> DataFrame:
    login = {"user": database.postgres.user, "password": database.postgres.password}
    return spark.read.jdbc(
        database.jdbc_url,
        TABLE,
        column="id",
        lowerBound=0,
        upperBound=2 * database.rows,
        numPartitions=CORES,
        properties={**login, "driver": "org.postgresql.Driver", "fetchsize": "10000"},
    )


def by_hand(spark: SparkSession, database: Database, target: str) -> None:
    read_by_hand(spark, database).write.format("delta").save(f"{target}/{TABLE}")


def ours(spark: SparkSession, database: Database, target: str) -> None:
    report = lakelogic_spark.run_migration(database.migration(), spark, target=target)
    require_status(report, "succeeded")


def ingestr(spark: SparkSession, database: Database, target: str) -> None:
    """To one Parquet file, with no proof."""
    Path(target).mkdir()
    source = ["--source-uri", f"{database.uri}?sslmode=disable", "--source-table", f"public.{TABLE}"]
    destination = ["--dest-uri", f"parquet://{target}/{TABLE}.parquet", "--dest-table", TABLE]
    run_peer(["ingestr", "ingest", *source, *destination, "--yes"], database.folder)


def reladiff(original: Database, changed: Database) -> None:
    options = ["--algorithm", "hashdiff", "--key-columns", "id", "--columns", "%", "--threads", str(CORES)]
    lines = run_peer(["reladiff", original.uri, TABLE, changed.uri, TABLE, *options], original.folder)
    # It prints an updated row twice: as it was, and as it is.
    found, wanted = sum(line[:2] in ("+ ", "- ") for line in lines), 100 + CHANGES["updated"]
    if found != wanted:
        raise SystemExit(f"reladiff printed {found} rows, not {wanted}")


def run_peer(command: list[str], folder: str) -> list[str]:
    environment = {**os.environ, "INGESTR_DISABLE_TELEMETRY": "true", "DISABLE_TELEMETRY": "true"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.splitlines()


def is_installed(peer: str) -> bool:
    found = shutil.which(peer) is not None
    if not found:
        print(f"{'database peers':18}{peer:26}skipped: it is not on PATH", flush=True)
    return found


def require_status(report: Any, status: str) -> None:
    if report.status != status:
        raise SystemExit(f"the status should be '{status}':\n{report}")


def require_same_rows(*tables: DataFrame) -> None:
    found = [contracts.digest(table, list(COLUMNS)) for table in tables]
    if len(set(found)) > 1:
        raise SystemExit(f"the contenders wrote different rows: {found}")


def written(spark: SparkSession, target: str) -> DataFrame:
    return spark.read.format("delta").load(f"{target}/{TABLE}")


def race_loads(
    bench: Bench, title: str, database: Database, *ways: Callable[[SparkSession, Database, str], None]
) -> dict[str, float]:
    """Each turn writes a new folder, named for the contender and the turn."""

    def load(way: Callable[[SparkSession, Database, str], None], turn: int) -> None:
        way(bench.spark, database, f"{database.folder}/{way.__name__}{turn}")

    medians = bench.race(title, {way.__name__: partial(load, way) for way in ways})
    require_same_rows(*(written(bench.spark, f"{database.folder}/{name}1") for name in ("by_hand", "ours")))
    return medians


def load_and_sync(bench: Bench) -> None:
    """The ratios of `sync` and `validate` are to our own load. Their first turn only warms up."""
    with filled_database(bench) as database:
        load_seconds = race_loads(bench, "database", database, by_hand, ours)["ours"]
        migration, target = database.migration(), f"{database.folder}/ours1"
        commands = {"sync": lakelogic_spark.sync_migration, "validate": lakelogic_spark.validate_migration}
        times: dict[str, list[float]] = {name: [] for name in commands}
        fetched = 0
        for turn in range(1 + bench.turns):
            database.change(turn)
            for name, command in commands.items():
                start = time.perf_counter()
                report = command(migration, bench.spark, target=target)
                times[name].append(time.perf_counter() - start)
                require_status(report, "succeeded")
                if name == "sync":
                    counts = report.to_dict()["sync"]
                    if {kind: counts[kind] for kind in CHANGES} != CHANGES:
                        raise SystemExit(f"sync applied {counts}, not {CHANGES}")
                    fetched = max(fetched, counts["rows_fetched"])
        require_same_rows(read_by_hand(bench.spark, database), written(bench.spark, target))
    for name, (_, *taken) in times.items():
        median = statistics.median(taken)
        print(
            f"{'100 changes':18}{f'{name}, against ours':26}{median:7.2f} s {median / load_seconds:6.2f}x   "
            f"{min(taken):.2f} to {max(taken):.2f}",
            flush=True,
        )
    print(f"{'100 changes':18}{'most rows fetched':26}{fetched:9,} {fetched / bench.rows:7.3%}", flush=True)


def peak_rss() -> int:
    """The most bytes that this Python process has held since it started, in earlier workloads too."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def scale(bench: Bench) -> None:
    """Ten times the rows, once, in the same heap."""

    def load(database: Database) -> None:
        with tempfile.TemporaryDirectory(dir=database.folder) as folder:
            ours(bench.spark, database, f"{folder}/lake")

    with filled_database(bench) as database:
        load(database)
        baseline = None
        for rows in (bench.rows, bench.rows * 10):
            database = database.grow(rows)
            seconds, received, heap = driver.cost(bench.spark, partial(load, database))
            baseline = baseline or seconds
            print(
                f"{'database':18}{rows:<26,}{seconds:7.2f} s {seconds / baseline:6.2f}x   "
                f"{received / 1e6:.1f} MB sent to the driver, {heap / 1e6:.0f} MB of heap in use after, "
                f"{peak_rss() / 1e6:.0f} MB at Python's peak",
                flush=True,
            )


def peers(bench: Bench) -> None:
    """Against whichever of ingestr and reladiff are on PATH. A peer's time includes starting its process."""
    installed = [peer for peer in ("ingestr", "reladiff") if is_installed(peer)]
    if not installed:
        return
    with filled_database(bench) as database:
        spark, changed = bench.spark, database.copy("changed")
        changed.change(0)
        if "ingestr" in installed:
            race_loads(bench, "database peers", database, by_hand, ours, ingestr)
            copied = spark.read.parquet(f"{database.folder}/ingestr1/{TABLE}.parquet")
            require_same_rows(written(spark, f"{database.folder}/by_hand1"), copied)
        if "reladiff" in installed:
            migration, target = changed.migration(), f"{database.folder}/unchanged"
            ours(spark, database, target)

            def validate(turn: int) -> None:
                require_status(lakelogic_spark.validate_migration(migration, spark, target=target), "failed")

            bench.race(
                "100 changes", {"validate": validate, "reladiff": lambda _: reladiff(database, changed)}
            )
