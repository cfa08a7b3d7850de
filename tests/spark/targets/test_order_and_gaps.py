"""Rows that cannot be ordered or classified, and columns that a batch lacks."""

import pytest

from lakelogic_spark import apply_contract, run_contract
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, failures, frame, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

DEDUPLICATE = "transformations: [{deduplicate: {on: id, sort_by: ts}}]\n"
MERGE = "primary_key: [id]\nmaterialization: {strategy: merge, sequence_by: ts}\n"
MODEL = "model: {fields: [{name: id, type: int}, {name: a, type: string}, {name: b, type: string}]}\n"


def loader(spark, folder, text):
    """A function that runs the contract on a new folder of files, given by name and text."""
    contract, batches = contract_from(folder, text), []

    def load(files):
        batches.append(folder / f"in{len(batches)}")
        for name, content in files.items():
            write(batches[-1] / name, content)
        return run_contract(contract, spark, source=batches[-1], target=folder / "t")

    return load


@pytest.mark.parametrize("how", [DEDUPLICATE, MERGE])
@pytest.mark.parametrize("model", ["", "model: {fields: [{name: ts, type: date}]}"])
def test_a_row_that_cannot_be_ordered_is_quarantined(spark, tmp_path, how, model):
    rows = frame(
        spark, "id int, s string, ts string", [(1, "active", "2026-01-01"), (1, "banned", "01/02/2026")]
    )
    split = apply_contract(contract_from(tmp_path, how + model), rows)
    assert (values(split.good, "s"), failures(split.bad, "s")) == ([("active",)], [("banned", "ts_type")])


@pytest.mark.parametrize("how", [DEDUPLICATE, MERGE])
def test_text_outside_the_model_is_ordered_by_what_it_spells(spark, tmp_path, how):
    pairs = [
        ("9", "10"),
        ("-10", "-9"),
        ("-1", "0"),
        ("9.5", "10.25"),
        ("007", "8"),
        ("0a", "0f"),
        ("a", "b"),
    ]
    pairs += [
        ("25/12/2024", "13/01/2025"),
        ("2024-01-05T12:00:00+05:00", "2024-01-05T08:00:00Z"),
        (None, "0"),
    ]
    rows = [
        (n, age, ts) for n, pair in enumerate(pairs) for age, ts in zip(("old", "new"), pair, strict=True)
    ]
    good = apply_contract(
        contract_from(tmp_path, how), frame(spark, "id int, s string, ts string", rows)
    ).good
    assert values(good, "id", "s") == [(n, "new") for n in range(len(pairs))]


def test_a_later_batch_is_ordered_like_one(spark, tmp_path):
    load = loader(spark, tmp_path, MERGE)
    load({"a.csv": "id,s,ts\n1,old,9\n2,new,10\n"})
    load({"a.csv": "id,s,ts\n1,new,10\n2,old,9\n"})
    assert values(delta(spark, tmp_path / "t"), "s") == [("new",), ("new",)]


@pytest.mark.main_path
@pytest.mark.slow
def test_a_merge_keeps_what_a_file_lacks(spark, tmp_path):
    derive = "transformations: [{derive: {field: big, sql: upper(b)}}]\n"
    load = loader(spark, tmp_path, MERGE + MODEL + derive)
    load({"a.csv": "id,a,b,c,ts\n" + "".join(f"{n},x,y,z,1\n" for n in range(1, 6))})
    load({"a.csv": "id,a,ts\n1,new,2\n6,new,2\n"})
    load({"a.csv": "id,a,ts\n2,new,2\n4,new,3\n", "b.csv": "id,a,b,c,ts\n3,new,,,2\n4,old,v,w,2\n"})
    load({"a.jsonl": '{"id": 5, "a": "new", "ts": "2"}\n'})
    assert values(delta(spark, tmp_path / "t")) == [
        (1, "new", "y", "Y", "z", "2"),
        (2, "new", "y", "Y", "z", "2"),
        (3, "new", None, None, None, "2"),
        (4, "new", "v", "V", "w", "3"),
        (5, "new", None, None, "z", "2"),
        (6, "new", None, None, None, "2"),
    ]


@pytest.mark.slow
def test_scd2_carries_forward_what_a_file_lacks(spark, tmp_path):
    scd2 = "{strategy: scd2, scd2: {timestamp_field: ts, track_columns: [a, b]}}"
    load = loader(spark, tmp_path, f"primary_key: [id]\nmaterialization: {scd2}\n{MODEL}")
    load({"a.csv": "id,a,b,c,ts\n1,x,y,z,2024-01-01\n2,x,y,z,2024-01-01\n"})
    load({"a.csv": "id,a,ts\n1,new,2024-02-01\n2,x,2024-02-01\n"})
    assert values(delta(spark, tmp_path / "t"), "id", "a", "b", "c", "is_current") == [
        (1, "new", "y", "z", True),
        (1, "x", "y", "z", False),
        (2, "x", "y", "z", True),
    ]


@pytest.mark.slow
def test_a_replayed_row_keeps_what_its_file_lacked(spark, tmp_path):
    rule = "quality: {row_rules: [{name: short, sql: length(a) < 2}]}\n"
    load = loader(spark, tmp_path, MERGE + MODEL + rule)
    load({"a.csv": "id,a,b,ts\n1,x,y,1\n"})
    load({"a.csv": "id,a,ts\n1,long,2\n"})
    replay_contract(contract_from(tmp_path, MERGE + MODEL), spark, target=tmp_path / "t")
    assert values(delta(spark, tmp_path / "t")) == [(1, "long", "y", "2")]


@pytest.mark.slow
def test_a_code_that_looks_like_a_delete_is_not_loaded(spark, tmp_path):
    codes = ["I", "u", "D", "Delete", "TRUNCATE", "d", "snapshot", "I"]
    source = write(tmp_path / "in/a.csv", "id,op,ts\n" + "".join(f"{n},{c},1\n" for n, c in enumerate(codes)))
    text = """
        primary_key: [id]
        source: {load_mode: cdc, cdc_op_field: op, cdc_delete_values: [D], cdc_timestamp_field: ts}
    """
    report = run_contract(contract_from(tmp_path, text), spark, source=source.parent, target=tmp_path / "t")
    assert ledger(report) == (8, 0, 0, 3, 5)
    assert failures(delta(spark, tmp_path / "t_quarantine"), "op") == [
        (code, "op_operation") for code in ("Delete", "TRUNCATE", "d")
    ]
    assert report.to_dict()["source"]["operations"] == {"I": 2, "D": 1, "snapshot": 1, "u": 1}
