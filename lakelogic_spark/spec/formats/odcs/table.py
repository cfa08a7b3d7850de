"""One entry of `schema` while it is read: its properties, and the rules and clauses found so far."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.reports.model import Clause
from lakelogic_spark.spec.contract import Each, Rule
from lakelogic_spark.spec.formats.odcs.document import Reader
from lakelogic_spark.spec.formats.odcs.servers import ServerKinds
from lakelogic_spark.spec.formats.odcs.types import logical_type, physical_type
from lakelogic_spark.spec.operations import Freshness
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.types import STRING, TIMESTAMP_NTZ, DataType, array_of, find

_UTC = ("utc", "etc/utc", "z", "gmt", "etc/gmt")
_VOID = DataType("void")


@dataclass
class Property:
    """A column, or a value `within` one. `path` names it in clauses, and `label` in the names of rules."""

    settings: Settings
    options: Settings
    column: str
    within: tuple[str | Each, ...]
    path: str
    type: DataType | None = None
    children: list[Property] = field(default_factory=list)

    @property
    def label(self) -> str:
        return ".".join(
            [self.column, *(step.value if isinstance(step, Each) else step for step in self.within)]
        )

    @property
    def logical(self) -> str:
        return str(self.settings.get("logicalType", "")).lower()

    @property
    def is_single(self) -> bool:
        """Whether a row has one such value, so that `label` is a path to it."""
        return not any(isinstance(step, Each) for step in self.within)

    @property
    def has_local_zone(self) -> bool:
        """Whether times that say no offset are meant in a zone other than UTC."""
        has_offset = self.options.get("timezone") or set("XZxzV") & set(self.options.get("format", ""))
        return self.options.get("defaultTimezone", "utc").lower() not in _UTC and not has_offset

    def walk(self) -> Iterator[Property]:
        yield self
        for child in self.children:
            yield from child.walk()

    def rule(self, name: str, kind: str, where: FilePosition, **settings: Any) -> Rule:
        """A rule about this value, which NULL passes. A setting may be `(parent, key)`, to keep its place."""
        own = Settings(where)
        for key, value in settings.items():
            own.take(key, *value) if isinstance(value, tuple) else own.update({key: value})
        name, category = f"{self.label}_{name}", "completeness" if kind == "not_null" else "validity"
        rule = Rule(name, name, kind, own, (self.column,), category, where, within=self.within)
        return replace(rule, allow_null=kind != "not_null")


@dataclass
class SchemaObject:
    """`own` are our keys for it, and `fields` its model in our format, by column."""

    reader: Reader
    settings: Settings
    own: Settings
    servers: ServerKinds
    properties: list[Property] = field(default_factory=list)
    fields: dict[str, Settings] = field(default_factory=dict)
    row_rules: list[Rule] = field(default_factory=list)
    dataset_rules: list[Rule] = field(default_factory=list)
    freshness: list[Freshness] = field(default_factory=list)
    links: dict[str, tuple[SchemaObject, FilePosition]] = field(default_factory=dict)
    clauses: list[Clause] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    """The names by which its own queries read it."""

    @property
    def name(self) -> str:
        return str(self.settings["name"])

    @property
    def physical_name(self) -> str:
        return str(self.settings.get("physicalName") or self.name)

    @property
    def path(self) -> str:
        return f"schema.{self.name}"

    def enforce(self, path: str, parent: Any, key: str | int, *rules: Rule) -> None:
        self.reader.require_set(parent, key)
        self.row_rules += rules
        self.clauses.append(Clause(path, True))

    def skip(self, path: str, reason: str) -> None:
        self.clauses.append(Clause(path, False, reason))

    def read_properties(self) -> None:
        for item in self.reader.items(self.settings, "properties", "property"):
            if name := self._name(item):
                path = f"{self.path}.properties.{item.get('name', name)}"
                if str(item.get("semanticType")).lower() == "measure":
                    self.skip(path, "a measure is computed, and is no column")
                elif earlier := find(name, [other.column for other in self.properties]):
                    self.reader.error(f"property '{earlier}' is listed twice", item.where, "Remove one.")
                else:
                    self.properties.append(self._property(item, name, (), path, None))

    def _name(self, item: Settings) -> str | None:
        if not (key := next((key for key in ("physicalName", "name") if item.get(key)), None)):
            self.reader.error("a property needs 'name'", item.where, "Add it.")
            return None
        self.reader.require_set(item, key)
        return str(item[key])

    def _property(
        self, item: Settings, column: str, within: tuple[str | Each, ...], path: str, given: DataType | None
    ) -> Property:
        """`given` is what the physical type of its parent says of it."""
        found = Property(
            item, self.reader.checked(item.section("logicalTypeOptions"), "options"), column, within, path
        )
        physical = physical_type(item.get("physicalType", ""), self.servers.types)
        logical = logical_type(found.logical, found.options.get("format", ""))
        if physical and logical and (physical.kind, logical.kind) == ("date", "timestamp"):
            physical = logical  # A date would lose the time of day.
        if physical and physical.is_numeric and found.logical == "boolean":  # Such as MySQL's tinyint(1).
            physical = logical
        kind = physical or (given if given != _VOID else None) or logical
        if logical and logical.is_nested and not (kind and kind.is_nested):  # Such as an array kept as JSON.
            kind = logical
        parts = dict(kind.children) if kind else {}

        def child(settings: Settings, step: str | Each, name: str, key: str) -> DataType:
            inner = self._property(
                settings, column, (*within, step), f"{path}.{name}", parts.get(find(key, parts) or "")
            )
            found.children.append(inner)
            inner.type = inner.type or STRING
            return inner.type

        if "items" in item:
            kind = array_of(
                child(self.reader.checked(item["items"], "property"), Each.ELEMENT, "items", "element")
            )
        elif "map" in item:
            sides = self.reader.checked(item["map"], "map")
            types = (
                (
                    side.value,
                    child(
                        self.reader.checked(sides.section(side.value), "property"),
                        side,
                        f"map.{side.value}",
                        side.value,
                    ),
                )
                for side in (Each.KEY, Each.VALUE)
            )
            kind = DataType("map", children=tuple(types))
        elif item.get("properties") and kind and kind.kind == "array":  # They can only be the elements'.
            elements = Settings(item.key_at("properties"))
            elements.take("properties", item)
            kind = array_of(child(elements, Each.ELEMENT, "items", "element"))
        elif item.get("properties"):
            members = parts if kind and kind.kind == "struct" else {}
            for member in self.reader.items(item, "properties", "property"):
                if name := self._name(member):
                    members[find(name, members) or name] = child(member, name, f"properties.{name}", name)
            kind = DataType("struct", children=tuple(members.items())) if members else kind
        if (
            kind
            and kind.kind == "timestamp"
            and (found.has_local_zone or found.options.get("timezone") is False)
        ):
            kind = kind if physical and not found.has_local_zone else TIMESTAMP_NTZ
        found.type = kind.replacing("void", STRING) if kind else None
        return found

    def find(self, names: list[str]) -> Property | None:
        """The property at a path of names, physical names or ids."""
        level, found = self.properties, None
        for name in names:
            spellings = (
                (p, str(p.settings.get(key, ""))) for key in ("name", "physicalName", "id") for p in level
            )
            if not (
                found := next((p for p, spelling in spellings if spelling.lower() == name.lower()), None)
            ):
                return None
            level = found.children
        return found


def table_named(name: str, tables: Mapping[str, SchemaObject]) -> SchemaObject | None:
    spellings = (
        (t, str(t.settings.get(key, ""))) for key in ("name", "physicalName", "id") for t in tables.values()
    )
    return next((table for table, spelling in spellings if spelling.lower() == name.lower()), None)
