"""A migration as one frozen definition."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from lakelogic_spark.errors import FilePosition, Problem, suggest
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.operations import Notification
from lakelogic_spark.spec.source import Connection, SourceSpec
from lakelogic_spark.spec.validation import Validation
from lakelogic_spark.sql.types import DataType, find


@dataclass(frozen=True)
class NamedSource:
    """One source, with the name and the alias by which the file refers to it."""

    name: str
    alias: str
    spec: SourceSpec
    where: FilePosition


@dataclass(frozen=True)
class Join:
    """Joins the source with this `alias` to all that came before."""

    alias: str
    kind: str
    on: str
    where: FilePosition


@dataclass(frozen=True)
class Reference:
    """A source column. Without `alias`, it is the only column of that name."""

    alias: str | None
    column: str
    where: FilePosition


@dataclass(frozen=True)
class MappedField:
    """One column of the target: an expression in which `?` stands for one of `sources`."""

    name: str
    sources: tuple[Reference, ...]
    expression: str
    target_type: DataType | None
    where: FilePosition


DEFAULT_CONNECTIONS = 8
DEFAULT_DELETE_RATIO = 0.2


@dataclass(frozen=True)
class TableChoice:
    """Which tables of a database to migrate. Each pattern has its place in the file.

    A table's migration is its entry of `settings`, or else `default`, once that is given the table's name.
    """

    connection: Connection
    include: Mapping[str, FilePosition]
    exclude: Mapping[str, FilePosition]
    settings: Mapping[str, Migration]
    default: Migration
    connections: int
    target_schema: Location | None


@dataclass(frozen=True)
class Migration:
    """What `load_migration` returns. Only `name`, `version` and `warnings` are public.

    `first` is the alias of the source that the joins start from. A whole database has `tables`, and no
    `sources`. `sha256` is that of the file.
    """

    name: str
    version: str | None
    warnings: tuple[Problem, ...]
    where: FilePosition = field(repr=False)
    sources: tuple[NamedSource, ...] = field(repr=False)
    first: str = field(repr=False)
    joins: tuple[Join, ...] = field(repr=False)
    fields: tuple[MappedField, ...] = field(repr=False)
    filter: str | None = field(repr=False)
    filter_at: FilePosition = field(repr=False)
    target: SourceSpec = field(repr=False)
    quarantine: Location | None = field(repr=False)
    validation: Validation = field(repr=False)
    allow_empty: bool = field(default=False, repr=False)
    max_delete_ratio: float = field(default=DEFAULT_DELETE_RATIO, repr=False)
    sha256: str = field(default="", repr=False)
    notifications: tuple[Notification, ...] = field(default=(), repr=False)
    tables: TableChoice | None = field(default=None, repr=False)

    @property
    def user_sql(self) -> list[str]:
        """The SQL of its fields, joins and filter."""
        written = [*(item.expression for item in self.fields), *(join.on for join in self.joins)]
        return [*written, self.filter] if self.filter else written


def source_named(name: str, sources: tuple[NamedSource, ...]) -> NamedSource | None:
    """By alias or by name, ignoring case."""
    return next((source for source in sources if find(name, (source.alias, source.name))), None)


def unknown_source(name: str, sources: tuple[NamedSource, ...], where: FilePosition | None) -> Problem:
    known = dict.fromkeys(word for source in sources for word in (source.alias, source.name))
    return Problem(f"no source has the name or alias '{name}'", where, suggest(name, known))
