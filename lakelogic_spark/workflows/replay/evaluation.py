"""Evaluate quarantined rows again, and say for each whether it leaves. Nothing here changes a table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.plan import Compiled, RunConstants
from lakelogic_spark.compiler.quarantine import CHECK_GROUP, FAILED_RULES, REPLAY, ROW_ID, RUN_ID
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.delta.erasures import erased_from
from lakelogic_spark.engine.details import note_plan
from lakelogic_spark.engine.evaluate import evaluate
from lakelogic_spark.engine.events import stage
from lakelogic_spark.engine.inputs import link_relations, run_constants
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reports.model import Ledger, Results, RowRuleResult
from lakelogic_spark.reports.replay import Held, ReplayReport
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.workflows.replay import clashes
from lakelogic_spark.workflows.replay.claims import REASONS, content
from lakelogic_spark.workflows.replay.messages import IS_MESSAGE, read_again
from lakelogic_spark.workflows.replay.plan import ROW, NotReplayable, ReplayRecord, finish, resume, row_id

IS_UNPARSED = f"({CHECK_GROUP} <=> 'read')"

_REMOVED = "a later step removed the row, or a newer one of its key took its place"
_OTHER_TYPES = "its columns have other types than those of the other rows; replay it alone, with --run-id"


class _StillUnreadable(Exception):
    """No message of a group can be parsed. Each has its own verdict."""


@dataclass
class ReplayEvaluator:
    """Evaluates the selected `rows`, which are pinned, and is then what `load` gets.

    `holds` maps conditions on the rows to the reason for staying. Each of `records` needs its own plan.
    """

    contract: Contract
    rows: DataFrame
    holds: dict[str, str]
    links: Mapping[str, Batch]
    records: Sequence[tuple[bool, str]]
    latest: tuple[str | None, int | None]
    target: DeltaTarget
    staging: Staging
    stack: ExitStack
    report: ReplayReport
    verdicts: list[DataFrame] = field(default_factory=list)
    phases: dict[str, str] = field(default_factory=dict)
    batches: Sequence[Batch] = ()

    def __post_init__(self) -> None:
        self.views = self._new_views()
        self.run = self._constants(self.views)

    def measure(self) -> None:
        """Work out `good`, the `outcomes` of the selected rows, and the `results`."""
        good = self._accepted()
        with stage("counting rows"):
            self.outcomes = self.staging.materialize(self._outcomes(good))
            self.results = self._account(self.outcomes)
        self.good: DataFrame = self.rows.limit(0) if good is None else good.drop(ROW)

    @property
    def failed(self) -> DataFrame:
        """The rows that failed again, with the rules that they failed now."""
        rules = self.outcomes.select(ROW_ID, FAILED_RULES).where(f"{FAILED_RULES} IS NOT NULL")
        return self.rows.drop(FAILED_RULES).join(rules, ROW_ID)

    def _account(self, outcomes: DataFrame) -> Results:
        report, failures = self.report, Counter[str]()
        kinds = outcomes.groupBy("leaves", "note", FAILED_RULES).agg(F.count("*"), F.sum("copies"))
        read = removed = accepted = 0
        for leaves, note, failed, count, copies in kinds.collect():
            read, accepted = read + count, accepted + copies
            if leaves and copies:
                report.returned += count
            elif leaves:
                removed += count
            elif note:
                report.held.append(Held(note, count))
            else:
                report.failed += count
                failures.update(dict.fromkeys(failed, count))
        report.held.sort(key=lambda held: (-held.rows, held.reason))
        staying = read - removed - report.returned
        rules = [RowRuleResult(rule, phase, "error", failures[rule]) for rule, phase in self.phases.items()]
        return Results(Ledger(read, removed, accepted - report.returned, staying, accepted), row_rules=rules)

    def _accepted(self) -> DataFrame | None:
        """What the target is to get, with `ROW`. A row gives either all of its output or none."""
        passed = self._resume_all()
        if passed is None:
            return None
        views, contract = self.views, self.contract
        compiled = finish(contract, views, views.add_input("rows", self._undecided(passed)), self.run)
        self.report.warn(self.target.prepare(views.frame(compiled.good.view).drop(ROW)))
        self._evaluate(views, compiled)
        with stage("comparing with the target"), views.explain_errors("compare the rows with the target"):
            good = self.staging.materialize(views.frame(compiled.good.view))
            later = len(self.verdicts) - bool(compiled.plan.rejected)
            self._hold_clashes(good, *self.latest)
            return self._undecided(good, ROW, since=later)

    def _outcomes(self, good: DataFrame | None) -> DataFrame:
        """Per selected row: `leaves`, the `copies` that it gives, a `note`, and fresh reasons."""
        known = self.rows.selectExpr(
            ROW_ID, f"{content(self.rows.columns)} AS content", f"{self._held()} AS held"
        )
        nothing = self.rows.limit(0).selectExpr(f"{ROW_ID} AS {ROW}")
        verdicts = reduce(_union, self.verdicts, _verdict(nothing))
        first = verdicts.groupBy(F.col(ROW).alias(ROW_ID)).agg(
            F.max(F.struct(*REASONS, "note")).alias("verdict")
        )
        copies = (nothing if good is None else good).groupBy(F.col(ROW).alias(ROW_ID)).count()
        leaves = "held IS NULL AND verdict IS NULL"
        removed = f"IF({leaves} AND `count` IS NULL, {literal(_REMOVED)}, NULL)"
        fate = [f"{leaves} AS leaves", "coalesce(`count`, 0) AS copies"]
        fate += [
            f"coalesce(held, verdict.note, {removed}) AS note",
            *(f"verdict.{n} AS {n}" for n in REASONS),
        ]
        return (
            known.join(first, ROW_ID, "left")
            .join(copies, ROW_ID, "left")
            .selectExpr(ROW_ID, "content", *fate)
        )

    def _resume_all(self) -> DataFrame | None:
        """One plan for each way in which rows left the contract."""
        passed: list[tuple[DataFrame, Columns]] = []
        columns: Columns = {}
        mistakes = []
        for chosen, resume_rows, unparsed, record in self._groups():
            try:
                views, compiled = resume_rows(chosen, ReplayRecord.parse(record, unparsed=unparsed))
                own = compiled.good.columns
                if any(columns.get(find(name, columns) or name, kind) != kind for name, kind in own.items()):
                    raise NotReplayable(_OTHER_TYPES)
            except _StillUnreadable:
                continue
            except NotReplayable as reason:
                self.holds[chosen] = str(reason)
            except SpecError as error:
                mistakes.append(error)
                self.holds[chosen] = f"the contract does not fit the row: {error.problems[0].message}"
            else:
                columns |= {name: kind for name, kind in own.items() if not find(name, columns)}
                self._evaluate(views, compiled)
                passed.append((views.frame(compiled.good.view), own))
        if mistakes and not passed:
            raise mistakes[0]

        def aligned(rows: DataFrame, own: Columns) -> DataFrame:
            values = (
                f"CAST({identifier(name) if find(name, own) else 'NULL'} AS {kind.sql}) AS {identifier(name)}"
                for name, kind in columns.items()
            )
            lacks = hidden.LACKS if hidden.LACKS in rows.columns else f"NULL AS {hidden.LACKS}"
            return rows.selectExpr(*values, hidden.FILE, *[lacks] * has_flags)

        has_flags = any(hidden.LACKS in rows.columns for rows, _ in passed)
        return reduce(_union, (aligned(*group) for group in passed)) if passed else None

    def _groups(
        self,
    ) -> Iterator[tuple[str, Callable[[str, ReplayRecord], tuple[Views, Compiled]], bool, str]]:
        for unparsed, record in self.records:
            chosen = f"{IS_UNPARSED} = {literal(unparsed)} AND {REPLAY} <=> {literal(record)}"
            if unparsed and self.contract.source.topic:
                yield f"{chosen} AND {IS_MESSAGE}", self._resume_messages, unparsed, record
                chosen += f" AND NOT {IS_MESSAGE}"
            yield chosen, self._resume, unparsed, record

    def _resume_messages(self, chosen: str, entry: ReplayRecord) -> tuple[Views, Compiled]:
        free, table = self.rows.where(f"{chosen} AND {self._held()} IS NULL"), self.target.table
        stored = table.columns() if self.target.snapshot.exists else {}
        entry, texts, others = read_again(self.contract, free, entry, stored, self.staging, utc=self.run.utc)
        self.verdicts.append(_verdict(others))
        if texts is None:
            raise _StillUnreadable
        return self._plan(texts, entry)

    def _resume(self, chosen: str, entry: ReplayRecord) -> tuple[Views, Compiled]:
        holds = entry.holds(self.rows.columns)
        self.holds |= {f"{chosen} AND {condition}": reason for condition, reason in holds.items()}
        free = self.rows.where(f"{chosen} AND {self._held()} IS NULL")
        if holds and ("TRUE" in holds or free.isEmpty()):
            raise NotReplayable(next(iter(holds.values())))
        return self._plan(free.selectExpr(*entry.texts()), entry)

    def _plan(self, rows: DataFrame, entry: ReplayRecord) -> tuple[Views, Compiled]:
        views = self._new_views()
        with stage("planning"):
            texts = views.add_input("quarantine", rows)
            links = link_relations(views, self.links)
            return views, resume(self.contract, views, texts, entry, links, self._constants(views))

    def _evaluate(self, views: Views, compiled: Compiled) -> None:
        plan = compiled.plan
        self.report.warn(plan.warnings)
        note_plan(self.report._details, views, plan)
        for group in plan.groups:
            self.phases |= {c.rule: group.phase for c in group.checks.values() if c.severity == "error"}
        evaluation = evaluate(views, compiled, self.staging)
        if plan.rejected:
            bad = evaluation.bad.withColumn(ROW, F.expr(row_id("_lakelogic_source")))
            with stage("judging"), views.explain_errors("judge the rows"):
                self.verdicts.append(self.staging.materialize(_verdict(bad)))

    def _hold_clashes(self, good: DataFrame, latest: str | None, version_before: int | None) -> None:
        contract, views, evolution = self.contract, self.views, self.target.evolution
        if contract.target.strategy == "append":
            return
        typed = (
            f"{sql} AS {identifier(n)}" for n, sql in evolution.expressions.items() if find(n, good.columns)
        )
        runs = self.rows.selectExpr(
            f"{ROW_ID} AS {ROW}", f"{RUN_ID} <=> {literal(latest)} AS {clashes.IS_LATEST}"
        )
        batch = views.add_input("batch", good.selectExpr(*typed, ROW).join(runs, ROW))
        stored = rewritten = views.add_input(
            "stored", self.target.table.read(self.target.snapshot.history[0].version)
        )
        if version_before is not None and clashes.is_unordered(contract, stored.columns):
            with suppress(*SPARK_ERRORS):  # After a VACUUM, every stored row counts as rewritten.
                rewritten = self._changed_since(stored, version_before)
        if queries := clashes.clashes(contract, batch, stored, rewritten):
            self.verdicts.append(
                self.staging.materialize(_verdict(views.spark.sql(" UNION ALL ".join(queries))))
            )

    def _changed_since(self, stored: Relation, version: int) -> Relation:
        before = self.views.add_input("before", self.target.table.read(version))
        changed = self.views.spark.sql(clashes.changed_since(stored, before))
        keys = changed.select(*map(identifier, self.contract.target.key))
        return self.views.add_input("rewritten", self.staging.materialize(keys))

    def _undecided(self, rows: DataFrame, column: str = "", since: int = 0) -> DataFrame:
        """`rows` without those that came from a row with a verdict against it."""
        if not self.verdicts[since:]:
            return rows
        decided = reduce(_union, self.verdicts[since:]).selectExpr(f"{ROW} AS {hidden.PREFIX}decided")
        return rows.join(
            decided, F.expr(f"{column or row_id(hidden.FILE)} = {hidden.PREFIX}decided"), "left_anti"
        )

    def _held(self) -> str:
        branches = " ".join(f"WHEN {sql} THEN {literal(reason)}" for sql, reason in self.holds.items())
        return f"CASE {branches} END" if branches else "CAST(NULL AS STRING)"

    def _new_views(self) -> Views:
        return self.stack.enter_context(
            Views(self.rows.sparkSession, hide_values_in_errors=bool(self.contract.masked))
        )

    def _constants(self, views: Views) -> RunConstants:
        run = run_constants(views, self.contract, self.report.run_id, self.report.started_at, "")
        return replace(run, erased=erased_from(views, self.target.table))


def _union(one: DataFrame, other: DataFrame) -> DataFrame:
    return one.union(other)


def _verdict(rows: DataFrame) -> DataFrame:
    """`ROW`, with the rules that it failed or a note on why it stays."""
    kinds = dict.fromkeys(REASONS, "ARRAY<STRING>") | {"note": "STRING"}
    # A data column may be called "note" too, and only rows that failed a rule have data columns.
    given = REASONS if REASONS[0] in rows.columns else set(rows.columns)
    return rows.selectExpr(
        ROW, *(n if n in given else f"CAST(NULL AS {kind}) AS {n}" for n, kind in kinds.items())
    )
