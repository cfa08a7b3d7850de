"""`check`: find every problem that can be found without Spark."""

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence

from lakelogic_spark.commands import common
from lakelogic_spark.compiler.migration import compile_offline
from lakelogic_spark.engine.definitions import check_file, errors_in, load_suite
from lakelogic_spark.errors import Problem, SpecError, scrub
from lakelogic_spark.reports.model import Clause
from lakelogic_spark.reports.text import clause_lines
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.formats.migration import load_migration
from lakelogic_spark.spec.formats.schema import Notice


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE|FOLDER")
    named = common.repeatable("FILE", common.NAMED_HELP)
    parser.add_argument("--contract", "--migration", dest="named_files", **named)
    common.add_flags(parser, "--var --env")


def execute(arguments: argparse.Namespace) -> int:
    paths = [*arguments.files, *arguments.named_files]
    if not paths:
        raise SpecError("give a file or a folder to check", hint="See --help.")
    found: list[Problem] = []
    for path in dict.fromkeys(file for given in paths for file in yaml_files(given)):
        try:
            problems, clauses = _check(path, dict(arguments.var), arguments.env)
        except SpecError as error:
            problems, clauses = error.problems, ()
        found += problems
        errors = len(errors_in(problems))
        verdict = f"{path}: {f'{errors} error' + 's' * (errors > 1) if errors else 'ok'}"
        print(verdict, *map(scrub, clause_lines(() if errors else clauses)), sep="\n", flush=True)
    for text in _summary(list(dict.fromkeys(found))):
        print(scrub(text), file=sys.stderr)
    return SpecError.exit_code if errors_in(found) else 0


def _summary(problems: Sequence[Problem]) -> Iterator[str]:
    """The problems as text, the least important first, since the end is what stays on the screen."""
    notices = [problem for problem in problems if isinstance(problem, Notice)]
    if keys := sorted({notice.key for notice in notices if notice.key}):
        yield f"warning: these keys have no effect here: {', '.join(keys)}"
    for first, *others in _alike(notice for notice in notices if not notice.key):
        more = f" ({len(others)} more like it)" if others else ""
        yield f"{first.location}: warning: {first.message}{more}. {first.hint}"
    yield from map(str, errors_in(problems))
    if weighty := [p for p in problems if p.severity != "error" and not isinstance(p, Notice)]:
        yield "\n==== Warnings that can change your data ===="
    for first, *others in sorted(_alike(weighty), key=len, reverse=True):
        yield str(first)
        yield from (f"  Also at {other.location}" for other in others)


def _alike(problems: Iterable[Problem]) -> Iterable[list[Problem]]:
    """Group the problems that differ only in their place."""
    groups: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems:
        groups.setdefault((problem.message, problem.hint), []).append(problem)
    return groups.values()


def _check(
    path: str, variables: dict[str, str], env: str | None
) -> tuple[Sequence[Problem], Sequence[Clause]]:
    kind = kind_of(path)
    if kind == "test":
        load_suite(path, variables, env)
        return (), ()
    if kind == "migration":
        migration = load_migration(path, variables=variables)
        compile_offline(migration)  # Finds the mistakes inside expressions.
        return migration.warnings, ()
    file = check_file(path, variables, env)
    problems = [*file.problems, *(problem for contract in file.contracts for problem in contract.warnings)]
    return list(dict.fromkeys(problems)), file.clauses
