"""The first bytes of text files, for detection, and their lines, for reading."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame

from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.files.encodings import Encoding, detect_encoding
from lakelogic_spark.sources.files.listing import MODIFIED, SIZE, STATUS, Listing
from lakelogic_spark.spark.background import background
from lakelogic_spark.spark.files import COMPRESSIONS, File
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import literal

HEAD_BYTES = 64 * 1024
SMALL_BYTES = 32 * 1024 * 1024
"""Files up to this size are sampled together, each read whole by an executor; larger ones get a job each."""

BATCH = 1000
_LONG_HEAD_BYTES = 1024 * 1024
_UNCOMPRESSED = (".csv", ".tsv", ".psv", ".tab", ".txt", ".json", ".jsonl", ".ndjson")
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "Parquet",
    b"%PDF-": "a PDF document",
    b"Obj\x01": "Avro",
    b"\x1f\x8b": "compressed with gzip, and its name does not end in .gz",
}


@dataclass(frozen=True)
class Head:
    """The start of a file, decompressed; `complete` if it is all of the file."""

    file: File
    data: bytes
    complete: bool


class Sampler:
    """Lists the files and fetches their heads: in a single Spark job, where they are few and small."""

    def __init__(self, listing: Listing, files: Sequence[File] | None) -> None:
        self.listing = listing
        self._starts: dict[str, bytes] = {}
        if files is not None:
            self.files = list(files)
        elif 0 < len(listing.paths) == len(listing.all_paths) <= BATCH:
            self.files = listing.chosen(self._fetch(listing.frame, self._as_text()))
        else:
            self.files = listing.files()

    def _as_text(self) -> DataFrame | None:
        """The text source sends a request less for each file. But it would decompress one whole."""
        listing, paths = self.listing, self.listing.paths
        if not listing.saves_requests or not all(path.lower().endswith(_UNCOMPRESSED) for path in paths):
            return None
        reader = listing.reader("text").option("wholetext", "true")
        small = listing.load(reader, (File(path, 0, 0) for path in paths)).where(f"{SIZE} <= {SMALL_BYTES}")
        return small.selectExpr(path_of(paths), SIZE, MODIFIED, _start("CAST(value AS BINARY)"))

    def _fetch(self, binary: DataFrame, small: DataFrame | None = None) -> list[File]:
        if small is None:
            small = binary.where(f"{SIZE} <= {SMALL_BYTES}").selectExpr(*STATUS, _start("content"))
        large = binary.where(f"{SIZE} > {SMALL_BYTES}").selectExpr(*STATUS, "CAST(NULL AS BINARY)")
        rows = small.union(large).collect()
        self._starts = {row[0]: bytes(row[3]) for row in rows if row[3] is not None}
        return [File(*row[:3]) for row in rows]

    def heads(self, files: Sequence[File]) -> Iterator[Head]:
        skip = self.listing.options.skip_rows or 0
        for start in range(0, len(files), BATCH):
            batch = files[start : start + BATCH]
            small = [f for f in batch if f.size <= SMALL_BYTES and compression(f) in ("", "gz")]
            if any(file.path not in self._starts for file in small):
                self._fetch(self.listing.load(self.listing.reader("binaryFile"), small))
            heads = {file: self._from_start(file) for file in small if file.path in self._starts}
            large = [file for file in batch if file not in heads]
            with background(self.listing.spark) as threads:
                started = {file: threads.start(partial(self.long_head, file)) for file in large}
                heads |= {file: head.result() for file, head in started.items()}
            for file in batch:
                # A head with few lines may have stopped inside a very long header, or before it.
                head = heads[file]
                too_short = not head.complete and file in small and len(head.data.splitlines()) < 3 + skip
                yield self.long_head(file) if too_short else head

    def _from_start(self, file: File) -> Head:
        data = self._starts[file.path]
        if not compression(file):
            return Head(file, data, len(data) == file.size)
        inflater = zlib.decompressobj(wbits=31)
        try:
            text = inflater.decompress(data, HEAD_BYTES)
        except zlib.error:
            message = f"{file.path} is not valid gzip"
            raise RunError(message, self.listing.location.where, "Check its name and its content.") from None
        return Head(file, text, inflater.eof and not inflater.unused_data and len(data) == file.size)

    def long_head(self, file: File) -> Head:
        """Read through Spark's text source, which decompresses and stops early."""
        # JSON may be one endless line, so it is cut at commas.
        data = self._pieces(file, "," if self.listing.format == "json" else None)
        if self.listing.format != "json" and b"\0" in data[:200]:
            data = self._pieces(file, "\n")
        return Head(file, data, False)

    def _pieces(self, file: File, separator: str | None) -> bytes:
        reader = self.listing.reader("text")
        frame = self.listing.load(reader.option("lineSep", separator) if separator else reader, [file])
        first = frame.where("_metadata.file_block_start = 0")
        cut = f"substr(CAST(value AS BINARY), 1, {_LONG_HEAD_BYTES})"
        count = 1000 if separator == "," else 300 + (self.listing.options.skip_rows or 0)
        pieces = [bytes(row[0]) for row in first.selectExpr(cut).limit(count).collect()]
        end = (separator or "\n").encode()
        return (end.join(pieces) + (b"" if separator else end))[:_LONG_HEAD_BYTES]

    def text(self, head: Head, encoding: Encoding | None = None) -> tuple[str, Encoding]:
        """The head as text, and its encoding. A file that is not text is refused."""
        stated = self.listing.options.encoding
        encoding = encoding or detect_encoding(head.data, stated, complete=head.complete)
        text = encoding.decode(head.data)
        kind = next((kind for mark, kind in _SIGNATURES.items() if head.data.startswith(mark)), None)
        if kind or text[:200].partition("\n")[0].count("\0") > 2:
            raise RunError(
                f"{head.file.path} is {kind or f'not {encoding} text'}",
                self.listing.location.where,
                f"It was to be read as {self.listing.format}. Check format, pattern and the option encoding.",
            )
        return text, encoding


def _start(content: str) -> str:
    return f"substr({content}, 1, {HEAD_BYTES})"


def compression(file: File) -> str:
    ending = file.path.rpartition(".")[2]
    return ending if ending in COMPRESSIONS else ""


def path_column(files: Sequence[File], metadata: str = "_metadata") -> str:
    """SQL for `hidden.FILE`: each row's path as `File.path` spells it."""
    if len(files) == 1:
        return f"{literal(files[0].path)} AS {hidden.FILE}"
    return f"{path_of([file.path for file in files], metadata)} AS {hidden.FILE}"


def path_of(paths: Sequence[str], metadata: str = "_metadata") -> str:
    path = f"{metadata}.file_path"
    # Spark may spell file:/a as file:///a. startswith spares most rows the slower replace.
    for scheme in sorted({match[0] for text in paths if (match := re.match(r"[\w+.-]+:/(?!/)", text))}):
        path = f"IF(startswith({path}, {literal(scheme + '//')}), replace({path}, ':///', ':/'), {path})"
    if not all(re.fullmatch(r"[\w/:.=@+,-]*", text, re.ASCII) for text in paths):
        path = f"url_decode(replace({path}, '+', '%2B'))"
    return path


def read_lines(
    listing: Listing, files: Sequence[File], encoding: Encoding, line_end: str = "\n"
) -> DataFrame:
    """The undecoded lines as `value`. `line_end` matters only to wide encodings; others end at CR or LF."""
    reader = listing.reader("text")
    if encoding.is_wide:
        reader = reader.option("lineSep", line_end.encode(encoding.name).decode("ascii"))
    return listing.load(reader, files)
