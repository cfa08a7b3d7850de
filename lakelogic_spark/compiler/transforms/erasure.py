"""Keep erased subjects out of a batch: follow a column through the steps, and remove their rows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from lakelogic_spark.compiler.casts.convert import NoCast
from lakelogic_spark.compiler.effects import effect_of
from lakelogic_spark.compiler.nested import nested_path, value_at
from lakelogic_spark.compiler.plan import Erased
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract, Step
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.analysis import passes_through
from lakelogic_spark.sql.digests import digest_sql
from lakelogic_spark.sql.quoting import all_of, identifier
from lakelogic_spark.sql.scanning import calls
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import Columns, find

DIGEST = hidden.PREFIX + "digest"

_KEEP_VALUES = ("rename", "cast", "trim", "lower", "upper")
_CHANGE_CASE = {"lower", "upper", "lcase", "ucase"}


@dataclass(frozen=True)
class Trail:
    """A column's `names` before each step, and last in the output, in lower case.

    After `settled` steps it has its final values, apart from their type, case and padding.
    """

    names: tuple[str, ...]
    settled: int
    ignores_case: bool


def trail_of(contract: Contract, column: str) -> Trail:
    """`column` is any of its names. Where two columns have had that name, it is the later one."""
    effects = [effect_of(step) for step in contract.steps]
    name = column.lower()
    given = max((n + 1 for n, effect in enumerate(effects) if _among(name, effect.writes)), default=0)
    for effect in effects[given:]:
        name = renamed(name, effect.renames)
    names, settled, ignores_case = [name], 0, False
    for number, step in reversed(list(enumerate(contract.steps, 1))):
        effect = effects[number - 1]
        if _among(name, effect.writes):
            ignores_case |= bool(_CHANGE_CASE & {step.kind, *calls(" ".join(effect.expressions))})
        if _sets(contract, step, name):
            settled = max(settled, number)
        name = renamed(name, {new.lower(): old for old, new in effect.renames.items()})
        names.insert(0, name)
    return Trail(tuple(names), settled, ignores_case)


def renamed(name: str, renames: Mapping[str, str]) -> str:
    """A nested field is renamed with its column."""
    head, dot, rest = name.partition(".")
    return renames.get(name, renames.get(head, head) + dot + rest).lower()


def _among(name: str, columns: Iterable[str]) -> bool:
    return bool({name, name.partition(".")[0]} & set(columns))


def _sets(contract: Contract, step: Step, name: str) -> bool:
    effect = effect_of(step)
    if effect.query:
        tables = [alias.lower() for alias in contract.aliases]
        return not all(passes_through(effect.query, n, tables) for n in (name, name.partition(".")[0]))
    brings_rows = step.kind == "join" and effect.opaque
    return effect.is_code or brings_rows or (_among(name, effect.writes) and step.kind not in _KEEP_VALUES)


def text_of(name: str, columns: Columns, table: str = "") -> str | None:
    """A column or a nested field as text; None if the rows have none of that name."""
    if found := find(name, columns):
        return as_text(table + identifier(found), columns[found])
    if not (path := nested_path(name, columns)):
        return None
    try:
        return as_text(*value_at(table + identifier(path.column), columns[path.column], path.keys))
    except NoCast as reason:
        raise SpecError(
            f"cannot erase by '{name}': {reason}", hint="Name a field that has one value."
        ) from None


class Erasures:
    """A run's erased columns, each with its trail."""

    def __init__(self, contract: Contract, erased: Sequence[Erased]) -> None:
        self.trails = [(column, trail_of(contract, column.column)) for column in erased]

    def remove_rows(self, scope: Scope, steps: int, *, is_start: bool = False) -> None:
        """Remove the rows whose column has become final with this many `steps`, or by then if `is_start`."""
        flow = scope.flow
        due = [(c, t) for c, t in self.trails if t.settled == steps or (is_start and t.settled < steps)]
        if condition := self._is_kept(scope, due, steps):
            flow.at(flow.phase if steps else "pre", "the erasures", scope.contract.where)
            rows = flow.count_and_split()
            flow.query(rows.expressions(), f"FROM {rows.sql}\nWHERE {condition}")
            flow.count_after("erase")

    def keeps_rejected(self, scope: Scope, steps: int) -> str | None:
        """A row that is rejected before its column is final is judged by the value that it has."""
        return self._is_kept(scope, [(c, t) for c, t in self.trails if t.settled >= max(steps, 1)], steps)

    def _is_kept(self, scope: Scope, trails: Sequence[tuple[Erased, Trail]], steps: int) -> str | None:
        conditions = []
        for column, trail in trails:
            name, field = trail.names[steps], scope.contract.field(trail.names[-1])
            if not (text := text_of(name, scope.rows.columns)):
                continue
            if field and not scope.contract.as_text and (found := find(name, scope.rows.columns)):
                with suppress(SpecError):  # A step that is still to come may make the cast possible.
                    typed = as_text(scope.cast(found, field.type, field.where).value, field.type)
                    text = text if typed == text else f"coalesce({typed}, {text})"
            conditions.append(f"{digest_sql(text, column.form)} NOT IN (SELECT {DIGEST} FROM {column.view})")
        return all_of(conditions) if conditions else None
