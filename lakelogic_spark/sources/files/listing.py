"""Which files a location stands for, and in which format. Only Spark looks at the storage."""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from pyspark.sql import DataFrame, DataFrameReader, SparkSession

from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources.base import MissingInput
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.files import COMPRESSIONS, GLOB, File, escape_glob, fixed_part, list_uris
from lakelogic_spark.spark.session import is_connect
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import (
    FORMATS,
    UNSUPPORTED_FORMATS,
    ReadOptions,
    check_options,
    read_options,
)
from lakelogic_spark.spec.source import SourceSpec

STATUS = ("path", "length", "unix_millis(modificationTime)")
"""The columns of Spark's binaryFile source that make a `File`."""

SIZE = "_metadata.file_size"
"""Spark applies a filter on it to the listing, with no request for the files that it leaves out."""

MODIFIED = "unix_millis(_metadata.file_modification_time)"
"""Also from the listing. On S3 that may have milliseconds, where a request tells whole seconds."""

_MANY_FILES = 20

READ_HINT = "Check the path, the permissions and the format."

# Hadoop's local file system looks for a checksum file beside each file, and fails on a name with a colon.
_WITHOUT_CHECKSUMS = {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}

_UNFINISHED = re.compile(
    r"(?i)(\.(part|partial|filepart|te?mp|crdownload|download|inprogress|uploading|swp|_COPYING_)|~|/~\$[^/]*)$"
)
"""The names under which programs write a file before they rename it."""

_EXTENSIONS = {
    "csv": "csv", "tsv": "csv", "psv": "csv", "tab": "csv", "json": "json", "jsonl": "json", "ndjson": "json",
    "parquet": "parquet", "parq": "parquet", "pq": "parquet", "orc": "orc",
}  # fmt: skip


def extension(path: str) -> str:
    """The extension in lower case, looking through that of a compression.

    >>> extension("in/a.b.CSV.gz")
    'csv'
    """
    suffixes = (suffix[1:] for suffix in reversed(PurePosixPath(path.lower()).suffixes))
    return next((suffix for suffix in suffixes if suffix not in COMPRESSIONS), "")


