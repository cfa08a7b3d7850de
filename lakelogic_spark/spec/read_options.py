"""The `format` and `options` of a source or link: the contract format's names, and Spark's own."""

import codecs
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest
from lakelogic_spark.spec.values import date_format, parse_bool
from lakelogic_spark.spec.variables import expand_environment

FORMATS = {
    "csv": "csv", "tsv": "csv", "json": "json", "jsonl": "json", "ndjson": "json",
    "parquet": "parquet", "orc": "orc", "delta": "delta", "table": "table",
}  # fmt: skip
"""Each accepted format name, with the reader that it selects."""

UNSUPPORTED_FORMATS = ("avro", "xml", "xlsx", "xls", "excel", "fixed_width", "iceberg", "pdf", "docx", "html")
_TEXT = ("csv", "json")
_FILES = (*_TEXT, "parquet", "orc")
_ANY = (*_FILES, "delta", "table")
VALUE_OPTIONS = (
    "null_values",
    "date_formats",
    "decimal_comma",
    "thousands",
    "implied_decimals",
    "truncate_nanoseconds",
    "first_year",
    "currency",
    "negatives",
)
_WIDE_ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")


@dataclass(frozen=True)
class ReadOptions:
    """Options under one name each. None stands for "detect it"; an empty `quote_char` for "no quoting"."""

    delimiter: str | None = None
    encoding: str | None = None
    has_header: bool = True
    quote_char: str | None = None
    escape_char: str | None = None
    comment_prefix: str | None = None
    skip_rows: int | None = None
    multiline: bool | None = None
    trim_left: bool | None = None
    trim_right: bool = False
    empty_value: str | None = None
    truncate_nanoseconds: bool = False
    recursive: bool = True
    pattern: str | None = None
    version: int | None = None
    null_values: tuple[str, ...] = ()
    engine_options: Mapping[str, str] = field(default_factory=dict)


def _flag(value: Any) -> bool:
    if (switch := parse_bool(value, switches=True, digits=True)) is None:
        raise ValueError(f"is '{value}'", "Write true or false.")
    return switch


def _count(value: Any) -> int:
    if not str(value).strip().isdecimal():
        raise ValueError(f"is '{value}'", "Write a whole number, 0 or more.")
    return int(value)


def _text(value: Any) -> str:
    if value is None or isinstance(value, list | tuple | Mapping):
        raise ValueError("must be text", "Write one value, in quotes.")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if any(item is None for item in items):
        raise ValueError("holds YAML's null", 'Put each value in quotes, as in ["NULL", ""].')
    return tuple(map(_text, items))


def _year(value: Any) -> int:
    if not 1000 <= _count(value) <= 9900:
        raise ValueError(f"is '{value}'", "Write the earliest year that two digits can mean, such as 1930.")
    return int(value)


def _currency(value: Any) -> tuple[str, ...]:
    if not all(re.search(r"[^\d\s.,()+-]", text) and not re.search(r"\d", text) for text in _texts(value)):
        raise ValueError(f"is '{value}'", 'Write the symbols that stand beside amounts, such as ["$", USD].')
    return _texts(value)


def _negatives(value: Any) -> tuple[str, ...]:
    if set(_texts(value)) - {"parentheses", "trailing_minus"}:
        raise ValueError(f"is '{value}'", "Write parentheses, trailing_minus, or a list of both.")
    return _texts(value)


def _delimiter(value: Any) -> str:
    text = {"\\t": "\t", "tab": "\t"}.get(_text(value).lower(), _text(value))
    if not text or set(text) & set('\r\n"\\') or len(text) > 8:
        raise ValueError(f"is {text!r}", 'Write the text between two fields, such as ";" or "\\t".')
    return text


def _character(value: Any) -> str:
    text = _text(value).replace("\0", "")
    if len(text) > 1 or not text.isascii() or text.isspace():
        raise ValueError(f"is {text!r}", 'Write one ASCII character, or "" for none.')
    return text


