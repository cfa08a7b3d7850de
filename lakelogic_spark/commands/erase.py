"""`erase`: remove a subject from the tables of a contract, or of a folder."""

import argparse

from lakelogic_spark.commands import common
from lakelogic_spark.reports.erasure import ErasureReport
from lakelogic_spark.reports.model import now
from lakelogic_spark.workflows.erase.contracts import contracts_in
from lakelogic_spark.workflows.erase.keys import checked_keys, read_keys


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT|FOLDER", "--contract")
    parser.add_argument("--key", **common.repeatable("COLUMN=VALUE", "erase every row that has this value"))
    parser.add_argument("--keys", **common.repeatable("FILE", "a column's name, then one value per line"))
    about = "under scd2, keep a matching key's versions that have another value"
    parser.add_argument("--keep-other-versions", action="store_true", help=about)
    common.add_flags(parser, "--target --quarantine --var --env --report --dry-run --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    with common.reporting(arguments, lambda error: ErasureReport(error=error, finished_at=now())):
        keys = checked_keys([*arguments.key, *(pair for file in arguments.keys for pair in read_keys(file))])
        contracts, _ = contracts_in(path, dict(arguments.var), arguments.env)
        with common.spark_for(arguments, using=contracts) as spark:
            from lakelogic_spark.workflows.erase.workflow import erase

            options = common.options(arguments, "env target quarantine keep_other_versions dry_run")
            report = erase(path, keys, spark, variables=dict(arguments.var), **options)
            common.show(report)
            common.write_reports(report, arguments.report)
    return 0
