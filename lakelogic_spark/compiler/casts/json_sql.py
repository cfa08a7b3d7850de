"""SQL that opens JSON text without changing a number.

Spark's parser takes a number through a double even on its way to text. So numbers other than plain
integers are first wrapped in strings that start with `_MARK`, and unwrapped afterwards.
"""

import re
from collections.abc import Mapping
from copy import deepcopy

from lakelogic_spark.compiler.casts.json_shape import MAX_DEPTH, MAX_NUMBER, MAX_STRING, TEXT, Shape
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import DOUBLE, STRING, DataType, find

# Unicode sets these two aside for use inside programs.
_MARK = "\ufdd0\ufdd1"
_CUT = "... (cut)\ufdd2"
_KEPT = f'$1"$2{_CUT}"'
_QUOTED = '$1"$2"'
_INTEGER = r"(?:0|-?[1-9][0-9]*+)(?![0-9.eE])"
_NUMBER = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?|NaN|-?Infinity"
OBJECT_START = r'^\s*\{\s*"'
_ARRAY_START = r"^\s*\["
_BLANK = r"^[ \t]*+\z"
_OPTIONS = "map('allowSingleQuotes', 'false', 'allowUnquotedControlChars', 'true')"


class RecordColumns:
    """The columns that records of a shape give. Keys that differ only in case share a column."""

    def __init__(
        self, shape: Shape, expected: Mapping[str, DataType], stored: Mapping[str, DataType] | None = None
    ) -> None:
        self.fields = deepcopy(shape.fields or {})
        for key, values in self.fields.items():
            if stored and (name := find(key, stored)):
                values.assume(stored[name])
        self.keys: dict[str, list[str]] = {}
        for key in self.fields:
            self.keys.setdefault(find(key, self.keys) or key or "_c0", []).append(key)
        self.types: dict[str, DataType] = {}
        for name, keys in self.keys.items():
            kinds = {self.fields[key].type for key in keys}
            wanted = expected.get(find(name, expected) or "", DataType("any")).kind
            as_text = wanted in ("string", "map") or (
                wanted == "decimal" and not self.fields[keys[0]].is_nested
            )
            self.types |= dict.fromkeys(keys, STRING if as_text or len(kinds) > 1 else kinds.pop())
        texts = [text for key, kind in self.types.items() for text in _texts(self.fields[key], kind)]
        self.has_nested_text = any(text.is_nested for text in texts)
        self.has_fraction_text = any(map(_has_fractions, texts))

    @property
    def type(self) -> DataType:
        return DataType("struct", children=tuple(self.types.items()))

    def expanded(self, text: str, tag: str = "", *, fits: Shape | None = None) -> tuple[str, dict[str, str]]:
        """A select expression that parses `text` once, and SQL for each column over its output.

        It is quicker if the text is known to have passed the grammar of the shape that it `fits`.
        """
        names = {key: f"{hidden.PREFIX}key{tag}{number}" for number, key in enumerate(self.types)}
        kind, values = self.type, names
        if self.has_fraction_text and fits and (keys := self._quotable(fits)):
            member = rf'("(?:{"|".join(keys)})"\s*+:\s*+)({_NUMBER})'
            text = f"regexp_replace({text}, {literal(member)}, {literal(_QUOTED)})"
        elif self.has_fraction_text:
            text, kind = _marked(text), kind.replacing("double", STRING)
            values = {key: _finished(names[key], self.fields[key], self.types[key], 0) for key in names}
        parsed = f"from_json({text}, {literal(_ddl(kind))}, {_OPTIONS})"
        columns = {
            name: f"coalesce({', '.join(values[key] for key in keys)})" for name, keys in self.keys.items()
        }
        return f"inline(array({parsed})) AS ({', '.join(names.values())})", columns

    def _quotable(self, shape: Shape) -> list[str]:
        """The keys whose numbers are wanted as text, if a search for their names finds them and no others."""
        keys = [
            key
            for key, kind in self.types.items()
            if any(_has_fractions(text) for text in _texts(self.fields[key], kind))
        ]
        names = [name for place in shape.walk() for name in place.fields or ()]
        is_plain = all(
            re.fullmatch(r"\w+", key, re.ASCII)
            and not self.fields[key].is_nested
            and sum(name.rpartition('"')[2] == key for name in names) == 1
            for key in keys
        )
        return keys if is_plain and not (shape.escapes_letters or any(p.entry for p in shape.walk())) else []

    def repeats_a_key(self, text: str) -> str:
        """True where one record spells the same column in two ways."""
        if len(self.keys) == len(self.types):
            return "FALSE"
        return repeats_a_key(text)


def _ddl(kind: DataType) -> str:
    """The type as a schema string, in which, unlike in a statement, Spark substitutes nothing."""
    if kind.kind == "struct":
        return "STRUCT<" + ", ".join(f"`{n.replace('`', '``')}`: {_ddl(t)}" for n, t in kind.children) + ">"
    return f"ARRAY<{_ddl(kind.children[0][1])}>" if kind.children else kind.sql


def _texts(shape: Shape, kind: DataType) -> list[Shape]:
    """The places that are read as text."""
    if kind == STRING:
        return [shape]
    return [text for name, child in kind.children for text in _texts(_child(shape, name), child)]


def _has_fractions(shape: Shape) -> bool:
    return any(place.scalars & {"double", "number"} for place in shape.walk())


def _child(shape: Shape, name: str) -> Shape:
    return shape.element or (shape.fields or {})[name]


