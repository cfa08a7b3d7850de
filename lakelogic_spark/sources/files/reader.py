"""Read listed files as one batch, by their format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.errors import warning
from lakelogic_spark.sources.base import Batch, Usage
from lakelogic_spark.sources.files import columns
from lakelogic_spark.sources.files.columnar.reader import ColumnarReader
from lakelogic_spark.sources.files.csv.reader import CsvReader
from lakelogic_spark.sources.files.json.reader import JsonReader
from lakelogic_spark.sources.files.lacking import Lacking
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.notes import ReadNotes
from lakelogic_spark.sources.files.sampling import Sampler
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.files import File
from lakelogic_spark.spark.session import setting
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import STRING, DataType, typed_nulls

_TEXT = ("csv", "json")
_TINY_FILES, _TINY_BYTES = 4, 1 << 20


def read_files(
    listing: Listing, expected: Mapping[str, DataType], usage: Usage, files: Sequence[File] | None
) -> Batch:
    format, where = listing.format, listing.location.where
    notes = ReadNotes(where)
    reader: CsvReader | JsonReader | ColumnarReader
    with background(listing.spark) as threads:
        unread = threads.start(listing.warnings) if listing.paths else None
        if format == "csv":
            reader = CsvReader(Sampler(listing, files), list(expected), notes, usage.header_names)
        elif format == "json":
            reader = JsonReader(Sampler(listing, files), expected, usage.stored, notes)
        else:
            reader = ColumnarReader(listing, files, expected, usage, notes)
        files, frames = reader.files, reader.frames()
        warnings = unread.result() if unread else listing.warnings()
    frame, partial = columns.united(frames or [_nothing(listing, expected)])
    if partial:
        message = f"only some files in {listing.location} have the columns {', '.join(partial[:20])}"
        warnings.append(warning(message, where, "They are NULL in the rows of the others."))
    lacking = {} if isinstance(reader, JsonReader) else Lacking(columns.data_columns(frame), reader.groups)
    paths = {file.path: listing.below(file.path) for file in files}
    frame = columns.with_partitions(frame, paths, expected, usage.stored, typed=format != "csv")
    detected = {"format": format, "files": len(files), **notes.detected()}
    batch = Batch(frame, format not in _TEXT, format, detected, (*warnings, *notes.warnings()), tuple(files))
    if _are_tiny(listing, files):
        batch = replace(batch, frame=frame.coalesce(1), is_tiny=True)
    return replace(batch, lacking=lacking, is_blank=not frames)


def _are_tiny(listing: Listing, files: Sequence[File]) -> bool:
    """Whether one task reads them sooner than Spark could share them out, and no split size was chosen."""
    is_little = 0 < len(files) <= _TINY_FILES and sum(file.size for file in files) <= _TINY_BYTES
    return is_little and not setting(listing.spark, "spark.sql.files.maxPartitionBytes")


def _nothing(listing: Listing, expected: Mapping[str, DataType]) -> DataFrame:
    """No rows, under the expected names."""
    is_text = listing.format in _TEXT
    kinds = {name: STRING if listing.format == "csv" else kind for name, kind in expected.items()}
    kinds |= dict.fromkeys(columns.TEXT_COLUMNS if is_text else [hidden.FILE], STRING)
    return listing.spark.range(0).selectExpr(*typed_nulls(kinds))
