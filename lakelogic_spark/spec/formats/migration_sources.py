"""Read what a migration reads: a table, a query, files or a database."""

import datetime
import re
from dataclasses import replace

from lakelogic_spark.errors import FilePosition, Problem, keep_secret
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import check_options
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.source import Connection, SourceSpec, url_passwords
from lakelogic_spark.spec.variables import REFERENCE
from lakelogic_spark.sql.scanning import fault
from lakelogic_spark.sql.types import DataType, parse_type

_TIME = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?")


def written_passwords(value: Settings | SettingsList) -> list[Problem]:
    """An error for each password in the file. They become secrets, so that no error's excerpt shows them."""
    problems = []
    entries = value.items() if isinstance(value, Settings) else enumerate(value)
    for key, child in entries:
        if isinstance(child, Settings | SettingsList):
            problems += written_passwords(child)
        elif child is not None and key in ("password", "url"):
            text = value.spellings.get(key, str(child))
            for password in [text] if key == "password" else url_passwords(text):
                if not REFERENCE.fullmatch(re.sub(r"(?<![${])\{\w+\}", "_", password)):
                    keep_secret(password)
                    place = value.at(key)
                    hint = "Write 'password: ${DB_PASSWORD}', or in quotes {{secrets/SCOPE/KEY}}."
                    at = FilePosition(place.file, place.line, place.column)
                    problems.append(Problem("a password cannot be written in the file", at, hint))
    return problems


def read_source(settings: Settings, shared: Settings, problems: list[Problem]) -> SourceSpec:
    """Read one source, or the target. `shared` is the top-level connection."""
    stated = [key for key in ("sql", "table", "path") if key in settings]
    if not stated:
        problems.append(Problem("nothing says what to read", settings.where, "Add table, sql or path."))
        return SourceSpec()
    key = stated[0]
    where = settings.at(key)
    remote = key != "path" and ("connection" in settings or bool(shared))
    unused = ["connection"] if key == "path" else ["path", "format"]
    unused += [] if remote else ["types"]
    unused += ["options"] if key == "sql" or remote else []
    for other in (other for other in unused if other in settings):
        message = f"'{other}' cannot be used with '{key}'"
        problems.append(Problem(message, settings.key_at(other), "Remove one."))
    if remote:
        connection = read_connection(settings.section("connection"), shared, problems)
        query = settings["sql"].strip().rstrip("; \n") if key == "sql" else None
        table, types = None if query else settings[key], _types(settings.section("types"), problems)
        return SourceSpec(Location("", where), sql=query, table=table, connection=connection, types=types)
    if key == "sql":
        if reason := fault(settings["sql"], query=True):
            problems.append(Problem(f"sql {reason}", where))
        return SourceSpec(Location("", where), sql=settings["sql"])
    is_named = key == "table" and not Location(settings[key]).is_table
    location = Location(f"table:{settings[key]}" if is_named else settings[key], where)
    options, format = settings.section("options"), settings.get("format")
    problems += check_options(
        options, format, lambda k: settings.at(k) if k == "format" else options.key_at(k)
    )
    return SourceSpec(location, format.lower() if format else None, options)


def read_connection(own: Settings, shared: Settings, problems: list[Problem]) -> Connection:
    # With another URL nothing is inherited: one database's password must not be sent to another.
    merged = dict(own) if "url" in own else {**shared, **own}
    stated = {key: value for key, value in merged.items() if not key.startswith("x-")}
    where = shared.at("url") if "url" not in own and "url" in shared else own.at("url")
    if not stated.setdefault("url", "").startswith(("jdbc:", "${", "{")):
        hint = "Write it like url: jdbc:postgresql://host:5432/database."
        problems.append(Problem("the connection needs a url that starts with 'jdbc:'", where, hint))
    if "partitions" in stated and "partition_column" not in stated and "partitions" in own:
        problems.append(Problem("partitions needs a partition_column", own.key_at("partitions"), "Add one."))
    return Connection(where=where, **stated)


def _types(stated: Settings, problems: list[Problem]) -> dict[str, tuple[DataType, FilePosition]]:
    types = {}
    for name, text in stated.items():
        try:
            types[name] = (
                (replace(kind, precision=0) if (kind := parse_type(text)).kind == "string" else kind),
                stated.at(name),
            )
        except ValueError as error:
            problems.append(Problem(error.args[0], stated.at(name), error.args[1]))
    return types


def with_database_keys(spec: SourceSpec, document: Settings, problems: list[Problem]) -> SourceSpec:
    """Give a database source the settings that hold for all of a file's."""
    if not spec.connection:
        return spec
    stand_ins = document.section("stand_ins")
    for name, value in stand_ins.items():
        if value is not None and not (
            re.fullmatch(r"-?\d{1,20}(\.\d{1,18})?", value) if name == "NaN" else _is_time(value)
        ):
            example = "a number" if name == "NaN" else "a date such as 9999-12-31, with or without a time"
            hint = f"Write null, or {example}."
            problems.append(Problem(f"'{value}' cannot stand for {name}", stand_ins.at(name), hint))
    return replace(
        spec, stand_ins=dict(stand_ins), allow_row_security=document.get("allow_row_security", False)
    )


def _is_time(text: str) -> bool:
    try:
        return bool(_TIME.fullmatch(text) and datetime.datetime.fromisoformat(text[:19]))
    except ValueError:
        return False
