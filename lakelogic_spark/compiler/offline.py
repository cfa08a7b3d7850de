"""Loading, checking and printing a contract with no Spark at hand."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lakelogic_spark.compiler.contract import ContractPlan, compile_contract
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.relation import OfflineCatalog, Relation, View
from lakelogic_spark.compiler.scope import RunConstants
from lakelogic_spark.errors import SpecError, scrub
from lakelogic_spark.spec.contract import Contract, read_contract
from lakelogic_spark.spec.formats.schema import sorted_problems
from lakelogic_spark.sql.types import STRING, Columns


def load_contract(
    path: str | os.PathLike[str], *, variables: Mapping[str, object] | None = None, env: str | None = None
) -> Contract:
    """Read and check a contract. A `SpecError` lists every problem; `.warnings` holds the lesser ones.

    `variables` fill `{name}` placeholders, and `env` picks an environment.
    """
    contract, problems = read_contract(path, variables, env)
    if contract:
        if any(problem.severity == "error" for problem in problems):
            # Steps or links may have been left out, so only each step's own settings can be judged.
            problems += Effects(contract).problems
        else:
            try:
                problems += plan_offline(contract).plan.warnings
            except SpecError as error:
                problems += error.problems
    if contract is None or any(problem.severity == "error" for problem in problems):
        raise SpecError(sorted_problems(problems))
    return replace(contract, warnings=tuple(sorted_problems(problems)))


def expected_columns(contract: Contract) -> Columns:
    """The model's fields that no step creates, under the names that they have in the source."""
    effects = Effects(contract)
    columns = {field.name: STRING if contract.as_text else field.type for field in contract.fields}
    for effect in reversed(effects.of(contract.steps)):
        before = {new.lower(): old for old, new in effect.renames.items()}
        created = effect.writes - effect.reads - set(before)
        columns = {
            before.get(name.lower(), name): kind
            for name, kind in columns.items()
            if name.lower() not in created
        }
    return columns


def plan_offline(contract: Contract) -> ContractPlan:
    """The plan for a source of text columns, of which only those in the model are known."""
    source = Relation("source", dict.fromkeys(expected_columns(contract), STRING), open=True)
    links = {link.name: Relation(link.name, {}, open=True) for link in contract.links}
    return compile_contract(contract, OfflineCatalog(), source, links, RunConstants())


def as_script(views: Iterable[View]) -> str:
    """Views as SQL statements, under a heading per phase."""
    blocks, phase = [], ""
    for view in views:
        if view.phase != phase:
            phase = view.phase
            blocks.append(f"-- ==== {phase} ====")
        place = f", line {view.where.line}" if view.where else ""
        blocks.append(
            f"-- {' '.join(view.label.split())}{place}\nCREATE TEMP VIEW `{view.name}` AS\n{view.sql};"
        )
    return scrub("\n\n".join(blocks))
