"""Run a contract over a topic: batch after batch, until it has caught up or is told to stop."""

import logging
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.errors import LakelogicError, SpecError, brief, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.kafka.source import KafkaSource

_log = logging.getLogger("lakelogic_spark")


def follow_topic(source: KafkaSource, first: BatchId, run: Callable[[BatchId], RunReport]) -> RunReport:
    """`run` loads one batch. The `first` has the run's id, and the report adds up them all."""
    source.drain, interval = first.run_id, source.topic.interval
    with _told_to_stop(interval is not None or source.topic.max_offsets is not None) as stop:
        started = time.monotonic()
        try:
            whole = run(first)
        except SpecError:  # A topic's first messages may lack a key that the contract needs.
            if not source.widen():
                raise
            whole = run(first)
        _announce(whole, source)
        if whole.dry_run:
            return whole
        whole.source["batches"] = int(whole.status != "skipped" and not whole.source.get("nothing_new"))
        source.resumes = is_unsure = whole.status == "skipped" and source.topic.max_offsets is not None
        try:
            while not stop.is_set():
                if not (source.left or is_unsure):
                    if interval is None or stop.wait(max(0.05, started + interval - time.monotonic())):
                        break
                    started = time.monotonic()
                    if not source.has_news():
                        continue
                report = run(BatchId(first.name, f"{first.run_id}/{uuid.uuid4().hex[:12]}", is_new=True))
                _announce(report, source)
                whole.add_batch(report)
                is_unsure = False
        except LakelogicError as error:
            if error.report:
                whole.add_batch(error.report)
            whole.status, whole.error, whole.finished_at, error.report = "failed", brief(error), now(), whole
            raise
    if source.left:
        whole.warn(
            [warning(f"the run was told to stop with {source.left:,} offsets unread", hint="Run again.")]
        )
    whole.finished_at = now()
    whole.timings["total"] = round((whole.finished_at - whole.started_at).total_seconds(), 3)
    return whole


def _announce(report: RunReport, source: KafkaSource) -> None:
    if report.status == "succeeded" and not report.source.get("nothing_new"):
        _log.info("%s; %s offsets left", report.batch_line(), f"{source.left:,}")


@contextmanager
def _told_to_stop(has_batches: bool) -> Iterator[threading.Event]:
    """SIGTERM ends the run after the batch in hand. Only the main thread can take a signal."""
    stop = threading.Event()
    if not has_batches or threading.current_thread() is not threading.main_thread():
        yield stop
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: stop.set())
    try:
        yield stop
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if before is None else before)
