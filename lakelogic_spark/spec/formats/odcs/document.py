"""An ODCS file, part by part: checked as far as we read it, with its variables filled in."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, SpecError
from lakelogic_spark.reports.model import Clause
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.variables import expand_environment, substitute

OURS = "lakelogic"
"""The custom property that holds the keys of our own format."""

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")
_CONSTRAIN = (
    "quality", "enum", "required", "unique", "primaryKey", "relationships", "references",
    "nullable", "isNullable", "isUnique", "isPrimary", "isPrimaryKey",
)  # fmt: skip
_ABOUT = ("description", "label", "customProperties", "authoritativeDefinitions", "tags")


def is_odcs(document: Settings) -> bool:
    """Also true for the relatives that we refuse by name."""
    kind = str(document.get("kind", "")).lower()
    is_versioned = str(document.get("apiVersion", "")).startswith(("v2", "v3")) and "kind" not in document
    return kind == "datacontract" or is_versioned or "dataContractSpecification" in document


def require_version(document: Settings) -> None:
    version = found[0] if (found := re.search(r"\d[\d.]*", str(document.get("apiVersion")))) else "3"
    if "dataContractSpecification" in document:
        message, key = "this is a Data Contract Specification file", "dataContractSpecification"
    elif not version.startswith("3") and (version > "3" or "dataset" in document):
        message, key = f"this is version {version} of the Open Data Contract Standard", "apiVersion"
    else:
        return
    raise SpecError(message, document.key_at(key), "Convert it to the Open Data Contract Standard 3.")


@dataclass
class Reader:
    """Collects the problems of one file."""

    problems: list[Problem] = field(default_factory=list)
    _misplaced: list[tuple[Settings, str]] = field(default_factory=list)

    def checked(self, part: Settings, kind: str) -> Settings:
        """Check one mapping against a definition of our schema, and remove what cannot be used."""
        wanted = schema.load_definition("odcs", kind)
        known, title = wanted["properties"], wanted["title"]
        options = schema.load_definition("odcs", "options")["properties"]
        if kind == "property":
            _spell_out(part)
        for key in [key for key in part if key not in known]:
            if key in options or key in _CONSTRAIN:
                self._misplaced.append((part, key))
            meant = schema.near_miss(key, known)
            hint = f"Did you mean '{meant}'?" if meant else "The standard does not have it."
            if kind == "property" and key in options:
                hint = "It belongs under logicalTypeOptions."
            if not key.startswith("x-"):
                self.problems.append(
                    schema.Notice(f"{title} has no key '{key}', so it is ignored", part.key_at(key), hint)
                )
            del part[key]
        for key in ("schema", "servers", "properties"):
            _as_named_list(part, key)
        _spell_out_relationships(part)
        for key in [key for key in part if known[key].get("type") and key != "query"]:
            _fill_in(part, key)
        found = schema.check_against(part, wanted, title)
        self.problems += found
        for key in [key for key in part if any(part.at(key) == problem.location for problem in found)]:
            del part[key]
        return part

    def items(self, parent: Settings, key: str, kind: str) -> Iterator[Settings]:
        """The mappings of a list, each checked. One that lacks what it needs is left out."""
        needed = schema.load_definition("odcs", kind).get("required", ())
        for item in parent.entries(key):
            if isinstance(item, Settings) and set(needed) <= set(self.checked(item, kind)):
                yield item

    def misplaced_in(self, part: Settings, path: str) -> list[Clause]:
        """Its keys that read as constraints, where the standard has none."""
        keys = (key for owner, key in self._misplaced if owner is part)
        return [
            Clause(f"{path}.{key}".lstrip("."), False, "the standard has no such key here") for key in keys
        ]

    def error(self, message: str, where: FilePosition, hint: str) -> None:
        self.problems.append(Problem(message, where, hint))

    def require_set(self, parent: Any, key: str | int) -> None:
        """An unset variable is an error where it is used."""
        value = parent[key]
        if isinstance(value, Settings | SettingsList):
            for inner in value if isinstance(value, Settings) else range(len(value)):
                if inner not in _ABOUT:
                    self.require_set(value, inner)
        elif isinstance(value, str):
            for name in dict.fromkeys(unset[1] for unset in _VARIABLE.finditer(value)):
                hint = f"Set it, or give it a default: ${{{name}:-VALUE}}."
                self.error(f"environment variable {name} is not set", parent.at(key), hint)


def _spell_out(item: Settings) -> None:
    """The habits of JSON Schema in a property: `items: string`, `[string, "null"]` and `required: [a]`."""
    if isinstance(item.get("items"), str):
        item["items"] = Settings.of({"logicalType": item["items"]}, item.at("items"))
    if len(kinds := [kind for kind in item.entries("logicalType") if kind not in (None, "null")]) == 1:
        item["logicalType"] = kinds[0]
    options = item.section("logicalTypeOptions")
    if item.entries("required") and "required" not in options:
        options.take("required", item)
        item["logicalTypeOptions"] = options
        del item["required"]


def _spell_out_relationships(part: Settings) -> None:
    listed = part.entries("relationships")
    for position, item in enumerate(listed):
        if isinstance(item, str):
            listed[position] = Settings.of({"to": item}, listed.at(position))


def _as_named_list(parent: Settings, key: str) -> None:
    """Some files write a list of named things as a mapping from their names."""
    named = parent.get(key)
    if isinstance(named, Settings) and named and all(isinstance(item, Settings) for item in named.values()):
        parent[key] = items = SettingsList(named.where)
        for name, item in named.items():
            item.setdefault("name", name)
            item.value_places.setdefault("name", named.key_at(name))
            items.append(item)


def _fill_in(parent: Any, key: Any) -> None:
    """Text and lists of text only: a mapping is filled in when it is checked."""
    if isinstance(parent[key], str):
        parent[key] = filled_in(parent[key], parent.at(key))
    elif isinstance(parent[key], SettingsList):
        for position in range(len(parent[key])):
            _fill_in(parent[key], position)


def filled_in(text: str, where: FilePosition, *, is_sql: bool = False) -> str:
    """Fill in `${NAME}` and `${NAME:-default}`. An unset one stays. In a SQL string, a value stays text."""
    values: dict[str, str] = {}

    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in os.environ and default is None:
            return match[0]
        is_set = os.environ.get(name) or default is None
        values[key := f"odcs_variable_{len(values)}"] = (
            expand_environment(f"${{{name}}}", where) if is_set else default
        )
        return f"{{{key}}}"

    marked = _VARIABLE.sub(value, text)
    return substitute(marked, values, where, "spark" if is_sql else None) if values else text


def our_keys(owner: Settings, reader: Reader) -> Settings:
    """The `lakelogic` entry of `customProperties`, which is a mapping or a list of them."""
    custom = owner.get("customProperties")
    holders = [(custom, OURS)] if isinstance(custom, Settings) else []
    listed = [custom] if isinstance(custom, Settings) else owner.entries("customProperties")
    holders += [
        (item, "value") for item in listed if isinstance(item, Settings) and item.get("property") == OURS
    ]
    found = [(holder, key) for holder, key in holders if holder.get(key) is not None]
    for holder, key in found:
        if not isinstance(holder[key], Settings) or holder is not found[0][0]:
            message = f"the custom property '{OURS}' must be one mapping"
            reader.error(message, holder.at(key), "Write our keys under it, such as 'source: {path: ...}'.")
    return found[0][0].section(found[0][1]) if found else Settings(owner.where)
