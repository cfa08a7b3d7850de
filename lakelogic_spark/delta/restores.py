"""Which version a RESTORE by timestamp went back to. Delta logs that time without its zone."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import replace

from lakelogic_spark.delta.marks import Commit, is_restore_by_time

# Two zones differ by up to 26 hours, in quarters of an hour; the likelier differences come first.
_SHIFTS = sorted(range(-26 * 60, 26 * 60 + 1, 15), key=lambda minutes: (minutes % 60 > 0, abs(minutes)))


def with_restored_versions(history: Sequence[Commit], content: Callable[[int], object]) -> list[Commit]:
    """The whole `history`, in which each RESTORE names a version where that can be told.

    `content` tells versions with different rows apart, and is None for one that cannot be read.
    """

    def resolved(restore: Commit) -> Commit:
        candidates = _candidates(restore, history)
        if len(candidates) > 1 or (candidates and history[-1].version):
            if (restored := content(restore.version)) is None:
                return restore
            candidates = [next((version for version in candidates if content(version) == restored), -1)]
        if not candidates or candidates == [-1]:
            return restore
        return replace(restore, parameters={**restore.parameters, "version": str(candidates[0])})

    return [resolved(commit) if is_restore_by_time(commit) else commit for commit in history]


def _candidates(restore: Commit, history: Sequence[Commit]) -> list[int]:
    """The version that was current at the logged time, in each zone that it may have been logged in."""
    moment = _parse(restore.parameters.get("timestamp", ""))
    earlier = [
        (_parse(commit.time), commit.version) for commit in history if commit.version < restore.version
    ]
    times = (moment + datetime.timedelta(minutes=shift) for shift in _SHIFTS)
    found = (next((version for made, version in earlier if made <= time), None) for time in times)
    return [version for version in dict.fromkeys(found) if version is not None]


def _parse(time: str) -> datetime.datetime:
    seconds, _, fraction = time.partition(".")
    return datetime.datetime.fromisoformat(f"{seconds}.{fraction[:6]:0<6}")
