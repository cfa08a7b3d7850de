"""What a run costs, in things that can be counted. Times belong to the benchmarks."""

import re

import pytest

from lakelogic_spark import apply_contract, run_contract
from lakelogic_spark.engine.superseding import Superseder
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.settings import job_settings, session_for_log
from tests.helpers import contract_from, delta, failures, ledger, values, write
from tests.spark.sources.reading import Result


@pytest.mark.usefixtures("interpreted")
def test_jobs_and_scans_do_not_grow_with_the_rules_or_service_levels(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("lakelogic_spark.engine.evaluate._SMALL_BATCH", 0)
    spark.range(0, 600, 1, 1).selectExpr("id", "now() AS at").write.parquet(str(tmp_path / "in"))
    context, executions = spark.sparkContext, spark._jsparkSession.sharedState().statusStore()

    def cost(rules, **more):
        text = {"quality": {"row_rules": [{"name": f"r{n}", "sql": f"id != {n}"} for n in range(rules)]}}
        spark.conf.set("spark.sql.ui.explainMode", "formatted")
        context.setJobGroup(f"rules {rules}", "")
        report = run_contract(
            contract_from(tmp_path, text | more), spark, source=tmp_path / "in", target=tmp_path / f"t{rules}"
        )
        assert (ledger(report), report.execution["mode"]) == ((600, 0, 0, rules, 600 - rules), "direct")
        context._jsc.sc().listenerBus().waitUntilEmpty()
        jobs = set(context.statusTracker().getJobIdsForGroup(f"rules {rules}"))
        recent = executions.executionsList(max(0, executions.executionsCount() - 60), 60)
        plans = [
            e.physicalPlanDescription()
            for e in map(recent.apply, range(recent.size()))
            if any(e.jobs().contains(job) for job in jobs)
        ]
        scans = [plan for plan in plans if "binaryFile" not in plan]  # Those only list the files.
        return len(jobs), sum(
            len(re.findall(r"Location: InMemoryFileIndex.*/in[/\]]", plan)) for plan in scans
        )

    try:
        few, many = cost(5), cost(500)
        levels = {
            "freshness": {"field": "at", "threshold": 1},
            "availability": {"field": "id", "threshold": 99},
        }
        judged = cost(6, service_levels=levels | {"row_count": {"min_rows": 1, "anomaly": {"enabled": True}}})
    finally:
        spark.conf.set("spark.sql.ui.explainMode", "simple")
        context.setLocalProperty("spark.jobGroup.id", None)
    assert few == many == judged
    # A count from the footers, a look for a first bad row before the quarantine is created, and the two writes.
    assert few[1] == 4


@pytest.mark.usefixtures("interpreted")
def test_a_new_file_is_not_compared_with_the_rows_that_others_left_in_the_quarantine(
    spark, tmp_path, monkeypatch
):
    contract = contract_from(tmp_path, {"model": {"fields": [{"name": "id", "type": "int"}]}})
    compared, settled = [], Superseder._settled
    monkeypatch.setattr(
        Superseder, "_settled", lambda self: compared.append(self.earlier_runs) or settled(self)
    )
    for run_id, name in (("1", "a"), ("2", "b"), ("3", "a")):
        source = write(tmp_path / f"{name}.csv", "id\n1\nx\n")
        run_contract(contract, spark, source=source, target=tmp_path / "t", run_id=run_id)
    assert compared == [["1"]]
    states = values(delta(spark, tmp_path / "t_quarantine"), "_lakelogic_run_id", "quarantine_state")
    assert states == [("1", "superseded"), ("2", "active"), ("3", "active")]


def test_a_job_reads_a_log_in_as_many_tasks_as_one_machine_has_cores_unless_the_caller_chose(spark):
    name = "spark.databricks.delta.snapshotPartitions"
    chosen = spark.conf.get(name)
    with job_settings(spark):
        assert spark.conf.get(name) == chosen == "1"
    spark.conf.unset(name)
    try:
        with job_settings(spark):
            with job_settings(spark):
                pass
            assert spark.conf.get(name) == "2"
        assert spark.conf.get(name, None) is None
    finally:
        spark.conf.set(name, chosen)


def test_a_log_is_read_uncompiled_where_spark_keeps_few_classes_and_the_caller_never_sees_it(
    spark, monkeypatch
):
    mode = "spark.sql.codegen.factoryMode"
    with session_for_log(spark) as same:
        assert same is spark
    monkeypatch.setattr("lakelogic_spark.spark.settings._CLASSES_KEPT", "a setting that is not set")
    with session_for_log(spark) as other:
        assert (other.conf.get(mode), spark.conf.get(mode)) == ("NO_CODEGEN", "FALLBACK")


def test_a_tiny_file_is_grouped_without_a_shuffle(spark, tmp_path):
    rows = Result(spark, write(tmp_path / "a.csv", "id\n1\n1\n")).source.frame.groupBy("id").count()
    assert values(rows) == [("1", 2)]
    assert "Exchange" not in rows._jdf.queryExecution().executedPlan().toString()


def test_forty_columns_stay_in_one_loop_of_methods_that_the_jvm_compiles(spark, tmp_path):
    kinds = [*["int", "double", "decimal(9,2)", "string"] * 10, "date", "timestamp"]
    texts = [*(f"string(id) AS c{n}" for n in range(40)), "'5 Jan 2024' AS c40", "'2024/1/5 3:05 PM' AS c41"]
    spark.range(0, 50, 1, 1).selectExpr(*texts).write.parquet(str(tmp_path / "in"))
    contract = {
        "model": {"fields": [{"name": f"c{n}", "type": kind} for n, kind in enumerate(kinds)]},
        "quality": {"row_rules": [{"name": f"r{n}", "sql": f"c{n} != '{n}'"} for n in range(40)]},
    }
    result = apply_contract(contract_from(tmp_path, contract), spark.read.parquet(str(tmp_path / "in")))
    assert values(result.good, "c0") == [(n,) for n in range(40, 50)]
    times = result.good.selectExpr("string(c40)", "string(c41)")
    assert set(values(times)) == {("2024-01-05", "2024-01-05 15:05:00")}
    assert failures(result.bad, "c0") == sorted(((str(n), f"r{n}") for n in range(40)), key=repr)
    for rows in (result.good, result.bad):
        plan = rows._jdf.queryExecution().executedPlan()
        code = spark._jvm.org.apache.spark.sql.execution.debug.package.codegenString(plan)
        (largest,) = re.findall(r"maxMethodCodeSize:(\d+)", code)
        assert 0 < int(largest) < 8000


def test_csv_is_parsed_in_a_loop_of_its_own(spark, tmp_path):
    rows = Result(spark, write(tmp_path / "a.csv", "id,day\n1,2024-01-05\n")).source.frame
    plan = rows._jdf.queryExecution().executedPlan().toString()
    assert re.search(r"(?m)^[ +-]*Project .*\n[ +-]*\*\(1\) Generate stack", plan)


@pytest.mark.main_path
def test_background_jobs_belong_to_the_callers_group(spark):
    context = spark.sparkContext
    context.setJobGroup("the caller's", "")
    try:
        with background(spark) as threads:
            assert threads.start(spark.range(3).count).result() == 3
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    assert context.statusTracker().getJobIdsForGroup("the caller's")
