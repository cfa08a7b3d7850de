"""The start and the end of every job: its events, its timings, and its report if it fails."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lakelogic_spark.engine import events
from lakelogic_spark.engine.events import Job, Listener
from lakelogic_spark.errors import as_our_error, brief
from lakelogic_spark.reports.model import now
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.settings import job_settings


@contextmanager
def lifecycle(job: Job, doing: str, listeners: Sequence[Listener]) -> Iterator[Job]:
    """Run the block as `job`. Any exception leaves it as a `LakelogicError` with the report as `.report`.

    A listener that raises only adds a warning: failing after the commit would have the batch loaded again.
    """
    report, start, failure = job.report, time.monotonic(), None

    def dispatch(event: events.Event) -> None:
        if isinstance(event, events.StageFinished):
            report.timings[event.name] = round(report.timings.get(event.name, 0) + event.seconds, 3)
        for listener in listeners:
            try:
                listener(event)
            except Exception as error:
                report.warn(as_our_error(error).problems)

    with events.listening([dispatch]), quiet_query_logs(), job_settings(job.spark):
        events.emit(events.Started(job))
        try:
            with wrap_spark_errors(doing):
                yield job
        except Exception as error:
            failure = as_our_error(error)
            report.status, report.error, failure.report = "failed", brief(failure), report
        report.timings["total"], report.finished_at = round(time.monotonic() - start, 3), now()
        events.emit(events.Finished(job, failure))
    if failure:
        raise failure
