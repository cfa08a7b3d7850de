"""Choose the tables of a database, and give each its own migration and its own target."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from lakelogic_spark.databases.catalog import TABLE, CatalogEntry
from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration, TableChoice
from lakelogic_spark.sql.quoting import identifier, name_parts

_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Places:
    """The schemas or folders that a caller gave for all targets, quarantines and differences."""

    target: Location | None = None
    quarantine: Location | None = None
    differences: Location | None = None


@dataclass(frozen=True)
class ChosenTable:
    entry: CatalogEntry
    migration: Migration
    target: Location
    quarantine: Location
    differences: Location | None


def named_schemas(choice: TableChoice) -> list[str]:
    schemas = (pattern.partition(".")[0] for pattern in choice.include if "." in pattern)
    return [schema for schema in dict.fromkeys(schemas) if not _WILDCARD.search(schema)]


def choose(choice: TableChoice, entries: Sequence[CatalogEntry]) -> tuple[list[CatalogEntry], dict[str, str]]:
    """Return the tables to migrate, and why each other entry is left out. A view is taken only by name."""
    entries, problems = sorted(entries, key=str), []
    included = set() if choice.include else {entry for entry in entries if entry.kind == TABLE}
    excluded: dict[CatalogEntry, str] = {}
    for pattern, where in choice.include.items():
        found = _named(pattern, entries) or [e for e in _matching(pattern, entries) if e.kind == TABLE]
        problems += [] if found else [_unmatched(pattern, where, entries)]
        included.update(found)
    for pattern, where in choice.exclude.items():
        found = _named(pattern, entries) or _matching(pattern, entries)
        problems += [] if found else [_unmatched(pattern, where, entries)]
        excluded |= dict.fromkeys(found, f"excluded by '{pattern}'")
    chosen = [entry for entry in entries if entry in included and entry not in excluded]
    if problems or not chosen:
        hint = "Check the url's database, the user's rights, and tables.exclude."
        raise SpecError(problems or [Problem("there is no table to migrate", choice.connection.where, hint)])
    left = sorted(set(entries) - set(chosen), key=str)
    return chosen, {str(e): e.kind if e.kind != TABLE else excluded.get(e, "not included") for e in left}


def place(whole: Migration, entries: Sequence[CatalogEntry], places: Places) -> list[ChosenTable]:
    """Raises if settings fit no table, or two tables would be written to one place."""
    assert whole.tables
    choice, stated, problems = whole.tables, {}, []
    for name, migration in choice.settings.items():
        found = _named(name, entries)
        if not found:
            hint = suggest(name, map(str, entries))
            problems.append(
                Problem(f"'{name}' has settings, and is not among the chosen tables", migration.where, hint)
            )
        elif found[1:] or found[0] in stated:
            message = f"the settings of '{name}' could be those of {' or '.join(map(str, found))}"
            problems.append(Problem(message, migration.where, "Name each table once, with its schema."))
        else:
            stated[found[0]] = migration
    if problems:
        raise SpecError(problems)
    tables = [_placed(whole, entry, stated.get(entry), places) for entry in entries]
    if problems := list(_collisions(tables, whole.where)):
        raise SpecError(problems)
    return tables


def _named(name: str, entries: Iterable[CatalogEntry]) -> list[CatalogEntry]:
    """Case tells two tables apart only if both exist."""
    alike = [entry for entry in entries if name.lower() in (str(entry).lower(), entry.name.lower())]
    return [entry for entry in alike if name in (str(entry), entry.name)] or alike


def _matching(pattern: str, entries: Iterable[CatalogEntry]) -> list[CatalogEntry]:
    return [
        e for e in entries if fnmatchcase((str(e) if "." in pattern else e.name).lower(), pattern.lower())
    ]


def _unmatched(pattern: str, where: FilePosition, entries: Sequence[CatalogEntry]) -> Problem:
    known = [f"{entry.schema}.*" if pattern.endswith(".*") else str(entry) for entry in entries]
    return Problem(f"'{pattern}' matches no table", where, suggest(pattern, dict.fromkeys(known)))


def _placed(whole: Migration, entry: CatalogEntry, stated: Migration | None, places: Places) -> ChosenTable:
    assert whole.tables
    migration = stated or whole.tables.default
    (source,) = migration.sources
    table = ".".join(part if part.isidentifier() else identifier(part) for part in (entry.schema, entry.name))
    source = replace(source, spec=replace(source.spec, table=table))
    source = source if stated else replace(source, name=entry.name, alias=entry.name)
    migration = replace(migration, name=f"{whole.name}/{entry}", sources=(source,), first=source.alias)

    own = migration.target.location if migration.target else None
    name = (
        entry.name if not own else name_parts(own.name)[-1] if own.is_table else own.path.rpartition("/")[2]
    )
    home = places.target or (None if own else whole.tables.target_schema)
    if not (target := _inside(home, name) if home else own):
        raise SpecError("the migration has no target", whole.where, "Add target_schema, or pass --target.")
    quarantine = (
        _inside(places.quarantine, f"{name}_quarantine") if places.quarantine else migration.quarantine
    )
    differences = _inside(places.differences, f"{name}_differences") if places.differences else None
    return ChosenTable(entry, migration, target, quarantine or target.with_suffix("_quarantine"), differences)


def _inside(home: Location, name: str) -> Location:
    """A character that the place does not allow in a name becomes an underscore.

    >>> [str(_inside(Location(home), "../Order Lines")) for home in ("lake/", "table:shop")]
    ['lake/___Order Lines', 'table:shop.___Order_Lines']
    """
    if home.is_table:
        return replace(home, text=f"{home.text}.{re.sub('[^A-Za-z0-9_]', '_', name)}")
    safe = re.sub(r"[^\w -]|^ | $", "_", name)
    return replace(home, text=f"{home.text.rstrip('/')}/{safe}")


def _collisions(tables: Sequence[ChosenTable], where: FilePosition) -> Iterator[Problem]:
    """Case is ignored, as catalogs and some file systems do."""
    owners: dict[str, ChosenTable] = {}
    for table in tables:
        for location in filter(None, (table.target, table.quarantine, table.differences)):
            owner = owners.setdefault(location.resolved().identity.lower(), table)
            if owner is not table:
                hint = f"Exclude one, or give it a target_table under tables.settings.{table.entry}."
                yield Problem(
                    f"{owner.entry} and {table.entry} would both be written to {location}", where, hint
                )
                break
