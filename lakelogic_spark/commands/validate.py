"""`validate`: compare a migration's target with its sources."""

import argparse
import os
from contextlib import suppress
from dataclasses import replace

from lakelogic_spark.commands import common
from lakelogic_spark.databases.registry import DIALECTS, driver_packages
from lakelogic_spark.errors import DataError
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.formats.migration import load_migration
from lakelogic_spark.spec.migration import Migration, source_named


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "MIGRATION", "--migration")
    parser.add_argument("--source", **common.repeatable("NAME=LOCATION", "read this source from elsewhere"))
    parser.add_argument("--differences", metavar="LOCATION", help="write every differing row to Delta")
    common.add_flags(parser, "--target --var --run-id --report --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    return call(arguments, "validate_migration", "target differences run_id")


def call(arguments: argparse.Namespace, function: str, options: str) -> int:
    """Load the file, call a `function` of the migration workflow, and write the reports however it ends."""
    path = common.the_file(arguments)
    report = MigrationReport(path, run_id=arguments.run_id or "")
    with common.reporting(arguments, lambda error: replace(report, error=error)):
        if storage.is_remote(path):
            _launch_with_every_driver(arguments)
        migration = load_migration(path, dict(arguments.var))
        report.name, report.version = migration.name, migration.version
        with common.spark_for(arguments, _packages(migration, arguments), using=[migration]) as spark:
            from lakelogic_spark.workflows.migrate import workflow

            given = common.options(arguments, options)
            given |= {"sources": dict(arguments.source)} if "source" in arguments else {}
            report = getattr(workflow, function)(migration, spark, **given)
    common.show(report)
    common.write_reports(report, arguments.report)
    return DataError.exit_code if report.status == "failed" else 0


def _launch_with_every_driver(arguments: argparse.Namespace) -> None:
    """Reading the file takes the JVM, which can get no driver once the file has told us which it needs."""
    with suppress(ModuleNotFoundError):  # Reading it will say that Spark is missing.
        from lakelogic_spark.engine.connectors import connectors_for
        from lakelogic_spark.spark.session import existing, launch

        if not existing() and not os.environ.get("SPARK_REMOTE"):
            drivers = filter(None, (dialect.package for dialect in DIALECTS.values()))
            launch(verbose=arguments.verbose, packages=[*drivers, *connectors_for((), vars(arguments))])


def _packages(migration: Migration, arguments: argparse.Namespace) -> list[str]:
    replaced = [source_named(name, migration.sources) for name, _ in getattr(arguments, "source", ())]
    specs = [source.spec for source in migration.sources if source not in replaced]
    connections = [spec.connection for spec in (specs if arguments.target else [*specs, migration.target])]
    return driver_packages([*connections, migration.tables.connection if migration.tables else None])
