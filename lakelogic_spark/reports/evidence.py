"""What a report says of a database's table: how it was read and proven, and what a sync changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

ONE_SNAPSHOT = "read and proven at one snapshot of the database"
ONE_MOMENT = "the rows are those of one moment; other tables may be of other moments"
UNPROVEN = "the read itself is unproven: Spark's reader converted the values, and only Spark compared them"


@dataclass(frozen=True)
class ColumnTypes:
    """A column's type in the database, and in the target or, under a mapping, in Spark."""

    name: str
    source_type: str | None
    target_type: str | None


@dataclass(frozen=True)
class Proof:
    """`computed_by` is who computed the source's side: the `database`, or `spark`.

    `checksum` is the number of rows and the sum of their hashes. `mapped_values` counts the stand-ins
    that were replaced, by column.
    """

    computed_by: str
    guarantee: str
    checksum: str | None = None
    snapshot: str | None = None
    filter: str | None = None
    filter_in_database: str | None = None
    ignored: Sequence[str] = ()
    tolerances: Mapping[str, str] = field(default_factory=dict)
    count_tolerance: int = 0
    stand_ins: Mapping[str, str | None] = field(default_factory=dict)
    mapped_values: Mapping[str, int] = field(default_factory=dict)
    row_security_allowed: bool = False
    columns: Sequence[ColumnTypes] = ()

    def __str__(self) -> str:
        mapped = ", ".join(f"{name} {count:,}" for name, count in self.mapped_values.items())
        checksum = f"checksum {self.checksum}, computed by the database; " if self.checksum else ""
        return f"{checksum}{self.guarantee}" + (f"; stand-ins replaced: {mapped}" if mapped else "")


@dataclass(frozen=True)
class SyncCounts:
    """Without a key, an update counts as a delete and an insert."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    rows_fetched: int = 0

    def __add__(self, other: "SyncCounts") -> "SyncCounts":
        return SyncCounts(**{name: count + getattr(other, name) for name, count in vars(self).items()})

    def __str__(self) -> str:
        changes = f"{self.inserted:,} inserted, {self.updated:,} updated, {self.deleted:,} deleted"
        return f"{changes}; {self.rows_fetched:,} rows fetched"
