"""A Delta table by path or by name: its rows, its history, and the writes to it."""

import itertools
import posixpath
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.delta.marks import BatchId, Commit, is_restore_by_time
from lakelogic_spark.delta.restores import with_restored_versions
from lakelogic_spark.errors import RunError
from lakelogic_spark.spark.errors import SPARK_ERRORS, condition, summary, wrap_spark_errors
from lakelogic_spark.spark.files import any_files, escape_glob, list_uris
from lakelogic_spark.spark.session import WAREHOUSE, missing_catalog, missing_delta, setting
from lakelogic_spark.spark.settings import session_for_log
from lakelogic_spark.spark.tables import TableRef, columns_of
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.analysis import tables_read
from lakelogic_spark.sql.quoting import identifier, identifiers, literal, name_parts
from lakelogic_spark.sql.types import Columns

FORMAT_VERSION = "lakelogic.format_version"
"""The table property that says which layout one of our own tables has."""

_ABSENT = (
    "DELTA_TABLE_NOT_FOUND", "DELTA_PATH_DOES_NOT_EXIST", "DELTA_MISSING_DELTA_TABLE", "DELTA_SCHEMA_NOT_SET",
    "DELTA_MISSING_TRANSACTION_LOG", "PATH_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND",
)  # fmt: skip
_TYPE_FEATURE = re.compile(r"\b(?:timestampNtz|variantType(?:-preview)?)\b")
_USER_METADATA = "spark.databricks.delta.commitInfo.userMetadata"
# A statement takes its user metadata from a setting that all threads of a session share. So every commit
# that brings no metadata of its own holds this lock, and cannot inherit the mark of another thread's MERGE.
_session_metadata = threading.RLock()
_NEEDS_COLUMN_MAPPING = re.compile(r"[ ,;{}()\n\t=]")


def needs_column_mapping(columns: Columns) -> bool:
    """Whether Delta refuses one of these names, at any depth, without column mapping."""
    return any(
        _NEEDS_COLUMN_MAPPING.search(name) or needs_column_mapping(dict(kind.children))
        for name, kind in columns.items()
    )


