"""Marks: what a batch leaves in its commit's user metadata, so that a retry can find it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.reports.model import Ledger

MARK_FORMAT = 1
_KEEP_ROWS = (
    "OPTIMIZE", "REORG", "VACUUM", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "ADD COLUMNS", "CHANGE COLUMN",
    "ADD CONSTRAINT", "DROP CONSTRAINT", "CLUSTER BY", "UPGRADE",
)  # fmt: skip


@dataclass(frozen=True)
class Mark:
    """The batch and the attempt that made a commit. A field that is None is not stored."""

    contract: str
    run_id: str
    attempt: str
    epoch: str | None = None
    """Of an increment: the attempt that started its chain of batches."""
    afresh: bool | None = None
    """Whether it is a full refresh."""
    partial: bool | None = None
    """Whether it overwrites only some rows."""
    replay: bool | None = None
    released: bool | None = None
    """An empty commit that keeps an abandoned replay from committing."""
    rows: Ledger | None = None
    source: str | None = None
    accepted: int | None = None
    """A migration stores this instead of `rows`."""
    signed: bool | None = None
    """Set through the session, for a MERGE whose text names the attempt."""
    salt_check: str | None = None
    """Identifies the salt, if the contract hashes a field."""
    snapshot: str | None = None
    """Of a table of a whole database: the moment that it was read at, if the database names one."""
    checksum: str | None = None
    """And the checksum that the database computed for it."""
    kind: str | None = None
    """Of a batch that is not an ordinary one: a backfill, or a full refresh, asked for or not."""
    new_normal: bool | None = None
    """Whether its size was accepted, so that the baseline of volume starts here."""
    measured: Mapping[str, float] | None = None
    """The values of the service levels that the ledger does not settle."""

    def to_json(self) -> str:
        stated = {name: value for name, value in asdict(self).items() if value is not None}
        return json.dumps({"lakelogic": {"format": MARK_FORMAT, **stated}})

    @staticmethod
    def parse(user_metadata: str | None) -> Mark | None:
        """None for metadata that is not ours. Fields of a later release are passed over."""
        try:
            stored = json.loads(user_metadata or "")["lakelogic"]
            known = {item.name: stored[item.name] for item in fields(Mark) if item.name in stored}
            if "rows" in known:
                known["rows"] = Ledger(**{name: known["rows"].get(name, 0) for name in vars(Ledger())})
            return Mark(**known)
        except (ValueError, KeyError, TypeError, AttributeError):
            return None


@dataclass(frozen=True)
class Commit:
    """One entry of a Delta table's history, with its `mark` if we made it."""

    version: int
    operation: str
    parameters: Mapping[str, str]
    metrics: Mapping[str, str]
    mark: Mark | None
    time: str = ""
    epoch_millis: int = 0

    @staticmethod
    def logged(
        version: int, operation: str, parameters: Any, metrics: Any, metadata: str, time: str, millis: int = 0
    ) -> Commit:
        mark = Mark.parse(metadata)
        # A commit by another thread of the caller's session can inherit a MERGE's mark, but not its text.
        if mark and mark.signed and mark.attempt not in str(parameters):
            mark = None
        return Commit(version, operation, parameters or {}, metrics or {}, mark, time, millis)


def changes_rows(commit: Commit) -> bool:
    """False for upkeep, for changes of properties and columns, and for an append of nothing."""
    facts = (commit.operation, commit.parameters.get("mode"), commit.metrics.get("numOutputRows"))
    is_empty = facts in (("WRITE", "Append", "0"), ("CREATE TABLE", None, None))
    return not is_empty and not commit.operation.startswith(_KEEP_ROWS)


def ledger_mismatch(commit: Commit) -> str | None:
    """How an append or overwrite differs from the ledger in its own mark, if it does."""
    mark, written = commit.mark, commit.metrics.get("numOutputRows")
    accepted = mark and (mark.rows.accepted if mark.rows else mark.accepted)
    if commit.operation == "MERGE" or written is None:
        return None
    # An overwrite of some rows counts the others that it had to copy.
    received = int(written) - int(commit.metrics.get("numCopiedRows", 0))
    if accepted in (None, received):
        return None
    return f"the target received {received:,} rows where the ledger has {accepted:,}"


def require_sound(commit: Commit, table: str) -> None:
    """Refuse to take a commit for published that failed its ledger check, and could not be undone."""
    if reason := ledger_mismatch(commit):
        undo = f"RESTORE it to version {commit.version - 1}" if commit.version else "Remove it"
        hint = f"{undo}, and run again; what was committed since must be loaded again too."
        raise RunError(f"version {commit.version} of {table} is not sound: {reason}", hint=hint)


class NewRunId(str):
    """An id that we have just made up for several contracts, so that no table can know it yet."""


@dataclass(frozen=True)
class BatchId:
    """A contract's or migration's `name` and a run id. `is_new` means that we just made the id up."""

    name: str
    run_id: str
    is_new: bool = False
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    @staticmethod
    def of(name: str, run_id: str | None) -> BatchId:
        if run_id is not None and not str(run_id).strip():
            raise SpecError("the run id is empty", hint="Name the batch, or leave it out.")
        is_new = run_id is None or isinstance(run_id, NewRunId)
        return BatchId(name, str(uuid.uuid4() if run_id is None else run_id), is_new)

    @property
    def key(self) -> str:
        return json.dumps([self.name, self.run_id])

    @property
    def mark(self) -> Mark:
        return Mark(self.name, self.run_id, self.attempt)

    def published_in(self, history: Sequence[Commit]) -> Commit | None:
        marked = marked_commits(history)
        return next(
            (c for c, mark in marked if (mark.contract, mark.run_id) == (self.name, self.run_id)), None
        )

    def may_be_undone(self, history: Sequence[Commit]) -> bool:
        """Of a batch that is not published: whether a RESTORE may have taken back an earlier attempt."""
        restored = (restored_version(c, history) for c in history if c.operation == "RESTORE")
        batches = {(c.mark.contract, c.mark.run_id) for c in history if c.mark}
        return (self.name, self.run_id) in batches or any(to + 1 < history[-1].version for to in restored)


def commits_not_rolled_back(history: Sequence[Commit]) -> list[Commit]:
    """The commits, newest first, that no RESTORE has undone."""
    kept: list[Commit] = []
    limit = float("inf")
    for commit in history:
        if commit.version <= limit:
            kept.append(commit)
            if commit.operation == "RESTORE":
                limit = restored_version(commit, history)
    return kept


def marked_commits(history: Sequence[Commit]) -> list[tuple[Commit, Mark]]:
    """Our own commits that no RESTORE has undone, newest first."""
    return [(commit, commit.mark) for commit in commits_not_rolled_back(history) if commit.mark]


def idempotent_write_options(key: str, history: Sequence[Commit] = ()) -> dict[str, str]:
    """Writer options under which Delta commits at most one write for `key`.

    They include the last RESTORE's version, so that an undone batch can be written again.
    """
    restored = next((commit.version for commit in history if commit.operation == "RESTORE"), 0)
    return {"txnAppId": f"lakelogic/{restored}/{key}", "txnVersion": "0"}


def is_restore_by_time(commit: Commit) -> bool:
    return commit.operation == "RESTORE" and commit.parameters.get("version") in (None, "null")


def restored_version(restore: Commit, history: Sequence[Commit]) -> int:
    """Where `restores` could not tell the version, its time is taken to be in this session's zone."""
    if not is_restore_by_time(restore):
        return int(restore.parameters["version"])
    moment = restore.parameters.get("timestamp", "")
    return next((c.version for c in history if c.version < restore.version and c.time <= moment), -1)
