"""Files as a source: all of them, those in some dated folders, or only the new ones."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import RunError, SpecError, warning
from lakelogic_spark.sources.base import Batch, MissingInput, NothingNew, Source, Usage
from lakelogic_spark.sources.files.columns import with_options
from lakelogic_spark.sources.files.increment import Increment
from lakelogic_spark.sources.files.listing import READ_HINT, Listing
from lakelogic_spark.sources.files.reader import read_files
from lakelogic_spark.sources.files.revisit import files_given
from lakelogic_spark.sources.files.window import in_window
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.files import File
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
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
        selection, warnings = contract.selection, []
        if selection.window:
            hint = (
                "Use source.partition for dated folders, or 'load_mode: incremental' to read each file once."
            )
            raise SpecError(
                "a window needs a table, a query or a database, not files", selection.window.where, hint
            )
        may_be_absent = (selection.empty_behavior or ("skip" if cursor.is_incremental else "fail")) == "skip"
        if not cursor.is_incremental and not selection.partition and not may_be_absent:
            return self.read()
        if cursor.is_incremental and selection.deletes == "apply":
            message = f"{self.name} is not a Delta table, so its deletes cannot be seen"
            hint = "Use change records with source.cdc_op_field, or a full load with snapshot_reconcile."
            raise SpecError(message, selection.where, hint)
        if selection.watermark_field or selection.by_version:
            warnings.append(warning("files need no watermark: each new file is read once", selection.where))
        files = recent = self._list(self.listing, partial(_loaded_from, cursor))
        if partition := selection.partition:
            files = in_window(files, replace(partition, lookback_days=None), warnings)
            recent = in_window(files, partition, [])
        found: Batch | NothingNew = NothingNew()
        if cursor.is_incremental:
            with wrap_spark_errors(f"find the new files of {self.name}", self.spec.where, READ_HINT):
                increment = Increment(
                    self.listing, self.name, contract, cursor, self.read, files, set(recent)
                )
                found = increment.backfill() if selection.backfill else increment.batch()
        elif files := files if selection.backfill else recent:
            found = self.read(files)
        if isinstance(found, NothingNew) and not may_be_absent:
            message = f"there is no {'new ' if cursor.is_incremental else ''}file to read in {self.name}"
            raise MissingInput(message, self.spec.where, "To allow that, set 'empty_behavior: skip'.")
        return replace(found, warnings=(*warnings, *found.warnings))

    def _list(self, listing: Listing, known: Callable[[Listing], Sequence[File]]) -> list[File]:
        with wrap_spark_errors(f"list {listing.location}", self.spec.where, READ_HINT):
            return files_given(listing, known(listing)) if listing.saves_requests else listing.files()

    def _require_unchanged(self, files: Sequence[File]) -> None:
        present: dict[str, File] = {}
        with suppress(MissingInput):
            present = {f.path: f for f in self._list(replace(self.listing), lambda _: files)} if files else {}
        if file := next((file for file in files if not _is_same(file, present.get(file.path))), None):
            raise RunError(
                f"{file.path} {'changed' if file.path in present else 'was removed'} while it was being read",
                hint="Run again. Have writers finish a file under another name, then rename it.",
            )


def _is_same(listed: File, asked: File | None) -> bool:
    """See `MODIFIED`."""
    return asked in (listed, replace(listed, modified=listed.modified // 1000 * 1000))


def _loaded_from(cursor: Cursor, listing: Listing) -> list[File]:
    loaded = cursor.loaded([File(path, 0, 0) for path in listing.paths])
    return [File(old.path, old.size, old.modified) for old in loaded]
