"""Read tables and files as people really save them, and lose no line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import RunError, SpecError, warning
from lakelogic_spark.sources.base import Batch, File, MissingInput, ReadNotes
from lakelogic_spark.sources.files import columns
from lakelogic_spark.sources.files.csv.reader import CsvReader
from lakelogic_spark.sources.files.json.reader import JsonReader
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.sampling import Sampler, path_column
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.errors import SPARK_ERRORS, condition, summary, wrap_spark_errors
from lakelogic_spark.spec.read_options import check_options, read_options
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import STRING, DataType

__all__ = ["File", "MissingInput", "Batch", "format_of", "list_files", "read"]

_TABLES = ("table", "delta")
_TEXT = ("csv", "json")


def _listing(spark: SparkSession, source: SourceSpec) -> Listing:
    address = source.location.resolved(reading=True)
    if problems := check_options(source.options, source.format, lambda key: address.where):
        raise SpecError(problems)
    if source.format and source.format.lower() == "table" and not address.is_table:
        address = replace(source.location, text=f"table:{source.location.text}").resolved()
    options = read_options(source.options, source.format, address.where)
    return Listing(spark, address, source.format, replace(options, pattern=source.pattern or options.pattern))


def format_of(spark: SparkSession, source: SourceSpec) -> str:
    """One of table, delta, csv, json, parquet and orc."""
    listing = _listing(spark, source)
    with wrap_spark_errors(f"list {listing.location}", listing.location.where):
        return listing.format


def list_files(spark: SparkSession, source: SourceSpec) -> list[File]:
    """The files that `read` would read, by path; none for a table."""
    listing = _listing(spark, source)
    with wrap_spark_errors(f"list {listing.location}", listing.location.where):
        return [] if listing.format in _TABLES else listing.files()


def read(
    spark: SparkSession,
    source: SourceSpec,
    *,
    expected: Mapping[str, DataType] = MappingProxyType({}),
    files: Sequence[File] | None = None,
) -> Batch:
    """Read a source, or only `files` of it.

    `expected` names the columns that the caller looks for. They help to find the header, and stand in
    where there is none; they never bind by position and never drop a column.
    """
    listing = _listing(spark, source)
    where = listing.location.where
    with wrap_spark_errors(f"read {listing.location}", where):
        if problems := check_options(source.options, listing.format, lambda key: where):
            raise SpecError(problems)
        if listing.format in _TABLES:
            found = _read_table(listing)
        else:
            found = _read_files(listing, expected, files)
            found = replace(found, relist=lambda session: list_files(session, source))
        frame = found.frame
        names = frame.columns[: -3 if listing.format in _TEXT else -1]
        if reserved := [name for name in names if hidden.is_hidden(name.lower())]:
            raise RunError(f"{listing.location} has a column with the reserved name '{reserved[0]}'", where)
        if source.flatten_nested and (found.files or listing.format in _TABLES):
            frame = columns.flattened(frame, source.flatten_nested, expected, where)
        return replace(found, frame=columns.without_null_values(frame, listing.options.null_values))


def shaped(rows: DataFrame, source: SourceSpec) -> DataFrame:
    """Some rows of a table, with `hidden.FILE`, as `read` would give them."""
    where = source.location.where
    if source.flatten_nested:
        rows = columns.flattened(rows, source.flatten_nested, {}, where)
    return columns.without_null_values(rows, read_options(source.options, "delta", where).null_values)


def _read_table(listing: Listing) -> Batch:
    table, where = Table.at(listing.spark, listing.location), listing.location.where
    if listing.options.pattern or listing.options.engine_options:
        raise SpecError(f"pattern and engine_options are for files, and {table} is a table", where)
    if not table.exists():
        kind = "does not exist" if listing.location.is_table else "holds no Delta table"
        raise MissingInput(f"{table} {kind}", where, "Check its name.")
    version = listing.options.version
    if version is None and (table.path or table.is_delta()):
        version = table.version()
    frame = table.read(version).selectExpr("*", f"CAST(NULL AS STRING) AS {hidden.FILE}")
    detected: dict[str, object] = {"format": listing.format} | (
        {} if version is None else {"version": version}
    )
    return Batch(frame, version is not None, listing.format, detected, version=version)


def _read_files(listing: Listing, expected: Mapping[str, DataType], files: Sequence[File] | None) -> Batch:
    format, where = listing.format, listing.location.where
    notes = ReadNotes(where)
    with background(listing.spark) as threads:
        unread = threads.start(listing.warnings) if listing.paths else None
        if format in _TEXT:
            sampler = Sampler(listing, files)
            files = sampler.files
            if format == "csv":
                frames = CsvReader(sampler, list(expected), notes).frames()
            else:
                frames = JsonReader(sampler, expected, notes).frames()
        else:
            files = listing.files() if files is None else files
            frames = [_columnar(listing, files)] if files else []
        warnings = unread.result() if unread else listing.warnings()
    frame, partial = columns.united(frames or [_nothing(listing, expected)])
    if partial:
        message = f"only some files in {listing.location} have the columns {', '.join(partial[:20])}"
        warnings.append(warning(message, where, "They are NULL in the rows of the others."))
    paths = {file.path: listing.below(file.path) for file in files}
    frame = columns.with_partitions(frame, paths, expected, typed=format != "csv")
    detected = {"format": format, "files": len(files), **notes.detected()}
    return Batch(frame, format not in _TEXT, format, detected, (*warnings, *notes.warnings()), tuple(files))


def _columnar(listing: Listing, files: Sequence[File]) -> DataFrame:
    try:
        frame = listing.load(listing.reader(listing.format).option("mergeSchema", "true"), files)
        names = frame.columns
    except SPARK_ERRORS as error:
        if "MERGE" not in condition(error):
            raise
        raise RunError(
            f"the files in {listing.location} disagree on the type of a column: {summary(error)}",
            listing.location.where,
            "Load each kind of file by itself, choosing it with pattern.",
        ) from error
    metadata = "_metadata"
    while metadata in map(str.lower, names):
        metadata = f"_{metadata}"
    return frame.selectExpr("*", path_column(files, metadata))


def _nothing(listing: Listing, expected: Mapping[str, DataType]) -> DataFrame:
    """No rows, under the expected names."""
    is_text = listing.format in _TEXT
    kinds = {name: STRING if listing.format == "csv" else kind for name, kind in expected.items()}
    kinds |= dict.fromkeys(columns.TEXT_COLUMNS if is_text else [hidden.FILE], STRING)
    nulls = [f"CAST(NULL AS {kind.sql}) AS {identifier(name)}" for name, kind in kinds.items()]
    return listing.spark.range(0).selectExpr(*nulls)
