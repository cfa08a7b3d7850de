"""Evaluate a compiled plan: stage what must be staged, check the links, and count. No table changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.dates import note_warnings
from lakelogic_spark.compiler.checks import dataset_rules
from lakelogic_spark.compiler.checks.groups import NOTE
from lakelogic_spark.compiler.plan import Compiled, Count, DatasetQuery, Plan, RunConstants
from lakelogic_spark.compiler.quarantine import CHECK_GROUP, FAILED_RULES
from lakelogic_spark.engine.events import stage
from lakelogic_spark.errors import DataError, FilePosition, warning
from lakelogic_spark.reports.model import DatasetRuleResult, Ledger, Results, RowRuleResult, StepCount
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.background import Background
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier

_COUNTS = "counts"
_MAX_OPERATIONS = 50
_FIRST_MEASURE = 1_000_000_000
_SMALL_BATCH = 2_000_000
"""Up to this many values, evaluating the rows once more takes next to no time."""


def evaluate(
    views: Views,
    compiled: Compiled,
    staging: Staging | None,
    batches: Sequence[Batch] = (),
    threads: Background | None = None,
) -> Evaluation:
    """Fix a plan's rows in `staging`, if given, and check its links. `batches` are what it reads.

    With `threads`, the counts are taken while the links are checked.
    """
    plan, evaluation = compiled.plan, Evaluation(views, compiled, batches)
    if staging and views.unstaged(plan.staged):
        with stage("staging rows"):
            views.stage(plan.staged, staging.materialize)
    if threads:
        evaluation.start(threads)
    for check in plan.link_checks:
        with views.explain_errors("check the links"):
            found = [str(row[0]) for row in views.frame(check.view).limit(11).collect()]
        if found:
            raise DataError([check.problem(found)])
    return evaluation


@dataclass
class Evaluation:
    """A batch's good and bad rows, for as long as `views` are open. Each count is taken once, on demand."""

    views: Views
    compiled: Compiled
    batches: Sequence[Batch]
    _started: dict[str, Callable[[], list[Row]]] = field(default_factory=dict, init=False)

    @property
    def good(self) -> DataFrame:
        return self.views.frame(self.compiled.good.view)

    @property
    def bad(self) -> DataFrame:
        """In the quarantine's shape."""
        return self.views.frame(self.compiled.bad.view)

    @property
    def run(self) -> RunConstants:
        return self.compiled.run

    @property
    def is_quick_to_tally(self) -> bool:
        """Whether the bad rows are counted sooner where they are than by reading the quarantine back."""
        plan = self.compiled.plan
        are_staged = all(view in plan.staged for view in plan.rejected.values())
        return are_staged or max(self._counts[0].values()) * len(self.compiled.good.columns) <= _SMALL_BATCH

    def start(self, threads: Background) -> None:
        """Begin the queries of `measure` side by side. Their errors wait for it."""
        queries = {_COUNTS: self._count_query()}
        queries |= {rule.view: self.views.frame(rule.view).limit(1) for rule in self.compiled.dataset_queries}
        self._started = {name: threads.start(rows.collect).result for name, rows in queries.items()}

    def measure(self) -> None:
        """Take the counts now, so that a row which makes SQL raise stops the run before any write."""
        _ = self._counts, self.dataset_rules

    @cached_property
    def dataset_rules(self) -> list[DatasetRuleResult]:
        if not (queries := self.compiled.dataset_queries):
            return []
        with stage("checking dataset rules"):
            return [self._dataset_rule(query) for query in queries]

    @property
    def measured(self) -> dict[str, int]:
        """The plan's measures, by level, where they have a value."""
        found = self._counts[1]
        numbered = enumerate(self.compiled.plan.measures.values, _FIRST_MEASURE)
        return {name: found[number] for number, name in numbered if number in found}

    def results(self, bad: DataFrame) -> Results:
        """The ledger and the results of the rules. `bad` is `self.bad`, or a stored copy of it."""
        rejected, failed = Counter[str](), Counter[tuple[str, str]]()
        if self.compiled.plan.rejected:
            failures = bad.select(CHECK_GROUP, F.posexplode(FAILED_RULES).alias("position", "rule"))
            if self.batches and all(batch.is_tiny for batch in self.batches):
                failures = failures.coalesce(1)
            totals = failures.groupBy(CHECK_GROUP, "rule").agg(
                F.count("*"), F.count_if(F.col("position") == 0)
            )
            for group, rule, count, rows in totals.collect():
                rejected[group] += rows
                failed[group, rule] += count
        results = account(self.compiled.plan, *self._counts, rejected, failed)
        return replace(results, dataset_rules=self.dataset_rules, operations=self._operations())

    def _operations(self) -> dict[str, int]:
        view = self.compiled.plan.operations
        found = (
            self.views.frame(view).orderBy(F.desc("n"), "code").limit(_MAX_OPERATIONS).collect()
            if view
            else ()
        )
        return {row["code"]: row["n"] for row in found}

    @cached_property
    def _counts(self) -> tuple[dict[Count, int], Counter[int]]:
        found: Counter[int] = Counter()
        with stage("counting rows"), self.views.explain_errors("count the rows"):
            for what, total in (self._started.get(_COUNTS) or self._count_query().collect)():
                found.update({} if total is None else {what: total})
        counts = [entry for entry in self.compiled.plan.counts if isinstance(entry, Count)]
        return {count: found[-1 - position] for position, count in enumerate(counts)}, found

    def _count_query(self) -> DataFrame:
        """In one query: the plan's counts and measures, and the failures of each check that only warns."""
        views, plan = self.views, self.compiled.plan
        counts, measures = [entry for entry in plan.counts if isinstance(entry, Count)], plan.measures
        for name in [*(count.view for count in counts), *plan.warned]:
            views.frame(name)
        queries = [
            f"SELECT {-1 - position}, {count.query or f'count(*) FROM {identifier(count.view)}'}"
            for position, count in enumerate(counts)
            if count is not measures.count
        ]
        if measures.values:
            views.frame(measures.view)
            totals = {n: f"{f}({sql})" for n, (f, sql) in enumerate(measures.values.values(), _FIRST_MEASURE)}
            totals |= {-1 - n: "count(*)" for n, count in enumerate(counts) if count is measures.count}
            pairs = ", ".join(f"{number}, {total}" for number, total in totals.items())
            one_row = f"SELECT map({pairs}) AS totals FROM {identifier(measures.view)}"
            queries.append(f"SELECT explode(totals) FROM ({one_row})")
        for name in plan.warned:
            failures = f"SELECT explode(split({hidden.WARNED}, ',')) AS what FROM {identifier(name)}"
            queries.append(f"SELECT CAST(what AS INT), count(*) FROM ({failures}) GROUP BY 1")
        with views.explain_errors("count the rows"):
            return views.spark.sql(" UNION ALL ".join(queries))

    def _dataset_rule(self, query: DatasetQuery) -> DatasetRuleResult:
        views, rule = self.views, query.rule
        with views.explain_errors(f"evaluate {rule.label}"):
            rows = (self._started.get(query.view) or views.frame(query.view).limit(1).collect)()
        value = rows[0][0] if rows else None
        passed = dataset_rules.passes(rule, value)
        is_plain = isinstance(value, bool | None) or (
            isinstance(value, int | float | Decimal) and not query.is_masked
        )
        if views.hide_values_in_errors and not is_plain:
            value = "***"
        shown = float(value) if isinstance(value, Decimal) else value
        return DatasetRuleResult(rule.name, rule.check, passed, shown, rule.severity)


