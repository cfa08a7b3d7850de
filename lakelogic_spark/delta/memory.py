"""The memory table: what a keyed target must know of earlier records, and its own rows do not show.

A run appends its records before the target's commit. They count only while the target holds a commit of the
same attempt. So that this outlasts the target's history, and is found without reading all of it, the memory
also has a note of each such commit and of each RESTORE.
"""

import datetime
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.delta.marks import Commit, commits_not_rolled_back
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import Columns, DataType, find, typed_nulls

FORMAT = 1
SUFFIX = "_memory"
_RECENT = 10
_AT, _TARGET, _IS_NOTE, _ATTEMPT, _RESTORED, _AFRESH = (
    hidden.PREFIX + name for name in ("remembered_at", "target", "is_note", "attempt", "restored", "afresh")
)
_NOTE = {_ATTEMPT: "STRING", hidden.VERSION: "BIGINT", _RESTORED: "BIGINT", _AFRESH: "BOOLEAN"}


@dataclass(frozen=True)
class CommitNote:
    """A commit of the target: its `attempt` if it is ours, or the version that it `restored`.

    An attempt that is `afresh` voids the earlier records. It says so before it commits, with no `version`.
    """

    attempt: str | None
    version: int | None
    restored: int | None = None
    afresh: bool = False


def counting_versions(notes: Iterable[CommitNote]) -> list[tuple[int, int | None]]:
    """The ranges of the target's versions whose records count, newest first and with both ends included.

    >>> counting_versions([CommitNote(None, 7, restored=4), CommitNote("a", 2, afresh=True)])
    [(7, None), (2, 4)]
    """
    ranges: list[tuple[int, int | None]] = []
    last = None
    for version, note in sorted(
        ((n.version, n) for n in notes if n.version is not None), key=lambda n: -n[0]
    ):
        if (last is None or version <= last) and (note.afresh or note.restored is not None):
            ranges.append((version, last))
            if note.afresh:
                return ranges
            last = note.restored
    return [*ranges, (0, last)]


