"""`test`: run given/expect tests of contracts, in one Spark session."""

from __future__ import annotations

import argparse
import os
import time

from lakelogic_spark.commands import common
from lakelogic_spark.engine.definitions import load_suite
from lakelogic_spark.errors import DataError, LakelogicError, Problem, SpecError
from lakelogic_spark.reports.suite import CaseResult, junit, summary
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.suite import Suite


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE|FOLDER")
    parser.add_argument("--junit", metavar="FILE", help="write the results as JUnit XML")
    common.add_variables(parser)
    common.add_warehouse(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Every file is checked before any test runs. The exit code is the highest of the tests'."""
    common.require_writable(filter(None, [arguments.junit]))
    suites, results, status = _load_all(arguments), [], 0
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


def _load_all(arguments: argparse.Namespace) -> list[tuple[Suite, Contract]]:
    suites: list[tuple[Suite, Contract]] = []
    problems: list[Problem] = []
    for given in arguments.files:
        found = len(suites) + len(problems)
        for path in yaml_files(given):
            try:
                if kind_of(path) == "test":
                    suites.append(load_suite(path, dict(arguments.var), arguments.env))
            except SpecError as error:
                problems += error.problems
        if found == len(suites) + len(problems):
            message = (
                f"there is no test file in {given}" if os.path.isdir(given) else f"{given} is not a test file"
            )
            problems.append(Problem(message, hint="A test file has the keys 'contract' and 'tests'."))
    if problems:
        raise SpecError(dict.fromkeys(problems))
    return suites
