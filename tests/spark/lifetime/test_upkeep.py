"""`materialization.compaction`."""

import os
import time

import pytest

from lakelogic_spark import run_contract
from lakelogic_spark.engine.tables import contract_tables
from lakelogic_spark.workflows.run.upkeep import keep_up
from tests.helpers import contract_from, delta
from tests.spark.lifetime.pipelines import MODEL, ids

pytestmark = pytest.mark.usefixtures("interpreted")


def test_small_files_are_compacted_and_old_ones_vacuumed(spark, tmp_path):
    def run(compaction, rows):
        contract = contract_from(tmp_path, f"{MODEL}materialization: {{compaction: {compaction}}}")
        return run_contract(contract, spark, source=rows, target=tmp_path / "t")

    def files():
        return [len(delta(spark, tmp_path / name).inputFiles()) for name in ("t", "t_quarantine")]

    rows = spark.range(100).selectExpr("IF(id % 2 = 0, string(id), 'x') AS id")
    spark.conf.set("spark.sql.files.maxRecordsPerFile", 1)
    try:
        run("{}", rows)
    finally:
        spark.conf.unset("spark.sql.files.maxRecordsPerFile")
    assert files() == [50, 50]
    report = run("{auto: true, vacuum: true, vacuum_retention_hours: 1}", rows.limit(0))
    assert report.status == "succeeded"
    assert ["could not vacuum" in text and "deletedFileRetention" in text for text in report.warnings] == [
        True
    ] * 2
    assert files() == [1, 1]

    stray = tmp_path / "t/left-by-a-killed-run.parquet"
    stray.touch()
    os.utime(stray, (0, 0))
    month_old = tmp_path / "t/replaced-a-month-ago.parquet"
    month_old.touch()
    os.utime(month_old, (time.time() - 30 * 24 * 3600,) * 2)
    (tmp_path / "t_quarantine").rename(tmp_path / "aside")  # One VACUUM is enough for a test.
    assert run("{vacuum: true, vacuum_retention_hours: 1000}", spark.range(100, 101)).warnings == []
    assert not stray.exists() and month_old.exists()
    stray.touch()
    os.utime(stray, (0, 0))
    run("{auto: true, vacuum: true}", spark.range(102, 103))
    assert stray.exists() and len(delta(spark, tmp_path / "t").inputFiles()) == 3
    assert ids(spark, tmp_path / "t") == list(range(0, 104, 2))


@pytest.mark.parametrize(("auto", "version", "files"), [("", 18, 1), ("", 17, 3), ("auto: false", 18, 3)])
def test_the_quarantine_is_compacted_now_and_then_unless_that_is_turned_off(
    spark, tmp_path, monkeypatch, auto, version, files
):
    monkeypatch.setattr("lakelogic_spark.delta.upkeep.MAX_FILES", 3)
    contract = contract_from(tmp_path, f"materialization: {{compaction: {{{auto}}}}}")
    spark.range(0, 3, 1, 3).write.save(str(tmp_path / "t_quarantine"), "delta")
    assert keep_up(contract, contract_tables(spark, contract, tmp_path / "t", None), version) == []
    rows = delta(spark, tmp_path / "t_quarantine")
    assert (len(rows.inputFiles()), rows.count()) == (files, 3)
