"""The clauses that name a property by its table: foreign keys, and service levels."""

import re
from collections.abc import Mapping
from dataclasses import replace

from lakelogic_spark.errors import suggest
from lakelogic_spark.reports.model import Clause
from lakelogic_spark.spec.contract import Rule
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.formats.lakelogic.periods import seconds_in
from lakelogic_spark.spec.formats.odcs.document import Reader
from lakelogic_spark.spec.formats.odcs.table import Property, SchemaObject, table_named
from lakelogic_spark.spec.operations import Freshness
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import find

_ISO_PERIOD = re.compile(r"(?i)P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?")


def _split(reference: str) -> list[str]:
    """A table and a path of properties, from either notation.

    >>> _split("orders.id"), _split("/schema/orders_obj/properties/id_prop")
    (['orders', 'id'], ['orders_obj', 'id_prop'])
    """
    text = reference.strip().lstrip("#/")
    return text.split("/")[1::2] if text.startswith("schema/") else text.split(".")


def _own(table: SchemaObject, reference: str) -> Property | None:
    names = _split(reference)
    return (table.find(names[1:]) if table_named(names[0], {"": table}) else None) or table.find(names)


def read_relationships(table: SchemaObject, tables: Mapping[str, SchemaObject]) -> None:
    values = (value for column in table.properties for value in column.walk())
    for value, owner, path in [
        *((v, v.settings, v.path) for v in values),
        (None, table.settings, table.path),
    ]:
        for position, item in enumerate(table.reader.items(owner, "relationships", "relationship")):
            found = _foreign_key(table, value, item, tables)
            if isinstance(found, str):
                table.skip(f"{path}.relationships[{position}]", found)
            else:
                table.enforce(f"{path}.relationships[{position}]", item, "to", found)


def _foreign_key(
    table: SchemaObject, value: Property | None, item: Settings, tables: Mapping[str, SchemaObject]
) -> Rule | str:
    """The rule, or why there is none."""

    def unknown(key: str, message: str, name: str, owner: SchemaObject) -> str:
        hint = suggest(name, [column.column for column in owner.properties])
        table.reader.problems.append(
            schema.Notice(f"{message}, so this key is not enforced", item.at(key), hint)
        )
        return message

    if item.get("type", "foreignKey").lower() != "foreignkey":
        return f"its type is '{item['type']}', and not foreignKey"
    ours = [_own(table, text) for text in item.entries("from")] or [value]
    if None in ours:
        if not item.get("from"):
            return "it has no 'from'"
        name = item["from"][ours.index(None)]
        return unknown("from", f"'{table.name}' has no property '{name}'", _split(name)[-1], table)
    if len(ours) != len(item["to"]):
        table.reader.error("'from' and 'to' differ in length", item.at("to"), "Give one property for each.")
        return "its sides differ"
    if not all(one and one.is_single for one in ours):
        return "a row has several of these values"
    columns, targets = (
        tuple(one.label for one in ours if one),
        [_split(text.rpartition("#")[2]) for text in item["to"]],
    )
    is_outside = any(re.search(r"\.ya?ml#", text) for text in item["to"])
    # A table may be named with its schema.
    targets = [names if table_named(names[0], tables) else names[-2:] for names in targets]
    name = targets[0][0]
    if any(len(target) < 2 or target[0] != name for target in targets):
        return "'to' does not name the properties of one table"
    other, keys = None if is_outside else table_named(name, tables), [target[-1] for target in targets]
    links = [str(link.get("name")) for link in table.own.entries("links") if isinstance(link, Settings)]
    if other:
        theirs = [other.find(target[1:]) for target in targets]
        if missing := next(
            (key for key, found in zip(keys, theirs, strict=True) if not found or found.within), None
        ):
            return unknown("to", f"'{other.name}' has no column '{missing}'", missing, other)
        name, keys = other.name, [found.column for found in theirs if found]
    elif not find(name, links):
        return f"'{name}' is a table outside this file; give it under our own 'links'"
    check, where = f"{'_'.join(columns)}_foreign_key", item.key_at("to")
    settings = Settings.of({"reference": name, "keys": keys}, where)
    rule = Rule(
        check, check, "referential_integrity", settings, columns, "consistency", where, allow_null=True
    )
    if other is table:
        return _within_batch(table, rule, keys)
    if other:
        table.links.setdefault(name, (other, where))
    return rule


def _within_batch(table: SchemaObject, rule: Rule, keys: list[str]) -> Rule | str:
    if (
        table.own.section("source").get("load_mode", "full") != "full"
        or table.own.section("source").get("type") == "stream"
    ):
        return "it refers to its own table, of which an increment holds only a part"
    ours, theirs = (", ".join(map(identifier, names)) for names in (rule.columns, keys))
    absent = " OR ".join(f"{identifier(name)} IS NULL" for name in rule.columns)
    sql = f"{absent} OR ({ours}) IN (SELECT {theirs} FROM source)"
    return replace(rule, kind="sql", settings=Settings.of({"sql": sql}, rule.where), allow_null=False)


def read_service_levels(
    document: Settings, tables: Mapping[str, SchemaObject], reader: Reader
) -> list[Clause]:
    """Give each table its levels. Return the clauses that belong to none."""
    unused = []
    for position, item in enumerate(reader.items(document, "slaProperties", "sla")):
        path = f"slaProperties[{position}]"
        if item["property"].lower() not in ("latency", "freshness", "ly"):
            unused.append(Clause(path, False, f"a load cannot judge '{item['property']}'"))
            continue
        seconds, elements = _seconds(item), item.get("element") or document.get("slaDefaultElement", "")
        if not (seconds and elements):
            unused.append(
                Clause(
                    path,
                    False,
                    "it names no element" if seconds else "its value and unit are no span of time",
                )
            )
        for element in elements.split(",") if seconds and elements else ():
            owners = [
                (table, found)
                for table in tables.values()
                if (found := _own(table, element)) and found.is_single
            ]
            if not owners:
                unused.append(Clause(path, False, f"no table has the property '{element.strip()}'"))
            for table, found in owners:
                if found.type and not (found.type.is_temporal or found.type.kind == "string"):
                    table.skip(path, f"'{found.label}' is {found.type}, not a date or a timestamp")
                    continue
                name = f"freshness_{len(table.freshness) + 1}" if table.freshness else "freshness"
                table.freshness.append(Freshness(name, (found.label,), (seconds or 0) / 3600, item.where))
                table.enforce(path, item, "property")
    return unused


def _seconds(item: Settings) -> float | None:
    value, unit = str(item.get("value", "")), str(item.get("unit", "")).lower()
    if period := _ISO_PERIOD.fullmatch(value):
        return sum(
            int(n or 0) * size
            for n, size in zip(period.groups(), (604_800, 86_400, 3600, 60, 1), strict=True)
        )
    if unit in ("y", "yr", "year", "years"):
        return 365 * (seconds_in(f"{value}d") or 0)
    return seconds_in(f"{value}{unit}")
