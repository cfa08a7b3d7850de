"""What a database says of itself, its tables and their columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Ask = Callable[[str], Sequence[Sequence[Any]]]
"""Runs a query with a small result in the database."""

TABLE = "a table"


@dataclass(frozen=True)
class ServerFacts:
    """`name` is the database that the connection opens."""

    product: str
    version: str
    name: str


@dataclass(frozen=True)
class CatalogEntry:
    """Something that can be selected from. `kind` is `TABLE`, or what else it is, such as "a view"."""

    schema: str
    name: str
    kind: str = TABLE

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}"


@dataclass(frozen=True)
class CatalogColumn:
    """`declared` is the type as the database prints it, and `base` its name without sizes or domains.

    An array has `dimensions`, and the other fields describe its elements. `precision` is None if unsized.
    """

    name: str
    declared: str
    base: str
    precision: int | None = None
    scale: int = 0
    dimensions: int = 0
    charset: str = ""


@dataclass(frozen=True)
class CatalogTable:
    """A table, view or query, as `relation` names it in a FROM clause.

    No two rows share the `key`. `rows` and `size`, in bytes, are estimates. With `pages`, ranges of
    storage can be read apart. `hides_rows` is None where only running a query tells.
    `storage` identifies its files, for a dialect to see whether they were replaced.
    Reading from `probe`, if there is one, fails unless the `columns` are all that it has.
    """

    relation: str
    columns: tuple[CatalogColumn, ...]
    key: tuple[str, ...] = ()
    rows: int = 0
    size: int = 0
    pages: int = 0
    hides_rows: bool | None = None
    storage: tuple[int, ...] = ()
    probe: str = ""
