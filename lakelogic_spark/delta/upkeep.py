"""OPTIMIZE and VACUUM, when a table is due for them."""

from collections.abc import Sequence
from itertools import takewhile

from lakelogic_spark.delta.marks import Commit
from lakelogic_spark.delta.table import Table

MAX_FILES = 50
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
    if history.where(
        "operation = 'VACUUM END' AND timestamp > current_timestamp() - INTERVAL 1 DAY"
    ).isEmpty():
        table.execute(
            f"VACUUM {table.sql}" + ("" if retention_hours is None else f" RETAIN {retention_hours} HOURS")
        )
