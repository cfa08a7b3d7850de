"""Load and check contracts and their tests, with no Spark."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from lakelogic_spark.compiler.offline import plan_offline, step_problems
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.formats.lakelogic.contract import read_contract
from lakelogic_spark.spec.formats.schema import sorted_problems
from lakelogic_spark.spec.formats.suite import read_suite
from lakelogic_spark.spec.suite import Suite

T = TypeVar("T")
_NONE_FOUND = {
    "contract": ("contract", "Use 'migrate' for a migration."),
    "test": ("test file", "A test file has the keys 'contract' and 'tests'."),
}


def load_contract(
    path: str | os.PathLike[str], *, variables: Mapping[str, object] | None = None, env: str | None = None
) -> Contract:
    """Read and check a contract. A `SpecError` lists every problem; `.warnings` holds the lesser ones.

    `variables` fill `{name}` placeholders, and `env` picks an environment.
    """
    phases = {name: transform.phase for name, transform in TRANSFORMS.items()}
    contract, problems = read_contract(path, variables or {}, env, phases)
    if contract:
        if any(problem.severity == "error" for problem in problems):
            # Steps or links may have been left out, so only each step's own settings can be checked.
            problems += step_problems(contract)
        else:
            try:
                problems += plan_offline(contract).plan.warnings
            except SpecError as error:
                problems += error.problems
    if contract is None or any(problem.severity == "error" for problem in problems):
        raise SpecError(sorted_problems(problems))
    return replace(contract, warnings=tuple(sorted_problems(problems)))


def load_suite(path: str, variables: dict[str, str], env: str | None) -> tuple[Suite, Contract]:
    suite = read_suite(path)
    contract = load_contract(suite.contract, variables=variables, env=env)
    suite.require_links(link.name for link in contract.links)
    return suite, contract


def load_all(folders: Iterable[str], kind: str, load: Callable[[str], T]) -> list[T]:
    """Load the files of one kind. A `SpecError` has the problems of all of them."""
    loaded: list[T] = []
    problems: list[Problem] = []
    for folder in folders:
        before = len(loaded) + len(problems)
        for path in yaml_files(folder):
            try:
                loaded += [load(path)] if kind_of(path) == kind else []
            except SpecError as error:
                problems += error.problems
        if len(loaded) + len(problems) == before:
            noun, hint = _NONE_FOUND[kind]
            message = (
                f"there is no {noun} in {folder}" if os.path.isdir(folder) else f"{folder} is not a {noun}"
            )
            problems.append(Problem(message, hint=hint))
    if problems:
        raise SpecError(dict.fromkeys(problems))
    return loaded
