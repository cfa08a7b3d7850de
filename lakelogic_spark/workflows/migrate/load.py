"""Load a migration's target, through the engine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import Mark
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.details import note_plan
from lakelogic_spark.engine.evaluate import Evaluation, evaluate
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.load import Destination, find_loaded, load
from lakelogic_spark.engine.rejects import QuarantinedRejects, dry_run_of
from lakelogic_spark.errors import DataError, Problem, SpecError, warning
from lakelogic_spark.reports.model import Results
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.targets.base import Receipt
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.workflows.migrate.inputs import MappedRows

MODES = ("overwrite", "append")
_KEYS_NAMED = 5


@dataclass
class MigrationLoad:
    """One attempt to load `table`. Without a `mode`, a table that holds rows is refused.

    `sign` adds to the commit's mark.
    """

    job: Job
    mapped: MappedRows
    snapshot: Snapshot
    quarantine: Table
    staging: Staging
    mode: str | None = None
    sign: Callable[[Mark], Mark] = lambda mark: mark

    @property
    def table(self) -> Table:
        return self.snapshot.table

    @cached_property
    def target(self) -> DeltaTarget:
        strategy, evolution = ("overwrite", "overwrite") if self.mode == "overwrite" else ("append", "allow")
        spec = TargetSpec(self.table.location, self.table.location.where, strategy, evolution=evolution)
        return DeltaTarget(self.snapshot, spec, self.job.batch_id)

    @cached_property
    def rejects(self) -> QuarantinedRejects:
        return QuarantinedRejects(Quarantine(self.quarantine, self.job.batch_id), self.mode == "overwrite")

    def perform(self) -> Receipt:
        job, report, views, compiled = self.job, self.job.report, self.mapped.views, self.mapped.compiled
        destination = Destination(
            self.target, self.rejects, stages=("writing the quarantine", "writing the target")
        )
        # A dry run of a batch that is loaded reports it as such.
        if receipt := self.target.find() if report.dry_run else find_loaded(destination):
            return receipt
        if not self.mode and self.snapshot.exists and not self._is_empty():
            hint = "Pass --mode overwrite to replace them or --mode append to keep them, or only validate."
            raise SpecError(f"{self.table} already holds rows", self.table.location.where, hint)
        self.rejects.quarantine.owned.exists()  # Refuses a table that is not a quarantine, before any write.
        if not self.read_sources():
            return Receipt()
        with views.explain_errors(f"read {self.table}"):
            report.warn(self._prepare(views.frame(compiled.good.view)))
        note_plan(report._details, views, compiled.plan)
        evaluation = evaluate(views, compiled, self.staging, self.mapped.batches)
        _refuse_repeated_keys(self.mapped.migration, evaluation)
        receipt = load(
            job,
            evaluation,
            dry_run_of(destination) if report.dry_run else destination,
            mark=lambda rows: self.sign(replace(job.batch_id.mark, accepted=rows.accepted)),
            gates=self._gates,
        )
        if not report.dry_run:
            self.staging.sweep()
        return receipt

    def read_sources(self) -> bool:
        """Fill the views with the batch. Return whether there is one."""
        mapped = self.mapped
        columns = dict(mapped.compiled.good.columns)
        if self.snapshot.exists and self.mode != "overwrite":
            columns |= self.table.columns()
        # Under a snapshot no read is torn, so hashing the target afterwards is proof enough.
        copy = mapped.copy_for(columns)
        mapped.read_databases(self.staging.materialize, prove=not (copy and copy.snapshot))
        mapped.take_database_counts()
        return True

    def _is_empty(self) -> bool:
        with self.mapped.views.explain_errors(f"read {self.table}"):
            return self.table.read().isEmpty()

    def _prepare(self, good: DataFrame) -> Iterator[Problem]:
        stored = self.table.columns() if self.snapshot.exists else {}
        try:
            yield from self.target.prepare(good)
        except SpecError as error:  # Its hints name a contract's keys.
            hint = "Give it the table's type, under 'fields' or 'types'; or run migrate --mode overwrite."
            raise SpecError(
                replace(p, hint=hint) if "evolution" in p.hint else p for p in error.problems
            ) from None
        columns = self.target.evolution.columns
        if retyped := [name for name, kind in columns.items() if stored.get(name, kind) != kind]:
            yield warning(f"the load changes the type of {', '.join(retyped)} in {self.table}")

    def _gates(self, results: Results) -> Sequence[Problem]:
        if self.mode != "overwrite" or results.rows.accepted:
            return ()
        if results.rows.quarantined:
            message = f"every row was quarantined, so {self.table} was not overwritten"
            raise DataError(message, hint="See the quarantine.")
        is_guarded = (
            any(b.format == "jdbc" for b in self.mapped.batches) and not self.mapped.migration.allow_empty
        )
        if is_guarded and self.snapshot.exists and not self._is_empty():
            message = f"the database gave no rows, so {self.table} was not overwritten"
            raise DataError(message, hint="If it is meant to be emptied, set 'allow_empty: true'.")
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
        is_shown = settings.examples == "show"
        named = "; ".join(
            f"({row.key if is_shown else '***'}) {row.copies:,} times" for row in found[:_KEYS_NAMED]
        )
        more = "; and more" if found[_KEYS_NAMED:] else ""
        message = f"the joined rows repeat the key ({', '.join(keys)}): {named}{more}"
        hint = "Nothing was loaded. Make each join match at most one row, or add a column to key_columns."
        raise DataError(message, migration.joins[0].where, hint)
