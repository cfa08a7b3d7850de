"""Read a database that has no exact dialect, with the conversions of Spark's own reader."""

from collections.abc import Iterator

from pyspark.sql import DataFrame

from lakelogic_spark.databases.jdbc import Database
from lakelogic_spark.databases.ranges import partition_column
from lakelogic_spark.errors import Problem, SpecError, warning
from lakelogic_spark.spark.tables import columns_of


def read_generic(database: Database) -> tuple[DataFrame, tuple[Problem, ...]]:
    """Return the rows, and warnings about their types. Each action reads what the database holds then."""
    spec, relation = database.spec, database.relation
    if spec.types or spec.stand_ins:
        message = f"'{'types' if spec.types else 'stand_ins'}' needs PostgreSQL, MySQL or MariaDB"
        raise SpecError(message, spec.where, "Convert the column in a query, under 'sql'.")
    rows = database.read(relation)
    warnings = tuple(_type_warnings(database, rows))
    if database.connection.partition_column:
        rows = _in_ranges(database, relation, rows)
    return rows, warnings


def _in_ranges(database: Database, relation: str, rows: DataFrame) -> DataFrame:
    connection, columns = database.connection, columns_of(rows)
    name = partition_column(database.spec, columns)
    kind, column = columns[name], database.dialect.quote(name)
    # The bounds only place the cuts: rows beyond them, and NULLs, go to the first or the last range.
    bound = "CAST(try_cast({} AS BIGINT) AS STRING)" if kind.is_numeric else "CAST({} AS STRING)"
    extremes = database.read(f"(SELECT min({column}) lo, max({column}) hi FROM {relation}) lakelogic_bounds")
    low, high = extremes.selectExpr(bound.format("lo"), bound.format("hi")).collect()[0]
    if low is None or high is None:
        return rows
    ranges = {"lowerBound": low, "upperBound": high, "numPartitions": str(connection.partitions)}
    return database.read(relation, partitionColumn=name, **ranges)


def _type_warnings(database: Database, rows: DataFrame) -> Iterator[Problem]:
    """What Spark's reader does to values before we can see them."""
    spec, columns = database.spec, columns_of(rows)
    for field in rows.schema.fields:
        kind = columns[field.name]
        if kind.contains("decimal") and "(38," in str(kind) and field.metadata.get("scale") != kind.scale:
            yield warning(
                f"column '{field.name}' of {spec} can hold more digits than Spark's {kind}, "
                "which rounds the rest away before they are loaded or compared",
                spec.where,
                "To keep every digit, read it as text with sql; to choose the scale, cast it there.",
            )
