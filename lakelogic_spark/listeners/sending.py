"""Send to receivers side by side, and give up on them at a time limit."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

TIME_LIMIT = 10.0
"""The longest, in seconds, that all of a run's alerts hold it up; and the same for its lineage."""

_THREAD = "lakelogic-send"
_QUOTE_URLS = ("apprise", "urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry")


class NotSent(Exception):
    """A failed send, in words that hold no URL."""


def start(send: Callable[[], None]) -> Future[None]:
    """A daemon thread, so that a receiver that never answers cannot keep the process alive."""
    for name in _QUOTE_URLS:
        logging.getLogger(name).addFilter(_is_not_ours)
    result = Future[None]()

    def run() -> None:
        try:
            send()
            result.set_result(None)
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name=_THREAD, daemon=True).start()
    return result


def deadline() -> float:
    return time.monotonic() + TIME_LIMIT


def failure_of(sent: Future[None], until: float) -> str | None:
    """Why it was not sent. A library's own message would quote the URL."""
    if not wait([sent], max(0.0, until - time.monotonic())).done:
        return f"no answer in {TIME_LIMIT:g} s"
    if (error := sent.exception()) is None:
        return None
    status = getattr(getattr(error, "response", None), "status_code", None)
    return str(error) if isinstance(error, NotSent) else f"HTTP {status}" if status else type(error).__name__


def _is_not_ours(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD
