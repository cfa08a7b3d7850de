"""Emit a job's OpenLineage events, where a transport is configured in OpenLineage's own way."""

import importlib.util
import os
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from lakelogic_spark.engine.events import Event, Finished, Started
from lakelogic_spark.errors import keep_secret, warning
from lakelogic_spark.listeners import sending
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.run import RunReport

_starts: dict[str, Future[None]] = {}


def emit_lineage(event: Event) -> None:
    """The run does not wait for its START. Its end waits for both events, within one time limit."""
    if not isinstance(event, Started | Finished):
        return
    job, report = event.job, event.job.report
    if not isinstance(report, RunReport | MigrationReport) or report.dry_run or not _is_configured():
        return
    if not importlib.util.find_spec("openlineage"):
        hint = 'pip install ".[openlineage]", or set OPENLINEAGE_DISABLED=true.'
        return report.warn([warning("OpenLineage is configured, and its client is not installed", hint=hint)])
    keep_secret(os.environ.get("OPENLINEAGE_API_KEY", ""))
    if isinstance(event, Started):
        _starts[job.batch_id.attempt] = sending.start(partial(_emit, event, None))
        return None
    sent = sending.start(partial(_emit, event, _starts.pop(job.batch_id.attempt, None)))
    if reason := sending.failure_of(sent, sending.deadline()):
        hint = "Check its transport; the run itself is not affected."
        report.warn([warning(f"OpenLineage events could not be sent: {reason}", hint=hint)])
    return None


def _is_configured() -> bool:
    """Asked before the client is made, as that would print events to the console if it had no transport."""
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    named = ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT")
    files = (Path("openlineage.yml"), Path(os.path.expanduser("~/.openlineage/openlineage.yml")))
    return any(value and name.startswith(named) for name, value in os.environ.items()) or any(
        map(os.path.isfile, files)
    )


def _emit(event: Started | Finished, start: Future[None] | None) -> None:
    from openlineage.client import OpenLineageClient

    from lakelogic_spark.listeners.openlineage_events import run_event

    unsent = start.exception() if start else None
    client = OpenLineageClient()
    client.emit(run_event(event))
    if not client.close(sending.TIME_LIMIT):
        raise sending.NotSent("the transport did not deliver them")
    if unsent:
        raise unsent
