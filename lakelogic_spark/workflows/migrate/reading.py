"""A table of a database as the input of a migration: how it is read, and what proves the read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.writes.evolution import widens
from lakelogic_spark.databases.columns import ColumnUse
from lakelogic_spark.databases.difference import Difference, Keep, find_difference
from lakelogic_spark.databases.extract import Extract
from lakelogic_spark.databases.sums import BucketSums
from lakelogic_spark.errors import DataError, Problem
from lakelogic_spark.sources.database import DatabaseSource, ReadRequest, proven_rows, stored_rows
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.scanning import mentions
from lakelogic_spark.sql.types import STRING, Columns
from lakelogic_spark.workflows.migrate.usage import computed_with, copied, is_copy


@dataclass(frozen=True)
class TypeWishes:
    """A copied column arrives in the type that the target has `stored` it in.

    Unless that `is_binding`, it does so only where the type suits the declared one as well as the usual.
    With `as_spark_reads`, a column that SQL uses has the type that Spark's own reader would give it.
    """

    stored: Columns
    is_binding: bool = True
    as_spark_reads: bool = False

    def for_comparing(self) -> TypeWishes:
        """Text in a target may spell a value in any way."""
        return replace(
            self, stored={n: kind for n, kind in self.stored.items() if kind != STRING}, is_binding=False
        )


class TableRead:
    """`fields` has the target's column for each of the table's, if the migration merely copies rows.

    `sums` are the database's, once known, and `transferred` counts the rows that have crossed the network.
    `is_proven` says that every row has been held against the sums of the `snapshot`. Without `is_stored`,
    each use of the supplied rows reads the database.
    """

    def __init__(self, source: DatabaseSource, migration: Migration, alias: str, wishes: TypeWishes) -> None:
        self.source, self.migration = source, migration
        self.sums: BucketSums | None = None
        self.transferred, self.is_proven, self.is_stored = 0, False, True
        self.snapshot = source.server.snapshot.id if source.server.snapshot else None
        self.extract, self.fields = _planned(source, migration, alias, wishes)
        self._in_joins = set[str]().union(*(mentions(join.on) for join in migration.joins))

    def attach(self, views: Views, role: str) -> Relation:
        """Give the table a view, which has no rows until they are supplied."""
        columns = self.extract.columns
        relation = views.add_input(role, self._as_input(self.extract.no_rows()))
        self._views, self._view = views, relation.view
        odd = (
            *(column.name for column in columns if column.is_read and column.codec.can_be_odd),
            hidden.MISREAD,
        )
        return replace(
            relation, odd=odd, local_times=tuple(column.name for column in columns if column.is_local)
        )

    def supply(self, rows: DataFrame) -> None:
        self._views.substitute(self._view, self._as_input(rows))

    def transfer(self, keep: Keep, on_progress: Callable[[float], None], *, prove: bool) -> None:
        """Supply every row. Unless it is to `prove` them now, the caller compares the target with `sums`."""
        extract = self.extract
        if prove:
            rows, self.sums, self.transferred = proven_rows(
                extract, stored_rows(extract, keep, on_progress), keep
            )
            self.is_proven = True
        else:
            self.sums = extract.sums()
            self.transferred = self.sums.rows
            # With no row to quarantine and the count known, only the target's write reads the rows.
            self.is_stored = self.sums.may_be_odd or len(extract.ranges.cuts) >= extract.connections
            rows = stored_rows(extract, keep, on_progress) if self.is_stored else extract.plain_rows()
        self.supply(rows)

    def is_copied_to(self, target: Columns, *, may_lack: bool = False) -> bool:
        """Whether the database's sums can be held against a target with these columns."""
        kinds = {name.lower(): kind for name, kind in target.items()}
        return bool(self.fields) and all(
            kinds.get(self.fields[c.name].lower(), c.codec.kind if may_lack else None) == c.codec.kind
            for c in self.extract.hashed
        )

    def sums_of(self, target: DataFrame) -> BucketSums:
        return self.extract.sums_of(self.extract.with_hashes(target, self.fields))

    def compare(
        self, target: DataFrame, keep: Keep, sample: float = 0, *, fingerprints: bool = False
    ) -> Difference:
        """Supply the rows in which the `target` may differ. A column that it lacks counts as NULL."""
        present = {name.lower() for name in target.columns}
        lacking = {
            self.fields[column.name]: F.expr(f"CAST(NULL AS {column.codec.kind.sql})")
            for column in self.extract.hashed
            if self.fields[column.name].lower() not in present
        }
        rows = target.withColumns(lacking) if lacking else target
        found = find_difference(
            self.extract, rows, self.fields, keep, source=self.sums, sample=sample, fingerprints=fingerprints
        )
        self.sums, self.transferred = found.source, self.transferred + found.transferred
        self.supply(found.fetched)
        return found

    def require_room(self, table: str) -> None:
        """Refuse supplied rows that are odd only since the target has a column in another type."""
        narrow = [
            column
            for column in self.extract.columns
            if column.is_read and column.codec.can_be_odd and not column.is_local
            if column.codec.kind != column.usual and not widens(column.usual, column.codec.kind)
        ]
        counts = (f"count(try_element_at({hidden.ODD}, {literal(column.name)}))" for column in narrow)
        found = self._views.frame(self._view).selectExpr(*counts).collect()[0] if narrow else ()
        problems = [
            Problem(
                f"column '{c.name}' is {c.source.declared} in the database and {c.codec.kind} in {table}, "
                f"which cannot hold {count:,} of its values",
                self.source.spec.where,
                "The target is untouched. To load it anew with the new type, run migrate --mode overwrite. "
                f"To quarantine those rows, state 'types: {{{c.name}: {c.codec.kind}}}'.",
            )
            for c, count in zip(narrow, found, strict=True)
            if count
        ]
        if problems:
            raise DataError(problems)

    @cached_property
    def counts(self) -> tuple[int, dict[str, int]]:
        return self.extract.counts()

    def _as_input(self, rows: DataFrame) -> DataFrame:
        """A join would take an odd value for NULL and drop its row, so that row counts as unreadable."""
        columns = self.extract.columns
        names = [identifier(column.name) for column in columns]
        selected = [*names, hidden.ODD, f"CAST(NULL AS STRING) AS {hidden.FILE}"]
        causes = [
            f"concat({literal(f'{c.name}: ')}, try_element_at({hidden.ODD}, {literal(c.name)}), "
            f"{literal(f' cannot be converted to {c.codec.kind}, so the row cannot be joined')})"
            for c in columns
            if c.codec.can_be_odd and c.name.lower() in self._in_joins
        ]
        if causes:
            cause = f"coalesce({', '.join(causes)}, NULL)"
            values = ", ".join(identifier(column.name) for column in columns if column.is_read)
            selected.append(f"IF({cause} IS NULL, NULL, to_json(struct({values}))) AS {hidden.RAW}")
            selected.append(f"{cause} AS {hidden.CAUSE}")
        return rows.selectExpr(*selected)


