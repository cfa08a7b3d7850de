"""Read a file or a table, and profile its columns."""

from dataclasses import dataclass, replace

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.engine.events import listening, stage
from lakelogic_spark.errors import Problem, RunError, warning
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literals
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import STRING
from lakelogic_spark.workflows.init.draft import MAX_CODES, is_code
from lakelogic_spark.workflows.init.inference import ColumnProfile, figures, profiled

_MAX_CODE_LENGTH = 40
_LINES = -1


@dataclass(frozen=True)
class DataProfile:
    rows: int
    columns: list[ColumnProfile]
    warnings: list[Problem]


def profile(spark: SparkSession, location: str, limit: int | None = None) -> DataProfile:
    """Profile every value of every row, or of the first `limit` rows."""
    with listening(LISTENERS), quiet_query_logs(), wrap_spark_errors(f"profile {location}"):
        with stage("reading"):
            source = open_source(spark, SourceSpec(Location(location))).read()
        data = columns_of(source.frame).items()
        kinds = {name: kind.replacing("void", STRING) for name, kind in data if not hidden.is_hidden(name)}
        if not kinds:
            raise RunError(f"{location} has no columns", hint="Name a file with a header, or with rows.")
        parsed = f"{hidden.RAW} IS NULL" if hidden.RAW in source.frame.columns else "TRUE"
        texts = ", ".join(as_text(identifier(name), kind) for name, kind in kinds.items())
        # All columns become one, so that the query is as small for a thousand of them as for one.
        exploded = f"posexplode(IF({parsed}, array('parsed', {texts}), array('unparsed'))) AS (place, value)"
        number = f"IF(value = 'unparsed' AND place = 0, {_LINES}, place) AS place"
        looked_at = source.frame.limit(limit) if limit else source.frame
        cells = looked_at.selectExpr(exploded).where("value IS NOT NULL").selectExpr(number, "value")
        with stage("profiling"):
            distinct = cells.groupBy("place", "value").agg(F.count("*").alias("copies"))
            counts = {
                r.place: r.asDict() for r in distinct.groupBy("place").agg(*map(F.expr, figures())).collect()
            }
            is_untyped, numbered = source.format in ("csv", "json"), enumerate(kinds.items(), 1)
            columns = {
                n: profiled(*column, counts.get(n, {}), is_untyped=is_untyped) for n, column in numbered
            }
            if codes := [place for place, column in columns.items() if is_code(column)]:
                listed = cells.where(f"place IN ({literals(codes)})").groupBy("place")
                for place, values in listed.agg(
                    F.collect_set(F.substring("value", 1, _MAX_CODE_LENGTH + 1))
                ).collect():
                    if len(values) <= MAX_CODES and max(map(len, values)) <= _MAX_CODE_LENGTH:
                        columns[place] = replace(columns[place], values=tuple(sorted(values)))
    rows, unparsed = (counts.get(place, {}).get("present", 0) for place in (0, _LINES))
    warnings = list(source.warnings)
    if unparsed:
        warnings.append(warning(f"{unparsed:,} of the lines cannot be read, and a run will quarantine them"))
    return DataProfile(rows, list(columns.values()), warnings)
