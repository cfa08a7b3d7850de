"""Where a table is: at a path, or under a name in the catalog."""

import re
from dataclasses import dataclass
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.errors import SpecError
from lakelogic_spark.spark.session import WAREHOUSE, setting
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.hidden import is_hidden
from lakelogic_spark.sql.quoting import identifier, name_parts
from lakelogic_spark.sql.types import Columns, from_spark

_T = TypeVar("_T", bound="TableRef")


def columns_of(frame: DataFrame) -> Columns:
    return {field.name: from_spark(field.dataType.jsonValue()) for field in frame.schema.fields}


def data_columns(rows: DataFrame) -> Columns:
    return {name: kind for name, kind in columns_of(rows).items() if not is_hidden(name)}


def compute(rows: DataFrame) -> None:
    """Evaluate every column of every row, and keep nothing. Serverless compute has no `noop` format."""
    values = [
        f"CAST(c{n} AS STRING)" if re.search("map<|variant", field.dataType.simpleString()) else f"c{n}"
        for n, field in enumerate(rows.schema.fields)
    ]
    numbered = rows.toDF(*(f"c{n}" for n in range(len(values))))
    numbered.selectExpr(f"bit_xor(xxhash64({', '.join(['0', *values])}))").collect()


@dataclass(frozen=True)
class TableRef:
    """A table's `path`, or the `parts` of its catalog name.

    In a session that we started without a metastore, a name stands for a folder of the warehouse,
    so that it outlives the session.
    """

    spark: SparkSession
    location: Location
    path: str | None = None
    parts: tuple[str, ...] = ()

    @classmethod
    def at(cls: type[_T], spark: SparkSession, location: Location) -> _T:
        location = location.resolved()
        if not location.is_table:
            return cls(spark, location, path=location.text)
        parts = name_parts(location.name)
        if len(parts) > 3:
            message = f"'{location.name}' has more than three parts"
            raise SpecError(message, location.where, "Use catalog.schema.table.")
        folder = _warehouse_folder(spark, parts)
        if folder and (len(parts) == 3 or not spark.catalog.tableExists(".".join(map(identifier, parts)))):
            return cls(spark, location, path=folder)
        return cls(spark, location, parts=parts)

    def __str__(self) -> str:
        return self.location.text

    @property
    def sql(self) -> str:
        """The table as a statement names it."""
        return f"delta.{identifier(self.path)}" if self.path else ".".join(map(identifier, self.parts))

    @property
    def identity(self) -> str:
        """The same for every spelling of one table; see `Location.identity`."""
        return (Location(self.path) if self.path else self.location).identity

    def create_schema(self) -> None:
        schema = ".".join(map(identifier, self.parts[:-1]))
        if schema and not self.spark.catalog.databaseExists(schema):
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema}")


def _warehouse_folder(spark: SparkSession, parts: tuple[str, ...]) -> str | None:
    warehouse = setting(spark, WAREHOUSE)
    has_catalog = len(parts) == 3 and parts[0].lower() != "spark_catalog"
    if not warehouse or (has_catalog and setting(spark, f"spark.sql.catalog.{parts[0]}")):
        return None
    return folder_in(warehouse, parts)


def folder_in(warehouse: str, parts: tuple[str, ...]) -> str:
    """`catalog.schema.table` is at `<warehouse>/catalog/schema.db/table`; others as Spark puts them."""
    *catalog, schema, name = [part.lower() for part in (parts if len(parts) > 1 else ("default", *parts))]
    if catalog == ["spark_catalog"]:
        catalog = []
    if any(not re.fullmatch(r"\w[\w .$-]*", part) for part in parts):
        message = f"'{'.'.join(parts)}' cannot name a table in the warehouse"
        raise SpecError(message, hint="Use letters, digits and '_'.")
    return "/".join(
        [warehouse.rstrip("/"), *catalog, *([] if schema == "default" else [f"{schema}.db"]), name]
    )
