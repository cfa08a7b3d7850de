"""SQL that turns the lines of a CSV file into fields, and says what is wrong where it cannot.

A step is a list of select expressions over the step before it. `stack(1, ...)` computes its arguments once
for each row: without it, Spark would copy the parsing into every filter that a later query has.
"""

from collections.abc import Sequence

from lakelogic_spark.sources.files.csv.layout import CsvDialect, Layout
from lakelogic_spark.sources.files.encodings import Encoding, bad_bytes, repaired
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import interpreted
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, literal, literals

MAX_RECORD_LINES = 10_000

# Unicode sets these aside for use inside programs.
_NEXT, _BARE, _EMPTY = "\ufdd0", "\ufdd1", "\ufdd2"


def _exactly(text: str) -> str:
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


class Grammar:
    """A dialect as Java regular expressions. All loops are possessive, so no line is too long for them."""

    def __init__(self, dialect: CsvDialect) -> None:
        self.dialect = dialect
        self.delimiter, self.quote, self.escape = map(
            _exactly, (dialect.delimiter, dialect.quote, dialect.escape)
        )
        self.pad = "" if " " in dialect.delimiter else " *+"
        escaped = f"|{self.escape}.?+" if self.escape else ""
        self.inside = f"(?:[^{self.quote}{self.escape}]++|{self.quote * 2}{escaped})*+"
        other = f"[^{self.delimiter}]" if len(dialect.delimiter) == 1 else f"(?:(?!{self.delimiter}).)"
        self.bare = f"(?!{self.pad}{self.quote}){other}*+"
        self.field = f"(?:{self.pad}{self.quote}{self.inside}{self.quote}{self.pad}|{self.bare})"
        self.left_open = f"(?:{self.field}{self.delimiter})*+{self.pad}{self.quote}{self.inside}"

    def _matches(self, text: str, pattern: str) -> str:
        whole = rf"(?s)^(?:{pattern})\z"
        return f"{text} RLIKE {literal(whole)}"

    def has_quote(self, text: str) -> str:
        return f"contains({text}, {literal(self.dialect.quote)})" if self.quote else "FALSE"

    def is_whole(self, text: str) -> str:
        return self._matches(text, f"{self.field}(?:{self.delimiter}{self.field})*+")

    def opens(self, text: str) -> str:
        """True for a line that starts a row and ends inside quotes."""
        if not self.quote:
            return "FALSE"
        # Its last quote then opens a field or is escaped. The byte before it rules out most lines cheaply.
        dialect = self.dialect
        after = f"octet_length(substring_index({text}, {literal(dialect.quote)}, -1))"
        before = f"substr(CAST({text} AS BINARY), -2 - {after}, 1)"
        leads = [lead.encode()[-1:] for lead in (dialect.delimiter, dialect.quote, dialect.escape, " ", "")]
        likely = f"array_contains(array({literals(dict.fromkeys(leads))}), {before})"
        is_open = self._matches(text, self.left_open)
        return all_of([self.has_quote(text), likely, f"NOT {self.is_comment(text)}", is_open])

    def stays_open(self, text: str) -> str:
        """Whether a line that starts inside quotes ends inside them; NULL if it cannot start there."""
        if not self.quote:
            return "CAST(NULL AS BOOLEAN)"
        closed = f"{self.inside}{self.quote}{self.pad}"
        stays = self._matches(text, f"{self.inside}|{closed}{self.delimiter}{self.left_open}")
        closes = self._matches(text, f"{closed}(?:{self.delimiter}{self.field})*+")
        return f"CASE WHEN NOT {self.has_quote(text)} OR {stays} THEN TRUE WHEN {closes} THEN FALSE END"

    def is_comment(self, text: str) -> str:
        return f"startswith({text}, {literal(self.dialect.comment)})" if self.dialect.comment else "FALSE"

    def is_empty(self, text: str, *, quoted_too: bool) -> str:
        """True for a blank line, or a spreadsheet's empty row; with `quoted_too`, also for `"",""`."""
        starts, parts = [self.dialect.delimiter], [self.delimiter, r"[ \t]"]
        if self.quote and quoted_too:
            starts.append(self.dialect.quote * 2)
            parts.append(f"{self.quote * 2}(?!{self.quote})")
        likely = any_of([f"{text} < '!'", *(f"startswith({text}, {literal(start)})" for start in starts)])
        return all_of([likely, self._matches(text, f"(?:{'|'.join(parts)})*+")])

    def split(self, text: str) -> str:
        # Java splits without its regular expression engine at one character, escaped or not.
        delimiter = self.dialect.delimiter
        pattern = (
            self.delimiter if len(delimiter) > 1 else delimiter if delimiter.isalnum() else "\\" + delimiter
        )
        return f"split({text}, {literal(pattern)}, -1)"

    def unquoted(self, text: str, *, keeps_empty: bool) -> str:
        """The fields of a line with quotes; NULL if these are wrong. `keeps_empty` makes `""` a marker."""
        quoted = f"{self.pad}{self.quote}({self.inside}){self.quote}{self.pad}"
        empty, bare = f"{self.pad}{self.quote * 2}{self.pad}", self.bare
        if keeps_empty:
            quoted, bare = f"(?!{empty}{self.delimiter}){quoted}", f"{empty}|{bare}"
        each = literal(rf"(?s)\G(?:{quoted}|({bare})){self.delimiter}")
        ended = f"concat({text}, {literal(self.dialect.delimiter)})"
        parted = f"regexp_replace({ended}, {each}, {literal(f'{_NEXT}$1{_BARE}$2')})"
        if keeps_empty:
            parted = f"regexp_replace({parted}, {literal(_BARE + empty)}, '{_EMPTY}')"
        escaped = f"{self.escape}([{self.quote}{self.escape}])" if self.escape else "(?!)()"
        escapes = literal(f"{_BARE}([^{_NEXT}]*+)|{self.quote}({self.quote})|{escaped}")
        fields = f"split(substr(regexp_replace({parted}, {escapes}, '$1$2$3'), 2), '{_NEXT}', -1)"
        unmarked = f"NOT contains({text}, '{_NEXT}') AND NOT contains({text}, '{_BARE}')"
        return f"IF({self.is_whole(text)} AND {unmarked}, {fields}, NULL)"


