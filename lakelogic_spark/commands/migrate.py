"""`migrate`: load a migration's target, then validate it."""

import argparse

from lakelogic_spark.commands import common, validate


def configure(parser: argparse.ArgumentParser) -> None:
    validate.configure(parser)
    about = "what to do with rows that the target holds"
    parser.add_argument("--mode", type=str.lower, choices=("overwrite", "append"), help=about)
    common.add_flags(parser, "--quarantine --dry-run")


def execute(arguments: argparse.Namespace) -> int:
    return validate.call(arguments, "run_migration", "target quarantine differences mode run_id dry_run")
