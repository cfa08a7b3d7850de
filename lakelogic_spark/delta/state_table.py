"""The rows of the state table. An attempt has two or more, and only a stream's are ever removed."""

import datetime
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from lakelogic_spark.delta import upkeep
from lakelogic_spark.delta.attempts import Attempt
from lakelogic_spark.delta.cursor import VACATED, LoadedFile
from lakelogic_spark.delta.owned import OwnedTable
from lakelogic_spark.delta.table import Table
from lakelogic_spark.spark.errors import SPARK_ERRORS
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql.quoting import literal

FORMAT = 2
_STREAM_HISTORY = datetime.timedelta(days=35)
_FILES = (
    "ARRAY<STRUCT<path: STRING, size: BIGINT, modified: BIGINT, "
    "digest: STRING, earlier_paths: ARRAY<STRING>, is_shared: BOOLEAN, replaces: BOOLEAN>>"
)
_OPTIONAL = {"abandoned": "BOOLEAN", "reached": "STRING", "target": "STRING"}
"""The columns that format 1 lacks, as it does the files' fields from `digest` on."""


class StateTable:
    """One contract's rows in a state table."""

    def __init__(self, table: Table, contract: str) -> None:
        self.table, self.contract = table, contract
        self.owned = OwnedTable(table, "state", FORMAT)

    def attempts(self, limit: int, condition: str = "TRUE") -> list[Attempt]:
        """The newest attempts that meet a `condition`, in which `version` is the confirmed one."""
        if not self.owned.exists():
            return []
        grouped = self._rows().groupBy("attempt", "run_id", "epoch", "sequence", "position", "base_version")
        attempts = grouped.agg(
            F.max("target_version").alias("version"),
            F.max("abandoned"),
            F.expr("max_by(reached, IF(reached IS NULL, NULL, recorded_at))"),
            F.max_by("target", "recorded_at"),
            F.min("recorded_at").alias("at"),
        )
        return list(map(_attempt, attempts.where(condition).orderBy(F.desc("at")).limit(limit).collect()))

    def loaded(self, head: Attempt, like: Sequence[File] | None) -> list[LoadedFile]:
        """What the batches up to `head` last noted of each path."""
        chain = self._rows().where(f"epoch = {literal(head.epoch)} AND sequence <= {head.sequence}")
        confirmed = chain.where(f"target_version IS NOT NULL OR attempt = {literal(head.attempt)}")
        # After a RESTORE a sequence number is used again, and its latest use counts.
        latest = f"max_by(attempt, struct(attempt = {literal(head.attempt)}, recorded_at)) AS attempt"
        attempts = confirmed.groupBy("sequence").agg(F.expr(latest)).select("attempt")
        notes = chain.join(attempts, "attempt").selectExpr(
            "sequence", "recorded_at", "explode(files) AS file"
        )
        files = notes.groupBy("file.path").agg(F.expr("max_by(file, struct(sequence, recorded_at)) AS file"))
        files = files.select("file.*").where(f"size != {VACATED}")
        if like is not None:
            # Two equalities in one join would compare every pair.
            keys = "explode(concat(array(path, string(size)), coalesce(earlier_paths, array()))) AS key"
            wanted = self.table.spark.range(1).select(F.inline(_file_array(like))).selectExpr(keys)
            files = files.selectExpr("*", keys).join(wanted, "key", "left_semi").drop("key").distinct()
        return list(map(_file, files.collect()))

    def files_of(self, attempt: Attempt) -> list[LoadedFile]:
        own = self._rows().where(f"attempt = {literal(attempt.attempt)}")
        return list(map(_file, own.selectExpr("inline(files)").collect()))

    def others_with(self, way: str | None, files: Sequence[File]) -> list[str]:
        """The other contracts that have followed the same `way`, or loaded a file of this name and size."""
        if not self.owned.exists():
            return []
        rows = self._all_rows().where(f"contract != {literal(self.contract)}")
        if files:
            key = "struct(substring_index(file.path, '/', -1) AS name, file.size) AS key"
            wanted = self.table.spark.range(1).select(F.explode(_file_array(files)).alias("file"))
            rows = rows.selectExpr("contract", "explode(files) AS file").selectExpr("contract", key)
            rows = rows.join(wanted.selectExpr(key), "key", "left_semi")
        else:
            rows = rows.where(f"get_json_object(position, '$.way') = {literal(way)}")
        return sorted(row[0] for row in rows.select("contract").distinct().limit(100).collect())

    def append(self, record: Attempt, files: Iterable[LoadedFile] = ()) -> None:
        values = {
            "contract": F.lit(self.contract),
            "run_id": F.lit(record.run_id),
            "attempt": F.lit(record.attempt),
            "epoch": F.lit(record.epoch),
            "sequence": F.lit(record.sequence).cast("bigint"),
            "position": F.lit(json.dumps(record.position, sort_keys=True)),
            "files": _file_array(files),
            "base_version": F.lit(record.base_version).cast("bigint"),
            "target_version": F.lit(record.version).cast("bigint"),
            "recorded_at": F.expr(literal(datetime.datetime.now(datetime.timezone.utc))),
            "abandoned": F.lit(record.is_abandoned),
            "reached": F.lit(record.reached and json.dumps(record.reached) or None).cast("string"),
            "target": F.lit(record.target).cast("string"),
        }
        self.owned.append(
            self.table.spark.range(0, 1, 1, 1).select(*(value.alias(name) for name, value in values.items()))
        )

    def prune(self, head: Attempt, kept: int) -> None:
        """Remove a stream's attempts that are older than Delta's history, apart from the last `kept`."""
        cutoff = datetime.datetime.now(datetime.timezone.utc) - _STREAM_HISTORY
        old = (
            f"contract = {literal(self.contract)} AND epoch = {literal(head.epoch)} "
            f"AND sequence < {head.sequence - kept} AND recorded_at < {literal(cutoff)}"
        )
        with suppress(*SPARK_ERRORS):
            if head.sequence > kept:
                self.table.execute(f"DELETE FROM {self.table.sql} WHERE {old}")

    def compact(self) -> None:
        """Each row is a file of its own, and every run reads them all. A failure costs only time."""
        with suppress(*SPARK_ERRORS):
            upkeep.compact(self.table)

    def _rows(self) -> DataFrame:
        return self._all_rows().where(f"contract = {literal(self.contract)}")

    def _all_rows(self) -> DataFrame:
        rows = self.table.read()
        if absent := {
            n: F.expr(f"CAST(NULL AS {kind})") for n, kind in _OPTIONAL.items() if n not in rows.columns
        }:
            return rows.withColumns({**absent, "files": F.from_json(F.to_json("files"), _FILES)})
        return rows


def _attempt(row: Row) -> Attempt:
    position, reached = json.loads(row[4]), json.loads(row[8] or "null")
    return Attempt(row[0], row[1], row[2], row[3], position, row[5], row[6], bool(row[7]), reached, row[9])


def _file(row: Row) -> LoadedFile:
    return LoadedFile(row[0], row[1], row[2], row[3], tuple(row[4] or ()), bool(row[5]), bool(row[6]))


def _file_array(files: Iterable[File | LoadedFile]) -> Any:
    return F.from_json(F.lit(json.dumps([asdict(file) for file in files])), _FILES)
