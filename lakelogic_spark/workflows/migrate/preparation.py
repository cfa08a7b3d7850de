"""What precedes any work on one target: find its tables, open its sources, and compile the migration."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.databases.difference import Keep
from lakelogic_spark.databases.jdbc import Servers
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import Job
from lakelogic_spark.engine.tables import LocationArgument, override
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.base import Batch, Source, SpecSource
from lakelogic_spark.sources.database import (
    DatabaseSource,
    ReadRequest,
    padding_warnings,
    proven_rows,
    stored_rows,
)
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import Columns
from lakelogic_spark.workflows.migrate import evidence
from lakelogic_spark.workflows.migrate.inputs import (
    MappedRows,
    compile_over_sources,
    note_columns,
    open_target,
    require_distinct,
)
from lakelogic_spark.workflows.migrate.progress import Progress
from lakelogic_spark.workflows.migrate.reading import TableRead, TypeWishes

_DIFFERENCES_FORMAT = 1


@dataclass(frozen=True)
class Overrides:
    """What a caller gave in place of the file's own locations. Only a validation takes a DataFrame."""

    target: Data | None = None
    quarantine: LocationArgument = None
    differences: LocationArgument = None


@dataclass
class Preparation:
    """`sources` are by alias. A table that `is_part` of a whole database is resumed by its commit's mark."""

    job: Job
    report: MigrationReport
    migration: Migration
    sources: Mapping[str, Source]
    servers: Servers
    on_progress: Callable[[float], None] | None = None
    is_part: bool = False
    _stack: ExitStack = field(default_factory=ExitStack, init=False)

    @property
    def spark(self) -> SparkSession:
        return self.job.spark

    @contextmanager
    def _working(self, beside: Table | None) -> Iterator[Staging]:
        """Views and staged rows last until the block ends."""
        staging = Staging(self.spark, beside, self.job.batch_id.key)
        try:
            with staging, self._stack:
                yield staging
        finally:
            self.report.warn(staging.warnings)
            if self.migration.validation.examples != "show":
                self.report._details.samples.clear()

    def _tables(self, overrides: Overrides, listing: OwnedTable | None) -> tuple[Table, Table]:
        spark, report = self.spark, self.report
        location = _loadable(open_target(spark, self.migration, overrides.target))
        aside = override(self.migration.quarantine, overrides.quarantine or None)
        table = Table.at(spark, location)
        rejected = Table.at(spark, aside or location.resolved().with_suffix("_quarantine"))
        report.target["location"], report.quarantine["location"] = str(table), str(rejected)
        require_distinct(
            spark, [table, rejected, *([listing.table] if listing else [])], self.sources.values()
        )
        return table, rejected

    def _listing(self, location: LocationArgument) -> OwnedTable | None:
        if not location:
            return None
        listing = OwnedTable(
            Table.at(self.spark, Location(os.fspath(location))), "differences", _DIFFERENCES_FORMAT
        )
        self.report.differences["location"] = str(listing.table)
        listing.exists()  # Refuses any other table, which writing would destroy.
        return listing

    def _exact_sources(self) -> dict[str, DatabaseSource]:
        """By alias, the sources whose database can prove what is read from it."""
        return {alias: exact for alias, source in self.sources.items() if (exact := self._exact(source))}

    def _exact(self, source: Source) -> DatabaseSource | None:
        if not isinstance(source, DatabaseSource):
            return None
        source.server = self.servers.open(source.spec)
        return source if source.is_exact and source.database else None  # That checks the table.

    def _read(self, target: Source, keep: Keep) -> Batch:
        """A target in a database is proven as a source is."""
        if not (exact := self._exact(target)):
            return target.read()
        extract = exact.extract(ReadRequest())
        rows, _, _ = proven_rows(extract, stored_rows(extract, keep, lambda share: None), keep)
        return Batch(rows, True, "jdbc", warnings=tuple(padding_warnings(extract)))

    def _wishes_to_compare(self, target: DataFrame) -> TypeWishes:
        """The target's own types if it has the database's sums in those; else the most telling ones."""
        wishes, alias = TypeWishes(columns_of(target)), self.migration.first
        if source := self._exact_sources().get(alias):
            strict, loose = (
                TableRead(source, self.migration, alias, w) for w in (wishes, wishes.for_comparing())
            )
            is_in_doubt = strict.is_copied_to(wishes.stored) and not loose.is_copied_to(wishes.stored)
            if is_in_doubt and strict.sums_of(target) == strict.extract.sums():
                return wishes
        return wishes.for_comparing()

    def _compile(self, wishes: TypeWishes) -> MappedRows:
        migration, exact = self.migration, self._exact_sources()
        reads = {alias: TableRead(source, migration, alias, wishes) for alias, source in exact.items()}
        views = Views(self.spark, hide_values_in_errors=migration.validation.examples != "show")
        self._stack.enter_context(views)
        try:
            compiled, batches = compile_over_sources(views, migration, self.sources, self.report, reads)
        except SpecError as error:
            if not exact or wishes.as_spark_reads:
                raise
            try:  # Such as SQL that takes a TINYINT(1) for a boolean.
                return self._compile(replace(wishes, as_spark_reads=True))
            except SpecError:
                raise error from None
        note_columns(self.job.facts, migration, self.sources, batches, compiled.good.columns)
        for read in () if self.is_part else reads.values():
            self.report.warn(padding_warnings(read.extract))
        return MappedRows(
            migration, views, compiled, batches, reads, self.on_progress or self._own_progress(exact)
        )

    def _own_progress(self, sources: Mapping[str, DatabaseSource]) -> Callable[[float], None]:
        tables, name = [source.table for source in sources.values()], self.migration.name
        return partial(
            Progress({name: (sum(t.rows for t in tables), sum(t.size for t in tables))}).read, name
        )

    def _note_proofs(self, mapped: MappedRows, target: Columns) -> None:
        for named, batch in zip(self.migration.sources, mapped.batches, strict=True):
            source, facts = self.sources[named.alias], self.report.sources[named.name]
            if read := mapped.reads.get(named.alias):
                facts["proof"] = evidence.proof_of(read, target)
            elif isinstance(source, DatabaseSource):
                facts["proof"] = evidence.unproven(self.migration, source.spec, columns_of(batch.frame))
            if isinstance(source, DatabaseSource):
                facts["database"] = evidence.server_facts(source.server, source.database.connection)


def _loadable(target: Source) -> Location:
    spec = target.spec if isinstance(target, SpecSource) else SourceSpec()
    if not isinstance(target, LocationSource) or spec.format not in (None, "delta") or spec.options:
        message = "only a Delta table can be loaded, and this target is something else"
        raise SpecError(message, spec.where, "Use validate for it, or name a Delta table with --target.")
    return spec.location
