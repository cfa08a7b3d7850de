"""Which of an increment's attempts the target holds."""

from dataclasses import replace

import pytest

from lakelogic_spark.delta.attempts import Attempt, last_committed, transaction_version
from lakelogic_spark.delta.marks import Commit, Mark
from lakelogic_spark.errors import RunError


def attempt(name, base, version=None):
    return Attempt(name, f"run {name}", "epoch", base + 2, {}, base, version)


def commit(version, name=None, contract="orders"):
    return Commit(version, "WRITE", {}, {}, name and Mark(contract, f"run {name}", name, epoch="epoch"))


def last(attempts, history, strict=True):
    found = last_committed(attempts, history, "orders", "the target", "the state", strict=strict)
    return found and found.attempt


@pytest.mark.parametrize(
    ("attempts", "history", "expected"),
    [
        pytest.param([], [], None, id="first run"),
        pytest.param([attempt("a", -1)], [], None, id="died before the first commit"),
        pytest.param([attempt("a", -1)], [commit(0, "a")], "a", id="died after its commit"),
        pytest.param([attempt("b", 0), attempt("a", -1, 0)], [commit(0, "a")], "a", id="a gate failed"),
        pytest.param(
            [attempt("b", 0, 1), attempt("a", -1, 0)],
            [Commit(2, "RESTORE", {"version": "0"}, {}, None), commit(1, "b"), commit(0, "a")],
            "a",
            id="restored",
        ),
        pytest.param([attempt("a", -1, 0)], [commit(9)], "a", id="confirmed, and out of the history"),
        pytest.param([attempt("a", -1, 0)], [], None, id="the target was dropped"),
        pytest.param(
            [replace(attempt("b", 0), is_abandoned=True), attempt("a", -1, 0)],
            [commit(9)],
            "a",
            id="a gate failed, and then the history expired",
        ),
        pytest.param(
            [attempt("b", 0, 1), attempt("a", -1, 0)],
            [Commit(2, "RESTORE", {"version": "0"}, {}, None)],
            "a",
            id="restored, and then the history expired",
        ),
        pytest.param([], [commit(0, "x", "customers")], None, id="another contract's increments"),
    ],
)
def test_the_last_committed_attempt(attempts, history, expected):
    assert last(attempts, history) == expected


@pytest.mark.parametrize(
    ("attempts", "history", "message"),
    [
        pytest.param(
            [attempt("a", 3)], [commit(9)], "no longer shows whether run run a", id="history expired"
        ),
        pytest.param([], [commit(0, "a")], "that the state has no record of", id="state lost"),
    ],
)
def test_what_cannot_be_known_stops_all_but_a_full_refresh(attempts, history, message):
    with pytest.raises(RunError, match=f"(?s){message}.*--full-refresh"):
        last(attempts, history)
    assert last(attempts, history, strict=False) is None


def test_a_transaction_version_rises_with_each_batch_and_each_restore():
    history, versions = [], []
    for latest in (
        commit(0, "a"),
        commit(1),
        commit(2, "b"),
        Commit(3, "RESTORE", {"version": "0"}, {}, None),
    ):
        history.insert(0, latest)
        versions.append(transaction_version(None, history, "orders"))
    assert (transaction_version(None, [], "orders"), versions) == (0, [1, 1, 3, 4])
