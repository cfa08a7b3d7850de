"""What a table's properties say of their values, as fields and rules."""

import re
from collections.abc import Iterator
from decimal import Decimal

from lakelogic_spark.spec.contract import Rule
from lakelogic_spark.spec.formats.odcs.document import our_keys
from lakelogic_spark.spec.formats.odcs.patterns import FORMATS, as_java
from lakelogic_spark.spec.formats.odcs.table import Property, SchemaObject
from lakelogic_spark.spec.formats.odcs.types import INTEGER_FORMAT, logical_type, physical_type
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.values import date_format, parse_bool
from lakelogic_spark.sql.types import DataType

_SIZES = {"minItems": "min", "maxItems": "max", "minProperties": "min", "maxProperties": "max"}
_ABOUT_VECTORS = ("elementType", "distanceMetric", "embeddingModel", "embeddingModelVersion", "normalized")


def read_constraints(table: SchemaObject, document: Settings) -> None:
    """Fill in the table's fields and rules, and `document` with its key and its partitions."""
    for column in table.properties:
        _field(table, column)
        for value in column.walk():
            _type_clauses(table, value)
            _constraints(table, value)
            for key in value.options:
                _option(table, value, key)
            table.clauses += table.reader.misplaced_in(value.settings, value.path)
            table.clauses += table.reader.misplaced_in(value.options, f"{value.path}.logicalTypeOptions")
    table.clauses += table.reader.misplaced_in(table.settings, table.path)
    _primary_key(table, document)
    _partitions(table, document)


def _field(table: SchemaObject, column: Property) -> None:
    """A column with no type is not cast, so it is no field."""
    own = our_keys(column.settings, table.reader)
    if column.type or own:
        table.fields[column.column] = field = Settings(column.settings.where)
        field.update({"name": column.column, **({"type": str(column.type)} if column.type else {})})
        field.value_places["type"] = column.settings.at("physicalType")
        for key in own:
            field.take(key, own)


def in_model(table: SchemaObject, value: Property, key: str, parent: Settings, name: str) -> bool:
    """Give a constraint to the column's field if it can have it, so that it is named as in our format."""
    field = None if value.within else table.fields.get(value.column)
    if field is not None and key not in field:
        field.take(key, parent, name)
        return True
    return False


def _type_clauses(table: SchemaObject, value: Property) -> None:
    settings = value.settings
    if key := next((key for key in ("physicalType", "logicalType") if settings.get(key)), None):
        text = settings[key]
        is_known = (
            physical_type(text) or text.lower() in ("number", "struct", "record", "map") or value.children
        )
        if value.type and (is_known or key == "logicalType"):
            is_uuid = text.lower() in ("uuid", "uniqueidentifier") and "format" not in value.options
            is_time = (
                "time" in (value.logical, text.lower())
                and value.type.kind == "string"
                and "format" not in value.options
            )
            forms = [name for name, holds in (("uuid", is_uuid), ("time", is_time)) if holds]
            rules = (
                value.rule(form, "regex_match", settings.at(key), pattern=FORMATS[form]) for form in forms
            )
            table.enforce(f"{value.path}.{key}", settings, key, *rules, *_within_type(value, key))
        else:
            instead = f"the logical type makes it {value.type}" if value.type else "it is not cast"
            table.skip(f"{value.path}.{key}", f"'{text}' is not a type that we know; {instead}")
    if value.type and not _holds_only(value.type, value):
        table.skip(f"{value.path}.logicalType", f"the physical type makes it {value.type}")


def _holds_only(kind: DataType, value: Property) -> bool:
    """Whether every value that is cast to `kind` is of the property's logical type."""
    return {
        "integer": kind.is_integer or (kind.is_numeric and not value.within),
        "number": kind.is_numeric,
        "boolean": kind.kind == "boolean",
        "date": kind.is_temporal,
        "timestamp": kind.is_temporal,
    }.get(value.logical, True)


def _within_type(value: Property, key: str) -> Iterator[Rule]:
    """What a type such as `enum('a','b') NOT NULL` says besides."""
    text, where = value.settings[key].strip(), value.settings.at(key)
    if re.search(r"(?i)\snot\s+null$", text) and not value.settings.get("required"):
        yield value.rule("required", "not_null", where)
    if re.match(r"(?i)enum\s*\(\s*'", text):
        listed = [member.replace("''", "'") for member in re.findall("'((?:[^']|'')*)'", text)]
        yield value.rule("enum", "accepted_values", where, values=(Settings.of({key: listed}, where), key))


def require(table: SchemaObject, value: Property, key: str) -> list[Rule]:
    field = None if value.within else table.fields.get(value.column)
    if (field and field.get("required")) or in_model(table, value, "required", value.settings, key):
        return []
    rule = value.rule("required", "not_null", value.settings.key_at(key))
    return [] if any(other.name == rule.name for other in table.row_rules) else [rule]


