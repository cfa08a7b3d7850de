"""What a reader hands back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.errors import Problem, RunError


class MissingInput(RunError):
    """Nothing exists at the location."""


@dataclass(frozen=True)
class File:
    """A file as Spark lists it: its URI (not percent-encoded), its bytes, and epoch milliseconds."""

    path: str
    size: int
    modified: int


@dataclass(frozen=True)
class Source:
    """Rows that were read, and how.

    `frame` has the data columns, then `hidden.FILE` and, for text formats, `hidden.RAW` and `hidden.CAUSE`.
    `pinned` says that two actions surely see the same rows, and cheaply.
    """

    frame: DataFrame
    pinned: bool
    format: str
    detected: dict[str, object] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    files: tuple[File, ...] = ()
    version: int | None = None
    relist: Callable[[SparkSession], list[File]] | None = field(default=None, repr=False, compare=False)

    def verify(self, spark: SparkSession) -> None:
        """Raise if one of `files` has changed or gone since it was read."""
        if not self.files or not self.relist:
            return
        try:
            now = {file.path: file for file in self.relist(spark)}
        except MissingInput:
            now = {}
        for file in self.files:
            if now.get(file.path) != file:
                raise RunError(
                    f"{file.path} {'changed' if file.path in now else 'was removed'} while it was being read",
                    hint="Run again. Have writers finish a file under another name, then rename it.",
                )
