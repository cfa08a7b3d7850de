"""Open a migration's sources and target."""

from __future__ import annotations

import os
from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.compiler.migration import UNREADABLE_LINE, MigrationPlan, compile_migration
from lakelogic_spark.compiler.scope import RunConstants
from lakelogic_spark.databases.jdbc import read_database
from lakelogic_spark.delta.table import register_mentioned
from lakelogic_spark.engine import inputs
from lakelogic_spark.engine.inputs import Data
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files import reader as readers
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.migration import Migration, source_named, unknown_source
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hidden import REASON
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.scanning import embed

Place = SourceSpec | DataFrame


def place(origin: SourceSpec, replacement: Data | None) -> Place:
    """Where to read, once the caller has had their say."""
    if isinstance(replacement, str | os.PathLike):
        text = os.fspath(replacement)
        keeps = not origin.location.is_table and not Location(text).is_table
        return (origin if keeps else SourceSpec()).with_location(text)
    return origin if replacement is None else replacement


def source_places(migration: Migration, replacements: Mapping[str, Data]) -> dict[str, Place]:
    """By alias. `replacements` may go by name too."""
    given = {}
    for name, data in replacements.items():
        source = source_named(name, migration.sources)
        if not source:
            raise SpecError([unknown_source(name, migration.sources, None)])
        given[source.alias] = data
    return {source.alias: place(source.spec, given.get(source.alias)) for source in migration.sources}


def target_place(migration: Migration, replacement: Data | None) -> Place:
    if replacement is None and not migration.target:
        raise SpecError("the migration has no target", migration.where, "Add target_table, or pass --target.")
    return place(migration.target, replacement)


def describe(where: Place) -> str:
    return str(where) if isinstance(where, SourceSpec) else "DataFrame"


def open_place(spark: SparkSession, where: Place) -> Batch:
    if not isinstance(where, SourceSpec):
        return inputs.given(where)
    if where.location.text:
        return readers.read(spark, where)
    if where.connection:
        return read_database(spark, where)
    assert where.sql
    register_mentioned(spark, [where.sql])
    with wrap_spark_errors("analyse the query", where.where, "It must be valid Spark SQL.", SpecError):
        return Batch(spark.sql(f"SELECT * FROM {embed(where.sql)}"), False, "sql")


def plan(
    views: Views, migration: Migration, places: Mapping[str, Place], report: MigrationReport
) -> tuple[MigrationPlan, list[Batch]]:
    """Pin the sources, note them in the report, and analyse every view."""
    opened, relations = [], {}
    for source in migration.sources:
        found = open_place(views.spark, places[source.alias])
        opened.append(found)
        relations[source.alias] = inputs.relation(views, f"source {source.name}", found)
        facts = {"location": describe(places[source.alias]), "format": found.format, "version": found.version}
        report.sources[source.name] = {**found.detected, **facts}
        report.warn(found.warnings)
    register_mentioned(views.spark, migration.user_sql)
    run = RunConstants(
        report.run_id, report.started_at, describe(places[migration.first]), utc=inputs.is_utc(views.spark)
    )
    return compile_migration(migration, views, relations, run), opened


def comparable(target: Batch) -> DataFrame:
    """The target's data columns, with a reason on each line that could not be parsed."""
    names = target.frame.columns
    reason = [f"{UNREADABLE_LINE} AS {REASON}"] if hidden.RAW in names else []
    return target.frame.selectExpr(
        *(identifier(name) for name in names if not hidden.is_hidden(name)), *reason
    )
