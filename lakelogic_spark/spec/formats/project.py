"""Defaults and variables that a contract takes from the `_system.yaml` and `_domain.yaml` above it."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest, warning
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.formats import schema, yaml
from lakelogic_spark.spec.settings import Positioned, Settings
from lakelogic_spark.spec.source import BACKSLASH_DATABASES, DATABASE_URL
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.spec.variables import Dialect, expand_environment, substitute

FILES = ("_domain.yaml", "_system.yaml")
_LAYERS = ("bronze", "silver", "gold")
_SHARED = ("lineage", "quarantine", "metadata", "schema_policy")
_BY_LAYER = ("materialization", "server")
_READ_AT_RUN_TIME = (
    "path", "table", "target", "target_path", "location", "options", "run_log_table", "state_table",
    "table_name", "salt_secret", "notifications",
)  # fmt: skip
_HOLDS_SQL = re.compile(
    r"\.transformations\.(sql|filter|filter\.sql|derive\.sql\w*|rollup\.(key_expr|aggregations\..*))"
    r"|\.(quality\.(row|dataset)_rules|model\.fields\.rules)\.sql|\.links\.(filter|query)|\.source\.query"
)


@dataclass(frozen=True)
class ProjectFiles:
    """The project `files` above a contract, the weakest first, with their variables and problems."""

    files: tuple[Settings, ...]
    variables: Mapping[str, str]
    environment: str | None
    problems: tuple[Problem, ...]


def load_project(
    contract: str | os.PathLike[str], variables: Mapping[str, object], environment: str | None
) -> ProjectFiles:
    """The nearest project file of each kind in the contract's folder or above, up to a repository's root."""
    contract, files = storage.plain(contract), []
    problems: list[Problem] = []
    for name in FILES:
        if path := _nearest(contract, name, problems):
            try:
                is_relative = not os.path.isabs(contract) and not storage.is_remote(contract)
                file = yaml.read_yaml(os.path.relpath(path) if is_relative else path)
            except SpecError as error:
                problems += error.problems
                continue
            problems += _check(file)
            files.append(file)
    environment = environment or os.environ.get("LAKELOGIC_ENV") or None
    values = {f"{layer}_layer": layer for layer in _LAYERS}
    for file in files:
        names = ("domain", "system", *(f"{layer}_layer" for layer in _LAYERS))
        values |= {name: file[name] for name in names if name in file}
        values |= {**file.section("variables"), **file.section("storage")}
    for file in files:
        values |= file.section("environments").section(environment or "")
    values |= {name: str(value) for name, value in variables.items()}
    return ProjectFiles(tuple(files), values, environment, tuple(problems))


def _nearest(contract: str, name: str, problems: list[Problem]) -> str | None:
    for folder in storage.folders_above(contract):
        try:
            for spelling in (name, name.replace(".yaml", ".yml")):
                if storage.is_file(path := f"{folder.rstrip('/')}/{spelling}"):
                    return path
        except PermissionError:  # A role is often confined to one part of a bucket.
            message = f"no project file is looked for in {folder} or above, as access is denied"
            problems.append(warning(message, hint="If the contract needs one from there, grant the access."))
            break
    return None


def _check(file: Settings) -> list[Problem]:
    """Check a project file, and remove what cannot be used, so that its contracts can be checked too."""
    problems = list(schema.drop_unknown_keys(file, schema.load_schema("project")))
    environments = file.section("environments")
    for name in [name for name, value in environments.items() if not isinstance(value, Settings)]:
        if environments[name] is None:
            environments[name] = environments.section(name)
        else:
            problems.append(schema.no_effect(f"environments.{name}", environments.key_at(name)))
            del environments[name]
    for group in (file.section("variables"), file.section("storage"), *environments.values()):
        for name, value in list(group.items()):
            is_placeholder = isinstance(value, Settings) and list(value.values()) == [None]
            if value is None or (isinstance(value, Positioned) and not is_placeholder):
                problems.append(schema.no_effect(name, group.key_at(name), "Only text is a variable."))
                del group[name]
    problems += schema.check(file, "project")
    faults = {problem.location for problem in problems if problem.severity == "error"}
    for key in [key for key in file if file.at(key) in faults]:
        del file[key]
    layers = [*_LAYERS, *(file.get(f"{layer}_layer") for layer in _LAYERS)]
    for section in map(file.section, _BY_LAYER):
        for name in (name for name in section if name.lower() not in layers):
            if (meant := schema.near_miss(name, _LAYERS)) and meant not in section:
                problems.append(
                    Problem(f"there is no layer '{name}'", section.key_at(name), suggest(name, _LAYERS))
                )
    for section in map(file.section("slo").section, ("freshness", "row_count")):
        for name in (name for name in section if name.lower() not in layers):
            if meant := schema.near_miss(name, _LAYERS):
                hint = f"Did you mean '{meant}'?"
                problems.append(schema.Notice(f"there is no layer '{name}'", section.key_at(name), hint))
    for entry in (entry for entry in file.entries("contracts") if isinstance(entry, Settings)):
        if entry.get("depends_on"):
            hint = "A contract waits for those that it reads, and for its own 'depends_on'."
            problems.append(schema.no_effect("contracts.depends_on", file.key_at("contracts"), hint))
    return problems


def disabled_at(document: Settings, project: ProjectFiles) -> FilePosition | None:
    """Where `enabled: false` is set for this contract: in it, or else in a project file's `contracts`."""
    own = Path(document.where.file)

    def lists_it(entry: Settings) -> bool:
        if "path" not in entry:
            return entry.get("entity") in (own.stem, document.get("dataset", own.stem))
        path = Path(entry.where.file).parent / substitute(str(entry["path"]), project.variables)
        return os.path.realpath(path) == os.path.realpath(own)

    entries = (entry for file in reversed(project.files) for entry in file.entries("contracts"))
    listed = (entry for entry in entries if isinstance(entry, Settings) and "enabled" in entry)
    owner = document if "enabled" in document else next(filter(lists_it, listed), document)
    switch = substitute(str(owner.get("enabled")), project.variables)
    return owner.key_at("enabled") if parse_bool(switch, switches=True, digits=True) is False else None


