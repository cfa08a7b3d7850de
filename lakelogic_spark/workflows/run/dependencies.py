"""The order in which a folder's contracts run."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from lakelogic_spark.errors import Problem, SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import name_parts, table_references


def dependencies(contracts: Sequence[Contract]) -> dict[int, set[int]]:
    """For each contract, by position and in running order, those that it reads or `depends_on`."""
    problems: list[Problem] = []
    known: dict[str, set[int]] = {}
    writers: dict[str, set[int]] = {}
    for position, contract in enumerate(contracts):
        for name in filter(
            None, (contract.name, contract.dataset, contract.document.section("info").get("table_name"))
        ):
            known.setdefault(name.lower(), set()).add(position)
        if location := contract.target.location:
            written = (
                location,
                contract.quarantine.location or location.with_suffix("_quarantine"),
                contract.state,
            )
            for place in (_place(table) for table in written if table):
                for other in writers.get(place, ()):
                    problems += _clash(contract, contracts[other], place, is_target=place == _place(location))
                writers.setdefault(place, set()).add(position)
    needs: dict[int, set[int]] = {}
    for position, contract in enumerate(contracts):
        read = _reads(contract)
        needs[position] = {
            writer
            for place, found in writers.items()
            for writer in found
            if any(_overlap(place, r) for r in read)
        } - {position}
        names = contract.document.entries("depends_on")
        for index, name in enumerate(names):
            found = known.get(
                name.lower(),
                known.get(name.lower().rpartition("/")[2].removesuffix(".yaml").removesuffix(".yml")),
            )
            if found is None:
                problems.append(
                    Problem(f"the folder has no contract '{name}'", names.at(index), suggest(name, known))
                )
            else:
                needs[position] |= found - {position} or found
    if problems:
        raise SpecError(problems)
    try:
        return {position: needs[position] for position in graphlib.TopologicalSorter(needs).static_order()}
    except graphlib.CycleError as error:
        cycle = [contracts[position] for position in error.args[1]]
        raise SpecError(
            f"these contracts wait for each other: {' -> '.join(c.name for c in cycle)}",
            cycle[0].where,
            "Remove one depends_on, source or link.",
        ) from None


def _clash(contract: Contract, other: Contract, place: str, *, is_target: bool) -> list[Problem]:
    """Why two contracts cannot share a table, if they cannot."""
    shared = f"this contract and {other.where.file} both write {place}"
    if contract.name == other.name:
        hint = "Rename one: the file name and the run id identify a batch."
        return [Problem(f"{shared}, and have one file name", contract.where, hint)]
    if is_target and contract.target.strategy == other.target.strategy == "overwrite":
        return [Problem(f"{shared}, and each overwrites it", contract.where, "Give each its own target.")]
    return []


def _place(location: Location, *, reading: bool = False) -> str:
    with suppress(SpecError):  # An unset variable fails the contract that needs it, when it runs.
        location = location.resolved(reading=reading)
    if location.is_table:
        name = ".".join(name_parts(location.name)).lower()
        return "table:" + name.removeprefix("spark_catalog.").removeprefix("default.")
    return location.text.removeprefix("file://").removeprefix("file:").rstrip("/")


def _overlap(written: str, read: str) -> bool:
    return written == read or read.startswith(f"{written}/") or fnmatchcase(written, read)


def _reads(contract: Contract) -> set[str]:
    """The source, the links, and the tables that the contract's SQL names after FROM or JOIN."""
    inputs = [contract.source.input, *(link.input for link in contract.links)]
    places = {_place(read.location, reading=True) for read in inputs if read.location.text}
    own = {"source", (contract.dataset or "").lower(), *(link.name.lower() for link in contract.links)}
    for statement in contract.statements:
        for parts in table_references(statement):
            if len(parts) > 1 or parts[0] not in own:
                places.add(_place(Location("table:" + ".".join(parts))))
    return places
