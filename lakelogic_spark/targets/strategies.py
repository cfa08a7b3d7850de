"""Bring a contract's good rows to its target, by the contract's strategy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from lakelogic_spark.compiler.scope import RunConstants
from lakelogic_spark.compiler.writes.merge import is_delete, merge_statement
from lakelogic_spark.compiler.writes.scd2 import Timeline, scd2_columns
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.table import Commit, Table, columns_of
from lakelogic_spark.errors import Problem, RunError, SpecError
from lakelogic_spark.sources.files.listing import escape_glob
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.targets.delta import Target


@dataclass(frozen=True)
class Published:
    """`commit` is None for plain files. `counts` are a MERGE's inserted, updated and deleted rows."""

    commit: Commit | None
    counts: Mapping[str, int] = field(default_factory=dict)


def prepare(
    target: Target, contract: Contract, good: DataFrame, *, full_refresh: bool = False
) -> tuple[Problem, ...]:
    """Refuse, before any write, a batch that does not fit the target. Returns warnings."""
    columns = columns_of(good)
    if history := contract.target.scd2:
        columns = scd2_columns(contract, columns)
        Timeline(contract, history, columns, (), RunConstants()).check()
    return target.prepare(columns, good, full_refresh=full_refresh).warnings


def publish(
    target: Target,
    contract: Contract,
    views: Views,
    good: DataFrame,
    run: RunConstants,
    accepted: int,
    facts: Mapping[str, Any],
    *,
    full_refresh: bool = False,
    key: str = "",
) -> Published | None:
    """Commit `good`, with `facts` in its mark. None means that Delta already had a write for `key`.

    With `full_refresh`, the result is as if the target had been empty.
    """
    spec = contract.target
    if spec.scd2:
        return _history(target, contract, views, good, run, facts, full_refresh)
    if spec.strategy == "merge" and not full_refresh:
        target.shape()
        batch = views.add_input("batch", target.converted(good))
        return Published(
            *target.merge(
                merge_statement(contract, target.table.sql, batch.sql, batch.columns, target.batch.attempt),
                facts,
            )
        )
    removes = spec.deletes is not None and not spec.deletes.flag
    rows = good.where(f"NOT {is_delete(spec.deletes)}") if spec.deletes and removes else good
    commit = target.write(rows, facts, overwrite=full_refresh or spec.strategy == "overwrite", key=key)
    if commit and not removes:
        target.verify(commit, accepted)
    return Published(commit) if commit else None


def _history(
    target: Target,
    contract: Contract,
    views: Views,
    good: DataFrame,
    run: RunConstants,
    facts: Mapping[str, Any],
    full_refresh: bool,
) -> Published | None:
    assert contract.target.scd2 is not None and target.evolution is not None
    columns = target.evolution.columns
    batch = views.add_input("batch", target.converted(good))
    timeline = Timeline(contract, contract.target.scd2, columns, tuple(batch.columns), run)
    if full_refresh:
        nulls = (f"CAST(NULL AS {kind.sql}) AS {identifier(name)}" for name, kind in columns.items())
        nothing = f"(SELECT {', '.join(nulls)} WHERE FALSE)"
        commit = target.write(
            views.spark.sql(timeline.changes(batch.sql, nothing, first_load=True)), facts, overwrite=True
        )
        return Published(commit) if commit else None
    first_load = not target.exists or target.table.read().isEmpty()
    target.shape()
    changes = timeline.changes(batch.sql, target.table.sql, first_load=first_load)
    return Published(
        *target.merge(timeline.statement(target.table.sql, changes, target.batch.attempt), facts)
    )


def require_plain_files(table: Table, contract: Contract) -> None:
    """A target in another format than Delta is a folder that only this contract writes."""
    spec = contract.target
    if table.location.is_table or table.exists():
        raise SpecError(
            f"{table} is a table, and the format is {spec.format}",
            spec.where,
            "Give a path, or use 'format: delta'.",
        )


def write_files(
    table: Table, contract: Contract, batch: BatchId, good: DataFrame, accepted: int
) -> Published:
    """Plain files have no commit. An append writes a subfolder per batch, which a retry replaces."""
    spec, spark = contract.target, table.spark
    path = output_folder(table, contract, batch).text
    if spec.format == "csv":
        good = good.selectExpr(
            *(
                f"{as_text(identifier(name), kind)} AS {identifier(name)}"
                for name, kind in columns_of(good).items()
            )
        )
    time = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
    options = {
        "csv": {
            "header": "true",
            "escape": '"',
            "multiLine": "true",
            "ignoreLeadingWhiteSpace": "false",
            "ignoreTrailingWhiteSpace": "false",
        },
        "json": {"timestampFormat": time + "XXX", "timestampNTZFormat": time},
    }.get(spec.format, {})
    writer = (
        good.write.format(spec.format).mode("overwrite").options(**options, partitionOverwriteMode="static")
    )
    writer.partitionBy(*spec.partition_by).save(path)
    try:
        written = spark.read.format(spec.format).options(**options).load(escape_glob(path)).count()
    except AnalysisException:  # No file, and so no schema.
        written = 0
    if written != accepted:
        raise RunError(
            f"{path} reads back as {written:,} rows where the ledger has {accepted:,}",
            hint="Use 'format: delta'.",
        )
    return Published(None)


def output_folder(table: Table, contract: Contract, batch: BatchId) -> Location:
    """The folder that writing plain files empties."""
    if contract.target.strategy != "append":
        return table.location
    return table.location.with_suffix(f"/lakelogic_batch={quote(f'{batch.name}-{batch.run_id}', safe='')}")
