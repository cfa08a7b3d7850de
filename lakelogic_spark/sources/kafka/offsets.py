"""Where a topic's next batch starts and ends."""

from collections.abc import Mapping
from typing import Any

from lakelogic_spark.delta.cursor import Position
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources.kafka.broker import Extent, Offsets
from lakelogic_spark.spec.topic import Topic

_GO_ON = (
    "Nothing was written. To go on from what the topic has now, run once with the option "
    "'fail_on_data_loss: false'."
)
_EARLIEST, _LATEST = -2, -1


def as_offsets(stored: Mapping[Any, int]) -> dict[int, int]:
    """JSON has made the partitions text."""
    return {int(part): offset for part, offset in stored.items()}


def first_start(topic: Topic, extent: Extent) -> dict[int, int]:
    """Where `starting_offsets` has a contract begin. As in Spark, -2 is the earliest and -1 the latest."""
    if isinstance(topic.start, str):
        return dict(extent.end if topic.start == "latest" else extent.first)
    if unknown := [part for part in topic.start if part not in extent.end]:
        raise SpecError(f"starting_offsets names partition {unknown[0]}, which the topic lacks", topic.where)
    named = {_EARLIEST: extent.first, _LATEST: extent.end}
    start = {part: topic.start.get(part, _EARLIEST) for part in extent.end}
    start = {part: named[offset][part] if offset in named else offset for part, offset in start.items()}
    if beyond := [part for part in start if start[part] > extent.end[part]]:
        message = f"starting_offsets is past the end of partition {beyond[0]}, at {extent.end[beyond[0]]:,}"
        raise SpecError(message, topic.where)
    return start


def resumed(
    topic: Topic, name: str, before: Position, extent: Extent
) -> tuple[dict[int, int], list[Problem]]:
    """The offsets after `before`, with any new partition from its beginning. Raises if messages are gone."""
    read = as_offsets(before["offsets"])
    ahead = {part: n for part, offset in read.items() if (n := offset - extent.end.get(part, 0)) > 0}
    ids = {before["id"], extent.id}
    start = {part: min(max(read.get(part, 0), extent.first[part]), end) for part, end in extent.end.items()}
    expired = {part: n for part, first in extent.first.items() if (n := first - read.get(part, 0)) > 0}
    if len(ids) > 1 if all(ids) else ahead:
        start = dict(extent.first)
        loss = (
            f"topic {name} was made again: what the old one had after the {sum(read.values()):,} offsets "
            f"that were read is gone, and the new one has {backlog(start, extent.end):,} unread"
        )
    elif expired:
        loss = f"up to {sum(expired.values()):,} messages of topic {name} expired unread ({_listed(expired)})"
    elif ahead:
        loss = f"topic {name} has lost {sum(ahead.values()):,} messages that were loaded ({_listed(ahead)})"
    else:
        return start, []
    if topic.fail_on_data_loss:
        raise RunError(loss, topic.where, _GO_ON)
    return start, [warning(loss, topic.where, "Remove 'fail_on_data_loss: false' again.")]


def backlog(start: Offsets, end: Offsets) -> int:
    return sum(max(0, end[part] - start.get(part, 0)) for part in end)


def capped(start: Offsets, end: Offsets, limit: int | None) -> dict[int, int]:
    """The ends of a batch of at most `limit` offsets, shared out by what each partition has waiting.

    >>> capped({0: 0, 1: 10, 2: 5}, {0: 90, 1: 20, 2: 5}, 11)
    {0: 10, 1: 11, 2: 5}
    """
    total = backlog(start, end)
    ends, left = {}, total if limit is None else min(limit, total)
    for part in sorted(end, key=lambda part: end[part] - start[part]):
        waiting = max(0, end[part] - start[part])
        share = waiting * left // total if total else 0
        ends[part], left, total = start[part] + share, left - share, total - waiting
    return dict(sorted(ends.items()))


def _listed(counts: Offsets) -> str:
    shown = ", ".join(f"{count:,} in partition {part}" for part, count in list(counts.items())[:10])
    return shown + ", ..." * (len(counts) > 10)
