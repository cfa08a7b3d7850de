"""OPTIMIZE and VACUUM, when a table is due for them."""

from collections.abc import Sequence
from itertools import takewhile

from lakelogic_spark.delta.marks import Commit
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import RunError
from lakelogic_spark.sql.quoting import literal

MAX_FILES = 50
_FILES_KEPT, _LOG_KEPT = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
_DEFAULTS = {_FILES_KEPT: "interval 7 days", _LOG_KEPT: "interval 30 days"}
_FILES_WRITTEN = ("numFiles", "numAddedFiles", "numTargetFilesAdded")


def has_piled_up(files: int, recent: Sequence[Commit]) -> bool:
    """`recent` are the last `MAX_FILES` commits. Files that the last OPTIMIZE left do not count again."""
    since = list(takewhile(lambda commit: commit.operation != "OPTIMIZE", recent))
    written = sum(int(commit.metrics.get(name, 0)) for commit in since for name in _FILES_WRITTEN)
    return files >= MAX_FILES and (len(since) == len(recent) or written >= MAX_FILES)


def compact(table: Table) -> None:
    files = table.detail()["numFiles"]
    if files >= MAX_FILES and has_piled_up(files, table.history(MAX_FILES)):
        table.execute(f"OPTIMIZE {table.sql}")


def vacuum(table: Table, retention_hours: int | None) -> None:
    """It lists every file, so it is left out if the recent history shows one within a day."""
    history = table.spark.sql(f"DESCRIBE HISTORY {table.sql} LIMIT {MAX_FILES}")
    recent = history.where("operation = 'VACUUM END' AND timestamp > current_timestamp() - INTERVAL 1 DAY")
    if recent.isEmpty():
        if retention_hours is not None:
            _retain(table, retention_hours)
        table.execute(f"VACUUM {table.sql}")


def _retain(table: Table, hours: int) -> None:
    """Delta 4.4 ignores RETAIN and goes by the table's property, which may not exceed the log's retention."""
    properties = _DEFAULTS | table.properties()
    ends = (f"timestamp_seconds(0) + CAST({literal(properties[name])} AS INTERVAL)" for name in _DEFAULTS)
    found = table.spark.range(1).selectExpr(*(f"unix_seconds({end}) / 3600" for end in ends)).collect()[0]
    kept = dict(zip(_DEFAULTS, found, strict=True))
    if kept[_FILES_KEPT] > hours:
        message = f"it keeps old files for {kept[_FILES_KEPT]:g} hours, and vacuum_retention_hours is {hours}"
        raise RunError(message, hint=f"Raise that, or lower {_FILES_KEPT} on the table.")
    if longer := {name: f"interval {hours} hours" for name in kept if kept[name] < hours}:
        table.set_properties(longer)
