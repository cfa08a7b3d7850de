"""Load, validate or sync one target."""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.databases.difference import Keep
from lakelogic_spark.delta.marks import Mark
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.events import stage
from lakelogic_spark.errors import DataError, RunError, warning
from lakelogic_spark.reconcile.compare import Comparison, prepare
from lakelogic_spark.reports.evidence import SyncCounts
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spark.errors import SPARK_ERRORS, wrap_spark_errors
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.workflows.migrate import evidence
from lakelogic_spark.workflows.migrate.inputs import (
    MappedRows,
    open_target,
    require_distinct,
)
from lakelogic_spark.workflows.migrate.load import MigrationLoad
from lakelogic_spark.workflows.migrate.preparation import Overrides, Preparation
from lakelogic_spark.workflows.migrate.reading import TypeWishes
from lakelogic_spark.workflows.migrate.sync import SyncLoad
from lakelogic_spark.workflows.migrate.usage import with_key
from lakelogic_spark.workflows.migrate.verdict import Judge, comparable

Verdict = Callable[[Judge, DataFrame, int | None], Comparison | None]
"""A verdict on the target's rows at a version, if one is known without asking the sources again."""


class TableRun(Preparation):
    """Each method fills the report, and raises if there is no verdict."""

    def migrate(self, overrides: Overrides, mode: str | None) -> None:
        listing = self._listing(overrides.differences)
        table, rejected = self._tables(overrides, listing)
        with self._working(table) as staging:
            self._load(Snapshot(table), rejected, listing, staging, mode)

    def validate(self, overrides: Overrides) -> None:
        actual, listing = (
            open_target(self.spark, self.migration, overrides.target),
            self._listing(overrides.differences),
        )
        self.report.target["location"] = actual.name
        if self.is_part and not Table.at(self.spark, Location(actual.name)).exists():
            raise DataError(f"its target {actual.name} does not exist", hint="Run sync, which loads it.")
        require_distinct(self.spark, [listing.table] if listing else [], [*self.sources.values(), actual])
        with self._working(listing.table if listing else None) as staging:
            keep = _if_writable(staging)
            # The sources' mistakes come first, so the target is opened early only for a database's sake.
            batch = self._read(actual, keep) if self._exact_sources() else None
            mapped = self._compile(
                self._wishes_to_compare(comparable(batch.frame)) if batch else TypeWishes({})
            )
            self._validate(mapped, batch or self._read(actual, keep), listing, staging, keep)

    def sync(self, overrides: Overrides) -> None:
        report, (table, rejected) = self.report, self._tables(overrides, None)
        if source := self._exact_sources().get(self.migration.first):
            self.migration = with_key(self.migration, source.table.key)
        with self._working(table) as staging:
            if not (snapshot := Snapshot(table)).exists:
                self._load(snapshot, rejected, None, staging, None)
                read = report.rows.read if report.rows else 0
                report.sync = SyncCounts(report.rows.accepted if report.rows else 0, rows_fetched=read)
                return
            mapped = self._compile(TypeWishes(table.columns()))
            prepare(mapped.expected, table.read(), self.migration.validation)
            work = SyncLoad(self.job, mapped, snapshot, rejected, staging, "append")
            work.perform()
            report.sync = work.counts(report.rows.read if report.rows else 0)

            def mended(judge: Judge, rows: DataFrame, version: int | None) -> Comparison | None:
                if self.migration.validation.is_sample_stated or not (
                    sums := work.proven_sums(rows, version)
                ):
                    return None
                return judge.agreed(mapped.reads[self.migration.first], rows, sums)

            self._conclude(mapped, table, None, staging, mended)

    def _load(
        self,
        snapshot: Snapshot,
        rejected: Table,
        listing: OwnedTable | None,
        staging: Staging,
        mode: str | None,
    ) -> None:
        report, table = self.report, snapshot.table
        stored = table.columns() if snapshot.exists and self._exact_sources() else {}
        mapped = self._compile(TypeWishes(stored, is_binding=mode != "overwrite"))
        # Raises every mistake in the validation's settings before the load.
        prepare(mapped.expected, mapped.views.frame(mapped.compiled.good.view), self.migration.validation)
        read = mapped.reads.get(self.migration.first) if self.is_part else None

        def sign(mark: Mark) -> Mark:
            if not read or read.sums is None:
                return mark
            return replace(mark, snapshot=read.snapshot, checksum=evidence.signed(read.sums.checksum, read))

        receipt = MigrationLoad(self.job, mapped, snapshot, rejected, staging, mode, sign).perform()
        if receipt.repeated:
            report.rows, report.steps, report.row_rules = None, [], []
            report.target |= {"version": receipt.commit.version} if receipt.commit else {}
        earlier = receipt.commit.mark if receipt.repeated and receipt.commit else None

        def as_loaded(judge: Judge, rows: DataFrame, version: int | None) -> Comparison | None:
            """The database has moved on since, so the target is held against the checksum of that time."""
            if not (read and earlier and earlier.checksum and read.is_copied_to(columns_of(rows))):
                return None
            if evidence.signed((sums := read.sums_of(rows)).checksum, read) != earlier.checksum:
                return None
            read.sums, read.snapshot = sums, earlier.snapshot
            return judge.agreed(read, rows, sums)

        self._conclude(mapped, table, listing, staging, as_loaded)
        if receipt.repeated and report.status == "succeeded":
            report.status = "skipped"

    def _conclude(
        self, mapped: MappedRows, table: Table, listing: OwnedTable | None, staging: Staging, known: Verdict
    ) -> None:
        if self.report.dry_run:
            self._note_proofs(mapped, {})
            self.report.status = "succeeded"
        else:
            written = open_source(self.spark, SourceSpec(table.location)).read()
            self._validate(mapped, written, listing, staging, staging.materialize, known)

    def _validate(
        self,
        mapped: MappedRows,
        actual: Batch,
        listing: OwnedTable | None,
        staging: Staging,
        keep: Keep,
        known: Verdict = lambda judge, rows, version: None,
    ) -> None:
        report, rows = self.report, comparable(actual.frame)
        report.warn(actual.warnings)
        report.target.setdefault("version", actual.version)
        judge = Judge(mapped, keep, staging.materialize if listing else None)
        copy = mapped.copy_for(columns_of(rows)) if hidden.REASON not in rows.columns else None
        try:
            with stage("validating"), mapped.views.explain_errors("validate the target"):
                if (result := known(judge, rows, actual.version)) is None:
                    result = judge.by_sums(copy, rows) if copy and not copy.is_proven else judge.by_rows(rows)
            for batch in (*mapped.batches, actual):
                batch.verify()
            self._note_proofs(mapped, columns_of(rows))
            report.validation = result.without_rows().with_examples(self.migration.validation.examples)
            if listing:
                with stage("writing the differences"), wrap_spark_errors(f"write {listing.table}"):
                    if listing.exists():
                        listing.table.write(result.differences, "overwrite", {})
                    else:
                        listing.append(result.differences)
                report.differences["rows"] = result.missing + result.extra + result.changed
        except DataError as error:
            # Exit code 1 would say that the target differs, which nobody knows.
            raise RunError(error.problems) from error
        report.warn(map(warning, result.warnings))
        report.status = "succeeded" if result.passed else "failed"


def _if_writable(staging: Staging) -> Keep:
    """Whoever only validates may have nowhere to write. The database is then asked again instead."""

    def keep(rows: DataFrame) -> DataFrame:
        try:
            return staging.materialize(rows)
        except SPARK_ERRORS as error:
            try:
                staging.materialize(staging.spark.range(1))
            except SPARK_ERRORS:
                return rows
            raise error

    return keep
