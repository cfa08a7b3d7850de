"""The tasks of databricks.yml, called as a wheel task calls them, under serverless rules."""

import importlib.metadata
import shutil
import sys

import pytest
import yaml

from tests.end_to_end import serverless
from tests.end_to_end.scenario import ROOT


@pytest.mark.connect
@pytest.mark.parametrize(
    ("job", "rows"), [("customers", 3), pytest.param("orders", 5, marks=pytest.mark.slow)]
)
def test_a_repair_loads_nothing_again(spark, tmp_path, monkeypatch, job, rows):
    serverless.impose(spark, monkeypatch)
    for folder in ("conf/data", "conf/migrations/data"):
        shutil.copytree(ROOT / folder, tmp_path, dirs_exist_ok=True)
    text = (ROOT / "databricks.yml").read_text()
    for reference, value in {
        "${workspace.file_path}": str(ROOT),
        "${var.landing}": str(tmp_path),
        "${var.catalog}": "spark_catalog",
        "${var.schema}": "bundle",
        "{{job.run_id}}": "81",
    }.items():
        text = text.replace(reference, value)
    task = yaml.safe_load(text)["resources"]["jobs"][job]["tasks"][0]["python_wheel_task"]
    entry_point = importlib.metadata.distribution(task["package_name"]).entry_points[task["entry_point"]]
    monkeypatch.setattr(sys, "argv", [task["package_name"], *task["parameters"]])

    versions = []
    for _ in range(2):
        entry_point.load()()
        versions.append(spark.sql(f"DESCRIBE HISTORY bundle.{job}").first().version)
    assert (spark.table(f"bundle.{job}").count(), versions[1]) == (rows, versions[0])
