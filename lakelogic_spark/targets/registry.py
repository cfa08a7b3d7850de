"""The targets, by `materialization.format`."""

from collections.abc import Callable

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.targets.base import Target
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.targets.files import FilesTarget
from lakelogic_spark.targets.keyed import MergeTarget, Scd2Target
from lakelogic_spark.targets.losses import GuardedTarget


def delta_target(
    snapshot: Snapshot, contract: Contract, batch_id: BatchId, full_refresh: bool = False
) -> DeltaTarget:
    if not contract.target.is_keyed:
        return DeltaTarget(snapshot, contract.target, batch_id, full_refresh)
    kind = Scd2Target if contract.target.scd2 else MergeTarget
    return kind(snapshot, contract, batch_id, full_refresh)


def _guarded_delta_target(
    snapshot: Snapshot, contract: Contract, batch_id: BatchId, full_refresh: bool
) -> Target:
    return GuardedTarget(delta_target(snapshot, contract, batch_id, full_refresh), snapshot, contract)


TARGETS: dict[str, Callable[[Snapshot, Contract, BatchId, bool], Target]] = {
    "delta": _guarded_delta_target,
    **dict.fromkeys(["parquet", "orc", "csv", "json"], FilesTarget),
}
