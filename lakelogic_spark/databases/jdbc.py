"""Read a database table or query: streamed, in parallel ranges if asked, its password kept secret."""

from collections.abc import Iterator

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.databases.registry import dialect_of
from lakelogic_spark.errors import Problem, RunError, SpecError, suggest, warning
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.secrets import with_hidden_options
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.source import Connection, SourceSpec
from lakelogic_spark.spec.variables import expand_environment
from lakelogic_spark.sql.quoting import name_parts
from lakelogic_spark.sql.types import find

_PROBED_AT_ONCE = 500


def read_database(spark: SparkSession, spec: SourceSpec) -> tuple[DataFrame, tuple[Problem, ...]]:
    """Return the rows, and warnings about their types. Each action reads what the database holds then."""
    connection = spec.connection
    assert connection
    database = _Database(spark, connection, spec)
    table = ".".join(map(database.dialect.quote, name_parts(spec.table or "")))
    relation = f"(\n{spec.sql}\n) lakelogic_source" if spec.sql else table
    rows = database.read(relation)
    warnings = tuple(_type_warnings(database, relation, rows))
    if connection.partition_column:
        rows = _in_ranges(database, relation, rows)
    return rows, warnings


class _Database:
    def __init__(self, spark: SparkSession, connection: Connection, spec: SourceSpec) -> None:
        self.spark, self.connection, self.spec = spark, connection, spec
        self.dialect = dialect_of(connection)
        options = {
            "url": connection.full_url(),
            "user": expand_environment(connection.user or "", connection.where),
            "password": expand_environment(connection.password or "", connection.where, secret=True),
            "driver": connection.driver or self.dialect.driver,
            # Without a fetch size, PostgreSQL's driver holds the whole result in memory.
            "fetchsize": str(connection.fetch_size),
            **self.dialect.options,
            # A database compares text by its own collation and padding, so a filter that Spark hands
            # over can keep other rows than the same filter in Spark.
            "pushDownPredicate": "false",
        }
        self.options = {name: value for name, value in options.items() if value}

    def read(self, relation: str, **options: str) -> DataFrame:
        try:
            rows = self.spark.read.format("jdbc").options(**self.options, dbtable=relation, **options).load()
            rows = with_hidden_options(rows)
            rows.schema  # noqa: B018 (Spark Connect opens the database only now)
        except SPARK_ERRORS as error:
            raise self._explained(error) from None
        return rows

    def _explained(self, error: BaseException) -> RunError | SpecError:
        text, said = str(error), f"could not read {self.spec}: {summary(error)}"
        if "ClassNotFoundException" in text or "No suitable driver" in text or "CLASS_NOT_FOUND" in text:
            package = self.dialect.package or "GROUP:ARTIFACT:VERSION"
            hint = f"Install it on the cluster, or add to spark-submit: --packages {package}"
            message = f"Spark has no JDBC driver for {self.connection.subprotocol()}"
            return RunError(message, self.connection.where, hint)
        if self.spec.sql and any(
            sign in text for sign in ("syntax error", "ERROR: column", "ERROR: function")
        ):
            return SpecError(said, self.spec.where, "The query runs in the database, in its dialect.")
        if "ERROR: relation" in text:
            hint = "A table's name is quoted, so its case must be the database's."
            return RunError(said, self.spec.where, hint)
        return RunError(said, self.connection.where, "Check the url, the user, the password and the table.")


def _in_ranges(database: _Database, relation: str, rows: DataFrame) -> DataFrame:
    connection, columns = database.connection, columns_of(rows)
    wanted = connection.partition_column or ""
    name = find(wanted, columns)
    if not name:
        message = f"partition_column '{wanted}' is not a column of {database.spec}"
        raise SpecError(message, database.spec.where, suggest(wanted, columns))
    kind, column = columns[name], database.dialect.quote(name)
    if not kind.is_numeric and kind.kind not in ("date", "timestamp"):
        message = f"partition_column '{name}' is {kind}"
        raise SpecError(message, database.spec.where, "Choose a number, a date or a timestamp.")
    # The bounds only place the cuts: rows beyond them, and NULLs, go to the first or the last range.
    bound = "CAST(try_cast({} AS BIGINT) AS STRING)" if kind.is_numeric else "CAST({} AS STRING)"
    extremes = database.read(f"(SELECT min({column}) lo, max({column}) hi FROM {relation}) lakelogic_bounds")
    low, high = extremes.selectExpr(bound.format("lo"), bound.format("hi")).collect()[0]
    if low is None or high is None:
        return rows
    ranges = {"lowerBound": low, "upperBound": high, "numPartitions": str(connection.partitions)}
    return database.read(relation, partitionColumn=name, **ranges)


def _type_warnings(database: _Database, relation: str, rows: DataFrame) -> Iterator[Problem]:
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
    texts = [name for name, kind in columns.items() if kind.kind == "string"]
    for start in range(0, len(texts), _PROBED_AT_ONCE):
        names = texts[start : start + _PROBED_AT_ONCE]
        query = database.dialect.padded_query(relation, names)
        for name, is_padded in zip(
            names, database.read(f"({query}) t").collect()[0] if query else (), strict=False
        ):
            if is_padded:
                yield warning(
                    f"column '{name}' of {spec} is char(n): its values are padded with spaces, "
                    "and padded text differs from unpadded text here",
                    spec.where,
                    "Use trim(?) in its field, or the validation rule 'trim'.",
                )
