"""The order of a topic's messages with one key, and where a tombstone belongs in it."""

from collections.abc import Sequence
from contextlib import suppress

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.casts.ordering import order_of
from lakelogic_spark.compiler.masking import masked
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.writes.deletes import is_delete
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.topic import OPERATION
from lakelogic_spark.sql import hidden, places
from lakelogic_spark.sql.quoting import all_of, identifier
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import STRING, TIMESTAMP, Columns, DataType, find

ARRIVAL = hidden.PREFIX + "arrival"
IS_TOMBSTONE = places.is_tombstone(hidden.FILE)
_HELD, _HELD_KEY, _NEWEST = (hidden.PREFIX + name for name in ("held", "held_key", "newest"))


def has_places(scope: Scope) -> bool:
    return scope.contract.source.topic is not None and hidden.FILE in scope.rows.hidden


def require_operation(scope: Scope, before: Columns) -> None:
    """After a step: the user has not named our column for the operation, so may not know to keep it."""
    deletes, rows = scope.contract.target.deletes, scope.rows
    is_gone = not (rows.open or find(OPERATION, rows.columns))
    if deletes and deletes.op_field == OPERATION and OPERATION in before and is_gone:
        message = f"{scope.label} drops the column {OPERATION}, which tells deletes from other messages"
        raise SpecError(message, scope.flow.where, "Select it too.")


def add_arrival(scope: Scope, keys: Sequence[str]) -> None:
    """Add `ARRIVAL`, which orders a key's rows by offset, and its partitions by their latest time."""
    rows, partition = scope.flow.count_and_split(), places.partition_at(hidden.FILE)
    peers = f"PARTITION BY {', '.join(keys)} ORDER BY {partition} RANGE BETWEEN CURRENT ROW AND CURRENT ROW"
    arrival = (
        f"named_struct('t', max({places.time_at(hidden.FILE)}) OVER ({peers}), "
        f"'p', {partition}, 'o', {places.offset_at(hidden.FILE)})"
    )
    scope.flow.query(rows.expressions({ARRIVAL: arrival}), f"FROM {rows.sql}", role="arrival")


def place_tombstones(scope: Scope, keys: Sequence[str]) -> None:
    """A tombstone has only a key, so it takes the sequence of the newest record before it, stored or not.

    Under scd2 it ends the period when it was sent, but not before that record or after the next.
    """
    target = scope.contract.target
    before = f"PARTITION BY {', '.join(keys)} ORDER BY {ARRIVAL}"
    if target.scd2 and target.scd2.timestamp:
        _fill_time(scope, scope.rows.resolve(target.scd2.timestamp, target.scd2.where), before)
    elif target.sequence_by:
        _fill_sequence(scope, [scope.rows.resolve(name, target.where) for name in target.sequence_by], before)


def _fill_sequence(scope: Scope, names: list[str], before: str) -> None:
    rows, stored = scope.rows, scope.run.stored

    def record(values: Sequence[str]) -> str:
        """Its first field puts it in order."""
        orders = (
            order_of(
                sql, rows.type_of(name), scope.model_field(name), scope.contract.values, utc=scope.run.utc
            )
            for name, sql in zip(names, values, strict=True)
        )
        order = ", ".join(f"{each.key} AS o{n}" for n, each in enumerate(orders))
        return f"struct(struct({order}) AS o, {', '.join(f'{sql} AS v{n}' for n, sql in enumerate(values))})"

    held = record([_stored(scope, stored, name, rows.type_of(name)) for name in names]) if stored else None
    filled = {name: f"coalesce({identifier(name)}, {_NEWEST}.v{n})" for n, name in enumerate(names)}
    _fill(scope, record(list(map(identifier, names))), held, before, filled)


def _fill_time(scope: Scope, name: str, before: str) -> None:
    scd2, stored, kind = scope.contract.target.scd2, scope.run.stored, scope.rows.type_of(name)
    assert scd2
    time, held = scope.cast(name, TIMESTAMP, scd2.where).value, None
    if stored and find(scd2.current, stored.columns):
        start, end = (_stored(scope, stored, column, TIMESTAMP) for column in (scd2.start, scd2.end))
        is_open = f"try_cast({identifier(scd2.current)} AS BOOLEAN)"
        # Ordered by its start, so that the last version wins whether it has ended or not.
        held = f"struct({start} AS o, IF({is_open}, {start}, {end}) AS t, NOT {is_open} AS is_gone)"
    own = f"struct({time} AS o, {time} AS t, {is_delete(scope.contract.target.deletes)} AS is_gone)"
    following = f"min({time}) OVER ({before} DESC ROWS UNBOUNDED PRECEDING)"
    sent = f"least({places.time_at(hidden.FILE)}, {following})"
    ended = f"IF({_NEWEST}.is_gone, {_NEWEST}.t, greatest({_NEWEST}.t, {sent}))"
    if kind == STRING or kind.is_temporal:
        value = (
            as_text(ended, TIMESTAMP, utc=scope.run.utc) if kind == STRING else f"CAST({ended} AS {kind.sql})"
        )
        _fill(scope, own, held, before, {name: f"coalesce({identifier(name)}, {value})"})


def _fill(scope: Scope, own: str, held: str | None, before: str, filled: dict[str, str]) -> None:
    """`filled` is SQL over the greatest record so far: a row's `own`, or what the target has `held`."""
    rows, stored, key = scope.rows, scope.run.stored, scope.contract.target.key
    clauses = f"FROM {rows.sql}"
    if not (stored and held and all(find(name, stored.columns) for name in key)):
        held = None
    else:
        ours = [_published(scope, name) for name in key]
        theirs = [as_text(identifier(name), stored.type_of(name)) for name in key]
        wanted = f"SELECT {', '.join(ours)} FROM {rows.sql} WHERE {IS_TOMBSTONE}"
        named = ", ".join(f"{sql} AS {_HELD_KEY}{n}" for n, sql in enumerate(theirs))
        newest = (
            f"SELECT {named}, max({held}) AS {_HELD} FROM {stored.sql} "
            f"WHERE ({', '.join(theirs)}) IN ({wanted}) GROUP BY {', '.join(theirs)}"
        )
        same = all_of(f"{sql} = {_HELD_KEY}{n}" for n, sql in enumerate(ours))
        clauses += f" LEFT JOIN ({newest}) ON {IS_TOMBSTONE} AND {same}"
    record = f"IF({IS_TOMBSTONE}, {_HELD if held else 'NULL'}, {own})"
    ranked = f"SELECT *, max({record}) OVER ({before} ROWS UNBOUNDED PRECEDING) AS {_NEWEST} {clauses}"
    values = {name: f"IF({IS_TOMBSTONE}, {sql}, {identifier(name)})" for name, sql in filled.items()}
    scope.flow.query(rows.expressions(values), f"FROM ({ranked})", role="tombstones")
    scope.flow.mark_nondeterministic("tombstones are placed by the target's rows")


def _published(scope: Scope, name: str) -> str:
    """A key column's text as the target has it."""
    operand, field = scope.operand(name), scope.model_field(name)
    return masked(*operand, field, scope.run.salt) if field and field.masking else as_text(*operand)


def _stored(scope: Scope, stored: Relation, name: str, kind: DataType) -> str:
    with suppress(NoCast):
        if found := find(name, stored.columns):
            return cast(identifier(found), stored.columns[found], kind, utc=scope.run.utc).value
    return f"CAST(NULL AS {kind.sql})"
