"""Run pieces of work: in dependency order, or side by side within a limit."""

import graphlib
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Overlap(Generic[K]):
    """Up to `at_once` pieces run side by side, each through `start`. Two that `clash` keep their order."""

    at_once: int
    start: Callable[[Callable[[], None]], Future[None]]
    clash: Callable[[K, K], bool]


def run_in_order(
    needs: Mapping[K, set[K]],
    run: Callable[[K], bool],
    skip: Callable[[K, K], None],
    overlap: Overlap[K] | None = None,
) -> list[K]:
    """Call `run`, which says whether it succeeded, on each piece after those that it `needs`.

    `skip` gets each piece that is not run, with the failed piece that it waits for, however indirectly.
    A piece with no other beside it runs on the caller's thread. Returns the order without `overlap`.
    """
    order = list(graphlib.TopologicalSorter(needs).static_order())
    waiting = {
        piece: {other for other in order[:n] if overlap and overlap.clash(other, piece)} | needs[piece]
        for n, piece in enumerate(order)
    }
    causes: dict[K, K] = {}
    ended: set[K] = set()
    running: dict[Future[None], K] = {}

    def attempt(piece: K) -> None:
        if waits := [causes[other] for other in order if other in needs[piece] and other in causes]:
            causes[piece] = waits[0]
            skip(piece, waits[0])
        elif not run(piece):
            causes[piece] = piece

    while waiting or running:
        free = (overlap.at_once if overlap else 1) - len(running)
        ready = [piece for piece, before in waiting.items() if before <= ended][:free]
        for piece in ready:
            del waiting[piece]
            if overlap and (running or len(ready) > 1):
                running[overlap.start(partial(attempt, piece))] = piece
            else:
                attempt(piece)
                ended.add(piece)
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            future.result()
            ended.add(running.pop(future))
    return order


def run_side_by_side(
    shares: Mapping[K, int], capacity: int, start: Callable[[K], Future[T]], at_once: int
) -> dict[K, Future[T]]:
    """Start each piece, in order, once its share of `capacity` is free. Return when all have ended."""
    started: dict[K, Future[T]] = {}
    running: dict[Future[T], int] = {}
    for piece, share in shares.items():
        while running and (sum(running.values()) + share > capacity or len(running) >= at_once):
            for ended in wait(running, return_when=FIRST_COMPLETED).done:
                del running[ended]
        started[piece] = start(piece)
        running[started[piece]] = share
    wait(running)
    return started
