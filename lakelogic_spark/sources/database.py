"""A table or a query of a database, over JDBC."""

from lakelogic_spark.databases.jdbc import read_database
from lakelogic_spark.sources.base import Batch, SpecSource


class DatabaseSource(SpecSource):
    def read(self) -> Batch:
        rows, warnings = read_database(self.spark, self.spec)
        return Batch(rows, False, "jdbc", warnings=warnings)
