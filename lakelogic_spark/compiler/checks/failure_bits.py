"""Store failed checks in bitmask columns.

A column per check would be copied through every projection, and Spark would generate code for each copy.
"""

from collections.abc import Iterable
from typing import NamedTuple

from lakelogic_spark.compiler.casts.convert import Cast
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import in_own_method, interpreted
from lakelogic_spark.sql.quoting import all_of

_BITS_PER_COLUMN = 16
"""Few enough that the code for one bitmask's checks fits a method that the JVM compiles."""

_FEW_CHECKS = 8


class Bit(NamedTuple):
    """Where a row's failure of one check is recorded."""

    bitmask: int
    value: int


class FailureBits:
    """Packs the failures of a group's checks into bitmasks, one projection at a time.

    `narrow` says that Spark fuses those projections into one loop.
    """

    def __init__(self, *, narrow: bool) -> None:
        self.narrow = narrow
        self._terms: list[list[str]] = []
        self._once: set[int] = set()
        self._shortcuts: dict[int, list[str]] = {}
        self._taken, self._used = 0, _BITS_PER_COLUMN

    def check(self, passes: str, *, repeatable: bool) -> Bit:
        """Give a check its bit. `repeatable` says that writing `passes` twice changes nothing."""
        (bit,) = self._reserve(1)
        if not repeatable:
            self._once.add(bit.bitmask)
        self._terms[-1].append(f"IF({passes}, 0, {bit.value})")
        return bit

    def conversion(self, cast: Cast, fault: str, is_clean: str) -> list[Bit]:
        """A bit for each of `Conversion.checks`, given SQL for `Cast.fault`.

        `is_clean`, if not empty, is a quick test that this and many other conversions have no fault.
        """
        if cast.null_is_valid is None:
            return []
        bits = self._reserve(2 if cast.ambiguous else 1)
        self._shortcuts.setdefault(bits[0].bitmask, []).append(is_clean)
        self._terms[-1].append(f"shiftleft({fault}, {bits[0].value.bit_length() - 1})")
        return bits

    def take(self) -> dict[str, str]:
        """The bitmasks begun since the last call, as columns."""
        are_many = sum(map(len, self._terms)) > _FEW_CHECKS
        columns = {}
        for number in range(self._taken, len(self._terms)):
            sql = "\n    | ".join(self._terms[number])
            if all(shortcuts := self._shortcuts.get(number, [""])):
                sql = f"IF({all_of(dict.fromkeys(shortcuts))}, 0, {interpreted(sql)})"
            apart = self.narrow and are_many and number not in self._once
            columns[bitmask_column(number)] = in_own_method(sql) if apart else sql
        self._taken, self._used = len(self._terms), _BITS_PER_COLUMN
        return columns

    def _reserve(self, count: int) -> list[Bit]:
        if self._used + count > _BITS_PER_COLUMN:
            self._terms.append([])
            self._used = 0
        self._used += count
        return [Bit(len(self._terms) - 1, 1 << place) for place in range(self._used - count, self._used)]


def bitmask_column(number: int) -> str:
    return f"{hidden.PREFIX}failures_{number}"


def none_of(bits: Iterable[Bit]) -> str:
    """True for a row that passed all these checks."""
    masks: dict[int, int] = {}
    for bit in bits:
        masks[bit.bitmask] = masks.get(bit.bitmask, 0) | bit.value
    return all_of(f"{bitmask_column(bitmask)} & {mask} = 0" for bitmask, mask in masks.items())
