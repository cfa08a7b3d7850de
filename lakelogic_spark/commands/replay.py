"""`replay`: evaluate quarantined rows again, and publish those that now pass."""

import argparse

from lakelogic_spark.commands import common
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.replay import ReplayReport


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT", "--contract")
    parser.add_argument("--run-id", dest="run_ids", **common.repeatable("ID", "only rows of this run"))
    parser.add_argument("--rule", dest="rules", **common.repeatable("NAME", "only rows that failed this"))
    common.add_flags(
        parser, "--link --target --quarantine --var --env --object --report --dry-run --warehouse"
    )


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    with common.reporting(arguments, lambda error: ReplayReport(path, error=error, finished_at=now())):
        contract = common.contract_at(path, arguments)
        with common.spark_for(arguments, using=[contract]) as spark:
            from lakelogic_spark.workflows.replay.workflow import replay_contract

            options = common.options(arguments, "target quarantine run_ids rules dry_run")
            report = replay_contract(contract, spark, links=dict(arguments.link), **options)
    common.show(report)
    common.write_reports(report, arguments.report)
    return 0
