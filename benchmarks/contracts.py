"""Data and contenders for the contract benchmarks.

Each contender reads `Job.source` and leaves Delta tables at `target` and `target + "_quarantine"`.
"""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from delta.tables import DeltaTable
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from lakelogic_spark import load_contract, run_contract

CUSTOMERS = 50_000
RULES = {
    "has_id": "order_id IS NOT NULL",
    "has_email": "email LIKE '%@%'",
    "known_status": "status IN ('NEW', 'PAID', 'SENT')",
    "some_quantity": "quantity > 0",
    "sane_price": "unit_price BETWEEN 0 AND 10000",
    "two_letters": "length(country) = 2",
    "sane_discount": "discount >= 0 AND discount < 1",
}
STATUSES = {"N": "NEW", "P": "PAID", "S": "SENT"}
TOTAL = "round(quantity * unit_price * (1 - discount), 2)"
TYPES = {"order_id": "bigint", "customer_id": "bigint", "discount": "double", "ordered_at": "timestamp"}
CASTS = {"quantity": "int", "unit_price": "decimal(10,2)"}


@dataclass(frozen=True)
class Job:
    spark: SparkSession
    source: str
    format: str
    customers: str
    merge: bool = False


def pick(seed: int, size: int) -> str:
    """SQL for a number below `size` that depends only on the row's id."""
    return f"CAST(pmod(xxhash64(id, {seed}), {size}) AS INT)"


def write_customers(spark: SparkSession, folder: str) -> str:
    customers = spark.range(0, CUSTOMERS, 1, 1).selectExpr("id", "concat('Customer ', id) AS name")
    customers.write.parquet(f"{folder}/customers", "overwrite")
    return f"{folder}/customers"


def verdict(rules: Mapping[str, str]) -> tuple[Column, Column]:
    """By hand: whether a row passes all rules, and the names of those that it fails."""
    ok = F.expr(f"coalesce({' AND '.join(f'({sql})' for sql in rules.values())}, false)")
    errors = F.array_compact(F.array(*(F.expr(f"IF({sql}, NULL, '{name}')") for name, sql in rules.items())))
    return ok, errors


