"""Read quarantined messages again, which a repair or a change of the contract may have made readable."""

from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.masking import REDACTED
from lakelogic_spark.compiler.offline import expected_columns
from lakelogic_spark.compiler.quarantine import RAW, SOURCE
from lakelogic_spark.engine.source_columns import column_usage
from lakelogic_spark.sources.kafka.messages import MessageReader
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec import topic
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden, places
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.workflows.replay.plan import CARRIER, ROW, ReplayRecord, row_id

IS_MESSAGE = f"coalesce(startswith({SOURCE}, '{topic.SCHEME}') AND {RAW} != {literal(REDACTED)}, FALSE)"


def read_again(
    contract: Contract, rows: DataFrame, entry: ReplayRecord, stored: Columns, staging: Staging, *, utc: bool
) -> tuple[ReplayRecord, DataFrame | None, DataFrame]:
    """The readable messages as `resume` takes them, with their record; and a `note` on each other `ROW`."""
    usage = replace(column_usage(contract, stored), keep=staging.materialize)
    messages = rows.selectExpr(
        f"{topic.KEY if find(topic.KEY, rows.columns) else 'CAST(NULL AS STRING)'} AS key",
        f"IF({places.is_tombstone(SOURCE)} AND {RAW} = '', NULL, {RAW}) AS value",
        f"{places.partition_at(SOURCE)} AS {topic.PARTITION}",
        f"{places.offset_at(SOURCE)} AS {topic.OFFSET}",
        f"{places.time_at(SOURCE)} AS {topic.TIME}",
        CARRIER,
    )
    # What the user's SQL was written for, and not the columns that we added.
    known = {name: kind for name, kind in entry.types.items() if usage.is_computed(name)}
    known = {name: kind for name, kind in known.items() if not name.startswith(topic.COLUMN_PREFIX)}
    parsed = MessageReader(contract, expected_columns(contract), usage, known).read(messages, "")
    types = {name: kind for name, kind in columns_of(parsed.rows).items() if not hidden.is_hidden(name)}
    texts = (
        f"{as_text(identifier(name), kind, utc=utc)} AS {identifier(name)}" for name, kind in types.items()
    )
    readable = parsed.rows.where(f"{hidden.RAW} IS NULL").selectExpr(*texts, hidden.FILE)
    note = f"concat({hidden.CAUSE}, '; correct {RAW}') AS note"
    others = parsed.rows.where(f"{hidden.RAW} IS NOT NULL").selectExpr(
        f"{row_id(hidden.FILE)} AS {ROW}", note
    )
    return replace(entry, types=types), readable if parsed.readable else None, others
