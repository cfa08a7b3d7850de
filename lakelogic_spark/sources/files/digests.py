"""Digests of files' content, computed on the executors."""

from collections.abc import Sequence

from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.sampling import path_column
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import literal

WHOLE = 64 << 20
"""A larger file is not held in memory: its digest is the sum of its lines', in any order."""


def digests(listing: Listing, files: Sequence[File]) -> dict[str, str]:
    """Each file's digest, by its path."""
    found: dict[str, str] = {}
    if small := [file for file in files if file.size <= WHOLE]:
        rows = listing.load(listing.reader("binaryFile"), small).selectExpr("path", "hex(xxhash64(content))")
        found |= dict(map(tuple, rows.collect()))
    if large := [file for file in files if file.size > WHOLE]:
        lines = listing.load(listing.spark.read.format("text").option("lineSep", "\n"), large)
        hashed = lines.selectExpr(path_column(large), "CAST(xxhash64(value) AS DECIMAL(20, 0)) AS line")
        found |= {path: f"lines {total}" for path, total in hashed.groupBy(hidden.FILE).sum("line").collect()}
    return found


def start_digests(listing: Listing, lengths: dict[File, int]) -> dict[str, str]:
    """The digest of each file's first bytes, where the file is small enough to take one."""
    small = {file: length for file, length in lengths.items() if file.size <= WHOLE}
    if not small:
        return {}
    cases = " ".join(f"WHEN {literal(file.path)} THEN {length}" for file, length in small.items())
    start = f"hex(xxhash64(substring(content, 1, CASE path {cases} END)))"
    return dict(
        map(tuple, listing.load(listing.reader("binaryFile"), small).selectExpr("path", start).collect())
    )
