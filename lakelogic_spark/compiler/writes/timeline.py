"""For scd2: lay each key's stored versions, remembered records and arrivals on one timeline.

An entry is a record or a delete. There is at most one of each at a time, and the delete comes second.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.compiler.writes.absent import lacks, last_known
from lakelogic_spark.compiler.writes.comparing import same_key, sequence
from lakelogic_spark.compiler.writes.deletes import is_delete
from lakelogic_spark.compiler.writes.dimension import Dimension
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.hidden import DELETED, LACKS, VERSION
from lakelogic_spark.sql.quoting import all_of, any_of, identifier, identifiers, literal, literals
from lakelogic_spark.sql.types import BOOLEAN, STRING, TIMESTAMP, Columns, array_of, find

TIME = hidden.PREFIX + "time"
BEGINS = hidden.PREFIX + "begins"
"""An entry's time, as the start column holds it."""
ORIGIN = hidden.PREFIX + "origin"
STORED, REMEMBERED, ARRIVED = range(3)
CLOSING = hidden.PREFIX + "closing"
"""Flags a delete that has no record: the end of a stored period, or a key that the load lacks."""
OLD = hidden.PREFIX + "old"
"""The stored version of the entry's time, as a struct."""
IN_MEMORY = hidden.PREFIX + "in_memory"
"""Whether the memory has an entry of this time."""
HAS = hidden.PREFIX + "has"
"""In the memory, the columns that a record had; NULL if an absent one meant NULL."""

_KEEP, _LAST, _MOVES, _WINS = (hidden.PREFIX + name for name in ("keep", "last", "moves", "wins"))
_DEFAULTS = {
    VERSION: "CAST(NULL AS BIGINT)",
    DELETED: "FALSE",
    CLOSING: "FALSE",
    LACKS: "CAST(array() AS ARRAY<STRING>)",
}
_ENTRY = (TIME, BEGINS, ORIGIN, *_DEFAULTS)


def adding(rows: str, columns: Mapping[str, str]) -> str:
    return f"SELECT *, {', '.join(f'{sql} AS {name}' for name, sql in columns.items())}\nFROM ({rows})"


def remembered_columns(table: Dimension) -> Columns:
    """What the memory keeps of an entry."""
    generated = [name for name in table.scd2.generated if not find(name, [table.scd2.timestamp or ""])]
    own = {TIME: TIMESTAMP, BEGINS: table.type(table.scd2.start), DELETED: BOOLEAN, HAS: array_of(STRING)}
    return own | {name: kind for name, kind in table.columns.items() if not find(name, generated)}


