"""Service levels on real tables: the gate, the history, and `status`."""

import datetime
import json
import os
import time

import pytest

from lakelogic_spark import DataError, SpecError, run_contract
from lakelogic_spark.cli import main
from tests.helpers import contract_from, delta, write, write_jsonl

pytestmark = pytest.mark.usefixtures("interpreted")
NOW = datetime.datetime.now(datetime.timezone.utc)


def hours_ago(hours):
    return (NOW - datetime.timedelta(hours=hours)).isoformat()


def levels(report):
    return {level["name"]: level["passed"] for level in report["service_levels"]}


def status(folder, capsys, name="orders.yaml"):
    capsys.readouterr()
    code = main(["status", str(folder / name), "--json", "--report", str(folder / "status.html")])
    return code, *json.loads(capsys.readouterr().out)["tables"]


def test_a_batch_a_tenth_the_size_is_stopped_and_alerts_once(spark, tmp_path, hook, capsys):
    receiver = {"type": "webhook", "target": f"http://{hook.host}/a", "on_events": ["failure", "slo_breach"]}
    contract = contract_from(
        tmp_path,
        {
            "materialization": {"strategy": "overwrite", "target_path": str(tmp_path / "t")},
            "service_levels": {"row_count": {"anomaly": {"enabled": True}}, "on_breach": "fail"},
            "notifications": [receiver],
        },
    )

    def run(rows, **options):
        return run_contract(contract, spark, source=spark.range(0, rows, 1, 1), **options)

    assert [levels(run(rows).to_dict()) for rows in (100, 90, 110, 105, 95)] == [{"volume": None}] * 5
    with pytest.raises(DataError, match="10 good rows; about 100 are usual, from 50 to 200") as stopped:
        run(10, run_id="cut")
    assert (stopped.value.exit_code, delta(spark, tmp_path / "t").count()) == (1, 95)
    assert [(body["events"], body["run_id"]) for body in hook.received] == [
        (["failure", "slo_breach"], "cut")
    ]

    code, table = status(tmp_path, capsys)
    assert (code, table["state"], levels(table)) == (1, "failed", {"volume": False})
    assert [(run["status"], run["rows"]["accepted"]) for run in table["runs"][:2]] == [
        ("failed", 10),
        ("succeeded", 95),
    ]
    assert 'class="band"' in (tmp_path / "status.html").read_text()

    run(10, run_id="cut", accept_volume=True)
    assert levels(run(11, dry_run=True).to_dict()) == {"volume": True}
    code, table = status(tmp_path, capsys)
    assert (code, table["state"], len(table["runs"]), len(hook.received)) == (0, "healthy", 6, 1)


def test_good_rows_are_measured_and_a_dead_feed_is_a_breach(spark, tmp_path, capsys):
    text = f"""
        source: {{path: {tmp_path}/in, format: json, load_mode: incremental}}
        materialization: {{target_path: {tmp_path}/t}}
        model: {{fields: [{{name: id, type: int, required: true}}, {{name: at, type: timestamp}}, {{name: who, type: string}}]}}
        service_levels:
          freshness: {{field: at, threshold: 6h}}
          availability: {{field: who, threshold: 50}}
          row_count: {{min_rows: 4}}
    """
    rows = [
        (1, hours_ago(9), "a"),
        (2, hours_ago(8), None),
        (3, "9999-12-31T00:00:00Z", "c"),
        (4, None, None),
    ]
    rows.append((None, hours_ago(1), "bad"))
    write_jsonl(tmp_path / "in/1.json", [dict(zip(("id", "at", "who"), row, strict=True)) for row in rows])
    report = run_contract(contract_from(tmp_path, text), spark)
    found = {level.name: (level.passed, round(level.value)) for level in report.service_levels}
    assert found == {
        "freshness": (False, pytest.approx(8, abs=1)),
        "availability": (True, 50),
        "min_rows": (True, 4),
    }
    assert report.status == "succeeded" and "'freshness' is breached" in str(report.warnings)

    with pytest.raises(DataError, match="check the feed") as stopped:
        run_contract(contract_from(tmp_path, text + "      on_breach: fail"), spark)
    assert levels(stopped.value.report.to_dict()) == {
        "freshness": False,
        "availability": None,
        "min_rows": None,
    }
    contract_from(tmp_path, text.replace("6h", "1d"))
    code, table = status(tmp_path, capsys)
    assert (code, set(levels(table).values()), table["waiting_by_rule"]) == (0, {True}, {"id_required": 1})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("steps", "mode", "expected"),
    [
        pytest.param([], "direct", (5, 50), id="in the count"),
        pytest.param([{"derive": {"field": "n", "sql": "id + 1"}}], "direct", (5, 50), id="past a post step"),
        pytest.param([{"derive": {"field": "who", "sql": "'x'"}}], "staged", (5, 100), id="a changed column"),
        pytest.param([{"filter": "id < 2"}], "direct", (30, 100), id="after a filter"),
        pytest.param([{"sql": "SELECT * FROM source WHERE id > 1"}], "staged", (5, 0), id="after a query"),
    ],
)
def test_measures_are_of_the_rows_that_the_target_gets(spark, tmp_path, steps, mode, expected):
    times = f"timestamp'{hours_ago(0)}' - make_dt_interval(0, element_at(array(1, 30, 5), int(id) + 1)) AS at"
    spark.range(0, 3, 1, 1).selectExpr("id", times, "IF(id < 2, 'a', NULL) AS who").write.parquet(
        str(tmp_path / "in")
    )
    contract = {
        "transformations": steps,
        "quality": {"row_rules": [{"name": "positive", "sql": "id > 0"}]},
        "service_levels": {
            "freshness": {"field": "at", "threshold": 1},
            "availability": {"field": "who", "threshold": 9},
        },
    }
    report = run_contract(contract_from(tmp_path, contract), spark, source=tmp_path / "in", dry_run=True)
    assert [level.value for level in report.service_levels] == pytest.approx(expected, abs=1)
    assert (report.execution["mode"], report.rows.read) == (mode, 3)