def layer_names(document: Settings, project: ProjectFiles) -> tuple[str, str]:
    """A contract's layer, by its usual name and by the project's; empty if it has none."""
    written = document.section("info").get("target_layer") or next(
        filter(None, map(document.get, ("tier", "layer", "target_layer"))), ""
    )
    named = substitute(str(written), project.variables).lower()
    return next(
        (name for name in _LAYERS if project.variables[f"{name}_layer"].lower() == named), named
    ), named


def apply_project(document: Settings, project: ProjectFiles, *, named_environment: bool) -> list[Problem]:
    """Give `document` its defaults, variables and environment, in place. Its own keys win."""
    layers = layer_names(document, project)
    own_policy = set(document.section("schema_policy")) - set(
        document.section("server").section("schema_policy")
    )
    problems: list[Problem] = []
    for file in reversed(project.files):
        for key in (key for key in (*_SHARED, *_BY_LAYER) if key in file):
            for defaults in _defaults(file, key, layers):
                problems += schema.drop_unknown_keys(
                    defaults, schema.load_schema("contract")["properties"][key], key
                )
                _fill(document, key, file, defaults)
    for key in own_policy:  # The server's policy would win, but the contract's own keys come first.
        document.section("server").section("schema_policy").pop(key, None)
    problems += _substitute(document, project.variables, late=False)
    environments = [name for file in (*project.files, document) for name in file.section("environments")]
    chosen = project.environment
    is_whole = all(problem.severity != "error" for problem in project.problems)
    if is_whole and chosen and chosen not in environments and (environments or named_environment):
        undefined = "Define it under 'environments', or drop --env."
        hint = suggest(chosen, environments) if environments else undefined
        problems.append(Problem(f"there is no environment '{chosen}'", document.key_at("environments"), hint))
    if override := document.section("environments").section(chosen or ""):
        document["server"] = server = document.section("server")
        for key in (key for key in ("path", "format") if key in override):
            server.take(key, override)
    return problems


def _defaults(file: Settings, key: str, layer_names: tuple[str, ...]) -> Iterator[Settings]:
    """The defaults under `key` for one layer, then those for all. A project may have layers of its own."""
    section, known = file.section(key), schema.load_schema("contract")["properties"][key]["properties"]

    def is_layer(name: str) -> bool:
        has_our_keys = name not in known and not known.keys().isdisjoint(section.section(name))
        return name.lower() in (*_LAYERS, *layer_names) or (has_our_keys and not name.startswith("x-"))

    layers = [name for name in section if key in _BY_LAYER and is_layer(name)]
    yield from (section.section(name) for name in layers if name.lower() in layer_names)
    shared = Settings(section.where)
    for name in (name for name in section if name not in layers):
        shared.take(name, section)
    yield shared


def _fill(document: Settings, key: str, owner: Settings, defaults: Settings) -> None:
    if document.get(key) is None:
        document[key] = Settings(owner.key_at(key))
    own = document[key]
    if not isinstance(own, Settings):
        return
    named = {"target", "table"} if key == "quarantine" and {"target", "table"} & set(own) else set()
    for name in (name for name in defaults if name not in named):
        if isinstance(defaults[name], Settings):
            _fill(own, name, defaults, defaults[name])
        elif name not in own:
            own.take(name, defaults)


def _substitute(parent: Any, variables: Mapping[str, str], path: str = "", *, late: bool) -> list[Problem]:
    """Locations keep `${ENV_VAR}` until they are used. In other text only a variable can bring one in."""
    problems: list[Problem] = []
    for key in list(parent) if isinstance(parent, Settings) else range(len(parent)):
        value, is_late = parent[key], late or key in _READ_AT_RUN_TIME
        own_path = f"{path}.{key}" if isinstance(key, str) else path
        # `path: {root}` is a mapping to YAML and a placeholder to the person who typed it.
        if (
            isinstance(value, Settings)
            and list(value.values()) == [None]
            and next(iter(value)) in variables
            and value.where.line == parent.key_at(key).line
        ):
            value = f"{{{next(iter(value))}}}"
        if isinstance(value, Positioned):
            problems += _substitute(value, variables, own_path, late=is_late and key != "target")
        elif isinstance(value, str) and key not in ("masking_format", "subject_template", "message_template"):
            try:
                used = variables if is_late else _Expanded(variables, parent.at(key))
                parent[key] = substitute(value, used, parent.at(key), _dialect(parent, own_path, variables))
            except SpecError as error:
                problems += error.problems
    return problems


def _dialect(parent: Any, path: str, variables: Mapping[str, str]) -> Dialect | None:
    """How the setting at `path` quotes text, if it is SQL."""
    if not _HOLDS_SQL.fullmatch(path):
        return None
    if path in (".source.query", ".links.query") and "table" not in parent:
        url = os.path.expandvars(re.sub("^env:", "$", substitute(str(parent.get("path", "")), variables)))
        if str(parent.get("type")).lower() == "database" or DATABASE_URL.match(url):
            return "spark" if BACKSLASH_DATABASES.match(url) else "standard"
    return "spark"


class _Expanded(dict[str, str]):
    def __init__(self, variables: Mapping[str, str], where: Any) -> None:
        super().__init__(variables)
        self.where = where

    def __getitem__(self, name: str) -> str:
        return expand_environment(super().__getitem__(name), self.where)
