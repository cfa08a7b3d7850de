"""Read tables and files so that no line is lost."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler import hidden
from lakelogic_spark.datatypes import DataType
from lakelogic_spark.runtime.failures import SPARK_ERRORS, condition, explained
from lakelogic_spark.runtime.readers.source import File, MissingInput, Source
from lakelogic_spark.runtime.tables import Table
from lakelogic_spark.spec.inputs import Input
from lakelogic_spark.spec.read_options import FORMATS, read_options

__all__ = ["File", "MissingInput", "Source", "format_of", "list_files", "read"]


def list_files(spark: SparkSession, source: Input) -> list[File]:
    address = source.address.resolved(reading=True)
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", "true")
    if source.pattern:
        reader = reader.option("pathGlobFilter", source.pattern)
    try:
        rows = (
            reader.load(address.text).selectExpr("path", "length", "unix_millis(modificationTime)").collect()
        )
    except SPARK_ERRORS as error:
        if condition(error) == "PATH_NOT_FOUND":
            raise MissingInput(f"{address} does not exist", address.where) from error
        raise
    return sorted((File(*row) for row in rows), key=lambda file: file.path)


def format_of(spark: SparkSession, source: Input) -> str:
    address = source.address.resolved(reading=True)
    if address.is_table:
        return "table"
    if source.format:
        return FORMATS[source.format.lower()]
    if address.text.rpartition(".")[2] in FORMATS:
        return FORMATS[address.text.rpartition(".")[2]]
    if Table.at(spark, address).exists():
        return "delta"
    files = list_files(spark, source)
    return FORMATS.get(files[0].path.rpartition(".")[2], "csv") if files else "csv"


def read(
    spark: SparkSession,
    source: Input,
    *,
    expected: Mapping[str, DataType] = MappingProxyType({}),
    files: Sequence[File] | None = None,
) -> Source:
    address, format = source.address.resolved(reading=True), format_of(spark, source)
    options = read_options(source.options, source.format or format, address.where)
    nothing = F.lit(None).cast("string")
    with explained(f"read {address}", address.where):
        if format in ("table", "delta"):
            table = Table.at(spark, address)
            if not table.exists():
                raise MissingInput(f"{address} does not exist", address.where)
            version = table.version() if table.is_delta() else None
            frame = table.read(version).withColumn(hidden.FILE, nothing)
            return Source(frame, version is not None, format, {"format": format}, version=version)
        found = tuple(list_files(spark, source) if files is None else files)
        paths = [re.sub(r"([\\*?\[\]{}])", r"\\\1", file.path) for file in found]
        reader = spark.read.format(format).options(header="true", escape='"', mergeSchema="true")
        multiline = format == "csv" or bool(options.multiline)
        frame = reader.options(sep=options.delimiter or ",", multiLine=multiline).load(paths)
        frame = frame.withColumn(hidden.FILE, F.col("_metadata.file_path"))
        if format in ("csv", "json"):
            frame = frame.withColumns({hidden.RAW: nothing, hidden.CAUSE: nothing})
        detected: dict[str, object] = {"format": format, "files": len(found)}
        pinned = format in ("parquet", "orc")
        return Source(frame, pinned, format, detected, files=found, relist=lambda s: list_files(s, source))
