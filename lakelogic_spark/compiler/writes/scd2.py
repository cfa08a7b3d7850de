"""The SQL of `strategy: scd2`: from a timeline to versions.

A record that changes a tracked column opens a version, and a delete closes one. Any other record belongs to
the version before it, which shows the values of its newest record. Periods, numbers and reasons are worked
out afresh, so the order of arrival does not matter.
"""

from lakelogic_spark.compiler.output import key_hash
from lakelogic_spark.compiler.relation import select_list
from lakelogic_spark.compiler.writes.clauses import insert, not_matched, update
from lakelogic_spark.compiler.writes.comparing import first_written, grouped, same_key
from lakelogic_spark.compiler.writes.timeline import (
    ARRIVED,
    BEGINS,
    CLOSING,
    HAS,
    IN_MEMORY,
    OLD,
    ORIGIN,
    REMEMBERED,
    TIME,
    Timeline,
    adding,
    remembered_columns,
)
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hidden import DELETED, LACKS
from lakelogic_spark.sql.quoting import identifier, identifiers, literal
from lakelogic_spark.sql.types import DATE, find

_OPENS, _CLOSES, _REPEATS, _PERIOD, _NEXT, _NEWEST = (
    hidden.PREFIX + name for name in ("opens", "closes", "repeats", "period", "next", "newest")
)
_SIZE, _SAME, _REMEMBER, _GONE, _REPLACES = (
    hidden.PREFIX + name for name in ("size", "same", "remember", "gone", "replaces")
)


