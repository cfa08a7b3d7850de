"""`init`: print a first contract for a file or a table, or a first migration for a database."""

import argparse
import sys

from lakelogic_spark.commands import common
from lakelogic_spark.databases.registry import driver_packages
from lakelogic_spark.errors import SpecError
from lakelogic_spark.workflows.init import database_draft
from lakelogic_spark.workflows.init.draft import draft


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("location", metavar="LOCATION", help="a path, a URI, table:NAME or a JDBC URL")
    parser.add_argument(
        "--user", metavar="NAME", help="of the database; its password is read from $DB_PASSWORD"
    )
    parser.add_argument("--rows", type=int, metavar="N", help="look at the first N rows only")
    common.add_flags(parser, "--warehouse")


def execute(arguments: argparse.Namespace) -> int:
    if arguments.location.startswith("jdbc:"):
        return _database(arguments)
    if arguments.user:
        raise SpecError("--user is for a JDBC URL", hint="Leave it out.")
    if arguments.rows is not None and not 0 < arguments.rows < 2**31:
        raise SpecError(f"--rows cannot be {arguments.rows}", hint="Give 1 to 2147483647, or leave it out.")
    with common.spark_for(arguments) as spark:
        from lakelogic_spark.workflows.init.profile import profile

        found = profile(spark, arguments.location, arguments.rows)
    for problem in found.warnings:
        print(problem, file=sys.stderr)
    print(draft(arguments.location, found.rows, found.columns))
    return 0


def _database(arguments: argparse.Namespace) -> int:
    if arguments.rows is not None:
        raise SpecError(
            "--rows is not for a database, of which only the catalog is read", hint="Leave it out."
        )
    connection = database_draft.connection_to(arguments.location, arguments.user)
    with common.spark_for(arguments, driver_packages([connection])) as spark:
        from lakelogic_spark.workflows.init.survey import survey

        print(database_draft.draft(connection, survey(spark, connection)))
    return 0
