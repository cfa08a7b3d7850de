"""What JSON records look like: learnt from examples, and turned into a type and a grammar.

The grammar is a regular expression that accepts exactly the valid records which hold nothing new. Spark
runs it over every line, so a key or a type that first appears after the sample is still found.
"""

from __future__ import annotations

import json
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.sql.types import BIGINT, BOOLEAN, DOUBLE, STRING, DataType, array_of, find

MAX_DEPTH = 32
MAX_STRING, MAX_NUMBER = 20_000_000, 1000
"""The most characters that Spark's parser takes in one value."""

MAX_KEYS = 2000
"""At all depths together."""

MAX_NESTED_KEYS = 200
"""A nested object with more different keys is taken for a dictionary, and kept as JSON text."""

TEXT = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
"""Any JSON string, for Java."""

_WHOLE = r"(?:0|[1-9][0-9]*)"
_END = r"(?![0-9.eE])"
# A number is of the first kind that it matches. Up to 15 digits survive a double.
_NUMBERS = {
    "int": rf"[1-9][0-9]{{0,14}}{_END}|0{_END}|-[1-9][0-9]{{0,14}}{_END}",
    "long": r"-?(?:[1-9][0-9]{15,17}|[1-8][0-9]{18}|9[01][0-9]{17})" + _END,
    "double": rf"(?:-?(?=[0-9.]{{1,16}}(?![0-9.])){_WHOLE}(?=[.eE])"
    rf"(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{{1,2}})?{_END}|NaN|-?Infinity)",
    "number": rf"(?![0-9.eE+-]{{{MAX_NUMBER + 1}}})-?{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?",
}
_SCALARS = {
    # Java is quickest with few groups, so a string with no escape has a pattern of its own.
    "string": r'"[^"\\]*"|"[^"\\]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\]*+)++"',
    **_NUMBERS,
    "boolean": "true|false",
}
# Java looks listed characters up in a table, where it calls a function for each range.
_SIMPLE_TEXT = re.escape("".join(c for c in map(chr, range(32, 127)) if c not in '"\\/'))
_SIMPLE = {
    "string": f'"[{_SIMPLE_TEXT}]*"',
    "int": r"(?:-?[123456789]\d{0,14}|0)",
    "double": r"-?(?:[123456789]\d{0,6}|0)\.\d{1,8}",
}
"""The commonest values of a kind, which Java matches in under half the time."""

_SIMPLE_TESTS = {kind: re.compile(pattern) for kind, pattern in _SIMPLE.items()}
_NUMBER_TESTS = {kind: re.compile(pattern) for kind, pattern in _NUMBERS.items()}
_NATURAL = {BIGINT: ("int", "long"), DOUBLE: ("int", "double"), BOOLEAN: ("boolean",)}
_PLAIN = string.ascii_letters + string.digits + "_"
_ESCAPE = re.compile(r"\\u00([3-7][0-9a-fA-F])")
_SPACE = r"[ \t\r\n]*+"
_SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}


class TooManyKeys(Exception):
    """The records have more than `MAX_KEYS` different keys."""


class _Number(str):
    """A number, as it was written."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_NUMBER:
            raise ValueError(text)


class _Object(list[tuple[str, Any]]):
    """An object's members, repeated keys included."""


DECODER = json.JSONDecoder(
    parse_int=_Number, parse_float=_Number, parse_constant=_Number, object_pairs_hook=_Object, strict=False
)


