"""A backfill's batch: what it replaces, and how it keeps the next increment from loading its rows again."""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import SparkSession

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.transforms.backfill import KEY, key_text, within
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine import inputs
from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.base import Batch, Unread
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import STRING, Columns, find


def replaced_keys(views: Views, contract: Contract, target: Table | None, stored: Columns) -> str | None:
    """A view of the keys that a merge's target has in the days of a backfill."""
    days, spec = contract.selection.backfill, contract.target
    if not (days and spec.is_keyed and target):
        return None
    names = [find(column, stored) or "" for column in (days.column, *spec.key)]
    if not all(names):
        return None
    day, *key = ((identifier(name), stored[name]) for name in names)
    rows = target.read(target.version()).where(within(days, *day))
    return views.add_input("replaced keys", rows.selectExpr(f"{key_text(key)} AS {KEY}")).sql


def backfill_batch(
    spark: SparkSession,
    contract: Contract,
    batch: Batch,
    links: Mapping[str, Batch],
    run: RunConstants,
    stored: Columns,
) -> Batch:
    days = contract.selection.backfill
    assert days
    name = find(days.column, stored) or days.column
    batch = replace(
        batch, replaces=lambda table: within(days, table + identifier(name), stored.get(name, STRING))
    )
    if not batch.unread:
        return batch
    with Views(spark, hide_values_in_errors=bool(contract.masked)) as views:
        view = inputs.compile_over(views, contract, batch.unread.batch, links, run).plan.days or ""
        with views.explain_errors("compare the backfill with the increment"):
            counts = {row.file: (row.inside, row.outside) for row in views.frame(view).collect()}
    return _with_what_it_covers(batch, batch.unread, counts, contract)


def _with_what_it_covers(
    batch: Batch, unread: Unread, counts: Mapping[str | None, tuple[int, int]], contract: Contract
) -> Batch:
    """What is unread counts as read if all of it lies inside the days, and stays unread if none does.

    Files are judged one by one, if their rows can be told apart.
    """
    files = {file.path: counts.get(file.path, counts.get(None, (0, 0))) for file in unread.batch.loaded}
    parts = files or {"the source": counts.get(None, (0, 0))}
    if split := [name for name, rows in parts.items() if all(rows) and name not in unread.harmless]:
        raise RunError(
            f"{list_paths(split)}: has rows that no increment has read, both inside and outside these days",
            contract.selection.where,
            "Nothing was written. Run once without --reprocess-from and --reprocess-to, and then backfill.",
        )
    covered = {name for name, (inside, outside) in parts.items() if inside and not outside}
    if not files:
        return replace(batch, position=unread.batch.position) if covered else batch
    read = {file.path: file for file in unread.batch.loaded if file.path in covered}
    return replace(batch, loaded=tuple(({file.path: file for file in batch.loaded} | read).values()))
