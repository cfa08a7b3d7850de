"""The rows of a lookback or a date range, which are read with no state."""

import datetime
from dataclasses import dataclass, replace

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.effects import Effects, effect_of
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract, Field, Step
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, identifier, literal
from lakelogic_spark.sql.scanning import names_a_result
from lakelogic_spark.sql.types import DATE, STRING, TIMESTAMP, Columns, DataType, find


@dataclass(frozen=True)
class Period:
    """The times from `start` on and before `end`, in UTC, of the source's `column`, which is of this `kind`.

    The target has it as `published`, and as the `field` says if the model lists it.
    """

    column: str
    kind: DataType
    published: str
    field: Field | None
    start: datetime.datetime | None
    end: datetime.datetime | None

    @staticmethod
    def of(contract: Contract, columns: Columns) -> "Period":
        window = contract.selection.window
        assert window
        if not (name := find(window.column, columns)):
            hint = suggest(window.column, [name for name in columns if not hidden.is_hidden(name)])
            raise SpecError(f"the source has no watermark column '{window.column}'", window.where, hint)
        published = Effects(contract).final_name(name, contract.steps)
        field, kind = contract.field(published), columns[name]
        stored = field.type if field else kind
        if not (kind.is_temporal or (kind == STRING and stored.is_temporal)) or (field and field.masking):
            what = "masked" if field and field.masking else kind
            message = f"a window needs a date or a timestamp, and '{name}' is {what}"
            raise SpecError(message, window.where, "Name another, or give it such a type in the model.")
        start, end = (_midnight(window.first), _midnight(window.last, days=1))
        if window.lookback:
            start = now().replace(tzinfo=None, microsecond=0) - window.lookback
            start = _midnight(start.date()) if DATE in (kind, stored) else start
        return Period(name, kind, published, field, start, end)

    @property
    def bounds(self) -> dict[str, datetime.datetime]:
        """By the operator that compares a value with it."""
        return {sign: time for sign, time in ((">=", self.start), ("<", self.end)) if time}

    def holds(self, value: str, kind: DataType) -> str:
        def constant(time: datetime.datetime) -> str:
            if kind.kind == "timestamp_ntz":
                return f"TIMESTAMP_NTZ '{time}'"
            return literal(time.date() if kind == DATE else time.replace(tzinfo=datetime.timezone.utc))

        return all_of(f"{value} {sign} {constant(time)}" for sign, time in self.bounds.items())

    def replacing(self, contract: Contract, batch: Batch) -> Batch:
        """Under append, the batch of the window's rows takes the place of those that the target has."""
        detected = batch.detected | {"window": {"from": self.start, "before": self.end}}
        batch = replace(batch, detected=detected, period=self)
        if contract.target.strategy != "append":
            return batch
        kind = STRING if contract.as_text else self.field.type if self.field else self.kind
        is_dropped = not self.field and contract.fields and contract.unknown_fields == "drop"
        is_dropped = is_dropped or any(
            self.column.lower() in effect.drops for effect in Effects(contract).of(contract.steps)
        )
        if is_dropped or not (kind.is_temporal or kind == STRING):
            message = f"an append replaces its window, so the target needs '{self.published}' as a time"
            raise SpecError(
                message, contract.selection.where, "List it in the model as a date or a timestamp."
            )

        for step in (step for step in contract.steps if _computes(step, (self.column, self.published))):
            message = (
                f"an append replaces its window by '{self.published}', and {step.label} changes that column"
            )
            raise SpecError(message, step.where, "Give the new value another name.")

        def replaces(table: str) -> str:
            value = table + identifier(self.published)
            return self.holds(
                *((f"try_cast({value} AS TIMESTAMP)", TIMESTAMP) if kind == STRING else (value, kind))
            )

        return replace(batch, replaces=replaces)


def in_window(contract: Contract, whole: Batch) -> Batch:
    """A row whose time cannot be read stays, for the check of its type to quarantine."""
    period = Period.of(contract, columns_of(whole.frame))
    value = identifier(period.column)
    inside = period.holds(value, period.kind)
    if period.kind == STRING and (field := period.field):
        typed = cast(value, STRING, field.type, field.values, utc=is_utc(whole.frame.sparkSession))
        inside = f"coalesce({period.holds(typed.value, field.type)}, NOT {typed.ok()})"
    return period.replacing(contract, replace(whole, frame=whole.frame.where(inside)))


def _computes(step: Step, names: tuple[str, ...]) -> bool:
    effect = effect_of(step)
    return any(
        (effect.expressions and name.lower() in effect.writes) or names_a_result(effect.query or "", name)
        for name in names
    )


def _midnight(day: datetime.date | None, days: int = 0) -> datetime.datetime | None:
    if day is None or (days and day == datetime.date.max):
        return None
    return datetime.datetime.combine(day, datetime.time()) + datetime.timedelta(days=days)
