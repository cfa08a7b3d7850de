"""A batch, and the mark that it leaves in a Delta table's history."""

from __future__ import annotations

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.delta.table import Commit, Table

MARK_FORMAT = 1


@dataclass(frozen=True)
class BatchId:
    """A contract's or migration's `name` and a run id. `is_new` means that we just made the id up."""

    name: str
    run_id: str
    is_new: bool = False
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    @staticmethod
    def of(name: str, run_id: str | None) -> BatchId:
        return BatchId(name, str(uuid.uuid4()) if run_id is None else str(run_id), is_new=run_id is None)

    @property
    def key(self) -> str:
        return json.dumps([self.name, self.run_id])

    def mark(self, **facts: Any) -> str:
        """The commit's user metadata."""
        note = {"format": MARK_FORMAT, "contract": self.name, "run_id": self.run_id, "attempt": self.attempt}
        return json.dumps({"lakelogic": note | facts})

    def published_in(self, history: Sequence[Commit]) -> Commit | None:
        ours = (
            c
            for c in commits_not_rolled_back(history)
            if (c.note.get("contract"), c.note.get("run_id")) == (self.name, self.run_id)
        )
        return next(ours, None)

    def own_commit(self, table: Table) -> Commit | None:
        """This attempt's commit. Delta says nothing when it skips a write, so this is how we know."""
        for limit in (1, 500):
            history = table.history(limit)
            if commit := next((c for c in history if c.note.get("attempt") == self.attempt), None):
                return commit
        return None


def commits_not_rolled_back(history: Sequence[Commit]) -> list[Commit]:
    """The commits, newest first, that no RESTORE has undone."""
    kept: list[Commit] = []
    limit = float("inf")
    for commit in history:
        if commit.version <= limit:
            kept.append(commit)
            if commit.operation == "RESTORE":
                limit = _restored_version(commit, history)
    return kept


def idempotent_write_options(key: str, history: Sequence[Commit] = ()) -> dict[str, str]:
    """Writer options under which Delta commits at most one write for `key`.

    Delta remembers a write even after a RESTORE to before it, so each RESTORE gives the keys a new life.
    """
    restored = next((commit.version for commit in history if commit.operation == "RESTORE"), 0)
    return {"txnAppId": f"lakelogic/{restored}/{key}", "txnVersion": "0"}


def _restored_version(restore: Commit, history: Sequence[Commit]) -> int:
    if (version := restore.parameters.get("version")) not in (None, "null"):
        return int(str(version))
    moment = restore.parameters.get("timestamp", "")
    return next(
        (c.version for c in history if c.version < restore.version and c.time <= moment),
        -1,
    )
