"""Fix a DataFrame's rows by writing them out, which works where caching is forbidden.

Staged rows lie in Parquet files beside a target path, or else in managed tables of the target's
schema. Each name says which process of which run made it, so that a later run can tell what a
killed one left.
"""

from __future__ import annotations

import hashlib
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from types import TracebackType

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.files import any_files, escape_glob
from lakelogic_spark.spark.session import setting
from lakelogic_spark.spark.tables import TableRef
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import identifier, literal

MAX_IDLE_SECONDS = 2 * 24 * 3600
"""Another host's staging is a leftover once nothing has been written to it for this long."""
MAX_AGE_SECONDS = 30 * 24 * 3600
"""Where that cannot be seen, or its process id is still in use, it is one at this age."""
HEARTBEAT_SECONDS = 6 * 3600.0

# Files that are read whole, and soon deleted, gain nothing from dictionaries or statistics.
_READ_ONCE = {"parquet.enable.dictionary": "false", "parquet.column.statistics.enabled": "false"}
# Where staged tables are Delta: no values in the log's statistics, and no file that VACUUM must spare.
_NO_TRACE = {
    "delta.dataSkippingNumIndexedCols": "0",
    "delta.deletedFileRetentionDuration": "interval 0 hours",
}
_FILES = ("*", "*/_temporary/*/*/*")
_NAME = re.compile(
    r"lakelogic_staging_(?P<batch>\w{10})_(?P<host>\w{6})_(?P<process>\d+)_(?P<time>\d+)_\w{6}"
)


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _host() -> str:
    """Identifies the set of processes whose ids we can look up."""
    namespace = os.readlink("/proc/self/ns/pid") if os.path.exists("/proc/self/ns/pid") else ""
    return _digest(socket.gethostname() + namespace, 6)


