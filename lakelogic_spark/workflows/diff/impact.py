"""Run two versions of a contract on the same rows, and compare what they give.

Each source row carries a hash of its values where it would carry its file, so that it can be found
again on both sides.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.quarantine import FAILED_RULES, OWN_COLUMNS
from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.engine import inputs
from lakelogic_spark.engine.evaluate import Evaluation, evaluate
from lakelogic_spark.engine.events import listening, stage
from lakelogic_spark.errors import RunError, SpecError, suggest
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reconcile.compare import compare
from lakelogic_spark.reports.diff import DiffReport, Impact, Moved
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.validation import ValidationResult
from lakelogic_spark.sources.base import Batch, NothingNew
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, identifiers, literal
from lakelogic_spark.sql.text import as_json
from lakelogic_spark.sql.types import find

_TRACE = "_lakelogic_source_row"


@dataclass(frozen=True)
class _Side:
    """One contract's rows. `good` has `_TRACE` and no lineage; with `is_traced`, each knows its source."""

    trial: Evaluation
    good: DataFrame
    is_traced: bool


def measure_impact(
    spark: SparkSession,
    old: Contract,
    new: Contract,
    report: DiffReport,
    *,
    source: str | None = None,
    links: Mapping[str, str] | None = None,
    key: Sequence[str] = (),
) -> None:
    """Fill in `report.data`. `source` replaces that of both contracts; `key` pairs their good rows."""
    old, links, time = _beside(old, new), links or {}, now()
    declared = [link.name for contract in (old, new) for link in contract.links]
    if unknown := next((name for name in links if not find(name, declared)), None):
        raise SpecError(f"neither contract has a link '{unknown}'", hint=suggest(unknown, declared))
    with (
        listening(LISTENERS),
        quiet_query_logs(),
        wrap_spark_errors("compare the contracts"),
        ExitStack() as stack,
    ):
        staging, sides = stack.enter_context(Staging(spark, None, f"diff {time}")), []
        read = [_read(spark, contract, source) for contract in (old, new)]
        shared = [name for name in read[1].frame.columns if name in read[0].frame.columns]
        for contract, rows in zip((old, new), read, strict=True):
            views = stack.enter_context(Views(spark, hide_values_in_errors=bool(old.masked or new.masked)))
            lineage = {"source": _TRACE, **contract.lineage.columns}
            traced = replace(contract, lineage=replace(contract.lineage, columns=lineage))
            opened = inputs.open_links(spark, contract, inputs.own_links(contract, links))
            run = inputs.run_constants(views, traced, inputs.TRIAL, time, inputs.TRIAL)
            trial = evaluate(
                views, inputs.compile_over(views, traced, _traced(rows, shared), opened, run), staging
            )
            report.warnings += [
                problem.brief() for problem in (*rows.warnings, *trial.compiled.plan.warnings)
            ]
            data = [identifier(name) for name in trial.good.columns if not find(name, lineage.values())]
            good = trial.good.selectExpr(*data, f"{identifier(lineage['source'])} AS {_TRACE}")
            sides.append(_Side(trial, good, not any(e.opaque for e in Effects(contract).of(contract.steps))))
        before, after = sides
        with before.trial.views.explain_errors("count the rows"):
            old_rows = before.trial.results(before.trial.bad).rows
        with after.trial.views.explain_errors("count the rows"):
            new_rows = after.trial.results(after.trial.bad).rows
        failing = {rule.name for rule in before.trial.dataset_rules if not rule.passed}
        with stage("comparing"):
            report.data = Impact(
                source or str(new.source),
                old_rows,
                new_rows,
                *_moved(before, after),
                [r.name for r in after.trial.dataset_rules if not r.passed and r.name not in failing],
                _compared(before, after, old, new, key),
            )
        for rows in read:
            rows.verify()
    report.warnings = list(dict.fromkeys([*report.warnings, *(p.brief() for p in staging.warnings)]))


def _beside(old: Contract, new: Contract) -> Contract:
    """A path that both versions spell alike is the same place, wherever the old file was copied to."""

    def same(ours: SourceSpec, theirs: Iterable[SourceSpec]) -> SourceSpec:
        return replace(
            ours, location=next((t.location for t in theirs if t.location == ours.location), ours.location)
        )

    links = tuple(
        replace(link, source=same(link.source, (k.source for k in new.links))) for link in old.links
    )
    return replace(old, source=same(old.source, [new.source]), links=links)


