"""How to start Spark for a few megabytes, where compiling takes longer than the work that it speeds up."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyspark.sql import SparkSession

from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.files import COMPRESSIONS, fixed_part
from lakelogic_spark.spark.jars import known_jars, remember_jars
from lakelogic_spark.spark.session import existing, is_configured, setting, spark_session
from lakelogic_spark.spark.settings import INTERPRETED
from lakelogic_spark.spark.tables import folder_in
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.quoting import identifier, name_parts

MAX_BYTES, MAX_FILES = 4 << 20, 2000
_SHRINKAGE = 20

_SETTINGS = {
    "spark.driver.extraJavaOptions": (
        "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseParallelGC -XX:MetaspaceSize=400m "
        # Such a run loads only Spark's and Delta's classes, and verifying them is an eighth of its time.
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
    ),
    **INTERPRETED,
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.ui.explainMode": "simple",
}


@dataclass(frozen=True)
class SmallStart:
    """`tables` are the folders of the Delta tables that the run is sure to read, in that order."""

    tables: list[str]

    @staticmethod
    def of(read: Sequence[Location], others: Sequence[Location], warehouse: str | None) -> SmallStart | None:
        """None unless Spark's settings are ours to choose, and all these places are local and hold little."""
        home = Location(warehouse or "lakehouse").resolved().text
        folders = [folder_in(home, name_parts(p.name)) if p.is_table else p.text for p in (*read, *others)]
        if existing() or is_configured() or not _hold_little(set(folders)):
            return None
        return SmallStart([f for f in dict.fromkeys(folders[: len(read)]) if Path(f, "_delta_log").is_dir()])

    @contextmanager
    def session(
        self, warehouse: str | None, *, verbose: bool, packages: Sequence[str]
    ) -> Iterator[SparkSession]:
        """Meanwhile, another core reads the tables' logs, and loads Delta's classes by a write of its own."""
        jars = {} if packages else known_jars()
        with (
            spark_session(warehouse, verbose=verbose, packages=packages, settings=_SETTINGS | jars) as spark,
            tempfile.TemporaryDirectory() as scratch,
            background(spark, 1) as thread,
        ):
            if not (packages or jars) and (fetched := setting(spark, "spark.jars")):
                remember_jars(fetched)
            works: list[Callable[[], object]]
            works = [partial(spark.sql, f"DESCRIBE DETAIL delta.{identifier(t)}") for t in self.tables]
            works.insert(1, lambda: spark.range(1).write.save(f"file:{scratch}", "delta"))
            for work in works:
                thread.start(work)
            yield spark


def _hold_little(places: Iterable[str]) -> bool:
    files = size = 0
    for place in places:
        if Location(place).is_uri:
            return False
        for file in _files(fixed_part(place) or "/"):
            files += 1
            if file.parent.name != "_delta_log":
                size += file.stat().st_size * (_SHRINKAGE if file.suffix[1:] in COMPRESSIONS else 1)
            if files > MAX_FILES or size > MAX_BYTES:
                return False
    return True


def _files(place: str) -> Iterator[Path]:
    if os.path.isfile(place):
        yield Path(place)
    for folder, _, names in os.walk(place, followlinks=True):
        yield from (Path(folder, name) for name in names if not name.endswith(".crc"))
