"""What a batch remembered counts only while the target holds that batch."""

import shutil

import pytest

from lakelogic_spark import RunError, run_contract
from lakelogic_spark.delta.memory import Memory
from lakelogic_spark.delta.table import Table
from tests.helpers import contract_from, delta, frame, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

HARD = """
    primary_key: id
    source: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: seq}
    soft_deletes: {enabled: false}
"""


class Killed(BaseException):
    pass


def kill(*arguments):
    raise Killed


@pytest.fixture
def load(spark, tmp_path):
    def run(rows, seq="int"):
        source = frame(spark, f"id int, op string, seq {seq}", rows)
        return run_contract(contract_from(tmp_path, HARD), spark, source=source, target=tmp_path / "t")

    return run


def ids(spark, tmp_path):
    return [row[0] for row in values(delta(spark, tmp_path / "t"), "id")]


@pytest.mark.slow
def test_a_delete_counts_if_its_batch_was_committed_and_not_undone(spark, tmp_path, load, monkeypatch):
    table = f"delta.`{tmp_path / 't'}`"
    with monkeypatch.context() as patches, pytest.raises(Killed):
        patches.setattr(Table, "execute_marked", kill)
        load([(1, "D", 5)])
    with monkeypatch.context() as patches, pytest.raises(Killed):
        patches.setattr(Memory, "confirm", kill)
        load([(2, "D", 5)])
    undone = load([(3, "D", 5)]).target["version"]
    spark.sql(f"RESTORE {table} TO VERSION AS OF {undone - 1}")
    assert load([(1, "U", 4), (2, "U", 4), (3, "U", 4)]).target["unchanged"] == 1
    assert ids(spark, tmp_path) == [1, 3]

    # The delete of 2 outlasts the target's history, until its own time is up.
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
    for commit in sorted((tmp_path / "t/_delta_log").glob("*.json"))[:-1]:
        commit.unlink()
    assert load([(2, "U", 4)]).target["inserted"] == 0
    spark.sql(
        f"UPDATE delta.`{tmp_path / 't_memory'}` SET __lakelogic_remembered_at = now() - INTERVAL 92 DAYS"
    )
    assert load([(2, "U", 4)]).target["inserted"] == 1


@pytest.mark.slow
def test_a_full_refresh_starts_the_memory_again(spark, tmp_path):
    def run(name, text, **options):
        write(tmp_path / "in" / name, f"id,op,seq\n{text}")
        contract = contract_from(tmp_path, HARD)
        run_contract(contract, spark, source=tmp_path / "in", target=tmp_path / "t", **options)

    run("a.csv", "1,D,5\n")
    shutil.rmtree(tmp_path / "in")
    run("b.csv", "2,D,5\n", full_refresh=True)
    run("c.csv", "1,U,4\n2,U,4\n")
    assert ids(spark, tmp_path) == ["1"]


def test_a_run_that_missed_a_rivals_delete_is_taken_back(spark, tmp_path, load, monkeypatch):
    remember = Memory.remember

    def after_a_rival(*arguments):
        monkeypatch.undo()
        load([(1, "D", 5)])
        remember(*arguments)

    monkeypatch.setattr(Memory, "remember", after_a_rival)
    with pytest.raises(RunError, match="another run wrote"):
        load([(1, "U", 4)])
    assert ids(spark, tmp_path) == []
