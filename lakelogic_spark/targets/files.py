"""Refuse to empty a folder that holds a run's input, or anything that Spark did not write."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from pyspark.sql import SparkSession

from lakelogic_spark.errors import SpecError
from lakelogic_spark.sources.files.listing import escape_glob
from lakelogic_spark.spark.errors import SPARK_ERRORS, condition
from lakelogic_spark.spec.location import Location

_PART_FILE = re.compile(r"([^/]+=[^/]*/)*part-\d{5}[^/]*")
_SIDE_FILES = (
    "_SUCCESS", "._SUCCESS", ".part-", "_temporary", ".spark-staging-", "_committed", "_started", "_metadata",
    "_common_metadata", ".DS_Store",
)  # fmt: skip
"""How the hidden names start that Spark's writers, and the Finder, leave beside the data."""


def require_disposable(spark: SparkSession, folder: Location, inputs: Iterable[str]) -> None:
    """`inputs` are the URIs of the files that the run reads."""
    stored = _list(spark, escape_glob(folder.text))
    if stored is None:
        return
    found = {Location(uri).identity: uri for uri in stored}
    if read := sorted(found.keys() & {Location(uri).identity for uri in inputs}):
        message = f"the target {folder} holds the contract's own input, {found[read[0]]}"
        raise SpecError(message, folder.where, "Overwriting would delete it. Write to another place.")
    root = re.sub(r"^[\w+.-]+:(//[^/]*)?", "", folder.text).rstrip("/") + "/"
    names = [uri.partition(root)[2] or uri for uri in stored]
    foreign = next((name for name in names if not _PART_FILE.fullmatch(name)), None)
    partitions = re.findall(r"(?:^|/)(_\w*)[^/]*=", "/".join(names))
    hidden = "{" + ",".join(_starting_otherwise({*_SIDE_FILES, *partitions})) + "}"
    depths = ("*=*/" * depth + hidden for depth in range(2 + max((n.count("/") for n in names), default=0)))
    # Spark lists no name that starts with '_' or '.', but it does say whether a glob matches one.
    if foreign or _list(spark, f"{escape_glob(folder.text.rstrip('/'))}/{{{','.join(depths)}}}") is not None:
        raise SpecError(
            f"the target {folder} holds a file that Spark did not write: "
            + (foreign or "one whose name starts with '_' or '.'"),
            folder.where,
            "Overwriting would delete it. Move it, or give the target a folder of its own.",
        )


def _list(spark: SparkSession, pattern: str) -> list[str] | None:
    try:
        files = spark.read.format("binaryFile").option("recursiveFileLookup", "true").load(pattern)
        return sorted(map(unquote, files.inputFiles()))
    except SPARK_ERRORS as error:
        if condition(error) == "PATH_NOT_FOUND":
            return None
        raise


def _starting_otherwise(starts: set[str]) -> Iterator[str]:
    """Globs for the names that share a first letter with one of `starts`, and begin with none of them.

    >>> list(_starting_otherwise({"_ab", "_c"}))
    ['_[!ac]*', '_a[!b]*']
    """
    for stem in sorted({start[:length] for start in starts for length in range(1, len(start))}):
        following = {start[len(stem) :][:1] for start in starts if start.startswith(stem)}
        if not stem.startswith(tuple(starts)):
            yield f"{stem}[!{''.join(sorted(following, key=lambda letter: (letter != '-', letter)))}]*"
