"""Something to read: a contract's source or link, or a migration's source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.spec.location import Location


@dataclass(frozen=True)
class Input:
    """`format` is None when it follows the location. `options` are as the YAML gives them."""

    location: Location
    format: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    pattern: str | None = None
    flatten_nested: bool | tuple[str, ...] = False
