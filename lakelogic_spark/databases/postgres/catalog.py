"""Queries of PostgreSQL's catalog."""

import json
from collections import defaultdict
from collections.abc import Sequence

from lakelogic_spark.databases.catalog import TABLE, Ask, CatalogColumn, CatalogEntry, CatalogTable

_KINDS = {"r": TABLE, "p": TABLE, "v": "a view", "m": "a materialized view", "f": "a foreign table"}
_BYTES_PER_ROW = 100

_ENTRIES = """
SELECT n.nspname::text, c.relname::text AS name, c.relkind::text AS kind, c.relispartition
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
"""

# A table that inherits another is a member of it, as a partition is. Policies that let every row
# through hide none.
_TABLES = """
SELECT wanted.place::int, c.oid::int8 AS id, c.relkind::text AS kind, c.relhassubclass, sizes.*,
  (SELECT to_json(array(
       SELECT a.attname FROM unnest(i.indkey[0:i.indnkeyatts - 1]) WITH ORDINALITY AS k(number, place)
       JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.number ORDER BY k.place))::text
   FROM pg_index i
   WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
     AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND NOT a.attnotnull
                     AND a.attnum = ANY (i.indkey[0:i.indnkeyatts - 1]))
   ORDER BY i.indisprimary DESC, i.indnkeyatts, i.indexrelid LIMIT 1) AS key,
  row_security_active(c.oid) AND NOT coalesce((
    SELECT bool_or(p.polpermissive AND p.is_open) AND bool_and(p.polpermissive OR p.is_open)
    FROM (SELECT *, coalesce(pg_get_expr(polqual, polrelid) = 'true', FALSE) AS is_open FROM pg_policy) p
    WHERE p.polrelid = c.oid AND p.polcmd IN ('r', '*') AND EXISTS (
      SELECT FROM unnest(p.polroles) role
      WHERE CASE role WHEN 0 THEN TRUE ELSE pg_has_role(role, 'USAGE') END)
  ), FALSE) AS hides_rows
FROM (VALUES {names}) AS wanted(place, schema, name)
JOIN pg_class c ON c.relname = wanted.name::name AND c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
JOIN pg_namespace n ON n.oid = c.relnamespace
  AND coalesce(n.nspname = wanted.schema::name, pg_table_is_visible(c.oid)),
LATERAL (
  WITH RECURSIVE members(id) AS (
    SELECT c.oid UNION
    SELECT inhrelid FROM pg_inherits JOIN members ON inhparent = id WHERE c.relkind = 'p' OR {inherited})
  SELECT coalesce(sum(pg_table_size(id)), 0)::int8 AS size, sum(greatest(m.reltuples, 0))::int8 AS counted,
    CASE WHEN bool_and(m.relkind IN ('r', 'p', 'm')) AND current_setting('server_version_num')::int >= 140000
      THEN max(pg_relation_size(id)) / current_setting('block_size')::int END AS pages,
    string_agg(id::text, ' ') AS storage
  FROM members JOIN pg_class m ON m.oid = id) sizes
"""

_OF_TABLES = """
SELECT attrelid::int8, attnum::int, attname::text, atttypid, atttypmod, attndims::int FROM pg_attribute
WHERE attrelid IN ({ids}) AND attnum > 0 AND NOT attisdropped
"""

# Follows each column's domains, and at most one array, down to a base type.
_COLUMNS = r"""
WITH RECURSIVE given(owner, place, name, type, modifier, dimensions) AS ({given}),
walk AS (
  SELECT *, format_type(type, modifier) AS declared, FALSE AS in_array, 0 AS step FROM given
  UNION ALL
  SELECT owner, place, name, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
    CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END,
    CASE WHEN in_array THEN dimensions ELSE greatest(dimensions, t.typndims) END,
    declared, in_array OR t.typtype <> 'd', step + 1
  FROM walk JOIN pg_type t ON t.oid = type
  WHERE t.typtype = 'd'
    OR (NOT in_array AND t.typdelim = ',' AND t.typcategory = 'A' AND left(t.typname, 1) = '_'))
SELECT DISTINCT ON (owner, place) owner, place, name, declared,
  CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace THEN t.typname::text ELSE '' END AS base, modifier,
  CASE WHEN in_array THEN greatest(dimensions, 1) ELSE 0 END AS dimensions, getdatabaseencoding()::text
FROM walk JOIN pg_type t ON t.oid = type ORDER BY owner, place, step DESC
"""


def text_literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def entries(ask: Ask) -> list[CatalogEntry]:
    return [
        CatalogEntry(schema, name, "a partition, which is read with its table" if is_part else _KINDS[kind])
        for schema, name, kind, is_part in ask(_ENTRIES)
    ]


def tables(
    ask: Ask, names: Sequence[Sequence[str]], relations: Sequence[str], *, own_rows: bool
) -> list[CatalogTable | None]:
    listed = ", ".join(
        f"({n}, {text_literal(parts[-2]) if len(parts) > 1 else 'NULL'}, {text_literal(parts[-1])})"
        for n, parts in enumerate(names)
    )
    found = ask(_TABLES.format(names=listed, inherited=not own_rows))
    typed = columns(ask, _OF_TABLES.format(ids=", ".join(str(row[1]) for row in found))) if found else {}
    described: list[CatalogTable | None] = [None] * len(names)
    for place, table, kind, has_children, size, counted, pages, storage, key, hides_rows in found:
        is_inherited = kind == "r" and has_children
        described[place] = CatalogTable(
            f"ONLY {relations[place]}" if is_inherited and own_rows else relations[place],
            tuple(typed.get(table, ())),
            tuple(json.loads(key)) if key and (own_rows or not is_inherited) else (),
            counted or size // _BYTES_PER_ROW,
            size,
            pages or 0,
            hides_rows if kind != "v" else None,
            tuple(map(int, storage.split())),
        )
    return described


def columns(ask: Ask, given: str) -> dict[int, list[CatalogColumn]]:
    """`given` selects each column's owner, place, name, type, type modifier and dimensions."""
    found = defaultdict(list)
    for owner, _, name, declared, base, modifier, dimensions, charset in ask(_COLUMNS.format(given=given)):
        precision, scale = None, 0
        if base == "numeric" and modifier >= 4:
            precision, scale = (modifier - 4) >> 16, (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400
        elif base == "bit":
            precision = modifier
        found[owner].append(CatalogColumn(name, declared, base, precision, scale, dimensions, charset))
    return found
