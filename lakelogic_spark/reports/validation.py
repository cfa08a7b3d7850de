"""What a validation found, as data and as text."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lakelogic_spark.reports.text import printable

_EXAMPLES_IN_TEXT = 5
_COLUMNS_IN_TEXT = 10
_MASK = "***"


@dataclass(frozen=True)
class SchemaCheck:
    """Columns that the target lacks or adds, and the source's and target's type where they differ."""

    missing: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    retyped: Mapping[str, tuple[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Bucket:
    """One bucket of keys. `differs` is the verdict of the hashes, which know no tolerance."""

    source_rows: int
    target_rows: int
    differs: bool


@dataclass(frozen=True)
class Sample:
    """The keys that were compared by value: the source's `rows` among them, and those `differing`."""

    fraction: float
    rows: int
    differing: int


@dataclass(frozen=True)
class Example:
    """A differing row, with its values as text.

    A changed row has `columns`, each with the source's and the target's value. A missing or extra one
    has `row`, its number of `copies`, and a `reason` if it could not be read or converted.
    """

    kind: str
    key: Mapping[str, str | int | None]
    columns: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)
    row: Mapping[str, str | None] = field(default_factory=dict)
    copies: int = 1
    reason: str | None = None

    def masked(self) -> "Example":
        key, row = dict.fromkeys(self.key, _MASK), dict.fromkeys(self.row, _MASK)
        reason = self.reason and f"{self.reason.partition(':')[0]}: {_MASK}"
        return Example(self.kind, key, dict.fromkeys(self.columns, (_MASK, _MASK)), row, self.copies, reason)

    def to_dict(self) -> dict[str, Any]:
        shared = {"kind": self.kind, "key": dict(self.key), "columns": _sides(self.columns)}
        if self.kind == "changed":
            return shared
        return {**shared, "row": dict(self.row), "copies": self.copies, "reason": self.reason}

    def __str__(self) -> str:
        changes = [f"{name}: {_shown(old)} -> {_shown(new)}" for name, (old, new) in self.columns.items()]
        values = [f"{name}={_shown(value)}" for name, value in self.row.items()]
        parts = [
            f"{self.kind:<7}",
            _listed([f"{name}={_shown(value)}" for name, value in self.key.items()]),
            f"({self.copies:,} copies)" if self.copies > 1 else "",
            self.reason or _listed(changes or values),
        ]
        return "  ".join(filter(None, parts))


@dataclass(frozen=True)
class ValidationResult:
    """How a target differs from its source. Every count is exact; only `examples` is capped.

    `columns` counts the changed rows per column. `tolerated` rows differ only within tolerances.
    `unreadable` rows are among the missing or extra ones, because they could not be read or converted.
    """

    source_rows: int
    target_rows: int
    missing: int
    extra: int
    changed: int
    tolerated: int
    unreadable: int
    count_tolerance: int
    key_columns: tuple[str, ...]
    columns: Mapping[str, int]
    schema: SchemaCheck
    buckets: tuple[Bucket, ...] = field(repr=False)
    sample: Sample
    examples: tuple[Example, ...] = field(repr=False)
    warnings: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return (
            not self.schema.missing and not self.changed and self.missing + self.extra <= self.count_tolerance
        )

    def with_examples(self, how: str) -> "ValidationResult":
        """`how` is show, omit or mask. A masked example still names its kind and its columns."""
        if how != "mask":
            return self if how == "show" else replace(self, examples=())
        return replace(self, examples=tuple(example.masked() for example in self.examples))

    def __bool__(self) -> bool:
        """So that `assert compare(a, b)` cannot pass on tables that differ."""
        return self.passed

    def to_dict(self) -> dict[str, Any]:
        counts = "source_rows target_rows missing extra changed tolerated unreadable count_tolerance".split()  # noqa: SIM905
        return {
            "passed": self.passed,
            **{name: getattr(self, name) for name in counts},
            "key_columns": list(self.key_columns),
            "columns": dict(self.columns),
            "schema": {
                "missing": list(self.schema.missing),
                "extra": list(self.schema.extra),
                "retyped": _sides(self.schema.retyped),
            },
            "buckets": {
                "count": len(self.buckets),
                "differing": sum(bucket.differs for bucket in self.buckets),
                "map": [asdict(bucket) for bucket in self.buckets],
            },
            "sample": asdict(self.sample),
            "examples": [example.to_dict() for example in self.examples],
        }

    def __str__(self) -> str:
        verdict = "passed" if self.passed else "failed"
        head = f"Validation {verdict}: {self.source_rows:,} source rows, {self.target_rows:,} target rows"
        lines = [f"  {label:<8} {text}" for label, text in self._levels()]
        for kind in ("missing", "extra", "changed"):
            shown = [example for example in self.examples if example.kind == kind][:_EXAMPLES_IN_TEXT]
            lines += [f"    {example}" for example in shown]
            if rest := getattr(self, kind) - sum(example.copies for example in shown):
                lines.append(f"    and {rest:,} more {kind}")
        return "\n".join([head, *lines])

    def _levels(self) -> Iterator[tuple[str, str]]:
        schema, sample = self.schema, self.sample
        retyped = [f"{name} {old} -> {new}" for name, (old, new) in schema.retyped.items()]
        notes = {"the target lacks": schema.missing, "the target adds": schema.extra, "other types:": retyped}
        said = [f"{words} {_listed(list(names))}" for words, names in notes.items() if names]
        yield "schema", "; ".join(said) or "the columns match"
        yield "buckets", f"{sum(bucket.differs for bucket in self.buckets)} of {len(self.buckets)} differ"
        yield "sample", f"{sample.rows:,} rows ({sample.fraction * 100:.3g}%), {sample.differing:,} differing"
        if self.columns:
            worst = sorted(self.columns.items(), key=lambda entry: -entry[1])
            yield "columns", _listed([f"{name} ({count:,})" for name, count in worst])
        rows = [
            f"{self.missing:,} missing, {self.extra:,} extra, {self.changed:,} changed",
            f"{self.tolerated:,} within tolerance" if self.tolerated else "",
            f"{self.unreadable:,} could not be read or converted" if self.unreadable else "",
            f"up to {self.count_tolerance:,} may be missing or extra" if self.count_tolerance else "",
        ]
        yield "rows", "; ".join(filter(None, rows))


def _sides(pairs: Mapping[str, tuple[Any, Any]]) -> dict[str, dict[str, Any]]:
    return {name: {"source": source, "target": target} for name, (source, target) in pairs.items()}


def _shown(value: str | int | None) -> str:
    """Quoted and escaped, so that padding shows and no value can move the terminal's cursor."""
    if not isinstance(value, str):
        return "NULL" if value is None else str(value)
    return printable(json.dumps(value, ensure_ascii=False))


def _listed(items: list[str]) -> str:
    rest = len(items) - _COLUMNS_IN_TEXT
    return ", ".join(items[:_COLUMNS_IN_TEXT]) + (f" and {rest:,} more" if rest > 0 else "")