def _constraints(table: SchemaObject, value: Property) -> None:
    settings, path = value.settings, value.path
    if settings.get("required"):
        table.enforce(f"{path}.required", settings, "required", *require(table, value, "required"))
    if settings.get("unique") and value.is_single:
        table.dataset_rules.append(_unique([value], settings, "unique"))
        table.enforce(f"{path}.unique", settings, "unique")
    elif settings.get("unique"):
        table.skip(f"{path}.unique", "a row has several of these values; use uniqueItems")
    if settings.get("enum"):
        listed = settings["enum"]
        settings["enum"] = values = SettingsList(listed.where)
        for position, item in enumerate(listed):
            is_entry = isinstance(item, Settings) and "value" in table.reader.checked(item, "enum")
            if is_entry or not isinstance(item, Settings | SettingsList):
                values.add(*((item, "value") if is_entry else (listed, position)))
            else:
                values.add(Settings.of({"value": None}, listed.at(position)), "value")
        rule = value.rule(
            "accepted_values", "accepted_values", settings.key_at("enum"), values=(settings, "enum")
        )
        table.enforce(
            f"{path}.enum",
            settings,
            "enum",
            *([] if in_model(table, value, "accepted_values", settings, "enum") else [rule]),
        )
    for key in ("primaryKey", "partitioned") if value.within else ():
        if settings.get(key):
            table.skip(f"{path}.{key}", "it applies only to a column")


def _unique(values: list[Property], settings: Settings, key: str) -> Rule:
    columns, where = tuple(value.label for value in values), settings.key_at(key)
    name = f"{'_'.join(columns)}_unique"
    return Rule(name, name, "unique", Settings(where), columns, "uniqueness", where)


def _option(table: SchemaObject, value: Property, key: str) -> None:
    found, path = _option_rules(table, value, key), f"{value.path}.logicalTypeOptions.{key}"
    if isinstance(found, str):
        table.skip(path, found)
    elif found is not None:
        table.enforce(path, value.options, key, *found)


def _option_rules(table: SchemaObject, value: Property, key: str) -> list[Rule] | str | None:
    """Its rules, or why it has none; None if it asks for nothing."""
    options, kind = value.options, value.type.kind if value.type else ""
    where, stated = options.key_at(key), (options, key)
    is_list, is_object = kind in ("array", ""), kind in ("struct", "map", "string", "variant", "")
    if key.lower().endswith(("minimum", "maximum")):
        return _bound(table, value, key)
    if key == "format":
        return _format(table, value)
    if key == "maxLength":
        is_there = in_model(table, value, "max_length", options, key)
        return [] if is_there else [value.rule("max_length", "max_length", where, max_length=stated)]
    if key == "minLength":
        return [value.rule("min_length", "min_length", where, min_length=stated)]
    if key == "pattern":
        if options[key].startswith(("*", "+", "?")):
            message = "the pattern is not a regular expression: it starts with nothing to repeat"
            table.reader.error(message, options.at(key), "For any text, write .* and not *.")
        return [value.rule("pattern", "regex_match", options.at(key), pattern=as_java(options[key]))]
    if key == "multipleOf":
        is_number = not value.type or value.type.is_numeric or kind == "string"
        return (
            [value.rule("multiple_of", "multiple_of", where, of=stated)]
            if is_number
            else f"it is {value.type}"
        )
    if key in _SIZES or key in ("dimensions", "uniqueItems"):
        if not (is_object if "Properties" in key else is_list):
            return f"it is {value.type}"
        if key == "uniqueItems":
            return [value.rule("unique_items", "unique_items", where)] if options[key] else None
        bounds = dict.fromkeys([_SIZES[key]] if key in _SIZES else ["min", "max"], stated)
        name = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)
        return [value.rule(name, "key_count" if "Properties" in key else "item_count", where, **bounds)]
    if key == "required":
        members = (
            Property(value.settings, options, value.column, (*value.within, name), "")
            for name in options[key]
        )
        rules = (member.rule("required", "not_null", where) for member in members)
        known = {f"{child.label}_required" for child in value.children if child.settings.get("required")}
        return [rule for rule in rules if rule.name not in known] if is_object else f"it is {value.type}"
    if key == "defaultTimezone" and value.has_local_zone:
        return "times are kept as they are written, as timestamp_ntz"
    if key in ("timezone", "defaultTimezone"):
        return [] if kind == "timestamp_ntz" else "a time with no offset is read in the session's zone"
    return "it only describes the vector" if key in _ABOUT_VECTORS else None


