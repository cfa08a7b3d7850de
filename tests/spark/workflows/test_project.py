"""Folders of contracts, on a local warehouse."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from lakelogic_spark.cli import main
from tests.helpers import delta, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

CONF = Path(__file__).parents[3] / "conf"


def run(folder, *flags):
    status = main(["run", str(folder), "--report", str(folder / "report.json"), *flags])
    return status, json.loads((folder / "report.json").read_text())


def test_the_example_project_runs_then_takes_a_new_file_then_rests(spark, tmp_path, warehouse):
    project = shutil.copytree(CONF / "project", tmp_path / "project")

    def rows_read():
        status, report = run(project)
        assert (status, report["warnings"]) == (0, [])
        return [(contract["contract"], contract["rows"]["read"]) for contract in report["contracts"]]

    assert rows_read() == [("raw_orders", 3), ("orders", 3), ("order_history", 2)]
    shutil.copy(project / "later/day2.csv", project / "landing/orders")
    assert rows_read() == [("raw_orders", 2), ("orders", 2), ("order_history", 2)]
    assert rows_read() == [("raw_orders", 0), ("orders", 0), ("order_history", 0)]

    assert values(delta(spark, warehouse / "dev/silver.db/orders"), "order_id", "status", "amount") == [
        (1, "shipped", Decimal("20.00")),
        (2, "placed", Decimal("35.50")),
        (4, "placed", Decimal("12.25")),
    ]
    history = values(
        delta(spark, warehouse / "dev/gold.db/order_history"), "order_id", "status", "is_current"
    )
    assert history == [(1, "placed", False), (1, "shipped", True), (2, "placed", True), (4, "placed", True)]
    log = values(delta(spark, warehouse / "dev/ops.db/runs"), "status", "rows_quarantined")
    assert log == [("succeeded", 0)] * 8 + [("succeeded", 1)]


def test_a_failure_skips_its_dependents_and_the_run_resumes(spark, tmp_path, warehouse):
    folder = tmp_path / "contracts"
    write(folder / "one.csv", "n\n1\n")
    write(
        folder / "a_total.yaml",
        "{info: {table_name: total}, source: {path: 'table:first'}, transformations: [{sql: 'SELECT * FROM source UNION ALL SELECT * FROM resumed.second'}]}",
    )
    write(folder / "b_second.yaml", "{info: {table_name: resumed.second}, source: {path: two.csv}}")
    write(folder / "c_first.yaml", "{info: {table_name: first}, source: {path: one.csv}}")

    status, report = run(folder, "--run-id", "night")
    assert status == 3
    assert {c["contract"]: c["status"] for c in report["contracts"]} == {
        "b_second": "failed",
        "c_first": "succeeded",
        "a_total": "skipped",
    }
    write(folder / "two.csv", "n\n2\n")
    status, report = run(folder, "--run-id", "night")
    assert (status, [c["status"] for c in report["contracts"]]) == (0, ["succeeded", "skipped", "succeeded"])
    assert values(delta(spark, warehouse / "total")) == [("1",), ("2",)]
