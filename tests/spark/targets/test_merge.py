"""merge, and change records."""

import datetime
import hashlib

import pytest

from lakelogic_spark import SpecError, apply_contract, run_contract
from tests.helpers import assert_rows, contract_from, delta, failures, frame, ledger, values

pytestmark = pytest.mark.usefixtures("interpreted")

ROWS = "id int, value string, seq int"


def loader(spark, tmp_path, text, schema=ROWS):
    contract = contract_from(tmp_path, f"primary_key: id\n{text}")
    return lambda rows, schema=schema: run_contract(
        contract, spark, source=frame(spark, schema, rows), target=tmp_path / "t"
    )


def test_the_newest_row_wins_in_a_batch_and_across_batches(spark, tmp_path):
    load = loader(spark, tmp_path, "materialization: {strategy: merge, sequence_by: seq}")
    assert ledger(load([(1, "b", 1), (1, "c", 2), (2, "x", 1), (2, "y", 2)])) == (4, 2, 0, 0, 2)
    assert_rows(delta(spark, tmp_path / "t"), ROWS, [(1, "c", 2), (2, "y", 2)])

    report = load(
        [(1, "stale", 1, 0), (2, "z", 3, 9), (3, "new", None, 0), (None, "keyless", 1, 0)],
        f"{ROWS}, extra int",
    )
    assert (ledger(report), report.target["inserted"], report.target["updated"]) == ((4, 0, 0, 1, 3), 1, 1)
    assert_rows(
        delta(spark, tmp_path / "t"),
        f"{ROWS}, extra int",
        [(1, "c", 2, None), (2, "z", 3, 9), (3, "new", None, 0)],
    )
    assert failures(delta(spark, tmp_path / "t_quarantine"), "value") == [
        ("keyless", "id_required_for_merge")
    ]
    with pytest.raises(SpecError, match="'seq' is double here and int in"):
        load([(1, "cut", 50.9)], "id int, value string, seq double")


@pytest.mark.parametrize(
    ("settings", "good", "bad"),
    [
        ("", [(1, "same", 1)], [("2", "a"), ("2", "b"), ("2", "c"), ("3", "new"), ("3", "old")]),
        (", sequence_by: seq", [(1, "same", 1), (3, "new", 1)], [("2", "a"), ("2", "b")]),
        (", sequence_by: seq, merge_dedup_guard: true", [(1, "same", 1), (2, "b", 2), (3, "new", 1)], []),
    ],
)
def test_several_rows_for_one_key(spark, tmp_path, settings, good, bad):
    contract = contract_from(tmp_path, f"primary_key: id\nmaterialization: {{strategy: merge{settings}}}")
    rows = [
        (1, "same", 1),
        (1, "same", 1),
        (2, "a", 2),
        (2, "b", 2),
        (2, "c", 1),
        (3, "old", None),
        (3, "new", 1),
    ]
    split = apply_contract(contract, frame(spark, ROWS, rows))
    assert_rows(split.good, ROWS, good)
    assert failures(split.bad, "id", "value") == [(*row, "id_conflict") for row in bad]


def test_rows_are_compared_as_published_and_ordered_by_the_models_type(spark, tmp_path):
    text = """
        primary_key: id
        model: {fields: [{name: id, type: int}, {name: seq, type: int}]}
        server: {cast_to_string: true, schema_policy: {unknown_fields: drop}}
        materialization: {strategy: merge, sequence_by: seq}
    """
    rows = frame(spark, "id int, seq string, file string", [(1, "9", "a"), (1, "10", "a"), (1, "10", "b")])
    assert_rows(
        apply_contract(contract_from(tmp_path, text), rows).good, "id string, seq string", [("1", "10")]
    )


def test_a_soft_delete_keeps_the_values_of_its_own_batch(spark, tmp_path):
    text = "{primary_key: id, source: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: seq}}"
    rows = frame(
        spark,
        f"{ROWS}, op string",
        [(1, "a", 1, "I"), (1, None, 2, "D"), (2, "b", 1, "I"), (2, None, 2, "U")],
    )
    good = apply_contract(contract_from(tmp_path, text), rows).good
    assert values(good, "id", "value", "seq", "_lakelogic_is_deleted") == [
        (1, "a", 2, True),
        (2, None, 2, False),
    ]


