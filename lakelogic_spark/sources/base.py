"""The `Source` protocol, and the `Batch` that a source gives."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.delta.cursor import Cursor, LoadedFile, Position
from lakelogic_spark.errors import MissingInput as MissingInput
from lakelogic_spark.errors import Problem
from lakelogic_spark.reports.model import now
from lakelogic_spark.spark.files import File
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.quoting import Condition
from lakelogic_spark.sql.types import DataType

if TYPE_CHECKING:
    from lakelogic_spark.sources.window import Period


@dataclass(frozen=True)
class Batch:
    """Rows that were read, and how.

    `frame` has the data columns, and may have `hidden.FILE`, `hidden.RAW` and `hidden.CAUSE`. `pinned` says
    that two actions surely see the same rows, and cheaply. `detected` goes into the report. A later
    increment starts after `position` and `files`. `verify` raises if the input has changed since.
    `lacking` maps a column to the CSV, Parquet or ORC files that lack it while others have it. Looking
    into it may start Spark jobs. `is_blank` says that there was nothing to learn the columns from.
    `is_whole` says that an increment holds the whole source, so a key that it lacks has been deleted there.
    `loaded` is what the cursor notes of files, and `replaces` the stored rows that this batch stands in for.
    In a backfill, `unread` is the part that the next increment would load.
    A database's `frame` has `hidden.ODD`, of which the entries for the `odd` columns count.
    A window has its `period`. A batch that `is_tiny` is one partition, which Spark need not shuffle.
    """

    frame: DataFrame
    pinned: bool
    format: str
    detected: dict[str, object] = field(default_factory=dict)
    warnings: tuple[Problem, ...] = ()
    files: tuple[File, ...] = ()
    version: int | None = None
    position: Position = field(default_factory=dict)
    verify: Callable[[], None] = field(default=lambda: None, repr=False, compare=False)
    read_at: datetime.datetime = field(default_factory=now)
    lacking: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False, compare=False)
    is_blank: bool = False
    is_whole: bool = False
    loaded: tuple[LoadedFile, ...] = ()
    replaces: Condition | None = None
    unread: "Unread | None" = None
    odd: tuple[str, ...] = ()
    has_tombstones: bool = False
    period: "Period | None" = None
    is_tiny: bool = False


@dataclass(frozen=True)
class Unread:
    """What a source has had since the last increment: its `batch`, with the position and files after it.

    The `harmless` files would not be appended by an increment, so they may be loaded in part.
    """

    batch: Batch
    harmless: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Usage:
    """What becomes of the source's columns that no model lists, as far as the caller knows.

    `stored` has the types that the target holds them in. One that `is_published` reaches it with no cast.
    Where values are masked, a CSV header must have one of `header_names`, or it may be a row of those values.
    One that `is_computed` with meets the user's SQL in the type that the source gives it.
    `keep` stores rows for the length of the run, so that using them does not read the source again.
    """

    stored: Mapping[str, DataType] = field(default_factory=dict)
    is_published: Callable[[str], bool] = lambda name: False
    is_unused: Callable[[str], bool] = lambda name: False
    header_names: frozenset[str] = frozenset()
    is_computed: Callable[[str], bool] = lambda name: False
    has_target: bool = False
    keep: Callable[[DataFrame], DataFrame] = lambda rows: rows


@dataclass(frozen=True)
class NothingNew:
    """A source's answer when a run has no rows to read. The cursor notes the `position` and `loaded`."""

    warnings: tuple[Problem, ...] = ()
    position: Position = field(default_factory=dict)
    loaded: tuple[LoadedFile, ...] = ()


class Source(Protocol):
    """Something to read. Making one must touch no data: a batch that is already published never reads it.

    `name` is what reports call it. Only one that `has_increments` is given an incremental cursor.
    """

    name: str
    has_increments: bool = False

    def read(self) -> Batch:
        """Return all rows."""

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        """Return the rows for a run of `contract`: after `cursor`, within `contract.selection`."""
        return self.read()


@dataclass
class SpecSource(Source):
    """The base of the sources in `registry.SOURCES`.

    `expected` are the columns that the caller looks for. They help to find a header, and stand in
    where there is none; they never bind by position and never drop a column.
    """

    spark: SparkSession
    spec: SourceSpec
    expected: Mapping[str, DataType] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)

    def __post_init__(self) -> None:
        self.name = str(self.spec)
