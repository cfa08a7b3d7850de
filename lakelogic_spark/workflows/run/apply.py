"""Apply a contract to a DataFrame, writing nothing."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from lakelogic_spark.engine.evaluate import evaluate
from lakelogic_spark.engine.inputs import compile_over, open_links, run_constants
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.dataframe import DataFrameSource
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.errors import quiet_query_logs
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract


@dataclass(frozen=True)
class Split:
    """What `apply_contract` returns: the rows that the target would get, and those for the quarantine."""

    good: DataFrame
    bad: DataFrame
    warnings: tuple[str, ...] = ()


def apply_contract(contract: Contract, df: DataFrame, *, links: Mapping[str, Data] | None = None) -> Split:
    """Split `df` into good and bad rows. Dataset rules and gates belong to `run_contract`.

    Both DataFrames are lazy, and each evaluates `df` and the contract anew. They are sure to be
    each other's complement only if `df` stays the same and no SQL is random or reads the clock.
    """
    spark = df.sparkSession
    with quiet_query_logs(), Views(spark, hide_values_in_errors=bool(contract.masked)) as views:
        opened = open_links(spark, contract, links or {})
        run = run_constants(views, contract, str(uuid.uuid4()), now(), "DataFrame")
        compiled = compile_over(views, contract, DataFrameSource(df).read(), opened, run)
        evaluate(views, compiled, None)
        read = (problem for link in opened.values() for problem in link.warnings)
        warnings = [*contract.warnings, *compiled.plan.warnings, *read]
        good, bad = views.detached(compiled.good.view), views.detached(compiled.bad.view)
        return Split(good, bad, tuple(dict.fromkeys(problem.brief() for problem in warnings)))
