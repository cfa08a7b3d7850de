"""The first scan: sums of row hashes per bucket of the key's hash, and what they say about the second.

Beside the plain sums, each bucket has sums weighted by the row's part, one of 4,096 finer slices. Where
all of a bucket's differences lie in one part, the weighted sums differ by exactly that part's number
times the plain ones. So a few thousand sums narrow the second scan to one of 16 million slices.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_FINE_BUCKETS = 4096
_PARTS = 4096
_PART = "shiftrightunsigned(key_hash, 52)"
_HALVES = ("shiftright(row_hash, 32)", "shiftright(shiftleft(row_hash, 32), 32)")

# try_sum gives NULL where sum would raise or wrap; such a bucket is then compared row by row.
SUMS = (
    "count(1)",
    *(f"try_sum({half})" for half in _HALVES),
    *(f"try_sum({half} * {_PART})" for half in _HALVES),
)
Sums = Sequence[int | None]
"""One bucket's `SUMS` on one side."""
_EMPTY = (0, 0, 0, 0, 0)


def fine_count(buckets: int) -> int:
    """How many buckets are kept inside: a multiple of those reported, so that each lies in one."""
    return buckets * math.ceil(_FINE_BUCKETS / buckets)


def fine_bucket(count: int) -> str:
    return f"CAST(pmod(key_hash, {count}) AS INT)"


def in_sample(fraction: float) -> str:
    """True for that fraction of all keys, by bits of the hash that say nothing of bucket or part."""
    return f"(shiftrightunsigned(key_hash, 20) & 4294967295) < {math.ceil(fraction * 2**32)}"


@dataclass(frozen=True)
class BucketComparison:
    """What the first scan found, by fine bucket.

    `parts` and `whole` say where the differences are: in one part of a bucket, or anywhere in it.
    `differing` leaves out the buckets whose sums overflowed and whose counts agree.
    """

    source_rows: Sequence[int]
    target_rows: Sequence[int]
    differing: frozenset[int]
    parts: Mapping[int, int]
    whole: Sequence[int]

    @property
    def is_skewed(self) -> bool:
        """Whether a bucket is fuller than chance allows, which takes a key that is repeated."""
        means = ((rows, sum(rows) / len(rows)) for rows in (self.source_rows, self.target_rows))
        return any(max(rows) > mean + 8 * math.sqrt(mean) + 50 for rows, mean in means)

    @property
    def mostly_differs(self) -> bool:
        return len(self.whole) > len(self.source_rows) / 2

    def suspects(self) -> list[str]:
        """Conditions of which every differing row meets one."""
        bucket = fine_bucket(len(self.source_rows))
        slices = [number * _PARTS + part for number, part in self.parts.items()]
        listed = ((bucket, self.whole), (f"{bucket} * {_PARTS} + CAST({_PART} AS INT)", slices))
        return [f"{value} IN ({', '.join(map(str, numbers))})" for value, numbers in listed if numbers]


def compare_sums(source: Mapping[int, Sums], target: Mapping[int, Sums], count: int) -> BucketComparison:
    """Compare both sides' sums.

    >>> found = compare_sums({0: (2, 10, 20, 70, 140)}, {0: (1, 4, 5, 28, 35), 1: (2, 3, 3, 4, 9)}, 3)
    >>> found.parts, found.whole
    ({0: 7}, [1])
    """
    differing, parts, whole = set(), {}, []
    for number in range(count):
        left, right = source.get(number, _EMPTY), target.get(number, _EMPTY)
        gaps = [None if a is None or b is None else a - b for a, b in zip(left, right, strict=True)]
        if any(gaps):
            differing.add(number)
        elif None not in gaps[:3]:
            continue
        _, high, low, weighted_high, weighted_low = gaps
        if high and low and weighted_high is not None:
            part = weighted_high // high
            if 0 <= part < _PARTS and (weighted_high, weighted_low) == (part * high, part * low):
                parts[number] = part
                continue
        whole.append(number)
    rows = [[side.get(number, _EMPTY)[0] or 0 for number in range(count)] for side in (source, target)]
    return BucketComparison(rows[0], rows[1], frozenset(differing), parts, whole)
