"""The conformance test of `load`: whatever stops between two writes, or meets a rival, loses and doubles nothing."""

import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakelogic_spark import RunError, load_migration, run_contract, run_migration
from lakelogic_spark.delta.table import Table
from lakelogic_spark.spark import staging
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.targets.keyed import MergeTarget
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

MODEL = "model: {fields: [{name: id, type: int}, {name: day, type: date}]}\n"
LOADS = {
    "append": "metadata: {run_log_table: 'ROOT/log'}",
    "overwrite": "materialization: {strategy: overwrite}",
    "merge": "primary_key: id\nmaterialization: {strategy: merge}",
    "scd2": "primary_key: id\nmaterialization: {strategy: scd2, scd2: {timestamp_field: day}}",
    "incremental": "source: {load_mode: incremental}",
}
MIGRATION = (
    "sources: [{name: s, path: in}]\nfields: [{name: id, target_type: int}, {name: day, target_type: date}]"
)
MIGRATIONS = {"migration append": "append", "migration overwrite": "overwrite"}
SLOW = ("overwrite", "scd2", "migration overwrite")


class Killed(BaseException):
    """Not an Exception, so that nothing on the way handles it."""


def runner(spark, tmp_path, load, folder):
    if load in MIGRATIONS:
        migration = load_migration(write(tmp_path / "orders.yaml", MIGRATION))
        return lambda run_id: run_migration(
            migration, spark, target=folder / "t", mode=MIGRATIONS[load], run_id=run_id
        )
    contract = contract_from(tmp_path, MODEL + LOADS[load].replace("ROOT", str(folder)))
    return lambda run_id: run_contract(
        contract, spark, source=tmp_path / "in", target=folder / "t", run_id=run_id
    )


def land(spark, tmp_path, rows):
    """Parquet, which needs no staging, so that the writes are all there is to wait for."""
    spark.sql(f"SELECT * FROM VALUES {rows} AS t(id, day)").coalesce(1).write.mode("overwrite").parquet(
        str(tmp_path / "in")
    )


def contents(spark, folder):
    found = {
        "t": values(delta(spark, folder / "t")),
        "quarantine": values(delta(spark, folder / "t_quarantine"), "id", "day"),
        "states": values(delta(spark, folder / "t_quarantine"), "id", "quarantine_state"),
    }
    if (folder / "log").exists():
        found["log"] = values(delta(spark, folder / "log"), "run_id", "status", "rows_read", "rows_accepted")
    return found


def stop_after(monkeypatch, limit):
    """Count the writes to tables, and die after the one numbered `limit`."""
    done = []

    def counted(original):
        def write(table, *arguments):
            result = original(table, *arguments)
            done.append(table)
            if len(done) == limit:
                raise Killed
            return result

        return write

    for name in ("write", "execute"):
        monkeypatch.setattr(Table, name, counted(getattr(Table, name)))
    return done


@pytest.mark.parametrize(
    "load",
    [pytest.param(load, marks=pytest.mark.slow) if load in SLOW else load for load in (*LOADS, *MIGRATIONS)],
)
def test_a_retry_after_any_write_gives_the_tables_of_an_undisturbed_run(spark, tmp_path, monkeypatch, load):
    land(spark, tmp_path, "('1', '2024-01-01'), ('2', '2024-01-01'), ('x', '2024-01-01')")
    runner(spark, tmp_path, load, tmp_path / "start")("first")
    land(spark, tmp_path, "('2', '2024-01-02'), ('3', '2024-01-02'), ('y', '2024-01-02')")

    def from_the_start(name):
        return runner(spark, tmp_path, load, shutil.copytree(tmp_path / "start", tmp_path / name))

    with monkeypatch.context() as patches:
        writes = stop_after(patches, None)
        from_the_start("calm")("second")
    expected = contents(spark, tmp_path / "calm")
    assert expected["quarantine"] == [("x", "2024-01-01"), ("y", "2024-01-02")]
    assert (
        len(expected["t"]) == {"overwrite": 2, "migration overwrite": 2, "merge": 3}.get(load, 4)
        and len(writes) >= 2
    )
    assert expected["states"] == [
        ("x", "superseded" if load.endswith("overwrite") else "active"),
        ("y", "active"),
    ]

    for boundary in range(1, len(writes) + 1):
        run = from_the_start(f"stop{boundary}")
        with monkeypatch.context() as patches, pytest.raises(Killed):
            stop_after(patches, boundary)
            run("second")
        # An increment needs no run id to be safe.
        run("another" if load == "incremental" and boundary % 2 == 0 else "second")
        assert contents(spark, tmp_path / f"stop{boundary}") == expected, f"after write {boundary}"


def test_a_replay_that_stops_after_any_write_is_finished_by_the_next(spark, tmp_path, monkeypatch):
    land(spark, tmp_path, "('1', '2024-01-01'), ('2', '2024-01-01'), ('x', '2024-01-01')")
    strict = contract_from(tmp_path, MODEL + "quality: {row_rules: [{name: one, sql: id = 1}]}")
    run_contract(strict, spark, source=tmp_path / "in", target=tmp_path / "start/t")
    relaxed = contract_from(tmp_path, MODEL)
    for boundary in (1, 2, 3):  # The claim, the commit, and the claim's end.
        folder = shutil.copytree(tmp_path / "start", tmp_path / f"stop{boundary}")
        with monkeypatch.context() as patches, pytest.raises(Killed):
            stop_after(patches, boundary)
            replay_contract(relaxed, spark, target=folder / "t")
        replay_contract(relaxed, spark, target=folder / "t")
        found = contents(spark, folder)
        assert [row[0] for row in found["t"]] == [1, 2], f"after write {boundary}"
        assert found["states"] == [("2", "replayed"), ("x", "active")], f"after write {boundary}"


