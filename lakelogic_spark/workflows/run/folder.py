"""A project: a folder's contracts, and the order in which they run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from lakelogic_spark.engine.definitions import load_all, load_contract
from lakelogic_spark.engine.scheduler import run_in_order
from lakelogic_spark.errors import LakelogicError, SpecError, brief, suggest
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.types import find
from lakelogic_spark.workflows.run.dependencies import dependencies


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
            raise SpecError(
                f"no contract in {folder} has a link '{unknown}'", hint=suggest(unknown, declared)
            )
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