def build(
    spark: SparkSession, folder: str, rows: int, format: str, *, merge: bool = False, heavy_key: bool = False
) -> Job:
    """Ten columns; 2% of the rows fail a rule. For a merge, every tenth row repeats a key."""
    key = f"IF(id < {rows // 2}, 0, id)" if heavy_key else "IF(id % 10 = 9, id - 1, id)" if merge else "id"
    orders = spark.range(rows).selectExpr(
        f"{key} AS order_id",
        f"CAST({pick(1, CUSTOMERS)} AS BIGINT) AS cust_id",
        f"concat(' User', {pick(2, 1_000_000)}, IF(id % 200 = 1, '.', '@'), 'Example.com ') AS email",
        f"IF(id % 200 = 2, 'X', array('N', 'P', 'S')[{pick(3, 3)}]) AS status",
        f"array('de', 'fr', 'gb', 'jp', 'us')[{pick(4, 5)}] AS country",
        f"IF(id % 200 = 3, '0', string({pick(5, 20)} + 1)) AS quantity",
        f"IF(id % 200 = 4, 'n/a', string(CAST({pick(6, 100_000)} / 100 AS DECIMAL(10,2)))) AS unit_price",
        f"{pick(7, 30)} / 100 AS discount",
        "timestamp_seconds(1700000000 + id) AS ordered_at",
        "hex(xxhash64(id, 9)) AS note",
    )
    source = f"{folder}/orders_{format}_{rows}_{merge:d}{heavy_key:d}"
    options = {"header": "true", "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
    orders.write.format(format).options(**options if format == "csv" else {}).save(source, mode="overwrite")
    return Job(spark, source, format, write_customers(spark, folder), merge)


def definition(job: Job) -> dict[str, object]:
    steps: list[dict[str, object]] = [
        {"rename": {"from": "cust_id", "to": "customer_id"}},
        {"trim": {"fields": ["email"]}},
        {"lower": {"fields": ["email"]}},
        {"upper": {"fields": ["country"]}},
        {"map_values": {"field": "status", "mapping": STATUSES}},
        *([{"deduplicate": {"on": ["order_id"], "sort_by": ["ordered_at"]}}] if job.merge else []),
        {"cast": {"columns": CASTS}},
        {"derive": {"field": "total", "sql": TOTAL}},
        {
            "lookup": {
                "field": "customer",
                "reference": "customers",
                "on": "customer_id",
                "key": "id",
                "value": "name",
            }
        },
    ]
    return {
        "version": "1.0.0",
        "source": {"type": "landing", "path": job.source, "format": job.format},
        "links": [{"name": "customers", "path": job.customers, "type": "parquet"}],
        "model": {"fields": [{"name": name, "type": kind} for name, kind in TYPES.items()]},
        "transformations": steps,
        "quality": {"row_rules": [{"name": name, "sql": sql} for name, sql in RULES.items()]},
        **({"primary_key": ["order_id"], "materialization": {"strategy": "merge"}} if job.merge else {}),
    }


def ours(job: Job, target: str, run_id: str | None = None) -> None:
    path = Path(f"{target}.yaml")
    path.write_text(yaml.safe_dump(definition(job)))
    run_contract(load_contract(path), job.spark, target=target, run_id=run_id)


def by_hand(job: Job, target: str) -> None:
    """What an engineer would write: two filtered writes, no counts, no original text, no safe retry."""
    spark = job.spark
    reader = spark.read.format(job.format)
    if job.format == "csv":
        schema = (
            "order_id bigint, cust_id bigint, email string, status string, country string, quantity string, "
        )
        reader = reader.option("header", "true").schema(
            f"{schema}unit_price string, discount double, ordered_at timestamp, note string"
        )
    status = (
        "CASE status "
        + " ".join(f"WHEN '{old}' THEN '{new}'" for old, new in STATUSES.items())
        + " ELSE status END"
    )
    rows = reader.load(job.source).withColumnRenamed("cust_id", "customer_id")
    rows = rows.withColumns(
        {"email": F.lower(F.trim("email")), "country": F.upper("country"), "status": F.expr(status)}
    )
    if job.merge:
        newest = F.row_number().over(Window.partitionBy("order_id").orderBy(F.desc("ordered_at")))
        rows = rows.withColumn("n", newest).where("n = 1").drop("n")
    rows = rows.withColumns({name: F.expr(f"try_cast({name} AS {kind})") for name, kind in CASTS.items()})
    ok, errors = verdict(RULES)
    rows.where(~ok).withColumn("errors", errors).write.format("delta").save(
        f"{target}_quarantine", mode="append"
    )
    customers = spark.read.parquet(job.customers).selectExpr("id AS customer_id", "name AS customer")
    good = (
        rows.where(ok).withColumn("total", F.expr(TOTAL)).join(F.broadcast(customers), "customer_id", "left")
    )
    if job.merge and DeltaTable.isDeltaTable(spark, target):
        merge = DeltaTable.forPath(spark, target).alias("t").merge(good.alias("s"), "t.order_id = s.order_id")
        merge.whenMatchedUpdateAll().whenNotMatchedInsertAll().execute()
    else:
        good.write.format("delta").save(target, mode="append")


def lakelogic(job: Job, target: str) -> None:
    """The peer judges the same contract; its two DataFrames are then written as in `by_hand`."""
    from lakelogic import DataProcessor

    path = Path(f"{target}.yaml")
    contract: dict[str, Any] = {"info": {"title": "orders"}, **definition(job)}
    # Its cast step stops at the first bad value, so the model does those casts.
    contract["transformations"].remove({"cast": {"columns": CASTS}})
    contract["model"]["fields"] += [{"name": name, "type": kind} for name, kind in CASTS.items()]
    path.write_text(yaml.safe_dump(contract))
    result = DataProcessor(str(path), engine="spark").run(job.spark.read.parquet(job.source))
    result.bad.write.format("delta").save(f"{target}_quarantine", mode="append")
    result.good.write.format("delta").save(target, mode="append")


def two_plain_writes(job: Job, target: str, **options: str) -> None:
    rows = job.spark.read.format(job.format).load(job.source)
    rows.where("order_id % 50 = 0").write.save(f"{target}_quarantine", "delta", "append", **options)
    rows.where("order_id % 50 != 0").write.save(target, "delta", "append", **options)


def two_retry_safe_writes(job: Job, target: str) -> None:
    """The least that a safe retry needs: a transaction id on each write, and a look at what was committed."""
    two_plain_writes(job, target, txnAppId=uuid.uuid4().hex, txnVersion="0")
    DeltaTable.forPath(job.spark, target).history(1).collect()


def digest(rows: DataFrame, names: list[str]) -> tuple[object, ...]:
    """Equal for two tables whose named columns hold the same rows, as text."""
    hashed = F.xxhash64(*(F.col(name).cast("string") for name in names)).cast("decimal(38,0)")
    return (*names, *rows.agg(F.count("*"), F.sum(hashed)).collect()[0])


def fingerprint(spark: SparkSession, target: str) -> tuple[object, ...]:
    """Equal for two runs that accepted the same rows and quarantined the same keys."""
    good, bad = (spark.read.format("delta").load(path) for path in (target, f"{target}_quarantine"))
    return digest(good, sorted(good.columns)) + digest(bad, ["order_id"])


def require_same_rows(spark: SparkSession, targets: list[str]) -> None:
    found = {target: fingerprint(spark, target) for target in targets}
    if len(set(found.values())) > 1:
        raise SystemExit(f"the contenders wrote different rows: {found}")


def wide(spark: SparkSession, folder: str, columns: int = 1000, rules: int = 500) -> Path:
    """A contract that casts every column of a wide Parquet table from text, and the table."""
    table = spark.range(0, 10_000, 1, 1).selectExpr(*(f"string(id + {n}) AS c{n}" for n in range(columns)))
    table.write.parquet(f"{folder}/wide", "overwrite")
    contract = {
        "source": {"path": f"{folder}/wide"},
        "model": {
            "fields": [
                {"name": f"c{n}", "type": ("int", "double", "string", "string")[n % 4]}
                for n in range(columns)
            ]
        },
        "quality": {"row_rules": [{"name": f"r{n}", "sql": f"c{n} != {2 * n}"} for n in range(rules)]},
    }
    path = Path(folder, "wide.yaml")
    path.write_text(yaml.safe_dump(contract))
    return path
