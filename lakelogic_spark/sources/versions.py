"""The rows that a Delta table has gained and lost between two versions."""

import posixpath
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.marks import Commit, changes_rows
from lakelogic_spark.delta.table import Table
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.files import escape_glob
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import sortable

SIGN = hidden.PREFIX + "sign"
_MAX_RUNS_OF_APPENDS = 20


class VersionsLost(Exception):
    """VACUUM, or the expiry of the log, has removed what tells the new rows apart."""


def appends(commit: Commit) -> bool:
    mode = commit.parameters.get("mode", commit.parameters.get("outputMode"))
    rewritten = ("numTargetFilesRemoved", "numTargetRowsUpdated", "numTargetRowsDeleted")
    only_inserts = commit.operation == "MERGE" and all(commit.metrics.get(name) == "0" for name in rewritten)
    return only_inserts or (mode == "Append" and "REPLACE" not in commit.operation)


def only_deletes(commit: Commit) -> bool:
    if commit.operation == "MERGE":
        return all(commit.metrics.get(f"numTargetRows{what}") == "0" for what in ("Updated", "Inserted"))
    return commit.operation == "DELETE" and not empties(commit)


def empties(commit: Commit) -> bool:
    if commit.operation == "DELETE":
        return commit.parameters.get("predicate", "[]") in ("[]", '["true"]')
    is_bare = overwrites(commit) and commit.parameters.get("predicate", "[]") == "[]"
    return commit.operation == "TRUNCATE" or (is_bare and commit.metrics.get("numOutputRows", "0") == "0")


def overwrites(commit: Commit) -> bool:
    """By catalog name, an overwrite is logged as CREATE OR REPLACE TABLE AS SELECT, with no mode."""
    mode = commit.parameters.get("mode", commit.parameters.get("outputMode"))
    return mode in ("Overwrite", "Complete") or "REPLACE TABLE" in commit.operation


def updates(commit: Commit) -> bool:
    """Whether it may have changed rows, and cannot have deleted any."""
    deleted = commit.metrics.get("numTargetRowsDeleted")
    return commit.operation == "UPDATE" or (commit.operation == "MERGE" and deleted == "0")


@dataclass
class Span:
    """The commits of a table after version `last`, up to `version`."""

    table: Table
    last: int
    version: int

    @cached_property
    def commits(self) -> list[Commit]:
        """Oldest first."""
        history = self.table.history(self.table.version() - self.last) if self.version > self.last else []
        return [commit for commit in reversed(history) if self.last < commit.version <= self.version]

    @property
    def is_complete(self) -> bool:
        return len(self.commits) == self.version - self.last

    @property
    def changes(self) -> list[Commit]:
        """The commits that may have changed rows."""
        nothing_deleted = (
            c for c in self.commits if c.metrics.get("numDeletedRows") == "0" and not overwrites(c)
        )
        idle = {commit.version for commit in nothing_deleted if commit.operation == "DELETE"}
        return [commit for commit in self.commits if changes_rows(commit) and commit.version not in idle]

    @property
    def rewrites(self) -> list[Commit]:
        """The changes that are not appends."""
        return [commit for commit in self.changes if not appends(commit)]

    @cached_property
    def current(self) -> DataFrame:
        return self.table.read(self.version)

    @cached_property
    def has_change_feed(self) -> bool:
        enabled_since = not any("enableChangeDataFeed" in str(commit.parameters) for commit in self.commits)
        is_on = self.table.properties().get("delta.enableChangeDataFeed") == "true"
        return self.is_complete and enabled_since and is_on

    def appended(self) -> DataFrame:
        """The rows of the appends, from their own files, as they were before the next rewrite."""

        def keeps_files(commit: Commit) -> bool:
            is_upkeep = commit.operation.startswith(("OPTIMIZE", "REORG"))
            return not is_upkeep and (appends(commit) or not changes_rows(commit))

        runs = [list(commits) for keeps, commits in groupby(self.commits, keeps_files) if keeps]
        runs = [commits for commits in runs if any(map(changes_rows, commits))]
        if len(runs) > _MAX_RUNS_OF_APPENDS:
            raise VersionsLost("it was compacted too often since")
        parts = []
        try:
            for commits in runs:
                before, after = commits[0].version - 1, commits[-1].version
                rows = self.table.read(after)
                rows = rows.where(F.col("_metadata.file_name").isin(self._added_files(before, after)))
                parts.append(rows if after == self.version else _readable(rows))
        except SPARK_ERRORS as error:
            raise VersionsLost(summary(error, bare=True)) from error
        if not parts or parts[-1].columns != self.current.columns:
            parts.append(self.current.limit(0))
        return reduce(lambda rows, part: rows.unionByName(part, allowMissingColumns=True), reversed(parts))

    def net_changes(self) -> DataFrame:
        """Each distinct row, with how often it was added more than removed as `SIGN`."""
        try:
            if self.has_change_feed:
                feed = self.table.changes(self.last + 1, self.version)
                feed.selectExpr("max(_change_type)").collect()
                sign = F.expr("IF(_change_type IN ('insert', 'update_postimage'), 1, -1)")
                signed = feed.withColumn(SIGN, sign)
            else:
                earlier = _readable(self.table.read(self.last)).withColumn(SIGN, F.lit(-1))
                signed = self.current.withColumn(SIGN, F.lit(1)).unionByName(
                    earlier, allowMissingColumns=True
                )
        except SPARK_ERRORS as error:
            raise VersionsLost(summary(error, bare=True)) from error
        columns = columns_of(self.current)
        groups = [
            F.expr(sortable(identifier(name), kind)).alias(f"{hidden.PREFIX}{n}")
            for n, (name, kind) in enumerate(columns.items())
        ]
        totals = signed.groupBy(*groups).agg(
            *(F.first(identifier(name)).alias(name) for name in columns), F.sum(SIGN).alias(SIGN)
        )
        return totals.where(f"{SIGN} != 0").select(*map(identifier, columns), SIGN)

    def _added_files(self, before: int, after: int) -> list[str]:
        try:
            return sorted(self.table.file_names(after) - self.table.file_names(before))
        except SPARK_ERRORS:  # The earlier version has expired, but the commits since are there.
            log = escape_glob(self.table.detail()["location"]) + "/_delta_log"
            commits = [f"{log}/{version:020}.json" for version in range(before + 1, after + 1)]
            added = self.table.spark.read.schema("add STRUCT<path: STRING>").json(commits).select("add.path")
            return sorted(posixpath.basename(row[0]) for row in added.dropna().collect())


def additions(net: DataFrame) -> DataFrame:
    """Of `net_changes`, each added row as often as it was added."""
    return net.where(f"{SIGN} > 0").withColumn(SIGN, F.explode(F.sequence(F.lit(1), F.col(SIGN)))).drop(SIGN)


def _readable(rows: DataFrame) -> DataFrame:
    """Open every file now, so that one which VACUUM has removed is found before anything is written."""
    rows.selectExpr("max(_metadata.file_name)").collect()
    return rows
