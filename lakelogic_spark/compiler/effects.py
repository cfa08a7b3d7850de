"""What each step does to columns, learnt without Spark; and what follows from that."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping

from lakelogic_spark.compiler.checks.groups import CheckGroup
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.relation import OfflineCatalog, Relation
from lakelogic_spark.compiler.scope import Effect, RunConstants, Scope
from lakelogic_spark.compiler.transforms import TRANSFORMS
from lakelogic_spark.errors import Problem, SpecError
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.model import Field
from lakelogic_spark.spec.steps import Step
from lakelogic_spark.sql.quoting import Token, code

_PASS_VALUES_ON = ("rename", "trim", "lower", "upper", "cast", "lookup", "join")


def fingerprint(step: Step) -> str:
    """Identifies a step by what it does, wherever it stands in the list."""
    digest = hashlib.sha256(json.dumps(step.settings, sort_keys=True, default=str).encode()).hexdigest()
    return f"{step.kind}:{digest[:12]}"


class Effects:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.problems: list[Problem] = []
        self.by_number = {step.number: _effect(step, contract, self.problems) for step in contract.steps}

    def of(self, steps: Iterable[Step]) -> list[Effect]:
        return [self.by_number[step.number] for step in steps]

    def after(self, step: Step) -> tuple[Step, ...]:
        steps = self.contract.steps
        return steps[[other.number for other in steps].index(step.number) + 1 :]

    def final_name(self, column: str, later: Iterable[Step]) -> str:
        for effect in self.of(later):
            column = effect.renames.get(column.lower(), column)
        return column

    def untouched(self, columns: Iterable[str], later: Iterable[Step]) -> bool:
        """Whether these columns, and each row's values in them, surely outlast the `later` steps."""
        names, steps = {column.lower() for column in columns}, list(later)
        for step in steps:
            listed = {name.lower() for name in step.settings.get("columns", ())}
            if (step.kind == "select" and not names <= listed) or (step.kind == "drop" and names & listed):
                return False
        return not any(
            effect.opaque or names & {*effect.writes, *effect.renames} for effect in self.of(steps)
        )

    def masks(self, group: CheckGroup) -> Mapping[str, Field]:
        """The columns at a group that hold a masked field's value, under whatever name."""
        hidden = {field.name.lower(): field for field in self.contract.masked}
        present = {column.lower() for column in group.columns}
        for step in reversed(self.contract.steps):
            effect = self.by_number[step.number]
            applied = step.number in group.applied
            for name, field in list(hidden.items()):
                origins = {old for old, new in effect.renames.items() if new.lower() == name}
                if step.kind == "sql":
                    # A query still to come that does not show the value's origin may take it from any column.
                    unknown = set() if applied or name in present else effect.reads
                    origins = _selected_into(step.settings["sql"], name) or unknown
                elif name in effect.writes and step.kind not in _PASS_VALUES_ON:
                    origins = effect.reads
                # A column that the model lists unmasked is in the target as it is.
                listed = {
                    o for o in origins if self.contract.field(o) and (applied or o not in effect.renames)
                }
                hidden = dict.fromkeys(origins - listed, field) | hidden
        return {column: hidden[column.lower()] for column in group.columns if column.lower() in hidden}


def _selected_into(query: str, column: str) -> set[str]:
    """The names in the select items that end in `column`, and in those that these come from."""
    items: dict[str, set[str]] = {}
    levels: list[list[str]] = [[]]
    for token in [*code(query), Token("symbol", ",", 0)]:
        if token.text == "(":
            levels.append([])
        elif token.text in (",", ")") or (token.kind == "word" and token.name in ("select", "from")):
            item = levels[-1]
            if item and item[-1]:
                items.setdefault(item[-1], set()).update(item[:-1])
            if len(levels) > 1:
                levels[-2] += item
            levels[-1] = []
            if token.text == ")" and len(levels) > 1:
                levels.pop()
                levels[-1].append("")
        elif token.text != "*":
            levels[-1].append(token.name)
    found: set[str] = set()
    pending = [column]
    while pending:
        new = items.get(pending.pop(), set()) - found - {"", "as"}
        found |= new
        pending += new
    return found


def _effect(step: Step, contract: Contract, problems: list[Problem]) -> Effect:
    flow = Flow(OfflineCatalog(), Relation("source", {}, open=True))
    flow.names = {link.name: Relation(link.name, {}, open=True) for link in contract.links}
    scope = Scope(flow, contract, RunConstants())
    try:
        TRANSFORMS[step.kind](step.settings, scope)
    except SpecError as error:
        problems += error.problems
        scope.effect.opaque = True
    return scope.effect
