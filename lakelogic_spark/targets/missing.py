"""The stored keys that a load deletes by lacking them: under a snapshot, a whole source or a replacement."""

from collections.abc import Sequence
from dataclasses import dataclass

from lakelogic_spark.compiler.quarantine import CHECK_GROUP, REPLAY
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.compiler.writes.comparing import grouped, same_key
from lakelogic_spark.compiler.writes.quarantined_keys import KeyUnknown, quarantined_key
from lakelogic_spark.errors import DataError, Problem, warning
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, identifiers, literal
from lakelogic_spark.targets.base import Write

_CERTAIN = hidden.PREFIX + "certain"


@dataclass(frozen=True)
class Missing:
    """A `query` for the keys to delete, None if there are none, and their `count`."""

    query: str | None = None
    count: int = 0
    warnings: Sequence[Problem] = ()


def find_missing(contract: Contract, write: Write, batch: Relation, stored: str, alive: str) -> Missing:
    """Raise if a snapshot lacks too many. `alive` is the condition under which a `stored` row can go."""
    spec, spark, columns = contract.target, write.views.spark, batch.columns
    reconcile, condition = None if write.is_whole else spec.reconcile, alive
    if write.replaces and not write.is_whole:
        condition = f"({write.replaces('stored.')}) IS TRUE AND {alive if spec.deletes_missing else 'TRUE'}"
    rows = f"SELECT * FROM {stored} AS stored WHERE {condition}"
    if reconcile and reconcile.scope:
        theirs, ours = (grouped(reconcile.scope, columns, table) for table in ("stored.", "batch."))
        on = all_of(f"{left} <=> {right}" for left, right in zip(theirs, ours, strict=True))
        rows = f"SELECT * FROM ({rows}) AS stored LEFT SEMI JOIN {batch.sql} AS batch ON {on}"
    firsts = ", ".join(f"first({name}) AS {name}" for name in map(identifier, spec.key))

    def distinct(query: str) -> str:
        groups = ", ".join(grouped(spec.key, columns, "found."))
        return f"SELECT {firsts} FROM ({query}) AS found GROUP BY {groups}"

    def lacked_by(present: str) -> str:
        on = same_key(spec, columns)
        return distinct(f"SELECT * FROM ({rows}) AS stored LEFT ANTI JOIN ({present}) AS batch ON {on}")

    def count(query: str) -> int:
        return int(spark.sql(f"SELECT count(*) FROM ({query})").collect()[0][0])

    present = f"SELECT {identifiers(spec.key)} FROM {batch.sql}"
    if not (lacking := count(lacked_by(present))):
        return Missing()
    try:
        if quarantined := _quarantined_keys(contract, write, batch, stored):
            present += f" UNION ALL SELECT {identifiers(spec.key)} FROM ({quarantined})"
            lacking = count(lacked_by(present))
    except KeyUnknown as reason:
        message = (
            f"the load lacks {lacking:,} of the stored keys, and none is deleted: a quarantined row {reason}"
        )
        hint = "That row may be one of them. Correct it at the source, and load again."
        return Missing(warnings=[warning(message, spec.key_at, hint)])
    if reconcile and lacking and lacking / (total := count(distinct(rows))) > reconcile.max_ratio:
        message = (
            f"the snapshot lacks {lacking:,} of {total:,} {'keys in scope' if reconcile.scope else 'keys'}, "
            f"above deletion.max_delete_ratio {reconcile.max_ratio}"
        )
        raise DataError(
            message, reconcile.where, "The target is untouched. If the load is whole, raise the ratio."
        )
    return Missing(lacked_by(present), lacking) if lacking else Missing()


def _quarantined_keys(contract: Contract, write: Write, batch: Relation, stored: str) -> str | None:
    """A query for the keys of the batch's quarantined rows, if it has any."""
    spec, views = contract.target, write.views
    kinds = write.failed.select(CHECK_GROUP, REPLAY).distinct().collect()  # One for each check group.
    if not kinds:
        return None
    if any(group == "read" for group, _ in kinds):
        raise KeyUnknown("is a line that could not be parsed")
    failed, queries = views.add_input("failed", write.failed), []
    for record in sorted({record for _, record in kinds}):
        key = quarantined_key(contract, record, batch.columns, write.run)
        listed = select_list(key.values | {_CERTAIN: literal(key.is_certain)})
        queries.append(f"{listed} FROM {failed.sql} WHERE {REPLAY} = {literal(record)}")
    keys = "\nUNION ALL ".join(queries)
    blank = any_of(f"{identifier(name)} IS NULL" for name in spec.key)
    # In a file, a key may have been garbled on the way. A table's row that has none stands for no other row.
    doubtful = f"IF({blank}, {literal(not write.is_whole)}, NOT {_CERTAIN})"
    unmatched = f"({keys}) AS batch LEFT ANTI JOIN {stored} AS stored ON {same_key(spec, batch.columns)}"
    if not views.spark.sql(f"SELECT 1 FROM {unmatched} WHERE {doubtful}").isEmpty():
        raise KeyUnknown(f"has no readable {', '.join(spec.key)}")
    return keys
