"""What the compiler hands to the engine: views, and what a run must stage, count and check."""

import datetime
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from lakelogic_spark.compiler.checks.groups import Check, CheckGroup
from lakelogic_spark.compiler.relation import Relation, View
from lakelogic_spark.errors import Problem
from lakelogic_spark.spec.contract import Rule


@dataclass(frozen=True)
class Count:
    """A view whose rows the ledger counts: the rows read, or those that came out of `step`.

    Where no view has those rows, `query` gives their number.
    """

    view: str
    step: str | None = None
    phase: str = "pre"
    query: str = ""


@dataclass(frozen=True)
class LinkCheck:
    """A query for faults in a link: any row of `view` fails the run, with a `problem` made of its values."""

    view: str
    problem: Callable[[list[str]], Problem]


@dataclass
class Measures:
    """What service levels measure in one scan of `view`, which may take the ledger's `count` too.

    `values` has an aggregate function and its argument by level, and `unmeasurable` a reason.
    """

    view: str
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    unmeasurable: dict[str, str] = field(default_factory=dict)
    count: Count | None = None


@dataclass
class Plan:
    """The views of a contract or a migration, and what a run must do with them.

    `staged` maps each view that must be written out before it is used to the reason.
    Those `worth_staging` only take longer without.

    `counts` lists the ledger's counts and the check groups in the order that rows meet them.
    `rejected` and `warned` are the views that hold flagged rows, the former with those they are split from.
    """

    views: list[View] = field(default_factory=list)
    staged: dict[str, str] = field(default_factory=dict)
    worth_staging: dict[str, str] = field(default_factory=dict)
    counts: list[Count | CheckGroup] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)
    warned: list[str] = field(default_factory=list)
    link_checks: list[LinkCheck] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    absent: tuple[str, ...] = ()
    """The columns that `hidden.LACKS` can name."""
    operations: str | None = None
    """A view that counts the change records by their code."""
    measures: Measures = field(default_factory=lambda: Measures(""))
    drift: list[str] = field(default_factory=list)
    """How the source's columns differ from the model's, in words."""
    days: str | None = None
    """In a backfill, a view that counts each `file`'s rows `inside` and `outside` its days."""

    @property
    def groups(self) -> list[CheckGroup]:
        return [entry for entry in self.counts if isinstance(entry, CheckGroup)]

    @property
    def checks(self) -> dict[int, Check]:
        return {number: check for group in self.groups for number, check in group.checks.items()}


@dataclass(frozen=True)
class DatasetQuery:
    """A dataset rule's query: the first cell of `view` is its result."""

    rule: Rule
    view: str
    is_masked: bool = False


@dataclass(frozen=True)
class Erased:
    """The values that were erased from a `column`: a `view` of their digests in this `form`."""

    column: str
    form: str
    view: str


@dataclass(frozen=True)
class RunConstants:
    """What is fixed once per run. `salt` is a SQL expression, so that no view's text holds the secret."""

    run_id: str = "<run id>"
    time: datetime.datetime = datetime.datetime(2000, 1, 1, tzinfo=datetime.timezone.utc)
    source: str = "<source>"
    user: str = "<user>"
    utc: bool = True
    salt: str = "''"
    lacking: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns that only some of the batch's files have, each with the files that do not."""
    source_columns: tuple[str, ...] = ()
    omits_nulls: bool = True
    """A column that is absent means NULL, as in JSON. Otherwise it means that the value is not known."""
    is_load: bool = False
    """The good rows go to a `Target`, so they may carry hidden columns for it."""
    are_fixtures: bool = False
    """The rows are a test's, which may leave out any column."""
    erased: tuple[Erased, ...] = ()
    replaced_keys: str | None = None
    """For a merge's backfill, a view of the stored keys of its days, each as `backfill.key_text` gives it."""
    has_tombstones: bool = False
    stored: Relation | None = None
    """For a batch with tombstones, the target's rows."""


@dataclass(frozen=True)
class Compiled:
    """A compiled contract or migration: `good` is for the target, and `bad` for the quarantine."""

    plan: Plan
    good: Relation
    bad: Relation
    run: RunConstants
    dataset_queries: tuple[DatasetQuery, ...] = ()
