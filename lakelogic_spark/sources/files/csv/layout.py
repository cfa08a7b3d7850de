"""Work out a CSV file's delimiter, quoting and header from the text at its start, and from nothing else.

`csv.Sniffer` raises on one column and on a title. `csv.reader` forgives a misplaced quote, so it would
not part the rows as `parsing` does, which quarantines such a line.
"""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import cache

from lakelogic_spark.spec.read_options import ReadOptions

DELIMITERS = (",", ";", "\t", "|")
MAX_TITLE_ROWS = 50
_SAMPLE_ROWS = 150
_VALUE = re.compile(r"[-+$€£]?[\d.,:/ T-]*\d[%Z]?")


class AmbiguousLayout(Exception):
    """The file cannot be read without a guess. The arguments are the problem and a hint."""


@dataclass(frozen=True)
class CsvDialect:
    """How fields are parted. `quote` is empty if nothing is quoted, and `escape` if quotes are doubled."""

    delimiter: str = ","
    quote: str = '"'
    escape: str = ""
    comment: str = ""


@dataclass(frozen=True)
class Layout:
    """How to read a file: `names` has an entry per field, None for one that is unnamed and empty.

    `skipped` counts the lines before the first row, the header among them.
    """

    dialect: CsvDialect
    names: tuple[str | None, ...]
    skipped: int
    header: tuple[str, ...] = ()
    trim_left: bool = False


@dataclass(frozen=True)
class Sniffed:
    """A file's layout, the text of the lines before its rows, and warnings with their hints."""

    layout: Layout
    preamble: tuple[str, ...]
    titles: int
    notes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class _Row:
    """`cells` is None if the quotes are wrong. `start` and `end` are line numbers, as in a slice."""

    cells: tuple[str, ...] | None
    start: int
    end: int

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells or () if cell.strip()]


def split_lines(text: str, *, complete: bool) -> list[str]:
    """The lines, without a last one that may have been cut short."""
    lines = re.split(r"\r\n|\r|\n", text)
    return lines if complete and lines[-1] else lines[:-1]


def sniff(
    lines: Sequence[str], options: ReadOptions, expected: Sequence[str] = (), required: Set[str] = frozenset()
) -> Sniffed | None:
    """None if the lines hold neither header nor row. A header must have one of the `required` names.

    Those are given where values are masked, so then no message quotes the file.
    """
    start, delimiter = options.skip_rows or 0, options.delimiter
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0], re.IGNORECASE)):
        start, delimiter = max(start, 1), delimiter or declared[1]
    wanted = {name.lower() for name in expected}
    readings = []
    for candidate in [delimiter] if delimiter else DELIMITERS:
        if candidate == (delimiter or ",") or any(
            candidate in line for line in lines[: start + _SAMPLE_ROWS]
        ):
            dialect, rows = _quoting(lines, start, candidate, options)
            if rows:
                titled = options.has_header and options.skip_rows is None
                first = _header_position(rows, wanted) if titled else 0
                readings.append((_score(rows, first, wanted), dialect, rows, first))
            elif candidate == ",":
                return None
    if not readings:
        return None
    readings.sort(key=lambda reading: reading[0], reverse=True)
    score, dialect, rows, first = readings[0]
    notes, cells = [], {cell.strip().strip("\ufeff").lower() for cell in rows[first].cells or ()}
    if required and options.has_header and cells and not cells & required:
        raise AmbiguousLayout(
            "its header has no name that the contract uses, so it may be a row with values to be masked",
            "If it has no header, set the option has_header: false. Else check delimiter and skip_rows.",
        )
    if len(readings) > 1 and score[1] and readings[1][0][:-1] == score[:-1]:
        both = f"its fields could be separated by {dialect.delimiter!r} or by {readings[1][1].delimiter!r}"
        if readings[1][0] == score:
            raise AmbiguousLayout(both, "Set the option delimiter.")
        notes.append((f"{both}; the first was taken", "Set the option delimiter."))
    if first:
        title = "***" if required else lines[rows[0].start][:60]
        if not (delimiter or score[0]) and _may_be_one_column(rows, first, dialect, lines):
            other = "|" if dialect.delimiter == "\t" else "\\t"
            raise AmbiguousLayout(
                f"it starts with a title, or has one column whose values hold {dialect.delimiter!r}",
                f'Set the option skip_rows: {rows[first].start}, or for one column delimiter: "{other}".',
            )
        problem = f"{first} row{'s' * (first > 1)} above the header skipped as a title, from {title!r}"
        notes.append((problem, f"To confirm it, set the option skip_rows: {rows[first].start}."))
    if options.has_header:
        layout = _with_header(dialect, rows[first], rows[first + 1 :], lines)
        if not score[0] and (wanted or not _is_header(rows[first])):
            problem = f"its header, {lines[rows[first].start][:80]!r}, " + (
                "names none of the expected columns" if wanted else "looks like a row of data"
            )
            notes.append((problem, "Check the options has_header, delimiter and skip_rows."))
    else:
        width = _usual_width(rows, len(expected))
        layout = Layout(dialect, (*expected[:width], *(f"_c{n}" for n in range(len(expected), width))), start)
        if expected and width != len(expected):
            problem = f"it has no header and {width} fields, for {len(expected)} expected columns"
            notes.append((problem, "Fields are named in the order of the model; check that order."))
    return Sniffed(layout, tuple(lines[: layout.skipped]), first, tuple(notes))


