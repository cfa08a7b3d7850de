"""Folders of contracts, on a local warehouse."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from lakelogic_spark import RunError, run_project
from lakelogic_spark.cli import main
from tests.helpers import delta, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

CONF = Path(__file__).parents[3] / "conf"


def run(folder, *flags):
    status = main(["run", str(folder), "--report", str(folder / "report.json"), *flags])
    return status, json.loads((folder / "report.json").read_text())


@pytest.mark.slow
def test_the_example_project_runs_then_takes_a_new_file_then_rests(spark, tmp_path, warehouse, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper#1")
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


def test_run_project_runs_all_that_it_can_and_then_raises(spark, tmp_path, warehouse):
    folder = tmp_path / "contracts"
    joined = "SELECT n, rate FROM source, rates_{year}"
    write(
        folder / "a.yaml",
        f"{{info: {{table_name: priced}}, links: [{{name: l}}], source: {{path: one.csv}}, transformations: [{{sql: '{joined}'}}]}}",
    )
    write(folder / "b.yaml", "{info: {table_name: 'rates_{year}'}, source: {path: rates.csv}}")
    write(folder / "c.yaml", "{info: {table_name: alone}, source: {path: one.csv}}")
    write(folder / "one.csv", "n\n1\n")
    arguments = {"variables": {"year": 2024}, "links": {"l": spark.range(1)}, "run_id": "night"}

    with pytest.raises(RunError, match="rates.csv does not exist") as caught:
        run_project(folder, spark, **arguments)
    report = caught.value.report
    assert [(c.contract, c.status) for c in report.contracts] == [
        ("b", "failed"),
        ("c", "succeeded"),
        ("a", "skipped"),
    ]
    assert (report.status, report.contracts[2].error) == ("failed", "b failed")

    write(folder / "rates.csv", "rate\n7\n")
    report = run_project(folder, spark, **arguments)
    assert (report.status, report.error, ledger(report)) == ("succeeded", None, (3, 0, 0, 0, 3))
    assert values(delta(spark, warehouse / "priced")) == [("1", "7")]
