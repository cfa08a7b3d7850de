"""A project: a folder's contracts, and which of them wait for which."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.engine.definitions import load_all, load_contract
from lakelogic_spark.engine.scheduler import run_in_order
from lakelogic_spark.errors import LakelogicError, Problem, SpecError, brief, suggest
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import find


@dataclass(frozen=True)
class Project:
    """A folder's checked contracts, and by position those that each waits for. Loading it needs no Spark."""

    contracts: Sequence[Contract]
    needs: Mapping[int, set[int]]

    @staticmethod
    def load(
        folder: str, variables: Mapping[str, object] | None, env: str | None, links: Iterable[str]
    ) -> Project:
        contracts = load_all([folder], "contract", partial(load_contract, variables=variables, env=env))
        declared = [link.name for contract in contracts for link in contract.links]
        if unknown := next((name for name in links if not find(name, declared)), None):
            message = f"no contract in {folder} has a link '{unknown}'"
            raise SpecError(message, hint=suggest(unknown, declared))
        return Project(contracts, dependencies(contracts))

    def run(
        self, run_id: str, run: Callable[[Contract], RunReport]
    ) -> tuple[ProjectReport, list[LakelogicError]]:
        """Call `run` on each contract that waits for no failure. Return the report and the errors."""
        whole, errors = ProjectReport(run_id=run_id), []

        def attempt(position: int) -> bool:
            contract = self.contracts[position]
            try:
                whole.add(run(contract))
            except LakelogicError as error:
                whole.add(error.report or RunReport(contract.name, run_id=run_id, error=brief(error)))
                errors.append(error)
                return False
            return True

        def skip(position: int, cause: int) -> None:
            error = f"{self.contracts[cause].name} failed"
            whole.add(RunReport(self.contracts[position].name, run_id=run_id, status="skipped", error=error))

        run_in_order(self.needs, attempt, skip)
        return whole, errors


def dependencies(contracts: Sequence[Contract]) -> dict[int, set[int]]:
    """For each contract, by position, those that it reads or `depends_on`."""
    problems: list[Problem] = []
    writers = _writers(contracts, problems)
    known: dict[str, set[int]] = {}
    for position, contract in enumerate(contracts):
        for name in filter(None, (contract.name, contract.dataset, contract.table_name)):
            known.setdefault(name.lower(), set()).add(position)

    def writers_of(places: set[str]) -> set[int]:
        read = (written for written in writers if any(_overlap(written, place) for place in places))
        return {position for written in read for position in writers[written]}

    needs: dict[int, set[int]] = {}
    for position, contract in enumerate(contracts):
        needs[position] = writers_of(_inputs(contract) | _tables(contract, certain=True)) - {position}
        for name, where in contract.depends_on.items():
            stem = name.lower().rpartition("/")[2].removesuffix(".yaml").removesuffix(".yml")
            if found := known.get(name.lower(), known.get(stem)):
                needs[position] |= found - {position} or found
            else:
                problems.append(Problem(f"the folder has no contract '{name}'", where, suggest(name, known)))
    if problems:
        raise SpecError(problems)
    if cycle := [contracts[position] for position in _cycle(needs)]:
        message = f"these contracts wait for each other: {' -> '.join(c.name for c in cycle)}"
        raise SpecError(message, cycle[0].where, "Remove one depends_on, source or link.")
    # SQL that could not be parsed waits for whatever it names, unless that would close a cycle.
    for position, contract in enumerate(contracts):
        for other in sorted(writers_of(_tables(contract, certain=False))):
            if not _cycle(needs | {position: needs[position] | {other}}):
                needs[position].add(other)
    return needs


def _cycle(needs: Mapping[int, set[int]]) -> list[int]:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def _writers(contracts: Sequence[Contract], problems: list[Problem]) -> dict[str, set[int]]:
    """The contracts that write each table, by the table's identity."""
    writers: dict[str, set[int]] = {}
    for position, contract in enumerate(contracts):
        if target := contract.target.location:
            quarantine = contract.quarantine.location or target.with_suffix("_quarantine")
            for place in map(_identity, filter(None, (target, quarantine, contract.state))):
                for other in writers.get(place, ()):
                    problems += _clash(
                        contract, contracts[other], place, is_target=place == _identity(target)
                    )
                writers.setdefault(place, set()).add(position)
    return writers


def _clash(contract: Contract, other: Contract, place: str, *, is_target: bool) -> list[Problem]:
    """Why two contracts cannot share a table, if they cannot."""
    shared = f"this contract and {other.where.file} both write {place}"
    if contract.name == other.name:
        hint = "Rename one: the file name and the run id identify a batch."
        return [Problem(f"{shared}, and have one file name", contract.where, hint)]
    if is_target and contract.target.strategy == other.target.strategy == "overwrite":
        return [Problem(f"{shared}, and each overwrites it", contract.where, "Give each its own target.")]
    return []


def _identity(location: Location, *, reading: bool = False) -> str:
    with suppress(SpecError):  # An unset variable fails the contract that needs it, when it runs.
        location = location.resolved(reading=reading)
    return location.identity


def _overlap(written: str, read: str) -> bool:
    return written == read or read.startswith(f"{written}/") or fnmatchcase(written, read)


def _inputs(contract: Contract) -> set[str]:
    specs = [contract.source, *(link.source for link in contract.links)]
    return {_identity(spec.location, reading=True) for spec in specs if spec.location.text}


def _tables(contract: Contract, *, certain: bool) -> set[str]:
    """The catalog tables that the contract's SQL reads, or else those that it may read."""
    own = [*contract.aliases, *(link.name for link in contract.links)]
    return {
        Location("table:" + ".".join(map(identifier, parts))).identity
        for found in map(tables_read, user_sql(contract))
        for parts in found.names
        if found.certain == certain and (len(parts) > 1 or not find(parts[0], own))
    }
