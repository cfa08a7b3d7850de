"""A first migration, as YAML text, from the catalog of a database."""

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lakelogic_spark.databases.catalog import TABLE, CatalogEntry, CatalogTable
from lakelogic_spark.errors import FilePosition, keep_secret
from lakelogic_spark.reports.text import printable
from lakelogic_spark.spec.source import Connection, url_passwords
from lakelogic_spark.workflows.init.draft import quoted

PASSWORD = "${DB_PASSWORD}"
_TABLES_LISTED = 200


@dataclass(frozen=True)
class Survey:
    """A database's `name`, all that can be selected from, and what is known of its tables."""

    name: str
    entries: Sequence[CatalogEntry]
    tables: Mapping[CatalogEntry, CatalogTable | None]


def connection_to(url: str, user: str | None) -> Connection:
    has_password = "DB_PASSWORD" in os.environ and not url_passwords(url)
    return Connection(url, FilePosition("the URL"), user, PASSWORD if has_password else None)


def draft(connection: Connection, found: Survey) -> str:
    """A password in the URL is replaced by a variable."""
    url, name = connection.url, re.sub(r"[^a-z0-9]+", "_", found.name.lower()).strip("_") or "database"
    for password in url_passwords(url):
        url = re.sub(
            rf"(?i)(password=|pwd=|[:/](?=[^:/@]*@)){re.escape(keep_secret(password))}", rf"\1{PASSWORD}", url
        )
    schemas = sorted({entry.schema for entry in found.tables})
    lines = [
        f"# A first migration, of {len(found.tables):,} tables. Run migrate once, then sync until cut-over."
    ]
    lines += [f"name: {quoted(name)}", "", "connection:", f"  url: {quoted(url)}"]
    lines += [f"  user: {quoted(connection.user)}"] if connection.user else []
    lines += [] if url != connection.url else [f"  {'' if connection.password else '# '}password: {PASSWORD}"]
    lines += ["", "tables:", f"  include: [{', '.join(quoted(f'{glob.escape(s)}.*') for s in schemas)}]"]
    lines += [*_own_targets(list(found.tables), name), "", f"target_schema: {quoted(name)}", ""]
    listed = [
        f"# {printable(str(entry))}: {_about(entry, found.tables.get(entry))}" for entry in found.entries
    ]
    more = [f"# and {len(listed) - _TABLES_LISTED:,} more"] if listed[_TABLES_LISTED:] else []
    return "\n".join([*lines, *listed[:_TABLES_LISTED], *more])


def _own_targets(tables: Sequence[CatalogEntry], schema: str) -> Iterator[str]:
    """Settings for the tables whose target, or its quarantine, another table would get too."""
    taken, settings = set[str](), []
    for entry in tables:
        wanted = name = re.sub("[^a-z0-9_]", "_", entry.name.lower())
        while taken & {name, f"{name}_quarantine"}:
            name = f"{re.sub('[^a-z0-9_]', '_', entry.schema.lower())}_{name}"
        taken |= {name, f"{name}_quarantine"}
        if name != wanted:
            settings.append(f"    {quoted(str(entry))}: {{ target_table: {quoted(f'{schema}.{name}')} }}")
    yield from ["  settings:", *settings] if settings else []


def _about(entry: CatalogEntry, table: CatalogTable | None) -> str:
    if entry.kind != TABLE:
        return f"left out, as it is {entry.kind}"
    if not table:
        return TABLE
    key = f"key ({printable(', '.join(table.key))})" if table.key else "no key, so whole rows are compared"
    return f"about {table.rows:,} rows, {key}" + (
        "; row-level security hides rows" if table.hides_rows else ""
    )
