"""The days that a run is asked to replace. Checking them needs no Spark."""

import datetime
from dataclasses import replace

from lakelogic_spark.errors import SpecError, warning
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import Backfill

Day = datetime.date | str | None


def day_range(first: Day, last: Day, *, full_refresh: bool) -> tuple[datetime.date, datetime.date] | None:
    """Both ends, of which one may be left open; None if neither is given."""
    if first is None and last is None:
        return None
    if full_refresh:
        raise SpecError("a run is either a backfill or a full refresh", hint="Leave one out.")
    days = _day(first, "--reprocess-from", datetime.date.min), _day(last, "--reprocess-to", datetime.date.max)
    if days[0] > days[1]:
        raise SpecError(f"--reprocess-from {days[0]} is after --reprocess-to {days[1]}", hint="Swap them.")
    return days


def as_backfill(contract: Contract, first: datetime.date, last: datetime.date) -> Contract:
    if obstacle := _obstacle(contract):
        raise SpecError(obstacle[0], contract.target.where, obstacle[1])
    days = Backfill(contract.reprocess_column or contract.target.partition_by[0], first, last)
    return replace(contract, selection=replace(contract.selection, backfill=days))


def in_project(contract: Contract, first: Day, last: Day) -> tuple[Contract, Day, Day]:
    """A folder's contract with its days. One that cannot be backfilled runs as usual."""
    if (first, last) != (None, None) and (obstacle := _obstacle(contract)):
        said = warning(f"{obstacle[0]}, so it runs as usual", contract.target.where, obstacle[1])
        return replace(contract, warnings=(*contract.warnings, said)), None, None
    return contract, first, last


def _obstacle(contract: Contract) -> tuple[str, str] | None:
    """Why it cannot be backfilled, and what to do."""
    spec = contract.target
    if contract.selection.window or (contract.source.topic and contract.selection.is_stream):
        what = "a topic is read by offsets" if contract.source.topic else "the source has a window of its own"
        return (
            f"{what}, not by a backfill's days",
            "Backfill from other rows with --source, or use date_range.",
        )
    if spec.scd2:
        return (
            "an scd2 history has no days to replace",
            "Load the corrected rows: they correct their versions.",
        )
    if spec.format != "delta":
        return f"a {spec.format} target cannot replace some of its rows", "Use 'format: delta'."
    if not (contract.reprocess_column or spec.partition_by):
        return "the contract has no date to backfill by", "Set materialization.reprocess_date_column."
    return None


def _day(value: Day, flag: str, default: datetime.date) -> datetime.date:
    try:
        return default if value is None else datetime.date.fromisoformat(str(value))
    except ValueError:
        raise SpecError(f"{flag} '{value}' is not a date", hint="Write it like 2024-01-31.") from None