@pytest.mark.slow
def test_the_run_log_adds_failures_and_runs_without_commits(spark, tmp_path, capsys):
    text = f"""
        materialization: {{format: parquet, strategy: overwrite, target_path: {tmp_path}/t}}
        metadata: {{run_log_table: {tmp_path}/log}}
        service_levels: {{freshness: 1h, row_count: {{anomaly: {{min_runs_before_enforcement: 2}}}}}}
    """
    contract = contract_from(tmp_path, text)
    assert status(tmp_path, capsys)[1]["state"] == "no runs"
    found = [
        levels(run_contract(contract, spark, source=spark.range(n)).to_dict())["volume"] for n in (9, 9, 1)
    ]
    assert found == [None, None, False]
    assert main(["run", str(tmp_path / "orders.yaml"), "--source", str(tmp_path / "absent.csv")]) == 3
    code, table = status(tmp_path, capsys, "")
    assert (code, table["state"], levels(table)) == (1, "failed", {"freshness": True, "volume": False})
    assert [run["status"] for run in table["runs"]] == ["failed", *["succeeded"] * 3]


@pytest.mark.slow
def test_weekdays_and_the_age_of_a_load_come_from_the_commits(spark, tmp_path, capsys):
    write(tmp_path / "_domain.yaml", "slo: {freshness: {gold: {max_delay_minutes: 60}}}")
    anomaly = {"method": "seasonal_median", "min_runs_before_enforcement": 3}
    settings = {"materialization": {"target_path": str(tmp_path / "t")}, "tier": "gold"}
    contract = contract_from(tmp_path, settings | {"service_levels": {"row_count": {"anomaly": anomaly}}})
    days = {14: 10, 13: 100, 7: 12, 6: 100, 5: 100}
    versions = [run_contract(contract, spark, source=spark.range(n)).target["version"] for n in days.values()]
    for version in range(versions[-1] + 1):
        moment = time.time() - 86_400 * dict(zip(versions, days, strict=True)).get(version, 15)
        os.utime(tmp_path / f"t/_delta_log/{version:020}.json", (moment, moment))
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    code, table = status(tmp_path, capsys)
    assert (code, levels(table)["freshness"], round(table["age_seconds"] / 86_400)) == (1, False, 5)
    report = run_contract(contract, spark, source=spark.range(11), dry_run=True)
    assert [(level.passed, level.threshold) for level in report.service_levels] == [
        (True, 1),
        (True, [6, 22]),
    ]


@pytest.mark.slow
def test_a_reload_is_not_judged_and_a_withdrawn_batch_is_forgotten(spark, tmp_path, capsys):
    text = f"""
        source: {{path: {tmp_path}/in, load_mode: incremental, changed_files: replace}}
        materialization: {{target_path: {tmp_path}/t}}
        service_levels: {{row_count: {{anomaly: {{min_runs_before_enforcement: 1, max_ratio: 1.5}}}}, on_breach: fail}}
    """
    contract = contract_from(tmp_path, text)

    def load(name, rows, first=0):
        write(tmp_path / f"in/{name}.csv", "id\n" + "".join(f"{n}\n" for n in range(first, first + rows)))
        return [(level.passed, level.threshold) for level in run_contract(contract, spark).service_levels]

    judged = [load("a", 10), load("b", 10, 10), load("a", 10, 100), load("c", 10, 20)]
    assert judged == [[(None, None)], [(True, [5, 15])]] * 2
    with pytest.raises(DataError):
        load("stray", 1, 500)
    assert status(tmp_path, capsys)[0] == 1
    (tmp_path / "in/stray.csv").unlink()
    run_contract(contract, spark)
    assert status(tmp_path, capsys)[0] == 0


def test_a_gate_on_a_column_that_is_not_there_is_refused(spark, tmp_path):
    contract = contract_from(
        tmp_path, "service_levels: {freshness: {field: idd, threshold: 1h}, on_breach: fail}"
    )
    with pytest.raises(SpecError, match="Did you mean 'id'"):
        run_contract(contract, spark, source=spark.range(1), dry_run=True)
