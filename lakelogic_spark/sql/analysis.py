"""What users' SQL reads, found with sqlglot. Nothing here changes the SQL that runs.

SQL that sqlglot cannot parse is assumed to read everything that it names, and to do anything.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import sqlglot
from sqlglot import exp

from lakelogic_spark.sql.quoting import name_parts
from lakelogic_spark.sql.scanning import calls, code, embed, mentions

_ANY = " any column "
_RELATING_ROWS = (
    exp.Distinct, exp.Group, exp.Having, exp.Window, exp.Qualify, exp.Limit, exp.Offset, exp.TableSample,
    exp.Pivot, exp.SetOperation, exp.With,
)  # fmt: skip


class TableNames(NamedTuple):
    """Dotted names, part by part. Unless they are `certain`, they are every name that could be a table."""

    names: frozenset[tuple[str, ...]]
    certain: bool = True


def tables_read(sql: str) -> TableNames:
    """The tables that a query or an expression reads.

    >>> sorted(tables_read("WITH c AS (SELECT 1) SELECT * FROM c, a.B JOIN d ON x.k = d.k").names)
    [('a', 'B'), ('d',)]
    """
    if not _has_word(sql, "from", "table"):
        return TableNames(frozenset())
    if (tree := _parse(sql)) is None:
        texts = (token.text.strip("'\"") if token.kind == "string" else token.text for token in code(sql))
        dotted = re.findall(r"(?:`[^`]+`|\w+)(?:\.(?:`[^`]+`|\w+))*", " ".join(texts).replace(" . ", "."))
        return TableNames(frozenset(map(name_parts, dotted)), certain=False)
    return TableNames(frozenset(tuple(part.name for part in table.parts) for table in _tables(tree)))


def calls_table_function(sql: str) -> bool:
    """Whether it selects from a function that may read tables of its own.

    >>> [calls_table_function(f"SELECT * FROM {t}") for t in ("table_changes('t', 0)", "range(3)", "t")]
    [True, False, False]
    """
    tree = _parse(sql) if _has_word(sql, "from") else None
    functions = (table.this for table in tree.find_all(exp.Table)) if tree else ()
    return any(isinstance(f, exp.Anonymous) and f.name.lower() != "range" for f in functions)


def columns_named(condition: str) -> set[str]:
    """The columns in a condition, in lower case, without its keywords, functions and subqueries.

    >>> sorted(columns_named("abs(Score) > low AND id IN (SELECT other FROM t)"))
    ['id', 'low', 'score']
    """
    if (tree := _parse(condition)) is None:
        return mentions(condition)
    own = (column for column in tree.find_all(exp.Column) if column.parent_select is tree)
    return {column.name.lower() for column in own}


def column_origins(query: str, column: str) -> set[str]:
    """The other names, in lower case, whose values can reach a query's output `column`.

    >>> sorted(column_origins("SELECT id, home AS email FROM t UNION SELECT id, work FROM t", "email"))
    ['home', 'work']
    """
    if (tree := _parse(query)) is None:
        return mentions(query)
    edges: dict[str, set[str]] = {}
    for name, value in _definitions(tree):
        parts = (part for found in value.find_all(exp.Column) for part in found.parts)
        edges.setdefault(name.lower(), set()).update(part.name.lower() for part in parts)
    origins: set[str] = set()
    pending = [column.lower(), _ANY]
    while pending:
        new = edges.get(pending.pop(), set()) - origins
        origins |= new
        pending += new
    return origins - {column.lower(), "*"}


def passes_through(query: str, column: str, tables: Collection[str]) -> bool:
    """Whether a query's output `column`, if it has one, surely is that column of one of `tables`.

    >>> [passes_through(f"SELECT {item} FROM t", "id", ["t"]) for item in ("*", "t.id", "id + 1 AS id")]
    [True, True, False]
    """
    tree = _parse(query)
    if (
        tree is None
        or tree.find(exp.Join)
        or any(t.db or t.name.lower() not in tables for t in _tables(tree))
    ):
        return False
    values = (value.unalias() for name, value in _definitions(tree) if name.lower() in (column, _ANY))
    return all(isinstance(value, exp.Column) and value.name.lower() == column for value in values)


def columns_shown(query: str) -> set[str]:
    """The names, in lower case, whose values may show in a query's result; `*` may stand for any.

    >>> sorted(columns_shown("SELECT max(a) + count(b) FROM t WHERE c > 0"))
    ['a']
    """
    if (tree := _parse(query)) is None:
        return {"*"}
    found = (
        node
        for node in tree.find_all(exp.Column, exp.Star)
        if not node.find_ancestor(exp.Count, exp.CountIf, exp.Where)
    )
    return {part.name.lower() for node in found for part in getattr(node, "parts", [node])}


def reads_other_rows(expression: str, tables: Collection[str]) -> bool:
    """Whether an expression has a window, or a subquery of one of `tables`, which are in lower case.

    >>> [reads_other_rows(f"a IN (SELECT b FROM {table})", ["source"]) for table in ("link", "source")]
    [False, True]
    """
    if not _has_word(expression, "over", "from", "table"):
        return False
    tree = _parse(expression)
    return tree is None or bool(tree.find(exp.Window) or _among(tree, tables))


def is_row_by_row(query: str, tables: Collection[str]) -> bool:
    """Whether a query is one SELECT from one of `tables` that at most filters it, or joins others to it."""
    tree = _parse(query)
    if tree is None or code(query)[0].name != "select" or tree.find(*_RELATING_ROWS):
        return False
    select, found = tree.expressions[0].unnest(), _among(tree, tables)
    starts_there = (
        len(found) == 1 and isinstance(found[0].parent, exp.From) and found[0].parent.parent is select
    )
    outer = any(join.side in ("RIGHT", "FULL") for join in tree.find_all(exp.Join))
    # A star among a function's arguments would take in the column that identifies the row.
    takes_all = any(
        isinstance(star.find_ancestor(exp.Func, exp.Select), exp.Func) for star in tree.find_all(exp.Star)
    )
    return starts_there and not outer and not takes_all


def parse_expression(sql: str) -> Any:
    """The expression's tree, which must not be changed; None where sqlglot cannot parse it."""
    tree = _parse(sql)
    return tree.expressions[0] if tree and len(tree.expressions) == 1 else None


