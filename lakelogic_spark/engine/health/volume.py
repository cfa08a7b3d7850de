"""How many rows a batch is expected to have, going by the runs before it."""

import datetime
import statistics
from collections.abc import Sequence

from lakelogic_spark.reports.status import Band, PastRun
from lakelogic_spark.spec.operations import Anomaly

SEASON = datetime.timedelta(days=35)


def baseline(earlier: Sequence[PastRun]) -> list[PastRun]:
    """Of runs, newest first, the ordinary ones that were published since a new normal was last accepted."""
    kept = []
    for run in earlier:
        if run.status == "succeeded" and run.kind == "ordinary":
            kept.append(run)
            if run.is_new_normal:
                break
    return kept


def is_enough(anomaly: Anomaly, earlier: Sequence[PastRun], time: datetime.datetime) -> bool:
    """Whether older runs than these would not change the band."""
    runs = baseline(earlier)
    if runs and runs[-1].is_new_normal:
        return True
    if len(runs) < max(anomaly.min_runs_before_enforcement, 1):
        return False
    if anomaly.method == "seasonal_median":
        return time.date() - runs[-1].time.date() > SEASON
    return len(runs) >= anomaly.lookback_runs


def expected_band(anomaly: Anomaly, earlier: Sequence[PastRun], time: datetime.datetime) -> Band | str:
    """The band for a batch at `time`, or the reason why there is none."""
    runs, needed = baseline(earlier), max(anomaly.min_runs_before_enforcement, 1)
    if len(runs) < needed and not (runs and runs[-1].is_new_normal):
        return f"it needs {needed} earlier runs, and has {len(runs)}"
    if anomaly.method == "seasonal_median":
        recent = (run for run in runs if time.date() - run.time.date() <= SEASON)
        if not (runs := [run for run in recent if run.time.weekday() == time.weekday()]):
            return f"there is no earlier run on a {time:%A}"
    else:
        runs = runs[: anomaly.lookback_runs]
    counts = [run.rows.accepted for run in runs]
    usual = statistics.fmean(counts) if anomaly.method == "rolling_average" else statistics.median(counts)
    if not usual:
        return "the earlier runs had no rows"
    return Band.around(usual, anomaly.min_ratio, anomaly.max_ratio)
