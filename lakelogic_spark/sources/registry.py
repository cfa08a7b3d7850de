"""The kinds of source, and the one way to open any of them."""

import os

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.sources.base import Source, SpecSource
from lakelogic_spark.sources.database import DatabaseSource
from lakelogic_spark.sources.dataframe import DataFrameSource, QuerySource
from lakelogic_spark.sources.kafka.source import KafkaSource
from lakelogic_spark.sources.location import LocationSource
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import Columns

Data = DataFrame | str | os.PathLike[str]
"""What a caller may pass for a source: a DataFrame, or a LOCATION."""

SOURCES: dict[str, type[SpecSource]] = {
    "database": DatabaseSource,
    "topic": KafkaSource,
    "query": QuerySource,
    "location": LocationSource,
}
"""By kind, or by the scheme of a URI."""


def open_source(
    spark: SparkSession, spec: SourceSpec, override: Data | None = None, expected: Columns | None = None
) -> Source:
    """Return the caller's `override`, else the configured source."""
    if isinstance(override, str | os.PathLike):
        spec = spec.with_location(os.fspath(override))
    elif override is not None:
        return DataFrameSource(override)
    kind = "topic" if spec.topic else "database" if spec.connection else "query" if spec.sql else "location"
    return SOURCES.get(spec.location.scheme, SOURCES[kind])(spark, spec, expected or {})
