"""Apply a contract to a DataFrame, writing nothing."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from lakelogic_spark.engine import evaluate as judgement
from lakelogic_spark.engine import inputs
from lakelogic_spark.reports.run import now
from lakelogic_spark.spark.errors import quiet_query_logs
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract


@dataclass(frozen=True)
class Split:
    """`good` is what the target would get, and `bad` what the quarantine would."""

    good: DataFrame
    bad: DataFrame
    warnings: tuple[str, ...] = ()


def apply_contract(
    contract: Contract, df: DataFrame, *, links: Mapping[str, inputs.Data] | None = None
) -> Split:
    """Split `df` into good and bad rows. Dataset rules and gates belong to `run_contract`.

    Both DataFrames are lazy, and each evaluates `df` and the contract anew. They are sure to be
    each other's complement only if `df` stays the same and no SQL is random or reads the clock.
    """
    spark = df.sparkSession
    with quiet_query_logs(), Views(spark, hide_values_in_errors=bool(contract.masked)) as views:
        opened = inputs.open_links(spark, contract, links or {})
        run = inputs.facts(views, contract, str(uuid.uuid4()), now(), "DataFrame")
        planned = inputs.plan(views, contract, inputs.given(df), opened, run)
        judgement.check_links(views, planned.plan)
        warnings = [
            *contract.warnings,
            *planned.plan.warnings,
            *(w for link in opened.values() for w in link.warnings),
        ]
        return Split(
            views.detached(planned.good.view),
            views.detached(planned.bad.view),
            tuple(dict.fromkeys(w.brief() for w in warnings)),
        )