def _bound(table: SchemaObject, value: Property, key: str) -> list[Rule] | str | None:
    """In 3.0 an exclusive bound is a switch beside the plain one."""
    options, side = value.options, key.lower()[-7:-4]
    plain, exclusive = f"{side}imum", f"exclusive{side.title()}imum"
    is_switched = parse_bool(options.get(exclusive))
    if key == exclusive and is_switched is not None:
        return None if not is_switched else [] if plain in options else f"there is no {plain} beside it"
    if isinstance(options[key], str) and re.fullmatch(r"[-+]?\d{1,40}(\.\d{1,40})?", options[key]):
        options.spellings[key], options[key] = options[key], Decimal(options[key])
    if value.type and (value.type.is_nested or value.type.kind in ("boolean", "binary")):
        return f"it is {value.type}"
    if value.type and value.type.is_temporal and not re.match(r"\d{4}-\d\d-\d\d", str(options[key])):
        return "its value is not a date in ISO 8601"
    is_iso_day = value.logical == "date" and options.get("format", "date") in ("date", "yyyy-MM-dd")
    if value.logical in ("date", "timestamp") and value.type and not value.type.is_temporal:
        is_number = isinstance(options[key], int | Decimal) and value.type.is_numeric
        if not (is_number or (is_iso_day and value.type.kind == "string")):
            return f"it is stored as {value.type}, which does not sort as this bound does"
    if value.logical == "time" and not re.fullmatch(r"HH:mm:ss(\.S+)?", options.get("format", "HH:mm:ss")):
        return "times in this format have no order as text"
    is_inclusive = key == plain and not is_switched
    if is_inclusive and in_model(table, value, side, options, key):
        return []
    name = side if is_inclusive else f"exclusive_{side}"
    return [value.rule(name, "range", options.key_at(key), inclusive=is_inclusive, **{side: (options, key)})]


def _format(table: SchemaObject, value: Property) -> list[Rule] | str:
    form, where, kind = value.options["format"], value.options.at("format"), value.type
    if sized := INTEGER_FORMAT.fullmatch(form):
        if sized[1] == "i" and kind == logical_type("integer", form):
            return []
        size = 2 ** (int(sized[2]) - (sized[1] == "i"))
        bounds = {"min": 0 if sized[1] == "u" else -size, "max": size - 1}
        return [
            value.rule(form, "range", where, **{side: n for side, n in bounds.items() if abs(n) < 10**38})
        ]
    if form in ("f32", "f64"):
        return [] if kind == logical_type("number", form) else f"the physical type makes it {kind}"
    if kind and kind.is_temporal:
        if form.lower() in ("date", "date-time", "datetime", "iso8601", "iso-8601", "rfc3339"):
            return []
        try:
            date_format(form)
        except ValueError as error:
            return f"{error.args[0]}; ISO 8601 is read"
        is_there = in_model(table, value, "date_formats", value.options, "format")
        return [] if is_there else "inside a nested value, only ISO 8601 is read"
    if value.logical == "time" and re.fullmatch(r"HH:mm(:ss(\.S+)?)?(Z|X+)?", form):
        form = "time"
    if form.lower() in FORMATS and not (kind and kind.is_nested):
        return [value.rule(form.lower(), "regex_match", where, pattern=FORMATS[form.lower()])]
    return f"we have no check for the format '{form}' of {kind or 'a value with no type'}"


def _marked(table: SchemaObject, key: str, position: str) -> list[Property]:
    """Those without a position come last, as they are listed."""
    marked = [column for column in table.properties if column.settings.get(key)]
    return sorted(
        marked,
        key=lambda column: n if (n := column.settings.get(position, -1)) >= 0 else len(table.properties) + 1,
    )


def _primary_key(table: SchemaObject, document: Settings) -> None:
    key, own = _marked(table, "primaryKey", "primaryKeyPosition"), table.own
    for column in key:
        if "primary_key" in own:
            table.skip(f"{column.path}.primaryKey", "our own primary_key takes its place")
        else:
            table.enforce(
                f"{column.path}.primaryKey",
                column.settings,
                "primaryKey",
                *require(table, column, "primaryKey"),
            )
    if key and "primary_key" not in own:  # Which implies the rule that it is unique.
        document.take(
            "primary_key",
            Settings.of({"key": [c.column for c in key]}, key[0].settings.key_at("primaryKey")),
            "key",
        )


def _partitions(table: SchemaObject, document: Settings) -> None:
    columns = _marked(table, "partitioned", "partitionKeyPosition")
    is_own = bool({"partition_by", "cluster_by"} & set(table.own.section("materialization")))
    obstacle = "our own materialization takes its place" if is_own else ""
    if len(columns) == len(table.properties) or any(c.type and c.type.is_nested for c in columns):
        obstacle = obstacle or "Delta cannot partition by every column, or by a nested one"
    for column in columns:
        path = f"{column.path}.partitioned"
        table.skip(path, obstacle) if obstacle else table.enforce(path, column.settings, "partitioned")
    if columns and not obstacle:
        where = columns[0].settings.key_at("partitioned")
        document["materialization"] = Settings.of({"partition_by": [c.column for c in columns]}, where)
