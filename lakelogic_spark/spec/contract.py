"""A contract as one frozen definition, whichever format it was read from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.model import Field
from lakelogic_spark.spec.rules import Rule
from lakelogic_spark.spec.source import Link, Selection, SourceSpec
from lakelogic_spark.spec.steps import Step
from lakelogic_spark.spec.target import Lineage, QuarantineSpec, TargetSpec
from lakelogic_spark.spec.values import ValueFormat


@dataclass(frozen=True)
class Contract:
    """What `load_contract` returns. Only `name`, `version` and `warnings` are public.

    `name` is the file's name without its extension; with a run id it identifies a batch. The `*_at`
    fields place messages. `other_settings` has what `diff` compares as written, by dotted path.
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
    def aliases(self) -> tuple[str, ...]:
        """The names by which SQL reads the batch."""
        return tuple(dict.fromkeys(["source", self.dataset or "source"]))

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name.lower() == name.lower()), None)
