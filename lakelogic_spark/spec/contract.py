"""A contract, with its fields, steps and rules, as frozen definitions that any format can give."""

import enum
import os
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from decimal import Decimal
from typing import Any, NamedTuple

from lakelogic_spark.errors import FilePosition, Problem, SpecError, keep_secret
from lakelogic_spark.reports.model import Clause
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.operations import Notification, ServiceLevels
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.source import Link, Selection, SourceSpec
from lakelogic_spark.spec.target import Lineage, QuarantineSpec, TargetSpec
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.spec.variables import expand_environment
from lakelogic_spark.sql.types import DataType


@dataclass(frozen=True)
class Field:
    """One column of the model. `options` are its masking and spelling as written, for `diff`."""

    name: str
    type: DataType
    where: FilePosition
    values: ValueFormat = ValueFormat()
    required: bool = False
    masking: str | None = None
    masking_format: str | None = None
    options: Mapping[str, Any] = dataclass_field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """One use of a transform. `number` counts from 1 as listed; 0 is `external_logic`.

    Bare SQL is `settings["sql"]`.
    """

    kind: str
    settings: Settings
    phase: str
    number: int
    where: FilePosition

    @property
    def label(self) -> str:
        return f"step {self.number} ({self.kind})" if self.number else "external_logic"


BOUNDS = ("must_be_between", "must_be_less_than", "must_be_greater_than")


class Each(enum.Enum):
    """A step of a path that leads to every element of an array, or to every key or value of a map."""

    ELEMENT = "element"
    KEY = "key"
    VALUE = "value"


class Expectation(NamedTuple):
    """What a dataset rule's result must satisfy: an `operator` such as `>=`, with its numbers."""

    operator: str
    values: tuple[Decimal, ...]


@dataclass(frozen=True)
class Rule:
    """One rule of a `kind`, such as `range`, with the `settings` that the reference lists for that kind.

    `check` is the generated name and `name` the user's, else the same. `phase` is None if unwritten.
    `columns` are those that the rule is about; for SQL, only the field it was written on.
    A row rule may judge the values `within` its column. The kinds `all_of` and `failing_rows` have row
    rules as their `parts`. A dataset rule's result must be as `expected`, if that is given.
    """

    name: str
    check: str
    kind: str
    settings: Settings
    columns: tuple[str, ...]
    category: str
    where: FilePosition
    severity: str = "error"
    phase: str | None = None
    allow_null: bool = False
    from_model: bool = False
    within: tuple[str | Each, ...] = ()
    parts: tuple["Rule", ...] = ()
    expected: tuple[Expectation, ...] = ()

    @property
    def label(self) -> str:
        return f"rule '{self.name}'"


@dataclass(frozen=True)
class Contract:
    """What `load_contract` returns. Only `name`, `version` and `warnings` are public.

    `name` is its `identity`, else the file's name without its extension; with a run id it identifies a
    batch. The `*_at` fields place messages.
    `other_settings` has what `diff` compares as written, by dotted path.
    `disabled_at` is the place of the `enabled: false` that leaves it out of a folder's run.
    `part` names it in a file that can hold several, whose `clauses` are listed in reports.
    """

    name: str
    where: FilePosition
    version: str = "1.0.0"
    warnings: tuple[Problem, ...] = ()
    dataset: str | None = None
    table_name: str | None = None
    depends_on: Mapping[str, FilePosition] = dataclass_field(default_factory=dict)
    source: SourceSpec = SourceSpec()
    selection: Selection = Selection()
    links: tuple[Link, ...] = ()
    fields: tuple[Field, ...] = ()
    values: ValueFormat = ValueFormat()
    steps: tuple[Step, ...] = ()
    row_rules: tuple[Rule, ...] = ()
    dataset_rules: tuple[Rule, ...] = ()
    fail_on_dataset_error: bool = False
    unknown_fields: str = "allow"
    as_text: bool = False
    target: TargetSpec = TargetSpec()
    quarantine: QuarantineSpec = QuarantineSpec()
    lineage: Lineage = Lineage()
    run_log: Location | None = None
    state: Location | None = None
    reprocess_column: str | None = None
    service_levels: ServiceLevels = dataclass_field(default_factory=ServiceLevels)
    notifications: tuple[Notification, ...] = ()
    part: str | None = None
    clauses: tuple[Clause, ...] = ()
    other_names: tuple[str, ...] = ()
    identity_at: FilePosition | None = None
    salt_secret: tuple[str, FilePosition] | None = dataclass_field(default=None, repr=False)
    disabled_at: FilePosition | None = None
    links_at: FilePosition | None = None
    model_at: FilePosition | None = None
    policy_at: FilePosition | None = None
    other_settings: Mapping[str, Any] = dataclass_field(default_factory=dict, repr=False)

    @property
    def title(self) -> str:
        """The contract as lineage and the quarantine name it."""
        return f"{os.path.basename(self.where.file)} (v{self.version})"

    @property
    def masked(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.masking)

    @property
    def python_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.kind == "python")

    @property
    def aliases(self) -> tuple[str, ...]:
        """The names by which SQL reads the batch."""
        return tuple(dict.fromkeys(["source", self.dataset or "source", *self.other_names]))

    def salt(self) -> str:
        """The salt of hashed fields, read now; empty if there is none."""
        if not self.salt_secret:
            return keep_secret(os.environ.get("LAKELOGIC_PII_SALT", ""))
        if not (salt := expand_environment(*self.salt_secret, secret=True)):
            raise SpecError("the salt's secret is empty", self.salt_secret[1], "Give it a value.")
        return salt

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name.lower() == name.lower()), None)


@dataclass(frozen=True)
class ContractFile:
    """The contracts of one file. Its own `problems` and `clauses` are also known where it has no contract."""

    contracts: tuple[Contract, ...]
    problems: tuple[Problem, ...] = ()
    clauses: tuple[Clause, ...] = ()
