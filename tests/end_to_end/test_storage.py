"""The main path on an S3 server and with a Hive metastore. Run it with scripts/test-storage."""

import itertools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.everyday import requests
from lakelogic_spark import load_contract, run_contract
from lakelogic_spark.cli import main
from lakelogic_spark.spark import session
from lakelogic_spark.spark.staging import Staging
from tests import s3 as s3_server
from tests.conftest import QUICK_JVM, without_cluster_defaults
from tests.end_to_end.scenario import outcome, read
from tests.helpers import blocks, contract_from, failures, frame, values, write
from tests.spark.engine.test_load import Killed, stop_after

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.storage

MODEL = "model: {fields: [{name: id, type: int}, {name: qty, type: int}]}\n"
MERGE = MODEL + (
    "source: {path: '{landing}', load_mode: incremental}\nprimary_key: id\nmaterialization: {strategy: merge}\n"
)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with s3_server.server(tmp_path_factory.mktemp("s3")) as running:
        for bucket in ("conf", "landing", "lake", "whole"):
            running.put(bucket)
        yield running


@pytest.fixture(scope="module")
def settings(s3, tmp_path_factory):
    return s3.settings | {
        "spark.master": "local[2]",
        "spark.driver.extraClassPath": str(without_cluster_defaults(tmp_path_factory.mktemp("hadoop"))),
        "spark.driver.extraJavaOptions": f"{QUICK_JVM} -Dderby.stream.error.file={os.devnull}",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }


@pytest.fixture(scope="module")
def spark(settings, tmp_path_factory):
    """A session with a metastore, whose managed tables lie on the local disk."""
    folder = tmp_path_factory.mktemp("hive")
    metastore = {
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.hadoop.hive.exec.scratchdir": str(folder / "scratch"),
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
    }
    started = session.start(packages=session.connectors(["s3a://"]), settings=settings | metastore)
    yield started
    started.stop()