def _encoding(value: Any) -> str:
    written = _text(value).lower()
    try:
        name = codecs.lookup({"ansi": "cp1252", "utf8-lossy": "utf-8"}.get(written, written)).name
        # An encoding of one byte a character decodes each byte alone just as it does in company.
        every = bytes(range(256))
        alone = "".join(bytes([byte]).decode(name, "replace") for byte in every)
    except (LookupError, UnicodeError):
        raise ValueError(
            f"names no known encoding: '{value}'", "Try utf-8, utf-16 or windows-1252."
        ) from None
    name = {"utf-8-sig": "utf-8", "ascii": "utf-8"}.get(name, name)
    is_narrow = alone == every.decode(name, "replace") and alone[:128] == every[:128].decode()
    if name not in _WIDE_ENCODINGS and not (is_narrow and alone.count("\ufffd") < 64):
        raise ValueError(
            f"is '{value}', which is not supported",
            "UTF-8, UTF-16, UTF-32 and the one-byte extensions of ASCII are. Save the file as UTF-8.",
        )
    return name


def _date_formats(value: Any) -> tuple[str, ...]:
    for written in _texts(value):
        try:
            date_format(written)
        except ValueError as error:
            raise ValueError(f"is wrong: {error.args[0]}", error.args[1]) from None
    return _texts(value)


def _thousands(value: Any) -> str:
    text = _text(value)
    if len(text) != 1 or text.isalnum():
        raise ValueError(f"is {text!r}", 'Write one character in quotes, such as "," or ".".')
    return text


def _mode(value: Any) -> None:
    if _text(value).upper() != "PERMISSIVE":
        raise ValueError(
            f"is '{value}', which is not supported",
            "Unparsable lines are quarantined. To stop on them, set quarantine.fail_on_quarantine.",
        )


def _merging(value: Any) -> None:
    if not _flag(value):
        raise ValueError("cannot be turned off", "The columns of all files are always kept. Remove it.")


# Our name: (how to read its value, the formats that take it, its other names).
# Those without a field in ReadOptions or a place in VALUE_OPTIONS ask for what is done anyway.
_OPTIONS: dict[str, tuple[Callable[[Any], Any], tuple[str, ...], tuple[str, ...]]] = {
    "delimiter": (_delimiter, ("csv",), ("sep", "separator")),
    "encoding": (_encoding, _TEXT, ("charset",)),
    "has_header": (_flag, ("csv",), ("header",)),
    "quote_char": (_character, ("csv",), ("quote",)),
    "escape_char": (_character, ("csv",), ("escape",)),
    "comment_prefix": (_text, ("csv",), ("comment",)),
    "skip_rows": (_count, ("csv",), ("skipRows",)),
    "multiline": (_flag, _TEXT, ("multiLine",)),
    "trim_left": (_flag, ("csv",), ("ignoreLeadingWhiteSpace",)),
    "trim_right": (_flag, ("csv",), ("ignoreTrailingWhiteSpace",)),
    "empty_value": (_text, ("csv",), ("emptyValue",)),
    "recursive": (_flag, _FILES, ("recursiveFileLookup",)),
    "pattern": (_text, _FILES, ("pathGlobFilter",)),
    "version": (_count, ("delta", "table"), ("versionAsOf",)),
    "null_values": (_texts, _ANY, ("nullValue",)),
    "decimal_comma": (_flag, _ANY, ()),
    "thousands": (_thousands, _ANY, ()),
    "date_formats": (_date_formats, _ANY, ("dateFormat", "timestampFormat", "timestampNTZFormat")),
    "implied_decimals": (_count, _ANY, ()),
    "truncate_nanoseconds": (_flag, _ANY, ()),
    "first_year": (_year, _ANY, ()),
    "currency": (_currency, _ANY, ()),
    "negatives": (_negatives, _ANY, ()),
    "inferSchema": (_flag, _TEXT, ()),
    "mergeSchema": (_merging, _FILES, ()),
    "mode": (_mode, _TEXT, ()),
}
_SPELLINGS = {spelling: name for name, (_, _, others) in _OPTIONS.items() for spelling in (name, *others)}
_NAMES = {spelling.lower(): name for spelling, name in _SPELLINGS.items()}
_UNSUPPORTED = {
    "archive_member": "Unpack the archive first; gzip and bzip2 files are read as they are.",
    "sheet_name": "Save the sheet as CSV.",
    "linesep": "LF, CRLF and CR are recognised without it.",
    "enforceschema": "Columns always bind by name.",
    "columnnameofcorruptrecord": "Lines that cannot be parsed go to the quarantine.",
    "badrecordspath": "Lines that cannot be parsed go to the quarantine.",
    "ignorecorruptfiles": "It would lose rows without a word.",
    "ignoremissingfiles": "It would lose rows without a word.",
    "timestampasof": "Give versionAsOf.",
}


