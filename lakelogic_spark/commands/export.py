"""`export`: print a contract in another standard."""

import argparse
import sys

from lakelogic_spark.commands import common
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec.formats import yaml
from lakelogic_spark.spec.formats.lakelogic.contract import prepare
from lakelogic_spark.spec.formats.odcs.document import is_odcs
from lakelogic_spark.spec.formats.odcs.export import export_odcs
from lakelogic_spark.spec.formats.project import load_project


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_file(parser, "CONTRACT", "--contract")
    parser.add_argument(
        "--format", choices=["odcs"], default="odcs", help="the Open Data Contract Standard 3.1.0"
    )
    common.add_flags(parser, "--var --env")


def execute(arguments: argparse.Namespace) -> int:
    path, problems = common.the_file(arguments), list[Problem]()
    if is_odcs(document := yaml.read_yaml(path)):
        raise SpecError(f"{path} is in that standard already", hint="Give a contract in our own format.")
    contract = common.contract_at(path, arguments)
    prepare(document, load_project(path, dict(arguments.var), arguments.env), arguments.env)
    print(export_odcs(contract, document, problems), end="")
    for problem in problems:
        print(problem, file=sys.stderr)
    return 0
