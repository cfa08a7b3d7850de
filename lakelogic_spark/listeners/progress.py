"""Say what a job is doing, through the `lakelogic_spark` logger, and on a terminal with a bar."""

import importlib.util
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from lakelogic_spark.engine.events import Advanced, Event, StageFinished, StageStarted
from lakelogic_spark.reports.text import duration, printable
from lakelogic_spark.spark.tasks import task_counter

HEARTBEAT_SECONDS = 30.0
BAR_AFTER_SECONDS = 1.0

_BAR = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} tasks, {elapsed}"
_NO_TASKS = "{desc} {elapsed}"
_log = logging.getLogger("lakelogic_spark")
_bars: dict[threading.Thread, threading.Event] = {}
_subject = ContextVar("subject", default="")


@contextmanager
def speaking_of(name: str) -> Iterator[None]:
    """Put a name before the stages of this block, since others may run beside it."""
    token = _subject.set(f"{printable(name)}: ")
    try:
        yield
    finally:
        _subject.reset(token)


def log_progress(event: Event) -> None:
    """Announce each stage. While it lasts, a log has a line every half minute, and a terminal a bar."""
    if isinstance(event, StageStarted):
        event = replace(event, name=_subject.get() + event.name)
        _say(event.name)
        if _is_terminal():
            thread = threading.Thread(target=_show_bar, args=(event, task_counter()), daemon=True)
            thread.start()
            _bars[thread] = event.done
        else:
            threading.Thread(target=_beat, args=(event, time.monotonic()), daemon=True).start()
    elif isinstance(event, StageFinished):
        for thread in [thread for thread, done in list(_bars.items()) if done.is_set()]:
            thread.join(1)  # The bar must be gone before anything else is printed.
            _bars.pop(thread, None)
    elif isinstance(event, Advanced):
        left = f", about {duration(max(event.seconds_left, 1))} left" if event.seconds_left else ""
        overall = f"{event.done} of {event.tables} tables done{left}"
        rows = f", {'' if event.is_over else 'about '}{event.rows:,} rows" if event.rows else ""
        _say(f"{printable(event.table)}: {event.state}{rows} ({overall})")


def _is_terminal() -> bool:
    """A wheel sent by --py-files brings no tqdm."""
    return _log.isEnabledFor(logging.INFO) and sys.stderr.isatty() and bool(importlib.util.find_spec("tqdm"))


def _say(text: str) -> None:
    if not _bars:
        return _log.info("%s", text)
    from tqdm import tqdm

    with tqdm.external_write_mode(sys.stderr):
        return _log.info("%s", text)


def _beat(event: StageStarted, start: float) -> None:
    subject, colon, doing = event.name.rpartition(": ")
    while not event.done.wait(HEARTBEAT_SECONDS):
        _log.info("%sstill %s (%.0f s)", subject + colon, doing, time.monotonic() - start)


def _show_bar(event: StageStarted, count_tasks: Callable[[], tuple[int, int]]) -> None:
    """The bar follows the tasks of the Spark stages that are running."""
    from tqdm import tqdm

    if event.done.wait(BAR_AFTER_SECONDS):
        return
    with tqdm(desc=event.name, leave=False, dynamic_ncols=True, bar_format=_NO_TASKS) as bar:
        while not event.done.wait(0.25):
            done, total = count_tasks()
            if total:
                bar.n, bar.total, bar.bar_format = min(done, total), total, _BAR
            bar.refresh()
