"""A folder of plain files as a target: Parquet, ORC, CSV or JSON."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.delta.table import Snapshot
from lakelogic_spark.errors import Problem, RunError, SpecError
from lakelogic_spark.spark.files import any_files, escape_glob, list_uris
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.targets.base import Receipt, Target, Write

_TIME = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"
_UNTRIMMED = {"ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_OPTIONS = {
    "csv": {"header": "true", "escape": '"', "multiLine": "true", **_UNTRIMMED},
    "json": {"timestampFormat": _TIME + "XXX", "timestampNTZFormat": _TIME},
}
_PART_FILE = re.compile(r"([^/]+=[^/]*/)*part-\d{5}[^/]*")
_HIDDEN_DEPTH = 4
_SIDE_FILES = (
    "_SUCCESS", "._SUCCESS", ".part-", "_temporary", ".spark-staging-", "_committed", "_started", "_metadata",
    "_common_metadata", ".DS_Store",
)  # fmt: skip
"""How the hidden names start that Spark's writers, and the Finder, leave beside the data."""


class FilesTarget(Target):
    """Plain files have no commit. An overwrite empties the folder; an append has a subfolder per batch."""

    def __init__(self, snapshot: Snapshot, contract: Contract, batch_id: BatchId, full_refresh: bool) -> None:
        table, self.spec = snapshot.table, contract.target
        if table.location.is_table or snapshot.exists:
            message = f"{table} is a table, and the format is {self.spec.format}"
            raise SpecError(message, self.spec.where, "Give a path, or use 'format: delta'.")
        self.spark, self.folder = table.spark, table.location
        if self.spec.strategy == "append":
            name = quote(f"{batch_id.name}-{batch_id.run_id}", safe="")
            self.folder = self.folder.with_suffix(f"/lakelogic_batch={name}")

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        """Refuse to empty a folder that holds an input, or anything that Spark did not write."""
        folder, pattern = self.folder, escape_glob(self.folder.text.rstrip("/"))
        if not (listed := list_uris(any_files(self.spark), pattern)):
            return ()
        stored = {Location(uri).identity: uri for uri in listed[1]}
        stored |= {Location(parent).identity: parent for parent in map(posixpath.dirname, listed[1])}
        stored[folder.identity] = folder.text
        if read := sorted(stored.keys() & {Location(uri).identity for uri in inputs}):
            message = f"the target {folder} holds the contract's own input, {stored[read[-1]]}"
            raise SpecError(message, folder.where, "Overwriting would delete it. Write to another place.")
        names = [uri.partition(posixpath.normpath(folder.path) + "/")[2] or uri for uri in listed[1]]
        foreign = next((name for name in names if not _PART_FILE.fullmatch(name)), None)
        partitions = re.findall(r"(?:^|/)(_\w*)[^/]*=", "/".join(names))
        odd = "{" + ",".join(_starting_otherwise({*_SIDE_FILES, *partitions})) + "}"
        deepest = _HIDDEN_DEPTH + max((name.count("/") for name in names), default=0)
        hidden = f"{pattern}/{{{','.join('{[!_.]*,_*=*}/' * depth + odd for depth in range(deepest))}}}"
        can_glob = ":" not in folder.path  # Hadoop matches no glob below a name with a colon.
        if foreign or (can_glob and list_uris(any_files(self.spark), hidden)):
            which = foreign or "one whose name starts with '_' or '.'"
            hint = "Overwriting would delete it. Move it, or give the target a folder of its own."
            message = f"the target {folder} holds a file that Spark did not write: {which}"
            raise SpecError(message, folder.where, hint)
        return ()

    def commit(self, write: Write) -> Receipt:
        rows, format, path = write.rows, self.spec.format, self.folder.text
        if format == "csv":
            columns = columns_of(rows).items()
            rows = rows.selectExpr(
                *(f"{as_text(identifier(n), kind)} AS {identifier(n)}" for n, kind in columns)
            )
        options = _OPTIONS.get(format, {})
        writer = (
            rows.write.format(format).mode("overwrite").options(**options, partitionOverwriteMode="static")
        )
        writer.partitionBy(*self.spec.partition_by).save(path)
        try:
            written = self.spark.read.format(format).options(**options).load(escape_glob(path)).count()
        except AnalysisException:  # No file, and so no schema.
            written = 0
        if written != write.accepted:
            message = f"{path} reads back as {written:,} rows where the ledger has {write.accepted:,}"
            raise RunError(message, hint="Use 'format: delta'.")
        return Receipt()


def _starting_otherwise(starts: set[str]) -> Iterator[str]:
    """Globs for the names that share a first letter with one of `starts`, and begin with none of them.

    >>> list(_starting_otherwise({"_ab", "_c"}))
    ['_[!ac]*', '_a[!b]*']
    """
    for stem in sorted({start[:length] for start in starts for length in range(1, len(start))}):
        following = {start[len(stem) :][:1] for start in starts if start.startswith(stem)}
        if not stem.startswith(tuple(starts)):
            yield f"{stem}[!{''.join(sorted(following, key=lambda letter: (letter != '-', letter)))}]*"
