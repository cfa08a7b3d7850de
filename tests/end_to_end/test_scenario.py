"""The scenario in the tests' session, which `--connect` makes a remote one."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.errors import PySparkException

from lakelogic_spark.spark.session import spark_session
from tests.end_to_end import scenario, serverless


@pytest.mark.main_path
def test_the_scenario_on_paths(spark, tmp_path):
    scenario.play(spark, lambda name: str(tmp_path / name), tmp_path)


@pytest.mark.connect
def test_the_scenario_on_catalog_tables_under_serverless_rules(spark, tmp_path, monkeypatch):
    serverless.impose(spark, monkeypatch)
    for refused in (
        lambda: spark.range(1).cache(),
        lambda: spark.range(1).localCheckpoint(),
        lambda: spark.sparkContext,
        lambda: spark.range(1).write.format("noop"),
        lambda: spark.conf.set("spark.databricks.delta.commitInfo.userMetadata", "x"),
        lambda: spark.conf.get("spark.sql.warehouse.dir"),
        lambda: spark.sql("SET spark.sql.caseSensitive = true"),
    ):
        with pytest.raises(PySparkException):
            refused()

    scenario.play(spark, lambda name: f"table:serverless.{name}", tmp_path)
    trial = scenario.job("run_contract.py", tmp_path, scenario.DATA / "orders.yaml", "--dry-run")
    assert scenario.outcome(trial) == ("succeeded", 6, 1, 0, 2, 3)
    tables = sorted(table.name for table in spark.catalog.listTables("serverless") if not table.isTemporary)
    assert tables == ["migrated", "orders", "orders_quarantine"]


@pytest.mark.main_path
def test_another_thread_borrows_the_platforms_session_and_leaves_it_running(spark):
    def borrow():
        with spark_session() as found:
            return found

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(borrow).result() is spark
    assert spark.range(3).count() == 3


@pytest.mark.connect
def test_the_command_follows_spark_remote(spark, tmp_path):
    command = [sys.executable, "-m", "lakelogic_spark", "run", "conf/contracts/customers.yaml", "--dry-run"]
    # Without Java, the command cannot have started a Spark of its own.
    variables = {"SPARK_REMOTE": f"sc://{spark.client._builder.endpoint}", "JAVA_HOME": str(tmp_path)}
    subprocess.run([*command, "--report", tmp_path / "r.json"], cwd=scenario.ROOT, env=variables, check=True)
    assert scenario.outcome(json.loads((tmp_path / "r.json").read_text())) == ("succeeded", 8, 1, 0, 4, 3)
