"""The MERGE of `strategy: merge`. Running it twice leaves what running it once does."""

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.casts.ordering import order_of
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.writes.absent import lacks
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import Deletes, TargetSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, identifier, literal, literals
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import BOOLEAN, STRING, TIMESTAMP, Columns, find

DELETE_REASON = "cdc_delete_signal"


def soft_delete_columns(contract: Contract) -> Columns:
    """The columns that a soft delete fills, with the model's types where it lists them."""
    deletes = contract.target.deletes
    if not deletes or not deletes.flag:
        return {}
    flag_type = BOOLEAN if isinstance(deletes.flag_value, bool) else STRING
    usual = {deletes.flag: flag_type, deletes.time_column: TIMESTAMP, deletes.reason_column: STRING}
    return {
        name: field.type if (field := contract.field(name)) else kind for name, kind in usual.items() if name
    }


def is_delete(deletes: Deletes, table: str = "") -> str:
    return (
        f"coalesce(CAST({table}{identifier(deletes.op_field)} "
        f"AS STRING) IN ({literals(deletes.values)}), FALSE)"
    )


def soft_delete_values(contract: Contract, batch: Columns, run: RunConstants) -> dict[str, str]:
    """Those columns' values for a row of the batch."""
    deletes, columns = contract.target.deletes, soft_delete_columns(contract)
    if not deletes or not deletes.flag:
        return {}
    when = literal(run.time.replace(microsecond=0))
    if changed_at := find(deletes.changed_at or "", batch):
        changed = cast(identifier(changed_at), batch[changed_at], TIMESTAMP, utc=run.utc)
        when = f"coalesce({changed.value}, {when})"
    alive = literal(not deletes.flag_value) if isinstance(deletes.flag_value, bool) else "NULL"
    values = {
        deletes.flag: (literal(deletes.flag_value), alive),
        deletes.time_column: (when, "NULL"),
        deletes.reason_column: (literal(DELETE_REASON), "NULL"),
    }
    either = "CASE WHEN {0} THEN try_cast({1} AS {3}) ELSE CAST({2} AS {3}) END"
    return {n: either.format(is_delete(deletes), *values[n], kind.sql) for n, kind in columns.items()}


def same_key(spec: TargetSpec, columns: Columns) -> str:
    def key(table: str, name: str) -> str:
        return sortable(f"{table}.{identifier(name)}", columns[find(name, columns) or name])

    return all_of(f"{key('stored', name)} = {key('batch', name)}" for name in spec.key)


def sequence(contract: Contract, table: str, columns: Columns, names: tuple[str, ...]) -> str:
    """A row's values of `names` as a struct, in which NULL compares lowest."""
    values = (
        order_of(
            f"{table}.{identifier(name)}",
            columns[find(name, columns) or name],
            contract.field(name),
            contract.values,
        ).key
        for name in names
    )
    return f"struct({', '.join(f'{value} AS c{n}' for n, value in enumerate(values))})"


def not_matched(spec: TargetSpec, attempt: str) -> str:
    """WHEN NOT MATCHED, with a condition that is always true and signs the commit: Delta logs its text.

    It reads a column, since Spark would fold a constant away.
    """
    key = f"CAST(batch.{identifier(spec.key[0])} AS STRING)"
    return f"WHEN NOT MATCHED AND {key} IS DISTINCT FROM {literal(f'attempt {attempt}')}"


def insert(columns: Columns) -> str:
    names = list(map(identifier, columns))
    return f"INSERT ({', '.join(names)}) VALUES ({', '.join(f'batch.{name}' for name in names)})"


def update(names: list[str], *, keeps_absent: bool = False) -> str:
    def value(name: str) -> str:
        given = f"batch.{identifier(name)}"
        return f"IF({lacks(name, 'batch.')}, stored.{identifier(name)}, {given})" if keeps_absent else given

    return f"UPDATE SET {', '.join(f'stored.{identifier(name)} = {value(name)}' for name in names)}"


def merge_statement(contract: Contract, table: str, batch: Relation, attempt: str) -> str:
    """The MERGE of `batch`, which has one row per key, and its columns exactly as `table` types them."""
    view, columns = batch.sql, batch.columns
    spec, lineage, deletes = contract.target, contract.lineage.columns, contract.target.deletes
    not_older = "TRUE"
    if spec.sequence_by:
        ours, theirs = (sequence(contract, side, columns, spec.sequence_by) for side in ("batch", "stored"))
        not_older = f"{ours} >= {theirs}"
    first_written = [lineage[fact] for fact in ("created_at", "created_by") if fact in lineage]
    changing = [name for name in columns if not find(name, first_written)]
    clauses = [
        f"WHEN MATCHED AND {not_older} THEN {update(changing, keeps_absent=hidden.LACKS in batch.hidden)}",
        f"{not_matched(spec, attempt)} THEN {insert(columns)}",
    ]
    if deletes and deletes.flag:
        # A delete record often holds little but its key, so the stored values stay.
        stamps = [deletes.op_field, *spec.sequence_by, *soft_delete_columns(contract), *lineage.values()]
        flagging = update([name for name in changing if find(name, stamps)])
        clauses.insert(0, f"WHEN MATCHED AND {not_older} AND {is_delete(deletes, 'batch.')} THEN {flagging}")
    elif deletes:
        clauses.insert(0, f"WHEN MATCHED AND {not_older} AND {is_delete(deletes, 'batch.')} THEN DELETE")
        clauses[-1] = (
            f"{not_matched(spec, attempt)} AND NOT {is_delete(deletes, 'batch.')} THEN {insert(columns)}"
        )
    head = f"MERGE INTO {table} AS stored\nUSING {view} AS batch ON {same_key(spec, columns)}"
    return "\n".join([head, *clauses])
