"""Views, and what the compiler knows about the rows in one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from lakelogic_spark.errors import FilePosition, SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import identifier, identifiers
from lakelogic_spark.sql.types import STRING, Columns, DataType, find


@dataclass(frozen=True)
class Fragment:
    """One rule or expression of a view, as a query of its own, to find the one that Spark refuses."""

    label: str
    where: FilePosition | None
    sql: str


@dataclass(frozen=True)
class View:
    """One temp view. `label` and `where` say where in the YAML it comes from."""

    name: str
    sql: str
    phase: str
    label: str
    where: FilePosition | None = None
    parts: tuple[Fragment, ...] = ()


@dataclass(frozen=True)
class PythonCall:
    """A Python step, with the `rows` and `links` that it gets. The `staged` views must be fixed before it."""

    label: str
    settings: Settings
    contract: Contract
    rows: Relation
    links: Mapping[str, Relation]
    staged: tuple[str, ...]


class Catalog(Protocol):
    """Where views are defined. `prefix` makes their names unique."""

    prefix: str
    online: bool

    def define(self, view: View) -> Columns | None:
        """Analyse the view and return its columns; None if there is no Spark to ask."""

    def call(self, call: PythonCall) -> Relation | None:
        """Return the rows that the function makes; None if it keeps its input, or there is no Spark."""


class OfflineCatalog:
    """A catalog for `check` and `compile`, which knows no columns."""

    prefix = ""
    online = False

    def define(self, view: View) -> Columns | None:
        return None

    def call(self, call: PythonCall) -> Relation | None:
        return None


@dataclass(frozen=True)
class Relation:
    """The rows of a view.

    `staging_reason` says why two queries of it could see different rows, or repeat costly work; it is
    empty if neither can happen. `open` means that there may be more `columns`, and that their types
    are guesses: that is so only offline. `odd` are the columns that `hidden.ODD` can name. `local_times`
    have no zone, and are stored as TIMESTAMP in UTC.
    """

    view: str
    columns: Columns
    hidden: tuple[str, ...] = ()
    staging_reason: str = ""
    open: bool = False
    odd: tuple[str, ...] = ()
    local_times: tuple[str, ...] = ()

    @property
    def sql(self) -> str:
        return identifier(self.view)

    @property
    def data_query(self) -> str:
        """A query for the rows without their hidden columns."""
        return f"SELECT {'*' if self.open else identifiers(self.columns)} FROM {self.sql}"

    def resolve(self, name: str, where: FilePosition | None, owner: str = "") -> str:
        """The column's name as the data spells it."""
        found = find(name, self.columns)
        if found is None and not self.open:
            place = f"in {owner}" if owner else "at this point"
            raise SpecError(f"there is no column '{name}' {place}", where, suggest(name, self.columns))
        return found or name

    def type_of(self, name: str) -> DataType:
        return self.columns.get(find(name, self.columns) or name, STRING)

    def expressions(self, changes: Mapping[str, str] | None = None, table: str = "") -> dict[str, str]:
        """Every data column as an expression. A change replaces its column in place, or comes last."""
        kept = {name: f"{table}{identifier(name)}" for name in self.columns}
        folded = {name.lower(): name for name in kept}
        return kept | {folded.get(name.lower(), name): sql for name, sql in (changes or {}).items()}


def select_list(expressions: Mapping[str, str], hidden: Iterable[str] = (), *, more: bool = False) -> str:
    """`SELECT` and its items, one per line. With `more`, a comment stands for the unknown columns."""
    items = [
        sql if sql == identifier(name) else f"{sql} AS {identifier(name)}"
        for name, sql in expressions.items()
    ]
    listed = ",\n  ".join([*items, *map(identifier, hidden)])
    return f"SELECT\n  {listed}" + ("\n  /* and the other columns */" if more else "")
