"""Run a project's contracts side by side, wherever that gives the tables of one after another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product

from pyspark.sql import SparkSession

from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import stopping_threads
from lakelogic_spark.engine.project import Project, covers
from lakelogic_spark.engine.scheduler import Overlap
from lakelogic_spark.errors import LakelogicError, SpecError
from lakelogic_spark.listeners.progress import speaking_of
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.files import fixed_part
from lakelogic_spark.spark.session import setting
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.workflows.run.places import ContractPlaces, places_of


def run_contracts(
    spark: SparkSession,
    project: Project,
    run_id: str,
    run: Callable[[Contract], RunReport],
    links: Mapping[str, Data],
    parallel: int,
) -> tuple[ProjectReport, list[LakelogicError]]:
    """`Project.run`, with up to `parallel` contracts at once."""
    places = [places_of(contract, links) for contract in project.contracts]
    ours = {place.identity for found in places if found for place in (*found.written, *found.run_log)}
    footprints = [_footprint(spark, found, ours) if found and parallel > 1 else None for found in places]

    def clash(one: int, other: int) -> bool:
        first, second = footprints[one], footprints[other]
        return not (first and second) or first.disturbs(second) or second.disturbs(first)

    def named(contract: Contract) -> RunReport:
        with speaking_of(contract.name):
            return run(contract)

    with background(spark, parallel) as threads, stopping_threads():
        return project.run(run_id, named, Overlap(parallel, threads.start, clash))


@dataclass(frozen=True)
class _Footprint:
    """Identities. Several contracts may change a `shared` place at once, but none may read it meanwhile."""

    read: set[str]
    written: set[str]
    shared: set[str]

    def disturbs(self, other: "_Footprint") -> bool:
        pairs = [*product(self.written, other.read | other.written), *product(self.shared, other.read)]
        return any(covers(ours, theirs) or covers(theirs, ours) for ours, theirs in pairs)


def _footprint(spark: SparkSession, places: ContractPlaces, ours: set[str]) -> _Footprint | None:
    """None if it reads what could stand for any table, such as a view."""

    def identities(locations: Iterable[Location]) -> set[str]:
        return {Table.at(spark, location).identity for location in locations}

    try:
        others = (Table.at(spark, place) for place in places.read if place.identity not in ours)
        if any(_may_be_view(table) for table in others if not table.path):
            return None
        read, written, shared = map(identities, (places.read, places.written, places.run_log))
    except (SpecError, *SPARK_ERRORS):
        return None
    if any(Location(place).is_table for place in written):  # Its files can be read by their path too.
        shared |= {Location(setting(spark, "spark.sql.warehouse.dir") or "/").identity} - {"/"}
    # One at a time, so that a server gets no more connections than a contract asks for.
    return _Footprint(
        set(map(fixed_part, read)), written | ({"database"} if places.reads_database else set()), shared
    )


def _may_be_view(table: Table) -> bool:
    return table.spark.catalog.getTable(table.sql).tableType not in ("MANAGED", "EXTERNAL")