class Memory:
    """One attempt's use of the memory of `target`, which exists. A record has these `columns`.

    The table is not created until a record needs it.
    """

    def __init__(self, target: Table, columns: Columns, attempt: str, days: int, *, afresh: bool) -> None:
        self.table = Table.at(target.spark, target.location.with_suffix(SUFFIX))
        self.owned = OwnedTable(self.table, "memory", FORMAT, {"delta.columnMapping.mode": "name"})
        self.target, self.columns, self.attempt, self.afresh = target, columns, attempt, afresh
        self._id: str | None = None
        # The history comes first: an attempt that it shows has already written to the memory.
        recent = target.history(_RECENT if self.owned.exists() else 1)
        self.seen, self._had_rows = recent[0].version, self.owned.exists()
        noted, self._special = self._read_notes(days) if self._had_rows else (None, [])
        self._unnoted = self._notes(self._since(self.seen - 1 if noted is None else noted, recent))
        self._unwritten = list(self._unnoted)

    def recall(self) -> DataFrame | None:
        """The records that count, with the version of their commit in `hidden.VERSION`."""
        if self.afresh or not self._had_rows:
            return None
        rows, version = self._own(), hidden.VERSION
        counts = " OR ".join(
            f"{version} BETWEEN {first} AND {self.seen if last is None else last}"
            for first, last in counting_versions([*self._special, *self._unnoted])
        )
        notes = rows.where(_IS_NOTE).select(*_NOTE).unionByName(self._frame(self._unnoted))
        committed = notes.where(counts).groupBy(_ATTEMPT).agg(F.max(version).alias(version))
        names = rows.columns
        values = [identifier(name) for name in self.columns if find(name, names)]
        values += typed_nulls({name: kind for name, kind in self.columns.items() if not find(name, names)})
        records = rows.where(f"NOT {_IS_NOTE}").selectExpr(*values, _ATTEMPT)
        return records.join(committed, _ATTEMPT).drop(_ATTEMPT)

    def remember(self, records: DataFrame | None) -> None:
        """Call this before the target's commit."""
        if records is not None or (self.afresh and self.owned.exists()):
            self._append([CommitNote(self.attempt, None, afresh=True)] if self.afresh else [], records)

    def confirm(self, commit: Commit) -> bool:
        """Note the target's commit. Return whether a batch or a RESTORE came between `recall` and it."""
        history = [commit] if commit.version == self.seen + 1 else self.target.history(_RECENT)
        notes = self._notes(self._since(self.seen, history))
        if self.owned.exists():
            self._append(notes)
        between = (note for note in notes if (note.version or 0) < commit.version)
        return any(note.attempt not in (None, self.attempt) or note.restored is not None for note in between)

    def _own(self) -> DataFrame:
        """Not the rows about a dropped table of the same name."""
        return self.table.read().where(f"{_TARGET} = {literal(self._target_id())}")

    def _target_id(self) -> str:
        self._id = self._id or str(self.target.detail()["id"])
        return self._id

    def _read_notes(self, days: int) -> tuple[int | None, list[CommitNote]]:
        """The last version noted, and the notes that void records. This also keeps the table in order."""
        self._follow_types()
        ours = f"{_TARGET} = {literal(self._target_id())}"
        special = f"IF({ours} AND ({_AFRESH} OR {_RESTORED} IS NOT NULL), struct({', '.join(_NOTE)}), NULL)"
        cutoff = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(days=days)
        overdue = f"bool_or({_AT} < {literal(cutoff - datetime.timedelta(days=1))})"  # So, once a day.
        figures = f"max(IF({ours}, {hidden.VERSION}, NULL))", f"collect_set({special})", overdue
        noted, notes, is_overdue = self.table.read().selectExpr(*figures).collect()[0]
        if is_overdue:
            self.table.execute(f"DELETE FROM {self.table.sql} WHERE {_AT} < {literal(cutoff)}")
        return noted, [CommitNote(*note) for note in notes]

    def _follow_types(self) -> None:
        """Give the columns the types that the target has changed to."""
        stored = self.table.columns()
        wanted = {
            name: self.columns.get(find(name, self.columns) or name, kind) for name, kind in stored.items()
        }
        if wanted != stored:
            values = (f"{_converted(n, stored[n], kind)} AS {identifier(n)}" for n, kind in wanted.items())
            self.table.write(self.table.read().selectExpr(*values), "overwrite", {"overwriteSchema": "true"})

    def _since(self, version: int, recent: Sequence[Commit]) -> list[Commit]:
        """The commits after `version`, up to the newest of `recent`."""
        newest = recent[0].version
        if recent[-1].version > version + 1:
            recent = self.target.history(newest - version + _RECENT)
        return [commit for commit in recent if version < commit.version <= newest]

    def _notes(self, commits: Sequence[Commit]) -> list[CommitNote]:
        afresh = {note.attempt for note in self._special if note.afresh}
        afresh |= {self.attempt} if self.afresh else set()
        restores = [commit.version for commit in commits if commit.operation == "RESTORE"]
        history, restored = self.target.history() if restores else [], {}
        for version in restores:
            kept = commits_not_rolled_back([commit for commit in history if commit.version <= version])
            restored[version] = kept[1].version if kept[1:] else history[-1].version - 1
        return [
            CommitNote(attempt := _attempt(c), c.version, restored.get(c.version), attempt in afresh)
            for c in commits
        ]

    def _frame(self, notes: Sequence[CommitNote]) -> DataFrame:
        listed = json.dumps([dict(zip(_NOTE, astuple(note), strict=True)) for note in notes])
        shape = f"ARRAY<STRUCT<{', '.join(f'{name}: {kind}' for name, kind in _NOTE.items())}>>"
        return self.table.spark.range(0, 1, 1, 1).select(F.inline(F.from_json(F.lit(listed), shape)))

    def _append(self, notes: Sequence[CommitNote], records: DataFrame | None = None) -> None:
        rows = self._frame([*self._unwritten, *notes]).withColumn(_IS_NOTE, F.lit(True))
        if records is not None:
            own = records.withColumns({_ATTEMPT: F.lit(self.attempt), _IS_NOTE: F.lit(False)})
            rows = rows.unionByName(own, allowMissingColumns=True)
        now = literal(datetime.datetime.now(datetime.timezone.utc))
        self.owned.append(
            rows.selectExpr(f"{now} AS {_AT}", f"{literal(self._target_id())} AS {_TARGET}", "*")
        )
        self._unwritten = []


def _attempt(commit: Commit) -> str | None:
    """A MERGE names its attempt in its text too, for the run that dies before it can mark it."""
    if commit.mark:
        return None if commit.mark.released else commit.mark.attempt
    signed = re.search(r"attempt ([0-9a-f]{32})", str(commit.parameters))
    return signed[1] if signed and commit.operation == "MERGE" else None


def _converted(name: str, old: DataType, new: DataType) -> str:
    try:
        return cast(identifier(name), old, new).value
    except NoCast:
        return f"CAST(NULL AS {new.sql})"
