"""`sync`: bring a migration's target up to date, then validate it."""

import argparse

from lakelogic_spark.commands import common, validate


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "MIGRATION", "--migration")
    common.add_flags(parser, "--target --quarantine --var --run-id --report --dry-run --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    return validate.call(arguments, "sync_migration", "target quarantine run_id dry_run")
