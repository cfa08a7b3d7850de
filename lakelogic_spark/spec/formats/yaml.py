"""YAML as plain data that remembers its lines.

Values are built from PyYAML's nodes rather than by its loader, which would turn `on` and `NO` into
booleans, `010` into 8 and a repeated key into silence.
"""

import json
import os
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import yaml

from lakelogic_spark.errors import FilePosition, Problem, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.settings import Positioned, Settings, SettingsList

MAX_BYTES = 2_000_000
MAX_DEPTH = 50
MAX_VALUES = 200_000
"""Counted with aliases expanded."""

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FRACTION = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


def map_text(parent: Any, change: Callable[[Any, Any, str], str], path: str = "") -> None:
    """Replace every text value, in place. `change` gets its parent, its key, and its path, as `.a.b`."""
    for key in list(parent) if isinstance(parent, Settings) else range(len(parent)):
        own_path = f"{path}.{key}" if isinstance(key, str) else path
        if isinstance(parent[key], str):
            parent[key] = change(parent, key, own_path)
        elif isinstance(parent[key], Positioned):
            map_text(parent[key], change, own_path)


def read_yaml(path: str | os.PathLike[str]) -> Settings:
    """Read a YAML file that holds one mapping."""
    return read_yaml_and_bytes(path)[0]


def read_yaml_and_bytes(path: str | os.PathLike[str]) -> tuple[Settings, bytes]:
    name = storage.plain(path)
    try:
        data = storage.read(name, MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read {name}: {error.strerror}"
        raise SpecError(message, hint="Give the path of a YAML file.") from error
    if len(data) > MAX_BYTES:
        message = f"the file is larger than {MAX_BYTES:,} bytes"
        raise SpecError(message, FilePosition(name), "Is it a data file?")
    return parse(_decode(data, name), name), data


def parse(text: str, name: str) -> Settings:
    """Read YAML text that holds one mapping; `name` is what errors call it."""
    builder = _Builder(name, re.split(r"\r\n|[\r\n\x85\u2028\u2029]", text))
    try:
        builder.check_depth(text)
        documents = [node for node in yaml.compose_all(text, Loader=_Loader) if node.value != ""]
    except yaml.MarkedYAMLError as error:
        raise SpecError([builder.syntax_problem(error)]) from None
    except yaml.YAMLError as error:
        control = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]", text)
        line = text.count("\n", 0, control.start()) + 1 if control else 1
        message = f"not YAML text: {str(error).splitlines()[0]}"
        raise SpecError(message, FilePosition(name, line), "Remove that character.") from None
    if not documents:
        raise SpecError("the file is empty", FilePosition(name), "Write its settings as 'key: value' lines.")
    if len(documents) > 1:
        message = "a second YAML document starts here"
        raise SpecError(message, builder.place(documents[1]), "Give each its own file.")
    root = builder.build(documents[0], 0)
    if not isinstance(root, Settings):
        is_list = isinstance(root, SettingsList)
        hint = "A list of steps goes under 'transformations:'." if is_list else "Write 'key: value' lines."
        raise SpecError("the file must hold a mapping of keys to values", builder.place(documents[0]), hint)
    if builder.problems:
        raise SpecError(builder.problems)
    return root


def _decode(data: bytes, name: str) -> str:
    try:
        return data.decode(json.detect_encoding(data))  # YAML tells its encodings apart as JSON does.
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = "this line is not UTF-8 text"
        raise SpecError(message, FilePosition(name, line), "Save the file as UTF-8.") from None


def _scalar(node: yaml.ScalarNode) -> Any:
    text = node.value
    if node.style:
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return Decimal(text) if _FRACTION.fullmatch(text) else text


