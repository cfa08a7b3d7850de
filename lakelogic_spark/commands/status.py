"""`status`: the state of a contract's table, or of all in a folder."""

import argparse
import json
import os

from lakelogic_spark.commands import common
from lakelogic_spark.engine.project import Project
from lakelogic_spark.errors import DataError, RunError, SpecError
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.status import BAD_STATES, StatusReport
from lakelogic_spark.spec import storage


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT|FOLDER", "--contract")
    parser.add_argument("--select", **common.repeatable("NAME", "show this part of a folder, as for run"))
    parser.add_argument("--json", action="store_true", help="print the JSON report instead of the summary")
    common.add_flags(parser, "--target --quarantine --var --env --object --report --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    title = os.path.basename(path.rstrip("/") if storage.is_remote(path) else os.path.abspath(path))
    with common.reporting(arguments, lambda error: StatusReport(title=title, error=error, finished_at=now())):
        project = _project(path, arguments)
        with common.spark_for(arguments, using=project.contracts) as spark:
            from lakelogic_spark.workflows.status import read_status

            report = read_status(project, spark, title, arguments.target, arguments.quarantine)
            if arguments.json:
                print(json.dumps(report.to_dict(), indent=2, ensure_ascii=False))
            else:
                common.show(report)
            common.write_reports(report, arguments.report)
    if any(table.state in BAD_STATES for table in report.tables):
        return DataError.exit_code
    return RunError.exit_code if report.status == "failed" else 0


def _project(path: str, arguments: argparse.Namespace) -> Project:
    if not common.has_several(path, arguments):
        if arguments.select:
            raise SpecError("--select applies to a folder, not to one contract", hint="Give the folder.")
        contract = common.contract_at(path, arguments)
        if not (contract.target.location or arguments.target):
            raise SpecError("the contract names no target", contract.where, "Pass --target.")
        return Project([contract], {0: set()}, {})
    common.refuse_for_several(path, arguments, "target quarantine")
    return Project.load(path, dict(arguments.var), arguments.env, (), arguments.select or None)
