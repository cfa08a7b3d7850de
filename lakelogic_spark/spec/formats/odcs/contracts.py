"""Read an ODCS file into a `Contract` for each of its tables."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lakelogic_spark.errors import Problem
from lakelogic_spark.spec.contract import Contract, ContractFile
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.formats.lakelogic.contract import contract_of
from lakelogic_spark.spec.formats.lakelogic.rules import with_distinct_names
from lakelogic_spark.spec.formats.odcs.constraints import read_constraints
from lakelogic_spark.spec.formats.odcs.document import Reader, our_keys, require_version
from lakelogic_spark.spec.formats.odcs.quality import read_quality
from lakelogic_spark.spec.formats.odcs.references import read_relationships, read_service_levels
from lakelogic_spark.spec.formats.odcs.servers import ServerKinds, chosen_server, source_at
from lakelogic_spark.spec.formats.odcs.table import SchemaObject
from lakelogic_spark.spec.formats.project import ProjectFiles
from lakelogic_spark.spec.settings import Settings, SettingsList, overlaid
from lakelogic_spark.spec.source import Link, SourceSpec
from lakelogic_spark.sql.types import find


def read_odcs(
    document: Settings, project: ProjectFiles, env: str | None, phases: Mapping[str, str]
) -> ContractFile:
    """Each table is written in our own format, at the file's lines, and then given its other rules."""
    require_version(document)
    reader = Reader()
    reader.checked(document, "contract")
    servers = list(reader.items(document, "servers", "server"))
    tables = _tables(document, ServerKinds.of(servers), reader)
    written = {name: Settings(table.settings.where) for name, table in tables.items()}
    for name, table in tables.items():
        read_constraints(table, written[name])
        read_quality(table, tables)
        read_relationships(table, tables)
    unused = [*read_service_levels(document, tables, reader), *reader.misplaced_in(document, "")]
    contracts = {}
    if env and servers:  # A server is an environment too.
        names = {s[key]: Settings(s.where) for s in servers for key in ("server", "environment") if key in s}
        project = replace(
            project, files=(Settings.of({"environments": names}, servers[0].where), *project.files)
        )
    for name, table in tables.items():
        _place(table, written[name], servers, project.environment, is_alone=len(tables) == 1)
        own = replace(project, variables={**project.variables, "object": table.physical_name})
        contract, problems = contract_of(
            _in_our_format(table, written[name], document), name, own, env, phases
        )
        contracts[name] = replace(contract, warnings=tuple(problems))
    linked = _with_links(tables, contracts)
    finished = tuple(_with_rules(table, linked[name], reader.problems) for name, table in tables.items())
    finished = tuple(replace(contract, clauses=(*contract.clauses, *unused)) for contract in finished)
    clauses = (*(clause for table in tables.values() for clause in table.clauses), *unused)
    return ContractFile(finished, tuple(schema.sorted_problems(reader.problems)), clauses)


def _tables(document: Settings, servers: ServerKinds, reader: Reader) -> dict[str, SchemaObject]:
    shared, tables = our_keys(document, reader), dict[str, SchemaObject]()
    for item in reader.items(document, "schema", "object"):
        for key in {"name", "physicalName"} & set(item):
            reader.require_set(item, key)
        own = overlaid(map(copy.deepcopy, (shared, our_keys(item, reader))), Settings(item.where))
        if find(item["name"], tables):
            reader.error(f"two tables are named '{item['name']}'", item.at("name"), "Rename one.")
        else:
            tables[item["name"]] = table = SchemaObject(reader, item, own, servers)
            table.read_properties()
    return tables


