"""Which of a folder's contracts run at once, and that they give the tables of one after another."""

import logging
import threading
import time

import pytest

from lakelogic_spark import RunError, SpecError, run_project
from lakelogic_spark.engine.events import stage
from lakelogic_spark.engine.project import Project
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.workflows.run.side_by_side import run_contracts
from tests.helpers import delta, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

LOG = "metadata: {run_log_table: ./log}\n"
CHANGES = "transformations: [{sql: \"SELECT * FROM table_changes('t', 0)\"}]"
DATABASE = "dataset: t\nsource: {type: database, path: 'jdbc:h2:mem:x'}\n"


def into(name, source="in"):
    return f"materialization: {{target_path: ./{name}}}\n" + (
        f"source: {{path: '{source}'}}\n" if source else ""
    )


@pytest.mark.parametrize(
    ("first", "second", "overlap"),
    [
        pytest.param(into("a"), into("b"), True, id="one source"),
        pytest.param(into("a") + LOG, into("b") + LOG, True, id="one run log"),
        pytest.param(into("a", "") + DATABASE, into("b"), True, id="a database and files"),
        pytest.param(into("a"), into("a"), False, id="one target"),
        pytest.param(
            into("a") + "quarantine: {target: ./b_quarantine}", into("b"), False, id="one quarantine"
        ),
        pytest.param(into("a") + LOG, into("b", "log"), False, id="reading the run log"),
        pytest.param(into("lake/a"), into("b", "lake"), False, id="reading a folder of tables"),
        pytest.param(into("lake/a"), into("b", "l*/{a,c}/*/*.parquet"), False, id="reading through a glob"),
        pytest.param(into("a"), into("b") + CHANGES, False, id="a table function"),
        pytest.param(into("a"), into("b", "table:some_view"), False, id="reading a view"),
        pytest.param(into("a", "") + DATABASE, into("b", "") + DATABASE, False, id="two databases"),
        pytest.param(into("a") + "external_logic: {type: python, path: f.py}", into("b"), False, id="code"),
    ],
)
def test_only_contracts_that_cannot_disturb_each_other_overlap(
    spark, tmp_path, monkeypatch, first, second, overlap
):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "f.py", "def run(rows): return rows")
    write(tmp_path / "a.yaml", first)
    write(tmp_path / "b.yaml", second)
    spark.range(1).createOrReplaceTempView("some_view")
    ran = []

    def run(contract):
        ran.append((contract.name, threading.current_thread() is not threading.main_thread()))
        return RunReport(contract.name, status="succeeded")

    try:
        run_contracts(spark, Project.load(str(tmp_path), {}, None, ()), "id", run, {}, 4)
    finally:
        spark.catalog.dropTempView("some_view")
    assert (sorted(ran) if overlap else ran) == [("a", overlap), ("b", overlap)]


def test_contracts_that_overlap_share_a_run_log_and_can_be_resumed(spark, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    model = "model: {fields: [{name: n, type: int}]}\n"
    for name in "abc":
        write(tmp_path / f"{name}.yaml", into(name, f"{name}.csv") + model + LOG)
    write(tmp_path / "c.csv", "n\n3\n")
    with caplog.at_level(logging.INFO), pytest.raises(RunError, match=r"a\.csv") as failed:
        run_project(tmp_path, spark)
    report = failed.value.report
    assert [(r.contract, r.status) for r in report.contracts] == [
        ("a", "failed"),
        ("b", "failed"),
        ("c", "succeeded"),
    ]
    assert "c: publishing" in caplog.messages

    write(tmp_path / "a.csv", "n\n1\nx\n")
    write(tmp_path / "b.csv", "n\n2\n")
    resumed = run_project(tmp_path, spark, run_id=report.run_id)
    assert ([r.status for r in resumed.contracts], resumed.warnings) == (
        ["succeeded", "succeeded", "skipped"],
        [],
    )
    assert [values(delta(spark, tmp_path / name)) for name in "abc"] == [[(1,)], [(2,)], [(3,)]]
    assert values(delta(spark, tmp_path / "log"), "contract", "status", "rows_quarantined") == [
        ("a", "succeeded", 1),
        ("b", "succeeded", 0),
        ("c", "succeeded", 0),
    ]


def test_an_interrupt_keeps_the_other_contracts_from_their_next_stage(spark, tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.yaml", into(name))
    meeting, published = threading.Barrier(2, timeout=30), []

    def run(contract):
        meeting.wait()
        if contract.name == "a":
            raise KeyboardInterrupt
        for _ in range(3000):
            with stage("reading"):
                time.sleep(0.01)
        published.append(contract.name)

    with pytest.raises(KeyboardInterrupt):
        run_contracts(spark, Project.load(str(tmp_path), {}, None, ()), "id", run, {}, 4)
    assert published == []


def test_parallel_must_be_positive(tmp_path):
    with pytest.raises(SpecError, match="parallel is 0"):
        run_project(tmp_path, parallel=0)
