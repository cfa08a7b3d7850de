"""One replay: select quarantined rows, judge them again, claim, commit and settle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.compiler.quarantine import (
    CONTRACT,
    FAILED_RULES,
    REPLAY,
    REPLAY_ID,
    ROW_ID,
    RUN_ID,
    STATE,
)
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Table, register_mentioned
from lakelogic_spark.engine import evidence, inputs
from lakelogic_spark.engine.destinations import Place, destinations, no_target
from lakelogic_spark.engine.events import stage, timed
from lakelogic_spark.errors import DataError, LakelogicError, RunError, SpecError, brief, suggest, warning
from lakelogic_spark.reports.model import Ledger, RowRuleResult
from lakelogic_spark.reports.replay import Held, ReplayReport
from lakelogic_spark.reports.run import now
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import literal, literals
from lakelogic_spark.targets import strategies as publish
from lakelogic_spark.targets.delta import Target
from lakelogic_spark.workflows.replay.claims import Claims
from lakelogic_spark.workflows.replay.evaluation import IS_UNPARSED, ReplayEvaluator
from lakelogic_spark.workflows.replay.plan import ROW
from lakelogic_spark.workflows.replay.runs import Runs

MAX_RUNS = 10_000
MAX_PLANS = 50
"""One plan is made for each gate and set of columns among the selected rows."""


def replay_contract(
    contract: Contract,
    spark: SparkSession,
    *,
    links: Mapping[str, inputs.Data] | None = None,
    target: Place = None,
    quarantine: Place = None,
    run_ids: Sequence[str] = (),
    rules: Sequence[str] = (),
    dry_run: bool = False,
) -> ReplayReport:
    """Replay the active rows, or those of `run_ids` that failed one of `rules`. An error has `.report`."""
    report = ReplayReport(contract.name, BatchId.of(contract.name, None).run_id, dry_run=dry_run)
    report.warn(contract.warnings)
    try:
        with timed(report.timings), quiet_query_logs(), wrap_spark_errors("replay the quarantine"):
            places = destinations(spark, contract, target, quarantine)
            if places is None:
                raise no_target(contract)
            if contract.target.format != "delta":
                message = f"replay needs a Delta target, and the format is {contract.target.format}"
                raise SpecError(message, contract.target.where, "Run the batch again with its --run-id.")
            report.target = {"location": str(places.target), "strategy": contract.target.strategy}
            report.source["location"] = report.quarantine["location"] = str(places.quarantine)
            if Quarantine(places.quarantine, BatchId(contract.name, report.run_id)).owned.exists():
                _Replay(contract, places.target, places.quarantine, report, run_ids, rules).perform(
                    links or {}
                )
            else:
                report.warn([warning(f"there is no quarantine at {places.quarantine}")])
            report.status = "succeeded"
    except LakelogicError as error:
        report.error, error.report = brief(error), report
        raise
    finally:
        report.finished_at = now()
    return report


@dataclass
class _Replay:
    contract: Contract
    table: Table
    quarantine: Table
    report: ReplayReport
    run_ids: Sequence[str]
    rules: Sequence[str]

    def perform(self, links: Mapping[str, inputs.Data]) -> None:
        spark, report = self.table.spark, self.report
        with stage("selecting rows"):
            claims = self.close_open_claims()
            batch = BatchId(claims.name, report.run_id, is_new=True)
            spec = self.contract.target
            # A replay adds to the batch that an overwrite left.
            adding = replace(spec, strategy="append") if spec.strategy == "overwrite" else spec
            target = Target(self.table, adding, batch)
            runs = Runs(target.history, overwrites=spec.strategy == "overwrite")
            rows = self.selected(claims.name)
            holds, groups = self.survey(rows, runs, claims.name)
        if not holds and not groups:
            return
        contract = self.contract
        if target.exists and not spec.partition_by:
            contract = replace(
                contract, target=replace(spec, partition_by=tuple(self.table.partition_columns()))
            )
        opened = inputs.open_links(spark, contract, links) if groups else {}
        register_mentioned(spark, user_sql(contract))
        with Staging(spark, self.table, batch.key) as staging, ExitStack() as stack:
            judging = ReplayEvaluator(contract, rows, holds, opened, target, staging, stack, report)
            good = judging.accepted(groups, runs.latest(claims.name))
            with stage("counting rows"):
                outcomes = staging.materialize(judging.outcomes(good))
                self.account(outcomes, judging.phases)
            failed = outcomes.select(ROW_ID, FAILED_RULES).where(f"{FAILED_RULES} IS NOT NULL")
            evidence.note_rows(report._details, rows.drop(FAILED_RULES).join(failed, ROW_ID))
            if not report.dry_run:
                with stage("claiming rows"), judging.views.explain_errors(f"update {self.quarantine}"):
                    judged = judging.views.add_input("outcomes", outcomes)
                    claims.take(report.run_id, judged.sql, rows.columns, report.rows.read)
                if good is not None and report.rows.accepted:
                    self.publish(judging, replace(contract, target=adding), good.drop(ROW))
                if report.rows.quarantined < report.rows.read:
                    with stage("marking rows"):
                        claims.settle(report.run_id)
        report.warn(staging.warnings)

    def close_open_claims(self) -> Claims:
        claim = F.expr(f"IF({STATE} = 'replaying', {REPLAY_ID}, NULL)")
        found = self.quarantine.read().groupBy(CONTRACT, claim).count().limit(MAX_RUNS).collect()
        claims = Claims(self.quarantine, self.table, self.owner({row[0] for row in found if row[0]}))
        for name, replay_id, count in found:
            if name != claims.name or replay_id is None:
                continue
            if self.report.dry_run:
                outcome = "this dry run leaves them out"
            elif claims.recover(replay_id):
                outcome = "it had published them, and they are now marked"
            else:
                outcome = "it had not published them, and they are active again"
            self.report.warn([warning(f"replay {replay_id} left {count:,} rows claimed; {outcome}")])
        return claims

    def owner(self, names: set[str]) -> str:
        """Whose rows to replay. A copy of a contract under a new file name takes over the original's."""
        name = self.contract.name
        if name in names or not names:
            return name
        history = self.table.history() if self.table.exists() else []
        if len(names) == 1 and {commit.note.get("contract") for commit in history} - {None} == names:
            self.report.warn(
                [warning(f"{name} has never run here, so the rows of {min(names)} are replayed")]
            )
            return min(names)
        hint = "Rows belong to the contract file of that name."
        self.report.warn(
            [warning(f"{self.quarantine} holds only rows of {', '.join(sorted(names))}", hint=hint)]
        )
        return name

    def selected(self, name: str) -> DataFrame:
        rows = self.quarantine.read(self.quarantine.version())
        rows = rows.where(f"{CONTRACT} = {literal(name)} AND {STATE} = 'active'")
        for what, wanted, values in (
            ("is of run", self.run_ids, f"array({RUN_ID})"),
            ("has failed rule", self.rules, FAILED_RULES),
        ):
            if wanted:
                present = rows.selectExpr(f"explode({values})").distinct().limit(MAX_RUNS).collect()
                known = sorted(row[0] for row in present if row[0])
                self.report.warn(
                    warning(f"no active row {what} '{word}'", hint=suggest(word, known))
                    for word in wanted
                    if word not in known
                )
                rows = rows.where(f"arrays_overlap({values}, array({literals(wanted)}))")
        return rows

    def survey(self, rows: DataFrame, runs: Runs, name: str) -> tuple[dict[str, str], list[tuple[bool, str]]]:
        """Conditions and reasons for the runs whose rows must stay, and the other rows' entries."""
        figures = F.min("_lakelogic_processed_at"), F.count("*")
        found = rows.groupBy(RUN_ID, F.expr(IS_UNPARSED), REPLAY).agg(*figures).limit(MAX_RUNS + 1).collect()
        held: dict[str, dict[str, None]] = {}
        groups: Counter[tuple[bool, str]] = Counter()
        for run_id, unparsed, record, started, count in found:
            if reason := runs.reason_to_hold(BatchId(name, run_id), started, is_named=run_id in self.run_ids):
                held.setdefault(reason, {})[run_id or ""] = None
            else:
                groups[unparsed, record] += count
        if len(found) > MAX_RUNS or len(groups) > MAX_PLANS:
            raise SpecError(
                f"the rows are of over {MAX_RUNS:,} runs, or over {MAX_PLANS} sets of gate and columns",
                hint="Replay them in parts, with --run-id or --rule.",
            )
        if found and rows.agg(F.count_distinct(ROW_ID)).collect()[0][0] != sum(row[-1] for row in found):
            raise DataError(
                f"rows of {self.quarantine} share a {ROW_ID}, or have none",
                hint="Give each row that was inserted or copied a new one.",
            )
        holds = {f"coalesce({RUN_ID}, '') IN ({literals(ids)})": reason for reason, ids in held.items()}
        return holds, [group for group, _ in groups.most_common()]

    def account(self, outcomes: DataFrame, phases: Mapping[str, str]) -> None:
        report, failures = self.report, Counter[str]()
        kinds = outcomes.groupBy("leaves", "note", FAILED_RULES).agg(F.count("*"), F.sum("copies"))
        read = removed = accepted = 0
        for leaves, note, rules, count, copies in kinds.collect():
            read, accepted = read + count, accepted + copies
            if leaves and copies:
                report.returned += count
            elif leaves:
                removed += count
            elif note:
                report.held.append(Held(note, count))
            else:
                report.failed += count
                failures.update(dict.fromkeys(rules, count))
        report.held.sort(key=lambda held: (-held.rows, held.reason))
        staying = read - removed - report.returned
        report.rows = Ledger(read, removed, accepted - report.returned, staying, accepted)
        report.row_rules = [
            RowRuleResult(rule, phase, "error", failures[rule]) for rule, phase in phases.items()
        ]

    def publish(self, judging: ReplayEvaluator, contract: Contract, good: DataFrame) -> None:
        report, target = self.report, judging.target
        facts = {"replay": True, "rows": asdict(report.rows)}
        with stage("publishing"), judging.views.explain_errors("write the target"):
            published = publish.publish(
                target,
                contract,
                judging.views,
                good,
                judging.run,
                report.rows.accepted,
                facts,
                key=target.batch.key,
            )
        if published is None or published.commit is None:
            raise RunError("another replay took over these rows", hint="Replay again, to see what is left.")
        commit, judged_at = published.commit, target.history[0].version
        if self.contract.target.strategy != "append" and commit.version > judged_at + 1:
            between = (c for c in self.table.history() if judged_at < c.version < commit.version)
            if any("run_id" in other.note and not other.note.get("released") for other in between):
                target.revert(commit, f"a run wrote to {self.table} during the replay")
        report.target |= {"version": commit.version, **published.counts}
