"""A JDBC connection, and the passwords in its URL."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from lakelogic_spark.errors import FilePosition, SpecError, keep_secret
from lakelogic_spark.spec.variables import expand_environment, unresolved

_URL_PASSWORD = re.compile(r"(?i)(?:password|pwd)=([^&;]+)|//[^/:@]+:([^/@;?]+)@|:thin:[^/@]+/([^@]+)@")


@dataclass(frozen=True)
class Connection:
    """A connection as written: `${ENV_VAR}` is filled in only when the database is opened."""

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

    def subprotocol(self) -> str:
        return self.full_url().removeprefix("jdbc:").partition(":")[0]


def url_passwords(url: str) -> list[str]:
    """The passwords that a JDBC URL spells out.

    >>> url_passwords("jdbc:postgresql://db/shop?user=a&password=b&ssl=true")
    ['b']
    """
    return ["".join(found) for found in _URL_PASSWORD.findall(url)]
