"""Backfills, and a quarantine in which `active` means that a row needs attention."""

import pytest

from lakelogic_spark import DataError, RunError, run_contract
from lakelogic_spark.cli import main
from tests.helpers import contract_from, delta, ledger, values, write
from tests.spark.lifetime.pipelines import MERGE, MODEL, active, ids, pipeline

pytestmark = pytest.mark.usefixtures("interpreted")

DATED = "model: {fields: [{name: id, type: int}, {name: day, type: date, date_formats: [dd.MM.yyyy]}]}\n"
SECOND = {"reprocess_from": "2024-01-02", "reprocess_to": "2024-01-02"}


def land(folder, name, *rows):
    write(folder / f"in/{name}.csv", "id,day\n" + "".join(f"{id},0{day}.01.2024\n" for id, day in rows))


@pytest.mark.main_path
@pytest.mark.slow_on_oldest
def test_a_backfill_replaces_its_days_in_one_commit_and_the_increment_goes_on(spark, tmp_path):
    load, target = (
        pipeline(spark, tmp_path, more=DATED + "materialization: {partition_by: day}"),
        tmp_path / "t",
    )
    land(tmp_path, "a", (1, 1), ("x", 1))
    land(tmp_path, "b", (2, 2), (3, 2), ("y", 2))
    load()
    land(tmp_path, "b", (20, 2), ("z", 2))
    land(tmp_path, "late", (21, 2))
    land(tmp_path, "c", (4, 2), (5, 3))
    with pytest.raises(RunError, match="(?s)c.csv: has rows .* both inside and outside.*Run once without"):
        load(**SECOND)
    land(tmp_path, "c", (5, 3))

    report = load(**SECOND)
    assert (ledger(report), report.target["version"]) == ((6, 3, 0, 1, 2), 1)
    assert (ids(spark, target), active(spark, target)) == ([1, 20, 21], ["x", "z"])
    assert (ledger(load())[0], ids(spark, target)) == (1, [1, 5, 20, 21])

    (tmp_path / "in/a.csv").unlink()
    with pytest.raises(DataError, match="the backfill would empty those days"):
        load(reprocess_to="2024-01-01")


@pytest.mark.slow
def test_a_folder_is_backfilled_by_a_derived_day_and_runs_on(spark, tmp_path, warehouse):
    derived = "transformations: [{derive: {field: d, sql: day}}]\nmaterialization: {reprocess_date_column: d}"
    bronze = f"{DATED}source: {{path: ../in}}\ninfo: {{table_name: backfilled}}\n{derived}"
    silver = "source: {path: 'table:backfilled', load_mode: incremental}\ninfo: {table_name: downstream}\n"
    write(tmp_path / "project/bronze.yaml", bronze)
    silver = write(tmp_path / "project/silver.yaml", silver + "materialization: {reprocess_date_column: d}")
    land(tmp_path, "a", (1, 1), (2, 2))
    assert main(["run", str(silver.parent)]) == 0
    land(tmp_path, "a", (10, 1), (20, 2))
    assert main(["run", str(silver.parent), "--reprocess-from", "2024-01-02"]) == 0
    assert main(["run", str(silver)]) == 0
    assert ids(spark, warehouse / "backfilled") == ids(spark, warehouse / "downstream") == [1, 20]


def test_an_overwrite_names_the_partitions_that_it_drops_and_settles_the_quarantine(spark, tmp_path):
    contract = contract_from(tmp_path, DATED + "materialization: {strategy: overwrite, partition_by: day}")
    for rows in ([(1, 1), ("x", 1), ("y", 2)], [(2, 2), ("y", 2)]):
        land(tmp_path, "a", *rows)
        report = run_contract(contract, spark, source=tmp_path / "in", target=tmp_path / "t")
    assert "lacks: day=2024-01-01" in report.warnings[0] and "--reprocess-from" in report.warnings[0]
    assert active(spark, tmp_path / "t") == ["y"]


