"""Put rows through a contract without touching its tables, for `diff` and `test`."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.contract import ContractPlan
from lakelogic_spark.engine import evaluate as judgement
from lakelogic_spark.engine import inputs
from lakelogic_spark.reports.model import Ledger, RowRuleResult
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract

UNTRACED = "trial"
"""The run id of a trial, and the source of a row that has no file."""


@dataclass(frozen=True)
class Trial:
    """It can be used for as long as its `views` are open."""

    views: Views
    planned: ContractPlan

    @staticmethod
    def of(
        views: Views,
        contract: Contract,
        source: Batch,
        links: Mapping[str, Batch],
        time: datetime.datetime,
        staging: Staging | None = None,
    ) -> Trial:
        """Without `staging`, each query evaluates the contract anew."""
        planned = inputs.plan(
            views, contract, source, links, inputs.facts(views, contract, UNTRACED, time, UNTRACED)
        )
        if staging:
            judgement.stage_views(views, planned.plan, staging)
        judgement.check_links(views, planned.plan)
        return Trial(views, planned)

    @property
    def good(self) -> DataFrame:
        return self.views.frame(self.planned.good.view)

    @property
    def bad(self) -> DataFrame:
        return self.views.frame(self.planned.bad.view)

    def account(self) -> tuple[Ledger, list[RowRuleResult]]:
        plan = self.planned.plan
        counts = judgement.count(self.views, plan)
        with self.views.explain_errors("count the rows"):
            ledger, _, rules = judgement.account(plan, counts, judgement.tally(self.bad))
        return ledger, rules

    def failed_dataset_rules(self) -> list[str]:
        return [result.name for result in judgement.measure(self.views, self.planned) if not result.passed]