def test_hard_deletes_on_a_clustered_table(spark, tmp_path):
    text = """source: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: seq}
soft_deletes: {enabled: false}
materialization: {cluster_by: id, scd1: {surrogate_key: sk}}"""
    load = loader(spark, tmp_path, text, f"{ROWS}, op string")
    load([(1, "a", 1, "I"), (2, "b", 5, "I"), (3, "c", 1, "I"), (3, None, 2, "D")])
    assert load([(1, None, 2, "D"), (2, None, 4, "D"), (4, None, 1, "D")]).target["deleted"] == 1
    assert values(delta(spark, tmp_path / "t"), "id", "value", "sk") == [
        (2, "b", hashlib.sha256(b"2").hexdigest()[:16])
    ]
    assert spark.sql(f"DESCRIBE DETAIL delta.`{tmp_path / 't'}`").first().clusteringColumns == ["id"]


@pytest.mark.slow
def test_soft_deletes_keep_the_values_and_block_older_rows(spark, tmp_path):
    text = """source: {load_mode: cdc, cdc_op_field: op, cdc_delete_values: [gone], cdc_timestamp_field: day}
model: {fields: [{name: value, type: string, required: true}]}
lineage: {enabled: true}"""
    load = loader(spark, tmp_path, text, "id int, value string, day date, op string")
    load([(1, "a", "2024-01-01", "put"), (2, "b", "2024-01-02", "gone"), (3, "c", "2024-01-02", "gone")])
    created = values(delta(spark, tmp_path / "t"), "id", "_lakelogic_created_at")
    load(
        [(1, None, "2024-01-03", "gone"), (2, "late", "2024-01-01", "put"), (3, "back", "2024-01-03", "put")]
    )
    table = delta(spark, tmp_path / "t")
    assert values(
        table.selectExpr(
            "id", "value", "_lakelogic_is_deleted", "date(_lakelogic_deleted_at)", "_lakelogic_delete_reason"
        )
    ) == [
        (1, "a", True, datetime.date(2024, 1, 3), "cdc_delete_signal"),
        (2, "late", True, datetime.date(2024, 1, 2), "cdc_delete_signal"),  # As if it had come in order.
        (3, "back", False, None, None),
    ]
    assert values(table, "id", "_lakelogic_created_at") == created


@pytest.mark.parametrize(
    "derive", ["sql: 'stack(2, value, upper(value))'", "sql_spark: 'explode(array(value, upper(value)))'"]
)
def test_keys_are_checked_after_a_step_that_adds_rows(spark, tmp_path, derive):
    steps = f"[{{deduplicate: {{on: id, sort_by: seq}}}}, {{derive: {{field: value, {derive}}}}}]"
    load = loader(spark, tmp_path, f"materialization: {{strategy: merge}}\ntransformations: {steps}")
    load([(1, "a", 1), (2, "B", 1)])
    assert_rows(delta(spark, tmp_path / "t"), ROWS, [(2, "B", 1)])
    assert failures(delta(spark, tmp_path / "t_quarantine"), "value") == [
        ("A", "id_conflict"),
        ("a", "id_conflict"),
    ]


def test_unchanged_rows_are_not_rewritten(spark, tmp_path):
    text = "materialization: {strategy: merge}\nlineage: {enabled: true}"
    load = loader(spark, tmp_path, text, "id int, x double, tags map<string,int>")
    load([(1, float("nan"), {"a": 1, "b": None}), (2, None, None), (3, 0.0, None)])
    files = sorted(delta(spark, tmp_path / "t").inputFiles())
    report = load([(1, float("nan"), {"b": None, "a": 1}), (2, None, None)])
    assert "0 inserted, 0 updated, 0 deleted, 2 unchanged" in str(report)
    assert sorted(delta(spark, tmp_path / "t").inputFiles()) == files
    assert load([(1, float("nan"), {"a": 1}), (2, 0.0, None), (3, -0.0, None)]).target["updated"] == 3


@pytest.mark.slow
def test_a_filter_does_not_judge_a_delete_by_what_it_lacks(spark, tmp_path):
    text = "source: {cdc_op_field: op}\nmaterialization: {strategy: merge}\n"
    steps = "transformations: [{filter: {sql: seq > 0}}, {rename: {from: code, to: op}}]"
    load = loader(spark, tmp_path, text + steps, "id int, seq int, code string")
    load([(1, 1, "I"), (2, 1, "I"), (3, None, "I")])
    load([(1, None, "D"), (2, 0, "D")])
    assert values(delta(spark, tmp_path / "t"), "id") == [(2,)]
