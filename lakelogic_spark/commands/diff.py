"""`diff`: what a change to a contract does, read from the files and, if asked, measured on data."""

import argparse
import sys

from lakelogic_spark.commands import common
from lakelogic_spark.errors import DataError, SpecError, as_our_error, brief
from lakelogic_spark.reports.diff import DiffReport
from lakelogic_spark.workflows.diff.changes import changes, changes_of_tables


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--data", action="store_true", help="also run both on their source, writing no table")
    parser.add_argument("--source", metavar="LOCATION", help="also run both on this data")
    parser.add_argument("--key", **common.repeatable("COLUMN", "pair accepted rows by this"))
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")
    parser.add_argument("--fail-on-breaking", action="store_true", help="exit with 1 if a change is breaking")
    common.add_flags(parser, "--link --var --env --object --report --warehouse")


def execute(arguments: argparse.Namespace) -> int:
    common.require_writable(arguments.report)
    report = DiffReport(arguments.old, arguments.new)
    try:
        _fill(report, arguments)
    except Exception as error:
        report.error = brief(as_our_error(error))
        raise
    finally:
        common.write_reports(report, arguments.report)
    for text in report.warnings:
        print(f"warning: {text}", file=sys.stderr)
    print(report.markdown() if arguments.markdown else report)
    return DataError.exit_code if arguments.fail_on_breaking and report.breaking else 0


def _fill(report: DiffReport, arguments: argparse.Namespace) -> None:
    with_data = arguments.data or arguments.source
    if not with_data and (arguments.link or arguments.key):
        raise SpecError("--link and --key apply only with data", hint="Add --data or --source.")
    olds, news = (common.contracts_at(path, arguments) for path in (arguments.old, arguments.new))
    (old, *_), (new, *_), is_one = olds, news, len(olds) == len(news) == 1
    report.changes = changes(old, new) if is_one else changes_of_tables(olds, news)
    report.warnings = list(dict.fromkeys(problem.brief() for one in news for problem in one.warnings))
    if with_data and not is_one:
        raise SpecError("data is compared for one table at a time", hint="Choose one with --object.")
    if with_data:
        with common.spark_for(arguments, using=[old, new]) as spark:
            from lakelogic_spark.workflows.diff.impact import measure_impact

            links = dict(arguments.link)
            measure_impact(spark, old, new, report, source=arguments.source, links=links, key=arguments.key)