@dataclass(frozen=True)
class Table(TableRef):
    """A table to read or write as Delta."""

    def exists(self) -> bool:
        """For a path: whether it holds a Delta table."""
        if not self.path:
            with wrap_spark_errors(f"look for {self}", self.location.where):
                return self.spark.catalog.tableExists(self.sql)
        try:
            return bool(self.spark.read.format("delta").load(self.path).columns)
        except SPARK_ERRORS as error:
            if (name := condition(error)).startswith("DATA_SOURCE_NOT_FOUND"):
                raise missing_delta(self.spark.version) from error
            # Delta's other errors, such as that the session lacks its catalog, do not tell what is there.
            if name.startswith(_ABSENT) or (name.startswith("DELTA_") and not self._has_log()):
                return False
            if name.startswith("DELTA_CONFIGURE_SPARK_SESSION"):
                raise missing_catalog(str(self)) from error
            raise RunError(f"could not open {self}: {summary(error)}", self.location.where) from error

    def _has_log(self) -> bool:
        log = f"{escape_glob(str(self.path).rstrip('/'))}/_delta_log"
        return list_uris(any_files(self.spark), log) is not None

    def require_history(self) -> None:
        """A commit is checked in the history, so a catalog that withholds it must stop a run beforehand."""
        hint = (
            "A target must be a Delta table whose history can be read. If it has a row filter or a column "
            "mask, load a table without one, and put the policy on a view of that."
        )
        if not self.path:
            with wrap_spark_errors(f"read the history of {self}", self.location.where, hint):
                self.history(1)

    def is_delta(self) -> bool:
        if self.path or not self.exists():
            return bool(self.path) and self.exists()
        try:
            return bool(self.history(1))
        except AnalysisException:
            return False

    def read(self, version: int | None = None) -> DataFrame:
        """The rows; without a version, later actions see later commits."""
        reader = self.spark.read if version is None else self.spark.read.option("versionAsOf", version)
        return reader.format("delta").load(self.path) if self.path else reader.table(self.sql)

    def changes(self, first: int, last: int) -> DataFrame:
        """The change feed of these versions, both included."""
        reader = self.spark.read.options(readChangeFeed="true", startingVersion=first, endingVersion=last)
        return reader.format("delta").load(self.path) if self.path else reader.table(self.sql)

    def columns(self) -> Columns:
        return columns_of(self.read())

    def version(self) -> int:
        return self.history(1)[0].version

    def history(self, limit: int | None = None) -> list[Commit]:
        """The newest commits first. Delta keeps 30 days of them unless the table says otherwise."""
        described = self.spark.sql(f"DESCRIBE HISTORY {self.sql}" + (f" LIMIT {limit}" if limit else ""))
        names = ("version", "operation", "operationParameters", "operationMetrics", "userMetadata")
        listed = described.selectExpr(*names, "string(timestamp)", "unix_millis(timestamp)").collect()
        commits = [Commit.logged(*row) for row in listed]
        return commits if limit else with_restored_versions(commits, self._content)

    def file_names(self, version: int) -> set[str]:
        return set(map(posixpath.basename, self.read(version).inputFiles()))

    def _content(self, version: int) -> tuple[set[str], int] | None:
        try:
            return self.file_names(version), self.read(version).count()
        except SPARK_ERRORS:
            return None

    def commit_of(self, batch_id: BatchId) -> Commit | None:
        """This attempt's commit. Delta says nothing when it skips a write, so this is how we know."""
        commits = (commit for limit in (1, 500) for commit in self.history(limit))
        return next((c for c in commits if c.mark and c.mark.attempt == batch_id.attempt), None)

    def detail(self) -> dict[str, Any]:
        """What DESCRIBE DETAIL says: id, location, properties, partitionColumns and more."""
        return self.spark.sql(f"DESCRIBE DETAIL {self.sql}").collect()[0].asDict()

    def load_state(self) -> None:
        """Have Delta read the log now. It keeps the result, which a write with a transaction id needs."""
        is_local = self.path and not Location(self.path).is_uri
        with session_for_log(self.spark) if is_local else nullcontext(self.spark) as spark:
            replace(self, spark=spark).detail()

    def partition_columns(self) -> list[str]:
        names = [row[0] for row in self.spark.sql(f"DESCRIBE TABLE {self.sql}").collect()]
        listed = (
            names[names.index("# Partition Information") + 2 :] if "# Partition Information" in names else []
        )
        return [name_parts(name)[0] if name[0] == "`" else name for name in itertools.takewhile(bool, listed)]

    def execute(self, statement: str) -> dict[str, Any]:
        """Run a statement that changes this table, and return the counts that it gives."""
        with _session_metadata:
            rows = self.spark.sql(statement).collect()
        return rows[0].asDict() if rows else {}

    def execute_marked(self, statement: str, user_metadata: str) -> dict[str, Any]:
        """`execute`, with user metadata where the platform allows the setting."""
        conf = self.spark.conf
        with _session_metadata:
            before = setting(self.spark, _USER_METADATA)
            try:
                conf.set(_USER_METADATA, user_metadata)
            except SPARK_ERRORS:
                return self.execute(statement)
            try:
                return self.execute(statement)
            finally:
                conf.unset(_USER_METADATA) if before is None else conf.set(_USER_METADATA, before)

    def properties(self) -> dict[str, str]:
        return {row[0]: row[1] for row in self.spark.sql(f"SHOW TBLPROPERTIES {self.sql}").collect()}

    def set_properties(self, properties: Mapping[str, str]) -> None:
        self.execute(f"ALTER TABLE {self.sql} SET TBLPROPERTIES ({_pairs(properties)})")

    def require_format(self, newest: int, what: str) -> int:
        """Return its format. Refuse one that is not our `what` table, or that a later release wrote."""
        kind, _, version = self.properties().get(FORMAT_VERSION, "").rpartition("/")
        if kind != what:
            message = f"{self} exists and is not a {what} table"
            raise RunError(message, self.location.where, "Name another location.")
        if not version.isdecimal() or int(version) > newest:
            message = f"{self} has {what} format {version}, and this release knows formats up to {newest}"
            raise RunError(message, self.location.where, "Upgrade lakelogic-spark.")
        return int(version)

    def create(
        self,
        columns: Columns,
        partition_by: Sequence[str] = (),
        cluster_by: Sequence[str] = (),
        properties: Mapping[str, str] | None = None,
        storage_path: str | None = None,
    ) -> None:
        """Create the Delta table, and its schema if need be, unless it exists."""
        mapping = {"delta.columnMapping.mode": "name"} if needs_column_mapping(columns) else {}
        properties = {**mapping, **(properties or {})}
        clauses = [
            f"({', '.join(f'{identifier(name)} {kind.sql}' for name, kind in columns.items())}) USING DELTA",
            f"PARTITIONED BY ({identifiers(partition_by)})" if partition_by else "",
            f"CLUSTER BY ({identifiers(cluster_by)})" if cluster_by else "",
            f"LOCATION {literal(Location(storage_path).resolved().text)}"
            if storage_path and not self.path
            else "",
            f"TBLPROPERTIES ({_pairs(properties)})" if properties else "",
        ]
        self.create_schema()
        try:
            self.execute(f"CREATE TABLE IF NOT EXISTS {self.sql} {' '.join(clauses)}")
        except SPARK_ERRORS:
            if not self.exists():  # Otherwise another run created it in the same moment.
                raise

    def write(
        self, rows: DataFrame, mode: str, options: Mapping[str, str], partition_by: Sequence[str] = ()
    ) -> None:
        with nullcontext() if "userMetadata" in options else _session_metadata:
            try:
                self._write(rows, mode, options, partition_by)
            except SPARK_ERRORS as error:
                # An existing table takes its first timestamp_ntz or variant column only when told to.
                features = _TYPE_FEATURE.findall(summary(error).partition(". ")[0])
                if condition(error) != "DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT" or not features:
                    raise
                self.set_properties({f"delta.feature.{name}": "supported" for name in features})
                self._write(rows, mode, options, partition_by)

    def _write(
        self, rows: DataFrame, mode: str, options: Mapping[str, str], partition_by: Sequence[str]
    ) -> None:
        writer = rows.write.format("delta").mode(mode).options(**options)
        path = self.path
        if not path:
            # saveAsTable parses the names of partition columns, and save takes them as they are.
            named = writer.partitionBy(*map(identifier, partition_by)) if partition_by else writer
            try:
                return named.saveAsTable(self.sql)
            except AnalysisException as error:
                # Later releases of Spark 3.5 refuse to overwrite a Delta table by name, before they write.
                if "does not support truncate" not in str(error):
                    raise
            if not self.exists():
                return named.mode("errorifexists").saveAsTable(self.sql)
            path = self.detail()["location"]
        (writer.partitionBy(*partition_by) if partition_by else writer).save(path)


