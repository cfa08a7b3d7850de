"""The attempts of an increment, and which of them its target holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lakelogic_spark.delta.cursor import Position
from lakelogic_spark.delta.marks import Commit, commits_not_rolled_back, marked_commits, restored_version
from lakelogic_spark.errors import RunError

START_AGAIN = "Run with --full-refresh to load everything again."


@dataclass(frozen=True)
class Attempt:
    """One attempt at a batch. `sequence` restarts with each `epoch`; `version` is set once confirmed.

    `reached` is a later position, with no new rows on the way there. `target` is where the target lay.
    """

    attempt: str
    run_id: str
    epoch: str
    sequence: int
    position: Position
    base_version: int
    version: int | None = None
    is_abandoned: bool = False
    reached: Position | None = field(default=None, compare=False)
    target: str | None = field(default=None, compare=False)


def last_increment(history: Sequence[Commit], contract: str) -> Commit | None:
    """The contract's newest increment that no RESTORE has undone."""
    return next((c for c, mark in marked_commits(history) if mark.contract == contract and mark.epoch), None)


def newest_forgotten(history: Sequence[Commit]) -> int:
    """The newest version that has left the history, and that no RESTORE in it has undone."""
    if not history:
        return -1
    last = commits_not_rolled_back(history)[-1]
    return restored_version(last, history) if last.operation == "RESTORE" else last.version - 1


def last_committed(
    attempts: Sequence[Attempt],
    history: Sequence[Commit],
    contract: str,
    target: str,
    state: str,
    *,
    strict: bool,
    repeatable: bool = False,
) -> Attempt | None:
    """The newest of `attempts` that the target holds. With `strict`, raise where that cannot be known.

    A `repeatable` batch does no harm if it is written again.
    """
    if commit := last_increment(history, contract):
        found = next((r for r in attempts if commit.mark and r.attempt == commit.mark.attempt), None)
        if strict and not found:
            message = f"{target} holds increments that {state} has no record of"
            raise RunError(message, hint=f"Restore that table. Or: {START_AGAIN}")
        return found
    forgotten = newest_forgotten(history)
    for position, record in enumerate(attempts):
        if record.version is not None and record.version <= forgotten:
            return record
        # An attempt that began later, with the same number, has seen that this one was not committed.
        is_open = record.version is None and not record.is_abandoned and not position
        if strict and not repeatable and is_open and record.base_version < forgotten:
            message = f"the history of {target} no longer shows whether run {record.run_id} was committed"
            raise RunError(message, hint=START_AGAIN)
    return None


def transaction_version(last: Attempt | None, history: Sequence[Commit], contract: str) -> int:
    """A number above that of every batch so far, and the same for two runs that follow the same batch."""
    commit = last_increment(history, contract)
    written = commit.version if commit else last.version if last and last.version is not None else -1
    restored = next((commit.version for commit in history if commit.operation == "RESTORE"), -1)
    return max(written + 1, restored + 1, history[-1].version if history else 0)
