"""Load a migration's target, through the engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.plan import Compiled
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.details import note_plan
from lakelogic_spark.engine.evaluate import Evaluation, evaluate
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.load import Destination, find_loaded, load
from lakelogic_spark.engine.rejects import QuarantinedRejects, dry_run_of
from lakelogic_spark.errors import DataError, Problem, SpecError, warning
from lakelogic_spark.reports.model import Results
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.targets.base import Receipt
from lakelogic_spark.targets.delta import DeltaTarget

MODES = ("overwrite", "append")
_KEYS_NAMED = 5


@dataclass
class MigrationLoad:
    """One attempt to load `table`. Without a `mode`, a table that holds rows is refused."""

    job: Job
    migration: Migration
    table: Table
    quarantine: Table
    mode: str | None

    def perform(self, views: Views, compiled: Compiled, batches: Sequence[Batch]) -> Receipt:
        job, report, overwrite = self.job, self.job.report, self.mode == "overwrite"
        strategy, evolution = ("overwrite", "overwrite") if overwrite else ("append", "allow")
        spec = TargetSpec(self.table.location, self.table.location.where, strategy, evolution=evolution)
        target = DeltaTarget(Snapshot(self.table), spec, job.batch_id)
        rejects = QuarantinedRejects(Quarantine(self.quarantine, job.batch_id), supersede=overwrite)
        destination = Destination(target, rejects, stages=("writing the quarantine", "writing the target"))
        # A dry run of a batch that is loaded reports it as such.
        if receipt := target.find() if report.dry_run else find_loaded(destination):
            return receipt
        with views.explain_errors(f"read {self.table}"):
            report.warn(self._prepare(target, views.frame(compiled.good.view)))
        rejects.quarantine.owned.exists()  # Refuses a table that is not a quarantine, before any write.
        note_plan(report._details, views, compiled.plan)
        with Staging(job.spark, self.table, job.batch_id.key) as staging:
            evaluation = evaluate(views, compiled, staging, batches)
            _refuse_repeated_keys(self.migration, evaluation)
            receipt = load(
                job,
                evaluation,
                dry_run_of(destination) if report.dry_run else destination,
                mark=lambda rows: replace(job.batch_id.mark, accepted=rows.accepted),
                gates=self._gates,
            )
            if not report.dry_run:
                staging.sweep()
        report.warn(staging.warnings)
        return receipt

    def _prepare(self, target: DeltaTarget, good: DataFrame) -> Iterator[Problem]:
        table, exists = self.table, target.snapshot.exists
        if not self.mode and exists and not table.read().isEmpty():
            hint = "Pass --mode overwrite to replace them or --mode append to keep them, or only validate."
            raise SpecError(f"{table} already holds rows", table.location.where, hint)
        stored = table.columns() if exists else {}
        yield from target.prepare(good)
        if retyped := [
            name for name, kind in target.evolution.columns.items() if stored.get(name, kind) != kind
        ]:
            yield warning(f"the load changes the type of {', '.join(retyped)} in {table}")

    def _gates(self, results: Results) -> Sequence[Problem]:
        if self.mode == "overwrite" and results.rows.quarantined and not results.rows.accepted:
            message = f"every row was quarantined, so {self.table} was not overwritten"
            raise DataError(message, hint="See the quarantine.")
        return ()


def _refuse_repeated_keys(migration: Migration, evaluation: Evaluation) -> None:
    settings, rows = migration.validation, evaluation.compiled.good
    if not migration.joins or not settings.key_columns:
        return
    keys = [rows.resolve(name, settings.keys_at) for name in settings.key_columns]
    grouped = [F.expr(sortable(identifier(name), rows.columns[name])) for name in keys]
    shown = [f"coalesce(left({as_text(identifier(n), rows.columns[n])}, 100), 'NULL')" for n in keys]
    figures = (F.count("*").alias("copies"), F.expr(f"min(concat_ws(', ', {', '.join(shown)}))").alias("key"))
    with stage("checking the keys"), evaluation.views.explain_errors("check the keys"):
        counted = evaluation.good.groupBy(*(key.alias(f"k{n}") for n, key in enumerate(grouped))).agg(
            *figures
        )
        found = counted.where("copies > 1").orderBy("key").limit(_KEYS_NAMED + 1).collect()
    if found:
        named = "; ".join(f"({row.key}) {row.copies:,} times" for row in found[:_KEYS_NAMED])
        more = "; and more" if found[_KEYS_NAMED:] else ""
        message = f"the joined rows repeat the key ({', '.join(keys)}): {named}{more}"
        hint = "Nothing was loaded. Make each join match at most one row, or add a column to key_columns."
        raise DataError(message, migration.joins[0].where, hint)
