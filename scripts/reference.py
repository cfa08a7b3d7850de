"""Write the format references in docs/ from the JSON Schemas: python scripts/reference.py"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lakelogic_spark.spec.formats.schema import load_schema

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {
    "contract-reference.md": {
        "contract": "Contract",
        "project": "`_system.yaml` and `_domain.yaml`",
        "test": "Test file",
    },
    "migration-reference.md": {"migration": "Migration"},
}
_PREFACE = (
    "Written by `scripts/reference.py` from `lakelogic_spark/schemas/`, which editors can use too. "
    "Keys in **bold** are required, and keys that start with `x-` are yours. "
    "Where a list is expected, one value will do."
)
_WORDS = {
    "object": "mapping",
    "array": "list",
    "string": "text",
    "boolean": "true/false",
    "integer": "whole number",
}


def page(schemas: dict[str, str]) -> str:
    blocks = []
    for name, title in schemas.items():
        blocks += [f"# {title} keys", *([] if blocks else [_PREFACE]), *sections("", load_schema(name), {})]
    return "\n\n".join(blocks) + "\n"


def sections(path: str, schema: dict[str, Any], seen: dict[str, str]) -> Iterator[str]:
    """A table of this mapping's keys, then of each mapping inside it that is not yet in `seen`."""
    properties, rows, nested = schema["properties"], [], []
    inert: dict[str, list[str]] = {}
    for key, child in properties.items():
        if label := _inert(child):
            inert.setdefault(label, []).append(f"`{key}`")
        elif "x-alias-of" not in child and (
            "description" in child or not path.count(".") > 1 or key not in _SHARED
        ):
            aliases = [f"`{name}`" for name, other in properties.items() if other.get("x-alias-of") == key]
            name = f"**`{key}`**" if key in schema.get("required", ()) else f"`{key}`"
            default = f"`{json.dumps(child['default'])}`" if "default" in child else ""
            inner, suffix = _inner(child)
            where, about = f"{path}.{key}".lstrip(".") + suffix, child.get("description", "")
            if inner and (first := seen.setdefault(json.dumps(inner["properties"]), where)) != where:
                about += f" Keys as for `{first}`."
            elif inner:
                nested.append((where, inner))
            rows.append(
                f"| {' or '.join([name, *aliases])} | {_kind(child)} | {default} | "
                f"{about.strip().replace('|', '&#124;')} |"
            )
    if path:
        yield f"{'###' if '.' in path else '##'} `{path}`"
    yield "\n".join(["| Key | Value | Default | Meaning |", "|---|---|---|---|", *rows])
    if shared := [
        f"`{key}`"
        for key in _SHARED
        if key in properties and path.count(".") > 1 and "description" not in properties[key]
    ]:
        inert["May also stand here, as on the rule"] = shared
    if inert:
        yield " ".join(f"{label}: {', '.join(keys)}." for label, keys in inert.items())
    for where, inner in nested:
        yield from sections(where, inner, seen)


_SHARED = ("name", "category", "description", "severity", "phase", "allow_null")


def _inert(schema: dict[str, Any]) -> str | None:
    if "x-unsupported" in schema:
        return "Refused"
    if "x-ignored" in schema:
        return "A warning, with no effect"
    return "Descriptive" if schema.get("description") == "Descriptive." else None


def _inner(schema: dict[str, Any]) -> tuple[dict[str, Any] | None, str]:
    for inner, suffix in (
        (schema, ""),
        (schema.get("items"), "[]"),
        (schema.get("additionalProperties"), ".NAME"),
    ):
        if isinstance(inner, dict) and "properties" in inner:
            return inner, suffix
    return None, ""


def _kind(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(f"`{word}`" if str(word).strip() else "a space" for word in schema["enum"])
    types = schema.get("type", [])
    types = [types] if isinstance(types, str) else types
    if types == ["array", "string"]:
        return "list"
    return (
        "any value" if not types or len(types) > 3 else " or ".join(_WORDS.get(kind, kind) for kind in types)
    )


if __name__ == "__main__":
    for file, schemas in PAGES.items():
        (DOCS / file).write_text(page(schemas), encoding="utf-8")