@cache
def _field(dialect: CsvDialect) -> re.Pattern[str]:
    """One field and what ends it. Groups: the text inside quotes, the text without, and the delimiter."""
    delimiter, quote, escape = map(re.escape, (dialect.delimiter, dialect.quote, dialect.escape))
    pad = "" if " " in dialect.delimiter else " *"
    pair = quote * 2 + (f"|{escape}." if escape else "")
    plain = f"[^{quote}{escape}]*"
    quoted = f"{pad}{quote}({plain}(?:(?:{pair}){plain})*){quote}{pad}" if quote else "(?!)()"
    bare = (f"(?!{pad}{quote})" if quote else "") + r"([^\n]*?)"
    return re.compile(rf"(?:{quoted}|{bare})(?:({delimiter})|\n)", re.DOTALL)


def _rows(lines: Sequence[str], start: int, dialect: CsvDialect) -> list[_Row]:
    """The first rows that hold something."""
    text, field = "\n".join(lines[start:]) + "\n", _field(dialect)
    rows: list[_Row] = []
    position, number = 0, start
    while number < len(lines) and len(rows) < _SAMPLE_ROWS:
        cells, end, whole = [], position, False
        is_comment = bool(dialect.comment) and lines[number].startswith(dialect.comment)
        while not is_comment and not whole and (match := field.match(text, end)):
            cells.append(match[2] if match[1] is None else match[1].replace(dialect.quote * 2, dialect.quote))
            end, whole = match.end(), match[3] is None
        if not whole:
            end = position + len(lines[number]) + 1
        row = _Row(tuple(cells) if whole else None, number, number + text.count("\n", position, end))
        if row.filled or not (whole or is_comment):
            rows.append(row)
        position, number = end, row.end
    return rows


def _quoting(
    lines: Sequence[str], start: int, delimiter: str, options: ReadOptions
) -> tuple[CsvDialect, list[_Row]]:
    quote = '"' if options.quote_char is None else options.quote_char
    escape = options.escape_char if quote and options.escape_char not in (None, quote) else ""
    dialect = CsvDialect(delimiter, quote, escape or "", options.comment_prefix or "")
    rows = _rows(lines, start, dialect)
    top = rows[0].filled if rows and '"' not in lines[rows[0].start] else []
    if options.quote_char is None and top and all(re.fullmatch("'.*'", cell) for cell in top):
        dialect = replace(dialect, quote="'")
        rows = _rows(lines, start, dialect)
    broken = [row for row in rows if row.cells is None]
    if options.escape_char is None and any("\\" + dialect.quote in lines[row.start] for row in broken):
        escaping = replace(dialect, escape="\\")
        other = _rows(lines, start, escaping)
        # The last row may be broken only because the sample ends inside it.
        if all(row.cells is not None for row in other[:-1]) and sum(r.cells is None for r in other) < len(
            broken
        ):
            return escaping, other
    return dialect, rows


def _usual_width(rows: Sequence[_Row], preferred: int = 0) -> int:
    counts = Counter(len(row.cells) for row in rows if row.cells)
    return max(counts, key=lambda width: (counts[width], width == preferred), default=max(preferred, 1))


def _matches(row: _Row, wanted: set[str]) -> int:
    return len({cell.lower() for cell in row.filled} & wanted)


def _is_header(row: _Row) -> bool:
    """Whether the cells could be names. Years can be, as in a table with a column per year."""
    values = [
        cell for cell in row.filled if _VALUE.fullmatch(cell) and not re.fullmatch(r"(19|20)\d\d", cell)
    ]
    return bool(row.filled) and not values


