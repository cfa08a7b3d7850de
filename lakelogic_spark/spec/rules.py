"""Row rules and dataset rules."""

from __future__ import annotations

from dataclasses import dataclass

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.settings import Settings

BOUNDS = ("must_be_between", "must_be_less_than", "must_be_greater_than")


@dataclass(frozen=True)
class Rule:
    """One rule of a `kind`, such as `range`, with the `settings` that the reference lists for that kind.

    `check` is the generated name and `name` the user's, else the same. `phase` is None if unwritten.
    `columns` are those that the rule is about; for SQL, only the field it was written on.
    """

    name: str
    check: str
    kind: str
    settings: Settings
    columns: tuple[str, ...]
    category: str
    where: FilePosition
    severity: str = "error"
    phase: str | None = None
    allow_null: bool = False
    from_model: bool = False

    @property
    def label(self) -> str:
        return f"rule '{self.name}'"
