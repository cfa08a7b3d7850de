"""What a contract's run reads and writes, as far as its YAML tells."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.delta import erasures, memory, run_log, seen
from lakelogic_spark.engine.inputs import own_links
from lakelogic_spark.engine.project import tables_in_sql
from lakelogic_spark.errors import SpecError
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.analysis import calls_table_function

_BESIDE_TARGET = ("_quarantine", memory.SUFFIX, erasures.SUFFIX, run_log.STOPS_SUFFIX)


@dataclass(frozen=True)
class ContractPlaces:
    """Resolved locations. An increment's `state` is among those `written`, and the `run_log` is not."""

    read: list[Location]
    written: list[Location]
    state: list[Location]
    run_log: list[Location]
    reads_database: bool


def places_of(contract: Contract, links: Mapping[str, Data]) -> ContractPlaces | None:
    """None where Python code, a topic or SQL that cannot be analysed stands in the way."""
    specs = [contract.source, *(link.source for link in contract.links)]
    given = own_links(contract, links).values()
    paths = [os.fspath(link) for link in given if isinstance(link, str | os.PathLike)]
    has_code = contract.python_steps or len(paths) < len(given) or tables_in_sql(contract, certain=False)
    queries = [*user_sql(contract), *(spec.sql for spec in specs if spec.sql and not spec.connection)]
    if has_code or any(spec.topic for spec in specs) or any(map(calls_table_function, queries)):
        return None
    target, quarantine = contract.target, contract.quarantine
    read = [spec.place for spec in specs]
    read += map(Location, [*paths, *tables_in_sql(contract, certain=True)])
    written = [target.location, quarantine.location]
    written += [Location(path) for path in (target.storage_path, quarantine.storage_path) if path]
    try:
        state = []
        if home := target.location and target.location.resolved():
            written += map(home.with_suffix, _BESIDE_TARGET)
            if contract.selection.load_mode != "full":
                state = [(contract.state or home.with_suffix("_state")).resolved()]
                written += [state[0], state[0].with_suffix(seen.SUFFIX)]
        return ContractPlaces(
            [place.resolved(reading=True) for place in read if place.text],
            [place.resolved() for place in written if place],
            state,
            [contract.run_log.resolved()] if contract.run_log else [],
            any(spec.connection for spec in specs),
        )
    except SpecError:  # The run will say so.
        return None
