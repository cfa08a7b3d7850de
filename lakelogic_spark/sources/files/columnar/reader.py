"""Parquet and ORC: one scan where Spark can merge the files' schemas, else one for each schema."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.writes.evolution import holding_both
from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.base import Usage
from lakelogic_spark.sources.files.columnar import parquet
from lakelogic_spark.sources.files.columns import data_columns, unchanged, with_data
from lakelogic_spark.sources.files.lacking import FileGroups
from lakelogic_spark.sources.files.listing import SIZE, STATUS, Listing
from lakelogic_spark.sources.files.notes import ReadNotes, list_paths
from lakelogic_spark.sources.files.sampling import BATCH, HEAD_BYTES, SMALL_BYTES, path_column
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.files import File
from lakelogic_spark.spark.session import is_utc, side_session
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import any_of, identifier, literal, literals
from lakelogic_spark.sql.text import as_json
from lakelogic_spark.sql.types import DATE, STRING, Columns, DataType, find

MAX_INT96_ROWS = 1000
_EARLY_BYTES = 4 * 1024 * 1024
"""The footers of files up to this size come with the listing: Spark reckons as much to open a file."""

_BY_SPARK = re.compile(r"/part-\d+-(tid-\d+-)?[0-9a-f-]{36}[^/]*c\d{3}[^/]*$")
_VOID = DataType("void")
_ROW = hidden.PREFIX + "row"
_TRUNCATE = "set the option truncate_nanoseconds: true to cut them"

_Part = tuple[DataFrame, Sequence[File]]


class ColumnarReader:
    def __init__(
        self,
        listing: Listing,
        files: Sequence[File] | None,
        expected: Mapping[str, DataType],
        usage: Usage,
        notes: ReadNotes,
    ) -> None:
        self.listing, self.expected, self.usage, self.notes = listing, expected, usage, notes
        self.where, self.is_parquet = listing.location.where, listing.format == "parquet"
        self._footers: dict[str, Columns | None] = {}
        if files is not None:
            self.files = list(files)
        elif self.is_parquet and 0 < len(listing.paths) == len(listing.all_paths) <= BATCH:
            self.files = listing.chosen(self._fetch(listing.frame, _EARLY_BYTES))
        else:
            self.files = listing.files()

    def frames(self) -> list[DataFrame]:
        if not self.files:
            return []
        try:
            frame = self.listing.load(
                self.listing.reader(self.listing.format).option("mergeSchema", "true"), self.files
            )
            is_plain = not re.search(r"\btime\(\d\)", frame.schema.simpleString())
        except SPARK_ERRORS:
            is_plain = False  # Reading the files apart either works, or finds the file and the column.
        if is_plain:
            return [self._finished(frame, self.files, columns_of(frame))]
        return [self._united([(self._read(files), files) for files, _ in self._by_schema(exact=True)])]

    def groups(self) -> FileGroups:
        return self._by_schema(exact=False) if len(self.files) > 1 else []

    def _fetch(self, binary: DataFrame, limit: int) -> list[File]:
        """List files, and keep the columns of those up to `limit` bytes."""
        size = f"least({parquet.little_endian('content', -8, 4)}, length)"
        footer = f"substr(content, -8 - {size}, least({size}, {HEAD_BYTES}))"
        small = binary.where(f"{SIZE} <= {limit}").selectExpr(*STATUS, footer)
        rows = small.union(binary.where(f"{SIZE} > {limit}").selectExpr(*STATUS, "NULL")).collect()
        self._footers |= {row[0]: parquet.footer_columns(row[3]) for row in rows if row[3] is not None}
        return [File(*row[:3]) for row in rows]

    def _fetch_small(self, files: Sequence[File]) -> None:
        small = [
            f for f in files if self.is_parquet and f.size <= SMALL_BYTES and f.path not in self._footers
        ]
        for start in range(0, len(small), BATCH):
            binary = self.listing.load(self.listing.reader("binaryFile"), small[start : start + BATCH])
            self._fetch(binary, SMALL_BYTES)

    def _footer(self, file: File) -> Columns:
        """Spark cannot seek, but it can give the last lines of a file's last split."""
        for count in (10**3, 10**5, 10**7):
            if (found := self._footers.get(file.path)) is not None:
                return found
            lines = self.listing.load(self.listing.reader("text").option("lineSep", "\0"), [file])
            end = b"\0".join(row[0] for row in lines.selectExpr("CAST(value AS BINARY)").tail(count))
            if not end.endswith(b"PAR1"):
                break
            if (size := int.from_bytes(end[-8:-4], "little") + 8) <= len(end):
                self._footers[file.path] = parquet.footer_columns(end[-size:])
        return self._footers.get(file.path) or self._inferred(file)

    def _inferred(self, file: File) -> Columns:
        try:
            return columns_of(self.listing.load(self.listing.reader(self.listing.format), [file]))
        except SPARK_ERRORS as error:
            message = f"could not read {file.path} as {self.listing.format}: {summary(error, bare=True)}"
            hint = "If it is damaged or still being written, replace it, or leave it out with pattern."
            raise RunError(message, self.where, hint) from error

    def _by_schema(self, *, exact: bool, files: Sequence[File] = ()) -> list[tuple[list[File], Columns]]:
        """Files with their columns. Unless the types must be `exact`, Spark's own word on them will do."""

        def columns(file: File) -> Columns:
            is_needed = self.is_parquet and (exact or self._footers.get(file.path))
            return self._footer(file) if is_needed else self._inferred(file)

        files = files or self.files
        self._fetch_small(files)
        groups: dict[tuple[tuple[str, DataType], ...], list[File]] = {}
        with background(self.listing.spark) as threads:
            known = {file: found for file in files if (found := self._footers.get(file.path))}
            started = {file: threads.start(partial(columns, file)) for file in files if file not in known}
            for file in files:
                groups.setdefault(tuple((known.get(file) or started[file].result()).items()), []).append(file)
        return [(members, dict(kinds)) for kinds, members in groups.items()]

    def _read(self, files: Sequence[File]) -> DataFrame:
        """Files of one schema."""
        kinds, reader = self._footers.get(files[0].path) or {}, self.listing.reader(self.listing.format)
        for name, kind in kinds.items():
            if kind.contains(*parquet.UNREADABLE):
                message = f"Spark cannot read the type of column '{name}' in {_paths(files)}"
                hint = "Write the file without that column, or with the column as a double or as text."
                raise RunError(message, self.where, hint)
        if any(kind.contains(*parquet.FOREIGN) for kind in kinds.values()):
            reader = reader.schema(_schema({name: parquet.stored_as(kind) for name, kind in kinds.items()}))
            return self._finished(self.listing.load(reader, files), files, kinds)
        kinds = self._inferred(files[0])
        return self._finished(self.listing.load(reader, files), files, kinds)

    def _keeps_nanoseconds(self, name: str) -> bool:
        is_date = self.expected.get(find(name, self.expected) or "") == DATE
        return not (self.listing.options.truncate_nanoseconds or is_date or self.usage.is_unused(name))

    def _finished(self, frame: DataFrame, files: Sequence[File], kinds: Columns) -> DataFrame:
        """Add each row's file, and give each column a type that Spark has.

        Nanoseconds go on as text, for a cast to judge. Where no cast follows, they are judged here.
        """
        rests = self._int96_rests(files, kinds)
        if not rests and not any(kind.contains(*parquet.FOREIGN) for kind in kinds.values()):
            return frame.selectExpr("*", path_column(files, _metadata(kinds)))
        values, texts, cut = {}, {}, {}
        for name, kind in kinds.items():
            column, keeps = identifier(name), self._keeps_nanoseconds(name)
            value = parquet.mapped(column, kind, self._leaves(as_text=False))
            texts[name] = parquet.mapped(column, kind, self._leaves(as_text=True))
            rest = f"pmod({column}, 1000)" if kind.kind in parquet.NANOSECONDS else rests.get(name.lower())
            if name.lower() in rests:
                texts[name] = parquet.nine_digits(
                    column, rests[name.lower()], zoned=not is_utc(frame.sparkSession)
                )
            if keeps and rest and self.usage.is_published(name):
                cut[f"{rest} != 0"] = literal(f"'{name}' has digits below a microsecond: {_TRUNCATE}")
            values[name] = texts[name] if keeps and f"{rest} != 0" not in cut else value
        row = [f"{_metadata(kinds)}.row_index AS {_ROW}"] if rests else []
        frame = frame.selectExpr("*", path_column(files, _metadata(kinds)), *row)
        if cut:
            record = f"named_struct({', '.join(f'{literal(name)}, {text}' for name, text in texts.items())})"
            cause = f"CASE {' '.join(f'WHEN {test} THEN {why}' for test, why in cut.items())} END"
            raw = f"IF({any_of(cut)}, {as_json(record)}, NULL)"
            frame = frame.selectExpr("*", f"{raw} AS {hidden.RAW}", f"{cause} AS {hidden.CAUSE}")
            values = {name: f"IF({hidden.CAUSE} IS NULL, {value}, NULL)" for name, value in values.items()}
        return with_data(frame, values)

    def _leaves(self, *, as_text: bool) -> dict[str, Callable[[str], str]]:
        def instant(kind: str, value: str) -> str:
            timestamp = parquet.microseconds(value, kind)
            zoned = kind == "nanoseconds" and not is_utc(self.listing.spark)
            return (
                parquet.nine_digits(timestamp, f"pmod({value}, 1000)", zoned=zoned) if as_text else timestamp
            )

        return {
            "uuid": parquet.uuid_text,
            **{f"time_{digits}": partial(parquet.time_text, digits) for digits in (3, 6, 9)},
            **{kind: partial(instant, kind) for kind in parquet.NANOSECONDS},
        }

    def _int96_rests(self, files: Sequence[File], kinds: Columns) -> dict[str, str]:
        """For each INT96 column with digits below a microsecond, SQL for those. Spark never writes any."""
        names = [
            n for n, k in kinds.items() if k.contains("timestamp", "int96") and self._keeps_nanoseconds(n)
        ]
        suspects = [file for file in files if self.is_parquet and names and not _BY_SPARK.search(file.path)]
        unseen = [file for file in suspects if file.path not in self._footers]
        if unseen and not self._may_have_int96(unseen):
            suspects = [file for file in suspects if file.path in self._footers]
        found: dict[str, dict[tuple[str, int], int]] = {}
        for members, own in self._by_schema(exact=True, files=suspects) if suspects else ():
            old = {name: kind for name, kind in own.items() if kind.contains("int96") and find(name, names)}
            for path, row, *rests in self._int96_rows(members, old, _metadata(own)) if old else ():
                for name, rest in zip(old, rests, strict=True):
                    if rest:
                        found.setdefault(name.lower(), {})[path, row] = rest
                    if rest and (old[name].children or len(found[name.lower()]) > MAX_INT96_ROWS):
                        message = (
                            f"'{name}' in {path} has digits below a microsecond, which no timestamp holds"
                        )
                        raise RunError(message, self.where, f"Write it as text, or {_TRUNCATE}.")

        def lookup(rows: Mapping[tuple[str, int], int]) -> str:
            pairs = ", ".join(f"{literal(f'{row} {path}')}, {rest}" for (path, row), rest in rows.items())
            rest = f"try_element_at(map({pairs}), concat({_ROW}, ' ', {hidden.FILE}))"
            return f"coalesce(IF({_ROW} IN ({literals(row for _, row in rows)}), {rest}, 0), 0)"

        return {name: lookup(rows) for name, rows in found.items()}

    def _may_have_int96(self, files: Sequence[File]) -> bool:
        """Spark can tell from the footers alone, by refusing them, where we would have to read the files."""
        refusing = {"spark.sql.parquet.int96AsTimestamp": "false"}
        with side_session(self.listing.spark, refusing) as spark, suppress(*SPARK_ERRORS):
            if spark:
                listing = replace(self.listing, spark=spark)
                return not listing.load(
                    listing.reader("parquet").option("mergeSchema", "true"), files
                ).columns
        return True

    def _int96_rows(self, files: Sequence[File], kinds: Columns, metadata: str) -> Sequence[tuple[Any, ...]]:
        """The file, the position and each column's last three digits, of the rows that have any.

        Only Spark's row-based reader gives the bytes of an INT96, and only a session's setting selects it.
        """

        def rest(value: str) -> str:
            return f"{parquet.little_endian(value, 1, 8)} % 1000"

        marks = {"int96": lambda value: f"IF({rest(value)} > 0, '\\ufdd0', '')"}
        rests = [
            f"CAST(contains(to_json({parquet.mapped(identifier(name), kind, marks)}), '\\ufdd0') AS INT)"
            if kind.children
            else rest(identifier(name))
            for name, kind in kinds.items()
        ]
        schema = _schema({name: parquet.stored_as(kind, parquet.BINARY) for name, kind in kinds.items()})
        with side_session(self.listing.spark, {"spark.sql.parquet.enableVectorizedReader": "false"}) as spark:
            if spark:
                listing = replace(self.listing, spark=spark)
                rows = listing.load(listing.reader("parquet").schema(schema), files)
                rows = rows.where(any_of(f"{rest} > 0" for rest in rests))
                rows = rows.selectExpr(path_column(files, metadata), f"{metadata}.row_index", *rests)
                return rows.limit(MAX_INT96_ROWS * len(kinds) + 1).collect()
        for file in files:
            problem = f"this platform cannot see digits below a microsecond in {', '.join(kinds)} (INT96)"
            self.notes.warn(file, problem, f"Any are cut. To confirm it, {_TRUNCATE}.")
        return []

    def _united(self, parts: Sequence[_Part]) -> DataFrame:
        own = [(frame, files, columns_of(frame)) for frame, files in parts]
        common: Columns = {}
        for name in (name for frame, _ in parts for name in data_columns(frame)):
            if not find(name, common):
                having = [(f, files, kinds[n]) for f, files, kinds in own if (n := find(name, kinds))]
                common[name] = self._common_type(name, having)
        frames, utc = [], is_utc(self.listing.spark)
        for frame, _, kinds in own:
            values = dict.fromkeys(common, "NULL") | {
                find(n, common) or n: v for n, v in unchanged(frame).items()
            }
            for name, kind in common.items():
                was = kinds.get(find(name, kinds) or "", _VOID)
                fits = kind == STRING or holding_both(was, kind)
                values[name] = cast(values[name], was if fits else _VOID, kind, utc=utc).value
            frames.append(with_data(frame, values))
        return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)

    def _common_type(
        self, name: str, having: Sequence[tuple[DataFrame, Sequence[File], DataType]]
    ) -> DataType:
        """The type that holds all others; else text, if the model will cast it or nothing uses it."""
        wanted = self.expected.get(find(name, self.expected) or "")
        if common := _widest((kind for _, _, kind in having), exact_text=wanted == STRING):
            return common
        filled = [part for part in having if not part[0].where(f"{identifier(name)} IS NOT NULL").isEmpty()]
        kinds = {kind: files for _, files, kind in filled or having[:1]}
        if common := _widest(kinds, exact_text=wanted == STRING):
            return common
        if self.usage.is_unused(name) or (wanted and parquet.BINARY not in kinds):
            return STRING
        found = "; ".join(f"{kind} in {_paths(files)}" for kind, files in kinds.items())
        hint = "Give the field a type in the model, or load each kind of file by itself, with pattern."
        raise RunError(f"the files disagree on the type of column '{name}': {found}", self.where, hint)


def _widest(given: Iterable[DataType], *, exact_text: bool) -> DataType | None:
    """With `exact_text`, none that would spell another's values differently, as a double does an int's."""
    kinds = [kind for kind in dict.fromkeys(given) if kind != _VOID] or [_VOID]
    if len(kinds) > 1 and (STRING in kinds or exact_text):
        return None
    common: DataType | None = kinds[0]
    for kind in kinds:
        common = common and (holding_both(kind, common) or holding_both(common, kind))
    return common


def _metadata(names: Iterable[str]) -> str:
    """Spark's name for its column of file metadata, beside these."""
    taken = set(map(str.lower, names))
    return next(name for n in range(1, len(taken) + 2) if (name := "_" * n + "metadata") not in taken)


def _schema(columns: Columns) -> str:
    return ", ".join(f"{identifier(name)} {kind.sql}" for name, kind in columns.items())


def _paths(files: Sequence[File]) -> str:
    return list_paths([file.path for file in files])
