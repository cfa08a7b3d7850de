"""A contract's transformation steps."""

from __future__ import annotations

from dataclasses import dataclass

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.settings import Settings


@dataclass(frozen=True)
class Step:
    """One use of a transform. `number` counts from 1 as listed; bare SQL is `settings["sql"]`."""

    kind: str
    settings: Settings
    phase: str
    number: int
    where: FilePosition

    @property
    def label(self) -> str:
        return f"step {self.number} ({self.kind})"
