"""Read a contract's `model`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lakelogic_spark.errors import Problem
from lakelogic_spark.spec.contract import Field
from lakelogic_spark.spec.read_options import VALUE_OPTIONS
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.values import ValueFormat, date_format
from lakelogic_spark.sql.types import STRING, DataType, parse_type

_FIELD_OPTIONS = ("masking", "masking_format", *VALUE_OPTIONS)


def build_fields(items: SettingsList, file_values: ValueFormat, problems: list[Problem]) -> tuple[Field, ...]:
    fields: dict[str, Field] = {}
    for item in items:
        name, masking = item["name"], item.get("masking", "none")
        if earlier := fields.get(name.lower()):
            message = f"field '{name}' is listed twice; the first is on line {earlier.where.line}"
            problems.append(Problem(message, item.at("name"), "Remove one. Case does not tell names apart."))
        if masking in ("encrypt", "tokenize"):
            message = f"masking '{masking}' is not supported"
            problems.append(Problem(message, item.at("masking"), "Use hash, redact, partial or nullify."))
        if "masking_format" in item:
            _check_template(item, problems)
        fields[name.lower()] = Field(
            name,
            _type(item, problems),
            item.at("name"),
            value_format(item, item, file_values, problems),
            item.get("required", False),
            None if masking == "none" else masking,
            item.get("masking_format"),
            {key: item[key] for key in _FIELD_OPTIONS if item.get(key, "none") != "none"},
        )
    return tuple(fields.values())


def value_format(
    options: Mapping[str, Any], place: Settings, inherited: ValueFormat, problems: list[Problem]
) -> ValueFormat:
    """`inherited`, with what `options` says about values laid over it."""
    stated = {key: options[key] for key in VALUE_OPTIONS if key in options and key != "date_formats"}
    stated |= {key: tuple(value) for key, value in stated.items() if isinstance(value, list)}
    if "date_formats" in options:
        try:
            stated["date_formats"] = tuple(map(date_format, options["date_formats"]))
        except ValueError as error:
            problems.append(Problem(error.args[0], place.at("date_formats"), error.args[1]))
    if "decimal_comma" in stated and "thousands" not in stated and inherited.thousands in (",", "."):
        stated["thousands"] = None
    values = replace(inherited, **stated)
    if values.decimal_comma is not None and values.thousands == ("," if values.decimal_comma else "."):
        message = f"'{values.thousands}' is both the decimal mark and the thousands separator"
        problems.append(Problem(message, place.at("thousands"), "Change one."))
    return values


def _type(item: Settings, problems: list[Problem]) -> DataType:
    try:
        return parse_type(item["type"])
    except ValueError as error:
        problems.append(Problem(error.args[0], item.at("type"), error.args[1]))
        return STRING


def _check_template(item: Settings, problems: list[Problem]) -> None:
    where = item.at("masking_format")
    if item.get("masking") != "partial":
        message = "masking_format applies to 'masking: partial' only"
        problems.append(Problem(message, where, "Set that, or remove it."))
    for token in re.findall(r"\{(\w*)\}", item["masking_format"]):
        if not re.fullmatch("(first|last)[1-9]|domain", token):
            hint = "Use {first1} to {first9}, {last1} to {last9} or {domain}."
            problems.append(Problem(f"masking_format has no token '{{{token}}}'", where, hint))
