"""Say what a run is doing, through the `lakelogic_spark` logger, and time it."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

HEARTBEAT_SECONDS = 30.0

log = logging.getLogger("lakelogic_spark")
_timings: ContextVar[dict[str, float] | None] = ContextVar("timings", default=None)


@contextmanager
def timed(timings: dict[str, float]) -> Iterator[None]:
    """Add the seconds of each stage in this block to `timings`, and the whole as `total`."""
    token, start = _timings.set(timings), time.monotonic()
    try:
        yield
    finally:
        timings["total"] = round(time.monotonic() - start, 3)
        _timings.reset(token)


@contextmanager
def stage(doing: str) -> Iterator[None]:
    """Announce a stage, and again every half minute while it lasts."""
    start, done = time.monotonic(), threading.Event()

    def beat() -> None:
        while not done.wait(HEARTBEAT_SECONDS):
            log.info("still %s (%.0f s)", doing, time.monotonic() - start)

    log.info("%s", doing)
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        if (timings := _timings.get()) is not None:
            timings[doing] = round(timings.get(doing, 0) + time.monotonic() - start, 3)
