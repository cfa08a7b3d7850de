"""Read a file of given/expect tests into a `Suite`."""

import json
from typing import Any

from lakelogic_spark.errors import FilePosition, Problem, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.formats import schema, yaml
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.suite import SOURCE, Case, Suite, WrittenRow
from lakelogic_spark.sql.types import STRING, Columns, find, parse_type


def read_suite(path: str) -> Suite:
    document = yaml.read_yaml(path)
    if problems := schema.check(document, "test"):
        raise SpecError(problems)
    contract = storage.beside(document.where.file, document["contract"])
    if not storage.is_file(contract):
        message = f"there is no file {contract}"
        problems.append(Problem(message, document.at("contract"), "Name it from this file."))
    columns: dict[str, Columns] = {}
    places: dict[str, FilePosition] = {}
    for name, types in document.section("types").items():
        places.setdefault(name.lower(), document["types"].key_at(name))
        for column, text in types.items():
            try:
                columns.setdefault(name.lower(), {})[column] = parse_type(text)
            except ValueError as error:
                problems.append(Problem(error.args[0], types.at(column), error.args[1]))

    def rows(name: str, items: SettingsList, where: FilePosition) -> tuple[WrittenRow, ...]:
        places.setdefault(name, where)
        known = columns.setdefault(name, {})
        for column in (column for item in items for column in item):
            known.setdefault(find(column, known) or column, STRING)
        return tuple(map(_row, items))

    def links(owner: Settings) -> dict[str, tuple[WrittenRow, ...]]:
        given = owner.section("links")
        if name := find(SOURCE, given):
            message = "the source is not a link"
            problems.append(Problem(message, given.key_at(name), "Its rows go under 'given'."))
        return {name.lower(): rows(name.lower(), given[name], given.key_at(name)) for name in given}

    shared, cases = links(document), {}
    for item in document["tests"]:
        expect = item.section("expect")
        if item["name"] in cases:
            problems.append(Problem(f"two tests are named '{item['name']}'", item.at("name"), "Rename one."))
        cases[item["name"]] = Case(
            item["name"],
            item.at("name"),
            shared | links(item) | {SOURCE: rows(SOURCE, item["given"], item.key_at("given"))},
            tuple(map(_row, expect.entries("accepted"))),
            tuple(
                (_row(bad.section("row")), frozenset(bad["rules"])) for bad in expect.entries("quarantined")
            ),
            expect.section("warned"),
            frozenset(expect.entries("failed_dataset_rules")),
        )
    for name in (name for name, known in columns.items() if not known):
        hint = "Name its columns under 'types'."
        problems.append(Problem(f"no row of '{name}' has a column", places[name], hint))
    if problems:
        raise SpecError(schema.sorted_problems(problems))
    return Suite(path, contract, columns, places, tuple(cases.values()), document.get("object"))


def _row(item: Settings) -> WrittenRow:
    return WrittenRow({name.lower(): _text(item, name) for name in item}, item)


def _text(parent: Any, key: Any) -> str | None:
    value = parent[key]
    if isinstance(value, Settings | SettingsList):
        return _json(parent, key)
    return None if value is None else str(parent.spellings.get(key, value))


def _json(parent: Any, key: Any) -> str:
    value = parent[key]
    if isinstance(value, Settings):
        members = (f"{json.dumps(name, ensure_ascii=False)}:{_json(value, name)}" for name in value)
        return "{" + ",".join(members) + "}"
    if isinstance(value, SettingsList):
        return "[" + ",".join(_json(value, position) for position in range(len(value))) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool | None) else str(value)
