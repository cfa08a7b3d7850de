"""One story that every platform must end with the same tables and ledgers."""

import json
import sys
from pathlib import Path
from unittest import mock

from lakelogic_spark import apply_contract, compare, load_contract
from tests.helpers import assert_rows, failures, frame, values

ROOT = Path(__file__).parents[2]
DATA = Path(__file__).parent / "data"
MIGRATION = ROOT / "conf/migrations/orders.yaml"
ORDERS = "order_id int, store_id int, amount decimal(9,2), updated date, store string"
MIGRATED = (
    "order_id bigint, store string, status string, total decimal(10,2), ordered_on date, is_gift boolean"
)


def play(spark, place, folder):
    """`place` gives the location of the table of a name. Reports go to `folder`."""
    for act in (merge_two_days, migrate_and_validate, use_the_lazy_results):
        act(spark, place, folder)
    assert not [table.name for table in spark.catalog.listTables() if table.name.startswith("lakelogic_")]
    assert not list(folder.rglob("*lakelogic_staging*"))


def job(script, folder, *arguments):
    """Run a job script as Databricks does: by exec, with no __file__, where any SystemExit is a failure."""
    path, report = ROOT / "jobs" / script, folder / "report.json"
    with mock.patch.object(sys, "argv", [script, *map(str, arguments), f"--report={report}"]):
        exec(compile(path.read_text(), path, "exec"), {"__name__": "__main__"})
    return json.loads(report.read_text())


def outcome(report):
    counts = (report["rows"][name] for name in ("read", "removed", "added", "quarantined", "accepted"))
    return report["status"], *counts


def read(spark, location):
    if location.startswith("table:"):
        return spark.table(location.removeprefix("table:"))
    return spark.read.load(location, "delta")


def merge_two_days(spark, place, folder):
    def load(file, run_id):
        flags = [f"--source={DATA / file}", f"--target={place('orders')}", f"--run-id={run_id}"]
        return job("run_contract.py", folder, f"--contract={DATA / 'orders.yaml'}", *flags)

    assert outcome(load("day1.csv", "1")) == ("succeeded", 6, 1, 0, 2, 3)
    second = load("day2.jsonl", "2")
    assert outcome(second) == ("succeeded", 4, 0, 0, 1, 3)
    assert (second["target"]["inserted"], second["target"]["updated"]) == (1, 1)
    assert outcome(load("day2.jsonl", "2")) == ("skipped", 4, 0, 0, 1, 3)

    merged = [
        (1, 2, "11.25", "2024-03-05", "Zürich"),
        (2, 2, "25.00", "2024-03-02", "Zürich"),
        (3, 9, "5.00", "2024-03-01", "online"),
        (6, 1, "0.05", "2024-03-05", "Bristol"),
    ]
    assert_rows(read(spark, place("orders")), ORDERS, merged)
    assert failures(read(spark, place("orders_quarantine")), "order_id", "updated", "_lakelogic_run_id") == [
        ("4", "2024-03-01", "1", "amount_positive"),
        ("5", "soon", "1", "updated_type"),
        ("7000", "2024-03-05", "2", "short_id"),
    ]


def migrate_and_validate(spark, place, folder):
    arguments = [MIGRATION, "--target", place("migrated")]
    loaded = job("run_migration.py", folder, *arguments, "--run-id", "1")
    assert outcome(loaded) == ("succeeded", 6, 1, 0, 0, 5)
    for report in (loaded, job("validate_migration.py", folder, *arguments)):
        assert [report["validation"][name] for name in ("passed", "source_rows", "target_rows")] == [
            True,
            5,
            5,
        ]
    migrated = [
        (1001, "Harbour Street", "paid", "24.00", "2024-03-01", False),
        (1002, "Old Market", "shipped", "9.00", "2024-03-01", True),
        (1003, "online", "paid", "134.70", "2024-03-02", False),
        (1005, "York", "returned", "54.00", "2024-03-04", True),
        (1006, "Old Market", "paid", "11.88", "2024-03-05", None),
    ]
    assert_rows(read(spark, place("migrated")), MIGRATED, migrated)


def use_the_lazy_results(spark, place, folder):
    """Spark Connect looks temp views up when a query runs, which here is after ours were dropped."""
    given = [("1", "1", "2.50", "2024-04-01"), ("2", "1", "0", "2024-04-01")]
    rows = frame(spark, "order_id string, store_id string, amount string, updated string", given)
    split = apply_contract(load_contract(DATA / "orders.yaml"), rows)
    assert_rows(split.good, ORDERS, [(1, 1, "2.50", "2024-04-01", "Bristol")])
    assert failures(split.bad, "order_id") == [("2", "amount_positive")]

    source = frame(spark, "id int, name string", [(1, "same"), (2, "old"), (3, "gone")])
    target = frame(spark, "id int, name string", [(1, "same"), (2, "new"), (4, "came")])
    result = compare(source, target, "id")
    assert (result.passed, result.missing, result.extra, result.changed) == (False, 1, 1, 1)
    assert values(result.differences, "kind") == [("changed",), ("extra",), ("missing",)]
