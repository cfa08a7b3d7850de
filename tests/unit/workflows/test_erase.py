"""What `erase` and compaction work out with no Spark."""

import pytest

from lakelogic_spark import SpecError
from lakelogic_spark.cli import main
from lakelogic_spark.compiler.transforms.erasure import trail_of
from lakelogic_spark.delta.marks import Commit
from lakelogic_spark.delta.upkeep import has_piled_up
from lakelogic_spark.spec.target import Compaction
from lakelogic_spark.workflows.erase.keys import keys_by_contract, read_keys
from tests.helpers import contract_from


@pytest.mark.parametrize(
    ("steps", "column", "names", "settled"),
    [
        ("[{rename: {from: a, to: b}}, {rename: {from: b, to: c}}]", "b", "a b c", 0),
        ("[{rename: {from: id, to: customer}}, {rename: {from: order, to: id}}]", "id", "order order id", 0),
        ("[{rename: {from: a, to: b}}]", "B.Id", "a.id b.id", 0),
        ("[{trim: {fields: [id]}}, {sql: 'SELECT id, 1 AS n FROM source'}]", "id", "id id id", 0),
        ("[{sql: 'SELECT n AS id FROM source'}, {derive: {field: m, sql: id}}]", "id", "id id id", 1),
        ("[{sql: 'SELECT o.id FROM source JOIN db.o o ON 1 = 1'}]", "id", "id id", 1),
    ],
)
def test_a_column_is_followed_through_the_steps(tmp_path, steps, column, names, settled):
    trail = trail_of(contract_from(tmp_path, f"transformations: {steps}"), column)
    assert (trail.names, trail.settled) == (tuple(names.split()), settled)


def test_a_rename_is_followed_only_between_contracts_that_feed_each_other(tmp_path):
    texts = [
        "dataset: d",
        "transformations: [{rename: {from: id, to: customer}}]",
        "transformations: [{rename: {from: customer, to: who}}]",
        "dataset: d",
    ]
    contracts = [contract_from(tmp_path, text) for text in texts]
    for given in ("customer", "who"):
        keys = keys_by_contract(contracts, [(0, 1), (1, 2)], {given: {"7"}})
        assert [key.column for (key,) in keys] == ["id", "customer", "who", given]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_keys_is_read_as_users_save_it(tmp_path, encoding):
    (tmp_path / "keys.csv").write_bytes('name\r\n"Lé, Ann"\r\n\r\n007,\r\n'.encode(encoding))
    assert read_keys(str(tmp_path / "keys.csv")) == [("name", "Lé, Ann"), ("name", "007")]


@pytest.mark.parametrize(
    "data", [b"id,mail\n1,ann\n", b"id;mail\n1;ann\n", b"ann@x\nb@x\n", b"ann\n", b"n\nann\xe9\n"]
)
def test_another_file_is_refused_without_showing_it(tmp_path, data):
    (tmp_path / "keys.csv").write_bytes(data)
    with pytest.raises(SpecError, match=r"keys\.csv") as failure:
        read_keys(str(tmp_path / "keys.csv"))
    assert "ann" not in str(failure.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("keys", [[], ["--key", "id= "]])
def test_no_key_or_an_empty_one_is_a_mistake(tmp_path, keys):
    assert main(["erase", contract_from(tmp_path, "dataset: d").where.file, *keys]) == 2


@pytest.mark.parametrize(
    ("written", "expected", "warned"),
    [
        ("{auto: yes, vacuum: true, vacuum_retention_hours: 200}", (True, True, 200), 0),
        ("{auto: true, zorder: [a]}", (True, False, None), 1),
        ("{vacuum: true, vacuum_retention_hours: a year}", (None, False, None), 1),
        ("{vacuum: true, retention_hours: 9000}", (None, False, None), 2),
        ("true", (None, False, None), 1),
    ],
)
def test_a_mistake_under_compaction_warns_and_removes_no_file(tmp_path, written, expected, warned):
    contract = contract_from(tmp_path, f"materialization: {{compaction: {written}}}")
    found = contract.target.compaction
    assert (found, len(contract.warnings)) == (Compaction(*expected, found.where), warned)


def test_files_that_optimize_left_do_not_make_a_table_due_again():
    write, optimize = Commit(2, "WRITE", {}, {"numFiles": "25"}, None), Commit(1, "OPTIMIZE", {}, {}, None)
    assert has_piled_up(50, [write]) and not has_piled_up(49, [write])
    assert has_piled_up(900, [write, write, optimize]) and not has_piled_up(900, [write, optimize])
