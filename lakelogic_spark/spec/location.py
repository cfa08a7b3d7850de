"""Where data lives: a path or URI, or `table:NAME`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from urllib.parse import SplitResult, quote, unquote, urlsplit

from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.variables import expand_environment, unresolved
from lakelogic_spark.sql.quoting import name_parts


@dataclass(frozen=True)
class Location:
    """A LOCATION as the user wrote it; `where` is its place in a YAML file, if it came from one."""

    text: str
    where: FilePosition | None = field(default=None, compare=False)

    @property
    def is_table(self) -> bool:
        return self.text.lower().startswith("table:")

    @property
    def name(self) -> str:
        """The table name, or the path."""
        return self.text[len("table:") :].strip() if self.is_table else self.text

    @property
    def is_uri(self) -> bool:
        return not self.is_table and bool(re.match(r"[A-Za-z][\w+.-]+:/", self.text))

    @property
    def identity(self) -> str:
        """One spelling for each place: local paths without scheme or links, table names in lower case."""
        if self.is_table:
            name = ".".join(name_parts(self.name)).lower()
            return "table:" + name.removeprefix("spark_catalog.").removeprefix("default.")
        scheme, host = self._url[:2]
        return (
            os.path.realpath(self.path or "/") if scheme in ("", "file") else f"{scheme}://{host}{self.path}"
        )

    @property
    def is_root(self) -> bool:
        """Whether it is the top of a bucket or of a file system, which has nothing beside it."""
        return not self.is_table and bool(self.text) and not self.path

    @property
    def scheme(self) -> str:
        return self._url.scheme if self.is_uri else ""

    @property
    def path(self) -> str:
        """The path without scheme, host, and repeated or final slashes."""
        return re.sub("/+", "/", unquote(self._url.path)).rstrip("/")

    @property
    def _url(self) -> SplitResult:
        return urlsplit(quote(self.text, safe="/:@+"))  # In a path, '?' and '#' start nothing.

    def __str__(self) -> str:
        return self.text

    def with_suffix(self, suffix: str) -> Location:
        """The sibling table or folder whose name ends in `suffix`."""
        if self.is_root and not suffix.startswith("/"):
            message = (
                f"{self} is the root of its storage, so its {suffix.lstrip('_.')} table cannot lie beside it"
            )
            raise SpecError(message, self.where, f"Use a folder, such as {self.text.rstrip('/')}/orders.")
        if self.is_table and self.text.endswith("`"):
            return replace(self, text=f"{self.text[:-1]}{suffix}`")
        return replace(self, text=self.text.rstrip("/") + suffix)

    def resolved(self, *, reading: bool = False) -> Location:
        """The location as Spark needs it: `${ENV_VAR}` filled in and a local path made absolute.

        For `reading`, a relative path from a YAML file is taken beside that file if it exists there.
        """
        text = expand_environment(self.text, self.where)
        if name := unresolved(text):
            raise SpecError(f"'{{{name}}}' has no value in '{text}'", self.where, f"Pass --var {name}=VALUE.")
        location = replace(self, text=text)
        if not location.name or (location.is_table and not all(name_parts(location.name))):
            raise SpecError(f"'{text}' is not a location", self.where, "Give a path, a URI or table:NAME.")
        if location.is_table or location.is_uri:
            return location
        path = os.path.expanduser(text)
        is_relative = reading and not os.path.isabs(path)
        if is_relative and self.where and (beside := storage.found_beside(self.where.file, path)):
            return replace(self, text=beside)
        return replace(self, text=os.path.abspath(path))


def table_or_path(settings: Settings, key: str) -> Location | None:
    """A setting that is usually a bare table name, and a path if it has a slash."""
    if key not in settings:
        return None
    text = settings[key]
    return Location(text if "/" in text or Location(text).is_table else f"table:{text}", settings.at(key))
