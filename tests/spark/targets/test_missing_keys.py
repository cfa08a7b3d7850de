"""Keys that a load lacks: snapshots, a whole source, and a replacement."""

from dataclasses import replace

import pytest

from lakelogic_spark import DataError, run_contract
from lakelogic_spark.engine import load as engine
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, frame, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

POSITIVE = "quality: {row_rules: [{name: positive, sql: n > 0}]}\n"


@pytest.fixture
def load(spark, tmp_path, monkeypatch):
    """`says` is what the run tells the target about its batch."""

    def run(text, schema, rows, dry_run=False, **says):
        monkeypatch.setattr(engine, "replace", lambda write, **given: replace(write, **given | says))
        contract, source = contract_from(tmp_path, f"primary_key: id\n{text}"), frame(spark, schema, rows)
        return run_contract(contract, spark, source=source, target=tmp_path / "t", dry_run=dry_run)

    return run


def counts(report):
    return tuple(report.target[word] for word in ("inserted", "updated", "deleted", "unchanged"))


@pytest.mark.slow
def test_a_snapshot_flags_what_it_lacks_in_its_scope(spark, tmp_path, load):
    lenient = """
transformations: [{rename: {from: code, to: id}, phase: post}]
model: {fields: [{name: id, type: int}]}
materialization:
  strategy: merge
  sequence_by: n
  soft_delete_column: gone
  soft_delete_reason_column: why
  deletion: {strategy: snapshot_reconcile, max_delete_ratio: 0.25, scope: region}
"""
    text, schema = POSITIVE + lenient, "code string, region string, n int"

    def flagged():
        return values(delta(spark, tmp_path / "t").where("gone"), "id", "why")

    load(text, schema, [*((str(n), "east", 5) for n in range(1, 5)), ("9", "west", 5)])
    with pytest.raises(DataError, match="lacks 3 of 4 keys in scope, above deletion.max_delete_ratio 0.25"):
        load(text, schema, [("1", "east", 5)], dry_run=True)
    report = load(text, schema, [("1", "east", 5), ("002", "east", -1), (" 3", "east", -1)])
    assert (counts(report), flagged()) == ((0, 1, 0, 1), [(4, "missing_from_snapshot")])

    report = load(text, schema, [("4", "east", 1), ("x", "east", 9), ("8", "east", -1)])
    assert flagged() == []
    assert "lacks 3 of the stored keys, and none is deleted" in str(report.warnings)
    replay_contract(contract_from(tmp_path, f"primary_key: id\n{lenient}"), spark, target=tmp_path / "t")
    assert (flagged(), delta(spark, tmp_path / "t").count()) == ([], 6)
    assert not (tmp_path / "t_memory").exists()


@pytest.mark.parametrize(
    ("steps", "line", "reason"),
    [
        ("", "2,1,extra", "could not be parsed"),
        ("transformations: [{derive: {field: id, sql: upper(id)}}]", "2,-1", "may set 'id'"),
        ("model: {fields: [{name: id, type: int, masking: hash}]}", "02,-1", "no readable id"),
    ],
)
def test_nothing_is_deleted_if_a_quarantined_key_cannot_be_told(spark, tmp_path, steps, line, reason):
    reconcile = "deletion: {strategy: snapshot_reconcile}\nmaterialization: {strategy: merge}\n"
    contract = contract_from(tmp_path, f"primary_key: id\n{reconcile}{POSITIVE}{steps}")
    frame(spark, "id string, n string", [("2", "1")]).write.format("delta").save(str(tmp_path / "t"))
    source = write(tmp_path / "in.csv", f"id,n\n1,1\n{line}\n")
    report = run_contract(contract, spark, source=source, target=tmp_path / "t", dry_run=True)
    assert reason in str(report.warnings)


@pytest.mark.slow
def test_a_snapshot_closes_a_period_and_a_key_that_returns_opens_one(spark, tmp_path, load):
    text = """
materialization:
  strategy: scd2
  scd2: {timestamp_field: day, track_columns: colour, unknown_member: true}
  deletion: {strategy: snapshot_reconcile, max_delete_ratio: 0.5}
"""
    schema, rows = "id int, colour string, day date", [(1, "red", "2024-01-01"), (2, "tan", "2024-01-01")]
    load(text, schema, rows)
    assert counts(load(text, schema, rows[:1])) == (0, 1, 0, 1)
    assert counts(load(text, schema, rows)) == (1, 0, 0, 1)
    assert counts(load(text, schema, rows)) == (0, 0, 0, 2)
    old, new = delta(spark, tmp_path / "t").where("id = 2").orderBy("_version").collect()
    assert (old.is_current, new.is_current, new.colour) == (False, True, "tan")
    assert old.effective_to < new.effective_from


@pytest.mark.slow
def test_a_whole_source_wins_and_a_replacement_wins_where_it_applies(spark, tmp_path, load):
    text = """
source: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: n, deletes: apply}
soft_deletes: {enabled: false}
"""
    text, schema = POSITIVE + text, "id int, op string, n int"

    def stored():
        return values(delta(spark, tmp_path / "t"), "id", "n")

    load(text, schema, [(1, "U", 5), (2, "U", 5), (3, "U", 5), (4, "D", 5), (5, "U", 9), (6, "U", 9)])
    rows = [(1, "U", 2), (2, "U", -1), (5, "U", 2)]
    assert counts(load(text, schema, rows, replaces=lambda table: f"{table}n = 5")) == (0, 1, 1, 1)
    assert stored() == [(1, 2), (2, 5), (5, 9), (6, 9)]
    load(text, schema, [(2, "U", -1), (4, "U", 1), (5, "U", 1), (None, "U", 1)], is_whole=True)
    assert stored() == [(2, 5), (4, 1), (5, 1)]
    assert counts(load(text, schema, [], is_whole=True)) == (0, 0, 3, 0)
