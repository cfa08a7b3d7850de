"""Check a document against one of our JSON Schemas, and say what to fix.

Before the check, values are read as the schema means them: `2024` where text is wanted, `yes` for a
switch, one name for a list of names, `DESC` for `desc`.

The schemas use annotations of our own. `x-alias-of` names the key that a key is another
spelling of. `x-unsupported` makes a key an error and `x-ignored` a warning; each holds the hint.
Under an `x-lenient` key, which earlier releases took any value for, a mistake is a warning and is left out.
"""

import difflib
import functools
import json
import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from importlib import resources
from typing import Any, cast

import jsonschema

from lakelogic_spark.errors import FilePosition, Problem, nearest, suggest, warning
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.values import parse_bool

Schema = dict[str, Any]

_SYNONYMS = {"upsert": "merge", "scd1": "merge", "replace": "overwrite", "insert": "append", "outer": "full"}
_TYPE_WORDS = {
    "object": "a mapping of keys to values",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
    "null": "empty",
}


@dataclass(frozen=True)
class Notice(Problem):
    """A warning about something that changes no data. `key` is set if it says that this key has no effect."""

    severity: str = "warning"
    key: str = ""


class DroppedKey(Problem):
    """An error about a key that has been removed, so that all else can still be checked."""


def no_effect(key: str, where: FilePosition, hint: str = "") -> Notice:
    return Notice(f"'{key}' has no effect here", where, hint, key=key)


def as_notice(problem: Problem) -> Notice:
    """A mistake that must not stop a run. Its line is not quoted, as it may hold a receiver's URL."""
    where = replace(problem.location, text="") if problem.location else None
    ignored = "" if isinstance(problem, Notice) else ", so it is ignored"
    return Notice(problem.message + ignored, where, problem.hint)


@functools.cache
def _schema_file(name: str) -> Schema:
    return json.loads((resources.files("lakelogic_spark") / "schemas" / name).read_text("utf-8"))


@functools.cache
def load_schema(name: str) -> Schema:
    """The schema `schemas/<name>.schema.json`, with its references replaced by what they point to."""

    def inline(node: Any, file: str) -> Any:
        if isinstance(node, list):
            return [inline(item, file) for item in node]
        if not isinstance(node, dict):
            return node
        home, _, definition = node.get("$ref", "").partition("#/$defs/")
        shared = inline(_schema_file(home or file)["$defs"][definition], home or file) if definition else {}
        return shared | {k: inline(value, file) for k, value in node.items() if k not in ("$ref", "$defs")}

    return inline(_schema_file(f"{name}.schema.json"), f"{name}.schema.json")


def check(document: Settings, schema_name: str) -> list[Problem]:
    """Normalise `document` in place, and return its errors and warnings in the order of the file."""
    return check_against(document, load_schema(schema_name), f"a {schema_name}")


def load_definition(schema_name: str, name: str) -> Schema:
    """One of a schema's `$defs`, which must refer to no other."""
    return cast(Schema, _schema_file(f"{schema_name}.schema.json")["$defs"][name])


def check_against(document: Settings, schema: Schema, title: str) -> list[Problem]:
    problems = list(_normalise(document, schema))
    for error in jsonschema.Draft202012Validator(schema).iter_errors(document):
        problems += _explain(error, document, schema, title)
    return sorted_problems(problems)


def check_strictly(document: Settings, key: str, schema_name: str) -> list[Problem]:
    """The mistakes under an `x-lenient` key, as errors. They are removed."""
    return list(_remove_mistakes(document, key, load_schema(schema_name)["properties"][key]))


def _remove_mistakes(parent: Settings, key: str, schema: Schema) -> Iterator[Problem]:
    """Normalise one key's value, and remove each part of it that the schema refuses."""
    part = Settings(parent.where)
    whole = {"properties": {key: {name: value for name, value in schema.items() if name != "x-lenient"}}}
    part.take(key, parent)
    yield from _normalise(part, whole)
    errors = list(jsonschema.Draft202012Validator(whole).iter_errors(part))
    yield from [problem for error in errors for problem in _explain(error, part, whole, "")]
    for _, error in sorted({tuple(error.absolute_path): error for error in errors}.items(), reverse=True):
        *path, last = error.absolute_path
        owner = functools.reduce(operator.getitem, path, part)
        if error.validator == "additionalProperties":
            for name in _unknown_keys(owner[last], cast(Schema, error.schema)):
                del owner[last][name]
        else:
            del owner[last]
    parent.take(key, part) if key in part else parent.pop(key)


