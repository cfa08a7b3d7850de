"""What a target's history says about the runs that quarantined rows."""

import datetime
from collections.abc import Sequence

from lakelogic_spark.delta.marks import BatchId, Commit, marked_commits


class Runs:
    """The runs in a target's `history`, newest first. With `overwrites`, each replaces the table."""

    def __init__(self, history: Sequence[Commit], *, overwrites: bool) -> None:
        self.history, self.overwrites = history, overwrites
        self.marked = [commit for commit, _ in marked_commits(history)]
        self.commits = [commit for commit in self.marked if commit.mark and not commit.mark.replay]

    def reason_to_hold(
        self, batch: BatchId, started: datetime.datetime | None, *, is_named: bool
    ) -> str | None:
        """Why this run's rows must stay. Naming a run vouches for it where the history no longer can."""
        commit = batch.published_in(self.commits)
        if commit is None and not self._may_have_forgotten(started):
            return "its run was never published, and running that again judges the row anew"
        later = [other for other in self.commits if commit is None or other.version > commit.version]
        if any(map(self._replaces_table, later)):
            return "a later run has overwritten the target"
        if commit is None and not is_named:
            return (
                "the target's history no longer shows whether its run was published; if it was, pass --run-id"
            )
        return None

    def latest(self, name: str) -> tuple[str | None, int | None]:
        """The last run's id, if it is of this contract, and the target's version before that run."""
        last = next(iter(self.commits), None)
        if not last or not last.mark or last.mark.contract != name:
            return None, None
        return last.mark.run_id, next((c.version for c in self.marked if c.version < last.version), None)

    def _may_have_forgotten(self, started: datetime.datetime | None) -> bool:
        if not self.history or self.history[-1].version == 0:
            return False
        return started is None or started.isoformat(sep=" ") <= self.history[-1].time

    def _replaces_table(self, commit: Commit) -> bool:
        if commit.mark and commit.mark.partial:
            return False
        replaced = commit.parameters.get("mode") == "Overwrite" or "REPLACE TABLE" in commit.operation
        emptied = replaced and commit.metrics.get("numRemovedFiles") != "0"
        return self.overwrites or emptied or bool(commit.mark and commit.mark.afresh)
