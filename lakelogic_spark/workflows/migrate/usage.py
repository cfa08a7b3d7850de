"""What a migration does with the columns of its sources. Names are in lower case unless a field's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lakelogic_spark.spec.migration import MappedField, Migration
from lakelogic_spark.sql.scanning import mentions

_EVERY_COLUMN = re.compile(r"(?i)(?:[(.,]|select|distinct)\s*\*")


def computed_with(migration: Migration, columns: Sequence[str]) -> set[str]:
    """Those of a source's `columns` that an expression, a conversion, a join or the filter may read."""
    names = {name.lower() for name in columns}
    if any(_EVERY_COLUMN.search(sql) for sql in migration.user_sql):
        return names
    listed = {r.column.lower() for field in migration.fields if not _is_bare(field) for r in field.sources}
    return names & listed.union(*map(mentions, migration.user_sql))


def copied(migration: Migration, alias: str, columns: Sequence[str]) -> dict[str, str]:
    """Those of a source's `columns` that become a field as they are, with that field's name."""
    if not migration.fields:
        return {name.lower(): name for name in columns}
    names = {name.lower() for name in columns}
    bare = [(field.sources[0], field.name) for field in reversed(migration.fields) if _is_bare(field)]
    return {
        r.column.lower(): name for r, name in bare if r.alias in (None, alias) and r.column.lower() in names
    }


def is_copy(migration: Migration, columns: Sequence[str]) -> bool:
    """Whether it only chooses and renames the `columns` of one source, and filters its rows."""
    fields = copied(migration, migration.first, columns)
    return not migration.joins and (not migration.fields or len(fields) == len(migration.fields))


def with_key(migration: Migration, key: Sequence[str]) -> Migration:
    """Compare by the source's own `key`, if the file states none and the target has it unchanged."""
    settings, fields = migration.validation, copied(migration, migration.first, key)
    ruled = {name.lower() for name in settings.rules}
    names = tuple(fields[name.lower()] for name in key if name.lower() in fields)
    if settings.key_columns or migration.joins or len(names) < len(key) or ruled & set(map(str.lower, names)):
        names = settings.key_columns
    return replace(migration, validation=replace(settings, key_columns=names, awaits_key=False))


def _is_bare(field: MappedField) -> bool:
    return field.expression.strip() in ("?", "?1") and not field.target_type and len(field.sources) == 1
