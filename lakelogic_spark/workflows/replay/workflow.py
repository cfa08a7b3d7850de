"""One replay: select quarantined rows, evaluate them again, and load those that pass."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.delta.marks import BatchId, idempotent_write_options
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, register_mentioned
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.inputs import open_links
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.load import Destination, Rejects, load
from lakelogic_spark.engine.tables import LocationArgument, contract_tables, with_stored_partitions
from lakelogic_spark.errors import RunError, SpecError, warning
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reports.model import Results
from lakelogic_spark.reports.replay import ReplayReport
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.targets.base import Receipt, Target, Write
from lakelogic_spark.targets.delta import DeltaTarget, revert
from lakelogic_spark.targets.dry_run import DryRunTarget
from lakelogic_spark.targets.registry import delta_target
from lakelogic_spark.workflows.replay.claims import Claims
from lakelogic_spark.workflows.replay.evaluation import ReplayEvaluator
from lakelogic_spark.workflows.replay.runs import Runs
from lakelogic_spark.workflows.replay.selection import RowSelector


def replay_contract(
    contract: Contract,
    spark: SparkSession,
    *,
    links: Mapping[str, Data] | None = None,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    run_ids: Sequence[str] = (),
    rules: Sequence[str] = (),
    dry_run: bool = False,
) -> ReplayReport:
    """Replay the active rows, or those of `run_ids` that failed one of `rules`. An error has `.report`."""
    batch_id = BatchId.of(contract.name, None)
    report = ReplayReport(contract.name, run_id=batch_id.run_id, dry_run=dry_run)
    report.warn(contract.warnings)
    with lifecycle(Job(spark, batch_id, report), "replay the quarantine", LISTENERS) as job:
        tables = contract_tables(spark, contract, target, quarantine)
        if contract.target.format != "delta":
            message = f"replay needs a Delta target, and the format is {contract.target.format}"
            raise SpecError(message, contract.target.where, "Run the batch again with its --run-id.")
        report.target = {"location": str(tables.target), "strategy": contract.target.strategy}
        report.source["location"] = report.quarantine["location"] = str(tables.quarantine)
        if Quarantine(tables.quarantine, batch_id).owned.exists():
            selector = RowSelector(contract, tables.target, tables.quarantine, report, run_ids, rules)
            _replay(job, selector, links or {})
        else:
            report.warn([warning(f"there is no quarantine at {tables.quarantine}")])
        report.status = "succeeded"
    return report


def _replay(job: Job, selector: RowSelector, links: Mapping[str, Data]) -> None:
    spark, report, spec = job.spark, selector.report, selector.contract.target
    with stage("selecting rows"):
        claims = selector.close_open_claims()
        batch_id, snapshot = replace(job.batch_id, name=claims.name), Snapshot(selector.table)
        runs = Runs(snapshot.history, overwrites=spec.strategy == "overwrite")
        rows = selector.selected(claims.name)
        holds, records = selector.partition(rows, runs, claims.name)
    if not holds and not records:
        return
    contract = with_stored_partitions(selector.contract, snapshot)
    # A replay adds to the batch that an overwrite left.
    adding = replace(spec, strategy="append") if spec.strategy == "overwrite" else spec
    target = delta_target(snapshot, replace(contract, target=adding), batch_id)
    opened = open_links(spark, contract, links) if records else {}
    register_mentioned(spark, user_sql(contract))
    with Staging(spark, selector.table, batch_id.key) as staging, ExitStack() as stack:
        latest = runs.latest(claims.name)
        load(
            job,
            ReplayEvaluator(contract, rows, holds, opened, records, latest, target, staging, stack, report),
            Destination(
                DryRunTarget() if report.dry_run else _ReplayTarget(target, blind=spec.strategy == "append"),
                _Unclaimed() if report.dry_run else _Claimed(claims, report.run_id),
                stages=("claiming rows", "publishing"),
            ),
            mark=lambda ledger: replace(batch_id.mark, replay=True, rows=ledger),
            commit_if=lambda ledger: ledger.accepted > 0,
        )
    report.warn(staging.warnings)


class _Unclaimed(Rejects[ReplayEvaluator]):
    """For a dry run: the quarantine stays as it is."""

    def write(self, evaluation: ReplayEvaluator) -> tuple[Results, DataFrame]:
        return evaluation.results, evaluation.failed


@dataclass
class _Claimed(Rejects[ReplayEvaluator]):
    """The rows that leave are claimed, and the others get their new reasons."""

    claims: Claims
    replay_id: str
    any_leave: bool = False

    def write(self, evaluation: ReplayEvaluator) -> tuple[Results, DataFrame]:
        ledger, outcomes = (
            evaluation.results.rows,
            evaluation.views.add_input("outcomes", evaluation.outcomes),
        )
        self.claims.take(self.replay_id, outcomes.sql, evaluation.rows.columns, ledger.read)
        self.any_leave = ledger.quarantined < ledger.read
        return evaluation.results, evaluation.failed

    def confirm(self) -> None:
        if self.any_leave:
            with stage("marking rows"):
                self.claims.complete(self.replay_id)


@dataclass
class _ReplayTarget(Target):
    """Takes its commit back if a run came in between, unless the replay is `blind` to the target's rows."""

    target: DeltaTarget
    blind: bool

    def commit(self, write: Write) -> Receipt:
        table, seen = self.target.table, self.target.snapshot.history[0].version
        transaction = idempotent_write_options(self.target.batch_id.key, self.target.snapshot.history)
        receipt = self.target.commit(replace(write, transaction=transaction))
        if receipt.repeated or not (commit := receipt.commit):
            raise RunError("another replay took over these rows", hint="Replay again, to see what is left.")
        if not self.blind and commit.version > seen + 1:
            between = (other.mark for other in table.history() if seen < other.version < commit.version)
            if any(mark and not mark.released for mark in between):
                revert(table, commit, f"a run wrote to {table} during the replay")
        return receipt
