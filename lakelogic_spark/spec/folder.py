"""The order in which a folder's contracts run."""

from __future__ import annotations

import graphlib
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from lakelogic_spark.errors import Problem, SpecError, suggest
from lakelogic_spark.spec.address import Address
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import name_parts, table_references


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
        if address := contract.target.address:
            for other in writers.get(_place(address), ()):
                if contracts[other].name == contract.name:
                    message = (
                        f"this contract and {contracts[other].location.file} have one file name and "
                        "one target"
                    )
                    problems.append(
                        Problem(
                            message,
                            contract.location,
                            "Rename one: the name and the run id identify a batch.",
                        )
                    )
            for written in (address, contract.quarantine.address or address.with_suffix("_quarantine")):
                writers.setdefault(_place(written), set()).add(position)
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
            cycle[0].location,
            "Remove one depends_on, source or link.",
        ) from None


def _place(address: Address, *, reading: bool = False) -> str:
    with suppress(SpecError):  # An unset variable fails the contract that needs it, when it runs.
        address = address.resolved(reading=reading)
    if address.is_table:
        name = ".".join(name_parts(address.name)).lower()
        return "table:" + name.removeprefix("spark_catalog.").removeprefix("default.")
    return address.text.removeprefix("file://").removeprefix("file:").rstrip("/")


def _overlap(written: str, read: str) -> bool:
    return written == read or read.startswith(f"{written}/") or fnmatchcase(written, read)


def _reads(contract: Contract) -> set[str]:
    """The source, the links, and the tables that the contract's SQL names after FROM or JOIN."""
    inputs = [contract.source.input, *(link.input for link in contract.links)]
    places = {_place(read.address, reading=True) for read in inputs if read.address.text}
    own = {"source", (contract.dataset or "").lower(), *(link.name.lower() for link in contract.links)}
    for statement in contract.statements:
        for parts in table_references(statement):
            if len(parts) > 1 or parts[0] not in own:
                places.add(_place(Address("table:" + ".".join(parts))))
    return places