def test_a_first_run_that_stops_after_creating_its_tables(spark, tmp_path, monkeypatch):
    land(spark, tmp_path, "('1', '2024-01-01'), ('x', '2024-01-01')")
    run = runner(spark, tmp_path, "merge", tmp_path)
    for boundary in (1, 2):  # The quarantine is created; then it is written and the target created.
        with monkeypatch.context() as patches, pytest.raises(Killed):
            stop_after(patches, boundary)
            run("only")
    run("only")
    assert {name: len(contents(spark, tmp_path)[name]) for name in ("t", "quarantine")} == {
        "t": 1,
        "quarantine": 1,
    }


@pytest.mark.parametrize("load", ["append", "merge", "incremental"])
def test_two_runs_at_once_both_finish_or_one_fails_and_can_be_retried(spark, tmp_path, monkeypatch, load):
    land(spark, tmp_path, "('1', '2024-01-01'), ('x', '2024-01-01')")
    run = runner(spark, tmp_path, load, tmp_path)
    run("first")
    land(spark, tmp_path, "('2', '2024-01-02'), ('y', '2024-01-02')")
    kind = MergeTarget if load == "merge" else DeltaTarget
    together, original = threading.Barrier(2, timeout=120), kind.commit

    def publish_together(*arguments, **options):
        together.wait()
        return original(*arguments, **options)

    def attempt(run_id):
        try:
            return run(run_id).status
        except RunError as error:
            assert "another run" in str(error)
            return "failed"

    with monkeypatch.context() as patches, ThreadPoolExecutor(2) as pool:
        patches.setattr(kind, "commit", publish_together)
        outcomes = dict(zip("ab", pool.map(attempt, "ab"), strict=True))
    assert "succeeded" in outcomes.values()
    for run_id in (run_id for run_id, outcome in outcomes.items() if outcome == "failed"):
        run(run_id)
    found = contents(spark, tmp_path)
    assert ([row[0] for row in found["t"]], [row[0] for row in found["quarantine"]]) == {
        "append": ([1, 2, 2], ["x", "y", "y"]),
        "merge": ([1, 2], ["x", "y", "y"]),
        "incremental": ([1, 2], ["x", "y"]),
    }[load]


@pytest.mark.slow
def test_a_batch_that_followed_a_restore_is_still_known_when_both_have_expired(spark, tmp_path):
    contract, table = contract_from(tmp_path, MODEL), f"delta.`{tmp_path / 't'}`"

    def run(number):
        source = write(tmp_path / f"{number}.csv", f"id\n{number}\n")
        return run_contract(contract, spark, source=source, target=tmp_path / "t", run_id=str(number)).status

    run(1), run(2), spark.sql(f"RESTORE {table} TO VERSION AS OF 0"), run(3)
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
    for commit in sorted((tmp_path / "t/_delta_log").glob("*.json"))[:-1]:
        commit.unlink()
    assert (run(3), values(delta(spark, tmp_path / "t"), "id")) == ("skipped", [(1,), (3,)])


def test_a_retry_after_the_history_has_expired_changes_nothing(spark, tmp_path, monkeypatch):
    source = write(tmp_path / "in.csv", "id\n1\nx\n")
    contract = contract_from(tmp_path, MODEL)
    run_contract(contract, spark, source=source, target=tmp_path / "t", run_id="old")
    table = f"delta.`{tmp_path / 't'}`"
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
    (tmp_path / "t/_delta_log" / f"{0:020}.json").unlink()
    write(source, "id\n1\ny\n")
    assert (
        run_contract(contract, spark, source=source, target=tmp_path / "t", run_id="old").status == "skipped"
    )
    assert (
        values(delta(spark, tmp_path / "t"), "id"),
        values(delta(spark, tmp_path / "t_quarantine"), "id"),
    ) == ([(1,)], [("x",)])


@pytest.mark.parametrize("load", ["append", "incremental"])
def test_a_commit_that_failed_its_ledger_check_is_never_taken_for_published(
    spark, tmp_path, monkeypatch, load
):
    land(spark, tmp_path, "('1', '2024-01-01'), ('2', '2024-01-01')")
    run, original = runner(spark, tmp_path, load, tmp_path), DeltaTarget.converted
    with monkeypatch.context() as patches, pytest.raises(RunError, match="received 1 rows"):
        patches.setattr(DeltaTarget, "converted", lambda *given: original(*given).where("id = 1"))
        run("only")
    with pytest.raises(RunError, match="(?s)version 0 .* is not sound.*Remove it"):
        run("only")
    shutil.rmtree(tmp_path / "t")
    assert run("only").status == "succeeded"
    assert values(delta(spark, tmp_path / "t"), "id") == [(1,), (2,)]


def test_the_staging_of_a_long_run_is_left_alone(spark, tmp_path):
    """Each folder is three days old by its name, and belongs to another batch."""
    began = int(time.time()) - 3 * 24 * 3600

    def staged(host, process, written):
        file = write(tmp_path / f"t.lakelogic_staging_{'b' * 10}_{host}_{process}_{began}_abcdef/1/part", "x")
        os.utime(file, (written, written))
        return file

    alive = [staged(staging._host(), os.getppid(), began), staged("remote", 1, time.time() - 3600)]
    dead = staged("remote", 2, began)
    source = write(tmp_path / "in.csv", "id\n1\n")
    run_contract(contract_from(tmp_path, MODEL), spark, source=source, target=tmp_path / "t")
    assert [file.exists() for file in (*alive, dead)] == [True, True, False]
