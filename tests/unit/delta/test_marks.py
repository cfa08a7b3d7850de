"""Marks, and what a history says about a batch."""

import json

import pytest

from lakelogic_spark.delta.marks import BatchId, Commit, Mark, idempotent_write_options
from lakelogic_spark.reports.model import Ledger

ROWS = {"read": 3, "removed": 0, "added": 0, "quarantined": 1, "accepted": 2}
WHO = {"format": 1, "contract": "orders", "run_id": "a", "attempt": "f00d"}


def commit(version, run_id=None):
    return Commit(
        version, "WRITE", {}, {}, run_id and Mark("orders", run_id, "f00d"), f"2024-01-0{version + 1}"
    )


def restore(number, **to):
    return Commit(number, "RESTORE", to, {}, None, f"2024-01-0{number + 1}")


@pytest.mark.parametrize(
    "facts",
    [
        pytest.param({}, id="quarantine"),
        pytest.param({"rows": ROWS, "source": "in.csv"}, id="run"),
        pytest.param({"epoch": "e", "afresh": False, "rows": ROWS, "source": "in"}, id="increment"),
        pytest.param({"accepted": 0}, id="migration"),
        pytest.param({"replay": True, "rows": ROWS}, id="replay"),
        pytest.param({"replay": True, "released": True}, id="abandoned replay"),
    ],
)
def test_format_1_is_read_and_written_letter_for_letter(facts):
    stored = json.dumps({"lakelogic": WHO | facts})
    assert Mark.parse(stored).to_json() == stored


@pytest.mark.parametrize(
    "text", [None, "", "nightly", "[]", '{"lakelogic": 1}', '{"lakelogic": {"run_id": "a"}}']
)
def test_other_metadata_is_no_mark(text):
    assert Mark.parse(text) is None


def test_fields_of_a_later_release_are_passed_over():
    mark = Mark.parse(json.dumps({"lakelogic": WHO | {"new": 1, "rows": ROWS | {"erased": 4}}}))
    assert (mark.run_id, mark.rows) == ("a", Ledger(3, 0, 0, 1, 2))


@pytest.mark.parametrize(
    ("signed", "parameters", "believed"),
    [
        pytest.param(True, {"notMatchedPredicates": "id <=> attempt f00d"}, True, id="its own merge"),
        pytest.param(True, {"notMatchedPredicates": "id <=> attempt beef"}, False, id="another merge"),
        pytest.param(True, {"mode": "Append"}, False, id="an append"),
        pytest.param(None, {"predicate": "id = id"}, True, id="a merge of an earlier release"),
    ],
)
def test_a_mark_set_through_the_session_counts_only_on_its_own_commit(signed, parameters, believed):
    metadata = Mark("orders", "a", "f00d", signed=signed).to_json()
    assert bool(Commit.logged(1, "MERGE", parameters, None, metadata, "").mark) is believed


@pytest.mark.parametrize(
    ("history", "version"),
    [
        pytest.param([commit(1, "b"), commit(0, "a")], 0, id="below another"),
        pytest.param([commit(0, "b")], None, id="absent"),
        pytest.param([restore(2, version="0"), commit(1, "a"), commit(0)], None, id="rolled back"),
        pytest.param(
            [restore(2, version="null", timestamp="2024-01-01 12"), commit(1, "a"), commit(0)],
            None,
            id="by time",
        ),
        pytest.param([restore(2, version="0"), commit(1, "b"), commit(0, "a")], 0, id="kept"),
        pytest.param(
            [restore(3, version="1"), restore(2, version="0"), commit(1, "a"), commit(0)],
            1,
            id="brought back",
        ),
    ],
)
def test_a_batch_is_published_unless_a_restore_undid_it(history, version):
    found = BatchId("orders", "a").published_in(history)
    assert (found and found.version) == version
    assert BatchId("customers", "a").published_in(history) is None


def test_a_restore_lets_a_batch_be_written_again():
    before = [commit(1, "a"), commit(0)]
    assert idempotent_write_options("key", before) == {"txnAppId": "lakelogic/0/key", "txnVersion": "0"}
    assert (
        idempotent_write_options("key", [restore(2, version="0"), *before])["txnAppId"] == "lakelogic/2/key"
    )


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        pytest.param([], False, id="no table"),
        pytest.param([restore(2, version="0"), commit(1, "b"), commit(0)], False, id="another was undone"),
        pytest.param([restore(2, version="0"), commit(1, "a"), commit(0)], True, id="it was undone"),
        pytest.param([restore(3, version="0"), commit(2, "b")], True, id="an undone commit has expired"),
    ],
)
def test_whether_a_restore_may_have_undone_a_batch(history, expected):
    assert BatchId("orders", "a").may_be_undone(history) == expected
