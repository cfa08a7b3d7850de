"""What a run has chosen to read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import Problem
from lakelogic_spark.sources.base import Batch


@dataclass
class Chosen:
    """`source` is None when there is nothing to read. `position` is how far a table has then been read."""

    source: Batch | None
    position: dict[str, Any] = field(default_factory=dict)
    warnings: list[Problem] = field(default_factory=list)