def _marked(text: str) -> str:
    up_to_number = rf'\G((?:[^"0-9NI-]++|{TEXT}|{_INTEGER})*+)({_NUMBER})'
    wrapped = f'$1"{_MARK}$2"'
    return f"regexp_replace({text}, {literal(up_to_number)}, {literal(wrapped)})"


def _unmarked(text: str) -> str:
    wrapped = f'^{_MARK}|"{_MARK}([^"]*+)"'
    return f"regexp_replace({text}, {literal(wrapped)}, '$1')"


def opened(text: str, kind: DataType) -> str:
    """One level of JSON text as ARRAY<STRING> or MAP<STRING,STRING>, with each number as it was written."""
    parsed, value = f"from_json({_marked(text)}, {literal(kind.sql)})", "`json value`"
    if kind.kind == "array":
        return f"transform({parsed}, {value} -> {_unmarked(value)})"
    return f"transform_values({parsed}, (`json key`, {value}) -> {_unmarked(value)})"


def _finished(value: str, shape: Shape, kind: DataType, depth: int) -> str:
    if not _has_fractions(shape):
        return value
    if kind == DOUBLE:
        return f"try_cast(replace({value}, {literal(_MARK)}, '') AS DOUBLE)"
    if kind == STRING:
        return _unmarked(value) if shape.is_nested else f"replace({value}, {literal(_MARK)}, '')"
    if shape.element:
        item = f"`item {depth}`"
        return (
            f"transform({value}, {item} -> {_finished(item, shape.element, kind.children[0][1], depth + 1)})"
        )
    members = (
        f"{literal(name)}, {_finished(f'{value}.{identifier(name)}', _child(shape, name), child, depth + 1)}"
        for name, child in kind.children
    )
    return f"IF({value} IS NULL, NULL, named_struct({', '.join(members)}))"


def is_blank(text: str) -> str:
    return f"({text} < '!' AND {text} RLIKE {literal(_BLANK)})"


def is_object(text: str) -> str:
    """Spark's own opinion, which allows a little more than JSON does."""
    braces = literal(r"(?s)^\s*\{.*\}\s*\z")
    return f"coalesce({text} RLIKE {braces} AND json_array_length(concat('[', {text}, ',0]')) = 2, FALSE)"


def repeats_a_key(text: str) -> str:
    keys = f"json_object_keys({text})"
    return f"size(array_distinct(transform({keys}, key -> lower(key)))) < size({keys})"


def outline(text: str) -> str:
    """A number shared by records that differ only in their strings and digits; NULL for what is no record."""
    without_strings = f"regexp_replace({text}, {literal(f'({TEXT})(?= *:)|{TEXT}')}, '$1s')"
    finite = f"regexp_replace({text}, 'NaN|Infinity', '0')"
    return f"IF({is_object(finite)}, xxhash64(translate({without_strings}, '123456789', '000000000')), NULL)"


def cause(text: str) -> str:
    """Why a line that the grammar refused is no record."""
    array = (
        "the line is a JSON array, not an object: put one object on a line, or set the option multiline: true"
    )
    broken = (
        "the text is not exactly one valid JSON object: correct it, "
        "or set the option multiline: true if objects span lines"
    )
    repeated = "the object has the same key twice, ignoring case: keep one"
    lenient = f"the object is not strict JSON, or is nested more than {MAX_DEPTH} levels deep"
    long = f"a number has more than {MAX_NUMBER:,} digits, which Spark cannot parse: put it in quotes"
    long_number = literal(rf"[:,\[]\s*+[0-9.-]{{{MAX_NUMBER + 1}}}")
    return (
        f"CASE WHEN startswith(ltrim({text}), '[') THEN {literal(array)} "
        f"WHEN {text} RLIKE {long_number} THEN {literal(long)} "
        f"WHEN NOT {is_object(text)} THEN {literal(broken)} "
        f"WHEN {repeats_a_key(text)} THEN {literal(repeated)} ELSE {literal(lenient)} END"
    )


def shortened(text: str) -> str:
    """JSON text with each string that is too long for Spark's parser cut, and marked for `too_long`."""
    one = r'(?:[^"\\]|\\u.{4}|\\.)'
    pattern = rf'\G((?:[^"]++|"{one}{{0,{MAX_STRING}}}+")*+)"({one}{{1000}}){one}*+"'
    cut = f"regexp_replace({text}, {literal(pattern)}, {literal(_KEPT)})"
    return f"IF(octet_length({text}) > {MAX_STRING}, {cut}, {text})"


def too_long(short: str) -> str:
    """The cause for a record that was `shortened`; else NULL."""
    why = f"a string has more than {MAX_STRING:,} characters, which Spark cannot parse: shorten it"
    return f"IF(contains({short}, {literal(_CUT)}), {literal(why)}, NULL)"


def elements(document: str) -> str:
    """Arrays that hold the text of each record, and last ["end"], unless the JSON is broken."""
    # A line break cannot stand inside a string, so these are values that follow one another.
    adjacent = literal(r"([}\]])[ \t]*+[\r\n]\s*+(?=[{\[])")
    joined = _marked(f"regexp_replace({shortened(document)}, {adjacent}, '$1,')")
    is_array = f"substr({document}, 1, 1000) RLIKE {literal(_ARRAY_START)}"
    wrapped = f"""concat(IF({is_array}, '[', '[['), {joined}, IF({is_array}, '', ']'), ',["end"]]')"""
    return f"from_json({wrapped}, 'ARRAY<ARRAY<STRING>>', {_OPTIONS})"


def element_text(element: str) -> str:
    return f"coalesce({_unmarked(element)}, 'null')"