def test_the_command_fetches_the_connector_and_runs_a_project_from_a_bucket(s3, settings, tmp_path):
    """A process of its own, with no metastore, which is told only where the server is."""
    s3.put("conf/shop/_system.yaml", "materialization: {target_path: 's3a://lake/shop'}")
    s3.put("conf/shop/contracts/stock.yaml", MODEL + "source: {path: ../data/*.csv}")
    s3.put("conf/shop/contracts/.old/stock.yaml", "not: [yaml")
    s3.put("conf/shop/data/1.csv", "id,qty\n1,5\n2,many\n")
    write(tmp_path / "spark-defaults.conf", "".join(f"{name} {value}\n" for name, value in settings.items()))
    command = [
        sys.executable,
        "-m",
        "lakelogic_spark",
        "run",
        "s3a://conf/shop",
        "--report=s3a://conf/r.json",
    ]
    variables = {**os.environ, "SPARK_CONF_DIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "s3a://conf/shop/contracts/.old" in done.stdout + done.stderr
    (report,) = json.loads(s3.get("conf/r.json"))["contracts"]
    assert outcome(report) == ("succeeded", 2, 0, 0, 1, 1)
    assert {key.split("/")[1] for key in s3.keys("lake") if re.match("shop/.", key)} == {
        "stock",
        "stock_quarantine",
    }
    assert [key for key in s3.keys("conf") if not key.startswith("shop/")] == ["r.json"]


@pytest.mark.parametrize(
    "target", ["s3a://lake/killed/orders", pytest.param("table:killed.orders", marks=pytest.mark.slow)]
)
def test_an_incremental_merge_that_is_killed_and_retried_gives_exact_tables(spark, s3, monkeypatch, target):
    """Attempt n dies after its nth write and leaves its staged rows behind, until one gets through."""
    landing = f"landing/{target[:2]}"
    s3.put("conf/orders.yaml", MERGE)
    contract = load_contract("s3a://conf/orders.yaml", variables={"landing": f"s3a://{landing}"})
    s3.put(f"{landing}/day 1.csv", "id,qty\n1,10\n2,20\nx,30\n")
    run_contract(contract, spark, target=target)
    s3.put(f"{landing}/2024-01-02T10:00:00.csv", "id,qty\n2,21\n3,31\ny,41\n")

    for writes in itertools.count(1):
        with monkeypatch.context() as patches:
            stop_after(patches, writes)
            patches.setattr(Staging, "__exit__", lambda *_: None)
            with pytest.raises(Killed):
                run_contract(contract, spark, target=target, run_id="second")
        if (3, 31) in values(read(spark, target)):
            break
    assert writes >= 3 and staged(spark, s3)
    assert run_contract(contract, spark, target=target, run_id="second").status == "skipped"
    assert run_contract(contract, spark, target=target).source["nothing_new"]

    assert values(read(spark, target)) == [(1, 10), (2, 21), (3, 31)]
    assert failures(read(spark, f"{target}_quarantine"), "id", "quarantine_state") == [
        ("x", "active", "id_type"),
        ("y", "active", "id_type"),
    ]
    assert staged(spark, s3) == []


def staged(spark, s3):
    schemas = [row[0] for row in spark.sql("SHOW SCHEMAS").collect()]
    tables = [row[1] for schema in schemas for row in spark.sql(f"SHOW TABLES IN {schema}").collect()]
    return [name for name in (*schemas, *tables, *s3.keys("lake")) if "lakelogic_staging" in name]


@pytest.mark.slow
def test_small_files_cost_few_more_requests_than_plain_spark_sends(spark):
    few, many = (requests(spark, "s3a://lake", files) for files in (25, 65))
    assert 0 < many["ours"] - few["ours"] <= 1.4 * (many["by_hand"] - few["by_hand"])


def test_an_incremental_append_follows_a_table_by_its_catalog_name(spark, tmp_path):
    contract = contract_from(tmp_path, MODEL + "source: {path: 'table:default.up', load_mode: incremental}")
    for rows in ([(1, "10"), (2, "some")], [(3, "30")]):
        frame(spark, "id int, qty string", rows).write.format("delta").mode("append").saveAsTable("up")
        assert run_contract(contract, spark, target="table:down.orders").rows.read == len(rows)
    assert values(spark.table("down.orders")) == [(1, 10), (3, 30)]
    assert failures(spark.table("down.orders_quarantine"), "qty") == [("some", "qty_type")]


def test_the_docs_example_for_s3(spark, s3, monkeypatch):
    (example,) = (text for _, text in blocks(ROOT / "docs/running-clusters.md") if "s3a://landing" in text)
    words = shlex.split(example.replace("\\\n", ""), comments=True)
    packages = f"{session.delta_package(spark.version)},{session.connectors(['s3a://'])[0]}"
    assert words[words.index("--packages") + 1] == packages
    assert packages in (ROOT / "docs/running-airflow.md").read_text()
    for name in ("customers", "countries"):
        s3.put(f"landing/{name}.csv", (ROOT / f"conf/data/{name}.csv").read_text())
    monkeypatch.chdir(ROOT)
    assert main(["run", *words[words.index("jobs/run_contract.py") + 1 :]]) == 0
    assert read(spark, "s3a://lake/customers").count() == 3


def test_a_migration_in_a_bucket_and_a_target_at_a_buckets_root(spark, s3, capsys):
    s3.put("conf/move/m.yaml", "sources: [{name: s, path: old.csv}]\nfields: [{name: id, target_type: int}]")
    s3.put("conf/move/old.csv", "id\n7\n")
    command = [
        "migrate",
        "s3a://conf/move/m.yaml",
        "--target=s3a://whole/",
        "--report=s3a://conf/move/r.html",
    ]
    assert main(command) == 2
    assert "root of its storage" in s3.get("conf/move/r.html")
    command.append("--quarantine=s3a://lake/whole_quarantine")
    assert main([*command, "--report=s3a://absent/r.json"]) == 2
    assert "cannot write the report s3a://absent/r.json" in capsys.readouterr().err
    assert s3.keys("whole") == []
    assert main(command) == 0
    assert values(read(spark, "s3a://whole/")) == [(7,)]
    assert main(["check", "s3a://conf/move/absent.yaml"]) == 2