class _Builder:
    def __init__(self, name: str, lines: list[str]) -> None:
        self.name, self.lines = name, lines
        self.problems: list[Problem] = []
        self.values = 0

    def place(self, node: Any) -> FilePosition:
        mark = getattr(node, "start_mark", node)
        line = min(mark.line, len(self.lines) - 1)
        return FilePosition(self.name, line + 1, mark.column + 1, self.lines[line])

    def check_depth(self, text: str) -> None:
        """Refuse deep nesting from the stream of events, before anything recurses into it."""
        depth = 0
        for event in yaml.parse(text, Loader=_Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise SpecError(f"nested more than {MAX_DEPTH} levels deep", self.place(event), "Flatten it.")

    def build(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            limit = f"{MAX_DEPTH} levels" if depth > MAX_DEPTH else f"{MAX_VALUES:,} values"
            message = f"the file, with its aliases expanded, has over {limit}"
            raise SpecError(message, self.place(node), "Use fewer aliases.")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            message = f"YAML tag '{node.tag}' is not supported"
            self.problems.append(Problem(message, self.place(node), "Quote the value."))
        if isinstance(node, yaml.ScalarNode):
            written = self.place(node)
            return node.value if written.text[written.column - 1 :].startswith("!!str") else _scalar(node)
        if isinstance(node, yaml.SequenceNode):
            items = SettingsList(self.place(node))
            for position, child in enumerate(node.value):
                items.append(self.entry(items, position, child, child, depth))
            return items
        return self.mapping(node, depth)

    def entry(self, parent: Positioned, key: Any, key_node: yaml.Node, node: yaml.Node, depth: int) -> Any:
        value = self.build(node, depth + 1)
        parent.key_places[key] = self.place(key_node)
        parent.value_places[key] = self.place(key_node if node.value == "" else node)
        if isinstance(node, yaml.ScalarNode) and not isinstance(value, str):
            parent.spellings[key] = node.value
        return value

    def mapping(self, node: yaml.Node, depth: int) -> Settings:
        entries = Settings(self.place(node))
        merged: list[Any] = []
        for key_node, child in node.value:
            key = key_node.value
            if not isinstance(key_node, yaml.ScalarNode):
                hint = "Quote a value that starts with '{' or '['."
                self.problems.append(Problem("a key must be plain text", self.place(key_node), hint))
            elif key == "<<" and not key_node.style:
                shared = self.build(child, depth + 1)
                merged += shared if isinstance(shared, SettingsList) else [shared]
            elif key in entries:
                message = f"'{key}' is given twice; the first is on line {entries.key_at(key).line}"
                hint = "Remove one, or check this line's indentation: a new list item starts with '- '."
                self.problems.append(Problem(message, self.place(key_node), hint))
            else:
                entries[key] = self.entry(entries, key, key_node, child, depth)
        for shared in merged:
            if not isinstance(shared, Settings):
                raise SpecError("'<<' takes a mapping", entries.where, "Point it at an anchored mapping.")
            for key in [key for key in shared if key not in entries]:
                entries.take(key, shared)
        return entries

    def syntax_problem(self, error: yaml.MarkedYAMLError) -> Problem:
        what = " ".join(filter(None, [error.problem, error.context]))
        unfinished = (
            "quoted scalar" in what and "escape" not in what or "simple key" in what or "flow" in what
        )
        place = self.place(error.context_mark if unfinished and error.context_mark else error.problem_mark)
        indent = place.text[: len(place.text) - len(place.text.lstrip())]
        if "nesting depth" in what:  # Some builds of libyaml have a limit of their own.
            return Problem(f"nested more than {MAX_DEPTH} levels deep", place, "Flatten it.")
        if "\t" in indent or "tab character" in what:
            hint = "Indent with spaces; YAML does not allow tabs."
        elif "\xa0" in place.text:
            hint = "This line has a no-break space; retype its spaces."
        elif place.text.startswith("```"):
            hint = "Remove the ``` lines that were copied with the text."
        elif pasted := [n for n, line in enumerate(self.lines[: place.line], 1) if ":\xa0" in line]:
            hint = f"Line {pasted[-1]} has a no-break space after ':'; retype it."
        elif "escape" in what or "hex" in what:
            hint = "Put text that holds a backslash in single quotes."
        elif "quoted scalar" in what:
            hint = "Close the quote that opens here."
        elif "flow" in what:
            hint = "Close the bracket that opens here, and quote values inside it that hold ',', '?' or '{'."
        elif re.search(r""":\s+([{\[*&`%@]|(['"]).*\2\s*[^\s#])""", place.text) or place.text.count(": ") > 1:
            hint = "Put the whole value in quotes."
        else:
            hint = (
                "Check the indentation: a block's lines go further right than its key, "
                "and ':' needs a space after it."
            )
        return Problem(f"not valid YAML: {what}", place, hint)
