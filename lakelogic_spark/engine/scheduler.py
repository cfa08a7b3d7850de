"""Run pieces of work: in dependency order, or side by side within a limit."""

import graphlib
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def run_in_order(needs: Mapping[K, set[K]], run: Callable[[K], bool], skip: Callable[[K, K], None]) -> None:
    """Call `run`, which says whether it succeeded, on each piece after those that it `needs`.

    `skip` gets each piece that is not run, with the failed piece that it waits for, however indirectly.
    """
    causes: dict[K, K] = {}
    for piece in graphlib.TopologicalSorter(needs).static_order():
        if waits := [cause for failed, cause in causes.items() if failed in needs[piece]]:
            causes[piece] = waits[0]
            skip(piece, waits[0])
        elif not run(piece):
            causes[piece] = piece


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
