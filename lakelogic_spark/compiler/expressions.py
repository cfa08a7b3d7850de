"""A migration field's expression as Spark SQL: placeholders, our own functions, and checked conversions.

Everything else passes through as written. A conversion's input and result become columns of their own,
so that the result can be checked and nested calls do not multiply the SQL.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lakelogic_spark.compiler.casts.convert import PLAIN, Cast, NoCast, cast
from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, identifier, literal
from lakelogic_spark.sql.scanning import Token, embed, scan
from lakelogic_spark.sql.text import WHITESPACE, is_blank, stripped, trimmed
from lakelogic_spark.sql.types import BIGINT, BOOLEAN, DATE, INT, STRING, TIMESTAMP, DataType

MAX_DEPTH = 40
MAX_LENGTH = 1_000_000

_CONVERSIONS = {
    "to_int": INT,
    "to_long": BIGINT,
    "to_date": DATE,
    "to_timestamp": TIMESTAMP,
    "to_boolean": BOOLEAN,
}
_ARITHMETIC = ("*", "+", "-", "/")
_EXACT = DataType("decimal", 38, 18)
# Spark would cut the product or quotient of two `_EXACT` values to six decimals.
_FACTOR = DataType("decimal", 23, 10)
_RESULT = re.compile(f"`{hidden.PREFIX}result_(\\d+)`")


class SourceColumn(NamedTuple):
    """A source column as SQL names it. `kind` is None where it is not known."""

    sql: str
    kind: DataType | None
    values: ValueFormat = PLAIN


class CheckedCall(NamedTuple):
    """A conversion inside an expression: `columns` compute it, and `ok` is true where nothing was lost."""

    columns: tuple[str, str]
    given: str
    given_type: DataType
    target: DataType
    ok: str


class _Group(NamedTuple):
    """What stands between parentheses or brackets, or between CASE and END."""

    opener: str
    nodes: list[Token | SourceColumn | _Group]


_Nodes = list[Token | SourceColumn | _Group]
_CLOSERS = {"(": ")", "[": "]", "case": "end"}


@dataclass
class Expressions:
    """Compiles the fields of one migration, and gathers their `conversions`.

    `column` finds `alias.name`, or with no alias the one column of that name. `type_of` asks Spark for
    an expression's type.
    """

    column: Callable[[str, str], SourceColumn | None]
    type_of: Callable[[str, FilePosition], DataType]
    utc: bool = True
    conversions: list[CheckedCall] = field(default_factory=list)

    def compile(
        self, text: str, sources: Sequence[SourceColumn], target: DataType | None, where: FilePosition
    ) -> str:
        nodes = _parse(self._leaves(text, sources), None, 0, where)
        compiler = _Compiler(self, where, next(_columns(nodes), SourceColumn("", None)).values)
        try:
            return compiler.converted(nodes, target, ()) if target else f"({compiler.sql(nodes, ())})"
        except NoCast as reason:
            raise SpecError(str(reason), where, "Convert it in the expression first.") from None

    def probe(self, sql: str) -> str:
        """Compiled SQL of the same type that does not need the conversions' columns."""
        return _RESULT.sub(lambda found: f"CAST(NULL AS {self.conversions[int(found[1])].target.sql})", sql)

    def _leaves(self, text: str, sources: Sequence[SourceColumn]) -> Iterator[Token | SourceColumn]:
        tokens = [token for token in scan(text) if token.text != ";"]
        position = 0
        while position < len(tokens):
            token, *rest = tokens[position : position + 3]
            is_inner = position and tokens[position - 1].text == "."
            dotted = len(rest) == 2 and rest[0].text == "." and token.name and rest[1].name and not is_inner
            if token.text == "?":
                numbered = bool(rest) and rest[0].text.isdecimal()
                yield sources[int(rest[0].text) - 1 if numbered else 0]
                position += 1 + numbered
            elif dotted and (found := self.column(token.name, rest[1].name)):
                yield found
                position += 3
            elif (
                token.name and _is_plain_operand(tokens, position) and (found := self.column("", token.name))
            ):
                yield found
                position += 1
            else:
                yield Token("space", " ", token.start) if token.kind == "comment" else token
                position += 1


