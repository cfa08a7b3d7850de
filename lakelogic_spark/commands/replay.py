"""`replay`: judge quarantined rows again, and publish those that now pass."""

from __future__ import annotations

import argparse

from lakelogic_spark.commands import common
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.replay import ReplayReport


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT", "--contract")
    for flag, metavar, about in (
        ("--run-id", "ID", "of this run"),
        ("--rule", "NAME", "that failed this rule"),
    ):
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"only rows {about}; repeatable"
        )
    common.add_pairs(parser, "--link", "NAME=LOCATION", "read this instead of a link")
    parser.add_argument("--target", metavar="LOCATION", help="the target that the runs were given")
    parser.add_argument("--quarantine", metavar="LOCATION", help="the quarantine that the runs were given")
    common.add_variables(parser)
    common.add_reports(parser)
    parser.add_argument("--dry-run", action="store_true", help="judge and report, but change no table")
    common.add_warehouse(parser)


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    with common.reporting(arguments, lambda error: ReplayReport(path, error=error, finished_at=now())):
        contract = common.contract_at(path, arguments)
        with common.spark_for(arguments) as spark:
            from lakelogic_spark.workflows.replay.workflow import replay_contract

            report = replay_contract(
                contract,
                spark,
                links=dict(arguments.link),
                target=arguments.target,
                quarantine=arguments.quarantine,
                run_ids=arguments.run_id,
                rules=arguments.rule,
                dry_run=arguments.dry_run,
            )
    common.show(report)
    common.write_reports(report, arguments.report)
    return 0
