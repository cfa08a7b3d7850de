"""Run a contract on each micro-batch of any streaming DataFrame."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.streaming.query import StreamingQuery

from lakelogic_spark.compiler.checks.batch_wide import one_batch_warnings
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.engine.tables import LocationArgument, contract_tables
from lakelogic_spark.errors import SpecError
from lakelogic_spark.sources.micro_batch import MicroBatch
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.files import escape_glob
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import typed_nulls
from lakelogic_spark.workflows.run.apply import apply_contract
from lakelogic_spark.workflows.run.batch import Arguments, run_batch

_log = logging.getLogger("lakelogic_spark")


def stream_contract(
    contract: Contract,
    df: DataFrame,
    *,
    checkpoint: str | os.PathLike[str],
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    links: Mapping[str, str | os.PathLike[str]] | None = None,
    trigger: str | Mapping[str, Any] | None = None,
    output_mode: str | None = None,
) -> StreamingQuery:
    """Start a query that loads each micro-batch of `df` exactly once, and return it.

    It stops when it has loaded what is there, unless it has a `trigger`: an interval such as "30 seconds",
    or the arguments of Spark's own `trigger`. `output_mode` is Spark's too: by default `complete` under
    overwrite, and else `append`.
    """
    spark, given = df.sparkSession, dict(links or {})
    contract = _for_a_stream(contract, df, given, output_mode)
    tables = contract_tables(spark, contract, target, quarantine)
    # Raises the contract's mistakes here, and not inside the query's first batch.
    apply_contract(contract, spark.range(0).selectExpr(*typed_nulls(columns_of(df))), links=given)
    arguments = Arguments(given, tables.target.location.text, tables.quarantine.location.text)
    folder = Location(os.fspath(checkpoint)).resolved().text
    timing = (
        {"processingTime": trigger} if isinstance(trigger, str) else dict(trigger or {"availableNow": True})
    )
    mode = output_mode or ("complete" if contract.target.strategy == "overwrite" else "append")
    with wrap_spark_errors("start the stream"):
        writer = df.writeStream.foreachBatch(_Sink(contract, folder, arguments).load)
        return writer.outputMode(mode).option("checkpointLocation", folder).trigger(**timing).start()


def _for_a_stream(contract: Contract, df: DataFrame, links: Mapping[str, Any], mode: str | None) -> Contract:
    """The contract as an increment, whatever its own source is."""
    spec = contract.target
    if not df.isStreaming:
        raise SpecError("the DataFrame is not a stream", hint="Use spark.readStream, or run_contract.")
    if frames := [name for name, data in links.items() if isinstance(data, DataFrame)]:
        hint = "Give its location: each batch runs in a session of the query's own, and reads it anew."
        raise SpecError(f"link '{frames[0]}' of a stream cannot be a DataFrame", hint=hint)
    if spec.format != "delta":
        raise SpecError(f"a {spec.format} target cannot take a stream", spec.where, "Use 'format: delta'.")
    is_whole = (mode or ("complete" if spec.strategy == "overwrite" else "")).lower() == "complete"
    if (spec.strategy == "overwrite" or spec.reconcile) and not is_whole:
        message = (
            f"{'snapshot_reconcile' if spec.reconcile else 'overwrite'} would keep only the newest batch"
        )
        raise SpecError(
            message, spec.where, "Use append or merge; or, for an aggregation, output_mode='complete'."
        )
    if spec.strategy == "append" and is_whole:
        raise SpecError(
            "append would add the whole result with every batch", spec.where, "Use overwrite or merge."
        )
    selection = replace(contract.selection, load_mode="incremental", is_stream=True)
    contract = replace(contract, source=SourceSpec(), selection=selection)
    said = () if is_whole else one_batch_warnings(contract)
    return replace(contract, warnings=tuple(dict.fromkeys([*contract.warnings, *said])))


@dataclass
class _Sink:
    """Spark Connect sends this to the server, so it holds no session."""

    contract: Contract
    checkpoint: str
    arguments: Arguments
    query: str = ""

    def __post_init__(self) -> None:
        self.warned: set[str] = set()

    def load(self, rows: DataFrame, number: int) -> None:
        """A batch that Spark offers again has the same run id, so it is skipped or replaces its bad rows."""
        spark = rows.sparkSession
        if not self.query:
            with wrap_spark_errors(f"read the checkpoint {self.checkpoint}"):
                metadata = spark.read.schema("id STRING").json(f"{escape_glob(self.checkpoint)}/metadata")
                self.query = metadata.collect()[0][0]
        batch_id = BatchId(self.contract.name, f"{self.query}/{number}")
        given = replace(self.arguments, stream=self.query)
        report = run_batch(self.contract, spark, batch_id, MicroBatch(rows, self.query, number), given)
        for text in (text for text in report.warnings if text not in self.warned):
            _log.warning("warning: %s", text)
        self.warned = set(report.warnings)
        _log.info("%s", report.batch_line())