def _header_position(rows: Sequence[_Row], wanted: set[str]) -> int:
    """How many rows are titles. When in doubt none are, since a row taken for a title is not loaded."""
    top = rows[: MAX_TITLE_ROWS + 1]
    best = max(range(len(top)), key=lambda position: _matches(top[position], wanted))
    matches, size = _matches(top[best], wanted), len(top[best].filled)
    are_names = matches > 1 and 2 * matches >= size and not _matches(top[0], wanted)
    are_shorter = all(len(row.filled) < min(size, 3) for row in top[:best])
    stands_apart = best == size == 1 and top[1].start > top[0].end
    if matches and (are_names or are_shorter or stands_apart):
        return best
    for position, row in enumerate(top):
        usual = _usual_width(rows[position + 1 :], len(row.cells or ()))
        above = top[:position]
        after_gap = position > 0 and row.start > top[position - 1].end
        fits = len(row.cells or ()) == usual and len(row.filled) > 1 and 2 * len(row.filled) > usual
        below = rows[position + 1] if position + 1 < len(rows) else row
        if below.start > row.end and len(below.filled) > len(row.filled):
            continue
        if fits and all(len(title.filled) < len(row.filled) for title in above):
            are_titles = all(len(title.filled) <= 1 or (after_gap and usual > 2) for title in above)
            return position if are_titles and below is not row and _is_header(row) else 0
        if fits:
            break
    return 0


def _may_be_one_column(rows: Sequence[_Row], first: int, dialect: CsvDialect, lines: Sequence[str]) -> bool:
    """Whether the titles and the header look just as much like a column's name and its first values."""
    titles, header, body = rows[:first], rows[first], [row.cells for row in rows[first + 1 :] if row.cells]
    if any(
        len(row.cells or ()) != 1 or row.end != below.start
        for row, below in zip(titles, rows[1:], strict=False)
    ):
        return False
    for name, *cells in zip(header.cells or (), *body, strict=False):
        values = [cell.strip() for cell in cells if cell.strip()]
        has_values = any(_VALUE.fullmatch(value) or "@" in value for value in values) and "@" not in name
        if has_values or (name.islower() and values and not any(value.islower() for value in values)):
            return False
    name = titles[0].filled[0]
    is_name = re.fullmatch(r"[a-z]\w*|(?i:(\w+[ _]?)?(names?|address|tags))", name)
    return bool(is_name) or all(_is_spaced(lines[row.start], dialect) for row in rows[first:])


def _score(rows: Sequence[_Row], first: int, wanted: set[str]) -> tuple[int, bool, bool, bool, float, int]:
    """Expected names found; several fields; most rows fit; no title needed; the share that fit; the width."""
    width = len(rows[first].cells or ())
    body = rows[first:]
    fitting = sum(row.cells is not None and len(row.cells) == width for row in body) / len(body)
    several = width > 1 and (fitting >= 0.5 or not first)
    return _matches(rows[first], wanted), several, several and fitting > 0.6, not first, fitting, width


def _with_header(dialect: CsvDialect, header: _Row, body: Sequence[_Row], lines: Sequence[str]) -> Layout:
    if header.cells is None:
        message = f"the header on line {header.start + 1} has an unclosed or misplaced quote"
        raise AmbiguousLayout(message, "Correct it, or set the option quote_char or skip_rows.")
    written = [cell.strip().strip("\ufeff") for cell in header.cells]
    counts = Counter(name.lower() for name in written if name)
    if repeated := [name for name in written if name and counts[name.lower()] > 1]:
        raise AmbiguousLayout(
            f"the header on line {header.start + 1} names '{repeated[0]}' more than once",
            f"Rename one; or set the options has_header: false and skip_rows: {header.end}.",
        )
    rows = [row.cells for row in body if row.cells]
    # A delimiter may end the header only, or every row but not the header.
    usual, named = _usual_width(body, len(written)), max(n for n, name in enumerate(written, 1) if name)
    ends_in_delimiter = all(len(cells) == usual and not "".join(cells[named:]).strip() for cells in rows)
    if named <= usual < len(written) or (usual == len(written) + 1 and ends_in_delimiter):
        written = [*written, ""][:usual]
    fitting = [cells for cells in rows if len(cells) == len(written)]
    names = tuple(
        name or (f"_c{position}" if any(cells[position].strip() for cells in fitting) else None)
        for position, name in enumerate(written)
    )
    texts = ["\n".join(lines[row.start : row.end]) for row in (header, *body) if row.cells]
    trim_left = named > 1 and all(_is_spaced(text, dialect) for text in texts)
    return Layout(dialect, names, header.end, tuple(lines[header.start : header.end]), trim_left)


def _is_spaced(text: str, dialect: CsvDialect) -> bool:
    """Whether a space follows each delimiter, as in `a, b`."""
    outside_quotes = "x".join(text.split(dialect.quote)[::2]) if dialect.quote else text
    return not re.search(f"{re.escape(dialect.delimiter)}(?! |$)", outside_quotes)


def is_whole(line: str, dialect: CsvDialect) -> bool:
    """Whether every quote in this one line is closed, and in its place."""
    if not dialect.quote or dialect.quote not in line:
        return True
    return all(row.cells is not None for row in _rows([line], 0, dialect))
