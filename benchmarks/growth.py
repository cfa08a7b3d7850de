"""How a run's cost grows with its rows, its columns, its files, and the runs before it."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import contracts, driver, everyday, validation

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from benchmarks.__main__ import Bench


def rows(bench: Bench) -> None:
    """In the same heap. The contract's larger source is the files of the smaller, ten times over."""
    job, sizes = (
        contracts.build(bench.spark, bench.folder, bench.rows, "parquet"),
        (bench.rows, bench.rows * 10),
    )
    tenfold = tempfile.mkdtemp(dir=bench.folder)
    for file, copy in product(Path(job.source).glob("*.parquet"), range(10)):
        os.link(file, f"{tenfold}/copy{copy}-{file.name}")

    def load(source: str) -> None:
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            contracts.ours(replace(job, source=source), f"{folder}/t")

    def validate(sides: tuple[DataFrame, DataFrame]) -> None:
        if (found := validation.ours(*sides)) != 100:
            raise SystemExit(f"validation found {found} differing rows, not 100")

    sources = zip(sizes, (job.source, tenfold), strict=True)
    _report(bench, "contract", {f"{n:,}": partial(load, source) for n, source in sources}, warm=True)
    pairs = {n: validation.build(bench.spark, tempfile.mkdtemp(dir=bench.folder), n) for n in sizes}
    checks = {f"{n:,}": partial(validate, sides) for n, sides in pairs.items()}
    _report(bench, "validation", checks, warm=True)


def history(bench: Bench) -> None:
    """A new file of 1,000 rows under a run id of its own, into tables that have had so many runs."""
    job = contracts.build(bench.spark, bench.folder, 1000, "parquet")

    def run(target: str, turn: int = 0) -> None:
        source = shutil.copytree(job.source, f"{tempfile.mkdtemp(dir=bench.folder)}/new")
        contracts.ours(replace(job, source=source), target, run_id=uuid.uuid4().hex)

    runs = {}
    for earlier in (10, 300, 3000):
        target = f"{tempfile.mkdtemp(dir=bench.folder)}/t"
        for _ in range(2):
            run(target)
        for table in (target, f"{target}_quarantine"):
            _repeat_last_commit(Path(table), earlier - 3)
        runs[f"after {earlier:,} runs"] = partial(run, target)
    # The turns that warm up bring the compaction and the checkpoints that real runs would have had.
    bench.race("earlier runs", runs, warming=3)
    _report(bench, "earlier runs", runs)


def _repeat_last_commit(table: Path, last: int) -> None:
    """Up to version `last`, each with files and a transaction id of its own."""
    newest = max((table / "_delta_log").glob("*.json"))
    for version in range(int(newest.stem) + 1, last + 1):
        actions = [json.loads(line) for line in newest.read_text().splitlines()]
        for action in actions:
            if add := action.get("add"):
                copy = f"{version}-{os.path.basename(add['path'])}"
                os.link(table / add["path"], table / copy)
                add["path"] = copy
            if transaction := action.get("txn"):
                transaction["appId"] += str(version)
        newest.with_name(f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def columns(bench: Bench) -> None:
    loads = {n: everyday.wide_table(bench.spark, bench.folder, columns=n) for n in (100, 1000)}
    _report(bench, "columns", {f"{n:,}": _afresh(bench, load) for n, load in loads.items()}, warm=True)


def files(bench: Bench) -> None:
    loads = {n: everyday.csv_files(bench.spark, f"{bench.folder}/files_{n}", n) for n in (300, 3000)}
    _report(bench, "files", {f"{n:,}": _afresh(bench, load) for n, load in loads.items()}, warm=True)


def _afresh(bench: Bench, load: everyday.Load) -> Callable[[], None]:
    return lambda: load.ours(f"{tempfile.mkdtemp(dir=bench.folder)}/t")


def _report(bench: Bench, title: str, works: Mapping[str, Callable[[], None]], *, warm: bool = False) -> None:
    """Each work once, against the one before it."""
    before = 0.0
    for name, work in works.items():
        if warm and not before:
            work()
        seconds, received, heap = driver.cost(bench.spark, work)
        print(
            f"{title:18}{name:26}{seconds:7.2f} s {seconds / (before or seconds):6.2f}x   "
            f"{received / 1e6:.1f} MB sent to the driver, {heap / 1e6:.0f} MB of heap in use after",
            flush=True,
        )
        before = seconds
