"""Run a migration, or only its validation."""

import os
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.migration import UNREADABLE_LINE, CompiledMigration
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.tables import LocationArgument, override
from lakelogic_spark.errors import DataError, RunError, SpecError, suggest, warning
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reconcile.compare import prepare, reconcile
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.base import Batch, Source, SpecSource
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.sources.registry import Data, open_source
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.workflows.migrate.inputs import (
    compile_over_sources,
    open_sources,
    open_target,
    require_distinct,
)
from lakelogic_spark.workflows.migrate.load import MODES, MigrationLoad

_DIFFERENCES_FORMAT = 1


def run_migration(
    migration: Migration,
    spark: SparkSession,
    *,
    sources: Mapping[str, Data] | None = None,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    differences: LocationArgument = None,
    mode: str | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
) -> MigrationReport:
    """Load the target, then validate it. A target that differs gives a report whose `status` is `failed`.

    An error means that there is no verdict; its `.report` says how far the run came. Without a `mode`,
    a target that holds other rows is refused. A second run with the same `run_id` only validates.
    """
    job, report = _job(migration, spark, run_id, dry_run)
    with lifecycle(job, "run the migration", LISTENERS), Views(spark) as views:
        if mode not in (None, *MODES):
            raise SpecError(f"mode cannot be '{mode}'", hint=suggest(str(mode), MODES))
        if dry_run and differences:
            raise SpecError("a dry run does not validate, so it has no differences to write")
        inputs = open_sources(spark, migration, sources or {})
        location = _loadable(open_target(spark, migration, target))
        aside = override(migration.quarantine, quarantine or None) or location.resolved().with_suffix(
            "_quarantine"
        )
        table, rejected = Table.at(spark, location), Table.at(spark, aside)
        report.target["location"], report.quarantine["location"] = str(table), str(rejected)
        listing = _differences_table(spark, differences, report)
        require_distinct(spark, [table, rejected, *([listing.table] if listing else [])], inputs.values())
        compiled, batches = compile_over_sources(views, migration, inputs, report)
        # Raises every mistake in the validation's settings before the load.
        prepare(views.frame(compiled.expected.view), views.frame(compiled.good.view), migration.validation)

        receipt = MigrationLoad(job, migration, table, rejected, mode).perform(views, compiled, batches)
        if receipt.repeated:
            report.rows, report.steps, report.row_rules = None, [], []
            report.target |= {"version": receipt.commit.version} if receipt.commit else {}
        written = open_source(spark, SourceSpec(table.location))
        if dry_run or _validate(migration, views, compiled, batches, written, listing, report):
            report.status = "skipped" if receipt.repeated else "succeeded"
    return report


def validate_migration(
    migration: Migration,
    spark: SparkSession,
    *,
    sources: Mapping[str, Data] | None = None,
    target: Data | None = None,
    differences: LocationArgument = None,
    run_id: str | None = None,
) -> MigrationReport:
    """Compare the mapped sources with the target, whoever loaded it. Only `differences` is written.

    A target that differs gives a report whose `status` is `failed`; an error means that there is no verdict.
    """
    job, report = _job(migration, spark, run_id or None, False)
    with lifecycle(job, "run the migration", LISTENERS), Views(spark) as views:
        inputs, actual = open_sources(spark, migration, sources or {}), open_target(spark, migration, target)
        report.target["location"] = actual.name
        listing = _differences_table(spark, differences, report)
        require_distinct(spark, [listing.table] if listing else [], [*inputs.values(), actual])
        compiled, batches = compile_over_sources(views, migration, inputs, report)
        if _validate(migration, views, compiled, batches, actual, listing, report):
            report.status = "succeeded"
    return report


def _job(
    migration: Migration, spark: SparkSession, run_id: str | None, dry_run: bool
) -> tuple[Job, MigrationReport]:
    batch_id = BatchId.of(migration.name, run_id)
    report = MigrationReport(migration.name, migration.version, run_id=batch_id.run_id, dry_run=dry_run)
    report.warn(migration.warnings)
    return Job(spark, batch_id, report), report


def _loadable(target: Source) -> Location:
    spec = target.spec if isinstance(target, SpecSource) else SourceSpec()
    if not isinstance(target, LocationSource) or spec.format not in (None, "delta") or spec.options:
        message = "only a Delta table can be loaded, and this target is something else"
        raise SpecError(message, spec.where, "Use validate for it, or name a Delta table with --target.")
    return spec.location


def _differences_table(
    spark: SparkSession, location: LocationArgument, report: MigrationReport
) -> OwnedTable | None:
    if not location:
        return None
    listing = OwnedTable(Table.at(spark, Location(os.fspath(location))), "differences", _DIFFERENCES_FORMAT)
    report.differences["location"] = str(listing.table)
    listing.exists()  # Refuses any other table, which writing would destroy.
    return listing


def _validate(
    migration: Migration,
    views: Views,
    compiled: CompiledMigration,
    sources: Sequence[Batch],
    target: Source,
    listing: OwnedTable | None,
    report: MigrationReport,
) -> bool:
    spark = views.spark
    actual = target.read()
    report.warn(actual.warnings)
    report.target.setdefault("version", actual.version)
    expected, rows = views.frame(compiled.expected.view), _comparable(actual)
    try:
        with Staging(spark, listing.table if listing else None, report.run_id) as staging:
            with stage("validating"), views.explain_errors("validate the target"):
                result = reconcile(
                    expected, rows, migration.validation, staging.materialize if listing else None
                )
            for source in (*sources, actual):
                source.verify()
            report.validation = result.without_rows()
            if listing:
                with stage("writing the differences"), wrap_spark_errors(f"write {listing.table}"):
                    if listing.exists():
                        listing.table.write(result.differences, "overwrite", {})
                    else:
                        listing.append(result.differences)
                report.differences["rows"] = result.missing + result.extra + result.changed
    except DataError as error:
        # Exit code 1 would say that the target differs, which nobody knows.
        raise RunError(error.problems) from error
    report.warn([*staging.warnings, *map(warning, result.warnings)])
    return result.passed


def _comparable(target: Batch) -> DataFrame:
    """The target's data columns, with a reason on each line that could not be parsed."""
    names = target.frame.columns
    reason = [f"{UNREADABLE_LINE} AS {hidden.REASON}"] if hidden.RAW in names else []
    return target.frame.selectExpr(
        *(identifier(name) for name in names if not hidden.is_hidden(name)), *reason
    )
