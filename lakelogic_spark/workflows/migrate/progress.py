"""How far the tables of one run have come."""

import contextvars
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lakelogic_spark.engine.events import Advanced, Event, StageStarted, emit
from lakelogic_spark.listeners.progress import HEARTBEAT_SECONDS

_BYTES_PER_TABLE = 10 * 2**20
"""Any table takes about as long as this many more bytes would."""
_SHARE_WHEN_READ = 0.5
_SHARE_AT_STAGE = {"writing the target": 0.6, "validating": 0.8}


class Progress:
    """`sizes` has each table's estimated rows and bytes. The events go to the listeners of its maker."""

    def __init__(self, sizes: Mapping[str, tuple[int, int]]) -> None:
        self._sizes, self._start = sizes, time.monotonic()
        self._shares: dict[str, float] = {}
        self._states: dict[str, str] = {}
        self._context, self._lock = contextvars.copy_context(), threading.Lock()

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Repeat the state of the tables that are under way, every half minute."""
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(HEARTBEAT_SECONDS):
                for table, state in self._states.copy().items():
                    self._tell(table, f"still {state}", self._sizes[table][0])

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def started(self, table: str) -> None:
        self._states[table] = "starting"
        self._tell(table, "started", self._sizes[table][0])

    def follow(self, table: str, event: Event) -> None:
        if isinstance(event, StageStarted):
            self._states[table] = event.name
            self._shares[table] = _SHARE_AT_STAGE.get(event.name, self._shares.get(table, 0))

    def read(self, table: str, share: float) -> None:
        self._shares[table] = share * _SHARE_WHEN_READ
        if share < 1:
            self._tell(table, f"{share:.0%} read", self._sizes[table][0])

    def finished(self, table: str, outcome: str, rows: int | None) -> None:
        self._shares[table] = 1
        self._states.pop(table, None)
        self._tell(table, outcome, rows)

    def _tell(self, table: str, state: str, rows: int | None) -> None:
        with self._lock:
            shares, weights = (
                self._shares.copy(),
                {t: size + _BYTES_PER_TABLE for t, (_, size) in self._sizes.items()},
            )
            share = sum(weights[name] * part for name, part in shares.items()) / sum(weights.values())
            left = (time.monotonic() - self._start) * (1 - share) / share if 0 < share < 1 else None
            done = sum(part == 1 for part in shares.values())
            self._context.run(
                emit, Advanced(table, state, shares.get(table) == 1, rows, done, len(weights), left)
            )
