"""How two tables are to be compared: the `validation` block, or the arguments of `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from lakelogic_spark.errors import FilePosition, SpecError, suggest

MAX_BUCKETS = 65_536
PRESETS: dict[str, dict[str, Any]] = {
    "small": {"buckets": 16, "sample": 0.05},
    "medium": {"buckets": 64, "sample": 0.02},
    "large": {"buckets": 128, "sample": 0.01},
}
TEXT_RULES = ("trim", "ignore_case", "empty_as_null")
_SWITCHES = ("ignore", *TEXT_RULES)


@dataclass(frozen=True)
class ColumnRule:
    """What counts as equal in one column. `tolerance` is absolute, and in seconds for timestamps."""

    ignore: bool = False
    trim: bool = False
    ignore_case: bool = False
    empty_as_null: bool = False
    tolerance: Decimal | None = None
    where: FilePosition | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Validation:
    """The settings of a comparison. With `sample` None, the fraction follows the number of rows.

    `is_sample_stated` says that the sample is not the default one. `examples` is show, mask or omit.
    """

    key_columns: tuple[str, ...] = ()
    buckets: int = 64
    sample: float | None = None
    count_tolerance: int = 0
    rules: Mapping[str, ColumnRule] = field(default_factory=dict)
    keys_at: FilePosition | None = field(default=None, compare=False)
    is_sample_stated: bool = False
    examples: str = "show"
    awaits_key: bool = False
    """The catalog is still to give the key."""

    @property
    def ignored(self) -> frozenset[str]:
        """In lower case."""
        return frozenset(name.lower() for name, rule in self.rules.items() if rule.ignore)

    def __post_init__(self) -> None:
        if not (_is_number(self.buckets, int) and 1 <= self.buckets <= MAX_BUCKETS):
            raise SpecError(f"buckets must be a whole number from 1 to {MAX_BUCKETS}, not {self.buckets!r}")
        if self.sample is not None and not (_is_number(self.sample) and 0 <= self.sample <= 1):
            raise SpecError(f"sample must be a fraction from 0 to 1, not {self.sample!r}")
        if not (_is_number(self.count_tolerance, int) and self.count_tolerance >= 0):
            message = f"count_tolerance must be a whole number, at least 0, not {self.count_tolerance!r}"
            raise SpecError(message)
        keys = [name.lower() for name in self.key_columns]
        if repeated := next((name for name in keys if keys.count(name) > 1), None):
            raise SpecError(f"key_columns names '{repeated}' twice", self.keys_at, "Name it once.")
        ruled = [name.lower() for name in self.rules]
        for name, rule in self.rules.items():
            if ruled.count(name.lower()) > 1:
                raise SpecError(f"column '{name}' has two sets of rules", rule.where, "Put them in one.")
            if name.lower() in keys and (rule.ignore or rule.tolerance is not None):
                message = f"key column '{name}' cannot be ignored or have a tolerance"
                hint = "Rows are paired by their keys; remove the rule or choose other key_columns."
                raise SpecError(message, rule.where, hint)
            if rule.tolerance is not None and not (keys or self.awaits_key):
                hint = "Without a key, nothing says which two rows to measure against each other."
                raise SpecError(f"the tolerance of '{name}' needs key_columns", rule.where, hint)


def column_rule(column: str, written: Any, where: FilePosition | None = None) -> ColumnRule:
    """Read one column's rules: a mapping, or the names of the switches to turn on.

    >>> column_rule("name", ["trim"]) == column_rule("name", {"trim": True})
    True
    """
    if not isinstance(written, Mapping):
        names = written if isinstance(written, list | tuple | set) else [written]
        written = dict.fromkeys(map(str, names), True)
    for name, value in written.items():
        if name == "tolerance":
            if not (_is_number(value) and 0 <= value < 1e18):
                message = f"the tolerance of '{column}' must be a number from 0 to below 1e18, not {value!r}"
                raise SpecError(message, where, "Write it like {tolerance: 0.01}.")
        elif name not in _SWITCHES:
            hint = suggest(str(name), [*_SWITCHES, "tolerance"])
            raise SpecError(f"column '{column}' has the unknown rule '{name}'", where, hint)
        elif not isinstance(value, bool):
            raise SpecError(f"{name} of '{column}' must be true or false, not {value!r}", where)
    tolerance = Decimal(str(written["tolerance"])) if "tolerance" in written else None
    return ColumnRule(
        **{name: written.get(name, False) for name in _SWITCHES}, tolerance=tolerance, where=where
    )


def _is_number(value: Any, kinds: Any = int | float | Decimal) -> bool:
    return isinstance(value, kinds) and not isinstance(value, bool)
