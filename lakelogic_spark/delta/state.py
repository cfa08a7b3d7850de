"""The state table, which holds the cursor of an incremental contract.

A run first records what it is about to load. That record counts only once the target holds a commit
marked with the same attempt, so the cursor and the data cannot part. A second record then confirms it,
for when that commit has left the target's history.
"""

import datetime
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.cursor import Cursor, Position
from lakelogic_spark.delta.marks import Commit, Mark, marked_commits, require_sound
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.errors import RunError
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql.quoting import literal

FORMAT = 1
_FILES = "ARRAY<STRUCT<path: STRING, size: BIGINT, modified: BIGINT>>"
_RECENT = 2000
START_AGAIN = "Run with --full-refresh to load everything again."


@dataclass(frozen=True)
class Attempt:
    """One attempt at a batch. `sequence` restarts with each `epoch`; `version` is set once confirmed."""

    attempt: str
    run_id: str
    epoch: str
    sequence: int
    position: Position
    base_version: int
    version: int | None = None


def last_committed(
    attempts: Sequence[Attempt],
    history: Sequence[Commit],
    contract: str,
    target: str,
    state: str,
    *,
    strict: bool,
) -> Attempt | None:
    """The newest of `attempts` that the target holds. With `strict`, raise where that cannot be known."""
    marks = {mark.attempt: mark for _, mark in marked_commits(history)}
    oldest = history[-1].version if history else 0
    for record in attempts:
        if record.attempt in marks or (record.version is not None and record.version < oldest):
            return record
        if strict and record.version is None and record.base_version + 1 < oldest:
            message = f"the history of {target} no longer shows whether run {record.run_id} was committed"
            raise RunError(message, hint=START_AGAIN)
    if strict and any(mark.contract == contract and mark.epoch for mark in marks.values()):
        message = f"{target} holds increments that {state} has no record of"
        raise RunError(message, hint=f"Restore that table. Or: {START_AGAIN}")
    return None


class State(Cursor):
    """The cursor of an increment. Under a keyed strategy, two runs can both commit the same rows."""

    is_incremental = True

    def __init__(
        self, table: Table, target: Snapshot, quarantine: Quarantine, *, keyed: bool, full_refresh: bool
    ) -> None:
        self.owned, self.spark = OwnedTable(table, "state", FORMAT), table.spark
        self.target, self.quarantine, self.batch_id = target, quarantine, quarantine.batch_id
        self.keyed, self.full_refresh = keyed, full_refresh

    @cached_property
    def last(self) -> Attempt | None:
        names = self.batch_id.name, str(self.target.table), str(self.owned.table)
        return last_committed(self.records, self.target.history, *names, strict=not self.full_refresh)

    @property
    def head(self) -> Attempt | None:
        """The batch that this run follows."""
        return None if self.full_refresh else self.last

    @property
    def position(self) -> Position | None:
        return self.head.position if self.head else None

    @property
    def write_key(self) -> str:
        after = self.head.attempt if self.head else None
        return "" if self.full_refresh else json.dumps([self.batch_id.name, "after", after])

    @cached_property
    def records(self) -> list[Attempt]:
        return self._read()

    def unread(self, files: Sequence[File]) -> tuple[list[File], list[File]]:
        if not self.head or not files:
            return list(files), []
        chain = self._own().where(f"epoch = {literal(self.head.epoch)} AND sequence <= {self.head.sequence}")
        confirmed = chain.where(f"target_version IS NOT NULL OR attempt = {literal(self.head.attempt)}")
        # After a RESTORE a sequence number is used again, and its latest use counts.
        attempts = confirmed.groupBy("sequence").agg(F.max_by("attempt", "recorded_at").alias("attempt"))
        seen = chain.join(attempts.select("attempt"), "attempt").selectExpr("inline(files)")
        listed = self.spark.range(1).select(F.inline(_file_array(files)))
        same = (listed["size"] == seen["size"]) & (listed["modified"] == seen["modified"])
        joined = listed.join(seen, listed["path"] == seen["path"], "left")
        verdicts = joined.groupBy(listed["path"]).agg(F.max(same).alias("same"))
        pending = {row[0]: row[1] for row in verdicts.where("same IS NOT TRUE").collect()}
        new = [file for file in files if pending.get(file.path, True) is None]
        return new, [file for file in files if pending.get(file.path) is False]

    def begin(self, position: Position, files: Sequence[File]) -> None:
        head, history, attempt = self.head, self.target.history, self.batch_id.attempt
        epoch, sequence = (head.epoch, head.sequence + 1) if head else (attempt, 1)
        base_version = history[0].version if history else -1
        self.begun = Attempt(attempt, self.batch_id.run_id, epoch, sequence, position, base_version)
        self._append(self.begun, files)

    def annotate(self, mark: Mark) -> Mark:
        return replace(mark, epoch=self.begun.epoch, afresh=self.full_refresh)

    def confirm(self, commit: Commit) -> None:
        self._finish(self.begun, commit, self.records[: self.records.index(self.last) if self.last else None])

    def catch_up(self) -> None:
        if (last := self.last) and last.version is None:
            commit = next(
                c for c, mark in marked_commits(self.target.history) if mark.attempt == last.attempt
            )
            if not self.keyed and not self.full_refresh:
                require_sound(commit, str(self.target.table))
            earlier = self.records[self.records.index(last) + 1 :]
            self._finish(
                last, commit, [r for r in earlier if r.version is None and r.sequence == last.sequence]
            )

    def _finish(self, record: Attempt, commit: Commit, unpublished: Sequence[Attempt]) -> None:
        """Runs that failed or died left quarantined rows, which this batch has now evaluated again."""
        repeated = [r.run_id for r in unpublished if r.run_id != record.run_id and self._covers(record, r)]
        if self.keyed and commit.version > record.base_version + 1:
            # Two MERGEs of the same rows can both commit; one set of quarantined rows is enough.
            between = (
                c for c in self.target.table.history(500) if record.base_version < c.version < commit.version
            )
            rivals = {other.mark.attempt for other in between if other.mark}
            for rival in (r for r in self._read() if r.attempt in rivals and r.run_id != record.run_id):
                if self._covers(rival, record):
                    repeated = [record.run_id]
                elif self._covers(record, rival):
                    repeated.append(rival.run_id)
        self.quarantine.delete_runs(repeated)
        if commit.mark and commit.mark.afresh:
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
        return self.owned.table.read().where(f"contract = {literal(self.batch_id.name)}")

    def _read(self) -> list[Attempt]:
        """The recent attempts, newest first."""
        if not self.owned.exists():
            return []
        grouped = self._own().groupBy("attempt", "run_id", "epoch", "sequence", "position", "base_version")
        attempts = grouped.agg(F.max("target_version"), F.min("recorded_at").alias("at"))
        rows = attempts.orderBy(F.desc("at")).limit(_RECENT).collect()
        return [Attempt(row[0], row[1], row[2], row[3], json.loads(row[4]), row[5], row[6]) for row in rows]

    def _append(self, record: Attempt, files: Sequence[File]) -> None:
        values = {
            "contract": F.lit(self.batch_id.name),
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
