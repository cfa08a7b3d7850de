"""Open a migration's sources and target, and compile it over them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.migration import CompiledMigration, compile_migration
from lakelogic_spark.compiler.plan import Count, RunConstants
from lakelogic_spark.databases.difference import Keep
from lakelogic_spark.delta.table import Table, register_mentioned
from lakelogic_spark.engine.events import JobFacts, stage
from lakelogic_spark.engine.inputs import absolute_name, as_relation
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.base import Batch, Source
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.sources.registry import Data, open_source
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.tables import data_columns
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration, source_named, unknown_source
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.workflows.migrate.reading import TableRead


def migration_source(spark: SparkSession, spec: SourceSpec, override: Data | None) -> Source:
    """Return the caller's override, else the configured source. Only files keep their options."""
    is_table = isinstance(override, str | os.PathLike) and Location(os.fspath(override)).is_table
    keeps_options = override is None or not (is_table or spec.location.is_table)
    return open_source(spark, spec if keeps_options else SourceSpec(), override)


def open_sources(
    spark: SparkSession, migration: Migration, overrides: Mapping[str, Data]
) -> dict[str, Source]:
    """By alias. `overrides` may go by name too."""
    given = {}
    for name, data in overrides.items():
        if not (source := source_named(name, migration.sources)):
            raise SpecError([unknown_source(name, migration.sources, None)])
        given[source.alias] = data
    return {s.alias: migration_source(spark, s.spec, given.get(s.alias)) for s in migration.sources}


def open_target(spark: SparkSession, migration: Migration, override: Data | None) -> Source:
    """The target as something to read."""
    if override is None and not migration.target:
        raise SpecError("the migration has no target", migration.where, "Add target_table, or pass --target.")
    return migration_source(spark, migration.target, override)


@dataclass
class MappedRows:
    """A migration, compiled over its sources. `reads` are those that a database can prove, by alias."""

    migration: Migration
    views: Views
    compiled: CompiledMigration
    batches: Sequence[Batch]
    reads: Mapping[str, TableRead]
    on_progress: Callable[[float], None]

    @property
    def expected(self) -> DataFrame:
        return self.views.frame(self.compiled.expected.view)

    def copy_for(self, target: Columns, *, may_lack: bool = False) -> TableRead | None:
        """The one source, if the database's sums can be held against a target with these columns."""
        read = self.reads.get(self.migration.first)
        return read if read and read.is_copied_to(target, may_lack=may_lack) else None

    def read_databases(self, keep: Keep, *, prove: bool = True) -> None:
        """After this the views have every row, and need no database."""
        for read in (read for read in self.reads.values() if not read.is_proven):
            with stage("reading the database"), self.views.explain_errors("read the database"):
                read.transfer(keep, self.on_progress, prove=prove)

    def take_database_counts(self) -> None:
        """The database knows how many rows it filters out; and may know how many come, none of them bad."""
        read, counts = self.reads.get(self.migration.first), self.compiled.plan.counts
        if read and not read.is_stored:
            counts[:] = [
                replace(c, query=str(read.transferred)) if isinstance(c, Count) else c for c in counts
            ]
            bad = self.compiled.bad.view
            self.views.substitute(bad, self.views.frame(bad).limit(0))
        if read and read.extract.filter.sql and isinstance(counts[0], Count):
            counts[0] = replace(counts[0], query=f"CAST({counts[0].query} AS BIGINT) + {read.counts[0]}")


def compile_over_sources(
    views: Views,
    migration: Migration,
    sources: Mapping[str, Source],
    report: MigrationReport,
    reads: Mapping[str, TableRead] | None = None,
) -> tuple[CompiledMigration, list[Batch]]:
    """Note the sources in the report, and have Spark analyse every view. `reads` are left for later."""
    batches, relations = [], {}
    for source in migration.sources:
        role = f"source {source.name}"
        if read := (reads or {}).get(source.alias):
            relations[source.alias] = relation = read.attach(views, role)
            batch = Batch(views.frame(relation.view), True, "jdbc", verify=read.extract.require_unchanged)
        else:
            batch = sources[source.alias].read()
            relations[source.alias] = as_relation(views, role, batch)
        batches.append(batch)
        facts = {"location": sources[source.alias].name, "format": batch.format, "version": batch.version}
        report.sources[source.name] = {**batch.detected, **facts}
        report.warn(batch.warnings)
    register_mentioned(views.spark, migration.user_sql)
    run = RunConstants(
        report.run_id, report.started_at, sources[migration.first].name, utc=is_utc(views.spark)
    )
    return compile_migration(migration, views, relations, run), batches


def note_columns(
    facts: JobFacts,
    migration: Migration,
    sources: Mapping[str, Source],
    batches: Sequence[Batch],
    output: Columns,
) -> None:
    """For listeners. Without `fields`, a column comes from the sources' columns of its name."""
    read = {
        named.alias: (absolute_name(sources[named.alias]), data_columns(batch.frame))
        for named, batch in zip(migration.sources, batches, strict=True)
    }
    references = {
        field.name: [(one.alias, one.column) for one in field.sources] for field in migration.fields
    }
    facts.inputs, facts.output = dict(read.values()), output
    facts.origins = lambda name: [
        (place, found)
        for wanted, column in references.get(name, [(None, name)])
        for alias, (place, columns) in read.items()
        if wanted in (None, alias) and (found := find(column, columns))
    ]


def require_distinct(spark: SparkSession, written: Sequence[Table], read: Iterable[Source]) -> None:
    located = [source.spec.location for source in read if isinstance(source, LocationSource) and written]
    taken = {Table.at(spark, location.resolved(reading=True)).identity for location in located}
    for table in written:
        if table.identity in taken:
            message = f"{table} is to be written, and this run also uses it for something else"
            raise SpecError(message, table.location.where, "Name another location.")
        taken.add(table.identity)
