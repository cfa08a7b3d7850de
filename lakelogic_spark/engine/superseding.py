"""Which quarantined rows a contract's batch has settled, so that `active` ones need attention, once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts.convert import Cast, NoCast, cast
from lakelogic_spark.compiler.casts.ordering import order_of
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.plan import Count
from lakelogic_spark.compiler.quarantine import OWN_COLUMNS, RAW, ROW_ID, RUN_ID, SOURCE, stored_name
from lakelogic_spark.compiler.transforms.backfill import within
from lakelogic_spark.delta.attempts import newest_forgotten
from lakelogic_spark.delta.marks import Commit, marked_commits
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.evaluate import Evaluation
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, identifiers, literal, literals
from lakelogic_spark.sql.types import DATE, STRING, DataType, find

_CONTENT = hidden.PREFIX + "content"


@dataclass
class Superseder:
    """Looks at the rows that were active `before` a batch wrote its own, so that of two runs only one does.

    The cursor of an increment sees to the rows of its failed and undone batches.
    """

    contract: Contract
    quarantine: Quarantine
    target: Table
    is_increment: bool
    earlier_runs: Sequence[str] = field(default=(), init=False)
    evaluation: Evaluation | None = field(default=None, init=False)

    def before(self, evaluation: Evaluation | None) -> None:
        """Without an evaluation, a retry is finishing the batch of a run that died after its commit."""
        self.evaluation = evaluation
        if self._is_stream:
            return
        # Under append, an increment's row is another event than an equal one before it.
        if not self.is_increment or self._replaces_rows:
            runs = self.quarantine.runs_with_active_rows(condition=self._may_be_settled)
            self.earlier_runs = [run for run in runs if run != self.quarantine.batch_id.run_id]

    def published(self) -> None:
        if self.evaluation is None:
            self.before(None)
        if self._is_stream:
            # Equal messages are two events, and the runs are too many to list.
            if self.evaluation and self.contract.target.is_keyed and self.quarantine.owned.exists():
                earlier = self.quarantine.active().where(
                    f"{RUN_ID} != {literal(self.quarantine.batch_id.run_id)}"
                )
                self._supersede(self._corrected(earlier))
        elif self.earlier_runs and self._is_whole:
            self.quarantine.supersede_runs(list(self.earlier_runs))
        elif self.earlier_runs:
            self._supersede(self._settled())

    def abandoned(self) -> None:
        """A published run's copy of a row stays active, as only that one can be replayed."""
        if self.earlier_runs and not self.is_increment:
            unpublished = self._unpublished()
            stale = self._rows(unpublished)
            sound = self._rows([run for run in self.earlier_runs if run not in unpublished])
            copies = [self._copies(self._ours, sound)] if self._counts_copies_once else []
            self._supersede([*copies, self._copies(stale, self._ours), stale.where(self._is_read_again)])

    def _settled(self) -> Iterator[DataFrame]:
        spec, days = self.contract.target, self.contract.selection.backfill
        earlier = self._rows(self.earlier_runs)
        if self._counts_copies_once:
            yield self._copies(earlier, self._ours)
        if not self.is_increment and (unpublished := self._unpublished()):
            yield self._copies(self._rows(unpublished), self._ours)
            yield self._rows(unpublished).where(self._is_read_again)
        if days:
            declared = self.contract.field(days.column)
            kind = declared.type if declared else DATE
            day = self._value(earlier, days.column, kind)
            unknown = f"{day.value} IS NULL AND {self._is_read_again}"
            if any(count.phase == "pre" for count in self._filters()):  # Rows with no date were not judged.
                unknown += f" AND ({RAW} IS NOT NULL OR NOT {day.ok()})"
            yield earlier.where(f"{within(days, day.value, kind)} OR {unknown}")
        if self.evaluation and (period := self.evaluation.batches[0].period):
            kind = period.field.type if period.field else period.kind
            times = (self._value(earlier, name, kind).value for name in (period.published, period.column))
            yield earlier.where(period.holds(f"coalesce({', '.join(times)})", kind))
        if spec.key and self.evaluation:
            yield from self._corrected(earlier if spec.is_keyed else earlier.where(self._is_read_again))

    def _corrected(self, earlier: DataFrame) -> Iterator[DataFrame]:
        """The rows whose key the batch has accepted: under scd2 at the same time, else no earlier."""
        assert self.evaluation
        spec, good = self.contract.target, self.evaluation.good
        columns = columns_of(good)
        same = [*spec.key, *([spec.scd2.timestamp] if spec.scd2 and spec.scd2.timestamp else [])]
        ordering = [] if spec.scd2 else list(spec.sequence_by)
        names = [find(name, columns) or "" for name in (*same, *ordering)]
        post = [step for step in self.contract.steps if step.phase == "post"]
        is_comparable = all(names) and not any(columns[name].children for name in names)
        if not is_comparable or not Effects(self.contract).untouched(names, post):
            return
        values = [self._value(earlier, name, columns[name]).value for name in names]
        theirs = earlier.selectExpr(ROW_ID, SOURCE, *(f"{sql} AS old{n}" for n, sql in enumerate(values)))
        ours = good.selectExpr(*(f"{identifier(name)} AS new{n}" for n, name in enumerate(names)))
        matches = [f"old{n} = new{n}" for n in range(len(same))]
        if places := range(len(same), len(names)):
            old, new = (
                ", ".join(f"{self._order(f'{side}{n}', names[n], columns[names[n]])} AS c{n}" for n in places)
                for side in ("old", "new")
            )
            is_known = all_of(f"old{n} IS NOT NULL" for n in places)
            matches.append(f"IF({is_known}, struct({old}) <= struct({new}), {self._is_read_again})")
        yield theirs.join(ours, F.expr(all_of(matches)), "left_semi")
        if not self.is_increment and not self.contract.selection.backfill:
            # Such a row cannot be followed, and is in the batch's own rows again unless it was corrected.
            has_no_key = any_of(f"old{n} IS NULL" for n in range(len(same)))
            yield theirs.where(f"{has_no_key} AND {self._is_read_again}")

    def _order(self, sql: str, column: str, kind: DataType) -> str:
        return order_of(sql, kind, self.contract.field(column), self.contract.values).key

    def _value(self, rows: DataFrame, column: str, kind: DataType) -> Cast:
        """A column of the quarantine, which is text, as the contract reads it."""
        declared, nothing = self.contract.field(column), Cast(f"CAST(NULL AS {kind.sql})")
        if not (name := find(stored_name(column), rows.columns)):
            return nothing
        values, utc = declared.values if declared else self.contract.values, is_utc(self.target.spark)
        try:
            return cast(identifier(name), STRING, kind, values, utc=utc)
        except NoCast:
            return nothing

    def _copies(self, rows: DataFrame, others: DataFrame) -> DataFrame:
        """Those of `rows` that are among `others`. Only a key makes a row the same in another file."""
        source = f"IF({RAW} IS NULL, NULL, {SOURCE})" if self.contract.target.is_keyed else SOURCE
        data = identifiers([*(name for name in rows.columns if name not in OWN_COLUMNS), RAW])
        content = f"to_json(array({source}, {data})) AS {_CONTENT}"
        return rows.selectExpr(ROW_ID, content).join(others.selectExpr(content), _CONTENT, "left_semi")

    def _supersede(self, found: Iterator[DataFrame] | list[DataFrame]) -> None:
        parts = [rows.select(ROW_ID) for rows in found]
        if parts and not (ids := reduce(lambda one, other: one.union(other), parts)).isEmpty():
            with Views(self.target.spark) as views:
                self.quarantine.supersede_rows(views.add_input("settled", ids).sql)

    def _unpublished(self) -> list[str]:
        """The earlier runs that the target's history shows were never committed, or were undone."""
        if self.contract.target.format != "delta":
            return []
        wanted = set(self.earlier_runs)

        def missing(commits: Sequence[Commit]) -> set[str]:
            marks = (mark for _, mark in marked_commits(commits) if mark.contract == self.contract.name)
            return wanted - {mark.run_id for mark in marks}

        history = Snapshot(self.target).recent(lambda commits: not missing(commits))
        if not (runs := sorted(missing(history))) or newest_forgotten(history) < 0:
            return runs
        recent = self._rows(runs).where(f"_lakelogic_processed_at > TIMESTAMP {literal(history[-1].time)}")
        return [row[0] for row in recent.select(RUN_ID).distinct().limit(len(runs)).collect()]

    def _rows(self, run_ids: Sequence[str]) -> DataFrame:
        return self.quarantine.active().where(f"{RUN_ID} IN ({literals(run_ids)})" if run_ids else "FALSE")

    def _filters(self) -> list[Count]:
        counts = self.evaluation.compiled.plan.counts if self.evaluation else []
        return [count for count in counts if isinstance(count, Count) and count.step == "backfill"]

    @property
    def _ours(self) -> DataFrame:
        return self._rows([self.quarantine.batch_id.run_id])

    @property
    def _is_stream(self) -> bool:
        return self.is_increment and self.contract.selection.is_stream and not self._is_whole

    @property
    def _is_whole(self) -> bool:
        """Whether the batch stands for everything that the contract has loaded."""
        spec, selection = self.contract.target, self.contract.selection
        batch = self.evaluation.batches[0] if self.evaluation else None
        if selection.backfill or (selection.window and spec.strategy != "overwrite"):
            return False
        is_table = bool(batch and batch.version is not None and not self.is_increment)
        is_snapshot = bool(spec.reconcile and not spec.reconcile.scope)
        is_all = bool(batch and batch.is_whole) or ((is_table or is_snapshot) and spec.is_keyed)
        return spec.strategy == "overwrite" or is_all

    @property
    def _counts_copies_once(self) -> bool:
        """Two DataFrames that are appended are two deliveries, even if they have a row in common."""
        is_frame = not self.evaluation or self.evaluation.batches[0].format == "dataframe"
        return not is_frame or self.contract.target.strategy != "append"

    @property
    def _replaces_rows(self) -> bool:
        """Whether the batch may take the place of rows that came from elsewhere."""
        return bool(self.contract.target.is_keyed or self.contract.selection.backfill or self._is_whole)

    @property
    def _may_be_settled(self) -> str:
        """Appended files settle only their own earlier rows, so new ones need no look at the others'."""
        batch = self.evaluation.batches[0] if self.evaluation else None
        only_appends_files = batch and batch.files and not (batch.period or self._replaces_rows)
        return self._is_read_again if only_appends_files else "TRUE"

    @property
    def _is_read_again(self) -> str:
        """The condition that a row's file or table is one that this batch has read."""
        if not self.evaluation or (batch := self.evaluation.batches[0]).format == "dataframe":
            return "FALSE"
        if self.contract.selection.window or (self.is_increment and batch.format in ("jdbc", "sql", "kafka")):
            return "FALSE"
        return f"{SOURCE} IN ({literals([self.evaluation.run.source, *(file.path for file in batch.files)])})"
