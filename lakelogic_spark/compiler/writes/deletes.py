"""Delete records, and the columns that a soft delete fills."""

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import Deletes
from lakelogic_spark.sql.quoting import identifier, literal, literals
from lakelogic_spark.sql.types import BOOLEAN, STRING, TIMESTAMP, Columns, find

DELETE_REASON = "cdc_delete_signal"
MISSING_REASON = "missing_from_snapshot"


def is_delete(deletes: Deletes | None, table: str = "") -> str:
    if not deletes:
        return "FALSE"
    return (
        f"coalesce(CAST({table}{identifier(deletes.op_field)} "
        f"AS STRING) IN ({literals(deletes.values)}), FALSE)"
    )


def is_flagged(contract: Contract, table: str) -> str:
    soft = contract.target.soft_delete
    if not soft:
        return "FALSE"
    kind = soft_delete_columns(contract)[soft.flag]
    return f"({table}{identifier(soft.flag)} <=> try_cast({literal(soft.value)} AS {kind.sql}))"


def soft_delete_columns(contract: Contract) -> Columns:
    """The columns that a soft delete fills, with the model's types where it lists them."""
    soft = contract.target.soft_delete
    if not soft:
        return {}
    flag_type = BOOLEAN if isinstance(soft.value, bool) else STRING
    usual = {soft.flag: flag_type, soft.time_column: TIMESTAMP, soft.reason_column: STRING}
    return {
        name: field.type if (field := contract.field(name)) else kind for name, kind in usual.items() if name
    }


def flag_values(contract: Contract, time: str, reason: str) -> dict[str, str]:
    """Those columns' values for a deleted row. `time` is SQL."""
    soft = contract.target.soft_delete
    assert soft
    values = {soft.flag: literal(soft.value), soft.time_column: time, soft.reason_column: literal(reason)}
    return {n: f"try_cast({values[n]} AS {kind.sql})" for n, kind in soft_delete_columns(contract).items()}


def soft_delete_values(contract: Contract, batch: Columns, run: RunConstants) -> dict[str, str]:
    """Those columns' values for a row of the batch."""
    deletes, soft = contract.target.deletes, contract.target.soft_delete
    if not soft:
        return {}
    when = literal(run.time.replace(microsecond=0))
    if deletes and (changed_at := find(deletes.changed_at or "", batch)):
        changed = cast(identifier(changed_at), batch[changed_at], TIMESTAMP, utc=run.utc)
        when = f"coalesce({changed.value}, {when})"
    deleted = flag_values(contract, when, DELETE_REASON)
    alive = {soft.flag: literal(not soft.value)} if isinstance(soft.value, bool) else {}
    return {
        name: f"IF({is_delete(deletes)}, {deleted[name]}, CAST({alive.get(name, 'NULL')} AS {kind.sql}))"
        for name, kind in soft_delete_columns(contract).items()
    }
