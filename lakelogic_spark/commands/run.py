"""`run`: one contract, or a folder of them in dependency order."""

from __future__ import annotations

import argparse
import os
import sys
import threading
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lakelogic_spark.commands import common
from lakelogic_spark.engine.project import PARALLEL, Project
from lakelogic_spark.errors import LakelogicError, SpecError, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.workflows.run.days import Day, day_range, in_project

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from lakelogic_spark.spark.small_start import SmallStart

_printing = threading.Lock()


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT|FOLDER", "--contract")
    parser.add_argument("--source", metavar="LOCATION", help="read this instead of the contract's source")
    common.add_flags(parser, "--link --target --quarantine --var --env --object --run-id --report --dry-run")
    about = (
        "run this part of a folder: a contract's name, a glob or a subfolder; +NAME adds what it waits for"
    )
    parser.add_argument("--select", **common.repeatable("NAME", about))
    about = f"run up to this many of a folder's contracts at once ({PARALLEL})"
    parser.add_argument("--parallel", type=_count, default=PARALLEL, metavar="N", help=about)
    parser.add_argument("--full-refresh", action="store_true", help="load an incremental source anew")
    about = "take this batch's size as the new normal, from which volume is judged"
    parser.add_argument("--accept-volume", action="store_true", help=about)
    parser.add_argument("--reprocess-from", metavar="DATE", help="replace the target's rows from this day on")
    parser.add_argument(
        "--reprocess-to", metavar="DATE", help="replace them up to this day, which is included"
    )
    about = "print the first rows of both tables"
    parser.add_argument("--show", type=int, nargs="?", const=20, default=0, metavar="ROWS", help=about)
    common.add_flags(parser, "--warehouse")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("give a whole number from 1")
    return int(text)


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    name = os.path.splitext(os.path.basename(path))[0]
    run_id = arguments.run_id or str(uuid.uuid4())
    with common.reporting(
        arguments, lambda error: RunReport(name, run_id=run_id, error=error, finished_at=now())
    ):
        day_range(arguments.reprocess_from, arguments.reprocess_to, full_refresh=arguments.full_refresh)
        return (
            _run_folder(path, run_id, arguments)
            if common.has_several(path, arguments)
            else _run_file(path, arguments)
        )


def _run_file(path: str, arguments: argparse.Namespace) -> int:
    if arguments.select:
        raise SpecError("--select applies to a folder, not to one contract", hint="Give the folder.")
    contract = common.contract_at(path, arguments)
    if contract.disabled_at:
        message = "this contract is disabled, and runs only because it was named"
        contract = replace(contract, warnings=(*contract.warnings, warning(message, contract.disabled_at)))
    days = arguments.reprocess_from, arguments.reprocess_to
    with common.spark_for(
        arguments, using=[contract], small=partial(_small_start, [contract], arguments)
    ) as spark:
        report = _run(contract, spark, arguments, arguments.run_id, dict(arguments.link), set(), days)
        common.write_reports(report, arguments.report)
    return 0


def _small_start(contracts: Sequence[Contract], arguments: argparse.Namespace) -> SmallStart | None:
    from lakelogic_spark.spark.small_start import SmallStart
    from lakelogic_spark.workflows.run.places import places_of

    found = [own for contract in contracts if (own := places_of(contract, dict(arguments.link)))]
    if len(found) < len(contracts) or any(own.reads_database for own in found):
        return None
    read = [place for own in found for place in (*own.state, *own.read)]
    given = filter(None, (arguments.source, arguments.target, arguments.quarantine))
    with suppress(SpecError, OSError):  # The run will say so.
        others = [
            *(place for own in found for place in own.written),
            *(Location(t).resolved() for t in given),
        ]
        return SmallStart.of(read, others, arguments.warehouse)
    return None


def _run(
    contract: Contract,
    spark: SparkSession,
    arguments: argparse.Namespace,
    run_id: str | None,
    links: Mapping[str, Any],
    shown: set[str],
    days: tuple[Day, Day],
) -> RunReport:
    from lakelogic_spark.workflows.run.contract import run_contract
    from lakelogic_spark.workflows.run.preview import preview

    options = common.options(arguments, "source target quarantine dry_run full_refresh accept_volume")
    options["reprocess_from"], options["reprocess_to"] = days
    report = run_contract(contract, spark, links=links, run_id=run_id, **options)
    with _printing:
        common.show(report, shown)
        if arguments.show > 0 and not arguments.dry_run:
            print(preview(spark, contract, arguments.target, arguments.quarantine, arguments.show))
    return report


def _run_folder(folder: str, run_id: str, arguments: argparse.Namespace) -> int:
    """The exit code is that of the first failure."""
    common.refuse_for_several(folder, arguments, "source target quarantine")
    links = dict(arguments.link)
    project = Project.load(folder, dict(arguments.var), arguments.env, links, arguments.select or None)
    shown, resume = set[str](), f"To resume, run again with --run-id {run_id}"
    small = partial(_small_start, project.in_order, arguments)
    with common.spark_for(arguments, using=project.contracts, small=small) as spark:
        from lakelogic_spark.delta.marks import NewRunId
        from lakelogic_spark.engine.inputs import own_links
        from lakelogic_spark.workflows.run.side_by_side import run_contracts

        shared = arguments.run_id or NewRunId(run_id)

        def run(contract: Contract) -> RunReport:
            contract, first, last = in_project(contract, arguments.reprocess_from, arguments.reprocess_to)
            try:
                return _run(
                    contract, spark, arguments, shared, own_links(contract, links), shown, (first, last)
                )
            except LakelogicError as error:
                with _printing:
                    if error.report:
                        common.show(error.report, shown)
                    print(error, file=sys.stderr)
                raise

        try:
            report, errors = run_contracts(spark, project, run_id, run, links, arguments.parallel)
        except KeyboardInterrupt:
            print(resume, file=sys.stderr)
            raise
    common.write_reports(report, arguments.report)
    print(report)
    if errors:
        print(resume, file=sys.stderr)
    return errors[0].exit_code if errors else 0