def drop_unknown_keys(value: Settings, schema: Schema, name: str = "") -> Iterator[Problem]:
    """Remove the keys that `schema` lacks from a part of a project file, which other tools read too.

    Each is a warning, unless it looks like a key of ours that is misspelt or not indented far enough.
    """
    known = schema.get("properties", {})
    for key in _unknown_keys(value, schema):
        where, message = value.key_at(key), f"{name or 'a project'} has no setting '{key}'"
        root = schema if name else load_schema("contract")
        owners = list(dict.fromkeys(_owners(key, root, "a contract", effective=True)))
        meant = near_miss(key, known)
        if meant and meant not in value and _has_effect(known[meant]):
            yield DroppedKey(message, where, f"Did you mean '{meant}'? If not, call it 'x-{key}'.")
        elif owners:
            hint = f"It belongs under {' or '.join(owners[:3])}."
            yield DroppedKey(message, where, hint) if name else warning(message, where, hint)
        else:
            yield no_effect(f"{name}.{key}".lstrip("."), where, "It is not one of our keys.")
        del value[key]
    for key in (key for key in value if key in known and isinstance(value[key], Settings)):
        if "x-lenient" not in known[key]:
            yield from drop_unknown_keys(value[key], known[key], f"{name}.{key}".lstrip("."))


