"""Files and contracts that move, are touched, grow and are corrected."""

import datetime
import os
import shutil

import pytest

from lakelogic_spark import DataError, RunError, SpecError
from tests.helpers import delta, ledger, values, write
from tests.spark.lifetime.pipelines import MERGE, active, ids, pipeline, transaction_ids

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.mark.slow
def test_a_renamed_contract_and_moved_files_load_nothing_twice(spark, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    write(old / "in/a.csv", "id\n1\n")
    write(old / "in/b,[1].csv", "id\n2\n")
    pipeline(spark, old, name="orders_v1.0")()

    shutil.copytree(old, new, copy_function=shutil.copy)
    with pytest.raises(SpecError, match="(?s)already loaded.*identity: orders_v1.0"):
        pipeline(spark, new, name="orders_v1.1")()
    with pytest.raises(SpecError, match="(?s)already loaded.*identity: orders_v1.0'"):
        pipeline(spark, new, more="identity: orders_v1.0.yaml", name="orders_v1.1")()
    load = pipeline(spark, new, more="identity: orders_v1.0", name="orders_v1.1")
    assert load().source["nothing_new"]

    (new / "in/archive").mkdir()
    (new / "in/a.csv").rename(new / "in/archive/a.csv")
    shutil.copy2(new / "in/b,[1].csv", new / "in/again.csv")
    load()
    assert ids(spark, new / "t") == [1, 2, 2]

    # Beside a folder that is still there, these are new. Once that is gone, the others have only moved.
    shutil.copy2(new / "in/b,[1].csv", write(new / "other/b,[1].csv", ""))
    assert ledger(load(source=new / "other"))[0] == 1
    assert load(source=(new / "in").rename(new / "landing")).source["nothing_new"]
    assert len(transaction_ids(new / "t")) == 1


@pytest.mark.slow
def test_a_touched_file_does_not_revert_a_merge(spark, tmp_path):
    load = pipeline(spark, tmp_path, more=MERGE)
    first = write(tmp_path / "in/1.csv", "id,v\n1,old\n")
    load()
    write(tmp_path / "in/2.csv", "id,v\n1,new\n")
    load()
    os.utime(first, (2e9, 2e9))
    assert (load().source["nothing_new"], values(delta(spark, tmp_path / "t"))) == (True, [(1, "new")])
    os.utime(first, (1e9, 1e9))
    load()
    write(first, "id,v\n1,old\n2,more\n")
    assert any("wins over later files" in text for text in load(dry_run=True).warnings)


@pytest.mark.slow
def test_a_grown_file_does_not_bring_back_a_duplicate_of_another_file(spark, tmp_path):
    more = "lineage: {enabled: true}\ntransformations: [{deduplicate: {on: [id], sort_by: [v]}}]"
    load = pipeline(spark, tmp_path, more=more)
    write(tmp_path / "in/1.csv", "id,v\n1,1\n")
    write(tmp_path / "in/2.csv", "id,v\n1,2\n")
    load()
    write(tmp_path / "in/1.csv", "id,v\n1,1\n4,4\n")
    load()
    assert values(delta(spark, tmp_path / "t"), "id", "v") == [(1, "2"), (4, "4")]


@pytest.mark.slow
def test_a_correction_under_a_merge_brings_back_the_rows_that_it_displaced(spark, tmp_path):
    more = "primary_key: id\nmaterialization: {strategy: merge, sequence_by: n}\nlineage: {enabled: true}"
    load = pipeline(spark, tmp_path, ", changed_files: replace", more)
    first = write(tmp_path / "in/1.csv", "id,n\n1,2\n2,2\n4,2\n")
    write(tmp_path / "in/2.csv", "id,n\n1,5\n2,5\n3,5\n4,5\n")
    load()
    spark.sql(f"DELETE FROM delta.`{tmp_path / 't'}` WHERE id = 4")  # Now only the lineage can tell.
    write(tmp_path / "in/2.csv", "id,n\n2,1\n")
    load()
    assert values(delta(spark, tmp_path / "t"), "id", "n") == [(1, "2"), (2, "2"), (4, "2")]

    first.unlink()
    write(tmp_path / "in/2.csv", "id,n\n5,1\n")
    with pytest.raises(RunError, match="(?s)displaced.*changed_files: append"):
        load()


@pytest.mark.parametrize("more", ["", "lineage: {enabled: true}"], ids=["plain", "with lineage"])
def test_a_file_that_is_still_being_written_is_loaded_whole_once(spark, tmp_path, more, monkeypatch):
    load = pipeline(spark, tmp_path, more=more)
    part = write(tmp_path / "in/1.csv.part", "id\n1\n")
    assert load().source["nothing_new"]
    part.rename(tmp_path / "in/1.csv")
    write(tmp_path / "in/2.csv", "id\nx\n2")
    load()
    write(tmp_path / "in/2.csv", "id\nx\n23\n4\n")
    grown = load()
    assert (ids(spark, tmp_path / "t"), active(spark, tmp_path / "t")) == ([1, 4, 23], ["x"])
    assert delta(spark, tmp_path / "t").count() == 3 and ledger(grown)[0] == (3 if more else 4)
    if not more:
        (tmp_path / "in/1.csv").unlink()
        write(tmp_path / "in/2.csv", "id\nx\n23\n4\n5\n")
        with pytest.raises(RunError, match="nothing tells its rows from the others"):
            load()


def test_a_large_file_is_told_by_its_lines(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("lakelogic_spark.sources.files.digests.WHOLE", 4)
    load = pipeline(spark, tmp_path, ", changed_files: append")
    files = [write(tmp_path / f"in/{name}.csv", "id\n1\n") for name in ("a b", "latest")]
    load()
    write(files[1], "id\n2\n")
    os.utime(files[0], (2e9, 2e9))
    assert (ledger(load())[0], ids(spark, tmp_path / "t")) == (1, [1, 1, 2])


def test_a_full_refresh_reads_what_lookback_leaves_out(spark, tmp_path):
    load = pipeline(spark, tmp_path, ", partition: {format: '%Y-%m-%d', lookback_days: 3}")
    write(tmp_path / f"in/{datetime.date.today()}/a.csv", "id\n1\n")
    write(tmp_path / "in/2020-01-01/late.csv", "id\n2\n")
    assert "late.csv: new or changed, but older than lookback_days" in load().warnings[0]
    load(full_refresh=True)
    assert (load().warnings, ids(spark, tmp_path / "t")) == ([], [1, 2])


@pytest.mark.slow
def test_a_gate_that_keeps_failing_leaves_one_active_row_and_no_wedge(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("lakelogic_spark.delta.state._RECENT", 2)
    monkeypatch.setattr("lakelogic_spark.delta.upkeep.MAX_FILES", 4)
    load = pipeline(spark, tmp_path, more="quarantine: {fail_on_quarantine: true}")
    write(tmp_path / "in/a.csv", "id\n1\n")
    load(run_id="first")
    write(tmp_path / "in/b.csv", "id\n2\nx\n")
    for _ in range(2):
        with pytest.raises(DataError):
            load()
    assert active(spark, tmp_path / "t") == ["x"]
    assert len(delta(spark, tmp_path / "t_state").inputFiles()) < 4

    # The history expires, too.
    for statement in ("'delta.checkpointInterval' = 1", "a = 1"):
        spark.sql(f"ALTER TABLE delta.`{tmp_path / 't'}` SET TBLPROPERTIES ({statement})")
    for version in (0, 1):
        (tmp_path / f"t/_delta_log/{version:020}.json").unlink()
    write(tmp_path / "in/b.csv", "id\n2\n3\n")
    assert load(run_id="first").status == "skipped"
    load()
    assert (ids(spark, tmp_path / "t"), active(spark, tmp_path / "t")) == ([1, 2, 3], [])
    assert not transaction_ids(tmp_path / "t_quarantine")


@pytest.mark.slow
def test_a_restore_by_time_from_another_zone(spark, tmp_path):
    load, table = pipeline(spark, tmp_path), f"delta.`{tmp_path / 't'}`"
    for number in (1, 2):
        write(tmp_path / f"in/{number}.csv", f"id\n{number}\n")
        load()
    zone = spark.conf.get("spark.sql.session.timeZone")
    zones = spark._jvm.java.util.TimeZone
    own = zones.getDefault()
    zones.setDefault(zones.getTimeZone("Asia/Tokyo"))
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        first = spark.sql(f"DESCRIBE HISTORY {table}").selectExpr("string(min(timestamp))").first()[0]
        spark.sql(f"RESTORE TABLE {table} TO TIMESTAMP AS OF '{first}'")
    finally:
        zones.setDefault(own)
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert (ledger(load())[0], ids(spark, tmp_path / "t")) == (1, [1, 2])


def test_a_key_for_the_other_kind_of_source_is_not_ignored(spark, tmp_path):
    write(tmp_path / "in/1.csv", "id\n1\n")
    with pytest.raises(SpecError, match="its deletes cannot be seen"):
        pipeline(spark, tmp_path, ", deletes: apply", MERGE)()
    pipeline(spark, tmp_path)()
    report = pipeline(spark, tmp_path, ", changed_files: replace", name="silver", target="s", path="t")()
    assert [warning for warning in report.warnings if "'changed_files' has no effect" in str(warning)]
