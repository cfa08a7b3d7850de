"""`test`: run given/expect tests of contracts, in one Spark session."""

import argparse
import time
from functools import partial

from lakelogic_spark.commands import common
from lakelogic_spark.engine.definitions import load_suite, load_tests
from lakelogic_spark.errors import DataError, LakelogicError
from lakelogic_spark.reports.suite import CaseResult, junit, summary


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE|FOLDER")
    parser.add_argument("--junit", metavar="FILE", help="write the results as JUnit XML")
    common.add_flags(parser, "--var --env --object --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    """Every file is checked before any test runs. The exit code is the highest of the tests'."""
    common.require_writable(filter(None, [arguments.junit]))
    load = partial(load_suite, variables=dict(arguments.var), env=arguments.env, part=arguments.object)
    suites, results, status = load_tests(arguments.files, load), [], 0
    with common.spark_for(arguments) as spark:
        from lakelogic_spark.workflows.test import comparer, failures

        comparer()
        for suite, contract in suites:
            for case in suite.cases:
                start = time.monotonic()
                try:
                    detail = "\n".join(failures(spark, suite, case, contract))
                    code = DataError.exit_code if detail else 0
                except LakelogicError as error:
                    detail, code = str(error), error.exit_code
                outcome, status = {0: "passed", 1: "failed"}.get(code, "error"), max(status, code)
                results.append(CaseResult(case.name, case.where, outcome, detail, time.monotonic() - start))
                print(results[-1], flush=True)
    if arguments.junit:
        common.write_text(arguments.junit, junit(results))
    print(summary(results))
    return status