@dataclass(frozen=True)
class Timeline:
    """The entries of the keys in `batch` and in `missing`, which is a query for the keys to close.

    `stored` is a relation with the table's columns, and `remembered` one with `remembered_columns`.
    """

    table: Dimension
    batch: Relation
    run: RunConstants
    stored: str
    remembered: str | None = None
    missing: str | None = None
    is_whole: bool = False
    is_replay: bool = False

    def entries(self) -> str:
        """A query for the entries: the table's columns, and the hidden ones of this module."""
        parts = [self._arrivals(), self._versions(), self._remembered(), self._closings()]
        rows = self._known(self._relevant("\nUNION ALL ".join(filter(None, parts))))
        return self._winners(self._filled(self._brought_forward(rows)))

    @property
    def omits_nulls(self) -> bool:
        return self.run.omits_nulls and not self.is_replay

    @property
    def value_names(self) -> str:
        return _array([name.lower() for name in self.table.values])

    def _entry(self, given: list[str], own: Mapping[str, str]) -> str:
        """The SELECT of one kind of entry, which has the columns `given`."""
        values = {
            name: identifier(name) if find(name, given) else f"CAST(NULL AS {kind.sql})"
            for name, kind in self.table.columns.items()
        }
        return select_list(values | dict.fromkeys(_ENTRY, "NULL") | _DEFAULTS | dict(own))

    def _touched(self, rows: str) -> str:
        spec = self.table.contract.target
        keys = f"SELECT {identifiers(spec.key)} FROM {self.batch.sql}"
        keys += f" UNION ALL {self.missing}" if self.missing else ""
        on = same_key(spec, self.table.columns)
        return f"(SELECT * FROM {rows} AS stored LEFT SEMI JOIN ({keys}) AS batch ON {on})"

    def _now(self) -> dict[str, str]:
        begins = self.table.as_start(literal(self.run.time))
        return {TIME: f"CAST({begins} AS TIMESTAMP)", BEGINS: begins}

    def _arrivals(self) -> str:
        table, spec, given = self.table, self.table.contract.target, list(self.batch.columns)
        own, deleted = self._now(), is_delete(spec.deletes)
        if timestamp := table.scd2.timestamp:
            own = {TIME: table.time(), BEGINS: table.converted(timestamp, table.type(table.scd2.start))}
        absent = _array([] if self.omits_nulls else [n.lower() for n in table.values if not find(n, given)])
        if LACKS in self.batch.hidden:
            absent = f"concat({absent}, coalesce({LACKS}, {_array([])}))"
        own |= {ORIGIN: str(ARRIVED), DELETED: deleted, LACKS: f"IF({deleted}, {_array([])}, {absent})"}
        # Nothing is kept of a delete record but its place.
        blanked = (n for n in table.values if spec.deletes and n in given and not find(n, spec.sequence_by))
        own |= {name: f"IF({deleted}, NULL, {identifier(name)})" for name in blanked}
        return f"{self._entry(given, own)} FROM {self.batch.sql}"

    def _versions(self) -> str:
        """The stored versions, and a delete where a period ends and none begins."""
        table, scd2 = self.table, self.table.scd2
        start, end, time, begins = identifier(scd2.start), identifier(scd2.end), table.time(), None
        rows = f"SELECT * FROM {self._touched(self.stored)} WHERE NOT {table.is_unknown_member()}"
        if scd2.timestamp and not table.starts_at_timestamp:
            # A version that was brought forward starts later than its record says.
            began, stated = (table.converted(scd2.start, TIMESTAMP), table.type(scd2.start))
            begins = table.converted(scd2.timestamp, stated)
            earlier = f"{table.window(order=[began, time])} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING"
            can_move = (
                "TRUE" if table.contract.target.deletes_missing else f"max({time}) OVER ({earlier}) >= {time}"
            )
            usual = f"{begins}, {table.as_start(literal(scd2.first_start))}"
            moved = f"{began} > {time} AND {start} NOT IN ({usual}) AND {can_move}"
            time, begins = f"IF({moved}, {began}, {time})", f"IF({moved}, {start}, {begins})"
        rows = adding(rows, {TIME: time, BEGINS: begins or start})
        following = f"CAST(lead({start}) OVER ({table.window(order=[TIME])}) AS {table.type(scd2.end).sql})"
        is_closed = f"CAST({identifier(scd2.current)} AS BOOLEAN) IS FALSE AND {end} IS NOT NULL"
        rows = adding(rows, {_KEEP: f"{is_closed} AND NOT ({end} <=> {following})"})
        own = {
            TIME: f"IF({CLOSING}, greatest({table.converted(scd2.end, TIMESTAMP)}, {TIME}), {TIME})",
            BEGINS: f"IF({CLOSING}, {table.as_start(end)}, {BEGINS})",
            ORIGIN: str(STORED),
            DELETED: CLOSING,
            CLOSING: CLOSING,
        }
        both = f"LATERAL VIEW explode(IF({_KEEP}, array(FALSE, TRUE), array(FALSE))) AS {CLOSING}"
        return f"{self._entry(list(table.columns), own)} FROM ({rows}) {both}"

    def _remembered(self) -> str | None:
        if not self.remembered:
            return None
        own = {name: name for name in (TIME, BEGINS, VERSION, DELETED)} | {ORIGIN: str(REMEMBERED)}
        own[LACKS] = f"array_except({self.value_names}, coalesce({HAS}, {self.value_names}))"
        return (
            f"{self._entry(list(remembered_columns(self.table)), own)} FROM {self._touched(self.remembered)}"
        )

    def _closings(self) -> str | None:
        own = self._now() | {ORIGIN: str(ARRIVED), DELETED: "TRUE", CLOSING: "TRUE"}
        keys = list(self.table.contract.target.key)
        return f"{self._entry(keys, own)} FROM ({self.missing})" if self.missing else None

    def _changing(
        self, rows: str, changes: Mapping[str, str], keep: str | None = None, old: str = OLD
    ) -> str:
        """The entries with these `changes`, and only those to `keep`. Both may use windows."""
        values = {name: identifier(name) for name in [*self.table.columns, *_ENTRY]} | {OLD: old, **changes}
        if not keep:
            return f"{select_list(values)}\nFROM ({rows})"
        flagged = f"{select_list(values | {_KEEP: keep})}\nFROM ({rows})"
        return f"SELECT {identifiers(values)} FROM ({flagged}) WHERE {_KEEP}"

    def _sequence(self) -> str:
        contract = self.table.contract
        return sequence(contract, "", self.table.columns, contract.target.sequence_by)

    def _relevant(self, rows: str) -> str:
        """Leave out what other entries make void, and fill in `OLD`."""
        table, spec, keep = self.table, self.table.contract.target, []
        key = f"OVER ({table.window()})"
        if table.scd2.timestamp and self.remembered:
            has_record = f"bool_or({ORIGIN} = {REMEMBERED} AND {DELETED}) OVER ({table.window(BEGINS)})"
            keep.append(f"NOT ({ORIGIN} = {STORED} AND {CLOSING} AND {has_record})")
            # If no version comes before a remembered record, someone has deleted the key's rows.
            has_version = f"{TIME} >= min(IF({ORIGIN} = {STORED}, {TIME}, NULL)) {key}"
            keep.append(f"{ORIGIN} != {REMEMBERED} OR {DELETED} OR {has_version}")
        elif not table.scd2.timestamp and spec.sequence_by:
            # The run's time cannot place an older record, so it changes nothing.
            place = self._sequence()
            stays = [f"{ORIGIN} = {STORED}", CLOSING, literal(self.is_whole)]
            stays.append(f"({place} < max(IF({ORIGIN} = {ARRIVED}, NULL, {place})) {key}) IS NOT TRUE")
            if spec.deletes_missing and not spec.deletes:
                stays.append(f"NOT bool_or(CAST({identifier(table.scd2.current)} AS BOOLEAN)) {key}")
            keep += [f"{ORIGIN} != {REMEMBERED}", any_of(stays)]
        old = f"IF({ORIGIN} = {STORED} AND NOT {DELETED}, struct({identifiers(table.columns)}), NULL)"
        return self._changing(rows, {}, all_of(keep) if keep else None, old)

    def _known(self, rows: str) -> str:
        """Of what was known about a time, keep what was remembered last: a version has later values too."""
        if not self.remembered:
            return rows
        known = self.table.window(
            TIME, DELETED, f"{ORIGIN} = {ARRIVED}", order=[f"{VERSION} DESC NULLS LAST"]
        )
        return self._changing(rows, {}, f"row_number() OVER ({known}) = 1", self._old())

    def _old(self) -> str:
        return f"first({OLD}, TRUE) OVER ({self.table.window(TIME, DELETED)})"

    def _brought_forward(self, rows: str) -> str:
        """Where a load says what is current, its word comes last: at the run's time, or the last entry's.

        That moves the closing of a missing key, and the newest record of a key that returns with an old time.
        """
        table, spec = self.table, self.table.contract.target
        if self.is_replay or not (spec.deletes_missing or self.is_whole):
            return rows
        key, now = f"OVER ({table.window()})", self._now()
        facts = (
            f"{TIME}, {BEGINS}, {DELETED}, {CLOSING}, {table.time()} AS stated, {table.content()} AS content"
        )
        last = f"max_by(struct({facts}), IF({ORIGIN} = {ARRIVED}, NULL, struct({TIME}, {DELETED}))) {key}"
        is_newest = f"{ORIGIN} = {ARRIVED} AND {TIME} = max(IF({ORIGIN} = {ARRIVED}, {TIME}, NULL)) {key}"
        rows = adding(rows, {_LAST: last, _MOVES: is_newest})
        always = (
            self.is_whole or not table.scd2.timestamp or bool(spec.reconcile and table.starts_at_timestamp)
        )
        was_moved = f"{_LAST}.stated < {_LAST}.{TIME} AND {TIME} >= {_LAST}.stated"
        reasons = any_of([literal(always), CLOSING, f"{_LAST}.{CLOSING}", was_moved])
        moves = f"{_MOVES} AND {TIME} < {_LAST}.{TIME} AND {reasons}"
        repeats = f"{DELETED} = {_LAST}.{DELETED} AND ({DELETED} OR {table.content()} <=> {_LAST}.content)"
        joins_last = f"{repeats} OR {_LAST}.{TIME} >= {now[TIME]}"
        moved = {n: f"IF({moves}, IF({joins_last}, {_LAST}.{n}, {now[n]}), {n})" for n in (TIME, BEGINS)}
        return self._changing(rows, moved)

    def _filled(self, rows: str) -> str:
        """A record takes the columns that it lacks from the entry before it."""
        table = self.table
        has_all = self.omits_nulls or all(find(name, self.batch.columns) for name in table.values)
        if has_all and LACKS not in self.batch.hidden and not self.remembered:
            return rows
        window = table.window(order=[TIME, DELETED, ORIGIN])
        values = {
            name: f"IF({lacks(name)}, ({last_known(name, window, f'{DELETED} OR {lacks(name)}')}).value, "
            f"{identifier(name)})"
            for name in table.values
        }
        corrected = f"lag({LACKS}) OVER ({table.window(TIME, DELETED, order=[ORIGIN])})"
        return self._changing(
            rows, values | {LACKS: f"array_intersect({LACKS}, coalesce({corrected}, {LACKS}))"}
        )

    def _winners(self, rows: str) -> str:
        """An arrival takes the place of the entry of its time if it differs, and has no lower sequence."""
        table, spec, content = self.table, self.table.contract.target, self.table.content()
        before, time = f"OVER ({table.window(TIME, DELETED, order=[ORIGIN])})", f"OVER ({table.window(TIME)})"
        wins, void = [f"{ORIGIN} = {ARRIVED}", f"NOT ({content} <=> lag({content}) {before})"], []
        if spec.sequence_by:
            place = self._sequence()
            wins += [] if self.is_whole else [f"({place} < lag({place}) {before}) IS NOT TRUE"]
            void.append(f"NOT {CLOSING} AND {place} < max(IF({DELETED}, NULL, {place})) {time}")
        if spec.deletes_missing or not table.scd2.timestamp:
            void.append(f"{CLOSING} AND bool_or({ORIGIN} = {ARRIVED} AND NOT {DELETED}) {time}")
        rows = adding(rows, {_WINS: all_of(wins)})
        first = f"row_number() OVER ({table.window(TIME, DELETED, order=[f'{_WINS} DESC', ORIGIN])}) = 1"
        in_memory = f"bool_or({ORIGIN} = {REMEMBERED}) OVER ({table.window(TIME, DELETED)})"
        keep = f"{first} AND ({DELETED} AND {any_of(void)}) IS NOT TRUE"
        return self._changing(rows, {IN_MEMORY: in_memory}, keep, self._old())


def _array(names: list[str]) -> str:
    return f"CAST(array({literals(names)}) AS ARRAY<STRING>)"