@dataclass
class Listing:
    """One look at a location. Finding the names and the format starts no Spark job."""

    spark: SparkSession
    location: Location
    stated_format: str | None
    options: ReadOptions
    skips_unfinished: bool = False
    is_glob: bool = field(default=False, init=False)
    _format: str = field(default="", init=False)

    @staticmethod
    def of(spark: SparkSession, spec: SourceSpec) -> Listing:
        location = spec.place.resolved(reading=True)
        if problems := check_options(spec.options, spec.format, lambda key: location.where):
            raise SpecError(problems)
        options = read_options(spec.options, spec.format, location.where)
        return Listing(
            spark, location, spec.format, replace(options, pattern=spec.pattern or options.pattern)
        )

    def reader(self, format: str) -> DataFrameReader:
        # A recursive look-up also turns off Spark's own reading of partition folders.
        reader = self.spark.read.format(format).option("recursiveFileLookup", "true")
        reader = reader.options(ignoreCorruptFiles="false", ignoreMissingFiles="false")
        return reader.options(**self.options.engine_options)

    def load(self, reader: DataFrameReader, files: Iterable[File]) -> DataFrame:
        """Exactly these files. Spark asks the storage about each path, so a folder is named where it can be.

        Not under Spark Connect, where every query would list the folder again.
        """
        paths = [file.path for file in files]
        is_all = len(paths) > 1 and sorted(paths) == self.all_paths
        if is_all and not (self.is_glob or _has_colon(paths) or is_connect(self.spark)):
            found = list_uris(reader.option("recursiveFileLookup", "true"), escape_glob(self.location.text))
            if found and found[1] == self.all_paths:
                return found[0]
        return _load_each(reader, paths)

    @cached_property
    def _found(self) -> tuple[DataFrame, list[str]]:
        path = self.location.text
        # A file that is really named g[1].csv wins over the glob.
        for candidate in dict.fromkeys([escape_glob(path), path]):
            if found := self._look(candidate):
                self.is_glob = candidate != escape_glob(path)
                return found
        problem = "matches no file" if GLOB.search(path) else "does not exist"
        raise MissingInput(f"{path} {problem}", self.location.where, "Check the path.")

    def _look(self, path: str) -> tuple[DataFrame, list[str]] | None:
        """Hadoop cannot glob in a folder where a name has a colon, so then we match the names ourselves."""
        try:
            found = list_uris(self.reader("binaryFile"), path)
            if not found or not _has_colon(found[1]):
                return found
            return list_uris(self.reader("binaryFile").options(**_WITHOUT_CHECKSUMS), path)
        except SPARK_ERRORS as error:
            if "URISyntaxException" not in str(error):
                raise
            if path != self.location.text:
                return None
            if not GLOB.search(path):
                raise
        root = fixed_part(self.location.path)
        parts = self.location.path[len(root) + 1 :].split("/")
        everything = list_uris(self.reader("binaryFile"), path.rstrip("/").rsplit("/", len(parts))[0])
        paths = []
        for uri in everything[1] if everything else ():
            names = Location(uri).path[len(root) + 1 :].split("/")
            if len(names) >= len(parts) and all(map(_matches, names, parts)):
                paths.append(uri)
        return (_load_each(self.reader("binaryFile"), paths), paths) if paths else None

    @property
    def frame(self) -> DataFrame:
        """Every file at the location, through the binaryFile source."""
        return self._found[0]

    @property
    def all_paths(self) -> list[str]:
        return self._found[1]

    @property
    def is_one_file(self) -> bool:
        return len(self.all_paths) == 1 and not self.is_glob and not self.below(self.all_paths[0])

    @property
    def saves_requests(self) -> bool:
        """Whether a request for each file would cost more than another listing."""
        return self.location.is_uri and len(self.paths) > _MANY_FILES

    @property
    def root(self) -> str:
        """The location's path, or that of the last folder before a wildcard."""
        path = self.location.path
        return fixed_part(path) if self.all_paths and self.is_glob else path

    def below(self, path: str) -> str:
        """The part of a file's path under the root."""
        root, local = self.root, Location(path).path
        return local[len(root) + 1 :] if f"{local}/".startswith(f"{root}/") else posixpath.basename(path)

    @cached_property
    def _matching(self) -> list[str]:
        paths = self.all_paths
        if self.skips_unfinished and not _UNFINISHED.search(self.options.pattern or self.location.text):
            paths = [path for path in paths if not _UNFINISHED.search(path)]
        if not self.options.recursive and not self.is_glob:
            paths = [path for path in paths if all("=" in part for part in self.below(path).split("/")[:-1])]
        if not (pattern := self.options.pattern):
            return paths
        return [path for path in paths if _matches(self.below(path) or path.rpartition("/")[2], pattern)]

    @property
    def format(self) -> str:
        # Before Python 3.12, a cached_property would let only one listing at a time find its format.
        self._format = self._format or self._find_format()
        return self._format

    def _find_format(self) -> str:
        stated = FORMATS[self.stated_format.lower()] if self.stated_format else None
        if self.location.is_table or stated == "table":
            return "table"
        if stated and stated != "parquet":
            return stated
        if self._is_delta():
            if stated:
                message = f"{self.location} is a Delta table; read as Parquet, it would give deleted rows too"
                raise SpecError(message, self.location.where, "Set format: delta.")
            return "delta"
        return stated or self._format_by_name()

    def _is_delta(self) -> bool:
        path = self.location.text
        if re.search(r"[*?]", path) or (
            extension(path) in _EXTENSIONS and (self.is_one_file or self.is_glob)
        ):
            return False
        return Table.at(self.spark, self.location).exists()

    def _format_by_name(self) -> str:
        extensions = Counter(map(extension, self._matching or [self.options.pattern or self.location.text]))
        formats = sorted({_EXTENSIONS[name] for name in extensions if name in _EXTENSIONS})
        if len(formats) == 1:
            return formats[0]
        if formats:
            problem, hint = f"holds {' and '.join(formats)} files", "Set format or pattern to choose."
        elif not self._matching or set(extensions) <= {"txt"}:
            return "csv"
        elif unsupported := [name for name in extensions if name in (*UNSUPPORTED_FORMATS, "zip")]:
            problem = f"holds {unsupported[0]} data, which is not supported"
            hint = "Save it as CSV, JSON, Parquet or ORC; gzip and bzip2 are read as they are."
        else:
            problem, hint = "does not show its format", "Set format: csv, json, parquet, orc or delta."
        raise SpecError(f"{self.location} {problem}", self.location.where, hint)

    @cached_property
    def paths(self) -> list[str]:
        """The files to read. Where some carry the format's extension and no pattern says more, only those."""
        fitting = [path for path in self._matching if _EXTENSIONS.get(extension(path)) == self.format]
        if not self.all_paths and re.match(r"[_.].*\.\w+$", self.location.text.rpartition("/")[2]):
            message = f"Spark cannot read {self.location}, because its name starts with '_' or '.'"
            raise RunError(message, self.location.where, "Rename the file.")
        return fitting if fitting and not self.options.pattern else self._matching

    def files(self) -> list[File]:
        """The files to read, with size and time. Those of no bytes are left out."""
        if not self.paths:
            return []
        return self.chosen(File(*row) for row in self.frame.selectExpr(*STATUS).collect())

    def chosen(self, files: Iterable[File]) -> list[File]:
        unwanted = set(self.all_paths) - set(self.paths)
        wanted = {file for file in files if file.size and file.path not in unwanted}
        return sorted(wanted, key=lambda file: file.path)

    def warnings(self) -> list[Problem]:
        """What lies at the location and is not read."""
        found = []
        if others := sorted(set(self._matching) - set(self.paths)):
            message = f"not read, as the name is not that of a {self.format} file: {list_paths(others)}"
            found.append(warning(message, self.location.where, "Set pattern to choose the files."))
        if self.all_paths and not self._matching:
            message = f"none of the {len(self.all_paths):,} files in {self.location} is chosen"
            found.append(warning(message, self.location.where, "Check pattern and recursiveFileLookup."))
        if not self.is_one_file and self._has_hidden_files():
            message = (
                f"{self.location} holds {self.format} files whose names start with '_' or '.', "
                "which Spark cannot read"
            )
            found.append(warning(message, self.location.where, "Rename them if they hold data."))
        return found

    def _has_hidden_files(self) -> bool:
        """Spark never lists such a file, but it does say whether a glob matches one."""
        endings = {name for name, format in _EXTENSIONS.items() if format == self.format}
        endings |= {name for name in map(extension, self.paths) if name.isalnum()}
        endings |= {name.upper() for name in endings}
        names = "{_,.[!_]}*.{" + ",".join(sorted(endings)) + "}{,.gz,.bz2}"
        if self.is_glob:
            folder, _, last = self.location.text.rpartition("/")
            return last.startswith("*") and bool(self._look(f"{folder}/{names}"))
        deepest = max((self.below(path).count("/") for path in self.paths), default=0)
        depths = ("[!_.]*/" * depth + names for depth in range(deepest + 2 if self.options.recursive else 1))
        return bool(self._look(f"{escape_glob(self.location.text.rstrip('/'))}/{{{','.join(depths)}}}"))


def _load_each(reader: DataFrameReader, paths: list[str]) -> DataFrame:
    options = _WITHOUT_CHECKSUMS if _has_colon(paths) else {}
    return reader.options(**options).load(list(map(escape_glob, paths)))


def _has_colon(paths: Iterable[str]) -> bool:
    return any(path.startswith("file:") and ":" in posixpath.basename(path) for path in paths)


def _matches(path: str, pattern: str) -> bool:
    """A pattern applies to the file's name or, if it holds a slash, to its path under the location."""
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        before, after = pattern[: choice.start()], pattern[choice.end() :]
        return any(_matches(path, before + option + after) for option in choice[1].split(","))
    if "/" not in pattern:
        return fnmatch.fnmatchcase(path.rpartition("/")[2], pattern)
    return fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path, pattern.replace("**/", ""))
