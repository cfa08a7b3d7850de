"""PostgreSQL."""

from collections.abc import Sequence
from dataclasses import dataclass

from lakelogic_spark.databases.dialect import Dialect


@dataclass(frozen=True)
class Postgres(Dialect):
    driver: str | None = "org.postgresql.Driver"
    package: str | None = "org.postgresql:postgresql:42.7.7"

    def padded_query(self, relation: str, columns: Sequence[str]) -> str:
        tests = (
            f"pg_typeof(s.{self.quote(name)})::text = 'character' c{n}" for n, name in enumerate(columns)
        )
        one_row = f"(SELECT 1) one LEFT JOIN (SELECT * FROM {relation} LIMIT 0) s ON TRUE"
        return f"SELECT {', '.join(tests)} FROM {one_row}"