def near_miss(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` differs from by no more than a slip of the hand.

    >>> [near_miss(word, ["mask", "write_mode"]) for word in ("maks", "writeMode", "mode")]
    ['mask', 'write_mode', None]
    """
    by_letters = {re.sub(r"[\W_]", "", choice): choice for choice in choices}
    letters = re.sub(r"[\W_]", "", word.lower())
    swapped = [other for other in by_letters if sorted(other) == sorted(letters)]
    close = difflib.get_close_matches(letters, by_letters, n=1, cutoff=0.8) or swapped
    return by_letters[close[0]] if close else None


def _has_effect(schema: Schema) -> bool:
    """On rows, that is: a slip in a key that is only `x-upkeep` does not stop a run."""
    return (
        not {"x-ignored", "x-upkeep", "x-lenient"} & set(schema)
        and schema.get("description") != "Descriptive."
    )


def sorted_problems(problems: list[Problem]) -> list[Problem]:
    """Sort problems by file and line, without repeats."""
    nowhere = FilePosition("")
    return sorted(
        dict.fromkeys(problems), key=lambda p: ((at := p.location or nowhere).file, at.line, at.column)
    )


def _types(schema: Schema) -> list[str]:
    declared = schema.get("type", [])
    return [declared] if isinstance(declared, str) else declared


def _child_schema(schema: Schema, key: str | int) -> Schema:
    if isinstance(key, int):
        return schema.get("items", {})
    child = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return child if isinstance(child, dict) else {}


def _normalise(parent: Any, schema: Schema) -> Iterator[Problem]:
    keys: list[Any] = list(parent) if isinstance(parent, Settings) else list(range(len(parent)))
    for key in keys:
        child = _child_schema(schema, key)
        types = _types(child)
        if "x-lenient" in child:
            yield from map(as_notice, _remove_mistakes(parent, key, child))
            continue
        if parent[key] is None and isinstance(parent, Settings) and key in schema.get("properties", {}):
            # A key with nothing after it is absent, unless the block that should follow it is required.
            needed = key in schema.get("required", ()) or child.get("required")
            if (
                "null" not in types
                and not (needed and not parent.spellings.get(key))
                and "x-alias-of" not in child
            ):
                del parent[key]
                continue
        if real := child.get("x-alias-of"):
            if real in parent:
                message = f"'{key}' is another name for '{real}', which is also given"
                yield Problem(message, parent.key_at(key), "Keep one.")
            else:
                parent.take(real, parent, key)
            del parent[key]
            key, child = real, _child_schema(schema, real)
        if "x-unsupported" in child and parent[key]:
            yield Problem(f"'{key}' is not supported", parent.key_at(key), child["x-unsupported"])
        if "x-ignored" in child and parent[key]:
            yield no_effect(key, parent.key_at(key), child["x-ignored"])
        parent[key] = _coerce(parent, key, child)
        if isinstance(parent[key], Settings | SettingsList) and child:
            yield from _normalise(parent[key], child)


def _coerce(parent: Any, key: Any, schema: Schema) -> Any:
    value, types = parent[key], _types(schema)
    if value is None or isinstance(value, SettingsList):
        return value
    if types[:1] == ["array"] and not (isinstance(value, Settings) and "object" in types):
        if isinstance(value, Settings) and "object" not in _types(schema.get("items", {})):
            return value
        single = SettingsList(parent.at(key))
        single.append(value)
        if key in parent.spellings:
            single.spellings[0] = parent.spellings[key]
        return single
    if isinstance(value, Settings):
        # `path: {root}` is a mapping to YAML and a placeholder to the person who typed it.
        placeholder = len(value) == 1 and None in value.values() and types == ["string"]
        return f"{{{next(iter(value))}}}" if placeholder else value
    text = parent.spellings.get(key, value)
    if "enum" in schema:
        return next(
            (word for word in schema["enum"] if str(word).lower() == str(text).strip().lower()), value
        )
    if "string" in types:
        fits = "boolean" in types if isinstance(value, bool) else {"number", "integer"} & set(types)
        if "boolean" in types and isinstance(value, str) and not {"number", "integer"} & set(types):
            return value if (switch := parse_bool(value, switches=True)) is None else switch
        return value if fits else text
    if "boolean" in types:
        return value if (switch := parse_bool(text, switches=True, digits=True)) is None else switch
    if {"number", "integer"} & set(types) and re.fullmatch(r"[-+]?\d{1,40}(_\d{3})*(\.\d+)?", str(text)):
        number = Decimal(str(text))
        is_whole = number == int(number) and ("number" not in types or "." not in str(text))
        return int(number) if is_whole else number
    return value


def _explain(
    error: jsonschema.ValidationError, document: Settings, root: Schema, title: str
) -> Iterator[Problem]:
    parent: Any = document
    path = list(error.absolute_path)
    for key in path[:-1]:
        parent = parent[key]
    value: Any = error.instance
    schema: Any = error.schema
    bound: Any = error.validator_value
    name = next((key for key in reversed(path) if isinstance(key, str)), title)
    subject = f"an item of {name}" if path and isinstance(path[-1], int) else name
    place = parent.at(path[-1]) if path else document.where
    if error.validator == "additionalProperties":
        for key in _unknown_keys(value, schema):
            message = f"{subject} has no setting '{key}'"
            yield Problem(message, value.key_at(key), _key_hint(key, value, schema, root))
    elif error.validator == "required":
        misspelt = {nearest(key, schema.get("properties", {})) for key in _unknown_keys(value, schema)}
        for key in (key for key in bound if key not in value and key not in misspelt):
            about = schema.get("properties", {}).get(key, {}).get("description", "")
            message = f"{subject} needs '{key}'"
            yield Problem(message, parent.key_at(path[-1]) if path else place, f"Add it. {about}".strip())
    elif error.validator == "enum":
        if not isinstance(value, Settings | SettingsList) or "type" not in schema:
            words = [str(word) for word in bound]
            meant = _SYNONYMS.get(str(value).lower())
            hint = suggest(meant if meant in words else str(value), words)
            yield Problem(f"{name} cannot be '{value}'", place, hint)
    elif error.validator == "type":
        wanted = " or ".join(_TYPE_WORDS[kind] for kind in _types(schema) if kind != "null")
        if value is None:
            hint = f"Give it {wanted}; lines that belong to it must be indented further."
            yield Problem(f"{subject} is empty", place, hint)
        else:
            found = {Settings: "a mapping", SettingsList: "a list"}.get(type(value), f"'{value}'")
            keys = ", ".join(schema.get("required", ()))
            hint = f"Write 'key: value' lines, with {keys}." if keys else schema.get("description", "")
            if isinstance(value, Settings) and "string" in _types(schema):
                hint = "Put text that holds ': ' or starts with '{' in quotes."
            yield Problem(f"{subject} must be {wanted}, not {found}", place, hint)
    elif error.validator in ("minItems", "minProperties", "minLength") and bound == 1:
        yield Problem(f"{subject} is empty", place, "Fill it in, or remove it.")
    elif error.validator in ("minItems", "maxItems"):
        limit = "at least" if error.validator == "minItems" else "at most"
        message = f"{subject} takes {limit} {bound} items, and has {len(value)}"
        yield Problem(message, place, schema.get("description", ""))
    elif error.validator in ("minimum", "maximum", "exclusiveMinimum"):
        limit = {"minimum": "at least", "maximum": "at most"}.get(str(error.validator), "above")
        yield Problem(f"{subject} must be {limit} {bound}, not {value}", place, schema.get("description", ""))
    else:
        yield Problem(f"{subject}: {error.message}", place, schema.get("description", ""))


def _unknown_keys(value: Settings, schema: Schema) -> list[str]:
    if schema.get("additionalProperties") is not False:
        return []
    patterns = schema.get("patternProperties", {})
    known = schema.get("properties", {})
    return [key for key in value if key not in known and not any(re.search(p, key) for p in patterns)]


def _key_hint(key: str, value: Settings, schema: Schema, root: Schema) -> str:
    known = schema.get("properties", {})
    for sibling in reversed(list(value)[: list(value).index(key)]):
        if value[sibling] is None and key in known.get(sibling, {}).get("properties", {}):
            return f"Indent it further, so that it belongs to '{sibling}'."
    if (
        value[key] is None
        and value.where.text[value.where.column - 1 :].startswith("{")
        and not nearest(key, known)
    ):
        return "Inside { }, a value that holds a comma needs quotes."
    if key.lower() in known or not (owners := list(dict.fromkeys(_owners(key, root, "the top level")))):
        return suggest(key, [name for name, child in known.items() if "x-unsupported" not in child])
    near = f"Did you mean '{match}'? If not, it" if (match := nearest(key, known)) else "It"
    return f"{near} belongs under {' or '.join(owners[:3])}; check its indentation."


def _owners(key: str, schema: Schema, name: str, *, effective: bool = False) -> Iterator[str]:
    """The sections that have `key`; if `effective`, only those in which it does something, bar lists."""
    in_items = {} if effective else schema.get("items", {}).get("properties", {})
    properties = schema.get("properties", {}) | in_items
    if key in properties and (not effective or _has_effect(properties[key])):
        yield name
    for child_name, child in properties.items():
        if _has_effect(child) if effective else "x-lenient" not in child:
            yield from _owners(key, child, f"'{child_name}'", effective=effective)
