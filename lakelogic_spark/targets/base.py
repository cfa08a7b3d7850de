"""The `Target` protocol, what is handed to a target, and what it hands back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.delta.marks import Commit, Mark
from lakelogic_spark.errors import Problem
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql.quoting import Condition


@dataclass(frozen=True)
class Write:
    """The good `rows` of a batch, and how many the ledger has `accepted`.

    Of two writes with one `transaction`, at most one may be committed; by default it is the batch's own.
    `failed` are the batch's quarantined rows, in the quarantine's shape. The stored rows that meet
    `replaces` give way to the batch. With `is_whole`, all do.
    """

    rows: DataFrame
    accepted: int
    mark: Mark
    transaction: Mapping[str, str]
    views: Views
    run: RunConstants
    failed: DataFrame
    replaces: Condition | None = None
    is_whole: bool = False


@dataclass(frozen=True)
class Receipt:
    """The result of a write: its `commit` where the target has any, and a MERGE's `counts`.

    `repeated` says that the target had the batch already, and `is_latest` that no other came after it.
    """

    commit: Commit | None = None
    counts: Mapping[str, int] = field(default_factory=dict)
    repeated: bool = False
    is_latest: bool = False


class Target(Protocol):
    """Where good rows go. `engine.load` calls `commit`; nothing else may."""

    def find(self, since: int = 0) -> Receipt | None:
        """Return the commit of an earlier attempt at this batch, if any. It is not older than `since`."""
        return None

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        """Raise if `rows` could not be written, and return warnings. `inputs` are the files being read."""
        return ()

    def check(self, write: Write) -> Sequence[Problem]:
        """The last gate, which may compare the batch with the stored rows: raise, or return warnings."""
        return ()

    def commit(self, write: Write) -> Receipt:
        """Write the batch so that a retry cannot double it, or raise."""