def _normalise(
    options: Mapping[str, Any],
    format: str | None,
    where: Callable[[str], FilePosition | None],
    *,
    expand: bool,
) -> tuple[dict[str, Any], list[Problem]]:
    """The options under our names, and what is wrong with them."""
    reader = FORMATS.get((format or "").lower())
    settled: dict[str, Any] = {}
    problems: list[Problem] = []
    passed: dict[str, str] = {}
    entries = [(str(key), value, str(key)) for key, value in options.items() if key != "engine_options"]
    engine = options.get("engine_options") or {}
    if not isinstance(engine, Mapping):
        problems.append(Problem("engine_options must be a mapping", where("engine_options")))
        engine = {}
    entries += [(str(key), value, "engine_options") for key, value in engine.items()]
    for key, value, place in entries:
        name = _NAMES.get(key.lower())
        try:
            if expand and isinstance(value, str):
                value = expand_environment(value, where(place))
            elif expand and isinstance(value, list | tuple):
                value = [expand_environment(v, where(place)) if isinstance(v, str) else v for v in value]
            if key.lower() in _UNSUPPORTED:
                raise ValueError("is not supported", _UNSUPPORTED[key.lower()])
            # Hadoop's settings, such as credentials, do not change how a file is parsed.
            if name is None and place == "engine_options" and (reader not in _TEXT or "." in key):
                passed[key] = _text(value)
                continue
            if name is None:
                known = [s for s, n in _SPELLINGS.items() if reader is None or reader in _OPTIONS[n][1]]
                problems.append(Problem(f"unknown option '{key}'", where(place), suggest(key, known)))
                continue
            convert, readers, _ = _OPTIONS[name]
            if reader and reader not in readers:
                raise ValueError(f"does not apply to {reader}", f"It is for {' and '.join(readers)}.")
            if not expand and re.search(r"\$\{|\{\{ *secrets/", json.dumps(value, default=str)):
                continue
            converted = convert(value)
            if isinstance(converted, tuple):
                converted = tuple(dict.fromkeys((*settled.get(name, ()), *converted)))
            elif settled.get(name, converted) != converted:
                raise ValueError(f"contradicts another spelling of '{name}'", "Keep one of them.")
            settled[name] = converted
        except ValueError as error:
            problems.append(Problem(f"option '{key}' {error.args[0]}", where(place), error.args[1]))
    if settled.get("thousands") == {True: ",", False: ".", None: ""}[settled.get("decimal_comma")]:
        problems.append(Problem("thousands and the decimal mark are the same character", where("thousands")))
    if (format or "").lower() == "tsv":
        settled.setdefault("delimiter", "\t")
    return {**settled, "engine_options": passed}, problems


def check_options(
    options: Mapping[str, Any], format: str | None, where: Callable[[str], FilePosition | None]
) -> list[Problem]:
    """What is wrong with a format and its options. `where` places an option's key, or "format"."""
    problems = _normalise(options, format, where, expand=False)[1]
    if format and format.lower() in UNSUPPORTED_FORMATS:
        hint = f"Convert it to one of {', '.join(FORMATS)}, or pass a DataFrame as the source."
        return [Problem(f"format '{format}' is not supported", where("format"), hint)]
    if format and format.lower() not in FORMATS:
        return [Problem(f"unknown format '{format}'", where("format"), suggest(format, FORMATS))]
    return problems


def read_options(
    options: Mapping[str, Any], format: str | None, where: FilePosition | None = None
) -> ReadOptions:
    """The options that a reader acts on, with `${ENV_VAR}` filled in."""
    settled, problems = _normalise(options, format, lambda key: where, expand=True)
    if problems:
        raise SpecError(problems)
    return ReadOptions(**{k: v for k, v in settled.items() if k in ReadOptions.__dataclass_fields__})


def value_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say how values are spelt. Those that `check_options` refuses are left out.

    >>> value_options({"nullValue": "NA", "decimal_comma": "true", "sep": ";"})
    {'null_values': ('NA',), 'decimal_comma': True}
    """

    def about_values(given: Any) -> dict[str, Any]:
        items = given.items() if isinstance(given, Mapping) else ()
        return {key: value for key, value in items if _NAMES.get(str(key).lower()) in VALUE_OPTIONS}

    wanted = {**about_values(options), "engine_options": about_values(options.get("engine_options"))}
    settled = _normalise(wanted, None, lambda key: None, expand=True)[0]
    return {name: settled[name] for name in VALUE_OPTIONS if name in settled}
