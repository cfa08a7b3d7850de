"""For merge and scd2: bring a batch down to one row per key, or per key and time."""

from lakelogic_spark.compiler.casts.ordering import unordered_check
from lakelogic_spark.compiler.checks.groups import Check, Conversion
from lakelogic_spark.compiler.output import generated_columns, unknown_columns
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.writes.absent import fill_from_batch
from lakelogic_spark.compiler.writes.deletes import is_delete
from lakelogic_spark.compiler.writes.messages import ARRIVAL, add_arrival, has_places, place_tombstones
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, identifiers
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import TIMESTAMP, find

_PLACE, _VARIANT, _COPY, _AGREES = (hidden.PREFIX + name for name in ("place", "variant", "copy", "agrees"))
_LAST = hidden.PREFIX + "last"


def one_row_per_key(scope: Scope, *, already_unique: bool) -> None:
    """Remove older rows and copies. Newest rows that disagree are quarantined, unless told to pick one."""
    flow, target = scope.flow, scope.contract.target
    where = target.key_at
    flow.at("post", "the keys", where)
    keys = [scope.rows.resolve(name, where) for name in target.key]
    sequence = [scope.rows.resolve(name, target.where) for name in target.sequence_by]
    groups = [sortable(*scope.operand(name)) for name in keys]
    already_unique = already_unique and not scope.run.has_tombstones
    if has_places(scope) and not already_unique:
        add_arrival(scope, groups)
        if scope.run.has_tombstones:
            place_tombstones(scope, groups)
    unknown = {name: condition for name in sequence if (condition := scope.order(name).unknown)}
    flow.add_checks(
        "sequence",
        checks=[unordered_check(n, scope.model_field(n), sql, where) for n, sql in unknown.items()],
    )
    if target.scd2 and target.scd2.timestamp:
        name = scope.rows.resolve(target.scd2.timestamp, target.scd2.where)
        time = Conversion(name, scope.cast(name, TIMESTAMP, target.scd2.where), TIMESTAMP)
        rule = f"{name}_required_for_scd2"
        message = f"[post] Rule failed: {rule} ({name} IS NOT NULL)"
        blank = Check(rule, f"NOT ({time.cast.null_is_valid})", message, "completeness")
        checks = [*time.checks(), blank] if time.cast.null_is_valid else []
        if target.deletes and not checks:  # The rules let a delete record's NULLs pass.
            checks = [Check(rule, f"{identifier(name)} IS NOT NULL", message, "completeness")]
        flow.add_checks("times", checks=checks)
        groups.append(time.cast.value)
        if target.deletes and set(sequence) - {
            name
        }:  # The timeline orders a delete and a record of one time.
            groups.append(is_delete(target.deletes))
    if target.deletes and (operation := find(target.deletes.op_field, scope.rows.columns)):
        code = f"coalesce(left(CAST({identifier(operation)} AS STRING), 40), 'NULL')"
        field, rows = scope.model_field(operation), flow.count_and_split()
        counted = flow.view(
            f"SELECT {code} AS code, count(*) AS n FROM {rows.sql} GROUP BY 1", role="operations"
        )
        flow.plan.operations = None if field and field.masking else counted.view
    if already_unique:
        return
    rows = flow.count_and_split()
    partition = f"PARTITION BY {', '.join(groups)}"
    ordering = [*(scope.order(name).key for name in sequence), *(n for n in rows.hidden if n == ARRIVAL)]
    newest = [f"{value} DESC NULLS LAST" for value in ordering]
    if flow.plan.absent and ordering:
        fill_from_batch(scope, partition, ordering)
        rows = scope.rows
    if target.deletes and target.soft_delete and ordering:
        rows = _with_last_values(scope, partition, ordering, keys, sequence)
    # Rows are copies if they would be published alike, whichever files they came from.
    unpublished = generated_columns(scope.contract)
    if scope.contract.unknown_fields == "drop":
        unpublished |= set(map(str.lower, unknown_columns(scope.contract, rows.columns)))
    rest = [name for name in rows.columns if name.lower() in unpublished or name.startswith("_lakelogic_")]
    order = {name: f"{sortable(*scope.operand(name))} DESC NULLS LAST" for name in rows.columns}
    content = [*newest, *(sql for name, sql in order.items() if name not in rest)]
    origin = [f"{name} DESC" if name == hidden.VALUES_FROM else name for name in rows.hidden]
    whole = ", ".join([*content, *(order[name] for name in rest), *origin] or ["1"])
    copy = f"row_number() OVER ({partition} ORDER BY {whole}) AS {_COPY}"
    if target.pick_one:
        flow.query(rows.expressions(), f"FROM (SELECT *, {copy} FROM {rows.sql}) WHERE {_COPY} = 1")
    else:
        place = f"rank() OVER ({partition} ORDER BY {', '.join(newest)})" if newest else "1"
        latest = f"SELECT * FROM (SELECT *, {place} AS {_PLACE} FROM {rows.sql}) WHERE {_PLACE} = 1"
        ranked = (
            f"SELECT *, {copy}, dense_rank() OVER ({partition} ORDER BY {', '.join(content or ['1'])}) "
            f"AS {_VARIANT} FROM ({latest})"
        )
        agreed = f"SELECT *, max({_VARIANT}) OVER ({partition}) = 1 AS {_AGREES} FROM ({ranked})"
        clauses = f"FROM ({agreed}) WHERE {_COPY} = 1 OR NOT {_AGREES}"
        flow.query(rows.expressions(), clauses, carried=[*rows.hidden, _AGREES])
    flow.mark_nondeterministic(f"{target.strategy} shuffles the rows")
    flow.count_after(f"{target.strategy}_keys")
    if not target.pick_one:
        rule = f"{'__'.join(keys)}_conflict"
        hint = "set materialization.sequence_by, or merge_dedup_guard: true"
        message = f"[post] Rule failed: {rule} (rows with one key disagree and none is newer; {hint})"
        flow.add_checks("keys", checks=[Check(rule, _AGREES, message, "uniqueness", where=where)])


def _with_last_values(
    scope: Scope, partition: str, ordering: list[str], keys: list[str], sequence: list[str]
) -> Relation:
    """A soft delete takes the values of the batch's last row before it, which it is about to displace."""
    rows, deletes = scope.rows, scope.contract.target.deletes
    assert deletes is not None
    names = [name for name in rows.columns if not find(name, [*keys, *sequence, deletes.op_field])]
    if not names or not find(deletes.op_field, rows.columns):
        return rows
    order = ", ".join([*ordering, is_delete(deletes), *(sortable(*scope.operand(name)) for name in names)])
    names += [name for name in rows.hidden if name == hidden.LACKS]
    place = f"struct({identifiers(sequence) or 0}) AS {hidden.VALUES_FROM}"
    alive = f"CASE WHEN NOT {is_delete(deletes)} THEN struct({identifiers(names)}, {place}) END"
    last = f"last({alive}, TRUE) OVER ({partition} ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS {_LAST}"
    filled = {name: f"IF({_LAST} IS NULL, {identifier(name)}, {_LAST}.{identifier(name)})" for name in names}
    filled |= {hidden.VALUES_FROM: f"{_LAST}.{hidden.VALUES_FROM}"} if scope.run.is_load and sequence else {}
    scope.flow.query(
        rows.expressions(filled),
        f"FROM (SELECT *, {last} FROM {rows.sql})",
        carried=[name for name in rows.hidden if name not in filled],
        role="deletes",
    )
    return scope.rows
