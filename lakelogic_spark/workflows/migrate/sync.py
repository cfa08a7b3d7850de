"""Bring a migration's target up to date, through the engine's load."""

from dataclasses import replace
from functools import cached_property

from pyspark.sql import DataFrame

from lakelogic_spark.databases.difference import Difference, is_mended
from lakelogic_spark.databases.sums import BucketSums
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.engine.events import stage
from lakelogic_spark.engine.rejects import QuarantinedRejects
from lakelogic_spark.reports.evidence import SyncCounts
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.targets.sync import HeldRows, SyncTarget
from lakelogic_spark.workflows.migrate.load import MigrationLoad


class SyncLoad(MigrationLoad):
    """Of a table that exists."""

    _found: Difference | None = None
    _unchanged_version: int | None = None

    @cached_property
    def target(self) -> SyncTarget:
        return SyncTarget(self.snapshot, self.mapped.migration, self.job.batch_id)

    @cached_property
    def rejects(self) -> QuarantinedRejects:
        """A row that is still bad is fetched again by each sync, so the earlier ones are superseded."""
        return QuarantinedRejects(Quarantine(self.quarantine, self.job.batch_id), supersede=True)

    def read_sources(self) -> bool:
        mapped, keep = self.mapped, self.staging.materialize
        version = self.snapshot.recent(bool)[0].version
        held = self.table.read(version)
        copy = mapped.copy_for(columns_of(held), may_lack=True)
        if not copy:
            mapped.read_databases(keep)
            self._require_room()
            mapped.take_database_counts()
            self.target.held = HeldRows(held.limit(0), held, held.count())
            return True
        with stage("finding the differences"), mapped.views.explain_errors("find the differences"):
            found = self._found = copy.compare(held, keep, fingerprints=True)
        if found.has_suspects:
            self._require_room()
        stale = found.stale.select(*map(identifier, held.columns))
        self.target.held = HeldRows(found.agreed, stale, found.held.rows)
        if found.has_suspects or not copy.is_copied_to(columns_of(held)):
            return True
        self._unchanged_version = version
        if not self.job.report.dry_run:
            self.rejects.quarantine.clear()
            self.rejects.confirm()
        return False

    def proven_sums(self, rows: DataFrame, version: int | None) -> BucketSums | None:
        """The database's sums, if the target's `rows` are known to have them without another digest."""
        copy, found = self.mapped.copy_for(columns_of(rows)), self._found
        if not (copy and found):
            return None
        is_unchanged = version is not None and version == self._unchanged_version
        return found.source if is_unchanged or is_mended(copy.extract, rows, copy.fields, found) else None

    def _require_room(self) -> None:
        """A column that was widened in the database must not cost the target its rows."""
        with self.mapped.views.explain_errors("check the types"):
            for read in self.mapped.reads.values():
                read.require_room(str(self.table))

    def counts(self, rows_read: int) -> SyncCounts:
        """`rows_read` stands for the rows fetched where no database counted them."""
        reads = self.mapped.reads.values()
        return replace(
            self.target.counts, rows_fetched=sum(read.transferred for read in reads) if reads else rows_read
        )
