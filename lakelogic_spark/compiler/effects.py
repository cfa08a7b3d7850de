"""What follows from the declared effects of a contract's steps: renames, unique keys and masked values."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from lakelogic_spark.compiler.checks.groups import CheckGroup
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS, Effect
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract, Field, Step
from lakelogic_spark.sql.analysis import column_origins
from lakelogic_spark.sql.types import STRING, Columns, find


def fingerprint(step: Step) -> str:
    """Identifies a step by what it does, wherever it stands in the list."""
    digest = hashlib.sha256(json.dumps(step.settings, sort_keys=True, default=str).encode()).hexdigest()
    return f"{step.kind}:{digest[:12]}"


def effect_of(step: Step) -> Effect:
    """What a step does. One whose settings are wrong may do anything; compiling it gives the error."""
    try:
        return TRANSFORMS[step.kind].effect(step.settings)
    except SpecError:
        return Effect(opaque=True)


def user_sql(contract: Contract) -> list[str]:
    """Every query and expression that the user wrote in steps, rules and links."""
    written = [sql for e in map(effect_of, contract.steps) for sql in (e.query, *e.expressions)]
    written += [rule.settings.get("sql") for rule in (*contract.row_rules, *contract.dataset_rules)]
    written += [link.settings.get("query", link.settings.get("filter")) for link in contract.links]
    return [re.sub(r"\{(source|dataset|link)\}", "source", sql) for sql in written if sql]


class Effects:
    """The effects of one contract's steps, by their numbers."""

    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.by_number = {step.number: effect_of(step) for step in contract.steps}

    def of(self, steps: Iterable[Step]) -> list[Effect]:
        return [self.by_number[step.number] for step in steps]

    def after(self, step: Step) -> tuple[Step, ...]:
        steps = self.contract.steps
        return steps[[other.number for other in steps].index(step.number) + 1 :]

    def final_name(self, column: str, later: Iterable[Step]) -> str:
        for effect in self.of(later):
            column = effect.renames.get(column.lower(), column)
        return column

    def first_name(self, column: str) -> str:
        """The name that a column of the output has in the source."""
        for effect in reversed(self.of(self.contract.steps)):
            column = next(
                (old for old, new in effect.renames.items() if new.lower() == column.lower()), column
            )
        return column

    def untouched(self, columns: Iterable[str], later: Iterable[Step]) -> bool:
        """Whether these columns, and each row's values in them, surely outlast the `later` steps."""
        names, effects = {column.lower() for column in columns}, self.of(later)
        kept = all(effect.keeps(name) for effect in effects for name in names)
        return kept and not any(e.opaque or names & {*e.writes, *e.renames} for e in effects)

    def source_columns(self) -> Columns:
        """The model's fields that no step creates, under the names that they have in the source."""
        contract = self.contract
        columns = {field.name: STRING if contract.as_text else field.type for field in contract.fields}
        for effect in reversed(self.of(contract.steps)):
            before = {new.lower(): old for old, new in effect.renames.items()}
            created = effect.writes - effect.reads - set(before)
            columns = {
                before.get(n.lower(), n): kind for n, kind in columns.items() if n.lower() not in created
            }
        return columns

    def unique_keys(self) -> Iterator[tuple[str, ...]]:
        """The keys that a step makes unique, and that no later step can change or repeat."""
        for step in self.contract.steps:
            key, later = self.by_number[step.number].unique_key, self.after(step)
            if key and self.untouched(key, later) and not any(effect.adds_rows for effect in self.of(later)):
                yield key

    def masks(self, group: CheckGroup) -> Mapping[str, Field]:
        """The columns at a check group that hold a masked field's value, under whatever name."""
        hidden = {field.name.lower(): field for field in self.contract.masked}
        for field in self.contract.masked:  # Where a nested field is only text, all of its column is hidden.
            if "." in field.name and not find(field.name, group.columns):
                hidden.setdefault(field.name.lower().partition(".")[0], replace(field, masking="redact"))
        present = {column.lower() for column in group.columns}
        for step in reversed(self.contract.steps):
            effect = self.by_number[step.number]
            applied = step.number in group.applied
            for name, field in list(hidden.items()):
                origins = {old for old, new in effect.renames.items() if new.lower() == name}
                if effect.query:
                    # A query still to come that does not show the value's origin may take it from any column.
                    unknown = set() if applied or name in present else set(effect.reads)
                    origins = column_origins(effect.query, name) or unknown
                elif effect.is_code and not applied and name not in present:
                    origins = present
                elif name in effect.writes and effect.mixes_values:
                    origins = set(effect.reads)
                # A column that the model lists unmasked is in the target as it is.
                listed = {
                    o for o in origins if self.contract.field(o) and (applied or o not in effect.renames)
                }
                hidden = dict.fromkeys(origins - listed, field) | hidden
        return {column: hidden[column.lower()] for column in group.columns if column.lower() in hidden}
