"""Choose what a run reads: everything, some dated folders, or only what is new."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from lakelogic_spark.compiler.offline import expected_columns
from lakelogic_spark.delta.state import State
from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.reports.run import now
from lakelogic_spark.sources.base import File, MissingInput, named
from lakelogic_spark.sources.files import reader as readers
from lakelogic_spark.sources.selection import Chosen
from lakelogic_spark.sources.table import from_table
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import Partition, SourceSpec

_FOLDER_CODES = {"Y": r"\d{4}", "m": r"\d\d?", "d": r"\d\d?", "H": r"\d\d?", "M": r"\d\d?"}


def select(spark: SparkSession, contract: Contract, source: SourceSpec, state: State | None) -> Chosen:
    """`state` is None for a full load."""
    spec = contract.selection
    may_be_absent = (spec.empty_behavior or ("skip" if state else "fail")) == "skip"
    if not state and not spec.partition and not may_be_absent:
        return Chosen(readers.read(spark, source, expected=expected_columns(contract)))
    try:
        if readers.format_of(spark, source) in ("table", "delta"):
            return from_table(spark, contract, source, state)
        listed = readers.list_files(spark, source)
    except MissingInput as error:
        # A mistyped path must not pass for a quiet day, so only the contract's own word excuses it.
        if spec.empty_behavior != "skip":
            raise
        return Chosen(None, warnings=[replace(problem, severity="warning") for problem in error.problems])
    if spec.watermark_field or spec.by_version:
        notes = [warning("files need no watermark: each new file is read once", spec.where)]
    else:
        notes = []
    files = _in_window(listed, spec.partition, notes) if spec.partition else listed
    if state:
        files, changed = state.unread(files)
        if contract.target.is_keyed:
            files = sorted(files + changed, key=lambda file: file.path)
        elif changed:
            hint = (
                "Appending it again could double rows. Land new rows under a new name, or use --full-refresh."
            )
            notes.append(
                warning(
                    f"{named([file.path for file in changed])}: "
                    "changed after it was loaded, and not read again",
                    source.location.where,
                    hint,
                )
            )
    if not files and not may_be_absent:
        raise MissingInput(
            f"there is no {'new ' if state else ''}file to read in {source.location}",
            source.location.where,
            "To allow that, set 'empty_behavior: skip'.",
        )
    return Chosen(
        readers.read(spark, source, expected=expected_columns(contract), files=files) if files else None,
        warnings=notes,
    )


def _in_window(files: Sequence[File], partition: Partition, notes: list[Problem]) -> list[File]:
    pieces = re.split("%(.)", partition.format.strip("/"))
    codes = pieces[1::2]
    folder = re.compile(
        "/"
        + "".join(
            f"({_FOLDER_CODES[piece]})" if n % 2 else re.escape(piece) for n, piece in enumerate(pieces)
        )
        + "/"
    )
    recent = (
        [now().date() - datetime.timedelta(days=partition.lookback_days)]
        if partition.lookback_days is not None
        else []
    )
    first = partition.start or next(iter(recent), datetime.date.min)
    last, kept, strays = partition.end or datetime.date.max, [], []
    for file in files:
        matches = list(folder.finditer(file.path))
        if not matches:
            strays.append(file.path)
            continue
        parts = dict(zip(codes, map(int, matches[-1].groups()), strict=True))
        day = tuple(parts[code] for code in "Ymd" if code in parts)
        if first.timetuple()[: len(day)] <= day <= last.timetuple()[: len(day)]:
            kept.append(file)
    if strays:
        notes.append(
            warning(
                f"{named(strays)}: not in a folder like {partition.format}, and not read",
                partition.where,
                "Move it, or correct the format.",
            )
        )
    return kept
