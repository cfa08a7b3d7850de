"""How a file's new version takes the place of the rows that its old one gave."""

from collections.abc import Collection, Sequence

from lakelogic_spark.compiler.effects import effect_of
from lakelogic_spark.delta.cursor import Cursor, LoadedFile
from lakelogic_spark.delta.marks import Commit, changes_rows, commits_not_rolled_back, marked_commits
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import Condition, identifier, literal, literals
from lakelogic_spark.sql.types import find


def by_lineage(
    contract: Contract, cursor: Cursor, source: str, files: Sequence[LoadedFile], known: Sequence[LoadedFile]
) -> Condition | None:
    """The stored rows that came from `files`, if the lineage column tells them from all others.

    `source` is what that column holds for a row whose file was not known.
    """
    column, target = contract.lineage.columns.get("source"), cursor.target
    if not column or not target or not find(column, target.table.columns()):
        return None
    current, paths = {file.path for file in files}, sorted({path for file in files for path in file.paths})
    others = {path for old in known if old.path not in current for path in old.paths}
    if (
        others.intersection(paths)
        or any(file.is_shared for file in files)
        or any(e.opaque or (others and e.needs_batch) for e in map(effect_of, contract.steps))
        or any(mark.contract != contract.name for _, mark in marked_commits(target.history))
    ):
        return None
    untraced = f"{identifier(column)} IS NULL"
    untraced += "" if source in paths else f" OR {identifier(column)} = {literal(source)}"
    if not target.table.read().where(untraced).isEmpty():
        return None
    return lambda table: f"{table}{identifier(column)} IN ({literals(paths)})"


def can_reload(contract: Contract, cursor: Cursor, source: str, present: Collection[str]) -> bool:
    """Whether the target is nothing but a load of files that are all still `present`."""
    known = cursor.loaded()
    if not cursor.target or any(old.path not in present or old.is_shared for old in known):
        return False
    if _only_loads(contract, cursor.target.history):
        return True
    traced = by_lineage(contract, cursor, source, known, known) if contract.target.is_keyed else None
    return bool(traced and cursor.target.table.read().where(f"NOT ({traced('')})").isEmpty())


def _only_loads(contract: Contract, history: Sequence[Commit]) -> bool:
    """Whether the history is whole, and only the contract's increments have changed rows."""
    if not history or history[-1].version:
        return False
    writes = (c for c in commits_not_rolled_back(history) if changes_rows(c) and c.operation != "RESTORE")
    for commit in writes:
        if not (mark := commit.mark) or mark.contract != contract.name or not mark.epoch:
            return False
        if mark.afresh:
            break
    return True
