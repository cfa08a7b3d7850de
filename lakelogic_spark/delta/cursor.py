"""A cursor: how far the earlier batches of a contract have read its source."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from lakelogic_spark.delta.marks import Commit, Mark
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.spark.files import File

Position = Mapping[str, Any]
"""A source's own note of how far a batch read, such as a watermark. It is stored as JSON."""

VACATED = -1
"""The size noted for a path whose file has moved away."""


@dataclass(frozen=True)
class LoadedFile:
    """A file whose rows are in the target, as it was last seen.

    `digest` is None for one that an earlier release loaded. `earlier_paths` are those that it has moved
    from. `is_shared` says that the rows of another file were loaded under its path too, and `replaces`
    that this version of it took the place of an earlier one's rows.
    """

    path: str
    size: int
    modified: int
    digest: str | None = None
    earlier_paths: tuple[str, ...] = ()
    is_shared: bool = False
    replaces: bool = False

    @property
    def paths(self) -> tuple[str, ...]:
        """Every path by which lineage and the quarantine may name it."""
        return (self.path, *self.earlier_paths)


class Cursor:
    """The cursor of a full load, which starts from nothing and stores nothing. `State` is an increment's."""

    is_incremental = False
    is_moving = False
    """Whether the next batch would start after this one."""
    is_afresh = False
    """Whether this is a full refresh."""
    target: Snapshot | None = None

    @property
    def position(self) -> Position | None:
        """That of the last committed batch; None before the first."""
        return None

    @property
    def has_moved(self) -> bool:
        """Whether the target lay elsewhere at the last batch."""
        return False

    def loaded(self, like: Sequence[File] | None = None) -> list[LoadedFile]:
        """The files that earlier batches read: all, or those with a path or the size of one in `like`."""
        return []

    def loaded_by_others(self, position: Position, files: Sequence[File]) -> list[str]:
        """Before a contract's first batch: the other contracts that have put this data in its target."""
        return []

    def origin(self, proposed: Position) -> Position:
        """Where the first batch starts. It is stored, so the first to be `proposed` holds for every retry."""
        return proposed

    def stored_origin(self, like: Position) -> Position | None:
        return None

    def seen(self, name: str) -> DataFrame | None:
        """The digests that an earlier batch kept under this name; None if they are gone."""
        return None

    def keep_seen(self, digests: DataFrame) -> str:
        """Store the digests of rows that the next batch will read again, and return a name for them."""
        return ""

    @property
    def transaction(self) -> Mapping[str, str]:
        """Writer options under which only one of two runs can append. Empty for the batch's own."""
        return {}

    def first_version_of_run(self) -> int | None:
        """The target's earliest version that can be this run id's commit; None if there surely is none."""
        return 0

    def remembers_run(self) -> bool:
        """Whether this run id was published, in a commit that has left the target's history."""
        return False

    def catch_up(self) -> None:
        """Finish what a run left undone that died after its commit."""

    def note(self, position: Position, files: Sequence[LoadedFile]) -> None:
        """Record a change of the source that brought no rows, such as a file that has moved."""

    def begin(self, position: Position, files: Sequence[LoadedFile]) -> None:
        """Record what is about to be loaded, before any other write."""

    def annotate(self, mark: Mark) -> Mark:
        """Add what ties the target's commit to that record."""
        return mark

    def confirm(self, commit: Commit) -> None:
        """Finish this run's batch, after its commit."""

    def abandon(self) -> None:
        """Record that this run's batch will not be committed."""


class ReadOnlyCursor(Cursor):
    """For a dry run: it stands where `cursor` does, and never moves."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.is_incremental, self.target = cursor, cursor.is_incremental, cursor.target
        self.is_afresh = cursor.is_afresh

    def origin(self, proposed: Position) -> Position:
        return self.cursor.stored_origin(proposed) or proposed

    def seen(self, name: str) -> DataFrame | None:
        return self.cursor.seen(name)

    @property
    def position(self) -> Position | None:
        return self.cursor.position

    @property
    def has_moved(self) -> bool:
        return self.cursor.has_moved

    def loaded(self, like: Sequence[File] | None = None) -> list[LoadedFile]:
        return self.cursor.loaded(like)

    def loaded_by_others(self, position: Position, files: Sequence[File]) -> list[str]:
        return self.cursor.loaded_by_others(position, files)