@dataclass
class Shape:
    """All that was seen at one place: kinds of scalar, arrays of `element`, objects of `fields`.

    `entry` takes the place of `fields` in an object that has too many different keys. `escapes_letters`
    is set on a record's shape once a key may have a plain letter written as an escape.
    `is_simple` says that every value so far was one of `_SIMPLE`.
    """

    scalars: set[str] = field(default_factory=set)
    element: Shape | None = None
    fields: dict[str, Shape] | None = None
    entry: Shape | None = None
    escapes_letters: bool = False
    is_simple: bool = field(default=True, compare=False)

    def learn(self, text: str) -> bool:
        """Take in one record; false if the text is not one."""
        try:
            record = DECODER.decode(text)
        except (ValueError, RecursionError):
            return False
        if not isinstance(record, _Object) or _is_deeper(record, MAX_DEPTH):
            return False
        if len({key for key, _ in record}) < len(record):
            return False
        self.add(record)
        self.escapes_letters |= any(chr(int(code, 16)) in _PLAIN for code in _ESCAPE.findall(text))
        return True

    def assume(self, stored: DataType) -> None:
        """Take on the type that earlier records were stored in, wherever it holds these values exactly."""
        if stored == STRING:
            self.scalars.add("string")
        elif stored in _NATURAL and not self.is_nested and self.scalars <= set(_NATURAL[stored]):
            self.scalars.add(_NATURAL[stored][-1])
        elif stored.kind == "array" and not self.scalars and self.fields is None:
            self.element = self.element or Shape()
            self.element.assume(stored.children[0][1])
        elif stored.kind == "struct" and not (self.scalars or self.element or self.entry):
            self.fields = self.fields or {}
            for name, kind in stored.children:
                self.fields.setdefault(find(name, self.fields) or name, Shape()).assume(kind)

    def add(self, value: Any, *, nested: bool = False) -> None:
        if isinstance(value, _Object):
            self.fields = self.fields or {}
            for key, member in value:
                (self.entry or self.fields.setdefault(key, Shape())).add(member, nested=True)
            if nested and len(self.fields) > MAX_NESTED_KEYS:
                self._absorb(Shape(fields={}, entry=Shape()))
        elif isinstance(value, list):
            self.element = self.element or Shape()
            for item in value:
                self.element.add(item, nested=True)
        elif isinstance(value, _Number):
            self.scalars.add(next(kind for kind, test in _NUMBER_TESTS.items() if test.fullmatch(value)))
        elif value is not None:
            self.scalars.add("boolean" if isinstance(value, bool) else "string")
        if self.is_simple:
            spelt = f'"{value}"' if type(value) is str else value if isinstance(value, _Number) else ""
            self.is_simple = any(test.fullmatch(spelt) for test in _SIMPLE_TESTS.values())

    def _absorb(self, other: Shape) -> None:
        self.scalars |= other.scalars
        if other.element:
            self.element = self.element or Shape()
            self.element._absorb(other.element)
        if other.fields is None:
            return
        self.fields = self.fields or {}
        for key, shape in other.fields.items():
            self.fields.setdefault(key, Shape())._absorb(shape)
        if self.entry or other.entry:
            self.entry = self.entry or Shape()
            for shape in [*self.fields.values(), other.entry or Shape()]:
                self.entry._absorb(shape)
            self.fields = {}

    def walk(self) -> Iterator[Shape]:
        yield self
        for child in [self.element, self.entry, *(self.fields or {}).values()]:
            if child:
                yield from child.walk()

    @property
    def is_nested(self) -> bool:
        return self.element is not None or self.fields is not None

    @property
    def type(self) -> DataType:
        """The natural type where all values agree on one and fit it exactly; else text."""
        if not self.is_nested:
            fitting = (kind for kind, holds in _NATURAL.items() if self.scalars <= set(holds))
            return next(fitting, STRING) if self.scalars else STRING
        if self.scalars or (self.element and self.fields is not None):
            return STRING
        if self.element:
            return array_of(self.element.type)
        fields = self.fields or {}
        if not fields or not all(fields) or len({key.lower() for key in fields}) < len(fields):
            return STRING
        return DataType("struct", children=tuple((key, shape.type) for key, shape in fields.items()))

    def grammar(self) -> str:
        """A Java expression for a whole record. No key may come twice at its top level."""
        if sum(len(shape.fields or ()) for shape in self.walk()) > MAX_KEYS:
            raise TooManyKeys
        # Most records have every key, in one order, and a simpler expression passes those sooner.
        plain = "" if self.escapes_letters else _PLAIN
        members = (self.fields or {}).items()
        usual = "|".join(
            f",{space}".join(f"{_key(key, plain)}:{space}{shape._usual(plain)}" for key, shape in members)
            for space in ("", " ")
        )
        return rf"^(?:\{{(?:{usual})\}}|{_SPACE}{self._object(plain, once=True)}{_SPACE})\z"

    def _usual(self, plain: str) -> str:
        """Some of `_value`, where a comma or a brace follows."""
        kind = next(iter(self.scalars)) if self.is_simple and len(self.scalars) == 1 else ""
        return _SIMPLE.get(kind) or self._value(plain)

    def _value(self, plain: str) -> str:
        scalars = self.scalars | ({"int"} if self.scalars & {"long", "double"} else set())
        choices = [pattern for kind, pattern in _SCALARS.items() if kind in scalars]
        if "number" in scalars:
            choices.append(_NUMBERS["double"])
        if self.element:
            choices.append(rf"\[{_SPACE}(?:{self.element._value(plain)}{_separator(']')})*+\]")
        if self.fields is not None:
            choices.append(self._object(plain))
        # Where two choices can match, Java would try each again whenever a later member fails.
        return f"(?{'>' if 'number' in scalars else ':'}{'|'.join([*choices, 'null'])})"

    def _object(self, plain: str, *, once: bool = False) -> str:
        members = [(_key(key, plain), shape) for key, shape in (self.fields or {}).items()]
        if self.entry:
            members = [(f"(?:{_SCALARS['string']})", self.entry)]
        pieces = []
        for number, (key, shape) in enumerate(members):
            # A reference to a group fails until that group has matched.
            first_time = rf"(?<k{number}>(?!\k<k{number}>))" if once else ""
            pieces.append(f"(?:{key}{_SPACE}:{_SPACE}{shape._value(plain)}{_separator('}')}{first_time})?+")
        # Keys in the usual order take one turn of the loop; any other order takes more.
        return rf"\{{{_SPACE}(?:(?!\}}){''.join(pieces)})*+\}}"


