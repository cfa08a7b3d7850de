"""Which pieces of work overlap."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakelogic_spark.engine.scheduler import Overlap, run_in_order


def run_all(needs, run, *, at_once=4, clash=lambda one, other: False):
    skipped = {}
    with ThreadPoolExecutor(8) as pool:
        return run_in_order(needs, run, skipped.__setitem__, Overlap(at_once, pool.submit, clash)), skipped


def test_independent_pieces_meet_and_one_that_is_alone_has_the_callers_thread():
    meeting, threads = threading.Barrier(3, timeout=30), {}

    def run(piece):
        threads[piece] = threading.current_thread()
        return piece == "last" or meeting.wait() >= 0

    order, _ = run_all({"last": set("abc"), "a": set(), "b": set(), "c": set()}, run)
    assert order[-1] == "last" and len(set(threads.values())) == 4
    assert threads["last"] is threading.current_thread()


@pytest.mark.parametrize("seed", range(20))
def test_needs_clashes_failures_and_the_limit_hold_in_any_project(seed):
    dice, pieces = random.Random(seed), range(12)
    needs = {n: {m for m in range(n) if dice.random() < 0.12} for n in pieces}
    table, failing, at_once = [dice.randrange(8) for _ in pieces], dice.randrange(12), dice.randint(1, 4)
    events = []

    def run(piece):
        events.append((piece, 1))
        threading.Event().wait(0.001 * (piece % 3))
        events.append((piece, -1))
        return piece != failing

    order, skipped = run_all(needs, run, at_once=at_once, clash=lambda a, b: table[a] == table[b])
    held = {failing}
    for piece in pieces:
        held |= {piece} if needs[piece] & held else set()
    assert skipped == dict.fromkeys(held - {failing}, failing)
    ran = [piece for piece in order if piece not in skipped]
    assert sorted(events) == sorted((piece, step) for piece in ran for step in (1, -1))
    for position, later in enumerate(ran):
        for earlier in ran[:position]:
            if earlier in needs[later] or table[earlier] == table[later]:
                assert events.index((earlier, -1)) < events.index((later, 1))
    assert max(sum(step for _, step in events[:n]) for n in range(len(events))) <= at_once


def test_an_exception_reaches_the_caller_and_starts_nothing_more():
    started = []

    def run(piece):
        started.append(piece)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_all({n: set() for n in range(5)}, run, at_once=2)
    assert sorted(started) == [0, 1]
