"""The clauses that the MERGEs of merge and scd2 share."""

from collections.abc import Iterable, Mapping

from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql.quoting import identifier, literal


def not_matched(spec: TargetSpec, attempt: str) -> str:
    """WHEN NOT MATCHED, with a condition that is always true and signs the commit: Delta logs its text.

    It reads a column, since Spark would fold a constant away.
    """
    key = f"CAST(batch.{identifier(spec.key[0])} AS STRING)"
    return f"WHEN NOT MATCHED AND {key} IS DISTINCT FROM {literal(f'attempt {attempt}')}"


def insert(columns: Iterable[str]) -> str:
    names = list(map(identifier, columns))
    return f"INSERT ({', '.join(names)}) VALUES ({', '.join(f'batch.{name}' for name in names)})"


def update(values: Mapping[str, str]) -> str:
    return f"UPDATE SET {', '.join(f'stored.{identifier(name)} = {sql}' for name, sql in values.items())}"
