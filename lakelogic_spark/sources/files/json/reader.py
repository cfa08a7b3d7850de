"""JSON Lines and JSON documents: a sample gives the shape, and every record is then held against it."""

from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts import json_sql
from lakelogic_spark.compiler.casts.json_shape import (
    MAX_KEYS,
    MAX_STRING,
    Shape,
    TooManyKeys,
    is_document,
    records_in,
)
from lakelogic_spark.errors import FilePosition, RunError
from lakelogic_spark.sources.files import encodings
from lakelogic_spark.sources.files.csv.layout import split_lines
from lakelogic_spark.sources.files.encodings import Encoding
from lakelogic_spark.sources.files.notes import ReadNotes
from lakelogic_spark.sources.files.sampling import Head, Sampler, compression, path_column, read_lines
from lakelogic_spark.spark.files import File
from lakelogic_spark.spark.session import setting
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import DataType

MAX_DOCUMENT_BYTES = 32 * 1024 * 1024
MAX_RAW = 1_000_000
_EXAMPLES = 500
_MAX_ROUNDS = 20
_FEW_FILES = 20


def learn(shape: Shape, records: DataFrame, what: str, where: FilePosition | None) -> bool:
    """Widen `shape` until it covers each valid record in the column `text`. True if all of them are valid."""
    for _ in range(_MAX_ROUNDS):
        before = _grammar(shape, what, where)
        strange = records.where(f"NOT text RLIKE {literal(before)}")
        outlined = strange.groupBy(F.expr(json_sql.outline("text")).alias("outline"))
        examples = outlined.agg(F.expr("CAST(first(text) AS BINARY)")).limit(_EXAMPLES).collect()
        for _, example in examples:
            shape.learn(bytes(example).decode(errors="replace"))
        if _grammar(shape, what, where) == before:
            return not examples
    raise _too_varied(what, where)


def _grammar(shape: Shape, what: str, where: FilePosition | None) -> str:
    try:
        return shape.grammar()
    except TooManyKeys:
        raise _too_varied(what, where) from None


def _too_varied(what: str, where: FilePosition | None) -> RunError:
    message = f"the JSON in {what} has too many different keys (at most {MAX_KEYS:,} are read)"
    hint = "Keys become columns. Write data that is used as a key, such as an id, as a value."
    return RunError(message, where, hint)


