"""A backfill's filter: keep the rows of its days."""

from collections.abc import Sequence

from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.source import Backfill
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import any_of, literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import DATE, STRING, DataType

KEY = hidden.PREFIX + "key"


def within(days: Backfill, value: str, kind: DataType) -> str:
    """A timestamp counts for its day in the session's time zone, and text must be written like a date."""
    day = value if kind == DATE else f"try_cast({value} AS DATE)"
    # Not BETWEEN, which Spark 4 takes for a function and Delta cannot resolve in replaceWhere.
    return f"({day} >= {literal(days.first)} AND {day} <= {literal(days.last)})"


def key_text(parts: Sequence[tuple[str, DataType]]) -> str:
    """A key as one value, which is NULL if a part is."""
    texts = [as_text(value, kind) for value, kind in parts]
    return f"IF({any_of(f'{text} IS NULL' for text in texts)}, NULL, to_json(array({', '.join(texts)})))"


def keep_days(scope: Scope, days: Backfill, phase: str) -> None:
    """Remove the other rows, and define the plan's count of both kinds by file.

    A row whose date cannot be read stays, for the check of its type to quarantine.
    """
    flow, contract = scope.flow, scope.contract
    flow.at(phase, "the backfill", contract.target.where)
    rows = flow.count_and_split()
    name, field = rows.resolve(days.column, contract.target.where), contract.field(days.column)
    (value, kind), unreadable = scope.operand(name), "FALSE"
    if field and not contract.as_text:
        cast = scope.cast(name, field.type, field.where)
        value, kind, unreadable = cast.value, field.type, f"NOT {cast.ok()}"
    if not (kind.is_temporal or kind == STRING) or (field and field.masking):
        message = f"a backfill needs a date, and '{name}' is {'masked' if field and field.masking else kind}"
        hint = "Set materialization.reprocess_date_column to a date or a timestamp."
        raise SpecError(message, contract.target.where, hint)
    inside = within(days, value, kind)
    file = hidden.FILE if hidden.FILE in rows.hidden else "CAST(NULL AS STRING)"
    counts = f"count_if({inside}) AS inside, count_if(NOT coalesce({inside}, {unreadable})) AS outside"
    flow.plan.days = flow.view(
        f"SELECT {file} AS file, {counts} FROM {rows.sql} GROUP BY 1", role="days"
    ).view
    kept = [f"coalesce({inside}, {unreadable})"]
    if contract.target.is_keyed:
        kept.append(_has_key_of_the_days(scope, inside))
    flow.query(rows.expressions(), f"FROM {rows.sql}\nWHERE {any_of(kept)}")
    flow.count_after("backfill")


def _has_key_of_the_days(scope: Scope, inside: str) -> str:
    """A merge needs every record of those keys: the newest may have another day, or none."""
    contract, rows, parts = scope.contract, scope.rows, []
    for column in contract.target.key:
        name, field = rows.resolve(column, contract.target.key_at), contract.field(column)
        if field and field.masking:  # The stored keys cannot be compared with these yet.
            return "TRUE"
        if field and not contract.as_text:
            parts.append((scope.cast(name, field.type, field.where).value, field.type))
        else:
            parts.append(scope.operand(name))
    key = key_text(parts)
    keys = f"SELECT {key} FROM {rows.sql} WHERE {inside}"
    if scope.run.replaced_keys:
        keys += f" UNION ALL SELECT {KEY} FROM {scope.run.replaced_keys}"
    return f"{key} IN ({keys})"
