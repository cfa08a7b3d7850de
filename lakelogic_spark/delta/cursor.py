"""A cursor: how far the earlier batches of a contract have read its source."""

from collections.abc import Mapping, Sequence
from typing import Any

from lakelogic_spark.delta.marks import Commit, Mark
from lakelogic_spark.spark.files import File

Position = Mapping[str, Any]
"""A source's own note of how far a batch read, such as a watermark. It is stored as JSON."""


class Cursor:
    """The cursor of a full load, which starts from nothing and stores nothing. `State` is an increment's."""

    is_incremental = False

    @property
    def position(self) -> Position | None:
        """That of the last committed batch; None before the first."""
        return None

    def unread(self, files: Sequence[File]) -> tuple[list[File], list[File]]:
        """Those of `files` that no batch has read, and those that have changed since one did."""
        return list(files), []

    @property
    def write_key(self) -> str:
        """Of two runs with one key, Delta lets only one append. Empty for the batch's own key."""
        return ""

    def catch_up(self) -> None:
        """Finish what a run left undone that died after its commit."""

    def begin(self, position: Position, files: Sequence[File]) -> None:
        """Record what is about to be loaded, before any other write."""

    def annotate(self, mark: Mark) -> Mark:
        """Add what ties the target's commit to that record."""
        return mark

    def confirm(self, commit: Commit) -> None:
        """Finish this run's batch, after its commit."""


class ReadOnlyCursor(Cursor):
    """For a dry run: it stands where `cursor` does, and never moves."""

    def __init__(self, cursor: Cursor) -> None:
        self.cursor, self.is_incremental = cursor, cursor.is_incremental

    @property
    def position(self) -> Position | None:
        return self.cursor.position

    def unread(self, files: Sequence[File]) -> tuple[list[File], list[File]]:
        return self.cursor.unread(files)
