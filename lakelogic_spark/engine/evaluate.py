"""Carry out a plan up to its outputs: stage what must be staged, and count."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler import quarantine
from lakelogic_spark.compiler.checks import dataset_rules
from lakelogic_spark.compiler.contract import ContractPlan
from lakelogic_spark.compiler.flow import Count, Plan
from lakelogic_spark.engine.events import stage
from lakelogic_spark.errors import DataError
from lakelogic_spark.reports.model import DatasetRuleResult, Ledger, RowRuleResult, StepCount
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier


@dataclass(frozen=True)
class Counts:
    """`rows` by view; `warned` by the number of a check that keeps its rows."""

    rows: dict[str, int]
    warned: Counter[int]


@dataclass(frozen=True)
class Tally:
    """The rejected rows: how many at each group, and how many failed each rule there."""

    by_group: Counter[str]
    by_rule: Counter[tuple[str, str]]


def stage_views(views: Views, plan: Plan, staging: Staging) -> None:
    """Stage the views that the plan asks for. From then on every query sees the same rows."""
    order = {view.name: position for position, view in enumerate(plan.views)}
    for name in sorted(plan.staged, key=lambda name: order.get(name, -1)):
        with stage("staging rows"), views.explain_errors("stage the rows"):
            views.substitute(name, staging.materialize(views.frame(name)))


def check_links(views: Views, plan: Plan) -> None:
    for guard in plan.link_checks:
        with views.explain_errors("check the links"):
            found = [str(row[0]) for row in views.frame(guard.view).limit(11).collect()]
        if found:
            raise DataError([guard.problem(found)])


def count(views: Views, plan: Plan) -> Counts:
    """All the ledger's counts, in one query."""
    counted = list(dict.fromkeys(entry.view for entry in plan.counts if isinstance(entry, Count)))
    for name in [*counted, *plan.warned]:
        views.frame(name)
    queries = [
        f"SELECT {-1 - position} AS what, count(*) AS n FROM {identifier(name)}"
        for position, name in enumerate(counted)
    ]
    for name in plan.warned:
        failures = f"SELECT explode(split({hidden.WARNED}, ',')) AS what FROM {identifier(name)}"
        queries.append(f"SELECT CAST(what AS INT), count(*) FROM ({failures}) GROUP BY 1")
    found: Counter[int] = Counter()
    with stage("counting rows"), views.explain_errors("count the rows"):
        for what, total in views.spark.sql(" UNION ALL ".join(queries)).collect():
            found[what] += total
    return Counts({name: found[-1 - position] for position, name in enumerate(counted)}, found)


def measure(views: Views, planned: ContractPlan) -> list[DatasetRuleResult]:
    """Evaluate the dataset rules."""
    results = []
    for item in planned.dataset_queries:
        with stage("checking dataset rules"), views.explain_errors(f"evaluate {item.rule.label}"):
            rows = views.frame(item.view).limit(1).collect()
        rule, value = item.rule, rows[0][0] if rows else None
        passed = dataset_rules.passes(rule, value)
        if views.hide_values_in_errors and not isinstance(value, int | float | Decimal | None):
            value = "***"
        results.append(
            DatasetRuleResult(
                rule.name,
                rule.check,
                passed,
                float(value) if isinstance(value, Decimal) else value,
                rule.severity,
            )
        )
    return results


def tally(rejected: DataFrame | None) -> Tally:
    """Count rows of the quarantine's shape."""
    result = Tally(Counter(), Counter())
    if rejected is None:
        return result
    failures = rejected.select(
        quarantine.CHECK_GROUP, F.posexplode(quarantine.FAILED_RULES).alias("position", "rule")
    )
    totals = failures.groupBy(quarantine.CHECK_GROUP, "rule").agg(
        F.count("*"), F.count_if(F.col("position") == 0)
    )
    for group, rule, failed, rows in totals.collect():
        result.by_group[group] += rows
        result.by_rule[group, rule] += failed
    return result


def account(
    plan: Plan, counts: Counts, rejected: Tally
) -> tuple[Ledger, list[StepCount], list[RowRuleResult]]:
    """Follow the rows through the plan. What is left at the end is what the target must receive."""
    read, present, steps = 0, 0, []
    rules: dict[tuple[str, str], RowRuleResult] = {}
    for entry in plan.counts:
        if isinstance(entry, Count):
            total = counts.rows[entry.view]
            if entry.step:
                steps.append(StepCount(entry.step, entry.phase, present, total))
            else:
                read = total
            present = total
            continue
        present -= rejected.by_group[entry.name]
        tallied = set()
        for number, check in entry.checks.items():
            result = rules.setdefault(
                (check.rule, check.severity), RowRuleResult(check.rule, entry.phase, check.severity, 0)
            )
            if check.severity != "error":
                result.failed += counts.warned[number]
            elif check.rule not in tallied:
                tallied.add(check.rule)
                result.failed += rejected.by_rule[entry.name, check.rule]
    removed = sum(max(0, step.rows_in - step.rows_out) for step in steps)
    added = sum(max(0, step.rows_out - step.rows_in) for step in steps)
    return Ledger(read, removed, added, sum(rejected.by_group.values()), present), steps, list(rules.values())
