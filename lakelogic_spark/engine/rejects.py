"""What a contract or a migration does with its bad rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from lakelogic_spark.delta.cursor import ReadOnlyCursor
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.engine.evaluate import Evaluation
from lakelogic_spark.engine.load import Destination, Rejects
from lakelogic_spark.engine.superseding import Superseder
from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.reports.model import Results
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.targets.dry_run import DryRunTarget


class CountedRejects(Rejects[Evaluation]):
    """For a dry run: they are counted, and not stored."""

    def write(self, evaluation: Evaluation) -> tuple[Results, DataFrame]:
        return evaluation.results(evaluation.bad), evaluation.bad


@dataclass
class QuarantinedRejects(Rejects[Evaluation]):
    """They replace the batch's rows in the quarantine. With `supersede`, older ones are retired."""

    quarantine: Quarantine
    supersede: bool = False

    def write(self, evaluation: Evaluation) -> tuple[Results, DataFrame]:
        bad, quarantine = evaluation.bad, self.quarantine
        if not evaluation.is_quick_to_tally:
            stored = quarantine.write(bad)  # Counting a large batch's rows there saves a scan.
            return evaluation.results(stored), stored
        results = evaluation.results(bad)
        if results.rows.quarantined:
            quarantine.put(bad)
        else:
            quarantine.clear()
        return results, bad if results.rows.quarantined else bad.limit(0)

    def confirm(self) -> None:
        if self.supersede:
            self.quarantine.supersede_all_but(self.quarantine.batch_id.run_id)

    def undo(self) -> None:
        self.quarantine.undo()


class ContractRejects(QuarantinedRejects):
    """A contract's batch also supersedes the earlier rows that it has settled.

    That comes after the commit, so a failure is only a warning, which `warn` takes.
    """

    def __init__(self, superseder: Superseder, warn: Callable[[Iterable[Problem]], None]) -> None:
        super().__init__(superseder.quarantine)
        self.superseder, self.warn, self.is_empty = superseder, warn, False

    def write(self, evaluation: Evaluation) -> tuple[Results, DataFrame]:
        self.superseder.before(evaluation)
        results, failed = super().write(evaluation)
        self.is_empty = not results.rows.read
        return results, failed

    def confirm(self) -> None:
        try:
            if not self.is_empty or self.superseder.contract.selection.deletes == "apply":
                self.superseder.published()
        except SPARK_ERRORS as error:
            message = f"earlier rows of {self.quarantine.table} were left active: {summary(error)}"
            self.warn([warning(message, hint="Run again with the same --run-id.")])

    def abandon(self) -> None:
        self.superseder.abandoned()


def dry_run_of(destination: Destination[Any]) -> Destination[Any]:
    """The same checks, with nothing written."""
    target, cursor = DryRunTarget(destination.target), ReadOnlyCursor(destination.cursor)
    return Destination(target, CountedRejects(), cursor, (destination.stages[0], "trying the output"))
