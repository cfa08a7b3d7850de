"""Read a source's spans of time: its window, and its watermark's overlap."""

import datetime
import re
from decimal import Decimal

from lakelogic_spark.errors import Problem
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.source import Window

_UNITS = {
    "ms millisecond": 0.001, "s sec second": 1, "m min minute": 60, "h hr hour": 3600, "d day": 86_400,
    "w week": 7 * 86_400, "mo month": 30 * 86_400,
}  # fmt: skip
_SECONDS = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,9})?"
_LONGEST = 500 * 365 * 86_400
_WINDOW_KEYS = {"lookback": "lookback", "from_date": "date_range", "to_date": "date_range"}


def seconds_in(text: str) -> float | None:
    """A span such as `10m` or `3 days`; None if it is none.

    >>> seconds_in("10m"), seconds_in("1.5 Hours"), seconds_in("10")
    (600.0, 5400.0, None)
    """
    if not (found := re.fullmatch(rf"({_NUMBER}) *([a-z]+)", text.strip().lower())):
        return None
    unit = _SECONDS.get(found[2]) or _SECONDS.get(found[2].removesuffix("s"))
    return float(found[1]) * unit if unit and float(found[1]) * unit <= _LONGEST else None


def read_overlap(source: Settings, problems: list[Problem]) -> datetime.timedelta | Decimal | None:
    if (text := source.get("watermark_overlap")) is None:
        return None
    if re.fullmatch(_NUMBER, text):
        return Decimal(text)
    if (seconds := seconds_in(text)) is None:
        hint = "Write a time such as 10m, 2h or 1d; for a number column, a plain number."
        problems.append(
            Problem(f"watermark_overlap cannot be '{text}'", source.at("watermark_overlap"), hint)
        )
    return datetime.timedelta(seconds=seconds or 0)


def read_window(source: Settings, problems: list[Problem]) -> Window | None:
    strategy, where = source.get("watermark_strategy"), source.at("watermark_strategy")
    for key, owner in _WINDOW_KEYS.items():
        if source.get(key) and strategy != owner:
            message = f"'{key}' needs 'watermark_strategy: {owner}'"
            problems.append(Problem(message, source.key_at(key), "Set that, with a watermark_field."))
    if strategy not in _WINDOW_KEYS.values():
        return None
    if "watermark_field" not in source:
        problems.append(Problem(f"{strategy} needs a watermark_field", where, "Name a date or a timestamp."))
    column = source.get("watermark_field", "")
    if strategy == "lookback":
        text = source.get("lookback") or "7 days"
        if not (seconds := seconds_in(f"{text} days" if text.isdecimal() else text)):
            problems.append(
                Problem(f"lookback cannot be '{text}'", source.at("lookback"), "Write it like 3 days.")
            )
        return Window(column, where, lookback=datetime.timedelta(seconds=seconds or 0))
    first, last = (read_day(source, key, problems) for key in ("from_date", "to_date"))
    if not (source.get("from_date") or source.get("to_date")):
        problems.append(Problem("date_range needs from_date or to_date", where, "Add one, or both."))
    if first and last and first > last:
        problems.append(Problem("from_date is after to_date", source.at("from_date"), "Swap them."))
    return Window(column, where, first, last)


def read_day(settings: Settings, key: str, problems: list[Problem]) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(settings[key]) if settings.get(key) else None
    except ValueError:
        problems.append(Problem(f"{key} is not a date", settings.at(key), "Write it like 2024-01-31."))
        return None
