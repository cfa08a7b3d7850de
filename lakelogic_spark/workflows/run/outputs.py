"""Open what a contract's run writes to, and refuse a run that would harm it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.delta.marks import marked_commits
from lakelogic_spark.delta.quarantine import Quarantine
from lakelogic_spark.delta.state import State
from lakelogic_spark.delta.table import Snapshot, Table
from lakelogic_spark.engine.evaluate import Evaluation
from lakelogic_spark.engine.events import Job
from lakelogic_spark.engine.load import Destination
from lakelogic_spark.engine.rejects import ContractRejects, CountedRejects, dry_run_of
from lakelogic_spark.engine.superseding import Superseder
from lakelogic_spark.engine.tables import (
    ContractTables,
    LocationArgument,
    contract_tables,
    with_stored_partitions,
)
from lakelogic_spark.errors import Problem, SpecError, warning
from lakelogic_spark.sources.base import Source
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.types import Columns
from lakelogic_spark.targets.dry_run import DryRunTarget
from lakelogic_spark.targets.registry import TARGETS


@dataclass(frozen=True)
class Outputs:
    """A run's `destination`, and its `contract` as it applies to those tables.

    Staging lies `beside` a table. The `existing` tables are those whose logs are worth reading early.
    `stored` are the target's columns, if it has any that the run keeps.
    """

    contract: Contract
    destination: Destination[Evaluation]
    beside: Table | None = None
    existing: Sequence[Table] = ()
    full_refresh: bool = False
    stored: Columns = field(default_factory=dict)
    tables: ContractTables | None = None
    snapshot: Snapshot | None = None


def open_outputs(
    job: Job,
    contract: Contract,
    source: Source,
    target: LocationArgument,
    quarantine: LocationArgument,
    *,
    full_refresh: bool,
) -> Outputs:
    report, spec = job.report, contract.target
    if report.dry_run and target is None and not spec.location:
        return Outputs(contract, dry_run_of(Destination(DryRunTarget(), CountedRejects())))
    tables = contract_tables(job.spark, contract, target, quarantine)
    report.target = {"location": str(tables.target), "strategy": spec.strategy}
    report.quarantine = {"location": str(tables.quarantine)}
    report.warn(_storage_warnings(contract, tables))
    rejected = Quarantine(tables.quarantine, job.batch_id, contract.quarantine.storage_path)
    existing = [tables.quarantine] if rejected.owned.exists() else []
    snapshot, cursor = Snapshot(tables.target), Cursor()

    # A merge can be repeated, so its backfill has nothing to tell the next increment.
    if tables.state and source.has_increments and not (contract.selection.backfill and spec.is_keyed):
        cursor = State(tables.state, snapshot, rejected, keyed=spec.is_keyed, full_refresh=full_refresh)
    elif full_refresh:
        full_refresh, message = False, "--full-refresh has no effect on a load that is not incremental"
        report.warn([warning(message, contract.selection.where)])
    if full_refresh:
        _require_sole_writer(contract, snapshot)
        if partition := contract.selection.partition:
            everything = replace(contract.selection, partition=replace(partition, lookback_days=None))
            contract = replace(contract, selection=everything)
    elif spec.evolution != "overwrite":
        contract = with_stored_partitions(contract, snapshot)

    if contract.selection.backfill and spec.evolution == "overwrite":  # Which would replace every row.
        contract = replace(contract, target=replace(contract.target, evolution="allow"))
        spec = contract.target

    opened = TARGETS[spec.format](snapshot, contract, job.batch_id, full_refresh)
    superseder = Superseder(contract, rejected, tables.target, cursor.is_incremental)
    destination = Destination(opened, ContractRejects(superseder, report.warn), cursor)
    replaces_schema = full_refresh or spec.strategy == spec.evolution == "overwrite"
    stored = tables.target.columns() if snapshot.exists and not replaces_schema else {}
    if report.dry_run:
        return Outputs(
            contract, dry_run_of(destination), tables.target, (), full_refresh, stored, None, snapshot
        )
    existing += [tables.target] if snapshot.exists else []
    return Outputs(contract, destination, tables.target, existing, full_refresh, stored, tables, snapshot)


def _storage_warnings(contract: Contract, tables: ContractTables) -> Iterator[Problem]:
    for table, spec in ((tables.target, contract.target), (tables.quarantine, contract.quarantine)):
        if spec.storage_path and table.path:
            yield warning(f"'location' is not used, as {table} is not in a metastore")
        elif spec.storage_path:
            Location(spec.storage_path, contract.where).resolved()  # Raises for an unset variable.


def _require_sole_writer(contract: Contract, target: Snapshot) -> None:
    if others := sorted({mark.contract for _, mark in marked_commits(target.history)} - {contract.name}):
        message = f"a full refresh would wipe what {', '.join(others)} wrote to {target.table}"
        hint = (
            "If this contract had that name, set it as its identity. Else drop the table, and run each again."
        )
        raise SpecError(message, hint=hint)
