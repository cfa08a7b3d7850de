"""Find where rows in Spark differ from a database's, and fetch only those."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.databases.extract import KEY_HASH, ROW_HASH, Extract
from lakelogic_spark.databases.sums import KEY_HASHES, BucketSums, Suspects, locate
from lakelogic_spark.spark.background import background
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import literal

A = TypeVar("A")
B = TypeVar("B")

Keep = Callable[[DataFrame], DataFrame]
"""Stores rows, so that using them does not read the database again."""

MAX_KEYS = 100_000
"""With more differing keys than this, or than half the rows, the whole table is fetched."""
_ROWS_WORTH_NARROWING = 5_000
_THEIRS = f"{hidden.PREFIX}their_"


@dataclass(frozen=True)
class Difference:
    """The sums of the `source` and of the rows `held`, and the rows that may explain their gap.

    The held rows are `agreed` or `stale`. With the `fetched` ones in place of the stale, they are the
    source's at one moment, and have this `fingerprint`. `fetched` and `stale` have `KEY_HASH`.
    `transferred` counts the rows that crossed.
    """

    source: BucketSums
    held: BucketSums
    agreed: DataFrame
    stale: DataFrame
    fetched: DataFrame
    fingerprint: int
    transferred: int = 0
    has_suspects: bool = False


def find_difference(
    extract: Extract,
    rows: DataFrame,
    names: Mapping[str, str],
    keep: Keep,
    *,
    source: BucketSums | None = None,
    sample: float = 0,
    fingerprints: bool = False,
    at_once: bool = True,
) -> Difference:
    """Compare `rows`, whose columns `names` gives, with the database, whose sums may be known as `source`.

    The `sample` of the keys is fetched in any case. `is_mended` needs the `fingerprints`.
    The database and Spark scan their sides `at_once`.
    """
    hashed, own_names = extract.with_hashes(rows, names), {name: name for name in names}

    def both(theirs: Callable[[], A], ours: Callable[[], B]) -> tuple[A, B]:
        with background(rows.sparkSession, 2 if at_once else 1) as pool:
            first, second = pool.start(theirs), pool.start(ours)
            return first.result(), second.result()

    def summed(side: DataFrame, names: Mapping[str, str]) -> tuple[DataFrame, BucketSums]:
        return side.drop(ROW_HASH), extract.sums_of(side, names if fingerprints else None)

    def replaced_by(fetched: DataFrame, sums: BucketSums, transferred: int) -> Difference:
        stale = hashed.drop(ROW_HASH)
        return Difference(sums, held, rows.limit(0), stale, fetched, sums.fingerprint, transferred, True)

    source, held = both(lambda: source or extract.sums(), lambda: summed(hashed, names)[1])
    suspects = _narrowed(extract, hashed, source, held)
    transferred = 0
    if suspects is not None:
        suspects = replace(suspects, below=math.ceil(sample * KEY_HASHES))
        if not suspects:
            ours, theirs = (
                side.withColumn(KEY_HASH, F.lit(0)) for side in (rows.limit(0), extract.no_rows())
            )
            return Difference(source, held, rows, ours, theirs, held.fingerprint)
        is_suspect = suspects.sql(KEY_HASH, "DIV")
        wanted = extract.rows(suspects, in_ranges=bool(extract.database.server.snapshot))
        (fetched, arrived), (stale, leaving) = both(
            lambda: summed(_fetch(extract, [wanted], keep), own_names),
            lambda: summed(keep(hashed.where(is_suspect)), names),
        )
        transferred = arrived.rows
        # Otherwise the table has changed since its sums were taken.
        if arrived - leaving == source - held:
            agreed = hashed.where(f"NOT {is_suspect}").drop(KEY_HASH, ROW_HASH)
            fingerprint = held.fingerprint - leaving.fingerprint + arrived.fingerprint
            return Difference(source, held, agreed, stale, fetched, fingerprint, transferred, True)
    elif extract.ranges.cuts:
        fetched, arrived = summed(_fetch(extract, extract.rounds(with_hashes=True), keep), own_names)
        transferred = arrived.rows
        if arrived == source:
            return replaced_by(fetched, arrived, transferred)
    # One statement sees one moment, and the hashes that it brings along are of that moment.
    fetched, arrived = summed(_fetch(extract, [extract.rows()], keep), own_names)
    return replaced_by(fetched, arrived, transferred + arrived.rows)


def is_mended(extract: Extract, rows: DataFrame, names: Mapping[str, str], found: Difference) -> bool:
    """Whether `rows` are the agreed and the fetched ones, and so have the source's sums.

    Spark has held both sides, so its own hash will do, which takes a fraction of a digest's time.
    """
    return extract.fingerprint_of(rows, names) == (found.source.rows, found.fingerprint)


def _narrowed(extract: Extract, hashed: DataFrame, source: BucketSums, held: BucketSums) -> Suspects | None:
    """None if most rows differ. Buckets with several differences are narrowed by the hashes of their rows."""
    suspects = locate(source - held, extract.buckets)
    if sum(map(source.rows_in, suspects.whole)) <= _ROWS_WORTH_NARROWING:
        return suspects
    limit = min(MAX_KEYS, source.rows // 2)
    if source.rows - held.rows > limit:
        return None
    whole = Suspects(suspects.count, suspects.whole)
    ours = hashed.where(whole.sql(KEY_HASH, "DIV")).selectExpr(KEY_HASH, ROW_HASH, "-1 AS copies")
    both = extract.hashes(whole).selectExpr("*", "1 AS copies").union(ours)
    unmatched = both.groupBy(KEY_HASH, ROW_HASH).agg(F.sum("copies").alias("surplus")).where("surplus != 0")
    keys = sorted(row[0] for row in unmatched.select(KEY_HASH).distinct().limit(limit + 1).collect())
    return None if len(keys) > limit else replace(suspects, whole=(), hashes=keys)


def _fetch(extract: Extract, rounds: list[DataFrame], keep: Keep) -> DataFrame:
    """Store rows that bring the database's hashes. One that Spark hashes otherwise was misread: it is odd."""

    def checked(rows: DataFrame) -> DataFrame:
        theirs = rows.withColumnsRenamed({name: _THEIRS + name for name in (KEY_HASH, ROW_HASH)})
        both = extract.with_hashes(theirs, {column.name: column.name for column in extract.columns})
        misread = f"CASE WHEN {ROW_HASH} != {_THEIRS}{ROW_HASH} THEN map({literal(hidden.MISREAD)}, '') END"
        flagged = both.withColumn(hidden.ODD, F.expr(f"coalesce({hidden.ODD}, {misread})"))
        return flagged.drop(KEY_HASH, ROW_HASH).withColumnsRenamed(
            {_THEIRS + n: n for n in (KEY_HASH, ROW_HASH)}
        )

    with extract.database.explained():
        fetched = reduce(lambda a, b: a.union(b), [keep(checked(rows)) for rows in rounds])
    extract.require_unchanged()
    return fetched
