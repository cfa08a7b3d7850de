"""Run one contract: a batch, or for a topic as many as it takes."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from pyspark.sql import SparkSession

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.engine.connectors import connectors_for
from lakelogic_spark.engine.inputs import contract_source
from lakelogic_spark.engine.tables import LocationArgument
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.kafka.source import KafkaSource
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.session import spark_session
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import Selection
from lakelogic_spark.workflows.run.batch import Arguments, run_batch
from lakelogic_spark.workflows.run.days import Day, as_backfill, day_range
from lakelogic_spark.workflows.run.topic import follow_topic


def run_contract(
    contract: Contract,
    spark: SparkSession | None = None,
    *,
    source: Data | None = None,
    links: Mapping[str, Data] | None = None,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    run_id: str | None = None,
    dry_run: bool = False,
    full_refresh: bool = False,
    reprocess_from: Day = None,
    reprocess_to: Day = None,
    accept_volume: bool = False,
) -> RunReport:
    """Run a contract and return its report. A failure raises a `LakelogicError` with it as `.report`.

    `source` and each of `links` is a DataFrame or a location. Without `spark`, the active session is
    used, or one is started and stopped again. `reprocess_from` and `reprocess_to` make it a backfill.
    `accept_volume` takes the batch's size as the new normal.
    """
    own = contract.source
    if source is not None and (own.topic or own.connection or own.sql):
        # The position of the contract's own source must stay where it is.
        contract = replace(contract, selection=Selection(contract.selection.where))
    if days := day_range(reprocess_from, reprocess_to, full_refresh=full_refresh):
        contract = as_backfill(contract, *days)
    first = BatchId.of(contract.name, run_id)
    arguments = Arguments(links or {}, target, quarantine, source, dry_run, full_refresh, accept_volume)
    given = {"source": source, "link": links, "target": target, "quarantine": quarantine}
    with (
        nullcontext(spark) if spark else spark_session(packages=connectors_for([contract], given)) as session
    ):
        rows = contract_source(session, contract, source)

        def run(batch_id: BatchId) -> RunReport:
            afresh = full_refresh and batch_id is first
            own = replace(arguments, full_refresh=afresh)
            if isinstance(rows, KafkaSource):
                own = replace(own, stream=first.attempt, retries=lambda: batch_id is first and rows.can_widen)
            return run_batch(contract, session, batch_id, rows, own)

        return follow_topic(rows, first, run) if isinstance(rows, KafkaSource) else run(first)
