"""Where a contract's rows go, and how."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.settings import Settings

LINEAGE_FACTS = (
    "source", "processed_at", "run_id", "contract_name", "domain", "system", "created_at", "created_by",
)  # fmt: skip


@dataclass(frozen=True)
class Deletes:
    """Which change records delete their key."""

    op_field: str
    values: tuple[str, ...]
    changed_at: str | None = None


@dataclass(frozen=True)
class SoftDelete:
    """A deleted row stays, with `value` in its `flag` column."""

    flag: str
    value: Any = True
    time_column: str | None = None
    reason_column: str | None = None


@dataclass(frozen=True)
class Reconcile:
    """Each load is the whole set of keys, or of those with its values in the `scope` columns."""

    max_ratio: float
    scope: tuple[str, ...]
    where: FilePosition


@dataclass(frozen=True)
class Compaction:
    """The upkeep that follows a run. With no `retention_hours`, each table's own retention holds.

    Where `auto` is not stated, only a stream's tables are compacted.
    """

    auto: bool | None = None
    vacuum: bool = False
    retention_hours: int | None = None
    where: FilePosition | None = None


@dataclass(frozen=True)
class Scd2:
    """The settings of `scd2`. A column name of None leaves that column out."""

    timestamp: str | None
    track: tuple[str, ...]
    start: str
    end: str
    current: str
    version: str | None
    reason: str | None
    surrogate: str | None
    random_surrogate: bool
    first_start: str
    last_end: str | None
    unknown_member: Settings | None
    where: FilePosition

    @property
    def generated(self) -> tuple[str, ...]:
        return tuple(
            filter(None, (self.surrogate, self.start, self.end, self.current, self.version, self.reason))
        )


@dataclass(frozen=True)
class TargetSpec:
    """The table that gets the good rows, and the strategy by which it gets them."""

    location: Location | None = None
    where: FilePosition | None = None
    strategy: str = "append"
    format: str = "delta"
    evolution: str = "allow"
    storage_path: str | None = None
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    pick_one: bool = False
    surrogate_key: str | None = None
    deletes: Deletes | None = None
    scd2: Scd2 | None = None
    key_at: FilePosition | None = None
    soft_delete: SoftDelete | None = None
    reconcile: Reconcile | None = None
    deletes_missing: bool = False
    """A load can delete a key by lacking it: under `reconcile`, or `source.deletes: apply`."""
    remember_days: int = 90
    compaction: Compaction = Compaction()

    @property
    def is_keyed(self) -> bool:
        return self.strategy in ("merge", "scd2")

    @property
    def needs_memory(self) -> bool:
        """Whether placing a late record can take more than the target's own rows show."""
        if self.scd2 and self.scd2.timestamp:
            return bool(self.scd2.track or self.deletes)
        return bool(self.deletes and self.sequence_by)


@dataclass(frozen=True)
class QuarantineSpec:
    """The table for bad rows. `refused_by` names the setting under which any bad row fails the run."""

    location: Location | None = None
    storage_path: str | None = None
    refused_by: str | None = None
    max_ratio: float | None = None
    reasons: bool = True
    mask: bool = True
    where: FilePosition | None = None


@dataclass(frozen=True)
class Lineage:
    """The lineage columns: `columns` maps each captured fact to one, and is empty when lineage is off."""

    columns: Mapping[str, str] = field(default_factory=dict)
    preserved: Mapping[str, str] = field(default_factory=dict)
    domain: str | None = None
    system: str | None = None
    created_by: str | None = None
    where: FilePosition | None = None