class JsonReader:
    def __init__(
        self,
        sampler: Sampler,
        expected: Mapping[str, DataType],
        stored: Mapping[str, DataType],
        notes: ReadNotes,
    ) -> None:
        self.sampler, self.expected, self.notes = sampler, expected, notes
        self.listing, self.files, self.stored = sampler.listing, sampler.files, stored
        self.version = sampler.listing.spark.version
        self.shape = Shape(fields={})

    def frames(self) -> list[DataFrame]:
        kinds: dict[tuple[Encoding, bool], list[File]] = {}
        clean = len(self.sampler.files) <= _FEW_FILES
        for position, head in enumerate(self.sampler.heads(self.sampler.files)):
            text, encoding = self.sampler.text(head)
            if head.complete and text.strip() in ("", "[]"):
                continue
            document = self._is_document(head, text)
            kinds.setdefault((encoding, document), []).append(head.file)
            if position < _FEW_FILES:
                clean &= self._sample(head, text, document)
        if not kinds:
            return []
        parts = []
        for (encoding, document), files in kinds.items():
            self.notes.detect(layout="document" if document else "lines")
            self.notes.encoding(files, encoding)
            parts.append(self._documents(files, encoding) if document else self._lines(files, encoding))
        records = reduce(lambda left, right: left.union(right), parts)
        location = self.listing.location
        if not clean:
            usable = records.selectExpr("IF(cause IS NULL, text, '') AS text")
            clean = learn(self.shape, usable, str(location), location.where)
        grammar = _grammar(self.shape, str(location), location.where)
        record = json_sql.RecordColumns(self.shape, self.expected, self.stored)
        if (
            clean
            and all(e.name == "utf-8" and not document for e, document in kinds)
            and self._is_exact(record)
        ):
            return [self._by_spark(record, [file for files in kinds.values() for file in files])]
        return [self._parsed(records, record, None if clean else grammar)]

    def _is_document(self, head: Head, text: str) -> bool:
        stated = self.listing.options.multiline
        document = is_document(text)
        # multiline: true is often set on JSON Lines, and false on an array that fills one line.
        if stated is False and not text.lstrip().startswith("["):
            document = False
        elif stated and not document:
            document = not Shape().learn(text.lstrip().partition("\n")[0])
        limit = MAX_DOCUMENT_BYTES // (10 if compression(head.file) else 1)
        if document and not stated and head.file.size > limit:
            raise RunError(
                f"{head.file.path} is one JSON document of more than {limit >> 20} MB",
                self.listing.location.where,
                "Save it as JSON Lines, of any size (jq -c '.[]'); or set the option multiline: true "
                "and give Spark 30 times its size in memory, as a document is parsed whole.",
            )
        return document

    def _sample(self, head: Head, text: str, document: bool) -> bool:
        """Learn from the head. True if that was the whole file, and all of it valid JSON Lines."""
        records = records_in(text) if document else split_lines(text, complete=head.complete)
        valid = [
            "\ufffd" not in record and self.shape.learn(record) for record in records if record.strip(" \t")
        ]
        return head.complete and not document and all(valid)

    def _decoded(self, raw: DataFrame, files: Sequence[File], encoding: Encoding) -> DataFrame:
        readable = encodings.readable("value", encoding, self.version)
        if not encoding.certain and encoding.name != "utf-8":
            readable = f"{readable} AND NOT ({encodings.contradicted('value', encoding, self.version)})"
        return raw.selectExpr(
            f"{encodings.decoded('value', encoding, self.version)} AS text",
            f"IF({readable}, NULL, {literal(encodings.bad_bytes(encoding))}) AS cause",
            path_column(files),
        )

    def _lines(self, files: Sequence[File], encoding: Encoding) -> DataFrame:
        lines = self._decoded(read_lines(self.listing, files, encoding), files, encoding)
        if any(file.size > MAX_STRING or compression(file) for file in files):
            too_long = json_sql.too_long(json_sql.shortened("text"))
            cause = f"coalesce(cause, IF(octet_length(text) > {MAX_STRING}, {too_long}, NULL)) AS cause"
            lines = lines.selectExpr("text", cause, hidden.FILE)
        return lines.where(f"NOT {json_sql.is_blank('text')}")

    def _documents(self, files: Sequence[File], encoding: Encoding) -> DataFrame:
        whole = self.listing.load(self.listing.reader("text").option("wholetext", "true"), files)
        broken = literal(
            "the file is not valid JSON, or is cut short: correct it, "
            "or set the option multiline: false if it has one object on each line"
        )
        unmarked = "IF(startswith(text, '\\ufeff'), substr(text, 2), text)"
        opened = self._decoded(whole, files, encoding).selectExpr(
            f"substr(text, 1, {MAX_RAW}) AS start",
            "cause",
            hidden.FILE,
            f"stack(1, IF(cause IS NULL, {json_sql.elements(unmarked)}, NULL)) AS parts",
        )
        whole_parts = "try_element_at(parts, -1) = array('end') AND NOT exists(parts, part -> part IS NULL)"
        # Settled before the explosion: whatever is used after it is copied into each record's row.
        cause = f"IF({whole_parts}, NULL, coalesce(cause, {broken}))"
        texts = f"IF({whole_parts}, flatten(slice(parts, 1, size(parts) - 1)), array(start))"
        checked = opened.selectExpr(hidden.FILE, f"stack(1, {cause}, {texts}) AS (cause, texts)")
        elements = checked.selectExpr("cause", hidden.FILE, "explode(texts) AS element")
        text, cause = json_sql.element_text("element"), f"coalesce(cause, {json_sql.too_long('element')})"
        return elements.selectExpr(f"stack(1, {text}, {cause}) AS (text, cause)", hidden.FILE)

    def _is_exact(self, record: json_sql.RecordColumns) -> bool:
        """Whether Spark's own reader gives these columns exactly. From Spark 4 it keeps a number's text."""
        keeps_text = not self.version.startswith("3.") and (
            setting(self.listing.spark, "spark.sql.json.enableExactStringParsing") != "false"
        )
        plain_names = len(record.keys) == len(record.types) > 0 and not any(
            key.lower() in ("", "_metadata", "_corrupt_record") for key in record.types
        )
        plain_names &= "${" not in record.type.sql
        return plain_names and not record.has_nested_text and (keeps_text or not record.has_fraction_text)

    def _by_spark(self, record: json_sql.RecordColumns, files: Sequence[File]) -> DataFrame:
        schema = ", ".join(f"{identifier(key)} {kind.sql}" for key, kind in record.types.items())
        reader = self.listing.reader("json").schema(schema)
        frame = self.listing.load(reader.options(mode="FAILFAST", allowUnquotedControlChars="true"), files)
        nothing = [f"CAST(NULL AS STRING) AS {name}" for name in (hidden.RAW, hidden.CAUSE)]
        return frame.selectExpr("*", path_column(files), *nothing)

    def _parsed(self, records: DataFrame, record: json_sql.RecordColumns, grammar: str | None) -> DataFrame:
        valid = f"NOT {record.repeats_a_key('text')}"
        if grammar:
            valid = f"text RLIKE {literal(grammar)} AND {valid}"
        cause = f"coalesce(cause, IF({valid}, NULL, {json_sql.cause('text')}))"
        checked = records.selectExpr("text", hidden.FILE, f"stack(1, {cause}) AS {hidden.CAUSE}")
        raw = f"IF({hidden.CAUSE} IS NULL, NULL, {encodings.repaired('text')}) AS {hidden.RAW}"
        kept = [hidden.FILE, raw, hidden.CAUSE]
        if not record.types:
            return checked.selectExpr(*kept)
        expanded, columns = record.expanded(f"IF({hidden.CAUSE} IS NULL, text, NULL)")
        selected = [f"{value} AS {identifier(name)}" for name, value in columns.items()]
        return checked.selectExpr(*kept, expanded).selectExpr(
            *selected, hidden.FILE, hidden.RAW, hidden.CAUSE
        )
