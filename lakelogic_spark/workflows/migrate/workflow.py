"""Run a migration, validate it, or bring its target up to date: of one table, or of a whole database."""

import os
from collections.abc import Callable, Mapping
from functools import partial

from pyspark.sql import SparkSession

from lakelogic_spark.databases.jdbc import Servers
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.engine.events import Job
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.tables import LocationArgument, override
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reports.database import DatabaseReport
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.workflows.migrate.database import DatabaseRun
from lakelogic_spark.workflows.migrate.discovery import Places
from lakelogic_spark.workflows.migrate.inputs import open_sources
from lakelogic_spark.workflows.migrate.load import MODES
from lakelogic_spark.workflows.migrate.preparation import Overrides
from lakelogic_spark.workflows.migrate.table import TableRun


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
    For a whole database, `target`, `quarantine` and `differences` are schemas or folders.
    """

    def check() -> None:
        if mode not in (None, *MODES):
            raise SpecError(f"mode cannot be '{mode}'", hint=suggest(str(mode), MODES))
        if dry_run and differences:
            raise SpecError("a dry run does not validate, so it has no differences to write")

    overrides, work = Overrides(target, quarantine, differences), partial(TableRun.migrate, mode=mode)
    return _perform(migration, spark, sources, overrides, work, run_id, dry_run, check)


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
    overrides = Overrides(target, None, differences)
    return _perform(migration, spark, sources, overrides, TableRun.validate, run_id or None, False)


def sync_migration(
    migration: Migration,
    spark: SparkSession,
    *,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    run_id: str | None = None,
    dry_run: bool = False,
) -> MigrationReport:
    """Make the target equal the source, in one commit for each table, then validate it.

    Where a database's table is only copied, only the rows that differ are fetched. It is safe to repeat.
    """
    return _perform(migration, spark, None, Overrides(target, quarantine), TableRun.sync, run_id, dry_run)


def _perform(
    migration: Migration,
    spark: SparkSession,
    sources: Mapping[str, Data] | None,
    overrides: Overrides,
    work: Callable[[TableRun, Overrides], None],
    run_id: str | None,
    dry_run: bool,
    check: Callable[[], None] = lambda: None,
) -> MigrationReport:
    batch_id, kind = (
        BatchId.of(migration.name, run_id),
        DatabaseReport if migration.tables else MigrationReport,
    )
    report = kind(migration.name, migration.version, run_id=batch_id.run_id, dry_run=dry_run)
    report.migration_sha256 = migration.sha256
    report.warn(migration.warnings)
    job = Job(spark, batch_id, report, notifications=migration.notifications, file=migration.where.file)
    with (
        lifecycle(job, "run the migration", LISTENERS),
        Servers(spark) as servers,
    ):
        check()
        if migration.tables and isinstance(report, DatabaseReport):
            whole = DatabaseRun(job, report, migration, migration.tables, servers)
            whole.perform(_places(overrides, sources), work)
        else:
            inputs = open_sources(spark, migration, sources or {})
            work(TableRun(job, report, migration, inputs, servers), overrides)
    return report


def _places(overrides: Overrides, sources: Mapping[str, Data] | None) -> Places:
    if sources:
        raise SpecError(
            "a migration with 'tables' has no sources to replace", hint="Change its connection instead."
        )
    if not isinstance(overrides.target, str | os.PathLike | None):
        raise SpecError("the target of a migration with 'tables' is a schema or a folder, not a DataFrame")
    return Places(
        *(
            override(None, given or None)
            for given in (overrides.target, overrides.quarantine, overrides.differences)
        )
    )
