"""Which tables a contract writes."""

from __future__ import annotations

import os
from dataclasses import dataclass
from itertools import combinations

from pyspark.sql import SparkSession

from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location

Place = str | os.PathLike[str] | None


@dataclass(frozen=True)
class Destinations:
    target: Table
    quarantine: Table
    state: Table | None
    run_log: Table | None


def destinations(
    spark: SparkSession, contract: Contract, target: Place, quarantine: Place
) -> Destinations | None:
    """`target` and `quarantine` replace the contract's own. None if no target is named at all."""
    address = contract.target.location if target is None else Location(os.fspath(target))
    if address is None:
        return None
    address = address.resolved()
    addresses = {
        "target": address,
        "quarantine": Location(os.fspath(quarantine))
        if quarantine is not None
        else contract.quarantine.location or address.with_suffix("_quarantine"),
        "state table": (contract.state or address.with_suffix("_state"))
        if contract.selection.load_mode != "full"
        else None,
        "run log": contract.run_log,
    }
    tables = {role: Table.at(spark, address) for role, address in addresses.items() if address}
    for (one, first), (other, second) in combinations(tables.items(), 2):
        paths = sorted(f"{(table.path or table.sql.lower()).rstrip('/')}/" for table in (first, second))
        if paths[1].startswith(paths[0]):
            raise SpecError(
                f"the {one} ({first}) and the {other} ({second}) overlap",
                second.location.where,
                "Give each a place of its own, neither inside the other.",
            )
    return Destinations(
        tables["target"], tables["quarantine"], tables.get("state table"), tables.get("run log")
    )


def require_apart(contract: Contract, source: Location, target: Table) -> None:
    """Only a Delta table can be overwritten from itself."""
    spec = contract.target
    if source.resolved(reading=True).identity == target.location.identity and (
        spec.format,
        spec.strategy,
    ) != (
        "delta",
        "overwrite",
    ):
        raise SpecError(
            f"the target {target} holds the contract's own input", source.where, "Write to another place."
        )


def no_target(contract: Contract) -> SpecError:
    return SpecError(
        "the contract names no target",
        contract.where,
        "Set info.table_name or materialization.target_path, or pass --target.",
    )
