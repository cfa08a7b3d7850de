"""A message's place in its topic, as text. It stands wherever a file's path would.

    kafka://scans?partition=2&offset=1041&timestamp=1767225600000

The time is in milliseconds, and a message with no value has `&tombstone` at the end.
"""

from lakelogic_spark.sql.quoting import literal

_TOMBSTONE = "&tombstone"


def place(topic: str, partition: str, offset: str, time: str, is_tombstone: str) -> str:
    """`topic` is its URI; the others are SQL."""
    return (
        f"concat({literal(f'{topic}?partition=')}, {partition}, '&offset=', {offset}, "
        f"'&timestamp=', unix_millis({time}), IF({is_tombstone}, '{_TOMBSTONE}', ''))"
    )


def partition_at(place: str) -> str:
    return f"CAST({_number(place, '?partition=')} AS INT)"


def offset_at(place: str) -> str:
    return _number(place, "&offset=")


def time_at(place: str) -> str:
    return f"timestamp_millis({_number(place, '&timestamp=')})"


def is_tombstone(place: str) -> str:
    return f"coalesce(endswith({place}, '{_TOMBSTONE}'), FALSE)"


def _number(place: str, after: str) -> str:
    """NULL for what is no message's place."""
    return f"try_cast(substring_index(substring_index({place}, '{after}', -1), '&', 1) AS BIGINT)"
