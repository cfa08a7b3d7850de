"""What a report says of the way that each source in a database was read and proven."""

import hashlib
from dataclasses import asdict
from typing import Any

from lakelogic_spark.databases.jdbc import Server
from lakelogic_spark.reports.evidence import ONE_MOMENT, ONE_SNAPSHOT, UNPROVEN, ColumnTypes, Proof
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.source import Connection, SourceSpec
from lakelogic_spark.spec.validation import TEXT_RULES
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.workflows.migrate.reading import TableRead


def proof_of(read: TableRead, target: Columns) -> Proof:
    extract, columns = read.extract, []
    for column in (column for column in extract.columns if column.is_read):
        stored = find(read.fields.get(column.name, ""), target)
        columns.append(
            ColumnTypes(
                column.name, column.source.declared, str(target[stored] if stored else column.codec.kind)
            )
        )
    is_mapped = read.sums is not None and any(
        column.is_read and column.is_mapped for column in extract.columns
    )
    return Proof(
        "database",
        ONE_SNAPSHOT if read.snapshot else ONE_MOMENT,
        checksum=None if read.sums is None else read.sums.checksum,
        snapshot=read.snapshot,
        filter_in_database=extract.filter.sql or None,
        mapped_values=read.counts[1] if is_mapped else {},
        columns=columns,
        **_stated(read.migration, read.source.spec),
    )


def unproven(migration: Migration, spec: SourceSpec, columns: Columns) -> Proof:
    """Of a database that has no exact dialect. Only the `columns` as Spark read them are known."""
    types = [ColumnTypes(name, None, str(kind)) for name, kind in columns.items()]
    return Proof("spark", UNPROVEN, columns=types, **_stated(migration, spec))


def server_facts(server: Server, connection: Connection) -> dict[str, str | None]:
    facts = (
        asdict(server.facts)
        if server.facts
        else {"product": connection.subprotocol(), "version": None, "name": None}
    )
    return {**facts, "host": connection.host() or None}


def signed(checksum: str, read: TableRead) -> str:
    """A checksum as a commit's mark holds it: with a digest of the settings that chose its rows."""
    chosen = (read.source.spec.table, read.migration.filter, sorted(read.source.spec.stand_ins.items()))
    return f"{checksum}/{hashlib.sha256(repr(chosen).encode()).hexdigest()[:12]}"


def _stated(migration: Migration, spec: SourceSpec) -> dict[str, Any]:
    rules, tolerances = migration.validation.rules, {}
    for name, rule in rules.items():
        allowed = [str(rule.tolerance)] if rule.tolerance is not None else []
        if allowed := allowed + [switch for switch in TEXT_RULES if getattr(rule, switch)]:
            tolerances[name] = ", ".join(allowed)
    return {
        "filter": migration.filter,
        "ignored": [name for name, rule in rules.items() if rule.ignore],
        "tolerances": tolerances,
        "count_tolerance": migration.validation.count_tolerance,
        "stand_ins": spec.stand_ins,
        "row_security_allowed": spec.allow_row_security,
    }
