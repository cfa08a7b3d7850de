"""One run of a contract: analyse, judge, write the quarantine, apply the gates, commit."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.delta import run_log
from lakelogic_spark.delta.marks import BatchId, commits_not_rolled_back
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.state import State
from lakelogic_spark.delta.table import Commit
from lakelogic_spark.engine import evaluate as judgement
from lakelogic_spark.engine import evidence, inputs
from lakelogic_spark.engine.destinations import Destinations, Place, destinations, no_target, require_apart
from lakelogic_spark.engine.events import stage, timed
from lakelogic_spark.engine.gates import apply_gates
from lakelogic_spark.errors import LakelogicError, RunError, SpecError, brief, warning
from lakelogic_spark.reports.model import Ledger
from lakelogic_spark.reports.run import RunReport, now
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files import source as increments
from lakelogic_spark.sources.selection import Chosen
from lakelogic_spark.spark.background import Background, background
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.session import spark_session
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.targets import strategies as publish
from lakelogic_spark.targets.delta import Target
from lakelogic_spark.targets.files import require_disposable

_SMALL_BATCH = 2_000_000
"""Up to this many values, judging the rows once more is quicker than reading the quarantine back."""


def run_contract(
    contract: Contract,
    spark: SparkSession | None = None,
    *,
    source: inputs.Data | None = None,
    links: Mapping[str, inputs.Data] | None = None,
    target: Place = None,
    quarantine: Place = None,
    run_id: str | None = None,
    dry_run: bool = False,
    full_refresh: bool = False,
) -> RunReport:
    """Run a contract and return its report. A failure raises a `LakelogicError` with it as `.report`.

    `source` and each of `links` is a DataFrame or a location. Without `spark`, the active session is
    used, or one is started and stopped again.
    """
    if run_id is not None and not str(run_id).strip():
        raise SpecError("the run id is empty", hint="Name the batch, or leave it out.")
    batch = BatchId.of(contract.name, run_id)
    report = RunReport(contract.name, batch.run_id, dry_run=dry_run)
    report.warn(contract.warnings)
    with ExitStack() as stack:
        spark = spark or stack.enter_context(spark_session())
        stack.enter_context(quiet_query_logs())
        places = None
        try:
            with timed(report.timings), wrap_spark_errors("run the contract"):
                places = destinations(spark, contract, target, quarantine)
                if places is None and not dry_run:
                    raise no_target(contract)
                _Run(spark, contract, batch, report, places, full_refresh).perform(source, links or {})
        except LakelogicError as error:
            report.status, report.error, error.report = "failed", brief(error), report
            _finish(places if not isinstance(error, SpecError) else None, batch, report)
            raise
        _finish(places, batch, report)
    return report


def _finish(places: Destinations | None, batch: BatchId, report: RunReport) -> None:
    report.finished_at = now()
    if places and places.run_log and not report.dry_run:
        try:
            with wrap_spark_errors(f"write the run log {places.run_log}"):
                run_log.record(places.run_log, batch, report)
        except LakelogicError as error:  # Failing now would make a scheduler load the batch again.
            report.warn(error.problems)


@dataclass
class _Run:
    spark: SparkSession
    contract: Contract
    batch: BatchId
    report: RunReport
    places: Destinations | None
    full_refresh: bool
    target: Target | None = None
    quarantine: Quarantine | None = None
    state: State | None = None

    def perform(self, data: inputs.Data | None, links: Mapping[str, inputs.Data]) -> None:
        report = self.report
        self.open_outputs(incremental=data is None or inputs.is_location(data))
        staging = Staging(self.spark, self.places.target if self.places else None, self.batch.key)
        if self.state and not report.dry_run:
            self.state.catch_up()
        if self.target and not report.dry_run and (commit := self.target.published()):
            staging.sweep()
            return self.skip(commit, data)
        with background(self.spark) as threads:
            with stage("reading"):
                # An increment may hold nothing, and then nothing else is worth opening.
                opening = None if self.state else self.open_the_rest(threads, links)
                selection = self.select(data)
                report.warn(selection.warnings)
                if selection.source is None:
                    report.status, report.source["nothing_new"] = "succeeded", True
                    return None
                opened = (opening or self.open_the_rest(threads, links)).result()
            try:
                with staging, Views(self.spark, hide_values_in_errors=bool(self.contract.masked)) as views:
                    self.load(views, staging, selection.source, selection, opened)
            finally:
                report.warn(staging.warnings)
        return None

    def open_the_rest(
        self, threads: Background, links: Mapping[str, inputs.Data]
    ) -> Future[dict[str, Batch]]:
        """Start on the links, and on the logs of the tables to write. A fault in a log shows at its write."""
        opening = threads.start(lambda: inputs.open_links(self.spark, self.contract, links))
        if self.quarantine and self.quarantine.owned.exists() and not self.report.dry_run:
            threads.start(self.quarantine.table.load_state)
        if self.target and self.target.exists and not self.report.dry_run:
            threads.start(self.target.table.load_state)
        return opening

    def open_outputs(self, *, incremental: bool) -> None:
        places, contract = self.places, self.contract
        if places is None:
            return
        self.report.target = {"location": str(places.target), "strategy": contract.target.strategy}
        self.report.quarantine = {"location": str(places.quarantine)}
        self.quarantine = Quarantine(places.quarantine, self.batch, contract.quarantine.storage_path)
        self.quarantine.owned.exists()
        for table, location in (
            (places.target, contract.target.storage_path),
            (places.quarantine, contract.quarantine.storage_path),
        ):
            if location and table.path:
                self.report.warn([warning(f"'location' is not used, as {table} is not in a metastore")])
            elif location:
                Location(location, contract.where).resolved()
        if contract.target.format != "delta":
            publish.require_plain_files(places.target, contract)
        else:
            self.target = Target(places.target, contract.target, self.batch)
            if (
                self.target.exists
                and not contract.target.partition_by
                and contract.target.evolution != "overwrite"
                and not self.full_refresh
            ):
                # The table's own partitions turn empty text into NULL too.
                partitions = tuple(places.target.partition_columns())
                self.contract = replace(contract, target=replace(contract.target, partition_by=partitions))
        if self.target and places.state and incremental:
            self.state = State(places.state, self.target, self.quarantine, full_refresh=self.full_refresh)
        elif self.full_refresh:
            self.full_refresh = False
            self.report.warn(
                [
                    warning(
                        "--full-refresh has no effect on a load that is not incremental",
                        contract.selection.where,
                    )
                ]
            )
        if self.target and self.full_refresh:
            others = {
                c.note["contract"]
                for c in commits_not_rolled_back(self.target.history)
                if c.note.get("contract", contract.name) != contract.name
            }
            if others:
                raise SpecError(
                    f"a full refresh would wipe what {', '.join(sorted(others))} wrote to {places.target}",
                    hint="Drop the table, and run each contract again.",
                )

    def select(self, data: inputs.Data | None) -> Chosen:
        spec = self.contract.source
        if data is not None and not isinstance(data, str | os.PathLike):
            self.report.source["location"] = "DataFrame"
            return Chosen(inputs.given(data))
        source = spec if data is None else spec.with_location(os.fspath(data))
        if not source.location.text:
            raise SpecError(
                "the contract names no source",
                self.contract.selection.where,
                "Set source.path, or pass --source.",
            )
        self.report.source["location"] = source.location.text
        if self.places:
            require_apart(self.contract, source.location, self.places.target)
        return increments.select(self.spark, self.contract, source, self.state)

    def skip(self, commit: Commit | None, data: inputs.Data | None = None) -> None:
        """The report of a published batch repeats the ledger that its commit recorded."""
        report = self.report
        report.status = "skipped"
        if commit:
            report.rows, report.target["version"] = Ledger(**commit.note.get("rows", {})), commit.version
            report.source["location"] = commit.note.get("source", "")
            if isinstance(data, str | os.PathLike) and os.fspath(data) != report.source["location"]:
                report.warn(
                    [
                        warning(
                            f"run id {report.run_id} was used for {report.source['location']}, "
                            f"so {data} was not read",
                            hint="Give each batch its own run id.",
                        )
                    ]
                )

    def load(
        self,
        views: Views,
        staging: Staging,
        source: Batch,
        selection: Chosen,
        links: Mapping[str, Batch],
    ) -> None:
        contract, report, target = self.contract, self.report, self.target
        report.source |= source.detected
        report.warn(problem for read in (source, *links.values()) for problem in read.warnings)
        run = inputs.facts(views, contract, self.batch.run_id, report.started_at, report.source["location"])
        with stage("planning"):
            planned = inputs.plan(views, contract, source, links, run)
        plan = planned.plan
        report.warn(plan.warnings)
        evidence.note_plan(report._details, views, plan)
        report.execution = {
            "mode": "staged" if plan.staged else "direct",
            "reason": "; ".join(dict.fromkeys(plan.staged.values()))
            or "the inputs are pinned and every query of them gives the same rows",
        }
        if target:
            with views.explain_errors("compare the batch with the target"):
                report.warn(
                    publish.prepare(
                        target, contract, views.frame(planned.good.view), full_refresh=self.full_refresh
                    )
                )

        elif self.places:
            folder = publish.output_folder(self.places.target, contract, self.batch)
            require_disposable(
                self.spark, folder, inputs.files_read(self.spark, contract, [source, *links.values()])
            )
        judgement.stage_views(views, plan, staging)
        judgement.check_links(views, plan)
        counts = judgement.count(views, plan)
        report.dataset_rules = judgement.measure(views, planned)
        facts = self.state.plan(selection.position, source.files) if self.state and not report.dry_run else {}

        with stage("quarantining"), views.explain_errors("write the quarantine"):
            is_small = max(counts.rows.values()) * len(planned.good.columns) <= _SMALL_BATCH
            tally = self.set_aside(views.frame(planned.bad.view) if plan.rejected else None, is_small)
        report.rows, report.steps, report.row_rules = judgement.account(plan, counts, tally)
        if report.dry_run:
            with stage("trying the output"), views.explain_errors("evaluate the output"):
                views.frame(planned.good.view).write.format("noop").mode("overwrite").save()
        apply_gates(contract, report, full_refresh=self.full_refresh)
        if report.dry_run or (
            report.rows.read == 0 and contract.selection.empty_behavior == "skip" and not self.state
        ):
            report.status = "succeeded"
            return

        for read in (source, *links.values()):
            read.verify(self.spark)
        with stage("publishing"), views.explain_errors("write the target"):
            self.publish(views, views.frame(planned.good.view), run, facts)

    def set_aside(self, bad: DataFrame | None, is_small: bool) -> judgement.Tally:
        """Write the quarantine, and tally its rows: a large batch's from the table, which saves a scan."""
        quarantine = None if self.report.dry_run else self.quarantine
        if quarantine and bad is not None and not is_small:
            bad, quarantine = quarantine.write(bad), None
        tally = judgement.tally(bad)
        if quarantine and bad is not None and tally.by_group:
            quarantine.put(bad)
        elif quarantine:
            quarantine.clear()
        evidence.note_rows(self.report._details, bad)
        return tally

    def publish(
        self, views: Views, good: DataFrame, run: inputs.RunConstants, facts: Mapping[str, object]
    ) -> None:
        contract, report, state = self.contract, self.report, self.state
        assert self.places is not None and self.quarantine is not None
        if self.target is None:
            publish.write_files(self.places.target, contract, self.batch, good, report.rows.accepted)
            report.status = "succeeded"
            return
        facts = {**facts, "rows": asdict(report.rows), "source": report.to_dict()["source"]["location"]}
        try:
            published = publish.publish(
                self.target,
                contract,
                views,
                good,
                run,
                report.rows.accepted,
                facts,
                full_refresh=self.full_refresh,
                key=state.key if state else "",
            )
        except Exception as error:
            if state and "Concurrent" in f"{type(error).__name__} {str(error)[:2000]}":
                self.quarantine.undo()
            raise
        if published is None or published.commit is None:
            self.quarantine.undo()
            if state:
                raise RunError(
                    "another run loaded this increment first",
                    hint="Run again, to load whatever is still new.",
                )
            return self.skip(self.batch.published_in(self.target.table.history()))
        report.target |= {"version": published.commit.version, **published.counts}
        if state:
            state.confirm(published.commit)
        report.status = "succeeded"
