"""A contract file as one checked, frozen definition."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from pathlib import Path

from lakelogic_spark.errors import FilePosition, Problem, nearest, warning
from lakelogic_spark.spec.formats import schema, yaml
from lakelogic_spark.spec.formats.project import apply_project, load_project
from lakelogic_spark.spec.formats.yaml import Map, Seq
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.model import Field, build_fields, value_format
from lakelogic_spark.spec.read_options import value_options
from lakelogic_spark.spec.rules import Rule, build_dataset_rules, build_row_rules
from lakelogic_spark.spec.source import Link, SourceSpec, build_links, build_source
from lakelogic_spark.spec.steps import Step, build_steps
from lakelogic_spark.spec.target import (
    Lineage,
    QuarantineSpec,
    TargetSpec,
    build_lineage,
    build_quarantine,
    build_target,
    table_or_path,
)
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.spec.variables import substitute

_RUN_METADATA = ("run_log_table", "state_table", "run_log_dir", "run_log_path")


@dataclass(frozen=True)
class Contract:
    """What `load_contract` returns. Only `name`, `version` and `warnings` are public.

    `name` is the file's name without its extension. With a run id it identifies a batch.
    """

    name: str
    version: str
    warnings: tuple[Problem, ...]
    document: Map = dataclass_field(repr=False)
    dataset: str | None
    source: SourceSpec
    links: tuple[Link, ...]
    fields: tuple[Field, ...]
    values: ValueFormat
    steps: tuple[Step, ...]
    row_rules: tuple[Rule, ...]
    dataset_rules: tuple[Rule, ...]
    fail_on_dataset_error: bool
    unknown_fields: str
    as_text: bool
    target: TargetSpec
    quarantine: QuarantineSpec
    lineage: Lineage
    run_log: Location | None
    state: Location | None

    @property
    def where(self) -> FilePosition:
        return self.document.where

    @property
    def title(self) -> str:
        """The contract as lineage and the quarantine name it."""
        return f"{os.path.basename(self.where.file)} (v{self.version})"

    @property
    def masked(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.masking)

    @property
    def statements(self) -> list[str]:
        """The SQL of the steps and rules."""
        owners: tuple[Step | Rule, ...] = (*self.steps, *self.row_rules, *self.dataset_rules)
        return [owner.settings["sql"] for owner in owners if "sql" in owner.settings]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name.lower() == name.lower()), None)


def read_contract(
    path: str | os.PathLike[str], variables: Mapping[str, object] | None = None, env: str | None = None
) -> tuple[Contract | None, list[Problem]]:
    """As much of the contract as is sound, so that its steps can be checked too, and all problems."""
    document = yaml.load(path)
    project = load_project(path, variables or {}, env)
    problems = [*project.warnings, *apply_project(document, project, named_environment=bool(env))]
    problems += schema.check(document, "contract")
    _remove_faulty(document, {problem.location for problem in problems if problem.severity == "error"})
    has_faults = any(problem.severity == "error" for problem in problems)
    later: list[Problem] = []
    try:
        schema_name = substitute(project.variables.get("domain_catalog", ""), project.variables)
        contract = _build(document, Path(path).stem, schema_name or None, project.variables, later)
    except (KeyError, TypeError, AttributeError, ValueError):
        if not has_faults:
            raise
        return None, schema.sorted_problems(problems)
    return contract, schema.sorted_problems(problems + later)


def _remove_faulty(parent: Map, faults: set[FilePosition | None]) -> None:
    """Drop the list items in which the schema found an error; what is left can be built."""

    def is_faulty(value: object) -> bool:
        if not isinstance(value, Map | Seq):
            return False
        places = {value.where, *value.key_places.values(), *value.value_places.values()}
        return bool(places & faults) or any(
            map(is_faulty, value.values() if isinstance(value, Map) else value)
        )

    for value in parent.values() if faults else ():
        if isinstance(value, Map):
            _remove_faulty(value, faults)
        elif isinstance(value, Seq):
            value[:] = [
                item
                for position, item in enumerate(value)
                if not is_faulty(item) and value.at(position) not in faults
            ]


def _build(
    document: Map, name: str, schema_name: str | None, variables: Mapping[str, str], problems: list[Problem]
) -> Contract:
    server, quality, metadata = map(document.section, ("server", "quality", "metadata"))
    policy = {
        "evolution": server.get("schema_evolution", "allow"),
        "unknown_fields": "allow" if server.get("allow_schema_drift", True) else "quarantine",
        **document.section("schema_policy"),
        **server.section("schema_policy"),
    }
    for key in metadata:
        meant = nearest(key, _RUN_METADATA) if key.lower().startswith(("run", "state_t")) else None
        if meant and key not in _RUN_METADATA:
            hint = f"Did you mean '{meant}'?"
            problems.append(warning(f"metadata.{key} is only descriptive", metadata.key_at(key), hint))
    source = build_source(document.section("source"), problems)
    options = document.section("source").section("options")
    sound = not any(problem.severity == "error" for problem in problems)
    # The reader applies a file's null_values; the rest take effect in casts.
    stated = (
        {key: value for key, value in value_options(options).items() if key != "null_values"} if sound else {}
    )
    values = value_format(stated, options, ValueFormat(), problems)
    fields = document.section("model").entries("fields")
    target = build_target(document, policy["evolution"], schema_name, problems)
    unique_key = () if target.strategy == "scd2" else target.key
    return Contract(
        name=name,
        version=document.section("info").get("version", "1.0.0"),
        warnings=(),
        document=document,
        dataset=document.get("dataset"),
        source=source,
        links=build_links(document.entries("links"), document.get("dataset"), problems),
        fields=build_fields(fields, values, problems),
        values=values,
        steps=build_steps(document.entries("transformations"), problems),
        row_rules=build_row_rules(fields, quality, problems),
        dataset_rules=build_dataset_rules(quality, unique_key, document.key_at("primary_key"), problems),
        fail_on_dataset_error=quality.get("fail_pipeline_on_dataset_error", False),
        unknown_fields=policy["unknown_fields"],
        as_text=server.get("cast_to_string", False),
        target=target,
        quarantine=build_quarantine(document, problems),
        lineage=build_lineage(document, variables),
        run_log=table_or_path(metadata, "run_log_table"),
        state=table_or_path(metadata, "state_table"),
    )
