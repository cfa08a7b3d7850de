"""Files as a source: all of them, those in some dated folders, or only the new ones."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import Problem, RunError, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.base import Batch, MissingInput, NothingNew, Source, Usage
from lakelogic_spark.sources.files.columns import with_options
from lakelogic_spark.sources.files.listing import READ_HINT, Listing
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.sources.files.reader import read_files
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.files import File
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import Partition, SourceSpec
from lakelogic_spark.sql.types import DataType


class FileSource(Source):
    has_increments = True

    def __init__(
        self, listing: Listing, spec: SourceSpec, expected: Mapping[str, DataType], usage: Usage | None = None
    ) -> None:
        self.listing, self.spec, self.expected, self.name = listing, spec, expected, str(spec)
        self.usage = usage or Usage()

    def read(self, files: Sequence[File] | None = None) -> Batch:
        """Return the rows of all files, or only of `files`."""
        with wrap_spark_errors(f"read {self.listing.location}", self.spec.where, READ_HINT):
            batch = read_files(self.listing, self.expected, self.usage, files)
            batch = replace(batch, verify=partial(self._require_unchanged, batch.files))
            return with_options(batch, self.listing, self.spec, self.expected)

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        selection, where, warnings = contract.selection, self.spec.where, []
        may_be_absent = (selection.empty_behavior or ("skip" if cursor.is_incremental else "fail")) == "skip"
        if not cursor.is_incremental and not selection.partition and not may_be_absent:
            return self.read()
        if selection.watermark_field or selection.by_version:
            warnings.append(warning("files need no watermark: each new file is read once", selection.where))
        files = self._list(self.listing)
        if selection.partition:
            files = _in_window(files, selection.partition, warnings)
        files, changed = cursor.unread(files)
        if contract.target.is_keyed:
            files = sorted(files + changed, key=lambda file: file.path)
        elif changed:
            message = (
                f"{list_paths([f.path for f in changed])}: changed after it was loaded, and not read again"
            )
            hint = (
                "Appending it again could double rows. Land new rows under a new name, or use --full-refresh."
            )
            warnings.append(warning(message, where, hint))
        if files:
            batch = self.read(files)
            return replace(batch, warnings=(*warnings, *batch.warnings))
        if not may_be_absent:
            message = f"there is no {'new ' if cursor.is_incremental else ''}file to read in {self.name}"
            raise MissingInput(message, where, "To allow that, set 'empty_behavior: skip'.")
        return NothingNew(tuple(warnings))

    def _list(self, listing: Listing) -> list[File]:
        with wrap_spark_errors(f"list {listing.location}", self.spec.where, READ_HINT):
            return listing.files()

    def _require_unchanged(self, files: Sequence[File]) -> None:
        present: dict[str, File] = {}
        with suppress(MissingInput):
            present = (
                {f.path: f for f in self._list(Listing.of(self.listing.spark, self.spec))} if files else {}
            )
        if file := next((file for file in files if present.get(file.path) != file), None):
            raise RunError(
                f"{file.path} {'changed' if file.path in present else 'was removed'} while it was being read",
                hint="Run again. Have writers finish a file under another name, then rename it.",
            )


def _in_window(files: Sequence[File], partition: Partition, warnings: list[Problem]) -> list[File]:
    """The files whose dated folder overlaps the days that `partition` asks for."""
    lookback = partition.lookback_days
    recent = datetime.date.min if lookback is None else now().date() - datetime.timedelta(days=lookback)
    first, last = partition.start or recent, partition.end or datetime.date.max
    days = {file: _folder_date(file.path, partition.format.strip("/")) for file in files}
    if strays := [file.path for file, day in days.items() if not day]:
        message = f"{list_paths(strays)}: not in a folder like {partition.format}, and not read"
        warnings.append(warning(message, partition.where, "Move it, or correct the format."))
    low, high = first.timetuple(), last.timetuple()
    return [file for file, day in days.items() if day and low[: len(day)] <= day <= high[: len(day)]]


def _folder_date(path: str, format: str) -> tuple[int, ...]:
    """Year, month and day, as far as `format` has them, of the last folders that fit it; else empty.

    Not strptime, which refuses a format that repeats a code.

    >>> _folder_date("in/2024/2024-03/a.csv", "%Y/%Y-%m")
    (2024, 3)
    """
    pattern = re.sub("%(.)", lambda code: r"(\d{4})" if code[1] == "Y" else r"(\d\d?)", re.escape(format))
    matches = list(re.finditer(f"/{pattern}/", path))
    parts = dict(zip(re.findall("%(.)", format), matches[-1].groups(), strict=True)) if matches else {}
    return tuple(int(parts[code]) for code in "Ymd" if code in parts)
