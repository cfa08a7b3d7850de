"""What a table holds does not depend on how its rows were split into files and batches."""

import gzip
import json
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import DataError, RunError, SpecError, run_contract
from tests.helpers import contract_from, delta, failures, few_examples, frame, ledger, values, write_jsonl
from tests.spark.sources.reading import Result, write

pytestmark = pytest.mark.usefixtures("interpreted")

COMPATIBLE = "schema_policy: {evolution: compatible}"


@pytest.fixture
def load(spark, tmp_path):
    def load(files, contract="version: 1.0.0"):
        source = write(tmp_path / uuid4().hex, files) if isinstance(files, dict) else files
        return run_contract(contract_from(tmp_path, contract), spark, source=source, target=tmp_path / "t")

    return load


def rows(spark, path):
    return sorted((row.asDict(recursive=True) for row in delta(spark, path).collect()), key=lambda r: r["id"])


def test_the_target_decides_the_type(spark, tmp_path, load):
    contract = "transformations: [{rename: {from: was, to: n}}, {filter: {sql: 'paid IS NOT FALSE AND o.a IS DISTINCT FROM 7'}}]"
    first = '{"id": 1, "paid": true, "l": [1], "o": {"a": 1}, "was": 10.5, "text": "a"}'
    load({"hour=23/a.json": first}, contract)
    load({"hour=00/a.json": '{"id": 2, "paid": null, "l": [], "o": {}, "was": 10, "text": 1.10}'}, contract)
    assert rows(spark, tmp_path / "t") == [
        {"id": 1, "paid": True, "l": [1], "o": {"a": 1}, "n": 10.5, "text": "a", "hour": 23},
        {"id": 2, "paid": None, "l": [], "o": {"a": None}, "n": 10.0, "text": "1.10", "hour": 0},
    ]
    for name, record in [("hour=007", first), ("hour=1", first.replace("10.5", "9007199254740993"))]:
        with pytest.raises(SpecError, match="List the field in the model"):
            load({f"{name}/a.json": record}, contract)


def test_the_target_decides_for_any_source(spark, tmp_path, load):
    load(frame(spark, "id int, n double, paid boolean, l array<int>", [(1, 0.5, True, [1])]))
    load(frame(spark, "id double, n bigint, paid string, l array<string>", [(2.0, 10, None, [None])]))
    assert values(delta(spark, tmp_path / "t")) == [(1, 0.5, True, (1,)), (2, 10.0, None, (None,))]


@pytest.mark.parametrize("strategy", ["append", "merge"])
@pytest.mark.slow
def test_the_remedies_for_another_type_work(spark, tmp_path, load, strategy):
    base = f"primary_key: [id]\nmaterialization: {{strategy: {strategy}, partition_by: [id]}}\n"
    load({"a.json": '{"id": 1, "n": 10, "o": {"a b": [1]}}'}, base)
    second = {"a.json": '{"id": 2, "n": 10.5, "o": {"a b": [0.5]}}'}
    with pytest.raises(SpecError, match=f"Set '{COMPATIBLE}', which makes the table's column double"):
        load(second, base)
    load(second, base + COMPATIBLE)
    third = {"a.json": '{"id": 3, "n": "many"}\n{"id": 4, "n": 1}'}
    with pytest.raises(SpecError, match="List the field in the model with the type double"):
        load(third, base + COMPATIBLE)
    assert ledger(load(third, base + "model: {fields: [{name: n, type: double}]}")) == (2, 0, 0, 1, 1)
    assert [(row["n"], row["o"]) for row in rows(spark, tmp_path / "t")] == [
        (10.0, {"a b": [1.0]}),
        (10.5, {"a b": [0.5]}),
        (1.0, None),
    ]


def test_a_column_is_not_widened_if_that_would_change_a_stored_value(load):
    load({"a.json": '{"n": 9007199254740993}'})
    with pytest.raises(SpecError, match="List the field"):
        load({"a.json": '{"n": 0.5}'}, COMPATIBLE)


