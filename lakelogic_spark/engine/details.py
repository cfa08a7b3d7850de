"""Gather sample rows and SQL for an HTML report. A run that writes none pays nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.plan import Plan
from lakelogic_spark.compiler.quarantine import FAILED_RULES, OWN_COLUMNS, RAW
from lakelogic_spark.reports.model import Details, Statement
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql.quoting import identifier

ROWS_PER_RULE = 5
MAX_ROWS = 500
MAX_CHARACTERS = 200

_wanted = ContextVar("details", default=False)


@contextmanager
def details_wanted(is_wanted: bool = True) -> Iterator[None]:
    """Have the runs in this block gather details."""
    token = _wanted.set(is_wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def note_plan(details: Details, views: Views, plan: Plan) -> None:
    if not _wanted.get():
        return
    for view in plan.views:
        name, sql = (text.replace(views.prefix, "") for text in (view.name, view.sql))
        details.statements.append(Statement(name, view.phase, view.label, sql))
    for check in plan.checks.values():
        details.messages.setdefault(check.rule, check.message)
        details.about[check.rule] = set(check.needs) or {check.rule.lower().removesuffix("_type")}


def note_rows(details: Details, rejected: DataFrame) -> None:
    """Keep a few rows per failed rule. They are as the quarantine has them, so already masked."""
    if not _wanted.get():
        return
    columns = [*(name for name in rejected.columns if name not in OWN_COLUMNS), RAW]
    cut = (
        f"IF(length({name}) > {MAX_CHARACTERS}, concat(left({name}, {MAX_CHARACTERS}), '…'), {name})"
        for name in (f"CAST({identifier(column)} AS STRING)" for column in columns)
    )
    first = (
        rejected.selectExpr(f"explode({FAILED_RULES}) AS rule", f"array({', '.join(cut)}) AS cells")
        .selectExpr("*", "row_number() OVER (PARTITION BY rule ORDER BY cells) AS place")
        .where(f"place <= {ROWS_PER_RULE}")
        .orderBy("place", "rule")
    )
    details.columns = [*columns[:-1], "unreadable line"]
    for rule, cells, _ in first.limit(MAX_ROWS).collect():
        details.samples.setdefault(rule, []).append(list(cells))
