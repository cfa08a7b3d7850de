"""Read a migration file into a `Migration`."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest, warning
from lakelogic_spark.spec.formats import schema, yaml
from lakelogic_spark.spec.formats.migration_sources import read_source, with_database_keys, written_passwords
from lakelogic_spark.spec.formats.migration_tables import misplaced_keys, read_tables
from lakelogic_spark.spec.formats.notifications import build_notifications
from lakelogic_spark.spec.location import table_or_path
from lakelogic_spark.spec.migration import (
    DEFAULT_DELETE_RATIO,
    Join,
    MappedField,
    Migration,
    NamedSource,
    Reference,
    source_named,
    unknown_source,
)
from lakelogic_spark.spec.read_options import value_options
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.source import BACKSLASH_DATABASES, SourceSpec
from lakelogic_spark.spec.validation import PRESETS, ColumnRule, Validation, column_rule
from lakelogic_spark.spec.variables import Dialect, substitute, unresolved
from lakelogic_spark.sql.quoting import name_parts
from lakelogic_spark.sql.scanning import calls, code, fault, mentions
from lakelogic_spark.sql.types import find, parse_type

_UNREPEATABLE = {"rand", "randn", "random", "uuid", "shuffle", "now", "monotonically_increasing_id"}


_SPARK_SQL = re.compile(r"(?s)(\.tables\.settings\..*)?\.(filter|joins\.on|fields\.expression)")
_CLOCKS = {"current_timestamp", "current_date", "localtimestamp"}


def load_migration(path: str | os.PathLike[str], variables: Mapping[str, object] | None = None) -> Migration:
    """Read and check a migration file, with no Spark. A `SpecError` holds all its problems."""
    document, data = yaml.read_yaml_and_bytes(path)
    if document.get("tables", ...) is None:  # With nothing after it, it means every table.
        document["tables"] = Settings(document.key_at("tables"))
    problems = [*written_passwords(document), *schema.check(document, "migration"), *misplaced_keys(document)]
    _raise_errors(problems)
    values = {name: str(value) for name, value in (variables or {}).items()}
    notifications = build_notifications([document], values, problems)
    document.pop("notifications", None)
    _substitute(document, values)
    name = document.get("name", Path(path).name.split(".")[0])
    if "tables" in document:
        migration = read_tables(document, lambda table: _read(table, name, problems, is_part=True), problems)
    else:
        migration = _read(document, name, problems)
    _raise_errors(problems)
    warnings = tuple(schema.sorted_problems(problems))
    sha256 = hashlib.sha256(data).hexdigest()
    return replace(migration, warnings=warnings, sha256=sha256, notifications=notifications)


def _read(document: Settings, name: str, problems: list[Problem], *, is_part: bool = False) -> Migration:
    sources = _sources(document, problems)
    first, joins = _joins(document, sources, problems)
    fields = _fields(document, sources, problems)
    if "filter" in document:
        _check_sql(document, "filter", problems)
        if unset := unresolved(document["filter"].replace("\\p{", "").replace("\\P{", "")):
            message = f"'{{{unset}}}' has no value in the filter"
            problems.append(Problem(message, document.at("filter"), f"Pass --var {unset}=VALUE."))
    migration = Migration(
        name=name,
        version=document.get("version"),
        warnings=(),
        where=document.where,
        sources=sources,
        first=first,
        joins=joins,
        fields=fields,
        filter=document.get("filter"),
        filter_at=document.at("filter"),
        target=_target(document, problems),
        quarantine=table_or_path(document, "quarantine_table"),
        validation=_validation(document.section("validation"), fields, problems, awaits_key=is_part),
        allow_empty=document.get("allow_empty", False),
        max_delete_ratio=float(document.section("sync").get("max_delete_ratio", DEFAULT_DELETE_RATIO)),
    )
    if not any(spec.connection for spec in (migration.target, *(source.spec for source in sources))):
        for key in (key for key in ("stand_ins", "allow_empty", "allow_row_security") if key in document):
            message = f"'{key}' is for databases, and no source has a connection"
            problems.append(Problem(message, document.key_at(key), "Remove it."))
    problems += _unrepeatable(migration)
    return migration


def _substitute(document: Settings, values: Mapping[str, str]) -> None:
    def dialect(parent: Any, path: str) -> Dialect | None:
        if path in (".sources.sql", ".sources.table", ".target.sql", ".target.table"):
            shared = document.section("connection")
            if "connection" in parent or (shared and path.startswith(".sources")):  # The database runs it.
                url = parent.section("connection").get("url", shared.get("url", ""))
                url = os.path.expandvars(substitute(url, values))
                return "spark" if BACKSLASH_DATABASES.match(url) else "standard"
            return "spark" if path.endswith(".sql") else None
        return "spark" if _SPARK_SQL.fullmatch(path) else None

    yaml.map_text(
        document,
        lambda parent, key, path: substitute(parent[key], values, parent.at(key), dialect(parent, path)),
    )


def _raise_errors(problems: list[Problem]) -> None:
    if any(problem.severity == "error" for problem in problems):
        raise SpecError(schema.sorted_problems(problems))


def _sources(document: Settings, problems: list[Problem]) -> tuple[NamedSource, ...]:
    sources: tuple[NamedSource, ...] = ()
    shared = document.section("connection")
    for item in document["sources"]:
        for key in (key for key in ("name", "alias") if key in item and source_named(item[key], sources)):
            problems.append(Problem(f"two sources are called '{item[key]}'", item.at(key), "Rename one."))
        spec = with_database_keys(read_source(item, shared, problems), document, problems)
        sources += (NamedSource(item["name"], item.get("alias", item["name"]), spec, item.at("name")),)
    return sources


def _joins(
    document: Settings, sources: tuple[NamedSource, ...], problems: list[Problem]
) -> tuple[str, tuple[Join, ...]]:
    reached: list[NamedSource] = []
    joins, sound = [], True
    for item in document.entries("joins"):
        _check_sql(item, "on", problems)
        left, right = (source_named(item[key], sources) for key in ("from", "to"))
        if not left or not right:
            unknown = [key for key, source in (("from", left), ("to", right)) if not source]
            problems += [unknown_source(item[key], sources, item.at(key)) for key in unknown]
            sound = False
            continue
        reached = reached or [left]
        if sound and left not in reached:
            hint = "Joins apply in order; put the one that brings it in first, or swap from and to."
            problems.append(Problem(f"source '{left.name}' has not been joined yet", item.at("from"), hint))
        if right in reached:
            hint = "To join a table twice, list it twice in sources, under two names."
            problems.append(Problem(f"source '{right.name}' is already joined", item.at("to"), hint))
        reached += [left, right]
        joins.append(Join(right.alias, item.get("type", "INNER"), item["on"], item.at("on")))
    reached = reached or [sources[0]]
    for source in (source for source in sources if sound and source not in reached):
        message = f"no join reaches source '{source.name}'"
        problems.append(Problem(message, source.where, "Join it, or remove it."))
    return reached[0].alias, tuple(joins)


def _fields(
    document: Settings, sources: tuple[NamedSource, ...], problems: list[Problem]
) -> tuple[MappedField, ...]:
    fields: dict[str, MappedField] = {}
    for item in document.entries("fields"):
        name, listed = item["name"], item.entries("source")
        if name.lower() in fields:
            problems.append(Problem(f"two fields are named '{name}'", item.at("name"), "Rename one."))
        references = [_reference(text, listed.at(n), sources, problems) for n, text in enumerate(listed)]
        if "expression" in item:
            _check_sql(item, "expression", problems, len(references))
        elif len(references) > 1:
            hint = "Add an expression that combines them, such as coalesce(?1, ?2)."
            problems.append(Problem(f"field '{name}' has several sources", item.key_at("source"), hint))
        elif not references:
            references = [Reference(None, name, item.at("name"))]
        kind = None
        try:
            kind = parse_type(item["target_type"]) if "target_type" in item else None
        except ValueError as error:
            problems.append(Problem(error.args[0], item.at("target_type"), error.args[1]))
        expression, where = item.get("expression", "?"), item.at("expression")
        fields[name.lower()] = MappedField(name, tuple(references), expression, kind, where)
    return tuple(fields.values())


def _reference(
    text: str, where: FilePosition, sources: tuple[NamedSource, ...], problems: list[Problem]
) -> Reference:
    first, *rest = name_parts(text)
    if not rest:
        return Reference(None, first, where)
    source = source_named(first, sources)
    if not source:
        problems.append(unknown_source(first, sources, where))
    return Reference(source.alias if source else None, ".".join(rest), where)


def _check_sql(settings: Settings, key: str, problems: list[Problem], placeholders: int = 0) -> None:
    if reason := fault(settings[key], query=False):
        problems.append(Problem(f"{key} {reason}", settings.at(key)))
        return
    tokens = code(settings[key])
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.text != "?":
            continue
        number = after.text if after and after.start == token.start + 1 and after.text[0].isalnum() else ""
        if not (number or "1").isdecimal() or not 1 <= int(number[:9] or 1) <= placeholders:
            hint = (
                f"The field lists {placeholders or 'no'} source(s); write source: [o.A, o.B] for ?1 and ?2."
            )
            hint = hint if key == "expression" else "Name the column, as in o.STATUS."
            problems.append(Problem(f"'?{number}' stands for no source", settings.at(key), hint))


def _target(document: Settings, problems: list[Problem]) -> SourceSpec:
    if "target" in document:
        if "target_table" in document:
            message = "target and target_table are both given"
            problems.append(Problem(message, document.key_at("target"), "Keep one."))
        # The top-level connection is the sources'; the target uses it only if it has a connection too.
        shared = (
            document.section("connection") if "connection" in document["target"] else Settings(document.where)
        )
        options = document["target"].section("options")
        for name in sorted(value_options(options).keys() - {"null_values"}):
            hint = "A target's text is compared as plain numbers and ISO dates. Remove it."
            problems.append(Problem(f"a target cannot have the option '{name}'", options.key_at(name), hint))
        return with_database_keys(read_source(document["target"], shared, problems), document, problems)
    location = table_or_path(document, "target_table")
    return SourceSpec(location) if location else SourceSpec()


def _validation(
    settings: Settings, fields: tuple[MappedField, ...], problems: list[Problem], *, awaits_key: bool
) -> Validation:
    size = settings.get("table_size", "medium")
    chosen = {"count_tolerance": 0, **PRESETS[size], **settings.section("presets").section(size), **settings}
    keys, written = settings.entries("key_columns"), settings.section("rules")
    names = [item.name for item in fields]
    rules: dict[str, ColumnRule] = {}
    for name, rule in written.items():
        try:
            rules[name] = column_rule(name, rule, written.key_at(name))
        except SpecError as error:
            problems += error.problems
    # An ignored column may be one that only the target has.
    named = [(name, rule.where) for name, rule in rules.items() if not rule.ignore]
    for name, where in [*((key, keys.at(n)) for n, key in enumerate(keys)), *named]:
        if names and not find(name, names):
            problems.append(Problem(f"'{name}' is not one of the fields", where, suggest(name, names)))
    try:
        levels = chosen["buckets"], float(chosen["sample"]), chosen["count_tolerance"]
        has_sample = "sample" in {**settings, **settings.section("presets").section(size)}
        examples = settings.get("examples", "show")
        return Validation(
            tuple(keys), *levels, rules, settings.at("key_columns"), has_sample, examples, awaits_key
        )
    except SpecError as error:
        problems += error.problems
        return Validation()


def _unrepeatable(migration: Migration) -> Iterator[Problem]:
    for item in migration.fields:
        varies = calls(item.expression) & (_UNREPEATABLE | _CLOCKS) or mentions(item.expression) & _CLOCKS
        if varies and item.name.lower() not in migration.validation.ignored:
            message = f"field '{item.name}' has another value each time, so it will not validate"
            yield warning(message, item.where, f"Add '{item.name}: ignore' under validation.rules.")