def _place(
    table: SchemaObject,
    written: Settings,
    servers: Sequence[Settings],
    environment: str | None,
    *,
    is_alone: bool,
) -> None:
    """Our own `source` wins over a server, and may also just add options to it."""
    if not servers or {"path", "table", "type", "query"} & set(table.own.section("source")):
        return
    if not (server := chosen_server(servers, environment)):
        message, hint = (
            "no one server is chosen, so no table has a source",
            "Choose one with --env, or pass --source.",
        )
        return table.reader.problems.append(schema.Notice(message, servers[0].where, hint))
    found = source_at(server, table.physical_name, is_alone=is_alone)
    if isinstance(found, str):
        message = f"this server gives no source, as {found}"
        return table.reader.problems.append(
            schema.Notice(message, replace(server.where, text=""), "Pass --source.")
        )
    source = Settings.of(found, server.at("path" if "path" in server else "location"))
    overlaid([source], written)


def _in_our_format(table: SchemaObject, written: Settings, document: Settings) -> Settings:
    """Fields under our own `model` add to the properties of their names."""
    fields, listed = dict(table.fields), SettingsList(table.settings.at("properties"))
    for field in table.own.section("model").entries("fields"):
        name = find(str(field.get("name")), fields) if isinstance(field, Settings) else None
        fields[name or f" {len(fields)}"] = overlaid([field], fields[name]) if name else field
    listed += fields.values()
    info = {key: document[key] for key in ("version", "domain") if key in document}
    defaults = Settings.of(
        {"info": info, "quality": {"fail_pipeline_on_dataset_error": True}}, table.settings.where
    )
    whole = overlaid([defaults, written, table.own], Settings(table.settings.where))
    whole.key_places["model"] = table.settings.key_at("properties")
    if listed and isinstance(whole.setdefault("model", Settings(listed.where)), Settings):
        whole["model"]["fields"] = listed
    return whole


def _with_links(tables: Mapping[str, SchemaObject], contracts: Mapping[str, Contract]) -> dict[str, Contract]:
    """A table is read at its target; at its source if it has none, or if two would wait for each other."""
    waits: dict[str, set[str]] = {name: set() for name in tables}

    def waits_for(name: str, other: str) -> bool:
        seen, pending = set(), [name]
        while pending:
            seen.add(current := pending.pop())
            pending += waits[current] - seen
        return other in seen

    linked = {}
    for name, table in tables.items():
        links = list(contracts[name].links)
        for link, (other, where) in table.links.items():
            if find(link, [one.name for one in links]):
                continue
            theirs, source = contracts[other.name].target, contracts[other.name].source
            if theirs.location and not waits_for(other.name, name):
                waits[name].add(other.name)
                place = replace(theirs.location, where=None)  # As for any output, not beside the file.
                source = SourceSpec(place, None if place.is_table else theirs.format)
            links.append(Link(link, SourceSpec() if source.topic else source, Settings(where)))
        linked[name] = replace(contracts[name], links=tuple(links))
    return linked


def _with_rules(table: SchemaObject, contract: Contract, of_file: Sequence[Problem]) -> Contract:
    problems = [*of_file, *contract.warnings]
    unique = {
        rule.columns for rule in contract.dataset_rules if rule.kind == "unique" and rule.severity == "error"
    }
    added = [rule for rule in table.dataset_rules if rule.kind != "unique" or rule.columns not in unique]
    levels = contract.service_levels
    names = {level.name for level in table.freshness}
    freshness = (*table.freshness, *(level for level in levels.freshness if level.name not in names))
    integers = [column.column for column in table.properties if column.logical == "integer"]
    fields = (
        replace(field, values=replace(field.values, are_whole=True))
        if find(field.name, integers) and not field.type.is_integer
        else field
        for field in contract.fields
    )
    return replace(
        contract,
        fields=tuple(fields),
        row_rules=with_distinct_names([*contract.row_rules, *table.row_rules], problems),
        dataset_rules=with_distinct_names([*contract.dataset_rules, *added], problems),
        service_levels=replace(levels, freshness=freshness),
        other_names=tuple(table.aliases),
        clauses=tuple(table.clauses),
        part=table.name,
        warnings=tuple(problems),
    )
