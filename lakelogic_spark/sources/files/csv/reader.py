"""CSV: a sample gives each file's layout, a quick pass checks it against all lines, and SQL parses them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.errors import RunError
from lakelogic_spark.sources.files import encodings
from lakelogic_spark.sources.files.csv import parsing as csv_sql
from lakelogic_spark.sources.files.csv.layout import (
    AmbiguousLayout,
    Layout,
    Sniffed,
    is_whole,
    sniff,
    split_lines,
)
from lakelogic_spark.sources.files.encodings import Encoding
from lakelogic_spark.sources.files.lacking import FileGroups
from lakelogic_spark.sources.files.notes import ReadNotes
from lakelogic_spark.sources.files.sampling import Head, Sampler, path_column, read_lines
from lakelogic_spark.spark.files import File
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import any_of, literals

MAX_LAYOUTS = 100
_FEW_BYTES = 16 * 1024 * 1024
"""Up to this much, files that were sampled whole are checked on the driver, and not fetched again for it."""


@dataclass(frozen=True)
class _Kind:
    """Files of one kind are read by one scan."""

    layout: Layout
    encoding: Encoding
    line_end: str


@dataclass(frozen=True)
class _Member:
    """`sequential`: the lines must be read in order, by one task. None until that is known."""

    file: File
    preamble: tuple[str, ...]
    has_quotes: bool
    sequential: bool | None


class CsvReader:
    def __init__(
        self,
        sampler: Sampler,
        expected: Sequence[str],
        notes: ReadNotes,
        header_names: frozenset[str] = frozenset(),
    ) -> None:
        self.header_names = header_names
        self.sampler, self.expected, self.notes = sampler, expected, notes
        self.listing = sampler.listing
        self.options = sampler.listing.options
        self.version = sampler.listing.spark.version
        self.files = sampler.files
        self._are_few = sum(file.size for file in self.files) <= _FEW_BYTES
        self._groups: list[tuple[list[File], list[str]]] = []

    def frames(self) -> list[DataFrame]:
        settled: dict[tuple[_Kind, bool], list[_Member]] = {}
        pending = list(self._kinds(self.sampler.files).items())
        while pending:
            kind, members = pending.pop(0)
            members, contradicted = self._check_lines(kind, members)
            pending += self._kinds(contradicted, kind.encoding.on_contradiction()).items()
            for member in members:
                settled.setdefault((kind, bool(member.sequential)), []).append(member)
        return [self._frame(kind, members, sequential) for (kind, sequential), members in settled.items()]

    def groups(self) -> FileGroups:
        return self._groups

    def _kinds(self, files: Sequence[File], encoding: Encoding | None = None) -> dict[_Kind, list[_Member]]:
        kinds: dict[_Kind, list[_Member]] = {}
        for head in self.sampler.heads(files):
            if found := self._inspect(head, encoding):
                kinds.setdefault(found[0], []).append(found[1])
            if len(kinds) > MAX_LAYOUTS:
                raise RunError(
                    f"the files in {self.listing.location} have more than {MAX_LAYOUTS} different headers",
                    self.listing.location.where,
                    "If they have no header, set has_header: false. Otherwise choose fewer with pattern.",
                )
        return kinds

    def _inspect(self, head: Head, encoding: Encoding | None) -> tuple[_Kind, _Member] | None:
        text, encoding = self.sampler.text(head, encoding)
        lines = split_lines(text, complete=head.complete)
        sniffed = self._sniff(head.file, lines)
        if sniffed is None and not head.complete:
            raise RunError(
                f"{head.file.path} has no row in its first {len(lines):,} lines ({len(head.data):,} bytes)",
                self.listing.location.where,
                "Check that it is CSV, and the options skip_rows and comment_prefix.",
            )
        if sniffed is None:
            return None
        layout, sequential = sniffed.layout, None
        if head.complete and self._are_few:
            body = lines[layout.skipped :]
            is_damaged = encoding.name == "utf-8" and "\ufffd" in text
            repeats = (
                is_damaged
                or encodings.is_contradicted(head.data, encoding)
                or set(body) & set(_non_blank_lines(sniffed.preamble))
            )
            sequential = None if repeats else not all(is_whole(line, layout.dialect) for line in body)
        line_end = "\r" if encoding.is_wide and "\r" in text and "\n" not in text else "\n"
        has_quotes = not head.complete and text.count(layout.dialect.quote) > len(lines) // 10
        return _Kind(layout, encoding, line_end), _Member(head.file, sniffed.preamble, has_quotes, sequential)

    def _sniff(self, file: File, lines: Sequence[str]) -> Sniffed | None:
        try:
            sniffed = sniff(lines, self.options, self.expected, self.header_names)
        except AmbiguousLayout as error:
            raise RunError(
                f"{file.path}: {error.args[0]}", self.listing.location.where, error.args[1]
            ) from None
        if sniffed:
            self.notes.detect(title_rows=sniffed.titles)
            for problem, hint in sniffed.notes:
                self.notes.warn(file, problem, hint)
        return sniffed

    def _lines(self, kind: _Kind, members: Sequence[_Member], *more: str) -> DataFrame:
        files = [member.file for member in members]
        return read_lines(self.listing, files, kind.encoding, kind.line_end).selectExpr(
            f"{encodings.decoded('value', kind.encoding, self.version)} AS text",
            f"{encodings.readable('value', kind.encoding, self.version)} AS readable",
            path_column(files),
            *more,
        )

    def _check_lines(self, kind: _Kind, members: list[_Member]) -> tuple[list[_Member], list[File]]:
        """Settle `sequential` from all lines. Also returns the files whose encoding turned out to be another.

        A split does not know its line numbers, so it drops the preamble by its text. That is right only if
        no other line has that text, and splitting is right only if no line ends inside quotes.
        """
        layout, preambles = kind.layout, {member.preamble for member in members}
        if len(preambles) == 1 and all(member.sequential is not None for member in members):
            return members, []
        header = _repeatable_header(layout)
        titles = _non_blank_lines(line for preamble in preambles for line in preamble if line not in header)
        promised = self.options.multiline is False
        if promised and kind.encoding.certain and not titles:
            return members, []
        tests = {
            "contradicts": "contradicts",
            "opens": "FALSE" if promised else csv_sql.Grammar(layout.dialect).opens("text"),
            "headers": _is_among(header),
            "titles": _is_among(titles),
        }
        contradicts = encodings.contradicted("value", kind.encoding, self.version)
        lines = self._lines(kind, members, f"{contradicts} AS contradicts").where(any_of(tests.values()))
        counts = (F.expr(f"count_if({test}) AS {name}") for name, test in tests.items())
        found = {row[0]: row for row in lines.groupBy(hidden.FILE).agg(*counts).collect()}
        settled, contradicted = [], []
        for member in members:
            row = found.get(member.file.path) or dict.fromkeys(tests, 0)
            if row["contradicts"]:
                contradicted.append(member.file)
                continue
            if row["headers"] > 1:
                self.notes.warn(member.file, "the header is repeated further down, and skipped there too")
            own_titles = len(_non_blank_lines(line for line in member.preamble if line not in header))
            lost_header = bool(header) and not row["headers"]
            sequential = bool(row["opens"]) or row["titles"] != own_titles or lost_header
            settled.append(replace(member, sequential=sequential))
        return settled, contradicted

    def _frame(self, kind: _Kind, members: Sequence[_Member], sequential: bool) -> DataFrame:
        layout, options, grammar = kind.layout, self.options, csv_sql.Grammar(kind.layout.dialect)
        self._report(kind, members, sequential)
        self._groups.append(([member.file for member in members], list(filter(None, layout.names))))
        if sequential:
            frame, dropped = self._records(kind, members), _repeatable_header(layout)
        else:
            frame = self._lines(kind, members, "FALSE AS doubtful")
            dropped = _non_blank_lines(
                line for preamble in {m.preamble for m in members} for line in preamble
            )
        keeps_empty = options.empty_value is not None
        is_empty = grammar.is_empty("text", quoted_too=len(layout.names) > 1 and not keeps_empty)
        no_rows = [is_empty, grammar.is_comment("text")]
        frame = frame.where(f"NOT {any_of([*no_rows, _is_among(dropped)])}")
        many_quotes = not keeps_empty and any(member.has_quotes for member in members)
        for step in csv_sql.field_steps(
            layout, kind.encoding, many_quotes=many_quotes, keeps_empty=keeps_empty
        ):
            frame = frame.selectExpr(*step)
        trim_left = options.trim_left if options.trim_left is not None else layout.trim_left
        return frame.selectExpr(
            *csv_sql.columns(
                layout.names, options.empty_value, trim_left=trim_left, trim_right=options.trim_right
            )
        )

    def _records(self, kind: _Kind, members: Sequence[_Member]) -> DataFrame:
        position = "struct(_metadata.file_block_start, monotonically_increasing_id()) AS position"
        frame = self._lines(kind, members, position)
        for step in csv_sql.line_steps(kind.layout, multiline=self.options.multiline):
            frame = frame.selectExpr(*step)
        body = frame.where(f"number > {kind.layout.skipped}").selectExpr("*", csv_sql.PART)
        grouped = body.groupBy(hidden.FILE, "first", "part").agg(F.expr(csv_sql.LINES))
        return grouped.selectExpr(*csv_sql.record_step(kind.layout, multiline=self.options.multiline))

    def _report(self, kind: _Kind, members: Sequence[_Member], sequential: bool) -> None:
        dialect = kind.layout.dialect
        self.notes.detect(
            delimiter=dialect.delimiter,
            quote_char=dialect.quote,
            escape_char=dialect.escape or dialect.quote,
            space_after_delimiter=kind.layout.trim_left,
            splittable=not sequential,
        )
        self.notes.encoding([member.file for member in members], kind.encoding)


def _non_blank_lines(lines: Iterable[str]) -> list[str]:
    """Blank lines are dropped wherever they are, so they need no matching."""
    return [line for line in lines if line.strip(" \t")]


def _repeatable_header(layout: Layout) -> list[str]:
    """The header's line, if a row could not be mistaken for it. Files joined end to end repeat it."""
    return list(layout.header) if len(layout.header) == 1 and sum(map(bool, layout.names)) > 1 else []


def _is_among(lines: Sequence[str]) -> str:
    return f"text IN ({literals(sorted(set(lines)))})" if lines else "FALSE"
