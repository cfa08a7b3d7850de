"""Load a migration's target: judge the rows, write the quarantine, commit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.migration import MigrationPlan
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine import evaluate as judgement
from lakelogic_spark.engine import evidence
from lakelogic_spark.engine.events import stage
from lakelogic_spark.errors import DataError, SpecError, warning
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import Ledger, StepCount
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.migration import Migration
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text, sortable
from lakelogic_spark.targets.delta import Target

MODES = ("overwrite", "append")
_KEYS_NAMED = 5


@dataclass
class Load:
    """One attempt at one batch."""

    migration: Migration
    views: Views
    planned: MigrationPlan
    sources: Sequence[Batch]
    batch: BatchId
    report: MigrationReport

    def into(self, table: Table, quarantine: Quarantine, mode: str | None) -> bool:
        """False if an earlier attempt had already committed this batch."""
        views, planned, report = self.views, self.planned, self.report
        overwrite = mode == "overwrite"
        strategy, evolution = ("overwrite", "overwrite") if overwrite else ("append", "allow")
        target = Target(
            table, TargetSpec(table.location, table.location.where, strategy, evolution=evolution), self.batch
        )
        if commit := target.published():
            report.target["version"] = commit.version
            return False
        self._prepare(target, mode)
        quarantine.owned.exists()  # Refuses a table that is not a quarantine, before any write.

        with Staging(views.spark, table, self.batch.key) as staging:
            judgement.stage_views(views, planned.plan, staging)
            good, bad = views.frame(planned.good.view), views.frame(planned.bad.view)
            self._refuse_repeated_keys(good)
            rows = self._account(bad if report.dry_run else self._set_aside(bad, quarantine))
            if overwrite and rows.quarantined and not rows.accepted:
                raise DataError(
                    f"every row was quarantined, so {table} was not overwritten", hint="See the quarantine."
                )
            if report.dry_run:
                return True
            for source in self.sources:
                source.verify(views.spark)
            with stage("writing the target"), views.explain_errors(f"write {table}"):
                commit = target.write(good, {"accepted": rows.accepted}, overwrite=overwrite)
                if commit:
                    target.verify(commit, rows.accepted)
                    if overwrite:
                        quarantine.supersede_all_but(self.batch.run_id)
                else:
                    quarantine.undo()
                    report.rows, report.steps, report.row_rules = None, [], []
                report.target["version"] = commit.version if commit else table.version()
            staging.sweep()
        report.warn(staging.warnings)
        return commit is not None

    def _prepare(self, target: Target, mode: str | None) -> None:
        table, good = target.table, self.planned.good
        with self.views.explain_errors(f"read {table}"):
            if not mode and target.exists and not table.read().isEmpty():
                hint = (
                    "Pass --mode overwrite to replace them or --mode append to keep them, or only validate."
                )
                raise SpecError(f"{table} already holds rows", table.location.where, hint)
            stored = table.columns() if target.exists else {}
            evolution = target.prepare(good.columns, self.views.frame(good.view))
        self.report.warn(evolution.warnings)
        if retyped := [name for name, kind in evolution.columns.items() if stored.get(name, kind) != kind]:
            self.report.warn([warning(f"the load changes the type of {', '.join(retyped)} in {table}")])

    def _refuse_repeated_keys(self, good: DataFrame) -> None:
        settings, rows = self.migration.validation, self.planned.good
        if not self.migration.joins or not settings.key_columns:
            return
        keys = [rows.resolve(name, settings.keys_at) for name in settings.key_columns]
        grouped = [F.expr(sortable(identifier(name), rows.columns[name])) for name in keys]
        shown = [f"coalesce(left({as_text(identifier(n), rows.columns[n])}, 100), 'NULL')" for n in keys]
        figures = (
            F.count("*").alias("copies"),
            F.expr(f"min(concat_ws(', ', {', '.join(shown)}))").alias("key"),
        )
        with stage("checking the keys"), self.views.explain_errors("check the keys"):
            counted = good.groupBy(*(key.alias(f"k{n}") for n, key in enumerate(grouped))).agg(*figures)
            found = counted.where("copies > 1").orderBy("key").limit(_KEYS_NAMED + 1).collect()
        if found:
            named = "; ".join(f"({row.key}) {row.copies:,} times" for row in found[:_KEYS_NAMED])
            raise DataError(
                f"the joined rows repeat the key ({', '.join(keys)}): {named}"
                + ("; and more" if found[_KEYS_NAMED:] else ""),
                self.migration.joins[0].where,
                "Nothing was loaded. Make each join match at most one row, or add a column to key_columns.",
            )

    def _set_aside(self, bad: DataFrame, quarantine: Quarantine) -> DataFrame | None:
        if not self.planned.plan.rejected and self.batch.is_new:
            return None
        with stage("writing the quarantine"), self.views.explain_errors(f"write {quarantine.table}"):
            return quarantine.write(bad)

    def _account(self, rejected: DataFrame | None) -> Ledger:
        views, plan, report = self.views, self.planned.plan, self.report
        counts = judgement.count(views, plan)
        with views.explain_errors("count the rows"):
            tally = judgement.Tally(Counter(), Counter()) if rejected is None else judgement.tally(rejected)
            entering = [views.spark.sql(query).collect()[0][0] for query in self.planned.counted.values()]
            evidence.note_rows(report._details, rejected)
        evidence.note_plan(report._details, views, plan)
        mapped, _, report.row_rules = judgement.account(plan, counts, tally)
        totals = [*entering, mapped.quarantined + mapped.accepted]
        report.steps = [
            StepCount(name, "pre", *totals[n : n + 2]) for n, name in enumerate(self.planned.counted)
        ]
        changes = [step.rows_out - step.rows_in for step in report.steps]
        removed, added = sum(-n for n in changes if n < 0), sum(n for n in changes if n > 0)
        report.rows = Ledger(totals[0], removed, added, mapped.quarantined, mapped.accepted)
        return report.rows
