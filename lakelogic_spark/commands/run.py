"""`run`: one contract, or a folder of them in dependency order."""

from __future__ import annotations

import argparse
import os
import sys
import uuid
from functools import partial
from typing import TYPE_CHECKING

from lakelogic_spark.commands import common
from lakelogic_spark.engine.definitions import load_contract
from lakelogic_spark.errors import LakelogicError, Problem, SpecError, brief
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.run import RunReport, now
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.workflows.run.dependencies import dependencies

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "contract", "CONTRACT|FOLDER")
    parser.add_argument("--source", metavar="LOCATION", help="read this instead of the contract's source")
    common.add_pairs(parser, "--link", "NAME=LOCATION", "read this instead of a link")
    parser.add_argument("--target", metavar="LOCATION", help="write good rows here")
    parser.add_argument("--quarantine", metavar="LOCATION", help="write bad rows here")
    common.add_variables(parser)
    common.add_run_id(parser)
    common.add_reports(parser)
    parser.add_argument("--dry-run", action="store_true", help="judge and report, but change no table")
    parser.add_argument(
        "--full-refresh", action="store_true", help="load an incremental source again from its start"
    )
    parser.add_argument(
        "--show",
        type=int,
        nargs="?",
        const=20,
        default=0,
        metavar="ROWS",
        help="print the first rows of both tables",
    )
    common.add_warehouse(parser)


def execute(arguments: argparse.Namespace) -> int:
    path = common.the_file(arguments)
    name = os.path.splitext(os.path.basename(path))[0]
    with common.reporting(arguments, partial(_failed, name, arguments.run_id or str(uuid.uuid4()))):
        return _run_folder(path, arguments) if os.path.isdir(path) else _run_file(path, arguments)


def _run_file(path: str, arguments: argparse.Namespace) -> int:
    contract = common.contract_at(path, arguments)
    with common.spark_for(arguments) as spark:
        report = _run(contract, spark, arguments, arguments.run_id, dict(arguments.link))
        common.write_reports(report, arguments.report)
    return 0


def _run(
    contract: Contract,
    spark: SparkSession,
    arguments: argparse.Namespace,
    run_id: str | None,
    links: dict[str, str],
) -> RunReport:
    from lakelogic_spark.workflows.run.contract import run_contract
    from lakelogic_spark.workflows.run.preview import preview

    report = run_contract(
        contract,
        spark,
        source=arguments.source,
        links=links,
        target=arguments.target,
        quarantine=arguments.quarantine,
        run_id=run_id,
        dry_run=arguments.dry_run,
        full_refresh=arguments.full_refresh,
    )
    common.show(report)
    if arguments.show > 0 and not arguments.dry_run:
        print(preview(spark, contract, arguments.target, arguments.quarantine, arguments.show))
    return report


def _run_folder(folder: str, arguments: argparse.Namespace) -> int:
    """Every contract is checked before any runs. The exit code is that of the first failure."""
    if single := next(
        (flag for flag in ("source", "target", "quarantine") if getattr(arguments, flag)), None
    ):
        raise SpecError(f"--{single} applies to one contract, not to a folder", hint="Use --var or --env.")
    contracts = _load_all(folder, arguments)
    declared = {link.name.lower() for contract in contracts for link in contract.links}
    if unknown := next((name for name, _ in arguments.link if name.lower() not in declared), None):
        raise SpecError(
            f"no contract in {folder} has a link '{unknown}'", hint="Check the name after --link."
        )
    needs = dependencies(contracts)
    whole, status = ProjectReport(arguments.run_id or str(uuid.uuid4())), 0
    failed: dict[int, str] = {}
    with common.spark_for(arguments) as spark:
        for position, earlier in needs.items():
            contract = contracts[position]
            if cause := next((failed[other] for other in sorted(earlier) if other in failed), None):
                failed[position] = cause
                whole.contracts.append(
                    RunReport(contract.name, whole.run_id, "skipped", error=f"{cause} failed")
                )
                continue
            own = {link.name.lower() for link in contract.links}
            try:
                report = _run(
                    contract,
                    spark,
                    arguments,
                    whole.run_id,
                    {n: place for n, place in arguments.link if n.lower() in own},
                )
            except LakelogicError as error:
                report = error.report or _failed(contract.name, whole.run_id, brief(error))
                common.show(report)
                print(error, file=sys.stderr)
                failed[position], status = contract.name, status or error.exit_code
            whole.contracts.append(report)
    common.write_reports(whole, arguments.report)
    print(whole)
    if status:
        print(f"To resume, run again with --run-id {whole.run_id}", file=sys.stderr)
    return status


def _load_all(folder: str, arguments: argparse.Namespace) -> list[Contract]:
    contracts: list[Contract] = []
    problems: list[Problem] = []
    for path in yaml_files(folder):
        try:
            if kind_of(path) == "contract":
                contracts.append(load_contract(path, variables=dict(arguments.var), env=arguments.env))
        except SpecError as error:
            problems += error.problems
    if problems:
        raise SpecError(dict.fromkeys(problems))
    if not contracts:
        raise SpecError(f"there is no contract in {folder}", hint="Use 'migrate' for a migration.")
    return contracts


def _failed(name: str, run_id: str, error: str) -> RunReport:
    return RunReport(name, run_id, error=error, finished_at=now())
