"""One batch of a contract: open its tables, read, evaluate and load."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from pyspark.sql import SparkSession

from lakelogic_spark.compiler.flow import LINE_PARSED
from lakelogic_spark.compiler.plan import Compiled, Erased, Plan, RunConstants
from lakelogic_spark.delta.erasures import erased_from
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine import inputs
from lakelogic_spark.engine.details import note_plan
from lakelogic_spark.engine.evaluate import evaluate
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.gates import contract_gates
from lakelogic_spark.engine.health.monitor import Monitor, StoredRuns
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.load import find_loaded, load
from lakelogic_spark.engine.source_columns import require_same_columns, without_rows
from lakelogic_spark.engine.tables import LocationArgument
from lakelogic_spark.errors import DataError, Problem, SpecError, scrub, warning
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reports.model import Ledger, Results
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.base import Batch, NothingNew, Source
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import typed_nulls
from lakelogic_spark.targets.base import Receipt
from lakelogic_spark.targets.salt import hashing_check
from lakelogic_spark.workflows.run.backfill import backfill_batch, replaced_keys
from lakelogic_spark.workflows.run.lineage import SOURCE, note_columns
from lakelogic_spark.workflows.run.outputs import Outputs, open_outputs
from lakelogic_spark.workflows.run.renames import require_same_identity
from lakelogic_spark.workflows.run.upkeep import keep_up


@dataclass(frozen=True)
class Arguments:
    """What the caller of a run has given, as `run_contract` describes it.

    `stream` is as in `Job`, and `retries` tells whether a `SpecError` would be tried again at once.
    """

    links: Mapping[str, Data] = field(default_factory=dict)
    target: LocationArgument = None
    quarantine: LocationArgument = None
    source: Data | None = None
    dry_run: bool = False
    full_refresh: bool = False
    accept_volume: bool = False
    stream: str = ""
    retries: Callable[[], bool] | None = None


def run_batch(
    contract: Contract, spark: SparkSession, batch_id: BatchId, rows: Source, given: Arguments
) -> RunReport:
    report = RunReport(
        contract.name, run_id=batch_id.run_id, dry_run=given.dry_run, clauses=[*contract.clauses]
    )
    report.warn(contract.warnings)
    job = Job(
        spark, batch_id, report, contract.run_log, contract.notifications, contract.where.file, given.stream
    )
    with lifecycle(job, "run the contract", LISTENERS):
        outputs = open_outputs(
            job, contract, rows, given.target, given.quarantine, full_refresh=given.full_refresh
        )
        staging = Staging(spark, outputs.beside, batch_id.key)
        if receipt := find_loaded(outputs.destination):
            staging.sweep()
        else:
            inputs.require_source(contract, rows)
            report.source["location"] = rows.name
            _require_apart(contract, rows, outputs.beside)
            stored = StoredRuns(outputs.contract, outputs.snapshot, report.started_at)
            monitor = Monitor(stored, report, outputs.full_refresh, given.accept_volume)
            try:
                with staging:
                    receipt = _load(job, monitor, outputs, rows, given.links, staging)
            except SpecError:
                job.facts.is_tried_again = bool(given.retries and given.retries())
                raise
            finally:
                report.warn(staging.warnings)
            monitor.finish()
            job.facts.ends_a_stop = contract.service_levels.is_gate and not receipt.commit
        _conclude(report, receipt, given.source)
        if outputs.tables and not given.dry_run:
            report.warn(keep_up(contract, outputs.tables, report.target.get("version", 1)))
    return report


def _load(
    job: Job, monitor: Monitor, outputs: Outputs, source: Source, links: Mapping[str, Data], staging: Staging
) -> Receipt:
    spark, contract, destination = job.spark, outputs.contract, outputs.destination
    cursor, report = destination.cursor, monitor.report
    with Views(spark, hide_values_in_errors=bool(contract.masked)) as views, background(spark) as threads:
        views.keep = staging.materialize

        def prefetch() -> tuple[Future[dict[str, Batch]], Future[tuple[Erased, ...]]]:
            opening = threads.start(lambda: inputs.open_links(spark, contract, links))
            erasures = threads.start(lambda: erased_from(views, outputs.beside))
            for table in outputs.existing:  # A fault in a table's log shows at its write.
                threads.start(table.load_state)
            return opening, erasures

        with stage("reading"):
            # An increment may hold nothing, and then nothing else is worth opening.
            early = None if cursor.is_incremental else prefetch()
            batch = inputs.with_usage(source, contract, outputs.stored, staging).select(contract, cursor)
            report.warn(batch.warnings)
            if isinstance(batch, NothingNew):
                cursor.note(batch.position, batch.loaded)
                report.source["nothing_new"] = True
                report.warn(monitor.gate(Results(Ledger()), {}, {}))
                return Receipt()
            report.warn(require_same_identity(contract, cursor, batch))
            opening, erasures = early or prefetch()
            opened, erased = opening.result(), erasures.result()
        monitor.is_afresh |= batch.is_whole and bool(batch.files)  # A correction has all files loaded again.
        report.source |= batch.detected
        report.warn(problem for link in opened.values() for problem in link.warnings)

        run = inputs.run_constants(views, contract, report.run_id, report.started_at, source.name)
        run = replace(run, omits_nulls=batch.format in ("json", "kafka"), is_load=True, erased=erased)
        if batch.has_tombstones and outputs.stored and (target := outputs.beside):
            run = replace(run, stored=views.add_input("stored", target.read(target.version())))
        with stage("planning"):
            require_same_columns(contract, batch, outputs.stored)
            if days := contract.selection.backfill:
                run = replace(
                    run, replaced_keys=replaced_keys(views, contract, outputs.beside, outputs.stored)
                )
                batch = backfill_batch(spark, contract, batch, opened, run, outputs.stored)
                report.source["backfill"] = {name: str(value) for name, value in vars(days).items()}
            compiled, has_columns = _compile(views, outputs, batch, opened, run)
        # Only for speed, so not where it would need the right to create tables, or store unmasked values.
        if compiled.plan.worth_staging and not contract.masked and staging.has_folder():
            compiled.plan.staged = compiled.plan.worth_staging | compiled.plan.staged
        _describe(report, views, compiled.plan)
        note_columns(job.facts, contract, compiled, outputs.stored, source, {SOURCE: batch, **opened}, links)
        batches = [batch, *opened.values()]
        with views.explain_errors("compare the batch with the target"):
            good, read = (
                views.frame(compiled.good.view),
                inputs.files_read(spark, compiled.good.view, batches),
            )
            report.warn(destination.target.prepare(good, read) if has_columns else ())

        quarantine = report.quarantine.get("location", "the quarantine")
        skips_empty = contract.selection.empty_behavior == "skip" and not cursor.is_incremental
        mark = replace(job.batch_id.mark, source=scrub(source.name), salt_check=hashing_check(contract))
        evaluation = evaluate(views, compiled, staging, batches, threads)

        def gates(results: Results) -> Iterator[Problem]:
            yield from monitor.gate(results, evaluation.measured, compiled.plan.measures.unmeasurable)
            yield from contract_gates(contract, quarantine, results, full_refresh=outputs.full_refresh)

        receipt = load(
            job,
            evaluation,
            destination,
            mark=lambda rows: monitor.annotate(replace(mark, rows=rows)),
            gates=gates,
            commit_if=lambda rows: rows.read > 0 or (has_columns and not skips_empty),
        )
        if erased and any(rule.failed for rule in report.row_rules if rule.name == LINE_PARSED):
            message = "the quarantine has new unparsed lines, which may hold an erased subject"
            report.warn([warning(message, hint="Run 'erase --dry-run' with the erased keys to find them.")])
        return receipt


def _compile(
    views: Views, outputs: Outputs, batch: Batch, links: Mapping[str, Batch], run: RunConstants
) -> tuple[Compiled, bool]:
    """Also says whether the output's columns are known. For blank files, the target's stand in."""
    contract = outputs.contract
    must_write = contract.target.strategy == "overwrite" and contract.target.format != "delta"
    try:
        compiled = inputs.compile_over(views, contract, batch, links, run)
        if not batch.is_blank or compiled.good.columns:
            return compiled, True
    except (SpecError, DataError):
        if not batch.is_blank or must_write:
            raise
    contract, columns = without_rows(contract, outputs.stored)
    is_topic = hidden.MESSAGE_KEY in batch.frame.columns
    rows = batch.frame if is_topic else views.spark.range(0)  # Its unreadable messages must be quarantined.
    batch = replace(
        batch, frame=rows.selectExpr(*typed_nulls(columns), *filter(hidden.is_hidden, rows.columns))
    )
    return inputs.compile_over(views, contract, batch, links, run), bool(outputs.stored) or is_topic


def _describe(report: RunReport, views: Views, plan: Plan) -> None:
    report.warn(plan.warnings)
    note_plan(report._details, views, plan)
    reason = "; ".join(dict.fromkeys(plan.staged.values()))
    direct = "the inputs are pinned and every query of them gives the same rows"
    report.execution = {"mode": "staged" if plan.staged else "direct", "reason": reason or direct}


def _conclude(report: RunReport, receipt: Receipt, source: Data | None) -> None:
    """The report of a batch that was already published repeats the ledger that its mark holds."""
    report.status = "skipped" if receipt.repeated else "succeeded"
    if receipt.repeated and receipt.commit and (mark := receipt.commit.mark):
        report.rows, report.target["version"] = mark.rows or Ledger(), receipt.commit.version
        report.source["location"] = mark.source or ""
        if isinstance(source, str | os.PathLike) and os.fspath(source) != mark.source:
            message = f"run id {report.run_id} was used for {mark.source}, so {source} was not read"
            report.warn([warning(message, hint="Give each batch its own run id.")])


def _require_apart(contract: Contract, source: Source, target: Table | None) -> None:
    """Only a Delta table can be overwritten from itself."""
    if not target or not isinstance(source, LocationSource):
        return
    is_same = source.spec.location.resolved(reading=True).identity == target.location.identity
    if is_same and (contract.target.format, contract.target.strategy) != ("delta", "overwrite"):
        message = f"the target {target} holds the contract's own input"
        raise SpecError(message, source.spec.where, "Write to another place.")
