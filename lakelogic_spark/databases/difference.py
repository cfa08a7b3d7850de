"""Find where rows in Spark differ from a database's, and fetch only those."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.databases.extract import KEY_HASH, ROW_HASH, Extract
from lakelogic_spark.databases.sums import KEY_HASHES, BucketSums, Suspects, locate
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hashing import hash_of
from lakelogic_spark.sql.quoting import literal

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
    source's at one moment. `fetched` and `stale` have `KEY_HASH`. `transferred` counts the rows that crossed.
    """

    source: BucketSums
    held: BucketSums
    agreed: DataFrame
    stale: DataFrame
    fetched: DataFrame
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
) -> Difference:
    """Compare `rows`, whose columns `names` gives, with the database, whose sums may be known as `source`.

    The `sample` of the keys is fetched in any case.
    """
    hashed = extract.with_hashes(rows, names)
    source = extract.sums() if source is None else source
    held = extract.sums_of(hashed)
    suspects = _narrowed(extract, hashed, source, held)
    transferred = 0
    if suspects is not None:
        suspects = replace(suspects, below=math.ceil(sample * KEY_HASHES))
        if not suspects:
            nothing = extract.no_rows().withColumn(KEY_HASH, F.lit(0))
            return Difference(source, held, rows, rows.limit(0).withColumn(KEY_HASH, F.lit(0)), nothing)
        is_suspect = suspects.sql(KEY_HASH, "DIV")
        fetched = _fetch(
            extract, [extract.rows(suspects, in_ranges=bool(extract.database.server.snapshot))], keep
        )
        stale = keep(hashed.where(is_suspect))
        arrived = extract.sums_of(fetched)
        transferred = arrived.rows
        # Otherwise the table has changed since its sums were taken.
        if arrived - extract.sums_of(stale) == source - held:
            agreed = hashed.where(f"NOT {is_suspect}").drop(KEY_HASH, ROW_HASH)
            return Difference(
                source, held, agreed, stale.drop(ROW_HASH), fetched.drop(ROW_HASH), transferred, True
            )
    elif extract.ranges.cuts:
        fetched = _fetch(extract, extract.rounds(with_hashes=True), keep)
        arrived = extract.sums_of(fetched)
        transferred = arrived.rows
        if arrived == source:
            return Difference(
                source, held, rows.limit(0), hashed.drop(ROW_HASH), fetched.drop(ROW_HASH), transferred, True
            )
    # One statement sees one moment, and the hashes that it brings along are of that moment.
    fetched = _fetch(extract, [extract.rows()], keep)
    source = extract.sums_of(fetched)
    return Difference(
        source,
        held,
        rows.limit(0),
        hashed.drop(ROW_HASH),
        fetched.drop(ROW_HASH),
        transferred + source.rows,
        True,
    )


def is_mended(extract: Extract, rows: DataFrame, names: Mapping[str, str], found: Difference) -> bool:
    """Whether `rows` are the agreed and the fetched ones, and so have the source's sums.

    Spark holds both sides, so its own hash will do, which takes a fraction of a digest's time.
    """
    theirs = {column.name: column.codec.kind for column in extract.hashed}
    ours = {names[name]: kind for name, kind in theirs.items()}
    sides = ((rows, ours, 1), (found.agreed, ours, -1), (found.fetched, theirs, -1))
    signed = (side.selectExpr(f"{hash_of(kinds)} AS h", f"{sign} AS copies") for side, kinds, sign in sides)
    totals = ("sum(copies)", "try_sum(copies * shiftright(h, 32))", f"try_sum(copies * (h & {2**32 - 1}))")
    return tuple(reduce(lambda a, b: a.union(b), signed).selectExpr(*totals).collect()[0]) == (0, 0, 0)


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