class Staging:
    """One run's staging area, removed on leaving the `with` block. `batch` names the contract and run id."""

    def __init__(self, spark: SparkSession, target: TableRef | None, batch: str) -> None:
        self.spark, self.target = spark, target
        self.warnings: list[Problem] = []
        self._batch = _digest(f"{target and target.sql}/{batch}", 10)
        maker = f"{_host()}_{os.getpid()}_{int(time.time())}_{uuid.uuid4().hex[:6]}"
        self.name = f"lakelogic_staging_{self._batch}_{maker}"
        self._stem: str | None = None
        self._count, self._is_claimed = 0, False
        self._closed, self._lock = threading.Event(), threading.Lock()

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._closed.set()
        try:
            if self._count or (self._is_claimed and self._stem):
                self._remove_own_and_leftovers()
        except SPARK_ERRORS as failure:
            message = f"could not remove {self.name}: {summary(failure)}"
            self.warnings.append(warning(message, hint="A later run will try again."))

    def has_folder(self) -> bool:
        """Whether rows are staged in files. Asking claims the folder."""
        with self._lock:
            if not self._is_claimed:
                self._stem, self._is_claimed = self._claim_folder(), True
                threading.Thread(target=self._keep_fresh, daemon=True).start()
        return bool(self._stem)

    def materialize(self, rows: DataFrame) -> DataFrame:
        """The same rows, evaluated once. Threads may call this side by side."""
        with self._lock:
            self._count = number = self._count + 1
        numbered = rows.toDF(*(f"c{position}" for position in range(len(rows.columns))))
        if self.has_folder():
            path = f"{self._stem}{self.name}/{number}"
            numbered.write.options(**_READ_ONCE).parquet(path)
            reader = self.spark.read.schema(numbered.schema).option("ignoreMissingFiles", "false")
            stored = reader.parquet(escape_glob(path))
        else:
            if self.target and self.target.parts:
                with self._lock:
                    self.target.create_schema()
            table = self._qualified(f"{self.name}_{number}")
            numbered.write.options(**_NO_TRACE).saveAsTable(table)
            stored = self.spark.table(table)
        return stored.toDF(*rows.columns)

    def sweep(self) -> None:
        """Remove what killed runs left, in a run that stages nothing itself."""
        if not self._count:
            with suppress(*SPARK_ERRORS):
                self._stem = self._folder_stem()
                self._remove_leftovers()

    def _keep_fresh(self) -> None:
        """Write a file now and then, which shows other hosts that this run is alive."""
        while self._stem and not self._closed.wait(HEARTBEAT_SECONDS):
            with suppress(*SPARK_ERRORS):
                self.spark.range(0, 1, 1, 1).write.parquet(f"{self._stem}{self.name}/0", mode="overwrite")

    def _idle_seconds(self, name: str) -> float:
        """Since a file was last written to a staging folder."""
        newest = 0
        for pattern in _FILES:
            with suppress(*SPARK_ERRORS):
                files = any_files(self.spark).load(f"{escape_glob(self._stem or '')}{name}/{pattern}")
                newest = max(
                    newest, files.selectExpr("max(unix_seconds(modificationTime))").collect()[0][0] or 0
                )
        return time.time() - newest

    def _folder_stem(self) -> str | None:
        if self.target and self.target.path and not Location(self.target.path).is_root:
            return f"{self.target.path.rstrip('/')}."
        if setting(self.spark, "spark.sql.catalogImplementation") == "in-memory" and len(self._schema) < 2:
            # This catalog forgets its tables when the process dies, and then nothing could drop them.
            return f"{str(setting(self.spark, 'spark.sql.warehouse.dir')).rstrip('/')}/"
        return None

    def _claim_folder(self) -> str | None:
        """Spark deletes a folder only as the location of a schema, so we need the right to create one."""
        stem = self._folder_stem()
        try:
            if stem:
                self._attach(stem, self.name)
        except SPARK_ERRORS:
            return None
        return stem

    def _attach(self, stem: str, name: str) -> None:
        self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {identifier(name)} LOCATION {literal(stem + name)}")

    @property
    def _schema(self) -> tuple[str, ...]:
        return self.target.parts[:-1] if self.target else ()

    def _qualified(self, name: str) -> str:
        return ".".join(map(identifier, (*self._schema, name)))

    def _remove_own_and_leftovers(self) -> None:
        if self._stem:
            self.spark.sql(f"DROP SCHEMA IF EXISTS {identifier(self.name)} CASCADE")
        else:
            for number in range(1, self._count + 1):
                self._drop(f"{self.name}_{number}")
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        if self._stem:
            for name in filter(self._is_leftover, self._folders(self._stem)):
                self._attach(self._stem, name)
                self.spark.sql(f"DROP SCHEMA IF EXISTS {identifier(name)} CASCADE")
            return
        schema = f"IN {'.'.join(map(identifier, self._schema))}" if self._schema else ""
        for row in self.spark.sql(f"SHOW TABLES {schema} LIKE 'lakelogic_staging_*'").collect():
            if self._is_leftover(row.tableName):
                self._drop(row.tableName)

    def _drop(self, name: str) -> None:
        """Unity Catalog can UNDROP a table, and staged rows are not masked. So their files go first."""
        table = self._qualified(name)
        try:
            if self.spark.catalog.tableExists(table) and self._is_delta(table):
                self.spark.sql(f"DELETE FROM {table}").collect()
                self.spark.sql(f"VACUUM {table}").collect()
        except SPARK_ERRORS as failure:
            message = f"could not empty {table} before dropping it: {summary(failure)}"
            self.warnings.append(warning(message, hint="Whoever may UNDROP it can read its rows unmasked."))
        self.spark.sql(f"DROP TABLE IF EXISTS {table}")

    def _is_delta(self, table: str) -> bool:
        described = self.spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()
        return any(row[0] == "Provider" and row[1].lower() == "delta" for row in described)

    def _folders(self, stem: str) -> set[str]:
        """Unfinished files lie under `_temporary`, which Spark lists only when a glob reaches into it."""
        escaped, names = escape_glob(stem), set()
        for pattern in _FILES:
            with suppress(*SPARK_ERRORS):  # No match is an error to Spark.
                files = any_files(self.spark).load(f"{escaped}lakelogic_staging_*/{pattern}").inputFiles()
                names |= {match[0] for file in files if (match := _NAME.search(file[len(stem) :]))}
        return names

    def _is_leftover(self, name: str) -> bool:
        match = _NAME.match(name)
        if not match or match[0] == self.name:
            return False
        age = time.time() - int(match["time"])
        if match["host"] == _host() and os.name == "posix":
            try:
                os.kill(int(match["process"]), 0)
            except ProcessLookupError:
                return True
            except PermissionError:
                pass
        elif self._stem and age > MAX_IDLE_SECONDS and self._idle_seconds(name) > MAX_IDLE_SECONDS:
            return True
        return match["batch"] == self._batch or age > MAX_AGE_SECONDS
