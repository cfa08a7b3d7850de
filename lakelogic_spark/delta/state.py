"""How far an incremental contract has read.

A run first records what it is about to load. That record counts only once the target holds a commit
marked with the same attempt, so progress and data cannot part. A second record then confirms it,
for when that commit has left the target's history.
"""

from __future__ import annotations

import datetime
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import commits_not_rolled_back
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Commit, Table
from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.base import File
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.targets.delta import Target

FORMAT = 1
_FILES = "ARRAY<STRUCT<path: STRING, size: BIGINT, modified: BIGINT>>"
_RECENT = 2000
START_AGAIN = "Run with --full-refresh to load everything again."


@dataclass(frozen=True)
class Attempt:
    """One attempt. The `sequence` of batches restarts with each `epoch`; `version` is set once confirmed."""

    attempt: str
    run_id: str
    epoch: str
    sequence: int
    position: dict[str, Any]
    base_version: int
    version: int | None = None


class State:
    def __init__(self, table: Table, target: Target, quarantine: Quarantine, *, full_refresh: bool) -> None:
        self.owned = OwnedTable(table, "state", FORMAT)
        self.target, self.quarantine, self.full_refresh = target, quarantine, full_refresh
        self.batch, self.spark = target.batch, table.spark
        self.planned: Attempt | None = None

    @cached_property
    def records(self) -> list[Attempt]:
        return self._read()

    @cached_property
    def last(self) -> Attempt | None:
        """The newest batch that the target holds."""
        history = self.target.history
        marked = {commit.note.get("attempt"): commit for commit in commits_not_rolled_back(history)}
        oldest = history[-1].version if history else 0
        for record in self.records:
            if record.attempt in marked or (record.version is not None and record.version < oldest):
                return record
            if record.version is None and record.base_version + 1 < oldest and not self.full_refresh:
                raise RunError(
                    f"the history of {self.target.table} no longer shows whether run {record.run_id} "
                    "was committed",
                    hint=START_AGAIN,
                )
        if not self.full_refresh and any(
            c.note.get("contract") == self.batch.name and "epoch" in c.note for c in marked.values()
        ):
            raise RunError(
                f"{self.target.table} holds increments that {self.owned.table} has no record of",
                hint=f"Restore that table. Or: {START_AGAIN}",
            )
        return None

    @property
    def head(self) -> Attempt | None:
        """The batch that this run follows."""
        return None if self.full_refresh else self.last

    @property
    def key(self) -> str:
        """Of two runs that follow one batch, Delta lets one append under this key."""
        return (
            ""
            if self.full_refresh
            else json.dumps([self.batch.name, "after", self.head.attempt if self.head else None])
        )

    def unread(self, files: Sequence[File]) -> tuple[list[File], list[File]]:
        """Those of `files` that no batch has read, and those that have changed since one did."""
        if not self.head or not files:
            return list(files), []
        chain = self._own().where(f"epoch = {literal(self.head.epoch)} AND sequence <= {self.head.sequence}")
        confirmed = chain.where(f"target_version IS NOT NULL OR attempt = {literal(self.head.attempt)}")
        # After a RESTORE a sequence number is used again, and its latest use counts.
        attempts = confirmed.groupBy("sequence").agg(F.max_by("attempt", "recorded_at").alias("attempt"))
        seen = chain.join(attempts.select("attempt"), "attempt").selectExpr("inline(files)")
        listed = self.spark.range(1).select(F.inline(_file_array(files)))
        same = (listed["size"] == seen["size"]) & (listed["modified"] == seen["modified"])
        verdicts = (
            listed.join(seen, listed["path"] == seen["path"], "left")
            .groupBy(listed["path"])
            .agg(F.max(same).alias("same"))
        )
        pending = {row[0]: row[1] for row in verdicts.where("same IS NOT TRUE").collect()}
        return [f for f in files if pending.get(f.path, True) is None], [
            f for f in files if pending.get(f.path) is False
        ]

    def plan(self, position: dict[str, Any], files: Sequence[File]) -> dict[str, Any]:
        """Record what is about to be loaded. Returns what the target's mark must hold."""
        head, history = self.head, self.target.history
        epoch, sequence = (head.epoch, head.sequence + 1) if head else (self.batch.attempt, 1)
        self.planned = Attempt(
            self.batch.attempt,
            self.batch.run_id,
            epoch,
            sequence,
            position,
            history[0].version if history else -1,
        )
        self._append(self.planned, files)
        return {"epoch": epoch, "afresh": self.full_refresh}

    def confirm(self, commit: Commit) -> None:
        """Finish this run's batch, after its commit."""
        assert self.planned is not None
        self._finish(
            self.planned, commit, self.records[: self.records.index(self.last)] if self.last else self.records
        )

    def catch_up(self) -> None:
        """Finish the last batch, if its run died after the commit."""
        if self.last and self.last.version is None:
            commit = next(c for c in self.target.history if c.note.get("attempt") == self.last.attempt)
            earlier = self.records[self.records.index(self.last) + 1 :]
            self._finish(
                self.last,
                commit,
                [r for r in earlier if r.version is None and r.sequence == self.last.sequence],
            )

    def _finish(self, record: Attempt, commit: Commit, unpublished: Sequence[Attempt]) -> None:
        """Runs that failed or died left quarantined rows, which this batch has now judged again."""
        repeated = [
            other.run_id
            for other in unpublished
            if other.run_id != record.run_id and self._covers(record, other)
        ]
        if self.target.spec.is_keyed and commit.version > record.base_version + 1:
            # Two MERGEs of the same rows can both commit; one set of quarantined rows is enough.
            rivals = {
                c.note.get("attempt")
                for c in self.target.table.history(500)
                if record.base_version < c.version < commit.version
            }
            for rival in (r for r in self._read() if r.attempt in rivals and r.run_id != record.run_id):
                if self._covers(rival, record):
                    repeated = [record.run_id]
                elif self._covers(record, rival):
                    repeated.append(rival.run_id)
        self.quarantine.forget(repeated)
        if commit.note.get("afresh"):
            self.quarantine.supersede_all_but(record.run_id)
        self._append(replace(record, version=commit.version), [])

    def _covers(self, record: Attempt, other: Attempt) -> bool:
        """Whether `record` read all that `other` did."""
        if record.position:
            return bool(record.position["at"] >= other.position.get("at", "~"))
        ours, theirs = (
            self._own().where(f"attempt = {literal(r.attempt)}").selectExpr("explode(files.path)")
            for r in (record, other)
        )
        return theirs.subtract(ours).isEmpty()

    def _own(self) -> DataFrame:
        return self.owned.table.read().where(f"contract = {literal(self.batch.name)}")

    def _read(self) -> list[Attempt]:
        """The recent attempts, newest first."""
        if not self.owned.exists():
            return []
        attempts = (
            self._own()
            .groupBy("attempt", "run_id", "epoch", "sequence", "position", "base_version")
            .agg(F.max("target_version"), F.min("recorded_at").alias("at"))
        )
        rows = attempts.orderBy(F.desc("at")).limit(_RECENT).collect()
        return [Attempt(row[0], row[1], row[2], row[3], json.loads(row[4]), row[5], row[6]) for row in rows]

    def _append(self, record: Attempt, files: Sequence[File]) -> None:
        values = {
            "contract": F.lit(self.batch.name),
            "run_id": F.lit(record.run_id),
            "attempt": F.lit(record.attempt),
            "epoch": F.lit(record.epoch),
            "sequence": F.lit(record.sequence).cast("bigint"),
            "position": F.lit(json.dumps(record.position, sort_keys=True)),
            "files": _file_array(files),
            "base_version": F.lit(record.base_version).cast("bigint"),
            "target_version": F.lit(record.version).cast("bigint"),
            "recorded_at": F.expr(literal(datetime.datetime.now(datetime.timezone.utc))),
        }
        self.owned.append(
            self.spark.range(0, 1, 1, 1).select(*(value.alias(name) for name, value in values.items()))
        )


def _file_array(files: Sequence[File]) -> Any:
    return F.from_json(F.lit(json.dumps([asdict(file) for file in files])), _FILES)