def _read(spark: SparkSession, contract: Contract, location: str | None) -> Batch:
    source = inputs.contract_source(spark, contract, location or None)
    inputs.require_source(contract, source)
    with stage("reading"):
        batch = source.select(contract, Cursor())
    if isinstance(batch, NothingNew):
        raise RunError(f"there is nothing to read in {source.name}", hint="Pass --source.")
    return batch


def _hash(columns: Iterable[str]) -> str:
    return f"md5({as_json(f'struct({identifiers(columns)})')})"


def _traced(source: Batch, columns: Sequence[str]) -> Batch:
    values = [name for name in columns if name not in (hidden.FILE, hidden.CAUSE)]
    return replace(source, frame=source.frame.withColumn(hidden.FILE, F.expr(_hash(values))))


def _moved(old: _Side, new: _Side) -> tuple[Moved, Moved]:
    """The rows newly quarantined, and those newly accepted."""
    bad = [old.trial.bad, new.trial.bad]
    shared = [name for name in bad[0].columns if name in bad[1].columns and name not in OWN_COLUMNS]
    # After a query or an aggregate, only its values tell which row this is.
    by_values = _hash([*shared, "_lakelogic_phase"])
    trace = f"coalesce(nullif(_lakelogic_source, {literal(inputs.TRIAL)}), {by_values})"
    parts = [rows.selectExpr(f"{trace} AS trace", f"{FAILED_RULES} AS rules") for rows in bad]
    parts.append(
        new.good.selectExpr(f"{_TRACE} AS trace", "array('') AS rules").where(literal(new.is_traced))
    )
    parts.append(
        old.good.selectExpr(f"{_TRACE} AS trace", "array('') AS rules").where(literal(new.is_traced))
    )
    names = ("old_bad", "new_bad", "new_good", "old_good")
    tagged = (rows.withColumn("side", F.lit(name)) for rows, name in zip(parts, names, strict=True))
    figures = [f"count_if(side = '{name}') AS {name}" for name in names]
    figures += [f"flatten(collect_list(IF(side = '{n}', rules, NULL))) AS {n}_rules" for n in names[:2]]
    together = reduce(lambda one, other: one.union(other), tagged)
    fates = together.groupBy("trace").agg(*map(F.expr, figures)).where("old_bad != new_bad")
    # A row that is no longer rejected may still be removed by a later step.
    is_traced = new.is_traced and old.is_traced
    freed = "least(old_bad - new_bad, new_good - old_good)" if is_traced else "old_bad - new_bad"
    counted = (
        fates.selectExpr(
            "old_bad > new_bad AS freed",
            f"IF(old_bad > new_bad, greatest({freed}, 0), new_bad - old_bad) AS moved",
            "IF(old_bad > new_bad, old_bad_rules, new_bad_rules) AS rules",
        )
        .selectExpr("*", "explode(array_union(rules, array(NULL))) AS rule")
        .groupBy("freed", "rule")
        .agg(F.expr("sum(IF(rule IS NULL, moved, least(moved, size(filter(rules, name -> name = rule)))))"))
        .collect()
    )

    def side(is_freed: bool) -> Moved:
        totals = {rule: count for way, rule, count in counted if way == is_freed and count}
        rows = totals.pop(None, 0)
        return Moved(rows, dict(sorted(totals.items(), key=lambda entry: (-entry[1], entry[0]))))

    return side(False), side(True)


def _compared(
    before: _Side, after: _Side, old: Contract, new: Contract, key: Sequence[str]
) -> ValidationResult:
    """Rows are paired by `key`, else by the primary key, else by the source row that they came from."""
    frames = [before.good, after.good]
    if not key and not new.target.scd2 and all(find(n, f.columns) for n in new.target.key for f in frames):
        key = new.target.key
    if not key and before.is_traced and after.is_traced:
        key = [_TRACE]
    else:
        frames = [rows.drop(_TRACE) for rows in frames]
    result = compare(frames[0], frames[1], key).without_rows()
    if {field.name.lower() for field in old.masked} != {field.name.lower() for field in new.masked}:
        return replace(result, examples=())  # One side would show what the other masks.
    if _TRACE in key:
        return replace(result, key_columns=(), examples=tuple(replace(e, key={}) for e in result.examples))
    return result