def _planned(
    source: DatabaseSource, migration: Migration, alias: str, wishes: TypeWishes
) -> tuple[Extract, Mapping[str, str]]:
    settings, columns = migration.validation, source.table.columns
    names = [column.name for column in columns]
    fields, computed = copied(migration, alias, names), computed_with(migration, names)
    stored = {name.lower(): kind for name, kind in wishes.stored.items()}
    preferred = {n: stored[f.lower()] for n, f in fields.items() if n not in computed and f.lower() in stored}
    own = {c.name.lower(): kind for c in columns if (kind := source.dialect.type_in_sparks_reader(c))}
    use = ColumnUse(
        needed=computed | fields.keys(),
        preferred=preferred,
        is_binding=wishes.is_binding,
        required={name: own[name] for name in computed & own.keys() if wishes.as_spark_reads},
        local_times=() if is_utc(source.spark) else computed,
    )
    request = ReadRequest(use, None if migration.joins else migration.filter, None, settings.buckets)
    if not is_copy(migration, names):
        return source.extract(request), {}
    ignored = {name for name, field in fields.items() if field.lower() in settings.ignored}
    by_field = {field.lower(): name for name, field in fields.items()}
    key = [by_field.get(name.lower(), "") for name in settings.key_columns] or None
    # Where the database applies the whole filter, Spark need not be sure of the columns that only it reads.
    unproven = ignored | (computed - fields.keys())
    extract = source.extract(replace(request, use=replace(use, unproven=unproven), key=key))
    if not extract.filter.is_whole:
        return source.extract(replace(request, use=replace(use, unproven=ignored - computed), key=key)), {}
    return extract, {name: fields[name.lower()] for name in names if name.lower() in fields}