def _separator(closing: str) -> str:
    return rf"{_SPACE}(?:,{_SPACE}(?!\{closing})|(?=\{closing}))"


def _key(key: str, plain: str) -> str:
    """A key in each way that writers spell it. The characters in `plain` have only one."""
    pieces = []
    for character in key:
        if character in plain:
            pieces.append(character)
            continue
        units = re.findall("....", character.encode("utf-16-be", "surrogatepass").hex())
        spellings = ["".join(rf"\\u(?i:{unit})" for unit in units)]
        if character not in '"\\':
            spellings.append(rf"\x{{{ord(character):x}}}")
        if character in _SHORT_ESCAPES:
            spellings.append(r"\\" + re.escape(_SHORT_ESCAPES[character]))
        pieces.append(f"(?:{'|'.join(spellings)})")
    return f'"{"".join(pieces)}"'


def _is_deeper(value: Any, depth: int) -> bool:
    if not isinstance(value, list):
        return False
    items = [member for _, member in value] if isinstance(value, _Object) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)


def is_document(text: str) -> bool:
    """Whether text starts an array or an object laid out over lines, rather than JSON Lines."""
    lines = [line for line in re.split(r"[\r\n]", text) if line.strip()]
    first = lines[0].strip() if lines else ""
    if first.startswith("["):
        return not (_is_json(first) and any(line.startswith("{") for line in lines[1:2]))
    if not first.startswith("{") or len(lines) == 1 or _is_json(first):
        return False
    try:
        DECODER.raw_decode(text.lstrip())
    except (ValueError, RecursionError):
        # Either a first line that is broken, or a document that is broken or goes on past the sample.
        return not any(line.startswith('{"') and _is_json(line) for line in lines[:50])
    return True


def _is_json(text: str) -> bool:
    try:
        DECODER.decode(text)
    except (ValueError, RecursionError):
        return False
    return True


def records_in(document: str) -> Iterator[str]:
    """The text of each record at the start of an array, or of a run of objects, as far as they parse."""
    between = re.compile(r"[\s,\[\]]*")
    position = 0
    while (gap := between.match(document, position)) and gap.end() < len(document):
        try:
            position = DECODER.raw_decode(document, gap.end())[1]
        except (ValueError, RecursionError):
            return
        yield document[gap.end() : position]
