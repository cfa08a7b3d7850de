"""Files as Spark lists them. Only Spark looks at the storage."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import DataFrame, DataFrameReader, SparkSession

from lakelogic_spark.spark.errors import SPARK_ERRORS, condition


@dataclass(frozen=True)
class File:
    """A file as Spark lists it: its URI (not percent-encoded), its bytes, and epoch milliseconds."""

    path: str
    size: int
    modified: int


COMPRESSIONS = ("gz", "bz2", "deflate", "zst", "lz4", "snappy")
GLOB = re.compile(r"[\\*?\[\]{}]")


def escape_glob(path: str) -> str:
    """A path that Spark will not take for a glob."""
    return GLOB.sub(r"\\\g<0>", path)


def fixed_part(path: str) -> str:
    """The path, or of a glob the last folder before a wildcard."""
    return GLOB.split(path)[0].rpartition("/")[0] if GLOB.search(path) else path


def list_uris(reader: DataFrameReader, pattern: str) -> tuple[DataFrame, list[str]] | None:
    """Load a path or glob, and list its files as `File.path` spells them. None if nothing matches.

    Spark lists no name that starts with '_' or '.', but such a name does count as a match.
    """
    try:
        frame = reader.load(pattern)
        return frame, sorted(re.sub(r"^([\w+.-]+:)///", r"\1/", unquote(uri)) for uri in frame.inputFiles())
    except SPARK_ERRORS as error:
        if condition(error) == "PATH_NOT_FOUND":
            return None
        raise


def any_files(spark: SparkSession) -> DataFrameReader:
    return spark.read.format("binaryFile").option("recursiveFileLookup", "true")
