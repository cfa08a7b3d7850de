"""Cut a table into ranges that can be read side by side. Every row lies in exactly one."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from lakelogic_spark.databases.catalog import CatalogTable
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.databases.jdbc import Database
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import Columns, find

MIN_BYTES = 4 * 2**20
MAX_BYTES = 256 * 2**20
MAX_ROUNDS = 20


@dataclass(frozen=True)
class Ranges:
    """The `cuts`, as SQL in rising order, in the values of the database's `column`."""

    column: str = ""
    cuts: Sequence[str] = ()

    def conditions(self, column: str) -> list[str]:
        """The first and the last range are open, so rows beyond the bounds that we saw are read too.

        >>> Ranges("id", ["10", "20"]).conditions("id")
        ['(id < 10 OR id IS NULL)', 'id >= 10 AND id < 20', 'id >= 20']
        """
        if not self.cuts:
            return []
        # An OR would keep PostgreSQL from reading only the range's pages, and an address is never NULL.
        first = f"{column} < {self.cuts[0]}"
        first = first if self.cuts[0].endswith("::tid") else f"({first} OR {column} IS NULL)"
        middle = (f"{column} >= {low} AND {column} < {high}" for low, high in pairwise(self.cuts))
        return [first, *middle, f"{column} >= {self.cuts[-1]}"]

    def at_most(self, count: int) -> "Ranges":
        step = math.ceil((len(self.cuts) + 1) / count)
        return Ranges(self.column, self.cuts[step - 1 :: step])


def wanted_ranges(table: CatalogTable, connections: int) -> int:
    """Two from 16 MiB, and twice as many at four times the size. A very large table is read in rounds.

    >>> [wanted_ranges(CatalogTable("t", (), size=size * 2**20), 8) for size in (15, 16, 200, 900, 9000)]
    [1, 2, 4, 8, 32]
    """
    width = min(connections, 2 ** int(math.log(max(1, table.size // MIN_BYTES), 4)))
    return width * min(MAX_ROUNDS, max(1, table.size // (width * MAX_BYTES)))


def partition_column(spec: SourceSpec, columns: Columns) -> str:
    assert spec.connection
    wanted = spec.connection.partition_column or ""
    if not (name := find(wanted, columns)):
        message = f"partition_column '{wanted}' is not a column of {spec}"
        raise SpecError(message, spec.where, suggest(wanted, columns))
    if not columns[name].is_numeric and not columns[name].is_temporal:
        message = f"partition_column '{name}' is {columns[name]}"
        raise SpecError(message, spec.where, "Choose a number, a date or a timestamp.")
    return name


def cut(database: Database, table: CatalogTable, columns: Columns, connections: int) -> Ranges:
    """By the stated column; else by pages of storage; else by a key that starts with a number or a time."""
    dialect, count = database.dialect, wanted_ranges(table, connections)
    assert isinstance(dialect, ExactDialect)
    if database.connection.partition_column:
        name, count = partition_column(database.spec, columns), database.connection.partitions
    elif table.pages:
        pages = sorted({table.pages * n // count for n in range(1, count)} - {0})
        return Ranges(dialect.row_address, [f"'({page},0)'::tid" for page in pages])
    elif table.key and (columns[table.key[0]].is_numeric or columns[table.key[0]].is_temporal):
        name = table.key[0]
    else:
        return Ranges()
    if count == 1:
        return Ranges()
    column, is_time = dialect.quote(name), columns[name].is_temporal
    ordinary = "'1000-01-01' AND '9999-01-01'" if is_time else f"-{10**30} AND {10**30}"
    bounds = f"{dialect.as_text(f'min({column})')} AS low, {dialect.as_text(f'max({column})')} AS high"
    ((low, high),) = database.ask(f"SELECT {bounds} FROM {table.relation} WHERE {column} BETWEEN {ordinary}")
    if low is None:
        return Ranges()
    if is_time:
        first, last = (datetime.datetime.fromisoformat(text[:19]) for text in (low, high))
        times = (first + (last - first) / count * n for n in range(1, count))
        length = 10 if columns[name].kind == "date" else 19
        return Ranges(column, sorted({f"'{time.isoformat(' ')[:length]}'" for time in times}))
    start, end = math.floor(Decimal(low)), math.ceil(Decimal(high))
    return Ranges(
        column, list(map(str, sorted({start + (end - start) * n // count + 1 for n in range(1, count)})))
    )
