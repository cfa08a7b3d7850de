"""What a reader hands back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.errors import FilePosition, Problem, RunError, warning
from lakelogic_spark.sources.files.encodings import Encoding


class MissingInput(RunError):
    """Nothing exists at the location."""


@dataclass(frozen=True)
class File:
    """A file as Spark lists it: its URI (not percent-encoded), its bytes, and epoch milliseconds."""

    path: str
    size: int
    modified: int


@dataclass(frozen=True)
class Batch:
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


class ReadNotes:
    """What was detected and what deserves a warning, gathered over many files."""

    _MAX_WARNINGS = 20

    def __init__(self, where: FilePosition | None) -> None:
        self._where = where
        self._detected: dict[str, list[object]] = {}
        self._warned: dict[tuple[str, str], dict[str, None]] = {}

    def detect(self, **facts: object) -> None:
        for name, value in facts.items():
            if value not in self._detected.setdefault(name, []):
                self._detected[name].append(value)

    def warn(self, file: File, problem: str, hint: str = "") -> None:
        self._warned.setdefault((problem, hint), {})[file.path] = None

    def encoding(self, files: Sequence[File], encoding: Encoding) -> None:
        self.detect(encoding=str(encoding))
        if not encoding.certain and encoding.name != "utf-8":
            for file in files:
                self.warn(file, f"not UTF-8, so read as {encoding}", "Set the option encoding to confirm it.")

    def detected(self) -> dict[str, object]:
        """Each fact's value, or the list of its values where files differ."""
        return {name: values[0] if len(values) == 1 else values for name, values in self._detected.items()}

    def warnings(self) -> list[Problem]:
        found = [
            warning(f"{named(list(paths))}: {problem}", self._where, hint)
            for (problem, hint), paths in self._warned.items()
        ]
        if (extra := len(found) - self._MAX_WARNINGS) > 0:
            found[-extra:] = [warning(f"{extra:,} more warnings about single files", self._where)]
        return found


def named(paths: Sequence[str]) -> str:
    """A few of the paths, for a message."""
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
