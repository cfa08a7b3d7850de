"""`init`: print a first contract for a file or a table."""

import argparse
import sys

from lakelogic_spark.commands import common
from lakelogic_spark.errors import SpecError
from lakelogic_spark.workflows.init.draft import draft


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("location", metavar="LOCATION", help="a path, a URI or table:NAME")
    parser.add_argument("--rows", type=int, metavar="N", help="look at the first N rows only")
    common.add_flags(parser, "--warehouse")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.rows is not None and not 0 < arguments.rows < 2**31:
        raise SpecError(f"--rows cannot be {arguments.rows}", hint="Give 1 to 2147483647, or leave it out.")
    with common.spark_for(arguments) as spark:
        from lakelogic_spark.workflows.init.profile import profile

        found = profile(spark, arguments.location, arguments.rows)
    for problem in found.warnings:
        print(problem, file=sys.stderr)
    print(draft(arguments.location, found.rows, found.columns))
    return 0