def _is_plain_operand(tokens: Sequence[Token], position: int) -> bool:
    """Whether a bare name surely stands for a value that we convert, and is no keyword or lambda variable."""
    solid = [token for token in tokens if token.kind not in ("space", "comment")]
    words, at = ["", "", *(token.text.lower() for token in solid), ""], solid.index(tokens[position]) + 2
    called, before, after = words[at - 2], words[at - 1], words[at + 1]
    if (
        "->" in "".join(words)
        or before not in ("", "(", ",", *_ARITHMETIC)
        or after not in ("", ")", ",", *_ARITHMETIC)
    ):
        return False
    is_converted = before == "(" and called in _CONVERSIONS
    return len(solid) == 1 or bool({before, after} & set(_ARITHMETIC)) or is_converted


def _parse(
    leaves: Iterator[Token | SourceColumn], opener: str | None, depth: int, where: FilePosition
) -> _Nodes:
    if depth > MAX_DEPTH:
        raise SpecError(f"the expression is nested more than {MAX_DEPTH} levels deep", where, "Simplify it.")
    nodes: _Nodes = []
    for leaf in leaves:
        word = "" if nodes and _word(nodes[-1]) == "." else _word(leaf)
        if opener and word == _CLOSERS[opener]:
            return nodes
        nodes.append(_Group(word, _parse(leaves, word, depth + 1, where)) if word in _CLOSERS else leaf)
    if opener:
        raise SpecError(f"{opener.upper()} has no {_CLOSERS[opener].upper()}", where, "Close it.")
    return nodes


def _word(node: Token | SourceColumn | _Group | None) -> str:
    return node.text.lower() if isinstance(node, Token) and node.kind in ("word", "symbol") else ""


def _solid(nodes: _Nodes) -> _Nodes:
    return [node for node in nodes if not (isinstance(node, Token) and node.kind == "space")]


def _columns(nodes: _Nodes) -> Iterator[SourceColumn]:
    for node in nodes:
        if isinstance(node, _Group):
            yield from _columns(node.nodes)
        elif isinstance(node, SourceColumn):
            yield node


def _split(nodes: _Nodes, *separators: str) -> list[tuple[str, _Nodes]]:
    """The runs of nodes, each with the separator before it."""
    runs: list[tuple[str, _Nodes]] = [("", [])]
    for node in nodes:
        if _word(node) in separators:
            runs.append((_word(node), []))
        else:
            runs[-1][1].append(node)
    return runs


def _lone_column(nodes: _Nodes) -> SourceColumn | None:
    solid = _solid(nodes)
    return solid[0] if len(solid) == 1 and isinstance(solid[0], SourceColumn) else None


