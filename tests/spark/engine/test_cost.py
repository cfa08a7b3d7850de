"""What a run costs, in things that can be counted. Times belong to the benchmarks."""

import re

import pytest

from lakelogic_spark import apply_contract, run_contract
from lakelogic_spark.spark.background import background
from tests.helpers import contract_from, failures, ledger, values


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


def test_forty_columns_stay_in_one_loop_of_methods_that_the_jvm_compiles(spark, tmp_path):
    kinds = ["int", "double", "decimal(9,2)", "string"] * 10
    spark.range(0, 50, 1, 1).selectExpr(*(f"string(id) AS c{n}" for n in range(40))).write.parquet(
        str(tmp_path / "in")
    )
    contract = {
        "model": {"fields": [{"name": f"c{n}", "type": kind} for n, kind in enumerate(kinds)]},
        "quality": {"row_rules": [{"name": f"r{n}", "sql": f"c{n} != '{n}'"} for n in range(40)]},
    }
    result = apply_contract(contract_from(tmp_path, contract), spark.read.parquet(str(tmp_path / "in")))
    assert values(result.good, "c0") == [(n,) for n in range(40, 50)]
    assert failures(result.bad, "c0") == sorted(((str(n), f"r{n}") for n in range(40)), key=repr)
    for rows in (result.good, result.bad):
        plan = rows._jdf.queryExecution().executedPlan()
        code = spark._jvm.org.apache.spark.sql.execution.debug.package.codegenString(plan)
        (largest,) = re.findall(r"maxMethodCodeSize:(\d+)", code)
        assert 0 < int(largest) < 8000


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
