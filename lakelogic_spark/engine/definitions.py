"""Load and check contracts and their tests, with no Spark."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from lakelogic_spark.compiler.checks.batch_wide import one_batch_warnings
from lakelogic_spark.compiler.offline import plan_offline, step_problems
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.formats.lakelogic.contract import read_contract
from lakelogic_spark.spec.formats.schema import DroppedKey, sorted_problems
from lakelogic_spark.spec.formats.suite import read_suite
from lakelogic_spark.spec.suite import Suite

T = TypeVar("T")


def load_contract(
    path: str | os.PathLike[str], *, variables: Mapping[str, object] | None = None, env: str | None = None
) -> Contract:
    """Read and check a contract. A `SpecError` lists every problem; `.warnings` holds the lesser ones.

    `variables` fill `{name}` placeholders, and `env` picks an environment.
    """
    contract = check_contract(path, variables, env)
    if errors_in(contract.warnings):
        raise SpecError(contract.warnings)
    return contract


def check_contract(
    path: str | os.PathLike[str], variables: Mapping[str, object] | None, env: str | None
) -> Contract:
    """As much of a contract as could be read, with all its problems in `.warnings`, errors too."""
    phases = {name: transform.phase for name, transform in TRANSFORMS.items()}
    contract, problems = read_contract(path, variables or {}, env, phases)
    # After an error, steps or links may have been left out, so only each step's own settings can be checked.
    if all(isinstance(problem, DroppedKey) for problem in errors_in(problems)):
        try:
            problems += plan_offline(contract).plan.warnings
            if contract.selection.is_stream and contract.target.strategy != "overwrite":
                problems += one_batch_warnings(contract)
        except SpecError as error:
            problems += error.problems
    if found := {problem.location for problem in errors_in(problems)}:
        problems += [problem for problem in step_problems(contract) if problem.location not in found]
    return replace(contract, warnings=tuple(sorted_problems(problems)))


def errors_in(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def load_suite(path: str, variables: dict[str, str], env: str | None) -> tuple[Suite, Contract]:
    suite = read_suite(path)
    contract = load_contract(suite.contract, variables=variables, env=env)
    suite.require_links(link.name for link in contract.links)
    return suite, contract


def load_tests(folders: Iterable[str], load: Callable[[str], T]) -> list[T]:
    """Load the test files. A `SpecError` has the problems of all of them."""
    loaded: list[T] = []
    problems: list[Problem] = []
    for folder in folders:
        before = len(loaded) + len(problems)
        for path in yaml_files(folder):
            try:
                loaded += [load(path)] if kind_of(path) == "test" else []
            except SpecError as error:
                problems += error.problems
        if len(loaded) + len(problems) == before:
            message = (
                f"there is no test file in {folder}"
                if storage.is_folder(folder)
                else f"{folder} is not a test file"
            )
            problems.append(Problem(message, hint="A test file has the keys 'contract' and 'tests'."))
    if problems:
        raise SpecError(dict.fromkeys(problems))
    return loaded
