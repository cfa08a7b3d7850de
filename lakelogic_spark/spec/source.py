"""What to read: a contract's source or link, or a migration's source or target."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.connection import Connection
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.settings import Settings


@dataclass(frozen=True)
class SourceSpec:
    """Rows at a `location`, the result of Spark `sql`, or a database's `sql` or `table` over a `connection`.

    `format` is None when it follows the location. An empty spec leaves it to the caller to supply the data.
    """

    location: Location = Location("")
    format: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    pattern: str | None = None
    flatten_nested: bool | tuple[str, ...] = False
    sql: str | None = None
    table: str | None = None
    connection: Connection | None = None

    @property
    def where(self) -> FilePosition | None:
        return self.location.where

    def __bool__(self) -> bool:
        return bool(self.location.text or self.sql or self.table)

    def __str__(self) -> str:
        return self.location.text or f"{self.table or 'a query'}{' over JDBC' if self.connection else ''}"

    def with_location(self, text: str) -> SourceSpec:
        """The same options at another location. A stated format is kept only if the extension is the same."""
        old, new = self.location, Location(text)
        first, second = (PurePosixPath(one.text.lower().removesuffix(".gz")).suffix for one in (old, new))
        is_alike = not new.is_table and not old.is_table and first == second != ""
        return SourceSpec(
            new, self.format if is_alike else None, self.options, self.pattern, self.flatten_nested
        )


@dataclass(frozen=True)
class Partition:
    """Which dated folders to read."""

    format: str
    lookback_days: int | None
    start: datetime.date | None
    end: datetime.date | None
    where: FilePosition


@dataclass(frozen=True)
class Selection:
    """Which of its source's rows a contract's run reads."""

    where: FilePosition | None = None
    load_mode: str = "full"
    watermark_field: str | None = None
    by_version: bool = False
    partition: Partition | None = None
    empty_behavior: str | None = None


@dataclass(frozen=True)
class Link:
    """A second table that steps and rules can use. `settings` may have `query`, `filter` and `columns`."""

    name: str
    source: SourceSpec
    settings: Settings