def account(
    plan: Plan,
    counts: Mapping[Count, int],
    warned: Counter[int],
    rejected: Counter[str],
    failed: Counter[tuple[str, str]],
) -> Results:
    """Follow the rows through the plan. What is left at the end is what the target must receive.

    `rejected` counts rows by check group, and `failed` by check group and rule.
    """
    read, present, steps = 0, 0, []
    rules: dict[tuple[str, str], RowRuleResult] = {}
    notes: dict[tuple[str, FilePosition | None], Counter[str]] = {}
    for entry in plan.counts:
        if isinstance(entry, Count):
            if entry.step:
                steps.append(StepCount(entry.step, entry.phase, present, counts[entry]))
            else:
                read = counts[entry]
            present = counts[entry]
            continue
        present -= rejected[entry.name]
        counted = set()
        for number, check in entry.checks.items():
            if check.severity == NOTE:
                notes.setdefault((check.rule, check.where), Counter())[check.category] += warned[number]
                continue
            blank = RowRuleResult(check.rule, entry.phase, check.severity, 0)
            result = rules.setdefault((check.rule, check.severity), blank)
            if check.severity != "error":
                result.failed += warned[number]
            elif check.rule not in counted:
                counted.add(check.rule)
                result.failed += failed[entry.name, check.rule]
    removed = sum(max(0, step.rows_in - step.rows_out) for step in steps)
    added = sum(max(0, step.rows_out - step.rows_in) for step in steps)
    said = [
        warning(text, where, hint)
        for (n, where), seen in notes.items()
        for text, hint in note_warnings(n, seen)
    ]
    return Results(
        Ledger(read, removed, added, sum(rejected.values()), present),
        steps,
        list(rules.values()),
        warnings=said,
    )
