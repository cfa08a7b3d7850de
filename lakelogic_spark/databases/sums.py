"""Sums of row hashes by bucket, and what two sides' sums say about where they differ.

A row has a key hash of 31 bits and a row hash of 60. The key hash gives its bucket, and its part: one of
4,096 slices of that bucket. A bucket's second sum is weighted by part, so where all its differences lie in
one part, the weighted sums differ by exactly that part's number times the plain ones.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

KEY_HASHES = 2**31
PARTS = 4096
PART_SIZE = KEY_HASHES // PARTS
_PRIME, _MULTIPLIER = 2**31 - 1, 1_327_217_885
_MIN_BUCKETS, _MAX_BUCKETS, _ROWS_PER_BUCKET = 4096, 65_536, 1_000
_EMPTY = (0, 0, 0)


def bucket_count(rows: int, reported: int) -> int:
    """A multiple of the buckets that are `reported`, so that each lies in one of those."""
    return reported * -(-min(max(rows // _ROWS_PER_BUCKET, _MIN_BUCKETS), _MAX_BUCKETS) // reported)


def integer_key_hash(key: str) -> str:
    """In SQL that every system reads alike. It saves a digest, which costs as much as the row's."""
    return f"coalesce(abs({key} % {_PRIME}) * {_MULTIPLIER} % {_PRIME}, 0)"


@dataclass(frozen=True)
class BucketSums:
    """For each bucket that has rows: their count, the sum of their hashes, and the weighted sum.

    Only a database can tell that none of its rows `may_be_odd`. Only Spark can take their `fingerprint`:
    the sum of its own quick hash of each.
    """

    buckets: Mapping[int, tuple[int, int, int]]
    may_be_odd: bool = field(default=True, compare=False)
    fingerprint: int = field(default=0, compare=False)

    @property
    def rows(self) -> int:
        return sum(sums[0] for sums in self.buckets.values())

    @property
    def checksum(self) -> str:
        """Depends on the rows alone: not on their order, the key or the number of buckets."""
        return f"{self.rows}:{sum(sums[1] for sums in self.buckets.values()):x}"

    def rows_by(self, count: int) -> list[int]:
        """The rows in each of `count` coarser buckets."""
        totals = [0] * count
        for number, sums in self.buckets.items():
            totals[number % count] += sums[0]
        return totals

    def rows_in(self, bucket: int) -> int:
        return self.buckets.get(bucket, _EMPTY)[0]

    def __sub__(self, other: BucketSums) -> BucketSums:
        gaps = {}
        for number in self.buckets.keys() | other.buckets.keys():
            (a, b, c), (x, y, z) = self.buckets.get(number, _EMPTY), other.buckets.get(number, _EMPTY)
            if (a, b, c) != (x, y, z):
                gaps[number] = (a - x, b - y, c - z)
        return BucketSums(gaps)


@dataclass(frozen=True)
class Suspects:
    """Rows by key hash: `whole` buckets of `count`, `slices` of them, `hashes`, and all `below` one."""

    count: int
    whole: Sequence[int] = ()
    slices: Sequence[int] = ()
    hashes: Sequence[int] = ()
    below: int = 0

    def __bool__(self) -> bool:
        return bool(self.whole or self.slices or self.hashes or self.below)

    def sql(self, key_hash: str, divide: str) -> str:
        bucket = f"({key_hash}) % {self.count}"
        part = f"({key_hash}) {divide} {PART_SIZE}"
        listed = (
            (bucket, self.whole),
            (f"{bucket} * {PARTS} + {part}", self.slices),
            (key_hash, self.hashes),
        )
        terms = [f"({value}) IN ({', '.join(map(str, numbers))})" for value, numbers in listed if numbers]
        return (
            f"({' OR '.join([*terms, *([f'({key_hash}) < {self.below}'] if self.below else [])]) or 'FALSE'})"
        )


def locate(gaps: BucketSums, count: int) -> Suspects:
    """Where the rows lie that explain the `gaps` between two sides' sums.

    >>> locate(BucketSums({0: (1, 6, 42), 1: (0, 6, 43)}), 2)
    Suspects(count=2, whole=[1], slices=[7], hashes=(), below=0)
    """
    whole, slices = [], []
    for number, (_, plain, weighted) in sorted(gaps.buckets.items()):
        if plain and not weighted % plain and 0 <= weighted // plain < PARTS:
            slices.append(number * PARTS + weighted // plain)
        else:
            whole.append(number)
    return Suspects(count, whole, slices)
