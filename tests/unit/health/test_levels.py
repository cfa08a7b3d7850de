"""Judging a run, from its ledger and the runs before it."""

import datetime

import pytest

from lakelogic_spark.engine.health import levels
from lakelogic_spark.reports.html.pages import render
from lakelogic_spark.reports.model import Ledger, RowRuleResult
from lakelogic_spark.reports.status import PastRun, StatusReport, TableStatus
from tests.helpers import contract_from, write

MONDAY = datetime.datetime(2024, 1, 1, 4, tzinfo=datetime.timezone.utc)


def run(day, rows, status="succeeded", kind="ordinary", bad=0, **more):
    ledger = Ledger(read=rows + bad, quarantined=bad, accepted=rows)
    return PastRun(f"r{day}", MONDAY + datetime.timedelta(days=day), status, ledger, kind, **more)


def judged(contract, runs):
    """The last of `runs`, which are oldest first."""
    return {level.name: level for level in levels.judge_batch(contract, runs[-1], runs[-2::-1], {})}


def with_anomaly(folder, **settings):
    return contract_from(
        folder, {"service_levels": {"row_count": {"anomaly": {"enabled": True, **settings}}}}
    )


@pytest.mark.parametrize(
    ("settings", "sizes", "passed", "band"),
    [
        ({}, [100] * 5 + [10], False, [50, 200]),
        ({}, [100] * 5 + [50], True, [50, 200]),
        ({}, [100] * 5 + [201], False, [50, 200]),
        ({}, [100] * 4 + [10], None, None),
        ({}, [0] * 5 + [10], None, None),
        ({}, [9000, 100, 100, 100, 100, 100], True, [50, 200]),
        ({"method": "rolling_average"}, [600, 100, 100, 100, 100, 99], False, [100, 400]),
        ({"lookback_runs": 3}, [9, 9, 9, 9, 100, 100, 100, 100], True, [50, 200]),
        ({"min_ratio": 0.1}, [30] * 5 + [3], True, [3, 60]),
    ],
)
def test_volume(tmp_path, settings, sizes, passed, band):
    found = judged(with_anomaly(tmp_path, **settings), [run(*pair) for pair in enumerate(sizes)])["volume"]
    assert (found.passed, found.threshold) == (passed, band)


def test_only_ordinary_published_runs_are_a_baseline(tmp_path):
    contract, runs = with_anomaly(tmp_path), [run(day, 100) for day in range(5)]
    for other in ({"status": "failed"}, *({"kind": k} for k in ("nothing new", "backfill", "full refresh"))):
        assert judged(contract, [*runs, *[run(5, 1, **other)] * 9, run(6, 90)])["volume"].threshold == [
            50,
            200,
        ]
    assert judged(contract, [*runs, run(6, 9000, kind="full refresh")])["volume"].passed is None


def test_an_accepted_size_is_the_baseline_at_once(tmp_path):
    contract, runs = (
        with_anomaly(tmp_path),
        [*(run(day, 100) for day in range(9)), run(9, 10, is_new_normal=True)],
    )
    assert judged(contract, runs)["volume"].passed is None
    assert [judged(contract, [*runs, run(10, rows)])["volume"].passed for rows in (10, 100)] == [True, False]


def test_a_weekly_pattern_raises_no_false_alarm_under_seasonal_median(tmp_path):
    week = [1000, 1100, 950, 1050, 1200, 200, 90]
    runs = [run(day, week[day % 7] + day) for day in range(70)]

    def alarms(method):
        contract = with_anomaly(tmp_path, method=method)
        return [day for day in range(70) if judged(contract, runs[: day + 1])["volume"].passed is False]

    assert alarms("seasonal_median") == []
    assert alarms("median") == [day for day in range(70) if day % 7 > 4]
    seasonal = with_anomaly(tmp_path, method="seasonal_median")
    # The Mondays of the last 35 days are days 35 to 63, of which the middle one had 1,049 rows.
    found = judged(seasonal, [*runs, run(70, 200)])["volume"]
    assert (found.passed, found.threshold) == (False, [525, 2098])


def test_counts_and_shares(tmp_path):
    quality = "{min_good_ratio: 0.9, max_quarantine_ratio: 0.05, by_severity: {warning: {min_good_ratio: 0.8}, low: {min_good_ratio: 1}}}"
    write(
        tmp_path / "_domain.yaml",
        f"slo: {{quality: {quality}, row_count: {{gold: {{max_rows: 89, warn_only: true}}}}}}",
    )
    contract, last = contract_from(tmp_path, "tier: gold"), run(0, 90, bad=10)
    rules = [RowRuleResult("a", "pre", "warning", 30), RowRuleResult("b", "pre", "warning", 5)]
    last.measured = levels.shares_by_severity(contract.service_levels, last.rows, rules)
    assert {name: (level.verdict, level.value) for name, level in judged(contract, [last]).items()} == {
        "max_rows": ("warning", 90),
        "min_good_ratio": ("passed", 0.9),
        "max_quarantine_ratio": ("BREACHED", 0.1),
        "min_good_ratio.warning": ("BREACHED", 0.7),
        "min_good_ratio.low": ("not judged", None),
    }


@pytest.mark.parametrize(
    ("earlier", "hour", "of_a_run", "of_status"),
    [
        pytest.param([-19.5], 4.5, True, True, id="before the deadline"),
        pytest.param([-19.5], 5.5, False, False, id="after it"),
        pytest.param([-18.5], 5.5, False, False, id="late every day"),
        pytest.param([4], 14, True, True, id="a later run of the day"),
        pytest.param([-44], 4.5, True, False, id="yesterday was missed"),
    ],
)
def test_completion(tmp_path, earlier, hour, of_a_run, of_status):
    write(tmp_path / "_domain.yaml", "slo: {schedule: {expected_completion_utc: 5:00}}")
    schedule = contract_from(tmp_path, "version: 1.0.0").service_levels.schedule
    runs, time = [run((at - 4) / 24, 1) for at in earlier], MONDAY + datetime.timedelta(hours=hour - 4)
    assert [
        level.passed
        for is_run in (True, False)
        for level in levels.judge_completion(schedule, runs, time, is_run=is_run, sees_all=True)
    ] == [of_a_run, of_status]


def test_the_status_page_keeps_names_as_text_and_loads_nothing():
    name = '</svg><script>alert("x")</script>'
    runs = [run(1, 5, "failed", error=name), run(0, 50, bad=2)]
    tables = [TableStatus(name, name, name, runs=runs, waiting=2, waiting_by_rule={name: 2})]
    page = render(StatusReport(title=name, tables=[*tables, TableStatus("b", "b.yaml", needs=[0])]))
    assert "<script" not in page and "http" not in page.replace("http-equiv", "")
    assert (page.count("<svg"), page.count("</svg>"), page.count('class="edge"')) == (2, 2, 1)
