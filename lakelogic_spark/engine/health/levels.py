"""Judge a run against a contract's service levels. A run and `status` both do it here, with no Spark."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lakelogic_spark.engine.health.volume import expected_band
from lakelogic_spark.reports.model import Ledger, LevelResult, RowRuleResult
from lakelogic_spark.reports.status import PastRun
from lakelogic_spark.reports.text import duration
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.operations import Freshness, Schedule, ServiceLevels

HALF_DAY = datetime.timedelta(hours=12)
_NOT_ORDINARY = {
    "nothing new": "there was nothing new",
    "backfill": "a backfill is not an ordinary batch",
    "full refresh": "a full refresh is not an ordinary batch",
}


def unjudged(name: str, threshold: object, reason: str) -> LevelResult:
    return LevelResult(name, None, None, threshold, reason)


def judge_freshness(level: Freshness, newest: float | str, what: str, time: datetime.datetime) -> LevelResult:
    """`newest` is the time of `what`, in seconds, or why it is not known. The value is in hours."""
    threshold = round(level.hours, 4)
    if isinstance(newest, str):
        return unjudged(level.name, threshold, newest)
    age = max(0.0, time.timestamp() - newest)
    old, limit = duration(age), duration(level.hours * 3600)
    about = "" if old != limit else "just over " if age > level.hours * 3600 else "nearly "
    detail = f"{what} is {about}{old} old; the limit is {limit}"
    return LevelResult(level.name, age <= level.hours * 3600, round(age / 3600, 4), threshold, detail)


def judge_batch(
    contract: Contract, run: PastRun, earlier: Sequence[PastRun], reasons: Mapping[str, str]
) -> Iterator[LevelResult]:
    """The levels that a ledger and what was `measured` settle. `reasons` say why a level was not measured."""
    levels = contract.service_levels
    if wanted := levels.availability:
        if (percent := run.measured.get("availability")) is None:
            reason = reasons.get("availability") or (
                "it was not measured" if run.rows.accepted else "no good row"
            )
            yield unjudged("availability", wanted.percent, reason)
        else:
            detail = (
                f"{_percent(percent)} of the rows have '{wanted.column}'; the least is {wanted.percent:g}%"
            )
            yield LevelResult("availability", percent >= wanted.percent, percent, wanted.percent, detail)
    for result in _counts(levels, run, earlier, _NOT_ORDINARY.get(run.kind) or _uneven_batches(contract)):
        yield replace(result, warn_only=levels.counts_warn_only)
    yield from _shares(levels, run)


def has_counts(contract: Contract) -> bool:
    """Whether the size of a batch means anything."""
    return not _uneven_batches(contract)


def _uneven_batches(contract: Contract) -> str:
    topic = contract.source.topic
    is_one_batch = topic and topic.interval is None and topic.max_offsets is None
    return (
        "a stream's batches are cut at no meaningful place"
        if contract.selection.is_stream and not is_one_batch
        else ""
    )


def _counts(
    levels: ServiceLevels, run: PastRun, earlier: Sequence[PastRun], reason: str
) -> Iterator[LevelResult]:
    count = run.rows.accepted
    for name, word in (("min_rows", "least"), ("max_rows", "most")):
        if bound := levels.bounds.get(name):
            limit = int(bound.value)
            passed = count >= limit if name == "min_rows" else count <= limit
            detail = f"{count:,} good rows; the {word} is {limit:,}"
            yield unjudged(name, limit, reason) if reason else LevelResult(name, passed, count, limit, detail)
    if not levels.anomaly:
        return
    reason = reason or ("it was accepted as the new normal" if run.is_new_normal else "")
    band = reason or expected_band(levels.anomaly, earlier, run.time)
    if isinstance(band, str):
        yield unjudged("volume", None, band)
    else:
        detail = (
            f"{count:,} good rows; about {band.usual:,.0f} are usual, from {band.least:,} to {band.most:,}"
        )
        yield LevelResult("volume", band.least <= count <= band.most, count, [band.least, band.most], detail)


def _shares(levels: ServiceLevels, run: PastRun) -> Iterator[LevelResult]:
    rows = run.rows
    judged = rows.accepted + rows.quarantined
    for name, count, word in (
        ("min_good_ratio", rows.accepted, "are good; the least"),
        ("max_quarantine_ratio", rows.quarantined, "are quarantined; the most"),
    ):
        if (bound := levels.bounds.get(name)) and not judged:
            yield unjudged(name, bound.value, "there was no row")
        elif bound:
            share = count / judged
            passed = share >= bound.value if name == "min_good_ratio" else share <= bound.value
            detail = f"{_percent(share * 100)} of the rows {word} is {bound.value * 100:g}%"
            yield LevelResult(name, passed, share, bound.value, detail)
    for severity, bound in levels.by_severity.items():
        name = f"min_good_ratio.{severity}"
        if (good := run.measured.get(name)) is None:
            yield unjudged(name, bound.value, "no rule of that severity met a row")
        else:
            detail = (
                f"{_percent(good * 100)} of the rows pass these rules; the least is {bound.value * 100:g}%"
            )
            yield LevelResult(name, good >= bound.value, good, bound.value, detail)


def shares_by_severity(
    levels: ServiceLevels, rows: Ledger, rules: Sequence[RowRuleResult]
) -> dict[str, float]:
    """Rows that only warn are counted by rule, so for those severities it is the share of the worst rule."""
    judged, shares = rows.accepted + rows.quarantined, {}
    for severity in levels.by_severity if judged else ():
        if failed := [rule.failed for rule in rules if rule.severity == severity]:
            bad = rows.quarantined if severity == "error" else min(max(failed), judged)
            shares[f"min_good_ratio.{severity}"] = (judged - bad) / judged
    return shares


def last_deadline(completion: datetime.time, time: datetime.datetime) -> datetime.datetime:
    today = datetime.datetime.combine(time.date(), completion.replace(tzinfo=None), datetime.timezone.utc)
    return today if today <= time else today - datetime.timedelta(days=1)


def judge_completion(
    schedule: Schedule, runs: Sequence[PastRun], time: datetime.datetime, *, is_run: bool, sees_all: bool
) -> Iterator[LevelResult]:
    """A run is due in the twelve hours before each deadline. Of those after it, only the first is late.

    `is_run` says that one is finishing at `time`, and `sees_all` that no success is missing from `runs`.
    """
    if not schedule.completion:
        return
    deadline, due = last_deadline(schedule.completion, time), f"{schedule.completion:%H:%M}"
    is_done = any(run.status == "succeeded" and run.time >= deadline - HALF_DAY for run in runs)
    if schedule.only_in:
        yield unjudged("completion", due, _elsewhere(schedule))
    elif is_done or (is_run and time - deadline >= HALF_DAY):
        yield LevelResult("completion", True, None, due, f"a run has succeeded for {due} UTC")
    elif not runs:
        yield unjudged("completion", due, "there is no earlier run")
    elif not sees_all:
        yield unjudged("completion", due, "without a run log, a run that loads nothing leaves no trace")
    else:
        late = (time - deadline).total_seconds()
        detail = f"no run had succeeded for {due} UTC, which was {duration(late)} ago"
        yield LevelResult("completion", False, round(late / 60, 1), due, detail)


def judge_duration(schedule: Schedule, seconds: float | None) -> Iterator[LevelResult]:
    """The value is in minutes."""
    if (limit := schedule.max_minutes) is None:
        return
    if schedule.only_in or seconds is None:
        yield unjudged("duration", limit, _elsewhere(schedule) or "only a run log keeps a run's duration")
    else:
        detail = f"the run took {duration(seconds)}; the limit is {duration(limit * 60)}"
        yield LevelResult(
            "duration", seconds <= limit * 60, round(seconds / 60, 2), limit, detail, warn_only=True
        )


def _elsewhere(schedule: Schedule) -> str:
    return f"it applies only in {', '.join(schedule.only_in)}" if schedule.only_in else ""


def _percent(value: float) -> str:
    """With as many digits as tell it from all and from none.

    >>> _percent(50), _percent(12.3456), _percent(99.9996)
    ('50%', '12.35%', '99.9996%')
    """
    digits = next((n for n in range(2, 10) if round(value, n) not in (0, 100)), 0)
    return f"{round(value, digits):.10g}%"
