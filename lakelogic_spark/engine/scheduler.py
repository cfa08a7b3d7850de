"""Run pieces of work in dependency order, and hold back those that wait for a failure."""

import graphlib
from collections.abc import Callable, Mapping
from typing import TypeVar

K = TypeVar("K")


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
