"""Load and check contracts and their tests, with no Spark."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from lakelogic_spark.compiler.checks.batch_wide import one_batch_warnings
from lakelogic_spark.compiler.offline import plan_offline, step_problems
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.errors import Problem, SpecError, suggest
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract, ContractFile
from lakelogic_spark.spec.formats.contracts import read_contracts
from lakelogic_spark.spec.formats.files import kind_of, yaml_files
from lakelogic_spark.spec.formats.schema import DroppedKey, sorted_problems
from lakelogic_spark.spec.formats.suite import read_suite
from lakelogic_spark.spec.suite import Suite

T = TypeVar("T")


def load_contract(
    path: str | os.PathLike[str],
    *,
    variables: Mapping[str, object] | None = None,
    env: str | None = None,
    object: str | None = None,
) -> Contract:
    """Read and check a contract. A `SpecError` lists every problem; `.warnings` holds the lesser ones.

    `variables` fill `{name}` placeholders, `env` picks an environment, and `object` a table of an ODCS file.
    """
    found = load_contracts(path, variables, env, object)
    if len(found) > 1:
        hint = f"Choose one with --object: {', '.join(str(contract.part) for contract in found)}."
        raise SpecError(f"{path} has {len(found)} tables", hint=hint)
    return found[0]


def load_contracts(
    path: str | os.PathLike[str],
    variables: Mapping[str, object] | None,
    env: str | None,
    part: str | None = None,
) -> list[Contract]:
    """A file's contracts, of which there is at least one; or only that `part` of it."""
    file = check_file(path, variables, env)
    found = [c for c in file.contracts if part is None or (c.part or c.name).lower() == part.lower()]
    problems = [
        *file.problems,
        *(problem for contract in found or file.contracts for problem in contract.warnings),
    ]
    if errors_in(problems):
        raise SpecError(sorted_problems(problems))
    if not file.contracts:
        raise SpecError(f"{path} has no table", hint="List one under 'schema'.")
    if not found:
        known = [contract.part or contract.name for contract in file.contracts]
        raise SpecError(f"{path} has no table '{part}'", hint=suggest(str(part), known))
    return found


def check_file(
    path: str | os.PathLike[str], variables: Mapping[str, object] | None, env: str | None
) -> ContractFile:
    """As much of each contract as could be read, with all its problems in `.warnings`, errors too."""
    phases = {name: transform.phase for name, transform in TRANSFORMS.items()}
    file = read_contracts(path, variables or {}, env, phases)
    return replace(file, contracts=tuple(map(_compiled_offline, file.contracts)))


def _compiled_offline(contract: Contract) -> Contract:
    problems = list(contract.warnings)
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


def load_suite(
    path: str, variables: dict[str, str], env: str | None, part: str | None = None
) -> tuple[Suite, Contract]:
    suite = read_suite(path)
    contract = load_contract(suite.contract, variables=variables, env=env, object=suite.part or part)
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
