"""A quick hash of a row."""

from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_json
from lakelogic_spark.sql.types import Columns


def row_hash(columns: list[str], last: str | None = None) -> str:
    """xxhash64 skips NULLs, so a mask of them is hashed too: (NULL, 1) must differ from (1, NULL)."""
    bits = [f"IF({name} IS NULL, {1 << position % 31}, 0)" for position, name in enumerate(columns)]
    masks = [" | ".join(bits[start : start + 31]) for start in range(0, len(bits), 31)]
    return f"xxhash64({', '.join([*masks, *columns, *([last] if last else [])]) or '0'})"


def hash_of(columns: Columns) -> str:
    """`row_hash` of columns of any type."""
    return row_hash(
        [as_json(identifier(n)) if kind.is_nested else identifier(n) for n, kind in columns.items()]
    )
