"""Read `tables`: a migration of a whole database, as one single-table migration for each."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from lakelogic_spark.errors import FilePosition, Problem
from lakelogic_spark.spec.formats.migration_sources import read_connection
from lakelogic_spark.spec.location import table_or_path
from lakelogic_spark.spec.migration import DEFAULT_CONNECTIONS, Migration, TableChoice
from lakelogic_spark.spec.settings import Settings, SettingsList

_SHARED = ("version", "connection", "validation", "stand_ins", "allow_empty", "allow_row_security", "sync")
_OF_ONE_TABLE = ("fields", "filter", "target_table", "quarantine_table")


def misplaced_keys(document: Settings) -> Iterator[Problem]:
    """A file has `sources` or `tables`, and some keys go with only one of them."""
    if "tables" not in document:
        if "sources" not in document:
            yield Problem(
                "the migration needs 'sources'", document.where, "Add it; or 'tables', for a whole database."
            )
        elif "target_schema" in document:
            yield Problem(
                "target_schema needs 'tables'", document.key_at("target_schema"), "Use target_table."
            )
        return
    if "connection" not in document:
        yield Problem("tables needs a connection", document.key_at("tables"), "Add one, with its url.")
    for key in (key for key in ("sources", "joins", "target") if key in document):
        yield Problem(
            f"'{key}' cannot be used with 'tables'", document.key_at(key), "Put it in a file of its own."
        )
    of_columns = ((document.section("validation"), "key_columns"), (document.section("validation"), "rules"))
    partition = (document.section("connection"), "partition_column")
    for parent, key in [*((document, key) for key in _OF_ONE_TABLE), *of_columns, partition]:
        if key in parent:
            hint = "Move it under tables.settings.SCHEMA.TABLE"
            hint += "; target_schema says where all tables go." if key == "target_table" else "."
            yield Problem(f"'{key}' is about one table", parent.key_at(key), hint)


def read_tables(
    document: Settings, read: Callable[[Settings], Migration], problems: list[Problem]
) -> Migration:
    """`read` reads the document of a single table."""
    tables = document.section("tables")
    settings = tables.section("settings")
    default = read(_single(document, "table", Settings(tables.where)))

    def patterns(key: str) -> dict[str, FilePosition]:
        return {text: tables.entries(key).at(n) for n, text in enumerate(tables.entries(key))}

    choice = TableChoice(
        read_connection(document.section("connection"), Settings(document.where), problems),
        patterns("include"),
        patterns("exclude"),
        {
            name: replace(read(_single(document, name, settings.section(name))), where=settings.key_at(name))
            for name in settings
        },
        default,
        tables.get("connections", DEFAULT_CONNECTIONS + 1),  # One holds the snapshot.
        table_or_path(document, "target_schema"),
    )
    return replace(default, sources=(), tables=choice)


def _single(document: Settings, table: str, own: Settings) -> Settings:
    """The table's `own` settings, laid over the file's."""
    single = Settings(document.where)
    source = Settings.of({"name": table.partition(".")[2] or table, "table": table}, own.where)
    for key in (key for key in _SHARED if key in document):
        single.take(key, document)
    for key in own:
        if key in ("types", "connection"):
            source.take(key, own)
        elif isinstance(single.get(key), Settings):
            single[key] = merged = Settings(own.at(key))
            for part in (document[key], own[key]):
                for name in part:
                    merged.take(name, part)
        else:
            single.take(key, own)
    single["sources"] = SettingsList(own.where)
    single["sources"].append(source)
    return single
