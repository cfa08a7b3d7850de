"""Say what a job is doing, through the `lakelogic_spark` logger."""

import logging
import threading
import time

from lakelogic_spark.engine.events import Event, StageStarted

HEARTBEAT_SECONDS = 30.0

_log = logging.getLogger("lakelogic_spark")


def log_progress(event: Event) -> None:
    """Announce each stage, and again every half minute while it lasts."""
    if isinstance(event, StageStarted):
        _log.info("%s", event.name)
        threading.Thread(target=_beat, args=(event, time.monotonic()), daemon=True).start()


def _beat(event: StageStarted, start: float) -> None:
    while not event.done.wait(HEARTBEAT_SECONDS):
        _log.info("still %s (%.0f s)", event.name, time.monotonic() - start)
