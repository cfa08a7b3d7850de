"""What every report is made of: the ledger, the results of rules, and the base report."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Any, ClassVar

from lakelogic_spark.errors import Problem, scrub

REPORT_VERSION = 1


@dataclass(frozen=True)
class Ledger:
    """The account of a batch's rows. Always `read - removed + added = quarantined + accepted`."""

    read: int = 0
    removed: int = 0
    added: int = 0
    quarantined: int = 0
    accepted: int = 0


@dataclass(frozen=True)
class StepCount:
    """The rows in and out of a step that can change their number."""

    name: str
    phase: str
    rows_in: int
    rows_out: int


@dataclass
class RowRuleResult:
    """How many rows failed a row rule."""

    name: str
    phase: str
    severity: str
    failed: int


@dataclass(frozen=True)
class DatasetRuleResult:
    """The outcome of a dataset rule. `check` is the generated name; `name` is the user's, else the same."""

    name: str
    check: str
    passed: bool
    value: Any
    severity: str = "error"


@dataclass(frozen=True)
class LevelResult:
    """The outcome of a service level. `passed` is None if it could not be judged, and `detail` says why."""

    name: str
    passed: bool | None
    value: Any
    threshold: Any
    detail: str = ""
    warn_only: bool = False

    @property
    def is_breach(self) -> bool:
        """One that alerts, fails `status`, and stops the batch if the contract says so."""
        return self.passed is False and not self.warn_only

    @property
    def verdict(self) -> str:
        return {True: "passed", None: "not judged", False: "warning" if self.warn_only else "BREACHED"}[
            self.passed
        ]


@dataclass(frozen=True)
class Clause:
    """One demand of a contract in another standard, with the `reason` if it is not enforced."""

    path: str
    enforced: bool
    reason: str | None = None


def now() -> datetime.datetime:
    return datetime.datetime.now(datetime.timezone.utc)


@dataclass(frozen=True)
class Statement:
    """The SQL of one view."""

    view: str
    phase: str
    label: str
    sql: str


@dataclass
class Details:
    """What an HTML report shows beyond the JSON one.

    `samples` are quarantined rows by rule, as text under `columns`. `about` names a rule's columns.
    """

    statements: list[Statement] = field(default_factory=list)
    messages: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    samples: dict[str, list[list[str | None]]] = field(default_factory=dict)
    about: dict[str, set[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    """What evaluating a batch found."""

    rows: Ledger
    steps: Sequence[StepCount] = ()
    row_rules: Sequence[RowRuleResult] = ()
    dataset_rules: Sequence[DatasetRuleResult] = ()
    warnings: Sequence[Problem] = ()
    operations: Mapping[str, int] = field(default_factory=dict)


@dataclass(kw_only=True)
class Report:
    """What the reports of runs, projects, migrations and replays share. `to_dict()` is the JSON report."""

    _JSON_FIELDS: ClassVar[str] = ""

    run_id: str = ""
    status: str = "failed"
    dry_run: bool = False
    target: dict[str, Any] = field(default_factory=dict)
    quarantine: dict[str, Any] = field(default_factory=dict)
    steps: list[StepCount] = field(default_factory=list)
    row_rules: list[RowRuleResult] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    started_at: datetime.datetime = field(default_factory=now)
    finished_at: datetime.datetime | None = None
    timings: dict[str, float] = field(default_factory=dict)
    _details: Details = field(default_factory=Details, repr=False, compare=False)

    def warn(self, problems: Iterable[Problem]) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *(problem.brief() for problem in problems)]))

    def record(self, results: Results) -> None:
        self.steps, self.row_rules = list(results.steps), list(results.row_rules)
        self.warn(results.warnings)

    def to_dict(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._JSON_FIELDS.split()}
        return to_json_value({"report_version": REPORT_VERSION, **values})

    def _headline(self, title: str, outcome: str, id_name: str = "run id") -> str:
        return f"{title}: {outcome} in {self.timings.get('total', 0):.1f} s ({id_name} {self.run_id})"


def to_json_value(value: Any) -> Any:
    """Return `value` as what JSON can hold, with no secret in it."""
    if is_dataclass(value):
        return to_json_value(value.to_dict() if hasattr(value, "to_dict") else vars(value))
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, datetime.date):
        return value.isoformat()
    if value is None or isinstance(value, int) or (isinstance(value, float) and value - value == 0):
        return value
    return scrub(str(value))
