"""`validate`: compare a migration's target with its sources."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from lakelogic_spark.commands import common
from lakelogic_spark.databases.registry import driver_packages
from lakelogic_spark.errors import DataError
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.spec.formats.migration import load_migration
from lakelogic_spark.spec.migration import Migration, source_named

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "MIGRATION", "--migration")
    common.add_pairs(parser, "--source", "NAME=LOCATION", "read this source from elsewhere")
    parser.add_argument("--target", metavar="LOCATION", help="a path, a URI or table:NAME")
    parser.add_argument("--differences", metavar="LOCATION", help="write every differing row to Delta")
    common.add_pairs(parser, "--var", "NAME=VALUE", "a value for {NAME}")
    common.add_run_id(parser)
    common.add_reports(parser)
    common.add_warehouse(parser)


def execute(arguments: argparse.Namespace) -> int:
    def validate(migration: Migration, spark: SparkSession) -> MigrationReport:
        from lakelogic_spark.workflows.migrate.workflow import validate_migration

        return validate_migration(
            migration,
            spark,
            sources=dict(arguments.source),
            target=arguments.target,
            differences=arguments.differences,
            run_id=arguments.run_id,
        )

    return reported(arguments, validate)


def reported(
    arguments: argparse.Namespace, work: Callable[[Migration, SparkSession], MigrationReport]
) -> int:
    """Load the file, do the work, and write the reports however it ends."""
    path = common.the_file(arguments)
    report = MigrationReport(path, run_id=arguments.run_id or "")
    with common.reporting(arguments, lambda error: replace(report, error=error)):
        migration = load_migration(path, dict(arguments.var))
        report.name, report.version = migration.name, migration.version
        with common.spark_for(arguments, _packages(migration, arguments)) as spark:
            report = work(migration, spark)
    common.show(report)
    common.write_reports(report, arguments.report)
    return DataError.exit_code if report.status == "failed" else 0


def _packages(migration: Migration, arguments: argparse.Namespace) -> list[str]:
    replaced = [source_named(name, migration.sources) for name, _ in arguments.source]
    specs = [source.spec for source in migration.sources if source not in replaced]
    return driver_packages(specs if arguments.target else [*specs, migration.target])
