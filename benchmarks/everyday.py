"""Contracts whose baseline is two filtered writes: a typed load of one file, JSON Lines, a wide table, S3."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks import contracts
from benchmarks.contracts import pick
from lakelogic_spark import load_contract, run_contract, run_project

if TYPE_CHECKING:
    from benchmarks.__main__ import Bench

ORDER_TYPES = {
    "order_id": "bigint",
    "customer_id": "bigint",
    "email": "string",
    "status": "string",
    "country": "string",
    "quantity": "int",
    "amount": "decimal(12,2)",
    "ordered_on": "date",
    "note": "string",
}
ORDER_RULES = {
    "has_id": "order_id IS NOT NULL",
    "has_email": "email RLIKE '^[^@ ]+@[^@ ]+[.][a-z]+$'",
    "known_status": "status IN ('NEW', 'PAID', 'SENT')",
    "some_quantity": "quantity > 0",
    "sane_amount": "amount BETWEEN 0 AND 10000",
    "two_letters": "length(country) = 2",
    "recent": "ordered_on >= DATE '2020-01-01'",
}
JSON_ROWS, WIDE_ROWS, WIDE_COLUMNS, S3_FILES = 1_500_000, 20_000, 400, 500


@dataclass(frozen=True)
class Load:
    """One piece of work, for both contenders. By hand, `read` gives the typed rows and `enrich` ends them."""

    spark: SparkSession
    source: str
    types: Mapping[str, str]
    rules: Mapping[str, str]
    read: Callable[[], DataFrame]
    enrich: Callable[[DataFrame], DataFrame] = lambda rows: rows
    keys: Mapping[str, Any] = field(default_factory=dict)

    def by_hand(self, target: str) -> None:
        rows = self.read()
        ok, errors = contracts.verdict(self.rules)
        rows.where(~ok).withColumn("errors", errors).write.save(f"{target}_quarantine", "delta", "append")
        self.enrich(rows.where(ok)).write.save(target, "delta", "overwrite")

    def ours(self, target: str) -> None:
        definition = {
            "source": {"path": self.source},
            "model": {"fields": [{"name": name, "type": kind} for name, kind in self.types.items()]},
            "quality": {"row_rules": [{"name": name, "sql": sql} for name, sql in self.rules.items()]},
            "materialization": {"strategy": "overwrite"},
            **self.keys,
        }
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "orders.yaml")).write_text(yaml.safe_dump(definition))
            run_contract(load_contract(path), self.spark, target=target)


def orders(spark: SparkSession, rows: int, files: int, *, amount: str = "STRING") -> DataFrame:
    """The date is text. 2% of the rows fail a rule."""
    return spark.range(0, rows, 1, files).selectExpr(
        "id AS order_id",
        f"CAST({pick(1, contracts.CUSTOMERS)} AS BIGINT) AS customer_id",
        f"concat('user', {pick(2, 1_000_000)}, IF(id % 100 = 1, '.', '@'), 'example.com') AS email",
        f"IF(id % 200 = 2, 'LOST', array('NEW', 'PAID', 'SENT')[{pick(3, 3)}]) AS status",
        f"array('DE', 'FR', 'GB', 'JP', 'US')[{pick(4, 5)}] AS country",
        f"IF(id % 200 = 3, 0, {pick(5, 20)} + 1) AS quantity",
        f"CAST(CAST({pick(6, 100_000)} / 100 AS DECIMAL(12,2)) AS {amount}) AS amount",
        f"string(date_add(DATE '2024-01-01', {pick(7, 700)})) AS ordered_on",
        "hex(xxhash64(id, 9)) AS note",
    )


def one_file(spark: SparkSession, folder: str, rows: int) -> Load:
    source, customers = f"{folder}/one_file", contracts.write_customers(spark, folder)
    orders(spark, rows, 1).write.parquet(source, "overwrite")
    casts = {name: F.expr(f"try_cast({name} AS {ORDER_TYPES[name]})") for name in ("amount", "ordered_on")}
    lookup = {
        "field": "customer",
        "reference": "customers",
        "on": "customer_id",
        "key": "id",
        "value": "name",
    }

    def enrich(good: DataFrame) -> DataFrame:
        link = spark.read.parquet(customers).selectExpr("id AS customer_id", "name AS customer")
        return good.withColumn("total", F.expr("quantity * amount")).join(link, "customer_id", "left")

    keys = {
        "links": [{"name": "customers", "path": customers}],
        "transformations": [{"derive": {"field": "total", "sql": "quantity * amount"}}, {"lookup": lookup}],
    }
    return Load(
        spark,
        source,
        ORDER_TYPES,
        ORDER_RULES,
        lambda: spark.read.parquet(source).withColumns(casts),
        enrich,
        keys,
    )


def _of_text(spark: SparkSession, source: str, format: str) -> Load:
    schema = ", ".join(f"{name} {kind}" for name, kind in ORDER_TYPES.items())
    return Load(
        spark, source, ORDER_TYPES, ORDER_RULES, lambda: spark.read.load(source, format, schema, header=True)
    )


def json_lines(spark: SparkSession, folder: str, rows: int = JSON_ROWS) -> Load:
    orders(spark, rows, 2, amount="DECIMAL(12,2)").write.json(f"{folder}/lines", "overwrite")
    return _of_text(spark, f"{folder}/lines", "json")


def csv_files(spark: SparkSession, source: str, files: int) -> Load:
    orders(spark, 200 * files, files).write.csv(source, "overwrite", header=True)
    return _of_text(spark, source, "csv")


def wide_table(spark: SparkSession, folder: str, rows: int = WIDE_ROWS, columns: int = WIDE_COLUMNS) -> Load:
    """In 2% of the rows, the first is no number. By hand, no other cast is checked."""
    source, names = f"{folder}/wide_{rows}_{columns}", [f"c{n}" for n in range(columns)]
    texts = (f"IF(id % 50 = 0 AND {n} = 0, 'n/a', string((id + {n}) % 9973)) AS c{n}" for n in range(columns))
    spark.range(0, rows, 1, 1).selectExpr("id AS order_id", *texts).write.parquet(source, "overwrite")
    casts = ["order_id", *(f"try_cast({name} AS int) AS {name}" for name in names)]
    return Load(
        spark,
        source,
        {"order_id": "bigint", **dict.fromkeys(names, "int")},
        {"has_first": "c0 IS NOT NULL"},
        lambda: spark.read.parquet(source).selectExpr(*casts),
    )


def race(bench: Bench, title: str, load: Load) -> None:
    """Each turn writes new tables."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as root:
        ways = (load.by_hand, load.ours)
        bench.race(title, {w.__name__: lambda turn, w=w: w(f"{root}/{w.__name__}{turn}") for w in ways})
        contracts.require_same_rows(bench.spark, [f"{root}/by_hand1", f"{root}/ours1"])


