"""What the catalog of a database says of its tables."""

from pyspark.sql import SparkSession

from lakelogic_spark.databases.catalog import TABLE
from lakelogic_spark.databases.jdbc import Database, greet
from lakelogic_spark.errors import RunError
from lakelogic_spark.spec.source import Connection, SourceSpec
from lakelogic_spark.workflows.init.database_draft import Survey


def survey(spark: SparkSession, connection: Connection) -> Survey:
    spec = SourceSpec(connection=connection)
    database = Database(spark, spec, greet(spark, spec))
    entries, facts = sorted(database.dialect.entries(database.ask, ()), key=str), database.server.facts
    if not (tables := [entry for entry in entries if entry.kind == TABLE]):
        raise RunError("the database has no table", hint="Check the URL's database and the user's rights.")
    return Survey(facts.name if facts else connection.subprotocol(), entries, database.describe(tables))
