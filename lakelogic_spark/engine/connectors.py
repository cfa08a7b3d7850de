"""Which connectors and drivers a session of our own needs for a contract or a migration."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyspark

from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.databases.registry import driver_packages
from lakelogic_spark.errors import LakelogicError
from lakelogic_spark.spark.session import connectors, has_jar, kafka_package
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.migration import Migration, source_named
from lakelogic_spark.spec.variables import expand_environment
from lakelogic_spark.sql.types import find


def connectors_for(definitions: Iterable[Contract | Migration], given: Mapping[str, Any]) -> list[str]:
    """`given` has the caller's arguments by name. A location that one of them replaces is not in use."""
    places, packages = list(_texts(given)), list[str]()
    for definition in definitions:
        packages += _live_packages(definition, given) if isinstance(definition, Contract) else ()
        found = (
            _of_contract(definition, given) if isinstance(definition, Contract) else _of(definition, given)
        )
        places += map(str, filter(None, found))
    for position, text in enumerate(places):
        with suppress(LakelogicError):  # An unset variable fails the run that needs it.
            places[position] = expand_environment(text)
    return [*connectors(places), *dict.fromkeys(packages)]


def _live_packages(contract: Contract, given: Mapping[str, Any]) -> Iterator[str]:
    specs = [link.source for link in contract.links if not find(link.name, dict(given.get("link") or ()))]
    for spec in [*specs, *([contract.source] if given.get("source") is None else [])]:
        yield from (
            [kafka_package(pyspark.__version__)] if spec.topic and not has_jar("spark-sql-kafka") else ()
        )
        with suppress(LakelogicError):
            yield from driver_packages([spec.connection])


def _texts(given: Mapping[str, Any]) -> Iterator[str]:
    """The arguments that may be locations. A variable counts only where it is used."""
    for value in (value for name, value in given.items() if name != "var"):
        items = list(value.values()) if isinstance(value, Mapping) else value
        for item in items if isinstance(items, list) else [items]:
            if isinstance(text := item[-1] if isinstance(item, tuple) else item, str):
                yield text


def _of_contract(contract: Contract, given: Mapping[str, Any]) -> Iterator[object]:
    replaced = dict(given.get("link") or ())
    for name in ("source", "target", "quarantine"):
        yield getattr(contract, name).location if given.get(name) is None else None
    yield from (link.source.location for link in contract.links if not find(link.name, replaced))
    yield from (contract.target.storage_path, contract.quarantine.storage_path)
    yield from (contract.state, contract.run_log, *user_sql(contract))
    yield None if contract.source.connection else contract.source.sql


def _of(migration: Migration, given: Mapping[str, Any]) -> Iterator[object]:
    replaced = [source_named(name, migration.sources) for name, _ in given.get("source") or ()]
    specs = [source.spec for source in migration.sources if source not in replaced]
    for spec in specs if given.get("target") else [*specs, migration.target]:
        yield from () if spec.connection else (spec.location, spec.sql)
    yield None if given.get("quarantine") else migration.quarantine
    if migration.tables:
        yield None if given.get("target") else migration.tables.target_schema
        for table in migration.tables.settings.values():
            yield from (table.target.location, table.quarantine)
