"""`migrate`: load a migration's target, then validate it."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from lakelogic_spark.commands import validate
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.spec.migration import Migration

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def configure(parser: argparse.ArgumentParser) -> None:
    validate.configure(parser)
    parser.add_argument("--quarantine", metavar="LOCATION", help="where rows that cannot be converted go")
    parser.add_argument(
        "--mode",
        type=str.lower,
        choices=("overwrite", "append"),
        help="what to do with rows that the target holds",
    )
    parser.add_argument("--dry-run", action="store_true", help="count and report; change no table")


def execute(arguments: argparse.Namespace) -> int:
    def migrate(migration: Migration, spark: SparkSession) -> MigrationReport:
        from lakelogic_spark.workflows.migrate.workflow import run_migration

        return run_migration(
            migration,
            spark,
            sources=dict(arguments.source),
            target=arguments.target,
            quarantine=arguments.quarantine,
            differences=arguments.differences,
            mode=arguments.mode,
            run_id=arguments.run_id,
            dry_run=arguments.dry_run,
        )

    return validate.reported(arguments, migrate)
