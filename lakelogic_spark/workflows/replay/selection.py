"""Choose the quarantined rows to replay, after closing the claims that an earlier replay left open."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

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
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import DataError, SpecError, suggest, warning
from lakelogic_spark.reports.replay import ReplayReport
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import literal, literals
from lakelogic_spark.workflows.replay.claims import Claims
from lakelogic_spark.workflows.replay.evaluation import IS_UNPARSED
from lakelogic_spark.workflows.replay.runs import Runs

MAX_RUNS = 10_000
MAX_PLANS = 50
"""One plan is made for each check group and set of columns among the selected rows."""


@dataclass
class RowSelector:
    """Picks the active rows of a contract: all, or those of `run_ids` that failed one of `rules`."""

    contract: Contract
    table: Table
    quarantine: Table
    report: ReplayReport
    run_ids: Sequence[str]
    rules: Sequence[str]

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
        if len(names) == 1 and {commit.mark.contract for commit in history if commit.mark} == names:
            message = f"{name} has never run here, so the rows of {min(names)} are replayed"
            self.report.warn([warning(message)])
            return min(names)
        hint = "Rows belong to the contract file of that name."
        message = f"{self.quarantine} holds only rows of {', '.join(sorted(names))}"
        self.report.warn([warning(message, hint=hint)])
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
                for word in (word for word in wanted if word not in known):
                    self.report.warn([warning(f"no active row {what} '{word}'", hint=suggest(word, known))])
                rows = rows.where(f"arrays_overlap({values}, array({literals(wanted)}))")
        return rows

    def partition(
        self, rows: DataFrame, runs: Runs, name: str
    ) -> tuple[dict[str, str], list[tuple[bool, str]]]:
        """Conditions and reasons for the runs whose rows must stay, and the other rows' records."""
        figures = F.min("_lakelogic_processed_at"), F.count("*")
        found = rows.groupBy(RUN_ID, F.expr(IS_UNPARSED), REPLAY).agg(*figures).limit(MAX_RUNS + 1).collect()
        held: dict[str, dict[str, None]] = {}
        records: Counter[tuple[bool, str]] = Counter()
        for run_id, unparsed, record, started, count in found:
            if reason := runs.reason_to_hold(BatchId(name, run_id), started, is_named=run_id in self.run_ids):
                held.setdefault(reason, {})[run_id or ""] = None
            else:
                records[unparsed, record] += count
        if len(found) > MAX_RUNS or len(records) > MAX_PLANS:
            message = (
                f"the rows are of over {MAX_RUNS:,} runs, or over {MAX_PLANS} sets of checks and columns"
            )
            raise SpecError(message, hint="Replay them in parts, with --run-id or --rule.")
        if found and rows.agg(F.count_distinct(ROW_ID)).collect()[0][0] != sum(row[-1] for row in found):
            message = f"rows of {self.quarantine} share a {ROW_ID}, or have none"
            raise DataError(message, hint="Give each row that was inserted or copied a new one.")
        holds = {f"coalesce({RUN_ID}, '') IN ({literals(ids)})": reason for reason, ids in held.items()}
        return holds, [record for record, _ in records.most_common()]
