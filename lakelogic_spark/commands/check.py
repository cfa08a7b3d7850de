"""`check`: find every problem that can be found without Spark."""

import argparse
import sys
from collections.abc import Sequence

from lakelogic_spark.commands import common
from lakelogic_spark.compiler.migration import compile_offline
from lakelogic_spark.engine.definitions import load_contract, load_suite
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.formats.migration import load_migration


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE|FOLDER")
    named = common.repeatable("FILE", common.NAMED_HELP)
    parser.add_argument("--contract", "--migration", dest="named_files", **named)
    common.add_flags(parser, "--var --env")


def execute(arguments: argparse.Namespace) -> int:
    paths, failed = [*arguments.files, *arguments.named_files], False
    if not paths:
        raise SpecError("give a file or a folder to check", hint="See --help.")
    for path in (file for given in paths for file in yaml_files(given)):
        try:
            problems = _warnings(path, dict(arguments.var), arguments.env)
        except SpecError as error:
            problems = error.problems
        for problem in problems:
            print(problem, file=sys.stderr)
        errors = sum(problem.severity == "error" for problem in problems)
        failed = failed or bool(errors)
        print(f"{path}: {f'{errors} error' + 's' * (errors > 1) if errors else 'ok'}")
    return SpecError.exit_code if failed else 0


def _warnings(path: str, variables: dict[str, str], env: str | None) -> Sequence[Problem]:
    kind = kind_of(path)
    if kind == "test":
        load_suite(path, variables, env)
        return ()
    if kind == "migration":
        migration = load_migration(path, variables=variables)
        compile_offline(migration)  # Finds the mistakes inside expressions.
        return migration.warnings

    return load_contract(path, variables=variables, env=env).warnings
