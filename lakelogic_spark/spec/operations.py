"""What is expected of a table's loads, and who is told of them."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field

from lakelogic_spark.errors import FilePosition

LOAD_TIME = "_lakelogic_processed_at"
"""As a freshness column, it means the time of the last load, whether or not lineage stores it."""


@dataclass(frozen=True)
class Freshness:
    """The newest value of the first of `columns` that exists is at most `hours` old."""

    name: str
    columns: tuple[str, ...]
    hours: float
    where: FilePosition


@dataclass(frozen=True)
class Availability:
    column: str
    percent: float
    where: FilePosition


@dataclass(frozen=True)
class Anomaly:
    """How far a batch's size may be from that of earlier ones."""

    where: FilePosition
    method: str = "median"
    lookback_runs: int = 14
    min_ratio: float = 0.5
    max_ratio: float = 2.0
    min_runs_before_enforcement: int = 5


@dataclass(frozen=True)
class Bound:
    value: float
    where: FilePosition


@dataclass(frozen=True)
class Schedule:
    """`only_in` has the environments that it applies to, if the run's is not among them."""

    where: FilePosition
    completion: datetime.time | None = None
    max_minutes: float | None = None
    only_in: tuple[str, ...] = ()


@dataclass(frozen=True)
class ServiceLevels:
    """`bounds` are by key, such as `min_rows`; `by_severity` has a least share of good rows for each.

    With `is_gate`, a breach stops the batch. With `counts_warn_only`, one of a row count alerts nobody.
    """

    freshness: tuple[Freshness, ...] = ()
    availability: Availability | None = None
    bounds: Mapping[str, Bound] = field(default_factory=dict)
    by_severity: Mapping[str, Bound] = field(default_factory=dict)
    anomaly: Anomaly | None = None
    schedule: Schedule | None = None
    is_gate: bool = False
    counts_warn_only: bool = False


@dataclass(frozen=True)
class Notification:
    """One receiver. Its `target` and `mail` settings may be secrets, or references to them."""

    kind: str
    events: tuple[str, ...]
    where: FilePosition
    target: str = field(repr=False)
    mail: Mapping[str, str] = field(default_factory=dict, repr=False)
    subject: str | None = None
    message: str | None = None
