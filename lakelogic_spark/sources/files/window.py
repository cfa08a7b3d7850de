"""The files in the dated folders that `source.partition` asks for."""

import datetime
import re
from collections.abc import Sequence

from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.spark.files import File
from lakelogic_spark.spec.source import Partition


def in_window(files: Sequence[File], partition: Partition, warnings: list[Problem]) -> list[File]:
    """The files whose dated folder overlaps the days that `partition` asks for."""
    lookback = partition.lookback_days
    recent = datetime.date.min if lookback is None else now().date() - datetime.timedelta(days=lookback)
    first, last = partition.start or recent, partition.end or datetime.date.max
    days = {file: _folder_date(file.path, partition.format.strip("/")) for file in files}
    if strays := [file.path for file, day in days.items() if not day]:
        message = f"{list_paths(strays)}: not in a folder like {partition.format}, and not read"
        warnings.append(warning(message, partition.where, "Move it, or correct the format."))
    low, high = first.timetuple(), last.timetuple()
    return [file for file, day in days.items() if day and low[: len(day)] <= day <= high[: len(day)]]


def _folder_date(path: str, format: str) -> tuple[int, ...]:
    """Year, month and day, as far as `format` has them, of the last folders that fit it; else empty.

    Not strptime, which refuses a format that repeats a code.

    >>> _folder_date("in/2024/2024-03/a.csv", "%Y/%Y-%m")
    (2024, 3)
    """
    pattern = re.sub("%(.)", lambda code: r"(\d{4})" if code[1] == "Y" else r"(\d\d?)", re.escape(format))
    matches = list(re.finditer(f"/{pattern}/", path))
    parts = dict(zip(re.findall("%(.)", format), matches[-1].groups(), strict=True)) if matches else {}
    return tuple(int(parts[code]) for code in "Ymd" if code in parts)
