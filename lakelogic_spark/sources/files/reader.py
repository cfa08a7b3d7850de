"""Read listed files as one batch, by their format."""

import functools
from collections.abc import Callable, Mapping, Sequence

from pyspark.sql import DataFrame

from lakelogic_spark.errors import RunError, warning
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files import columns
from lakelogic_spark.sources.files.csv.reader import CsvReader
from lakelogic_spark.sources.files.json.reader import JsonReader
from lakelogic_spark.sources.files.lacking import FileGroups, Lacking
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.notes import ReadNotes
from lakelogic_spark.sources.files.sampling import Sampler, path_column
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.errors import SPARK_ERRORS, condition, summary
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import STRING, DataType, typed_nulls

_TEXT = ("csv", "json")


def read_files(listing: Listing, expected: Mapping[str, DataType], files: Sequence[File] | None) -> Batch:
    format, where = listing.format, listing.location.where
    notes = ReadNotes(where)
    groups: Callable[[], FileGroups] = list
    with background(listing.spark) as threads:
        unread = threads.start(listing.warnings) if listing.paths else None
        if format in _TEXT:
            sampler = Sampler(listing, files)
            files = sampler.files
            if format == "csv":
                reader = CsvReader(sampler, list(expected), notes)
                frames, groups = reader.frames(), lambda: reader.groups
            else:
                frames = JsonReader(sampler, expected, notes).frames()
        else:
            files = listing.files() if files is None else files
            frames = [_columnar(listing, files)] if files else []
            groups = functools.partial(_names, listing, files)
        warnings = unread.result() if unread else listing.warnings()
    frame, partial = columns.united(frames or [_nothing(listing, expected)])
    if partial:
        message = f"only some files in {listing.location} have the columns {', '.join(partial[:20])}"
        warnings.append(warning(message, where, "They are NULL in the rows of the others."))
    lacking = Lacking(columns.data_columns(frame), groups)
    paths = {file.path: listing.below(file.path) for file in files}
    frame = columns.with_partitions(frame, paths, expected, typed=format != "csv")
    detected = {"format": format, "files": len(files), **notes.detected()}
    warnings += notes.warnings()
    return Batch(frame, format not in _TEXT, format, detected, tuple(warnings), tuple(files), lacking=lacking)


def _columnar(listing: Listing, files: Sequence[File]) -> DataFrame:
    try:
        frame = listing.load(listing.reader(listing.format).option("mergeSchema", "true"), files)
        names = frame.columns
    except SPARK_ERRORS as error:
        if "MERGE" not in condition(error):
            raise
        message = f"the files in {listing.location} disagree on the type of a column: {summary(error)}"
        hint = "Load each kind of file by itself, choosing it with pattern."
        raise RunError(message, listing.location.where, hint) from error
    metadata = "_metadata"
    while metadata in map(str.lower, names):
        metadata = f"_{metadata}"
    return frame.selectExpr("*", path_column(files, metadata))


def _nothing(listing: Listing, expected: Mapping[str, DataType]) -> DataFrame:
    """No rows, under the expected names."""
    is_text = listing.format in _TEXT
    kinds = {name: STRING if listing.format == "csv" else kind for name, kind in expected.items()}
    kinds |= dict.fromkeys(columns.TEXT_COLUMNS if is_text else [hidden.FILE], STRING)
    return listing.spark.range(0).selectExpr(*typed_nulls(kinds))


def _names(listing: Listing, files: Sequence[File]) -> FileGroups:
    return [([f], listing.load(listing.reader(listing.format), [f]).columns) for f in files if files[1:]]
