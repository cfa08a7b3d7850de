"""Which tables a contract writes."""

import os
from dataclasses import dataclass, replace
from itertools import combinations

from pyspark.sql import SparkSession

from lakelogic_spark.delta import memory
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location

LocationArgument = str | os.PathLike[str] | None
"""A caller's LOCATION; None keeps the configured one."""


@dataclass(frozen=True)
class ContractTables:
    """A contract's target and quarantine, and its `state` and `memory` tables if it needs them."""

    target: Table
    quarantine: Table
    state: Table | None
    memory: Table | None = None


def override(configured: Location | None, given: LocationArgument) -> Location | None:
    return configured if given is None else Location(os.fspath(given))


def contract_tables(
    spark: SparkSession, contract: Contract, target: LocationArgument, quarantine: LocationArgument
) -> ContractTables:
    """Resolve a contract's tables, or the caller's overrides. None may lie inside another."""
    if not (location := override(contract.target.location, target)):
        hint = "Set info.table_name or materialization.target_path, or pass --target."
        raise SpecError("the contract names no target", contract.where, hint)
    location = location.resolved()
    locations = {
        "target": location,
        "quarantine": override(contract.quarantine.location, quarantine)
        or location.with_suffix("_quarantine"),
        "state table": None
        if contract.selection.load_mode == "full"
        else contract.state or location.with_suffix("_state"),
        "memory table": location.with_suffix(memory.SUFFIX) if contract.target.needs_memory else None,
        "run log": contract.run_log,
    }
    tables = {role: Table.at(spark, location) for role, location in locations.items() if location}
    for (one, first), (other, second) in combinations(tables.items(), 2):
        outer, inner = sorted(f"{table.identity}/" for table in (first, second))
        if inner.startswith(outer):
            hint = "Give each a place of its own, neither inside the other."
            message = f"the {one} ({first}) and the {other} ({second}) overlap"
            raise SpecError(message, second.location.where, hint)
    return ContractTables(
        tables["target"], tables["quarantine"], tables.get("state table"), tables.get("memory table")
    )


def with_stored_partitions(contract: Contract, target: Snapshot) -> Contract:
    """Partitions turn empty text into NULL, so a contract must know the table's even if it names none."""
    if not target.exists or contract.target.partition_by:
        return contract
    return replace(
        contract, target=replace(contract.target, partition_by=tuple(target.table.partition_columns()))
    )
