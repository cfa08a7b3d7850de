"""Timestamps as time since 1970, which the session's zone has no say in."""

from lakelogic_spark.sql.types import TIMESTAMP_NTZ, DataType

MICROS_PER_DAY = 86_400_000_000


def micros(time: str, kind: DataType) -> str:
    """The microseconds since 1970 in UTC."""
    if kind.kind == "timestamp":
        return f"unix_micros({time})"
    seconds = f"hour({time}) * 3600 + minute({time}) * 60 + extract(SECOND FROM {time})"
    days = f"CAST(unix_date(CAST({time} AS DATE)) AS DECIMAL(10,0))"
    return f"CAST({days} * {MICROS_PER_DAY} + ({seconds}) * 1000000 AS BIGINT)"


def in_utc(local_time: str) -> str:
    """A TIMESTAMP_NTZ as the TIMESTAMP at which clocks in UTC show it."""
    return f"timestamp_micros({micros(local_time, TIMESTAMP_NTZ)})"
