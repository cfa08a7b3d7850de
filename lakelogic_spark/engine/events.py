"""What happens during a job, as values that listeners receive."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from pyspark.sql import SparkSession

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.errors import LakelogicError
from lakelogic_spark.reports.model import Report, Results
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.operations import Notification
from lakelogic_spark.sql.types import Columns


@dataclass
class JobFacts:
    """What listeners need beyond the report.

    `inputs` are by location, and `origins` gives the inputs and columns that an `output` column is made from.
    `drift` says how the columns have changed. A failure that `is_tried_again` at once is no news.
    A success that leaves no commit `ends_a_stop` by a service level, if there was one.
    """

    inputs: Mapping[str, Columns] = field(default_factory=dict)
    output: Columns = field(default_factory=dict)
    origins: Callable[[str], Sequence[tuple[str, str]]] = lambda column: ()
    drift: Sequence[str] = ()
    is_tried_again: bool = False
    ends_a_stop: bool = False


@dataclass(frozen=True)
class Job:
    """One run of a contract, a migration or a replay. `report` and `facts` fill up as it goes.

    `file` is its YAML. `stream` names the stream that it is a batch of, if any.
    """

    spark: SparkSession
    batch_id: BatchId
    report: Report
    run_log: Location | None = None
    notifications: Sequence[Notification] = ()
    file: str = ""
    stream: str = ""
    facts: JobFacts = field(default_factory=JobFacts)


@dataclass(frozen=True)
class Started:
    job: Job


@dataclass(frozen=True)
class Evaluated:
    """The rows are counted and the quarantine is written; the gates come next."""

    job: Job
    results: Results


@dataclass(frozen=True)
class Committed:
    """The target has the batch. `version` is None for a target without versions."""

    job: Job
    version: int | None


@dataclass(frozen=True)
class Finished:
    """The last event of every job. `error` is what it failed with, if it did."""

    job: Job
    error: LakelogicError | None = None


@dataclass(frozen=True)
class StageStarted:
    """A part of the work has begun. `done` is set when the stage ends."""

    name: str
    done: threading.Event


@dataclass(frozen=True)
class StageFinished:
    name: str
    seconds: float


@dataclass(frozen=True)
class Advanced:
    """The work on one `table` of a database has reached a `state`. Until `is_over`, `rows` is an estimate.

    `done` of all `tables` are finished. `seconds_left` is an estimate for them all, if there is one yet.
    """

    table: str
    state: str
    is_over: bool
    rows: int | None
    done: int
    tables: int
    seconds_left: float | None


Event = Started | Evaluated | Committed | Finished | StageStarted | StageFinished | Advanced
Listener = Callable[[Event], None]

_listeners: ContextVar[Sequence[Listener]] = ContextVar("listeners", default=())
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@contextmanager
def listening(listeners: Sequence[Listener]) -> Iterator[None]:
    """Send the events of this block to `listeners`."""
    token = _listeners.set(listeners)
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def stopping_threads() -> Iterator[None]:
    """Once this block is left, as by Ctrl-C, the threads that it started begin no further stage."""
    token = _stop.set(stop := threading.Event())
    try:
        yield
    finally:
        stop.set()
        _stop.reset(token)


def emit(event: Event) -> None:
    for listener in _listeners.get():
        listener(event)


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Announce a part of the work, and time it."""
    if (stop := _stop.get()) and stop.is_set():
        raise KeyboardInterrupt
    start, done = time.monotonic(), threading.Event()
    emit(StageStarted(name, done))
    try:
        yield
    finally:
        done.set()
        emit(StageFinished(name, time.monotonic() - start))
