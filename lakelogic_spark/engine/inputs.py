"""Open a contract's source and links, and fix what must not change during the run."""

from __future__ import annotations

import datetime
import getpass
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.contract import ContractPlan, compile_contract
from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.scope import RunConstants
from lakelogic_spark.delta.table import register_mentioned
from lakelogic_spark.errors import SpecError, keep_secret, suggest
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files import reader as readers
from lakelogic_spark.spark.session import setting
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import find

Data = DataFrame | str | os.PathLike[str]
"""A DataFrame, or a LOCATION."""


def is_location(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def given(frame: DataFrame) -> Batch:
    """A caller's DataFrame, about which nothing can be assumed."""
    return Batch(frame, False, "dataframe", {"format": "dataframe"})


def open_links(spark: SparkSession, contract: Contract, replacements: Mapping[str, Data]) -> dict[str, Batch]:
    declared = [link.name for link in contract.links]
    for name in replacements:
        if not find(name, declared):
            raise SpecError(
                f"the contract has no link '{name}'",
                contract.links_at,
                suggest(name, declared) if declared else "Add it under 'links'.",
            )
    opened = {}
    for link in contract.links:
        data = replacements.get(find(link.name, replacements) or "")
        if data is None and not link.source.location.text:
            raise SpecError(
                f"link '{link.name}' has no 'path' or 'table'",
                link.settings.where,
                f"Add one, or pass --link {link.name}=LOCATION.",
            )
        if data is None or isinstance(data, str | os.PathLike):
            opened[link.name] = readers.read(
                spark, link.source if data is None else link.source.with_location(os.fspath(data))
            )
        else:
            opened[link.name] = given(data)
    return opened


def is_utc(spark: SparkSession) -> bool:
    return setting(spark, "spark.sql.session.timeZone") in ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")


def plan(
    views: Views, contract: Contract, source: Batch, links: Mapping[str, Batch], run: RunConstants
) -> ContractPlan:
    """Analyse every view of the contract."""
    register_mentioned(views.spark, user_sql(contract))
    relations = {name: relation(views, f"link {name}", link) for name, link in links.items()}
    return compile_contract(contract, views, relation(views, "source", source), relations, run)


def relation(views: Views, role: str, source: Batch) -> Relation:
    return views.add_input(
        role, source.frame, "" if source.pinned else f"the {role} ({source.format}) cannot be pinned"
    )


def facts(
    views: Views, contract: Contract, run_id: str, time: datetime.datetime, origin: str
) -> RunConstants:
    """`origin` names the source, for rows that have no file."""
    user, salt = "unknown", "''"
    with suppress(KeyError, OSError):  # A container's user may have no name.
        user = getpass.getuser()
    if any(field.masking == "hash" for field in contract.fields) and (
        secret := os.environ.get("LAKELOGIC_PII_SALT")
    ):
        holder = views.add_input(
            "salt", views.spark.range(1).select(F.lit(keep_secret(secret)).alias("salt"))
        )
        salt = f"(SELECT max(salt) FROM {holder.sql})"
    return RunConstants(run_id, time, origin, user, is_utc(views.spark), salt)


def files_read(spark: SparkSession, contract: Contract, opened: Iterable[Batch]) -> Iterator[str]:
    """The URIs of the files behind the source, the links, and the tables that the contract's SQL names."""
    for source in opened:
        yield from [file.path for file in source.files] or map(unquote, source.frame.inputFiles())
    for parts in {parts for statement in user_sql(contract) for parts in tables_read(statement).names}:
        with suppress(AnalysisException):  # The name of a link, or of the source.
            yield from map(unquote, spark.sql(f"TABLE {'.'.join(map(identifier, parts))}").inputFiles())