NUMBERS = st.none() | st.integers(-99, 99) | st.sampled_from([0.5, 10.25, 3.0])
FIELDS = {
    "paid": st.none() | st.booleans(),
    "n": NUMBERS,
    "text": st.none() | st.sampled_from(["a", "b c"]),
    "list": st.none() | st.lists(NUMBERS, max_size=2),
    "object": st.none() | st.fixed_dictionaries({}, optional={"n": NUMBERS, "ok": st.none() | st.booleans()}),
}


def meaning(value):
    """A column that began with only NULLs is text, and holds later values as JSON. Absent keys are NULL."""
    if isinstance(value, str) and value not in ("a", "b c"):
        value = json.loads(value)
    if isinstance(value, dict):
        return {key: meaning(item) for key, item in value.items() if item is not None}
    return list(map(meaning, value)) if isinstance(value, list) else value


@few_examples(6)
@given(st.lists(st.lists(st.fixed_dictionaries(FIELDS), min_size=1, max_size=2), min_size=2, max_size=3))
@pytest.mark.slow
def test_any_batches_give_the_values_of_one(spark, tmp_path, batches):
    folder, contract, ids = tmp_path / uuid4().hex, contract_from(tmp_path, COMPATIBLE), iter(range(9))
    batches = [[{"id": next(ids), **record} for record in batch] for batch in batches]
    for number, batch in enumerate(batches):
        run_contract(
            contract, spark, source=write_jsonl(folder / f"in/{number}.json", batch), target=folder / "t"
        )
    whole = sorted(Result(spark, folder / "in").good, key=lambda row: row["id"])
    assert meaning(rows(spark, folder / "t")) == meaning(whole) == meaning(sum(batches, []))


@pytest.mark.parametrize(
    "contract",
    [
        "version: 1.0.0",
        "quality: {row_rules: [{name: r, sql: n > 0}]}",
        "primary_key: [n]\nmaterialization: {strategy: merge}",
    ],
)
def test_a_blank_file_is_an_empty_batch(spark, tmp_path, load, contract):
    assert ledger(load({"a.jsonl": ""}, contract)) == (0, 0, 0, 0, 0)
    load({"a.jsonl": '{"n": 1}'}, contract)
    assert ledger(load({"a.jsonl": "", "b.json": "[]"}, contract)) == (0, 0, 0, 0, 0)
    assert values(delta(spark, tmp_path / "t")) == [(1,)]
    with pytest.raises(RunError, match="empty_behavior is fail"):
        load({"a.jsonl": "\n"}, contract + "\nsource: {empty_behavior: fail}")


def test_the_null_partitions_name_is_quarantined(spark, tmp_path, load):
    load({"a.csv": "id,p\n1,__HIVE_DEFAULT_PARTITION__\n2,\n3,x\n"}, "materialization: {partition_by: [p]}")
    assert values(delta(spark, tmp_path / "t")) == [("2", None), ("3", "x")]
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id") == [("1", "p_partition_value")]


@pytest.mark.parametrize("format", ["csv", "parquet", "orc"])
def test_strict_judges_each_file(spark, tmp_path, load, format):
    for name in ("amt", "amount"):
        writer = spark.sql(f"SELECT 1 id, 5 {name}").write.format(format).option("header", "true")
        writer.save(str(tmp_path / "in" / name))
    strict = (
        "schema_policy: {evolution: strict, unknown_fields: drop}\nmodel: {fields: [{name: %s, type: int}]}"
    )
    with pytest.raises(DataError, match=r"'amt' is missing from \S*/amount/part"):
        load(tmp_path / "in", strict % "amt")
    assert ledger(load(tmp_path / "in", strict % "id")) == (2, 0, 0, 0, 2)


def test_a_file_that_is_cut_short_is_named(load):
    content = gzip.compress("".join(f"{n},{n**3}\n" for n in range(30_000)).encode())
    with pytest.raises(RunError, match=r"b\.csv\.gz cannot be read.*replace it"):
        load({"b.csv.gz": content[:-100]}, "source: {options: {has_header: false}}")
