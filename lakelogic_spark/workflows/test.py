"""Run one given/expect test of a contract."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import ModuleType

from pyspark.sql import DataFrame, Row, SparkSession

from lakelogic_spark.compiler.casts.convert import from_text
from lakelogic_spark.compiler.quarantine import FAILED_RULES, OWN_COLUMNS
from lakelogic_spark.engine.evaluate import Evaluation, evaluate
from lakelogic_spark.engine.events import listening
from lakelogic_spark.engine.inputs import TRIAL, compile_over, open_links, run_constants
from lakelogic_spark.errors import RunError, SpecError, suggest
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.dataframe import DataFrameSource
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.suite import SOURCE, Case, Suite, WrittenRow
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.sql.types import STRING, Columns, DataType, find

MAX_ROWS = 10_000
_ROWS_SHOWN = 20

_Texts = tuple[str | None, ...]


def comparer() -> ModuleType:
    try:
        import chispa
    except ModuleNotFoundError as error:
        hint = 'Install this package with its extra: pip install ".[test]"'
        raise RunError("this command needs chispa, which is not installed", hint=hint) from error
    return chispa


def failures(spark: SparkSession, suite: Suite, case: Case, contract: Contract) -> list[str]:
    """How the result differs from what the test expects; empty if it passes."""
    with listening(LISTENERS), quiet_query_logs(), wrap_spark_errors("run the test"), Views(spark) as views:
        given = {name: _frame(spark, rows, suite.columns[name]) for name, rows in case.inputs.items()}
        source = DataFrameSource(given.pop(SOURCE)).read()
        links, run = (
            open_links(spark, contract, given),
            replace(run_constants(views, contract, TRIAL, now(), TRIAL), are_fixtures=True),
        )
        trial = evaluate(views, compile_over(views, contract, source, links, run), None)
        with views.explain_errors("run the test"):
            return [*_accepted(trial, case), *_quarantined(trial, case), *_counted(trial, case)]


def _frame(spark: SparkSession, rows: Sequence[WrittenRow], columns: Columns) -> DataFrame:
    """A value that is not of its column's type is a mistake in the test, and not a NULL."""
    utc, names = is_utc(spark), list(columns)
    tuples = [
        f"({', '.join([str(n), *(literal(row.texts.get(name.lower())) for name in names)])})"
        for n, row in enumerate(rows)
    ]
    listed = ", ".join(tuples) or f"({', '.join(['NULL'] * (len(names) + 1))})"
    slots = [f"c{position}" for position in range(len(names))]
    texts = spark.sql(f"SELECT * FROM VALUES {listed} AS t({', '.join(['n', *slots])}) WHERE n IS NOT NULL")
    casts = [
        from_text(f"CAST({slot} AS STRING)", kind, utc=utc)
        for slot, kind in zip(slots, columns.values(), strict=True)
    ]
    if any(cast.null_is_valid for cast in casts):
        for number, *verdicts in texts.selectExpr("n", *(cast.ok() for cast in casts)).collect():
            if name := next((name for name, ok in zip(names, verdicts, strict=True) if not ok), None):
                row = rows[number]
                message = f"'{row.texts[name.lower()]}' is not a value of {name}, which is {columns[name]}"
                raise SpecError(message, row.written.at(find(name, row.written)), "Correct it.")
    return texts.selectExpr(
        *(f"{c.value} AS {identifier(name)}" for c, name in zip(casts, names, strict=True))
    )


def _named(rows: Sequence[WrittenRow], available: Columns, owner: str) -> Columns:
    """The columns that the expected rows name."""
    found: Columns = {}
    for row in rows:
        for written in row.written:
            name = find(written, available)
            if name is None:
                where = row.written.key_at(written)
                raise SpecError(f"the {owner} has no column '{written}'", where, suggest(written, available))
            found[name] = available[name]
    return found


def _collected(rows: DataFrame, columns: Columns, *more: str) -> list[_Texts]:
    def text(name: str, kind: DataType) -> str:
        value = identifier(name)
        if kind.kind == "map" and not kind.children[1][1].contains("map", "variant"):
            value = f"map_from_entries({sortable(value, kind)})"
        return as_text(value, kind)

    values = [*(text(name, kind) for name, kind in columns.items()), *more]
    found = rows.selectExpr("0", *values).limit(MAX_ROWS + 1).collect()
    if len(found) > MAX_ROWS:
        raise SpecError(f"the test gives over {MAX_ROWS:,} rows", hint="Give it fewer.")
    return [tuple(row)[1:] for row in found]


def _accepted(trial: Evaluation, case: Case) -> Iterator[str]:
    available = trial.compiled.good.columns
    columns = _named(case.accepted, available, "output") if case.accepted else available
    expected: list[_Texts] = [()] * len(case.accepted)
    if case.accepted and columns:
        expected = _collected(_frame(trial.views.spark, case.accepted, columns), columns)
    return _differences("accepted", list(columns), _collected(trial.good, columns), expected)


def _quarantined(trial: Evaluation, case: Case) -> Iterator[str]:
    available = {name: STRING for name in trial.compiled.bad.columns if name not in OWN_COLUMNS}
    rows = [row for row, _ in case.quarantined]
    columns = _named(rows, available, "quarantine") if rows and available else available
    expected = [
        (*(row.texts.get(name.lower()) for name in columns), ", ".join(sorted(rules)))
        for row, rules in case.quarantined
    ]
    actual = _collected(trial.bad, columns, f"array_join(array_sort({FAILED_RULES}), ', ')")
    return _differences("quarantined", [*columns, "rules"], actual, expected)


def _differences(
    kind: str, columns: list[str], actual: list[_Texts], expected: list[_Texts]
) -> Iterator[str]:
    chispa = comparer()
    try:
        names = Row(*(f"c{position}" for position in range(len(columns) + 1)))
        chispa.assert_basic_rows_equality(
            *([names(0, *r) for r in sorted(x, key=repr)] for x in (actual, expected))
        )
    except chispa.DataFramesNotEqualError:
        sides = {
            f"expected, and not {kind}": (expected, actual),
            f"{kind}, and not expected": (actual, expected),
        }
        for heading, (ours, theirs) in sides.items():
            rows = sorted((Counter(ours) - Counter(theirs)).elements(), key=repr)
            shown = [json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False) for row in rows]
            rest = [f"and {len(rows) - _ROWS_SHOWN:,} more"] if rows[_ROWS_SHOWN:] else []
            if rows:
                yield "\n  ".join([f"{heading}:", *shown[:_ROWS_SHOWN], *rest])


def _counted(trial: Evaluation, case: Case) -> Iterator[str]:
    if case.warned:
        warned = {
            rule.name: rule.failed for rule in trial.results(trial.bad).row_rules if rule.severity != "error"
        }
        for name, count in case.warned.items():
            if name not in warned:
                message = f"no rule that only warns is named '{name}'"
                raise SpecError(message, case.warned.key_at(name), suggest(name, warned))
            if warned[name] != count:
                yield f"rule '{name}' warned of {warned[name]:,} rows, and {count:,} were expected"
    failed = {rule.name for rule in trial.dataset_rules if not rule.passed}
    yield from (f"dataset rule '{name}' failed" for name in sorted(failed - case.failed_dataset_rules))
    yield from (f"dataset rule '{name}' did not fail" for name in sorted(case.failed_dataset_rules - failed))
