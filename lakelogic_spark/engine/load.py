"""The load protocol, by which a retry loses and doubles nothing. Contracts, migrations and replays use it.

The target's commit, which carries the batch's mark, is the one commit point. What is written before it
(the cursor's record, the quarantine) is replaced by a retry; what is written after it is caught up on.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.delta.marks import Mark
from lakelogic_spark.engine.details import note_rows
from lakelogic_spark.engine.events import Committed, Evaluated, Job, emit, stage
from lakelogic_spark.errors import CommitConflict, LakelogicError, Problem, RunError
from lakelogic_spark.reports.model import Ledger, Results
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.views import Views
from lakelogic_spark.targets.base import Receipt, Target, Write


class Loadable(Protocol):
    """What `load` needs of an evaluation."""

    @property
    def views(self) -> Views: ...
    @property
    def batches(self) -> Sequence[Batch]: ...
    @property
    def good(self) -> DataFrame: ...
    @property
    def run(self) -> RunConstants: ...
    def measure(self) -> None: ...


E = TypeVar("E", bound=Loadable, contravariant=True)


class Rejects(Protocol[E]):
    """What becomes of the rows that the target does not get."""

    def write(self, evaluation: E) -> tuple[Results, DataFrame]:
        """Store them so that a retry replaces them. Return the results, and the rows that failed a rule."""

    def confirm(self) -> None:
        """Finish, once the target has the batch. A retry may call this again."""
        return

    def undo(self) -> None:
        """Take `write` back, since this attempt will not commit."""
        return

    def abandon(self) -> None:
        """This attempt will not commit, and what it wrote stays as the reason."""
        return


@dataclass(frozen=True)
class Destination(Generic[E]):
    """Everything that a load writes to. `stages` name its two writes in progress and timings."""

    target: Target
    rejects: Rejects[E]
    cursor: Cursor = Cursor()
    stages: tuple[str, str] = ("quarantining", "publishing")


def find_loaded(destination: Destination[Any]) -> Receipt | None:
    """Finish what an earlier run left undone after its commit, and return this batch's, if it has one."""
    destination.cursor.catch_up()
    since = destination.cursor.first_version_of_run()
    if (receipt := None if since is None else destination.target.find(since)) and receipt.is_latest:
        destination.rejects.confirm()
    return receipt or (Receipt(repeated=True) if destination.cursor.remembers_run() else None)


def load(
    job: Job,
    evaluation: E,
    destination: Destination[E],
    *,
    mark: Callable[[Ledger], Mark],
    gates: Callable[[Results], Iterable[Problem]] = lambda results: (),
    commit_if: Callable[[Ledger], bool] = lambda rows: True,
) -> Receipt:
    """Write the quarantine, apply the gates, and commit a batch for which the target has been prepared.

    `gates` yields warnings, and raises to stop the batch. `mark` makes the commit's mark from the ledger.
    """
    views, report, rejects, cursor = evaluation.views, job.report, destination.rejects, destination.cursor
    evaluation.measure()
    for source in evaluation.batches[:1]:
        # Files are told apart by name. Of two reads of anything else, the later one covers the earlier.
        position = {} if source.files else {**source.position, "at": source.read_at.isoformat()}
        cursor.begin(position, source.loaded)
    with stage(destination.stages[0]), views.explain_errors("write the quarantine"):
        results, failed = rejects.write(evaluation)
        report.record(results)
        note_rows(report._details, failed)
    emit(Evaluated(job, results))
    with _abandoning(destination):
        for problem in gates(results):
            report.warn([problem])

    receipt, rows = Receipt(), results.rows
    if commit_if(rows):
        for batch in evaluation.batches:
            batch.verify()
        marked = cursor.annotate(mark(rows))
        write = Write(
            evaluation.good, rows.accepted, marked, cursor.transaction, views, evaluation.run, failed
        )
        for source in evaluation.batches[:1]:
            write = replace(write, replaces=source.replaces, is_whole=source.is_whole)
        with _abandoning(destination), views.explain_errors("compare the batch with the target"):
            report.warn(destination.target.check(write))
        try:
            with stage(destination.stages[1]), views.explain_errors("write the target"):
                receipt = destination.target.commit(write)
        except CommitConflict:
            # An increment's next run has another id, so it would not replace these rows.
            with views.explain_errors("write the quarantine"):
                rejects.undo() if cursor.is_incremental else rejects.abandon()
            raise
        if receipt.repeated:
            rejects.undo()
            if cursor.is_incremental:
                message = "another run loaded this increment first"
                raise RunError(message, hint="Run again, to load whatever is still new.")
            return receipt
        if receipt.commit:
            report.target |= {"version": receipt.commit.version, **receipt.counts}
        if not report.dry_run:
            emit(Committed(job, report.target.get("version")))
    if receipt.commit:
        cursor.confirm(receipt.commit)
    rejects.confirm()
    return receipt


@contextmanager
def _abandoning(destination: Destination[Any]) -> Iterator[None]:
    """If a gate fails, say so in what was written. The next batch makes up for it if that fails too."""
    try:
        yield
    except LakelogicError:
        with suppress(*SPARK_ERRORS):
            destination.cursor.abandon()
            destination.rejects.abandon()
        raise