def line_steps(layout: Layout, *, multiline: bool | None) -> list[list[str]]:
    """From text, readable, position and the file to each line's `number` and the `first` line of its record.

    Each line maps "inside quotes or not" before it to the same after it: it sets that state, flips it or
    keeps it. So the state is the last one set, flipped as often as lines have flipped it since.
    """
    grammar = Grammar(layout.dialect)
    order = f"PARTITION BY {hidden.FILE} ORDER BY position"
    so_far = f"OVER ({order} ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
    opens = "FALSE" if multiline is False else f"number > {layout.skipped} AND {grammar.opens('text')}"
    stays = f"IF(number > {layout.skipped}, {grammar.stays_open('text')}, NULL)"
    sets = "IF(opens = coalesce(stays, opens), CAST(opens AS INT) + flips, NULL)"
    was_inside = f"lag((coalesce(anchor, 0) + flips) % 2 = 1) OVER ({order})"
    return [
        ["*", f"row_number() OVER ({order}) AS number"],
        ["*", f"{opens} AS opens", f"{stays} AS stays"],
        ["*", f"sum(IF(opens AND NOT stays, 1, 0)) {so_far} AS flips"],
        ["*", f"last({sets}, TRUE) {so_far} AS anchor"],
        ["*", f"{was_inside} AND stays IS NOT NULL AS continues"],
        ["*", f"max(IF(continues, NULL, number)) {so_far} AS first"],
    ]


PART = f"(number - first) DIV {MAX_RECORD_LINES} AS part"
LINES = "sort_array(collect_list(struct(number, text, readable))) AS lines"


def record_step(layout: Layout, *, multiline: bool | None) -> list[str]:
    """From the `LINES` of each `PART` to one record; or, if its quotes do not close, to each line alone."""
    grammar, width = Grammar(layout.dialect), len(layout.names)
    joined = "array_join(lines.text, '\\n')"
    is_record = f"part = 0 AND size(lines) > 1 AND {grammar.is_whole(joined)}" if grammar.quote else "FALSE"
    # Two stray quotes make one valid record of the rows between them.
    like_rows = f"forall(lines, line -> line.text = '' OR size({grammar.split('line.text')}) = {width})"
    doubtful = "FALSE" if multiline or width == 1 else f"size(lines) + {width} > 4 AND {like_rows}"
    record = f"named_struct('text', {joined}, 'readable', array_min(lines.readable), 'doubtful', {doubtful})"
    alone = "named_struct('text', line.text, 'readable', line.readable, 'doubtful', FALSE)"
    return [hidden.FILE, f"inline(IF({is_record}, array({record}), transform(lines, line -> {alone})))"]


