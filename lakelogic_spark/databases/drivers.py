"""JDBC drivers."""

from collections.abc import Iterable

from lakelogic_spark.spec.source import SourceSpec

POSTGRES_PACKAGE = "org.postgresql:postgresql:42.7.7"


def driver_packages(origins: Iterable[SourceSpec]) -> list[str]:
    """The Maven coordinates that a session of our own needs to read these."""
    dialects = {origin.connection.dialect() for origin in origins if origin.connection}
    return [POSTGRES_PACKAGE] if "postgresql" in dialects else []
