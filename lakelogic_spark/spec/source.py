"""What to read: a contract's source or link, or a migration's source or target."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from lakelogic_spark.errors import SECRET_NAME, FilePosition, SpecError, keep_secret
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.topic import SCHEME, Topic
from lakelogic_spark.spec.variables import expand_environment, unresolved
from lakelogic_spark.sql.types import DataType

DATABASE_URL = re.compile(r"(?i)jdbc:|(postgres(ql)?|mysql|mariadb)(\+\w+)?://")
BACKSLASH_DATABASES = re.compile(
    "(jdbc:)?(mysql|mariadb|snowflake|redshift|clickhouse|bigquery|databricks|hive2)"
)
"""The URLs of databases whose strings are escaped as Spark's are."""

_URI = re.compile(
    r"(?is)(?P<product>postgres|mysql|mariadb)(?:ql)?(?:\+\w+)?://"
    r"(?:(?P<user>[^:/?]*)(?::(?P<password>.*))?@(?=[^@]*$))?(?P<address>.*)"
)
_URL_PASSWORD = re.compile(r"(?i)(?:password|pwd)=([^&;]+)|//[^/:@]+:([^/@;?]+)@|:thin:[^/@]+/([^@]+)@")


@dataclass(frozen=True)
class Connection:
    """A connection as written: `${ENV_VAR}` is filled in only when the database is opened.

    `url` is JDBC's, or a URI such as `postgresql://user:password@host/db`.
    """

    url: str = field(repr=False)
    where: FilePosition = field(repr=False)
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    driver: str | None = None
    partition_column: str | None = None
    partitions: int = 8
    fetch_size: int = 10_000

    def full_url(self) -> str:
        """As JDBC takes it."""
        url = self._expanded()
        if uri := _URI.fullmatch(url):
            return f"jdbc:{uri['product'].lower().replace('postgres', 'postgresql')}://{uri['address']}"
        if not url.lower().startswith("jdbc:"):
            hint = "Give a JDBC URL, or one that starts with postgresql://, mysql:// or mariadb://."
            raise SpecError("the database's URL is of no known kind", self.where, hint)
        return url

    def _expanded(self) -> str:
        url = expand_environment(self.url, self.where)
        for password in [*url_passwords(url), *re.findall(rf"(?i)\b(?:{SECRET_NAME})=([^&;]+)", url)]:
            keep_secret(password)
            keep_secret(unquote(password))
        if name := unresolved(self.url):
            raise SpecError(f"'{{{name}}}' has no value in the url", self.where, f"Pass --var {name}=VALUE.")
        return url

    def login(self) -> tuple[str, str]:
        """The user and the password; empty where they are not stated."""
        user = expand_environment(self.user or "", self.where)
        password = expand_environment(self.password or "", self.where, secret=True)
        if uri := _URI.fullmatch(self._expanded()):
            own = keep_secret(unquote(keep_secret(uri["password"] or "")))
            return user or unquote(uri["user"] or ""), password or own
        return user, password

    def host(self) -> str:
        """The URL's host and port, without any login."""
        found = re.search(r"//(?:[^/?;]*@)?([\w.:,\[\]%-]*)(?:[/?;]|$)", self.full_url())
        return found[1] if found else ""

    def subprotocol(self) -> str:
        return self.full_url().removeprefix("jdbc:").partition(":")[0]


def url_passwords(url: str) -> list[str]:
    """The passwords that a JDBC URL spells out.

    >>> url_passwords("jdbc:postgresql://db/shop?user=a&password=b&ssl=true")
    ['b']
    """
    return ["".join(found) for found in _URL_PASSWORD.findall(url)]


@dataclass(frozen=True)
class SourceSpec:
    """Rows at a `location`, in a `topic`, of Spark `sql`, or of a database's `sql` or `table`.

    `format` is None when it follows the location. An empty spec leaves it to the caller to supply the data.
    Of a database, `types` are those stated for its columns, and `stand_ins` what replaces values such as
    `infinity`.
    """

    location: Location = Location("")
    format: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    pattern: str | None = None
    flatten_nested: bool | tuple[str, ...] = False
    sql: str | None = None
    table: str | None = None
    connection: Connection | None = None
    types: Mapping[str, tuple[DataType, FilePosition]] = field(default_factory=dict)
    stand_ins: Mapping[str, str | None] = field(default_factory=dict)
    allow_row_security: bool = False
    topic: Topic | None = None

    @property
    def where(self) -> FilePosition | None:
        return self.location.where

    def __bool__(self) -> bool:
        return bool(self.location.text or self.sql or self.table or self.topic)

    def __str__(self) -> str:
        if self.topic:
            return SCHEME + self.topic.name
        return self.location.text or f"{self.table or 'a query'}{' over JDBC' if self.connection else ''}"

    @property
    def place(self) -> Location:
        """The location, which under `format: table` is a table's name however it is spelt."""
        is_bare_name = self.format == "table" and not self.location.is_table
        return replace(self.location, text=f"table:{self.location}") if is_bare_name else self.location

    def with_location(self, text: str) -> SourceSpec:
        """The same options at another location. A stated format is kept only if the extension is the same."""
        old, new = self.location, Location(text)
        first, second = (PurePosixPath(one.text.lower().removesuffix(".gz")).suffix for one in (old, new))
        is_alike = not new.is_table and not old.is_table and first == second != ""
        return SourceSpec(
            new, self.format if is_alike else None, self.options, self.pattern, self.flatten_nested
        )


@dataclass(frozen=True)
class Partition:
    """Which dated folders to read."""

    format: str
    lookback_days: int | None
    start: datetime.date | None
    end: datetime.date | None
    where: FilePosition


@dataclass(frozen=True)
class Backfill:
    """The days that a run replaces, both included, by a `column` of the target."""

    column: str
    first: datetime.date
    last: datetime.date

    def __str__(self) -> str:
        return f"'{self.column}' from {self.first} to {self.last}"


@dataclass(frozen=True)
class Window:
    """The rows whose `column` lies within the `lookback`, or on the days from `first` to `last`."""

    column: str
    where: FilePosition
    first: datetime.date | None = None
    last: datetime.date | None = None
    lookback: datetime.timedelta | None = None


@dataclass(frozen=True)
class Selection:
    """Which of its source's rows a contract's run reads. Only the run itself sets a `backfill`.

    An increment from a database reads again as far back as the `overlap`. The batches of a source that
    `is_stream` are cut at no meaningful place, and never hold one event twice.
    """

    where: FilePosition | None = None
    load_mode: str = "full"
    watermark_field: str | None = None
    by_version: bool = False
    partition: Partition | None = None
    empty_behavior: str | None = None
    changed_files: str | None = None
    deletes: str = "warn"
    backfill: Backfill | None = None
    overlap: datetime.timedelta | Decimal | None = None
    window: Window | None = None
    is_stream: bool = False


@dataclass(frozen=True)
class Link:
    """A second table that steps and rules can use. `settings` may have `query`, `filter` and `columns`."""

    name: str
    source: SourceSpec
    settings: Settings