def _has_word(sql: str, *words: str) -> bool:
    return any(token.kind == "word" and token.name in words for token in code(sql))


@lru_cache(maxsize=256)
def _parse(sql: str) -> Any:
    """A query or an expression as the one item of a SELECT; None where sqlglot cannot tell what it reads."""
    if "identifier" in calls(sql) or _has_word(sql, "table"):
        return None
    try:
        return sqlglot.parse_one(f"SELECT {embed(sql)}", dialect="spark")
    except Exception:  # Besides its own errors, sqlglot can raise any on syntax that it does not expect.
        return None


def _tables(tree: Any) -> Iterator[exp.Table]:
    """The table names, without table functions and without the names that a WITH clause defines."""
    for table in tree.find_all(exp.Table):
        defined = {
            cte.alias.lower() for cte in tree.find_all(exp.CTE) if cte is not table.find_ancestor(exp.CTE)
        }
        if isinstance(table.this, exp.Identifier) and (table.db or table.name.lower() not in defined):
            yield table


def _among(tree: Any, names: Collection[str]) -> list[exp.Table]:
    return [table for table in tree.find_all(exp.Table) if not table.db and table.name.lower() in names]


def _definitions(tree: Any) -> Iterator[tuple[str, Any]]:
    """Each name that a query gives to a value, with that value. Scopes are not told apart."""
    for node in tree.walk():
        if isinstance(node, exp.Select):
            yield from ((item.alias_or_name, item) for item in node.selects)
        elif isinstance(node, exp.SetOperation):
            if node.left.unnest().is_star:  # Which position has which name cannot be told.
                yield from (
                    (_ANY, item) for branch in node.right.find_all(exp.Select) for item in branch.selects
                )
            else:
                yield from _by_position([item.alias_or_name for item in node.selects], node)
        elif isinstance(node, exp.Aliases):
            yield from ((alias.name, node.this) for alias in node.aliases)
        elif isinstance(node, exp.TableAlias) and node.parent:
            yield from _by_position([name.name for name in node.columns], node.parent.this or node.parent)
        elif isinstance(node, exp.Pivot):
            yield from ((name.name, node) for name in node.find_all(exp.Identifier))


def _by_position(names: list[str], query: Any) -> Iterator[tuple[str, Any]]:
    """Pair `names` with the items of each branch of `query`, or with all of it where they do not line up."""
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        for branch in (query.left, query.right):
            yield from _by_position(names, branch)
    elif isinstance(query, exp.Select) and len(query.selects) == len(names) and not query.is_star:
        yield from zip(names, query.selects, strict=True)
    else:
        yield from ((name, query) for name in names)
