"""Open a contract's links, and compile it over the rows that were read."""

import datetime
import getpass
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

from pyspark.sql import SparkSession

from lakelogic_spark.compiler.contract import compile_contract
from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.compiler.offline import expected_columns
from lakelogic_spark.compiler.plan import Compiled, RunConstants
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.delta.table import register_mentioned
from lakelogic_spark.engine.source_columns import column_usage
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.sources.base import Batch, Source, SpecSource
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.sources.registry import Data, open_source
from lakelogic_spark.spark.secrets import secret_row
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import Columns, find

TRIAL = "trial"
"""The run id where no table is written, and there the source of a row that has no file."""


def open_links(spark: SparkSession, contract: Contract, overrides: Mapping[str, Data]) -> dict[str, Batch]:
    declared, opened = [link.name for link in contract.links], {}
    if unknown := next((name for name in overrides if not find(name, declared)), None):
        hint = suggest(unknown, declared) if declared else "Add it under 'links'."
        raise SpecError(f"the contract has no link '{unknown}'", contract.links_at, hint)
    for link in contract.links:
        data = overrides.get(find(link.name, overrides) or "")
        if data is None and not link.source:
            hint = f"Add one, or pass --link {link.name}=LOCATION."
            raise SpecError(f"link '{link.name}' has no 'path' or 'table'", link.settings.where, hint)
        opened[link.name] = open_source(spark, link.source, data).read()
    return opened


def absolute_name(source: Source) -> str:
    """What lineage calls a source: a path in full. A database's URL may hold a password, so it stays."""
    if isinstance(source, LocationSource):
        with suppress(SpecError):
            return source.spec.location.resolved(reading=True).text
    return source.name


def own_links(contract: Contract, overrides: Mapping[str, Data]) -> dict[str, Data]:
    """Those of several contracts' link overrides that this one declares."""
    return {name: data for name, data in overrides.items() if find(name, [k.name for k in contract.links])}


def contract_source(spark: SparkSession, contract: Contract, override: Data | None) -> Source:
    source = open_source(spark, contract.source, override, expected_columns(contract))
    return with_usage(source, contract, {})


def with_usage(source: Source, contract: Contract, stored: Columns, staging: Staging | None = None) -> Source:
    """Tell a source what becomes of its columns, and which types the target has `stored` them in."""
    if isinstance(source, SpecSource):
        usage = column_usage(contract, stored)
        source.usage = replace(usage, keep=staging.materialize) if staging else usage
    return source


def require_source(contract: Contract, source: Source) -> None:
    if not source.name:
        message = "the contract names no source"
        raise SpecError(message, contract.selection.where, "Set source.path, or pass --source.")


def compile_over(
    views: Views, contract: Contract, source: Batch, links: Mapping[str, Batch], run: RunConstants
) -> Compiled:
    """Have Spark analyse every view of the contract."""
    register_mentioned(views.spark, user_sql(contract))
    relations = link_relations(views, links)
    rows = as_relation(views, "source", source)
    run = replace(
        run, lacking=source.lacking, source_columns=(*rows.columns,), has_tombstones=source.has_tombstones
    )
    return compile_contract(contract, views, rows, relations, run)


def link_relations(views: Views, links: Mapping[str, Batch]) -> dict[str, Relation]:
    return {name: as_relation(views, f"link {name}", link) for name, link in links.items()}


def as_relation(views: Views, role: str, batch: Batch) -> Relation:
    reason = "" if batch.pinned else f"the {role} ({batch.format}) cannot be pinned"
    return replace(views.add_input(role, batch.frame, reason), odd=batch.odd)


def run_constants(
    views: Views, contract: Contract, run_id: str, time: datetime.datetime, source: str
) -> RunConstants:
    """Fix the values of one run. `source` stands in the lineage of rows that have no file."""
    user, salt = "unknown", "''"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        user = getpass.getuser()
    if any(field.masking == "hash" for field in contract.fields) and (secret := contract.salt()):
        holder = secret_row(views.spark, "salt", secret)
        salt = f"(SELECT max(salt) FROM {views.add_input('salt', holder).sql})"
    return RunConstants(run_id, time, source, user, is_utc(views.spark), salt)


def files_read(spark: SparkSession, view: str, batches: Iterable[Batch]) -> Iterator[str]:
    """The URIs of the files behind these batches, and of the folders that a view scans.

    Only the plan tells what a cached DataFrame or a subquery reads.
    """
    for batch in batches:
        yield from [file.path for file in batch.files] or map(unquote, batch.frame.inputFiles())
    plan = spark.sql(f"EXPLAIN FORMATTED SELECT * FROM {identifier(view)}").collect()[0][0]
    yield from re.findall(r"(?m)^Location: \w+ \[(.*?)(?:, \.\.\. \d+ entries)?\]$", plan)