class Versions:
    """What a load changes in an scd2 table and in its memory."""

    def __init__(self, timeline: Timeline, *, first_load: bool) -> None:
        self.timeline, self.table, self.scd2 = timeline, timeline.table, timeline.table.scd2
        self.first_load = first_load

    def changes(self) -> str:
        """A query for the versions to insert, update or delete."""
        table, generated = self.table, self._generated()
        values = {name: identifier(name) for name in table.columns}
        for name in [*table.values, *table.stamps]:
            new, old = f"{_NEWEST}.{identifier(name)}", f"{OLD}.{identifier(name)}"
            stays = f"{OLD} IS NOT NULL" if find(name, first_written(table.contract)) else _SAME
            values[name] = f"IF({stays}, {old}, {new})" if name in table.stamps else new
        periods = (f"{identifier(name)} <=> {OLD}.{identifier(name)}" for name in generated)
        place = f"named_struct('time', {table.time(f'{OLD}.')}, 'start', {OLD}.{identifier(self.scd2.start)})"
        own = {_GONE: f"NOT {_OPENS}", _REPLACES: f"IF({OLD} IS NULL, NULL, {place})"}
        rows = f"{select_list(values | generated | own, [OLD, _SAME])}\nFROM ({self._periods()})"
        differs = f"IF({_GONE}, {OLD} IS NOT NULL, NOT ({_SAME} AND {' AND '.join(periods)}))"
        query = f"SELECT {identifiers([*table.columns, _GONE, _REPLACES])} FROM ({rows}) WHERE {differs}"
        if self.scd2.unknown_member is None:
            return query
        member = table.is_unknown_member("stored.")
        found = f"SELECT count(*) FROM {self.timeline.stored} AS stored WHERE {member}"
        return (
            f"{query}\nUNION ALL SELECT {', '.join(table.unknown_member())}, FALSE, NULL WHERE ({found}) = 0"
        )

    def statement(self, attempt: str) -> str:
        """The MERGE that applies `changes`. Reading the table inside it lets Delta see a concurrent write."""
        table, spec, place = self.table, self.table.contract.target, f"batch.{_REPLACES}"
        on = (
            f"{same_key(spec, table.columns)} AND {place} IS NOT NULL "
            f"AND {table.time('stored.')} <=> {place}.time "
            f"AND stored.{identifier(self.scd2.start)} <=> {place}.start "
            f"AND NOT {table.is_unknown_member('stored.')}"
        )
        values = {name: f"batch.{identifier(name)}" for name in table.columns}
        return (
            f"MERGE INTO {self.timeline.stored} AS stored\nUSING ({self.changes()}) AS batch ON {on}\n"
            f"WHEN MATCHED AND batch.{_GONE} THEN DELETE\nWHEN MATCHED THEN {update(values)}\n"
            f"{not_matched(spec, attempt)} AND NOT batch.{_GONE} THEN {insert(table.columns)}"
        )

    def counts(self) -> str:
        """A query for two numbers: the batch's rows that change a version, and the rows `to_remember`."""
        updates = f"NOT {DELETED} AND NOT {_SAME} AND ({IN_MEMORY} OR NOT {_REPEATS})"
        changes = f"{ORIGIN} = {ARRIVED} AND NOT {CLOSING} AND ({_OPENS} OR {_CLOSES} OR {updates})"
        return f"SELECT count_if({changes}), count_if({_REMEMBER}) FROM ({self._flagged_for_memory()})"

    def to_remember(self) -> str:
        """A query for the memory's new rows."""
        timeline = self.timeline
        has = f"array_except({timeline.value_names}, {LACKS})"
        values = {name: identifier(name) for name in remembered_columns(self.table)}
        values[HAS] = f"IF({DELETED} OR {literal(timeline.omits_nulls)} AND size({LACKS}) = 0, NULL, {has})"
        return f"{select_list(values)} FROM ({self._flagged_for_memory()}) WHERE {_REMEMBER}"

    def _flagged_for_memory(self) -> str:
        """The memory needs each entry that no version shows exactly as it came."""
        unseen = f"{DELETED} OR {_SIZE} > 1 OR size({LACKS}) > 0 OR {IN_MEMORY}"
        needed = f"NOT {CLOSING} AND ({unseen if self.scd2.timestamp else DELETED})"
        # What follows a late record is remembered anew, or it would expire first.
        follows_late = f"bool_or({needed} AND {ORIGIN} = {ARRIVED}) {self._over()}"
        return adding(self._periods(), {_REMEMBER: f"IF({ORIGIN} = {REMEMBERED}, {follows_late}, {needed})"})

    def _over(self, *within: str) -> str:
        return f"OVER ({self.table.window(*within, order=[TIME, DELETED])})"

    def _periods(self) -> str:
        """The timeline, cut into periods. `_SAME` says that the period's stored version has its values."""
        table, over = self.table, self._over()
        tracked = f"struct({', '.join(grouped(self.scd2.track, table.columns))})"
        changed = f"NOT ({tracked} <=> lag({tracked}) {over})" if self.scd2.track else "TRUE"
        was_open = f"(lag({DELETED}) {over} IS FALSE)"
        cuts = {
            _OPENS: f"NOT {DELETED} AND (NOT {was_open} OR {changed})",
            _CLOSES: f"{DELETED} AND {was_open}",
            _REPEATS: f"{table.content()} <=> lag({table.content()}) {over}",
        }
        rows, is_cut = adding(self.timeline.entries(), cuts), f"({_OPENS} OR {_CLOSES})"
        following = f"lead(struct({BEGINS})) {self._over(is_cut)}"
        rows = adding(rows, {_PERIOD: f"count_if({is_cut}) {over}", _NEXT: following})
        ordered = table.window(_PERIOD, order=[TIME, DELETED])
        period = f"OVER ({ordered} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
        stored = f"first(IF({OLD} IS NULL, NULL, {table.content(f'{OLD}.')})) {period}"
        totals = {
            _NEWEST: f"last(struct({identifiers(table.columns)})) {period}",
            _SIZE: f"count(*) {period}",
            _SAME: f"last({table.content()}) {period} <=> {stored}",
        }
        return adding(rows, totals)

    def _generated(self) -> dict[str, str]:
        """The generated columns of an entry that opens a version."""
        table, scd2, over = self.table, self.scd2, self._over(_OPENS)
        is_first, end_type = f"row_number() {over} = 1", table.type(scd2.end)
        start = f"CASE WHEN {is_first} THEN {table.as_start(literal(scd2.first_start))} ELSE {BEGINS} END"
        if table.starts_at_timestamp:
            start = BEGINS  # It is the only record of when the first version arrived.
        ends = (f"CAST({sql} AS {end_type.sql})" for sql in (f"{_NEXT}.{BEGINS}", literal(scd2.last_end)))
        values: dict[str | None, str] = {
            scd2.start: start,
            scd2.end: f"coalesce({', '.join(ends)})",
            scd2.current: f"{_NEXT} IS NULL",
            scd2.version: f"row_number() {over}",
        }
        if scd2.reason:
            tracked = zip(map(literal, scd2.track), grouped(scd2.track, table.columns), strict=True)
            differs = [f"CASE WHEN NOT ({v} <=> lag({v}) {over}) THEN {n} END" for n, v in tracked]
            old = f"{OLD}.{identifier(scd2.reason)}"
            opening = (
                f"coalesce(max(CASE WHEN {old} IN ('initial', 'initial_load') THEN {old} END) "
                f"OVER ({table.window()}), {literal('initial' if self.first_load else 'initial_load')})"
            )
            later = (
                f"coalesce(nullif(concat_ws(',', {', '.join(differs)}), ''), 'all')" if differs else "'all'"
            )
            values[scd2.reason] = f"CASE WHEN {is_first} THEN {opening} ELSE {later} END"
        if scd2.surrogate:
            # Two changes on one day would share a date.
            has_time = scd2.timestamp and table.type(scd2.timestamp).kind.startswith("timestamp")
            exact = f"CASE WHEN {is_first} THEN {literal(scd2.first_start)} ELSE CAST({TIME} AS STRING) END"
            moment = exact if table.type(scd2.start) == DATE and has_time else start
            hashed = key_hash(
                [f"CAST({sql} AS STRING)" for sql in (*map(identifier, table.contract.target.key), moment)]
            )
            random = f"coalesce({OLD}.{identifier(scd2.surrogate)}, uuid())"
            values[scd2.surrogate] = random if scd2.random_surrogate else hashed
        return {
            table.name(name): f"CAST({sql} AS {table.type(name).sql})" for name, sql in values.items() if name
        }
