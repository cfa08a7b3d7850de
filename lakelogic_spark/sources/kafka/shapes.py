"""Which shapes of record a batch takes in. One that would stop the whole batch is turned away alone."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.casts.json_shape import MAX_KEYS, Shape
from lakelogic_spark.compiler.casts.json_sql import RecordColumns
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.writes.evolution import holding_both
from lakelogic_spark.sources.base import Usage
from lakelogic_spark.spec import topic
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import BIGINT, DOUBLE, STRING, Columns, DataType, find


@dataclass
class Shapes:
    """The `shape` of a batch's records so far. `known` has the types that earlier batches gave their keys."""

    contract: Contract
    expected: Mapping[str, DataType]
    usage: Usage
    known: Columns
    shape: Shape = field(default_factory=lambda: Shape(fields={}))

    def admit(self, example: str) -> str | None:
        """Take in records like this one, or say why not. The reason is empty if it is no valid record."""
        trial = deepcopy(self.shape)
        if not trial.learn(example):
            return ""
        keys = sum(len(inner.fields or ()) for inner in trial.walk())
        if keys + sum(not find(name, trial.fields) for name in self.known) > MAX_KEYS:
            return f"the topic would have more than {MAX_KEYS:,} different keys"
        before = self.types(self.shape)
        for name, kind in _named_types(self.columns(trial)).items():
            if reason := self._objection(name, kind, before.get(name)):
                return reason
        self.shape = trial
        return None

    def columns(self, shape: Shape) -> RecordColumns:
        """A value that the model's cast could not even try is read as text, and so fails alone."""
        held = {name: kind for name, kind in self._held.items() if self._is_bound(name)}
        record = RecordColumns(shape, self.expected, held)
        texts = {n: STRING for n, kind in _named_types(record).items() if not self._may_be_cast(n, kind)}
        others = {name: kind for name, kind in self.expected.items() if not find(name, texts)}
        return RecordColumns(shape, others | texts, held) if texts else record

    def types(self, shape: Shape) -> Columns:
        """Those of the keys that have had a value."""
        record = self.columns(shape)
        valued = {n for n, keys in record.keys.items() if any(_has_value(shape, key) for key in keys)}
        return {name: kind for name, kind in _named_types(record).items() if name in valued}

    @property
    def only_null(self) -> list[str]:
        """The columns that are null in every record, and have no type from earlier batches."""
        fields = self.shape.fields or {}
        return [
            name
            for name, keys in self.columns(self.shape).keys.items()
            if all(fields[key] == Shape() for key in keys) and not find(name, self._held)
        ]

    @property
    def remembered(self) -> Columns:
        """What the next batch is to know."""
        types = {
            name: kind for name, kind in self.types(self.shape).items() if not self.usage.is_unused(name)
        }
        return {name: kind for name, kind in self.known.items() if not find(name, types)} | types

    @property
    def _held(self) -> Columns:
        stored = {name: kind for name, kind in self.usage.stored.items() if not kind.contains("void")}
        return {name: kind for name, kind in self.known.items() if not find(name, stored)} | stored

    def _wanted(self, name: str) -> DataType | None:
        return self.expected.get(find(name, self.expected) or "")

    def _is_bound(self, name: str) -> bool:
        """Whether something needs the column to keep its type: the target, or the user's SQL."""
        if (wanted := self._wanted(name)) is None:
            return not self.usage.is_unused(name)
        return self.usage.is_computed(name) and wanted.kind not in ("string", "map", "decimal")

    def _may_be_cast(self, name: str, kind: DataType) -> bool:
        wanted = self._wanted(name)
        if wanted is None or self.usage.is_computed(name):
            return True
        declared = self.contract.field(name)
        try:
            cast("value", kind, wanted, declared.values if declared else self.contract.values)
        except NoCast:
            return False
        return True

    def _objection(self, name: str, kind: DataType, in_batch: DataType | None) -> str | None:
        contract, usage, held = self.contract, self.usage, self._held
        if name.lower().startswith((hidden.PREFIX, topic.COLUMN_PREFIX)):
            return "the message has a key whose name is reserved for our columns"
        old, is_strict = held.get(find(name, held) or ""), contract.target.evolution == "strict"
        if usage.is_published(name) and not contract.source.flatten_nested and not self._is_needed(name):
            if contract.fields and contract.unknown_fields == "quarantine":
                return f"the message has the key '{name}', which the model does not list"
            if is_strict and usage.has_target and not (old or find(name, usage.stored)):
                return f"the message has the new key '{name}', and schema_policy.evolution is strict"
        wanted = self._wanted(name)
        is_deeper = wanted and kind.is_nested and not wanted.is_nested and usage.is_computed(name)
        if is_deeper and Effects(contract).untouched([name], contract.steps):
            return f"the message has another shape: '{name}' is nested, and the model says {wanted}"
        old = old or (in_batch if usage.is_computed(name) else None)
        if not old or not self._is_bound(name):
            return None
        is_stored = usage.has_target and usage.is_published(name)
        may_widen = not is_stored or contract.target.evolution == "compatible"
        joined = holding_both(kind, old) or (
            may_widen and holding_both(kind, old.replacing("bigint", DOUBLE))
        )
        if joined and not (is_strict and is_stored and joined != old):
            return None
        remedy = "list it in the model" if (old, kind) != (BIGINT, DOUBLE) else "set evolution: compatible"
        remedy = "keep the pre steps' SQL off it" if wanted else remedy
        return f"the message has another shape: '{name}' has been {old}; correct it, or {remedy}"

    def _is_needed(self, name: str) -> bool:
        """The model need not list the operation, nor the holder of a field that it lists by a path."""
        deletes, folded = self.contract.target.deletes, name.lower()
        is_operation = bool(deletes and deletes.op_field.lower() == folded)
        return is_operation or any(
            field.name.lower().startswith(f"{folded}.") for field in self.contract.fields
        )


def _named_types(record: RecordColumns) -> Columns:
    return {name: record.types[keys[0]] for name, keys in record.keys.items()}


def _has_value(shape: Shape, key: str) -> bool:
    return any(inner.scalars for inner in (shape.fields or {})[key].walk())
