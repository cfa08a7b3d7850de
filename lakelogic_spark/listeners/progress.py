"""Say what a job is doing, through the `lakelogic_spark` logger."""

import logging
import threading
import time

from lakelogic_spark.engine.events import Advanced, Event, StageStarted
from lakelogic_spark.reports.text import printable

HEARTBEAT_SECONDS = 30.0

_log = logging.getLogger("lakelogic_spark")


def log_progress(event: Event) -> None:
    """Announce each stage, and again every half minute while it lasts."""
    if isinstance(event, StageStarted):
        _log.info("%s", event.name)
        threading.Thread(target=_beat, args=(event, time.monotonic()), daemon=True).start()
    elif isinstance(event, Advanced):
        left = f", about {_duration(event.seconds_left)} left" if event.seconds_left else ""
        overall = f"{event.done} of {event.tables} tables done{left}"
        rows = f", {'' if event.is_over else 'about '}{event.rows:,} rows" if event.rows else ""
        _log.info("%s: %s%s (%s)", printable(event.table), event.state, rows, overall)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _beat(event: StageStarted, start: float) -> None:
    while not event.done.wait(HEARTBEAT_SECONDS):
        _log.info("still %s (%.0f s)", event.name, time.monotonic() - start)
