"""How a replay moves rows from the quarantine to the target exactly once.

It claims the rows, commits them to the target under its own id, then completes the claim. The next
replay finishes or releases a claim that it finds open.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lakelogic_spark.compiler.quarantine import (
    CONTRACT,
    FAILED_RULES,
    OWN_COLUMNS,
    RAW,
    REPLAY_ID,
    REPLAY_NOTE,
    REPROCESSED,
    ROW_ID,
    STATE,
)
from lakelogic_spark.delta.marks import (
    BatchId,
    idempotent_write_options,
    marked_commits,
)
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import RunError
from lakelogic_spark.sql.quoting import identifier, literal

REASONS = (FAILED_RULES, "_lakelogic_errors", "_lakelogic_categories")


def content(columns: Iterable[str], table: str = "") -> str:
    """A hash of what a user may repair in a row."""
    names = [*(name for name in columns if name not in OWN_COLUMNS), RAW]
    return f"xxhash64(to_json(array({', '.join(f'CAST({table}{identifier(n)} AS STRING)' for n in names)})))"


@dataclass(frozen=True)
class Claims:
    """The claims on the quarantined rows of the contract `name`."""

    quarantine: Table
    target: Table
    name: str

    def take(self, replay_id: str, outcomes: str, columns: Sequence[str], expected: int) -> None:
        """Claim the rows that leave and give the others their reasons, unless a row has changed."""
        changes = {name: f"coalesce(evaluated.{name}, stored.{name})" for name in REASONS if name in columns}
        state = "IF(evaluated.leaves, 'replaying', 'active')"
        changes |= {REPLAY_NOTE: "evaluated.note", REPLAY_ID: literal(replay_id), STATE: state}
        counts = self.quarantine.execute(
            f"MERGE INTO {self.quarantine.sql} AS stored USING {outcomes} AS evaluated\n"
            f"ON stored.{ROW_ID} = evaluated.{ROW_ID} AND stored.{CONTRACT} = {literal(self.name)} "
            f"AND stored.{STATE} = 'active'\n"
            f"WHEN MATCHED AND {content(columns, 'stored.')} = evaluated.content\n"
            f"THEN UPDATE SET {', '.join(f'stored.{name} = {sql}' for name, sql in changes.items())}"
        )
        if int(counts.get("num_updated_rows") or 0) != expected:
            self.release(replay_id)
            message = f"rows of {self.quarantine} changed during the replay, so none was published"
            raise RunError(message, hint="Another replay or a repair was at work. Replay again.")

    def complete(self, replay_id: str) -> None:
        self._update(replay_id, f"{STATE} = 'replayed', {REPROCESSED} = TRUE")

    def release(self, replay_id: str) -> None:
        self._update(replay_id, f"{STATE} = 'active', {REPLAY_NOTE} = NULL")

    def recover(self, replay_id: str) -> bool:
        """Close another replay's claim, and say whether its rows had reached the target.

        That replay may still be running. An empty write under its key makes Delta skip its append.
        A MERGE takes no key, and needs none: merging the same rows twice changes nothing.
        """
        published = self.target.exists() and self._fence(BatchId(self.name, replay_id))
        (self.complete if published else self.release)(replay_id)
        return published

    def _fence(self, batch: BatchId) -> bool:
        for is_fenced in (False, True):
            history = self.target.history()
            marks = [mark for _, mark in marked_commits(history) if mark.run_id == batch.run_id]
            if marks or is_fenced:
                break
            options = {
                **idempotent_write_options(batch.key, history),
                "userMetadata": replace(batch.mark, replay=True, released=True).to_json(),
            }
            self.target.write(self.target.read().limit(0), "append", options)
        # With no mark at all, Delta skipped our write: it remembers a commit that the history has dropped.
        return not marks or not all(mark.released for mark in marks)

    def _update(self, replay_id: str, changes: str) -> None:
        claimed = f"{REPLAY_ID} = {literal(replay_id)} AND {STATE} = 'replaying'"
        self.quarantine.execute(f"UPDATE {self.quarantine.sql} SET {changes} WHERE {claimed}")
