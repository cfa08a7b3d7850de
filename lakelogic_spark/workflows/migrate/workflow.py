"""Run a migration, or only its validation."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields

from pyspark.sql import SparkSession

from lakelogic_spark.compiler.migration import MigrationPlan
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import stage, timed
from lakelogic_spark.engine.inputs import Data
from lakelogic_spark.errors import (
    DataError,
    LakelogicError,
    RunError,
    SpecError,
    brief,
    scrub,
    suggest,
    warning,
)
from lakelogic_spark.reconcile.compare import prepare, reconcile
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.run import now
from lakelogic_spark.reports.validation import ValidationResult
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.workflows.migrate import inputs as places
from lakelogic_spark.workflows.migrate.inputs import Place
from lakelogic_spark.workflows.migrate.load import MODES, Load

_DIFFERENCES_FORMAT = 1
_Path = str | os.PathLike[str]


def run_migration(
    migration: Migration,
    spark: SparkSession,
    *,
    sources: Mapping[str, Data] | None = None,
    target: _Path | None = None,
    quarantine: _Path | None = None,
    differences: _Path | None = None,
    mode: str | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
) -> MigrationReport:
    """Load the target, then validate it. A target that differs gives a report whose `status` is `failed`.

    An error means that there is no verdict; its `.report` says how far the run came. Without a `mode`,
    a target that holds other rows is refused. A second run with the same `run_id` only validates.
    """
    batch = BatchId.of(migration.name, run_id)
    with _reporting(migration, batch, dry_run) as report, Views(spark) as views:
        if mode not in (None, *MODES):
            raise SpecError(f"mode cannot be '{mode}'", hint=suggest(str(mode), MODES))
        if dry_run and differences:
            raise SpecError("a dry run does not validate, so it has no differences to write")
        inputs, destination = (
            places.source_places(migration, sources or {}),
            places.target_place(migration, target),
        )
        address = _loadable(destination)
        aside = Location(os.fspath(quarantine)) if quarantine else migration.quarantine
        table, rejected = (
            Table.at(spark, address),
            Table.at(spark, aside or address.with_suffix("_quarantine")),
        )
        report.target["location"], report.quarantine["location"] = str(table), str(rejected)
        listing = _differences_table(spark, differences, report)
        _require_distinct(
            spark, [table, rejected, *([listing.table] if listing else [])], list(inputs.values())
        )

        planned, opened = places.plan(views, migration, inputs, report)
        prepare(views.frame(planned.expected.view), views.frame(planned.good.view), migration.validation)
        loaded = Load(migration, views, planned, opened, batch, report).into(
            table, Quarantine(rejected, batch), mode
        )
        written = SourceSpec(table.location)
        if dry_run or _validate(migration, views, planned, opened, written, listing, report):
            report.status = "succeeded" if loaded else "skipped"
    return report


def validate_migration(
    migration: Migration,
    spark: SparkSession,
    *,
    sources: Mapping[str, Data] | None = None,
    target: Data | None = None,
    differences: _Path | None = None,
    run_id: str | None = None,
) -> MigrationReport:
    """Compare the mapped sources with the target, whoever loaded it. Only `differences` is written.

    A target that differs gives a report whose `status` is `failed`; an error means that there is no verdict.
    """
    with _reporting(migration, BatchId.of(migration.name, run_id)) as report, Views(spark) as views:
        inputs, destination = (
            places.source_places(migration, sources or {}),
            places.target_place(migration, target),
        )
        report.target["location"] = places.describe(destination)
        listing = _differences_table(spark, differences, report)
        _require_distinct(spark, [listing.table] if listing else [], [*inputs.values(), destination])
        planned, opened = places.plan(views, migration, inputs, report)
        if _validate(migration, views, planned, opened, destination, listing, report):
            report.status = "succeeded"
    return report


@contextmanager
def _reporting(migration: Migration, batch: BatchId, dry_run: bool = False) -> Iterator[MigrationReport]:
    report = MigrationReport(migration.name, migration.version, batch.run_id, dry_run=dry_run)
    report.warn(migration.warnings)
    try:
        with timed(report.timings), quiet_query_logs(), wrap_spark_errors("run the migration"):
            yield report
    except LakelogicError as error:
        report.status, report.error = "failed", scrub(brief(error))
        error.report = report
        raise
    finally:
        report.finished_at = now()


def _loadable(target: Place) -> Location:
    read = target if isinstance(target, SourceSpec) and target.location.text else None
    if not read or read.format not in (None, "delta") or read.options:
        raise SpecError(
            "only a Delta table can be loaded, and this target is something else",
            target.where if isinstance(target, SourceSpec) else None,
            "Use validate for it, or name a Delta table with --target.",
        )
    return read.location


def _differences_table(
    spark: SparkSession, location: _Path | None, report: MigrationReport
) -> OwnedTable | None:
    if not location:
        return None
    listing = OwnedTable(Table.at(spark, Location(os.fspath(location))), "differences", _DIFFERENCES_FORMAT)
    report.differences["location"] = str(listing.table)
    listing.exists()  # Refuses any other table, which writing would destroy.
    return listing


def _require_distinct(spark: SparkSession, written: Sequence[Table], read: Sequence[Place]) -> None:
    def identity(table: Table) -> str:
        return table.path.rstrip("/") if table.path else table.sql.lower()

    addresses = [
        p.location.resolved(reading=True) for p in read if isinstance(p, SourceSpec) and p.location.text
    ]
    taken = {identity(Table.at(spark, address)) for address in addresses if written}
    for table in written:
        if identity(table) in taken:
            message = f"{table} is to be written, and this run also uses it for something else"
            raise SpecError(message, table.location.where, "Name another location.")
        taken.add(identity(table))


def _validate(
    migration: Migration,
    views: Views,
    planned: MigrationPlan,
    sources: Sequence[Batch],
    destination: Place,
    listing: OwnedTable | None,
    report: MigrationReport,
) -> bool:
    spark = views.spark
    actual = places.open_place(spark, destination)
    report.warn(actual.warnings)
    report.target.setdefault("version", actual.version)
    expected, rows = views.frame(planned.expected.view), places.comparable(actual)
    try:
        with Staging(spark, listing.table if listing else None, report.run_id) as staging:
            with stage("validating"), views.explain_errors("validate the target"):
                result = reconcile(
                    expected, rows, migration.validation, staging.materialize if listing else None
                )
            for source in (*sources, actual):
                source.verify(spark)
            report.validation = ValidationResult(*(getattr(result, f.name) for f in fields(ValidationResult)))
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