def field_steps(
    layout: Layout, encoding: Encoding, *, many_quotes: bool, keeps_empty: bool
) -> list[list[str]]:
    """From text, readable, doubtful and the file to `fields`, `cause`, the text and the file."""
    grammar, width = Grammar(layout.dialect), len(layout.names)
    kept = ["text", "readable", "doubtful", hidden.FILE]
    steps, fields = [], grammar.split("text")
    if grammar.quote:
        quoted = grammar.unquoted("text", keeps_empty=keeps_empty)
        if many_quotes and not grammar.escape:
            steps.append(
                [*kept, f"stack(1, IF({grammar.has_quote('text')}, {_by_spark(layout)}, NULL)) AS quick"]
            )
            values = [f"quick.c{position}" for position in range(width)]
            # Spark's parser is faster but forgiving. Whatever it forgave leaves a quote in a value.
            forgave = grammar.has_quote(f"concat_ws('', {', '.join(values)})")
            quoted = f"IF(quick.last = '{_NEXT}' AND NOT {forgave}, array({', '.join(values)}), {quoted})"
        fields = f"IF({grammar.has_quote('text')}, {quoted}, {fields})"
    steps.append([*kept, f"stack(1, {fields}) AS found"])
    blanks = literals(["", _EMPTY])
    unnamed = [
        f"trim(get(found, {n})) NOT IN ({blanks})" for n, name in enumerate(layout.names) if name is None
    ]
    faults = {
        "NOT readable": literal(bad_bytes(encoding)),
        "doubtful": literal(
            "a quoted value runs over lines that each look like a row: "
            "remove the stray quotes, or set the option multiline: true if it is one value"
        ),
        f"found IS NULL AND {grammar.opens('text')}": literal(
            "a quote is opened and never closed: close it, "
            'or set the option quote_char: "" if quotes are ordinary characters'
        ),
        "found IS NULL": literal(
            "a quoted value has text after its closing quote: double the quotes inside it, "
            "or set the option escape_char or quote_char"
        ),
        f"size(found) != {width}": _wrong_count(layout),
        any_of(unnamed): literal("the line has a value in a column that has no name: name it in the header"),
    }
    cause = f"CASE {' '.join(f'WHEN {test} THEN {why}' for test, why in faults.items())} END"
    good = f"readable AND NOT doubtful AND size(found) = {width} AND NOT coalesce({any_of(unnamed)}, FALSE)"
    either = f"stack(1, IF({good}, found, NULL), IF({good}, NULL, {cause})) AS (fields, cause)"
    return [*steps, ["text", hidden.FILE, either]]


def _by_spark(layout: Layout) -> str:
    """Spark's parser, on the line with one more field, which comes out `last` only if all went well."""
    dialect = layout.dialect
    schema = ", ".join([*(f"c{position} STRING" for position in range(len(layout.names))), "last STRING"])
    options = ["sep", dialect.delimiter, "quote", dialect.quote, "escape", dialect.quote]
    ended = f"concat(text, {literal(dialect.delimiter + _NEXT)})"
    options += ["unescapedQuoteHandling", "STOP_AT_DELIMITER"]
    return f"from_csv({ended}, '{schema}', map({literals(options)}))"


def _wrong_count(layout: Layout) -> str:
    wanted = f" where {len(layout.names)} are expected: "
    too_many = f"quote values that hold {layout.dialect.delimiter!r}, or check the option delimiter"
    too_few = "add the missing ones, or check the options delimiter and comment_prefix"
    return (
        f"concat('the line has ', size(found), IF(size(found) = 1, ' field', ' fields'), {literal(wanted)}, "
        f"IF(size(found) > {len(layout.names)}, {literal(too_many)}, {literal(too_few)}))"
    )


def columns(
    names: Sequence[str | None], empty_value: str | None, *, trim_left: bool, trim_right: bool
) -> list[str]:
    """The last step: the data columns, where empty text is NULL, and the hidden ones."""
    selected = []
    for position, name in enumerate(names):
        value = f"get(fields, {position})"
        value = f"ltrim({value})" if trim_left else value
        value = f"rtrim({value})" if trim_right else value
        if name is not None:
            text = (
                value if empty_value is None else f"IF({value} = '{_EMPTY}', {literal(empty_value)}, {value})"
            )
            selected.append(f"IF({value} = '', NULL, {text}) AS {identifier(name)}")
    # Its lambda ends the fused loop here. With a contract's casts in it too, the JVM would not compile it.
    raw = f"IF(cause IS NULL, NULL, {interpreted(repaired('text'))})"
    return [*selected, hidden.FILE, f"{raw} AS {hidden.RAW}", f"cause AS {hidden.CAUSE}"]
