"""Where a migration's rows are read: a catalog table, a query, files or a database."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from urllib.parse import unquote

from lakelogic_spark.errors import FilePosition, Problem, SpecError, keep_secret
from lakelogic_spark.spec.formats.yaml import Map, Seq
from lakelogic_spark.spec.inputs import Input
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import check_options
from lakelogic_spark.spec.source import moved
from lakelogic_spark.spec.variables import expand_environment, unresolved
from lakelogic_spark.sql.quoting import fault

POSTGRES_PACKAGE = "org.postgresql:postgresql:42.7.7"

_REFERENCE = re.compile(r"\$\{[A-Za-z_]\w*\}")
_URL_PASSWORD = re.compile(r"(?i)(?:password|pwd)=([^&;]+)|//[^/:@]+:([^/@;?]+)@|:thin:[^/@]+/([^@]+)@")


@dataclass(frozen=True)
class Connection:
    """As written: `${ENV_VAR}` is filled in only when the database is opened."""

    url: str = field(repr=False)
    where: FilePosition = field(repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    driver: str | None = None
    partition_column: str | None = None
    partitions: int = 8
    fetch_size: int = 10_000

    def full_url(self) -> str:
        url = expand_environment(self.url, self.where)
        for password in url_passwords(url):
            keep_secret(password)
            keep_secret(unquote(password))
        if name := unresolved(self.url):
            raise SpecError(f"'{{{name}}}' has no value in the url", self.where, f"Pass --var {name}=VALUE.")
        return url

    def dialect(self) -> str:
        return self.full_url().removeprefix("jdbc:").partition(":")[0]


@dataclass(frozen=True)
class Origin:
    """Either `input`, or `sql` for Spark, or a `connection` with `sql` or `table`."""

    where: FilePosition | None = None
    input: Input | None = None
    sql: str | None = None
    table: str | None = None
    connection: Connection | None = None

    def __str__(self) -> str:
        if self.input:
            return self.input.location.text
        return f"{self.table or 'a query'}{' over JDBC' if self.connection else ''}"

    def moved(self, location: str) -> Origin:
        """The same rows at another LOCATION. Files keep their options."""
        keeps = self.input and not self.input.location.is_table and not Location(location).is_table
        return Origin(
            input=moved(self.input, location) if self.input and keeps else Input(Location(location))
        )


def driver_packages(origins: Iterable[Origin]) -> list[str]:
    """The Maven coordinates that a session of our own needs to read these."""
    dialects = {origin.connection.dialect() for origin in origins if origin.connection}
    return [POSTGRES_PACKAGE] if "postgresql" in dialects else []


def url_passwords(url: str) -> list[str]:
    """The passwords that a JDBC URL spells out.

    >>> url_passwords("jdbc:postgresql://db/shop?user=a&password=b&ssl=true")
    ['b']
    """
    return ["".join(found) for found in _URL_PASSWORD.findall(url)]


def written_passwords(value: object) -> list[Problem]:
    """An error for each password in the file. They become secrets, so that no error's excerpt shows them."""
    problems = []
    entries = value.items() if isinstance(value, Map) else enumerate(value) if isinstance(value, Seq) else ()
    for key, child in entries:
        assert isinstance(value, Map | Seq)
        if isinstance(child, Map | Seq):
            problems += written_passwords(child)
        elif child is not None and key in ("password", "url"):
            text = value.spellings.get(key, str(child))
            for password in [text] if key == "password" else url_passwords(text):
                if not _REFERENCE.fullmatch(password):
                    keep_secret(password)
                    place = value.at(key)
                    hint = "Put it in an environment variable, and write 'password: ${DB_PASSWORD}'."
                    at = FilePosition(place.file, place.line, place.column)
                    problems.append(Problem("a password cannot be written in the file", at, hint))
    return problems


def build_origin(settings: Map, shared: Map, problems: list[Problem]) -> Origin:
    """`shared` is the top-level connection."""
    stated = [key for key in ("sql", "table", "path") if key in settings]
    if not stated:
        problems.append(Problem("nothing says what to read", settings.where, "Add table, sql or path."))
        return Origin(settings.where)
    key = stated[0]
    where = settings.at(key)
    remote = key != "path" and ("connection" in settings or bool(shared))
    unused = ["connection"] if key == "path" else ["path", "format"]
    unused += ["options"] if key == "sql" or remote else []
    for other in (other for other in unused if other in settings):
        problems.append(
            Problem(f"'{other}' cannot be used with '{key}'", settings.key_at(other), "Remove one.")
        )
    if remote:
        connection = _connection(settings.section("connection"), shared, problems)
        query = settings["sql"].strip().rstrip("; \n") if key == "sql" else None
        return Origin(where, sql=query, table=None if query else settings[key], connection=connection)
    if key == "sql":
        if reason := fault(settings["sql"], query=True):
            problems.append(Problem(f"sql {reason}", where))
        return Origin(where, sql=settings["sql"])
    is_named = key == "table" and not Location(settings[key]).is_table
    address = Location(f"table:{settings[key]}" if is_named else settings[key], where)
    options, format = settings.section("options"), settings.get("format")
    problems += check_options(
        options, format, lambda k: settings.at(k) if k == "format" else options.key_at(k)
    )
    return Origin(where, Input(address, format.lower() if format else None, options))


def _connection(own: Map, shared: Map, problems: list[Problem]) -> Connection:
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
