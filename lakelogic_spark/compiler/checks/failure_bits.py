"""A row's failed checks, as the bits of a few integers: its words.

A column per check would be copied through every projection, and Spark would generate code for each copy.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import in_own_method
from lakelogic_spark.sql.quoting import all_of

_WORD_BITS = 16
"""Few enough that the code for one word's checks fits a method that the JVM compiles."""

_FEW_CHECKS = 8


class Bit(NamedTuple):
    """Where a row's failure of one check is recorded."""

    word: int
    value: int


class Words:
    """Packs the failures of a gate's checks into words, one projection at a time.

    `narrow` says that Spark fuses those projections into one loop.
    """

    def __init__(self, *, narrow: bool) -> None:
        self.narrow = narrow
        self._terms: list[list[str]] = []
        self._once: set[int] = set()
        self._taken, self._used = 0, _WORD_BITS

    def check(self, passes: str, *, repeatable: bool) -> Bit:
        """`repeatable` says that writing `passes` twice changes nothing."""
        (bit,) = self._reserve(1)
        if not repeatable:
            self._once.add(bit.word)
        self._terms[-1].append(f"IF({passes}, 0, {bit.value})")
        return bit

    def conversion(self, cast: Cast, converted: str) -> list[Bit]:
        """A bit for each of `Conversion.checks`."""
        if cast.excused is None:
            return []
        bits = self._reserve(2 if cast.doubt else 1)
        failure = f"IF({cast.doubt}, {bits[1].value}, {bits[0].value})" if cast.doubt else bits[0].value
        self._terms[-1].append(f"IF({converted} IS NOT NULL, 0, IF({cast.excused}, 0, {failure}))")
        return bits

    def take(self) -> dict[str, str]:
        """The words begun since the last call, as columns."""
        are_many = sum(map(len, self._terms)) > _FEW_CHECKS
        columns = {}
        for number in range(self._taken, len(self._terms)):
            sql = "\n    | ".join(self._terms[number])
            apart = self.narrow and are_many and number not in self._once
            columns[word_column(number)] = in_own_method(sql) if apart else sql
        self._taken, self._used = len(self._terms), _WORD_BITS
        return columns

    def _reserve(self, count: int) -> list[Bit]:
        if self._used + count > _WORD_BITS:
            self._terms.append([])
            self._used = 0
        self._used += count
        return [Bit(len(self._terms) - 1, 1 << place) for place in range(self._used - count, self._used)]


def word_column(number: int) -> str:
    return f"{hidden.PREFIX}failures_{number}"


def none_of(bits: Iterable[Bit]) -> str:
    """True for a row that passed all these checks."""
    masks: dict[int, int] = {}
    for bit in bits:
        masks[bit.word] = masks.get(bit.word, 0) | bit.value
    return all_of(f"{word_column(word)} & {mask} = 0" for word, mask in masks.items())