@dataclass(frozen=True)
class _Compiler:
    """`reached` holds the conditions under which a part is evaluated: a branch not taken cannot fail."""

    owner: Expressions
    where: FilePosition
    values: ValueFormat

    def sql(self, nodes: _Nodes, reached: tuple[str, ...]) -> str:
        pieces = [""] * len(nodes)
        places = [n for n, node in enumerate(nodes) if not (isinstance(node, Token) and node.kind == "space")]
        words = ["", "", *(_word(nodes[n]) for n in places), "", ""]
        for order, n in enumerate(places):
            node, (earlier, before, _, after, later) = nodes[n], words[order : order + 5]
            if isinstance(node, Token):
                pieces[n] = embed(node.text)[1:-1] if "${" in node.text else node.text
            elif isinstance(node, SourceColumn):
                # Spark would read the text as a bigint or a double, depending on the other operand.
                is_operand = (before in _ARITHMETIC or after in _ARITHMETIC) and later != "interval"
                is_number = is_operand and node.kind == STRING
                kind = _FACTOR if {before, after} & {"*", "/"} else _EXACT
                pieces[n] = self.converted([node], kind, reached) if is_number else node.sql
            elif node.opener == "case":
                pieces[n] = self.case(node.nodes, reached)
            elif node.opener == "(" and earlier != "." and (call := self.call(before, node.nodes, reached)):
                pieces[places[order - 1]], pieces[n] = "", call
            else:
                pieces[n] = f"{node.opener}{self.sql(node.nodes, reached)}{_CLOSERS[node.opener]}"
        solid = set(places)
        sql = "".join(piece if n in solid else " " for n, piece in enumerate(pieces)).strip()
        if len(sql) > MAX_LENGTH:
            message = f"the expression grows past {MAX_LENGTH:,} characters"
            raise SpecError(message, self.where, "Nest fewer calls.")
        return sql

    def case(self, nodes: _Nodes, reached: tuple[str, ...]) -> str:
        (_, operand), *clauses = _split(nodes, "when", "then", "else")
        subject, condition = self.sql(operand, reached), "FALSE"
        pieces = ["CASE", subject]
        for keyword, clause in clauses:
            sql = self.sql(clause, (*reached, condition) if keyword == "then" else reached)
            pieces += [keyword.upper(), sql]
            if keyword == "when":
                condition = f"({subject}) = ({sql})" if subject else sql
            elif keyword == "then":
                reached = (*reached, f"({condition}) IS NOT TRUE")
        return " ".join(filter(None, [*pieces, "END"]))

    def call(self, name: str, nodes: _Nodes, reached: tuple[str, ...]) -> str | None:
        """The SQL for one of our functions; None for one of Spark's."""
        arguments = [argument for _, argument in _split(nodes, ",")] if _solid(nodes) else []
        if name in _CONVERSIONS:
            target = _CONVERSIONS[name]
            if not 1 <= len(arguments) <= (2 if target.is_temporal else 1):
                raise SpecError(f"{name} takes one value", self.where, f"Write it like {name}(?).")
            pattern = self.sql(arguments[1], reached) if arguments[1:] else None
            return self.converted(arguments[0], target, reached, pattern, six_words=name == "to_boolean")
        if name in ("trim", "normalize_text") and len(arguments) == 1 and len(_split(nodes, "from")) == 1:
            text = self.sql(nodes, reached)
            text = f"({trimmed(text)})" if _lone_column(nodes) else f"btrim({text}, {literal(WHITESPACE)})"
            return text if name == "trim" else f"lower({text})"
        if name == "normalize_text":
            raise SpecError(f"{name} takes one value", self.where, f"Write it like {name}(?).")
        if name == "if" and len(arguments) == 3:
            condition = self.sql(arguments[0], reached)
            yes = self.sql(arguments[1], (*reached, condition))
            return (
                f"if({condition}, {yes}, {self.sql(arguments[2], (*reached, f'({condition}) IS NOT TRUE'))})"
            )
        if name in ("coalesce", "nvl", "ifnull") and arguments:
            choices = []
            for argument in arguments:
                sql = self.sql(argument, reached)
                choices.append(self.unless_blank(sql, argument) if name == "coalesce" else sql)
                reached = (*reached, f"({choices[-1]}) IS NULL")
            return f"{name}({', '.join(choices)})"
        return None

    def unless_blank(self, sql: str, nodes: _Nodes) -> str:
        solid, column = _solid(nodes), _lone_column(nodes)
        is_literal = len(solid) == 1 and isinstance(solid[0], Token) and solid[0].kind in ("string", "number")
        if is_literal or _RESULT.fullmatch(sql) or (column and column.kind not in (None, STRING)):
            return sql
        return f"CASE WHEN NOT {is_blank(f'CAST({sql} AS STRING)')} THEN {sql} END"

    def converted(
        self,
        nodes: _Nodes,
        target: DataType,
        reached: tuple[str, ...],
        pattern: str | None = None,
        *,
        six_words: bool = False,
    ) -> str:
        sql, column, conversions = self.sql(nodes, reached), _lone_column(nodes), self.owner.conversions
        source = (column and column.kind) or self.owner.type_of(self.owner.probe(sql), self.where)
        if source == target:
            return f"({sql})"
        given, result = (
            identifier(f"{hidden.PREFIX}{role}_{len(conversions)}") for role in ("given", "result")
        )
        blank = f"{given} IS NULL OR {is_blank(f'CAST({given} AS STRING)')}"
        if pattern:
            done = Cast(f"CAST(try_to_timestamp(CAST({given} AS STRING), {pattern}) AS {target.sql})", blank)
        elif six_words and source == STRING:
            word = f"lower({stripped(given)})"
            yes, no = f"{word} IN ('y', '1', 'true')", f"{word} IN ('n', '0', 'false')"
            done = Cast(f"CASE WHEN {yes} THEN TRUE WHEN {no} THEN FALSE END", blank)
        else:
            done = cast(given, source, target, column.values if column else self.values, utc=self.owner.utc)
        guarded = f"CASE WHEN {all_of(reached)} THEN {sql} END" if reached else sql
        columns = (f"{guarded} AS {given}", f"{done.value} AS {result}")
        conversions.append(CheckedCall(columns, given, source, target, done.ok(result)))
        return result
