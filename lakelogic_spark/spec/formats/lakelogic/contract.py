"""Read a contract file into a `Contract`."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, nearest, warning
from lakelogic_spark.spec.contract import Contract, Rule, Step
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.formats.lakelogic.live import with_stream_defaults
from lakelogic_spark.spec.formats.lakelogic.model import build_fields, value_format
from lakelogic_spark.spec.formats.lakelogic.rules import build_dataset_rules, build_row_rules
from lakelogic_spark.spec.formats.lakelogic.service_levels import build_service_levels, require_clear_gate
from lakelogic_spark.spec.formats.lakelogic.source import build_links, build_source
from lakelogic_spark.spec.formats.lakelogic.target import build_lineage, build_quarantine, build_target
from lakelogic_spark.spec.formats.notifications import build_notifications
from lakelogic_spark.spec.formats.project import ProjectFiles, apply_project, disabled_at
from lakelogic_spark.spec.location import table_or_path
from lakelogic_spark.spec.read_options import value_options
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.values import ValueFormat, parse_bool
from lakelogic_spark.spec.variables import REFERENCE, substitute

_RUN_METADATA = ("run_log_table", "state_table", "run_log_dir", "run_log_path")


def prepare(document: Settings, project: ProjectFiles, env: str | None) -> list[Problem]:
    """Give a contract its defaults and variables, and check it against the schema, in place."""
    problems = [*project.problems, *apply_project(document, project, named_environment=bool(env))]
    if not document.get("external_logic"):
        document.pop("external_logic", None)
    return [*problems, *require_clear_gate(document), *schema.check(document, "contract")]


def contract_of(
    document: Settings, name: str, project: ProjectFiles, env: str | None, phases: Mapping[str, str]
) -> tuple[Contract, list[Problem]]:
    """Return as much of the contract as is valid, so that its steps can be checked too, and all problems.

    `phases` has each transform's name, with its default phase.
    """
    blank, problems = Contract(name, FilePosition(document.where.file)), prepare(document, project, env)
    _remove_faulty(document, {problem.location for problem in problems if problem.severity == "error"})
    has_faults = any(problem.severity == "error" for problem in problems)
    later: list[Problem] = []
    try:
        contract = _build(document, blank.name, project, phases, later)
    except (KeyError, TypeError, AttributeError, ValueError):
        if not has_faults:
            raise
        contract, later = blank, []
    return replace(contract, disabled_at=disabled_at(document, project)), schema.sorted_problems(
        problems + later
    )


def _remove_faulty(parent: Settings, faults: set[FilePosition | None]) -> None:
    """Drop the list items in which the schema found an error; what is left can be built."""

    def is_faulty(value: object) -> bool:
        if not isinstance(value, Settings | SettingsList):
            return False
        places = {value.where, *value.key_places.values(), *value.value_places.values()}
        return bool(places & faults) or any(
            map(is_faulty, value.values() if isinstance(value, Settings) else value)
        )

    for value in parent.values() if faults else ():
        if isinstance(value, Settings):
            _remove_faulty(value, faults)
        elif isinstance(value, SettingsList):
            value[:] = [
                item for n, item in enumerate(value) if not is_faulty(item) and value.at(n) not in faults
            ]


def _build(
    document: Settings,
    name: str,
    project: ProjectFiles,
    phases: Mapping[str, str],
    problems: list[Problem],
) -> Contract:
    variables = project.variables
    server, quality, metadata = map(document.section, ("server", "quality", "metadata"))
    policy = {
        "evolution": server.get("schema_evolution", "allow"),
        "unknown_fields": "allow" if server.get("allow_schema_drift", True) else "quarantine",
        **document.section("schema_policy"),
        **server.section("schema_policy"),
    }
    for key in metadata:
        if key != "salt_secret" and "salt" in key.lower() and "salt_secret" not in metadata:
            hint = "Did you mean 'salt_secret'?"
            problems.append(
                schema.Notice(
                    f"metadata.{key} is only descriptive", replace(metadata.key_at(key), text=""), hint
                )
            )
        meant = nearest(key, _RUN_METADATA) if key.lower().startswith(("run", "state_t")) else None
        if meant and key not in _RUN_METADATA and meant in metadata:
            problems.append(schema.no_effect(f"metadata.{key}", metadata.key_at(key)))
        elif meant and key not in _RUN_METADATA:
            hint = f"Did you mean '{meant}'?"
            problems.append(schema.Notice(f"metadata.{key} is only descriptive", metadata.key_at(key), hint))
    with_stream_defaults(document)
    source, selection = build_source(document.section("source"), document.get("dataset"), problems)
    options = document.section("source").section("options")
    sound = not any(problem.severity == "error" for problem in problems)
    # The reader applies a file's null_values; the rest take effect in casts.
    stated = (
        {key: value for key, value in value_options(options).items() if key != "null_values"} if sound else {}
    )
    values = value_format(stated, options, ValueFormat(), problems)
    fields = document.section("model").entries("fields")
    catalog = substitute(variables.get("domain_catalog", ""), variables)
    target = build_target(document, policy["evolution"], catalog or None, problems)
    if source.topic and source.topic.interval is not None and target.strategy == "overwrite":
        message = "an overwrite reads the whole topic, so it cannot keep running"
        problems.append(Problem(message, source.topic.where, "Remove 'trigger', or use append or merge."))
    depends_on = document.entries("depends_on")
    unique_key = () if target.strategy == "scd2" else target.key
    row_rules = build_row_rules(fields, quality, problems)
    problems += _unenforced(fields, row_rules)[:1]
    return Contract(
        name=document.get("identity", name),
        identity_at=document.key_at("identity") if "identity" in document else None,
        version=document.section("info").get("version", "1.0.0"),
        where=document.where,
        dataset=document.get("dataset"),
        table_name=document.section("info").get("table_name"),
        depends_on={other: depends_on.at(n) for n, other in enumerate(depends_on)},
        source=source,
        selection=selection,
        links=build_links(document.entries("links"), document.get("dataset"), problems),
        fields=build_fields(fields, values, problems),
        values=values,
        steps=(*_external_logic(document), *_steps(document.entries("transformations"), phases, problems)),
        row_rules=row_rules,
        dataset_rules=build_dataset_rules(quality, unique_key, document.key_at("primary_key"), problems),
        fail_on_dataset_error=quality.get("fail_pipeline_on_dataset_error", False),
        unknown_fields=policy["unknown_fields"],
        as_text=server.get("cast_to_string", False),
        target=target,
        quarantine=build_quarantine(document, problems),
        lineage=build_lineage(document, variables),
        run_log=table_or_path(metadata, "run_log_table"),
        state=table_or_path(metadata, "state_table"),
        reprocess_column=_reprocess_column(document.section("materialization"), problems),
        service_levels=build_service_levels(document, project, problems),
        notifications=build_notifications(
            [document, document.section("quarantine"), *reversed(project.files)], variables, problems
        ),
        salt_secret=_salt_secret(metadata, problems),
        links_at=document.key_at("links"),
        model_at=document.key_at("model"),
        policy_at=document.key_at("schema_policy"),
        other_settings=dict(_other_settings(document)),
    )


def _reprocess_column(settings: Settings, problems: list[Problem]) -> str | None:
    if settings.get("reprocess_policy") not in (None, "overwrite_partition", "overwrite_partition_safe"):
        hint = "A backfill always replaces its days: write overwrite_partition."
        problems.append(schema.no_effect("reprocess_policy", settings.key_at("reprocess_policy"), hint))
    column = settings.get("reprocess_date_column")
    return str(column) if column else None


def _salt_secret(metadata: Settings, problems: list[Problem]) -> tuple[str, FilePosition] | None:
    if "salt_secret" not in metadata:
        return None
    text, where = metadata["salt_secret"], replace(metadata.at("salt_secret"), text="")
    if not REFERENCE.fullmatch(text):
        hint = "Write '{{secrets/SCOPE/KEY}}', in quotes, or ${ENV_VAR}."
        problems.append(Problem("salt_secret must name the salt's secret, not hold it", where, hint))
    return text, where


def _unenforced(fields: SettingsList, rules: tuple[Rule, ...]) -> list[Problem]:
    """A notice for each key that reads like a constraint, where no rule enforces it."""
    enforced = {(rule.kind, column.lower()) for rule in rules for column in rule.columns}
    message = "'nullable: false' and 'foreign_key' only describe a field"
    hint = "'required: true' and a referential_integrity rule enforce them."
    return [
        schema.Notice(message, field.key_at(key), hint)
        for field in fields
        for key, kind, is_stated in (
            (
                "nullable",
                "not_null",
                parse_bool(str(field.get("nullable")), switches=True) is False and not field.get("required"),
            ),
            ("foreign_key", "referential_integrity", field.get("foreign_key")),
        )
        if is_stated and (kind, field["name"].lower()) not in enforced
    ]


def _external_logic(document: Settings) -> list[Step]:
    settings = document.section("external_logic")
    return (
        [Step("python", settings, "pre", 0, document.key_at("external_logic"))] if "path" in settings else []
    )


def _steps(items: SettingsList, phases: Mapping[str, str], problems: list[Problem]) -> tuple[Step, ...]:
    """The steps in the order they run: those of the pre phase, then the others."""
    steps: list[Step] = []
    unplaced: list[Step] = []
    for number, item in enumerate(items, 1):
        kinds = [key for key in item if key in phases]
        if len(kinds) != 1:
            where = item.key_at(kinds[1]) if kinds else item.where
            hint = "Start each with its own '- '." if kinds else f"Choose from: {', '.join(phases)}."
            message = f"a step takes one transform, and has {' and '.join(kinds) or 'none'}"
            problems.append(Problem(message, where, hint))
            continue
        kind = kinds[0]
        settings = item[kind]
        if not isinstance(settings, Settings):
            settings = Settings(item.at(kind))
            settings.take("sql", item, kind)
        follows_post = kind == "python" and any(step.phase == "post" for step in steps)
        phase = item.get("phase", "post" if follows_post else phases[kind])
        step = Step(kind, settings, phase, number, item.key_at(kind))
        passed = next(
            (s for s in steps if s.phase == "post" and ("phase" not in item or s in unplaced)), None
        )
        if phase == "pre" and passed:
            message = (
                f"{step.label} is a pre step, so it runs before {passed.label}, which is listed above it"
            )
            problems.append(warning(message, step.where, "Give both a 'phase' to settle the order."))
        steps.append(step)
        if "phase" not in item:
            unplaced.append(step)
    return tuple(sorted(steps, key=lambda step: step.phase == "post"))


def _other_settings(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every value by its dotted path, apart from fields, steps and rules."""
    if path == "links":
        value = {link["name"]: {k: v for k, v in link.items() if k != "name"} for link in value}
    if path in ("model", "transformations", "quality.row_rules", "quality.dataset_rules", "external_logic"):
        return
    if path in ("notifications", "quarantine.notifications"):  # Their URLs are secrets.
        yield path, f"{len(value)} listed ({hashlib.sha256(repr(value).encode()).hexdigest()[:6]})"
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _other_settings(item, f"{path}.{key}" if path else key)
    else:
        yield path, value
