"""Small databases on the tests' servers, and migration files that read them."""

import itertools
import json
import textwrap
from dataclasses import replace
from decimal import Decimal

from lakelogic_spark import load_migration
from tests.helpers import write
from tests.postgres import Postgres

_numbers = itertools.count(1)


class Sql(str):
    """An expression, which `quoted` leaves as it is."""


def quoted(value):
    if value is None:
        return "NULL"
    return "'" + value.replace("'", "''") + "'" if type(value) is str else str(value)


def insert(table, rows):
    return (
        f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(quoted, row))})" for row in rows) + ";"
    )


def new_database(server, script=""):
    """The server, pointed at a database that holds only what `script` creates."""
    name = f"shop{next(_numbers)}"
    server.run(f"CREATE DATABASE {name}" + ("" if isinstance(server, Postgres) else " CHARACTER SET utf8mb4"))
    database = replace(server, database=name)
    database.run(script)
    return database


def password_variable(server):
    return f"SHOP_PASSWORD_{server.port}"


def migration_file(folder, database, text, url=None):
    login = {
        "url": url or database.url,
        "user": database.user,
        "password": f"${{{password_variable(database)}}}",
    }
    return write(folder / "shop.yaml", f"connection: {json.dumps(login)}\n{textwrap.dedent(text)}")


def migration(folder, database, text, url=None):
    return load_migration(migration_file(folder, database, text, url))


def printed_rows(database, table, columns):
    """The numbers, texts and NULLs that the database's own client prints, sorted as `values` sorts."""
    array = "json_build_array" if isinstance(database, Postgres) else "json_array"
    lines = database.run(f"SELECT {array}({columns}) FROM {table}").splitlines()
    return sorted((tuple(json.loads(line, parse_float=Decimal)) for line in lines), key=repr)


def by_table(report):
    """The entries of a whole database's report, by the table's name without its schema."""
    entries = (report if isinstance(report, dict) else report.to_dict())["tables"]
    return {entry["source"].split(".")[-1]: entry for entry in entries}


def version(path):
    """A Delta table's version, from the names of its log files."""
    return max(int(commit.stem) for commit in (path / "_delta_log").glob("[0-9]" * 20 + ".json"))
