"""The rows of a table above the highest value that a column has had so far."""

from dataclasses import replace

from lakelogic_spark.compiler.casts.convert import from_text, sort_key
from lakelogic_spark.delta.attempts import START_AGAIN
from lakelogic_spark.delta.cursor import Position
from lakelogic_spark.errors import SpecError, suggest, warning
from lakelogic_spark.sources.base import Batch, NothingNew
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import STRING, find

LINEAGE_TIME = "_lakelogic_processed_at"


def by_watermark(contract: Contract, whole: Batch, before: Position | None) -> Batch | NothingNew:
    spec, columns = contract.selection, columns_of(whole.frame)
    wanted = spec.watermark_field or LINEAGE_TIME
    name = find(wanted, columns)
    if name is None:
        hint = f"Set watermark_field. {suggest(wanted, [c for c in columns if not hidden.is_hidden(c)])}"
        raise SpecError(f"the source has no watermark column '{wanted}'", spec.where, hint)
    declared = contract.field(name)
    if declared and declared.masking:
        message = f"the watermark '{name}' is masked"
        raise SpecError(message, declared.where, "Use a column that may be stored as it is.")
    kind = declared.type if declared and columns[name] == STRING else columns[name]
    value = sort_key(identifier(name), columns[name], declared)

    def stored(text: str) -> str:
        return from_text(literal(text), kind).value

    old = (
        f"{value} <= {stored(before['watermark'])}" if before and before["watermark"] is not None else "FALSE"
    )
    counts = f"count({value})", f"count_if({old})", f"count_if({value} IS NULL)"
    figures = whole.frame.selectExpr(as_text(f"max({value})", kind, utc=False), *counts)
    highest, counted, passed, blank = figures.collect()[0]
    notes = []
    if before and (late := passed + blank - before["rows"]) > 0:
        message = (
            f"rows whose '{name}' is NULL or not above the watermark arrived, and are not read: {late:,}"
        )
        notes.append(
            warning(message, spec.where, f"Use 'watermark_strategy: delta_version'. Or: {START_AGAIN}")
        )
    if before and counted == passed:
        return NothingNew(tuple(notes))
    upto = f"{value} <= {stored(highest)}" if highest is not None else "FALSE"
    rows = whole.frame.where(f"NOT ({old}) AND {upto}" if before else f"{upto} OR {value} IS NULL")
    position = {"watermark": highest, "rows": counted - passed + (before["rows"] if before else blank)}
    detected = whole.detected | {"watermark": highest}
    return replace(whole, frame=rows, detected=detected, position=position, warnings=tuple(notes))