def folder_of_contracts(bench: Bench, count: int = 6) -> None:
    """Independent contracts of 1,000 rows each, into tables that exist from the second turn on."""
    job, root = (
        contracts.build(bench.spark, bench.folder, 1000, "parquet"),
        Path(tempfile.mkdtemp(dir=bench.folder)),
    )
    for n in range(count):
        target = {"materialization": {"strategy": "overwrite", "target_path": f"{root}/{{way}}/t{n}"}}
        (root / f"c{n}.yaml").write_text(yaml.safe_dump(contracts.definition(job) | target))

    def run(parallel: int, turn: int) -> None:
        run_project(root, bench.spark, variables={"way": parallel}, parallel=parallel)

    bench.race(f"{count} contracts", {f"parallel {n}": partial(run, n) for n in (1, 4)})
    contracts.require_same_rows(bench.spark, [f"{root}/{way}/t{n}" for way in (1, 4) for n in range(count)])


def requests(spark: SparkSession, bucket: str, files: int = S3_FILES) -> dict[str, int]:
    """How many requests each contender sends to load small CSV files, as Hadoop's S3 client counts them."""
    source = f"{bucket}/orders_{files}"
    load, sent = csv_files(spark, source, files), {}
    statistics = spark._jvm.org.apache.hadoop.fs.FileSystem.getGlobalStorageStatistics()
    for way in (load.by_hand, load.ours):
        counter = statistics.get("S3AStorageStatistics")
        before = counter.getLong("audit_request_execution")
        way(f"{source}_{way.__name__}")
        sent[way.__name__] = counter.getLong("audit_request_execution") - before
    contracts.require_same_rows(spark, [f"{source}_by_hand", f"{source}_ours"])
    return sent