@pytest.mark.slow
def test_full_loads_and_failed_gates_leave_each_bad_row_active_once(spark, tmp_path):
    def load(text, more=""):
        rule = "quality: {row_rules: [{name: positive, sql: qty > 0}]}\n"
        contract = contract_from(tmp_path, MODEL + MERGE + rule + more)
        run_contract(contract, spark, source=write(tmp_path / "in.csv", text), target=tmp_path / "t")

    load("id,qty\n1,-1\n2,-1\n3,-1\nx,1\n4,1\n")
    with pytest.raises(DataError):
        load("id,qty\n1,-1\n5,-1\n", "quarantine: {fail_on_quarantine: true}")
    assert active(spark, tmp_path / "t") == ["1", "2", "3", "5", "x"]
    # 2, 5 and x are corrected, and 1 is not. 3 has not come again, so the target still lacks it.
    load("id,qty\n1,-1\n2,1\n5,1\n6,1\n")
    assert active(spark, tmp_path / "t") == ["1", "3"]


def test_a_repeated_key_is_said_to_be_published(spark, tmp_path):
    contract, source = contract_from(tmp_path, "primary_key: id"), write(tmp_path / "in.csv", "id\n1\n1\n")
    summary = str(run_contract(contract, spark, source=source, target=tmp_path / "t"))
    assert "published all the same" in summary and "fail_pipeline_on_dataset_error: true" in summary
    assert values(delta(spark, tmp_path / "t")) == [("1",), ("1",)]


@pytest.mark.slow
def test_a_merge_backfill_replaces_only_its_days(spark, tmp_path):
    model = "model: {fields: [{name: id, type: int}, {name: day, type: date}]}\nprimary_key: id\n"
    run = pipeline(
        spark, tmp_path, more=model + "materialization: {strategy: merge, reprocess_date_column: day}"
    )
    write(tmp_path / "in/1.csv", "id,day,v\n1,2024-01-01,a\n2,2024-01-02,b\n3,2024-01-02,c\n")
    run()
    write(tmp_path / "in/1.csv", "id,day,v\n1,2024-01-01,outside\n2,2024-01-02,B\n4,2024-01-02,D\n")
    run(reprocess_from="2024-01-02", reprocess_to="2024-01-02")
    assert values(delta(spark, tmp_path / "t"), "id", "v") == [(1, "a"), (2, "B"), (4, "D")]


@pytest.mark.slow
def test_a_merge_backfill_goes_by_the_newest_record_of_each_key(spark, tmp_path):
    """Key 1 is deleted by a record with no day, 2 moves to another day, 3 is withdrawn, and 4 has moved on."""
    text = """
        source: {path: in, load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: n}
        model: {fields: [{name: id, type: int}, {name: day, type: date}, {name: n, type: int}]}
        primary_key: id
        materialization: {reprocess_date_column: day}
        """
    contract, target = contract_from(tmp_path, text), tmp_path / "t"
    same = "id,day,n,op\n1,2024-01-02,1,I\n01,,2,D\n4,2024-01-02,1,I\n4,2024-01-05,2,U\n"
    write(tmp_path / "in/1.csv", same + "2,2024-01-02,1,I\n3,2024-01-02,1,I\n")
    run_contract(contract, spark, target=target)
    write(tmp_path / "in/1.csv", same + "2,2024-01-03,1,I\n")
    run_contract(contract, spark, target=target, **SECOND)
    stored = delta(spark, target).selectExpr("id", "day(day)", "_lakelogic_is_deleted")
    assert values(stored) == [(1, 2, True), (2, 3, False), (4, 5, False)]


@pytest.mark.slow
def test_a_snapshots_backfill_keeps_its_gate_and_its_soft_deletes(spark, tmp_path):
    def run(ratio, *keys, **options):
        text = f"""
            model: {{fields: [{{name: id, type: int}}, {{name: day, type: date}}]}}
            primary_key: id
            deletion: {{strategy: snapshot_reconcile, max_delete_ratio: {ratio}}}
            materialization: {{strategy: merge, soft_delete_column: gone, reprocess_date_column: day}}
            """
        source = write(tmp_path / "in.csv", "id,day\n" + "".join(f"{n},2024-01-0{day}\n" for n, day in keys))
        run_contract(contract_from(tmp_path, text), spark, source=source, target=tmp_path / "t", **options)

    run(0.2, (1, 2), (2, 2), (3, 9))
    with pytest.raises(DataError, match="lacks 1 of 2 keys"):
        run(0.2, (1, 2), **SECOND)
    run(0.5, (1, 2), **SECOND)
    assert values(delta(spark, tmp_path / "t"), "id", "gone") == [(1, False), (2, True), (3, False)]