def register_mentioned(spark: SparkSession, statements: Iterable[str]) -> None:
    """Let SQL find the warehouse tables that it reads; see `Table`."""
    if not setting(spark, WAREHOUSE):
        return
    for parts in {parts for statement in statements for parts in tables_read(statement).names}:
        if len(parts) > 2 or not all(part.isidentifier() for part in parts):
            continue
        table = Table.at(spark, Location("table:" + ".".join(parts)))
        if table.path and table.exists():
            named = Table(spark, table.location, parts=parts)
            named.create_schema()
            named.execute(
                f"CREATE TABLE IF NOT EXISTS {named.sql} USING DELTA LOCATION {literal(table.path)}"
            )


def _pairs(properties: Mapping[str, str]) -> str:
    return ", ".join(f"{literal(name)} = {literal(value)}" for name, value in properties.items())


class Snapshot:
    """A table as a run first saw it: whether it `exists`, and its `history`."""

    def __init__(self, table: Table) -> None:
        self.table, self.exists = table, table.exists()
        self._commits: list[Commit] = []
        self._has_all = not self.exists

    @property
    def history(self) -> list[Commit]:
        if not self._has_all:
            self._read(None)
        return self._commits

    def recent(self, is_enough: Callable[[list[Commit]], bool]) -> list[Commit]:
        """The newest commits: as many as make `is_enough` true, or more."""
        for limit in (5, 50, 500):
            if len(self._commits) < limit and not self._has_all:
                self._read(limit)
            if any(map(is_restore_by_time, self._commits)):
                break
            if self._has_all or (self._commits and is_enough(self._commits)):
                return self._commits
        return self.history

    def _read(self, limit: int | None) -> None:
        hint = "The target must be a Delta table."
        with wrap_spark_errors(f"read the history of {self.table}", self.table.location.where, hint):
            commits = self.table.history(limit)
        is_resolved = not any(map(is_restore_by_time, commits))
        self._has_all = limit is None or (len(commits) < limit and is_resolved)
        seen = (self._commits or commits)[0].version
        self._commits = [commit for commit in commits if commit.version <= seen] or self._commits
