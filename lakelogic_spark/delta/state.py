"""The cursor of an incremental contract, which a state table holds.

A run first records what it is about to load. That record counts only once the target holds a commit
marked with the same attempt, so the cursor and the data cannot part. A second record then confirms it,
for when that commit has left the target's history.
"""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from lakelogic_spark.delta.attempts import (
    Attempt,
    last_committed,
    last_increment,
    newest_forgotten,
    transaction_version,
)
from lakelogic_spark.delta.cursor import Cursor, LoadedFile, Position
from lakelogic_spark.delta.marks import Commit, Mark, marked_commits, require_sound
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.seen import SeenRows
from lakelogic_spark.delta.state_table import StateTable
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql.quoting import literal

_RECENT = 200
_MOST_UNDONE = 100_000
_PRUNE_EVERY = 100
_COMPACT_EVERY = 10


class State(Cursor):
    """The cursor of an increment. Under a keyed strategy, two runs can both commit the same rows."""

    is_incremental = is_moving = True
    target: Snapshot

    def __init__(
        self, table: Table, target: Snapshot, quarantine: Quarantine, *, keyed: bool, full_refresh: bool
    ) -> None:
        self.target, self.quarantine, self.batch_id = target, quarantine, quarantine.batch_id
        self.name, self.rows = self.batch_id.name, StateTable(table, self.batch_id.name)
        self.keyed, self.full_refresh, self.is_afresh = keyed, full_refresh, full_refresh

    @cached_property
    def commits(self) -> list[Commit]:
        """The target's history, back to the last increment."""
        return self.target.recent(lambda commits: bool(last_increment(commits, self.name)))

    @cached_property
    def records(self) -> list[Attempt]:
        """The recent attempts, newest first, and the last committed one however many have failed since."""
        commit, records = last_increment(self.commits, self.name), self.rows.attempts(_RECENT)
        if len(records) < _RECENT:
            return records
        if commit and commit.mark:
            older = self.rows.attempts(1, f"attempt = {literal(commit.mark.attempt)}")
        else:
            older = self.rows.attempts(1, f"version <= {newest_forgotten(self.commits)}")
        if older and older[0] in records:
            return records
        # A RESTORE may have undone them all, and more, and each has left rows in the quarantine.
        since = f"base_version >= {older[0].base_version}" if older else "TRUE"
        return [*(found := self.rows.attempts(_MOST_UNDONE, since)), *(r for r in older if r not in found)]

    @cached_property
    def last(self) -> Attempt | None:
        names = self.name, str(self.target.table), str(self.rows.table)
        strict = not self.full_refresh
        return last_committed(self.records, self.commits, *names, strict=strict, repeatable=self.keyed)

    @property
    def head(self) -> Attempt | None:
        """The batch that this run follows."""
        return None if self.full_refresh else self.last

    @property
    def position(self) -> Position | None:
        return (self.head.reached or self.head.position) if self.head else None

    @property
    def has_moved(self) -> bool:
        return bool(self.head and self.head.target not in (None, self.target.table.identity))

    @property
    def transaction(self) -> Mapping[str, str]:
        """One id serves all batches of a contract, as Delta keeps every id for ever."""
        if self.full_refresh:
            return {}
        version = transaction_version(self.last, self.commits, self.name)
        return {"txnAppId": f"lakelogic/increments/{json.dumps(self.name)}", "txnVersion": str(version)}

    def first_version_of_run(self) -> int | None:
        return min((record.base_version + 1 for record in self._of_run), default=None if self.last else 0)

    def remembers_run(self) -> bool:
        confirmed = [record.version for record in self._of_run if record.version is not None]
        return bool(confirmed) and max(confirmed) <= newest_forgotten(self.target.history)

    @cached_property
    def _of_run(self) -> list[Attempt]:
        if self.batch_id.is_new or len(self.records) < _RECENT:
            return [record for record in self.records if record.run_id == self.batch_id.run_id]
        return self.rows.attempts(_RECENT, f"run_id = {literal(self.batch_id.run_id)}")

    def loaded(self, like: Sequence[File] | None = None) -> list[LoadedFile]:
        return self.rows.loaded(self.head, like) if self.head else []

    def stored_origin(self, like: Position) -> Position | None:
        origins = self.rows.attempts(_RECENT, "sequence = 0")
        return next((r.position for r in reversed(origins) if r.position["way"] == like["way"]), None)

    def origin(self, proposed: Position) -> Position:
        """It is stored as an attempt before the first, which no commit will confirm."""
        if stored := self.stored_origin(proposed):
            return stored
        name = uuid.uuid4().hex
        self.rows.append(Attempt(name, name, name, 0, proposed, -1, is_abandoned=True))
        return proposed

    @cached_property
    def _seen(self) -> SeenRows:
        return SeenRows(self.rows.table, self.name)

    def seen(self, name: str) -> DataFrame | None:
        return self._seen.read(name)

    def keep_seen(self, digests: DataFrame) -> str:
        return self._seen.add(digests)

    def loaded_by_others(self, position: Position, files: Sequence[File]) -> list[str]:
        if self.last or self.full_refresh or not self.target.exists:
            return []
        writers = {mark.contract for _, mark in marked_commits(self.commits)}
        others = self.rows.others_with(position.get("way"), files)
        return [name for name in others if name in writers or newest_forgotten(self.commits) >= 0]

    def note(self, position: Position, files: Sequence[LoadedFile]) -> None:
        """As part of the last batch, so that a RESTORE of that batch takes it back too."""
        if self.head and (files or (position and position != self.position)):
            here = self.target.table.identity
            self.rows.append(replace(self.head, version=None, reached=position, target=here), files)
            self.rows.compact()

    def begin(self, position: Position, files: Sequence[LoadedFile]) -> None:
        head, attempt, here = self.head, self.batch_id.attempt, self.target.table.identity
        epoch, sequence = (head.epoch, head.sequence + 1) if head else (attempt, 1)
        base_version = self.commits[0].version if self.commits else -1
        self.begun = Attempt(
            attempt, self.batch_id.run_id, epoch, sequence, position, base_version, target=here
        )
        self.files = files
        self.rows.append(self.begun, files)

    def annotate(self, mark: Mark) -> Mark:
        return replace(mark, epoch=self.begun.epoch, afresh=self.full_refresh)

    def confirm(self, commit: Commit) -> None:
        self._finish(self.begun, self.files, commit, self._since(self.last))
        position, sequence = self.begun.position, self.begun.sequence
        if position.get("is_stream") and sequence % _PRUNE_EVERY == 0:
            self.rows.prune(self.begun, _RECENT)
        if sequence % _COMPACT_EVERY == 0:
            self.rows.compact()
            if position.get("seen"):
                self._seen.prune([position["seen"], (self.position or {}).get("seen") or ""])

    def abandon(self) -> None:
        """The bad rows of the batches that failed before are now there again, under this run's id."""
        self.rows.append(replace(self.begun, is_abandoned=True))
        self._retire(self.begun, self.files, [r for r in self._since(self.last) if r.is_abandoned])
        self.rows.compact()

    def catch_up(self) -> None:
        last, commit = self.last, last_increment(self.commits, self.name)
        if last and commit and last.version is None:
            if not self.keyed and not self.full_refresh:
                require_sound(commit, str(self.target.table))
            earlier = self.records[self.records.index(last) + 1 :]
            rivals = [r for r in earlier if r.epoch == last.epoch and r.sequence >= last.sequence]
            rivals += [r for r in earlier if r.epoch != last.epoch and last.sequence == 1]
            self._finish(last, self.rows.files_of(last), commit, [r for r in rivals if self._is_out(r)])
        if any(record.version is not None for record in self._since(last)):
            self._confirm_again()

    def _since(self, record: Attempt | None) -> list[Attempt]:
        """The attempts that began after it."""
        return self.records[: self.records.index(record) if record else None]

    def _is_out(self, record: Attempt) -> bool:
        """Whether it was never committed, or a RESTORE has undone it."""
        if record.version is None:
            return True
        history = self.target.history
        kept = {mark.attempt for _, mark in marked_commits(history)}
        return record.version > newest_forgotten(history) and record.attempt not in kept

    def _confirm_again(self) -> None:
        """A RESTORE can bring back batches that an earlier one undid, whose numbers were used again."""
        confirmed = [record for record in self.records if record.version is not None]
        for position, record in enumerate(confirmed):
            rivals = [
                r for r in confirmed[:position] if (r.epoch, r.sequence) == (record.epoch, record.sequence)
            ]
            if rivals and not self._is_out(record) and all(map(self._is_out, rivals)):
                self.rows.append(record)

    def _finish(
        self, record: Attempt, files: Sequence[LoadedFile], commit: Commit, undone: Sequence[Attempt]
    ) -> None:
        """Leave the quarantine with one active copy of each bad row, and confirm the batch."""
        self._retire(record, files, undone)
        if self.keyed and commit.version > record.base_version + 1:
            self._drop_one_of_two(record, commit)
        if commit.mark and commit.mark.afresh:
            self.quarantine.supersede_all_but(record.run_id)
        elif replaced := [path for file in files if file.replaces for path in file.paths]:
            self.quarantine.supersede_files(replaced, record.run_id)
        self.rows.append(replace(record, version=commit.version, reached=None))

    def _retire(self, record: Attempt, files: Sequence[LoadedFile], undone: Sequence[Attempt]) -> None:
        """Runs that failed, died or were undone left quarantined rows, which will be judged again or were."""
        others = {r.run_id: r for r in reversed(undone) if r.run_id != record.run_id}
        left = [others[run_id] for run_id in self.quarantine.runs_with_active_rows(others)] if others else []
        repeated = [r for r in left if r.version is None and self._covers(record, files, r)]
        self.quarantine.delete_runs([r.run_id for r in repeated])
        # A MERGE that is neither confirmed nor abandoned may yet commit.
        over = (r for r in left if r.is_abandoned or r.version is not None or not self.keyed)
        self.quarantine.supersede_runs([r.run_id for r in over if r not in repeated])

    def _drop_one_of_two(self, record: Attempt, commit: Commit) -> None:
        """Two MERGEs of the same rows can both commit; one set of quarantined rows is enough."""
        recent = self.target.table.history(min(500, self.target.table.version() - record.base_version))
        rivals = {
            c.mark.attempt for c in recent if c.mark and record.base_version < c.version < commit.version
        }
        repeated: list[str] = []
        for rival in self.rows.attempts(_RECENT) if rivals else ():
            if rival.attempt in rivals and rival.run_id != record.run_id:
                if self._covers(rival, self.rows.files_of(rival), record):
                    repeated = [record.run_id]
                elif self._covers(record, self.rows.files_of(record), rival):
                    repeated.append(rival.run_id)
        self.quarantine.delete_runs(repeated)

    def _covers(self, record: Attempt, files: Sequence[LoadedFile], other: Attempt) -> bool:
        """Whether `record`, which read `files`, read all that `other` did."""
        if record.position:
            return bool(record.position["at"] >= other.position.get("at", "~"))
        return {file.path for file in self.rows.files_of(other)} <= {file.path for file in files}
