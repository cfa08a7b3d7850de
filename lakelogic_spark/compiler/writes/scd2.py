"""The SQL of `strategy: scd2`.

For each key in the batch, its stored versions and its arrivals are laid on one timeline. An entry
that changes no tracked column is left out, and periods, numbers and reasons are worked out afresh.
So the order in which changes arrive matters as little as it can.
"""

from dataclasses import dataclass

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.constants import Constant
from lakelogic_spark.compiler.output import key_hash
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import select_list
from lakelogic_spark.compiler.writes.absent import lacks, last_known
from lakelogic_spark.compiler.writes.merge import insert, not_matched, same_key, update
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import Scd2
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import all_of, identifier, identifiers, literal
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import BIGINT, BOOLEAN, DATE, STRING, TIMESTAMP, Columns, DataType, find

_TIME, _BEGINS, _STORED, _REPLACES, _OLD, _WINS, _KEPT, _GONE, _DIFFERS = (
    hidden.PREFIX + name
    for name in ("time", "begins", "stored", "replaces", "old", "wins", "kept", "gone", "differs")
)


def scd2_columns(contract: Contract, batch: Columns) -> Columns:
    """The batch's columns and the generated ones, which have the model's types where it lists them."""
    scd2 = contract.target.scd2
    assert scd2 is not None
    usual = {
        scd2.surrogate: STRING, scd2.start: TIMESTAMP, scd2.end: TIMESTAMP, scd2.current: BOOLEAN,
        scd2.version: BIGINT, scd2.reason: STRING,
    }  # fmt: skip
    generated = {
        name: field.type if (field := contract.field(name)) else kind for name, kind in usual.items() if name
    }
    for name, kind in generated.items():
        is_period = name in (scd2.start, scd2.end)
        if not (
            kind == STRING
            or kind == usual[name]
            or (is_period and kind.is_temporal)
            or (name == scd2.version and kind.is_integer)
        ):
            field = contract.field(name)
            message = f"scd2 cannot write '{name}' as {kind}"
            raise SpecError(message, field.where if field else None, f"Declare it as {usual[name]}.")
    return batch | {name: kind for name, kind in generated.items() if not find(name, batch)}


@dataclass(frozen=True)
class Timeline:
    """Builds an scd2 load's SQL. It writes `columns`, of which the batch has those `arriving`.

    `has_flags` says that the batch has `hidden.LACKS`.
    """

    contract: Contract
    scd2: Scd2
    columns: Columns
    arriving: tuple[str, ...]
    run: RunConstants
    has_flags: bool = False

    def changes(self, batch: str, stored: str, *, first_load: bool) -> str:
        """A query for the versions to insert, update or delete. `stored` is a relation with `columns`."""
        scd2, generated = self.scd2, self._generated(first_load)
        is_new = f"NOT {_STORED} OR NOT ({_OLD} <=> {self._period(generated)})"
        values = {name: generated.get(name, identifier(name)) for name in self.columns}
        kept = select_list(values | {_GONE: "FALSE", _DIFFERS: is_new}, [_REPLACES])
        gone = select_list(
            {name: identifier(name) for name in self.columns} | {_GONE: "TRUE", _DIFFERS: "TRUE"}, [_REPLACES]
        )
        query = (
            f"WITH entries AS ({self._entries(batch, stored)})\n"
            f"SELECT {identifiers([*self.columns, _GONE, _REPLACES])} "
            f"FROM (\n{kept} FROM entries WHERE {_KEPT}\n"
            f"UNION ALL {gone} FROM entries WHERE NOT {_KEPT} AND {_REPLACES} IS NOT NULL\n) WHERE {_DIFFERS}"
        )
        if scd2.unknown_member is None:
            return query
        absent = f"(SELECT count(*) FROM {stored} AS stored WHERE {self._is_unknown_member('stored.')}) = 0"
        return f"{query}\nUNION ALL SELECT {', '.join(self._unknown_member())}, FALSE, NULL WHERE {absent}"

    def check(self) -> None:
        """Raise now for settings that do not fit the columns."""
        if self.scd2.unknown_member is not None:
            self._unknown_member()

    def statement(self, table: str, changes: str, attempt: str) -> str:
        """The MERGE that applies `changes`. Reading the table inside it lets Delta see a concurrent write."""
        on = (
            f"{same_key(self.contract.target, self.columns)} AND {self._time('stored.', stored=True)} = "
            f"batch.{_REPLACES} AND NOT {self._is_unknown_member('stored.')}"
        )
        return (
            f"MERGE INTO {table} AS stored\nUSING ({changes}) AS batch ON {on}\n"
            f"WHEN MATCHED AND batch.{_GONE} THEN DELETE\nWHEN MATCHED THEN {update(list(self.columns))}\n"
            f"{not_matched(self.contract.target, attempt)} AND NOT batch.{_GONE} THEN {insert(self.columns)}"
        )

    def _type(self, name: str) -> DataType:
        return self.columns[self._name(name)]

    def _name(self, name: str) -> str:
        return find(name, self.columns) or name

    def _sortable(self, name: str) -> str:
        return sortable(identifier(name), self._type(name))

    def _converted(self, name: str, kind: DataType, table: str = "") -> str:
        field = self.contract.field(name)
        values = field.values if field else self.contract.values
        return cast(table + identifier(name), self._type(name), kind, values, utc=self.run.utc).value

    def _time(self, table: str = "", *, stored: bool) -> str:
        """When a change happened. With the key, it identifies a version."""
        scd2 = self.scd2
        if scd2.timestamp or stored:
            return self._converted(scd2.timestamp or scd2.start, TIMESTAMP, table)
        return f"CAST({self._begins(stored=False)} AS TIMESTAMP)"

    def _begins(self, *, stored: bool) -> str:
        """That time, as the start column holds it."""
        scd2, kind = self.scd2, self._type(self.scd2.start)
        if scd2.timestamp:
            return self._converted(scd2.timestamp, kind)
        return identifier(scd2.start) if stored else f"CAST({literal(self.run.time)} AS {kind.sql})"

    def _window(self, *order: str) -> str:
        keys = [self._sortable(name) for name in self.contract.target.key]
        return f"PARTITION BY {', '.join(keys)} ORDER BY {', '.join([_TIME, *order])}"

    def _period(self, values: dict[str, str] | None = None) -> str:
        names = [self._name(name) for name in self.scd2.generated]
        fields = (f"{literal(name)}, {(values or {}).get(name, identifier(name))}" for name in names)
        return f"named_struct({', '.join(fields)})"

    def _entries(self, batch: str, stored: str) -> str:
        """The timeline. `_KEPT` flags the versions; `_REPLACES` is the time of the stored one, if any."""
        scd2, spec = self.scd2, self.contract.target
        blank = {
            name: identifier(name) if name in self.arriving else f"CAST(NULL AS {kind.sql})"
            for name, kind in self.columns.items()
        }
        arrivals = select_list(
            blank
            | {_TIME: self._time(stored=False), _BEGINS: self._begins(stored=False), _STORED: "FALSE"}
            | ({hidden.LACKS: hidden.LACKS} if self.has_flags else {})
        )
        versions = select_list(
            {name: identifier(name) for name in self.columns}
            | {_TIME: self._time(stored=True), _BEGINS: self._begins(stored=True), _STORED: "TRUE"}
            | ({hidden.LACKS: "NULL"} if self.has_flags else {})
        )
        touched = f"{stored} AS stored LEFT SEMI JOIN {batch} AS batch ON {same_key(spec, self.columns)}"
        both = (
            f"{arrivals} FROM {batch}\nUNION ALL {versions} FROM (SELECT * "
            f"FROM {touched}) WHERE NOT {self._is_unknown_member()}"
        )
        stamps = [*self.contract.lineage.columns.values(), *scd2.generated]
        both = self._carried_forward(both, stamps)
        compared = scd2.track or [name for name in self.arriving if not find(name, stamps)]
        content = f"struct({', '.join(map(self._sortable, compared))})"
        moment = self._window().replace(" ORDER BY ", ", ")
        # Of an arrival and a version at one moment, the arrival wins only if it corrects something.
        corrects = f"min({content}) OVER ({moment}) != max({content}) OVER ({moment})"
        alone = f"count(*) OVER ({moment}) = 1"
        flagged = (
            f"SELECT *, max(CASE WHEN {_STORED} THEN {_TIME} END) OVER ({moment}) AS {_REPLACES}, "
            f"first(CASE WHEN {_STORED} THEN {self._period()} END, TRUE) OVER ({moment}) AS {_OLD}, "
            f"{alone} OR {_STORED} != ({corrects}) AS {_WINS} FROM ({both})"
        )
        changed = f"NOT ({content} <=> lag({content}) OVER ({self._window()}))" if scd2.track else "TRUE"
        return f"SELECT *, {changed} AS {_KEPT} FROM ({flagged}) WHERE {_WINS}"

    def _carried_forward(self, entries: str, stamps: list[str]) -> str:
        """An arrival takes the columns that it lacks from the entry before it."""
        unknown = {
            name: lacks(name) if name in self.arriving else f"NOT {_STORED}"
            for name in self.columns
            if not find(name, stamps)
            and (self.has_flags if name in self.arriving else not self.run.omits_nulls)
        }
        window = self._window(f"{_STORED} DESC")
        values = {name: identifier(name) for name in self.columns}
        values |= {name: f"({last_known(name, window, sql)}).value" for name, sql in unknown.items()}
        return f"{select_list(values, [_TIME, _BEGINS, _STORED])} FROM ({entries})" if unknown else entries

    def _generated(self, first_load: bool) -> dict[str, str]:
        scd2, over = self.scd2, f"OVER ({self._window()})"
        start_type, end_type = self._type(scd2.start), self._type(scd2.end)
        is_first = f"row_number() {over} = 1"
        start = (
            f"CASE WHEN {is_first} THEN CAST({literal(scd2.first_start)} "
            f"AS {start_type.sql}) ELSE {_BEGINS} END"
        )
        if (scd2.timestamp or "").lower() == scd2.start.lower():
            start = _BEGINS  # It is the only record of when the first version arrived.
        end = (
            f"coalesce(CAST(lead({_BEGINS}) {over} AS {end_type.sql}), "
            f"CAST({literal(scd2.last_end)} AS {end_type.sql}))"
        )
        values: dict[str | None, str] = {
            scd2.start: start,
            scd2.end: end,
            scd2.current: f"lead({_TIME}) {over} IS NULL",
            scd2.version: f"row_number() {over}",
        }
        if scd2.reason:
            tracked = {literal(name): self._sortable(name) for name in scd2.track}
            differs = [f"CASE WHEN NOT ({v} <=> lag({v}) {over}) THEN {n} END" for n, v in tracked.items()]
            old = f"{_OLD}.{identifier(self._name(scd2.reason))}"
            whole_key = f"OVER ({self._window().partition(' ORDER BY ')[0]})"
            opening = (
                f"coalesce(max(CASE WHEN {old} IN ('initial', 'initial_load') "
                f"THEN {old} END) {whole_key}, {literal('initial' if first_load else 'initial_load')})"
            )
            later = f"concat_ws(',', {', '.join(differs)})" if differs else "'all'"
            values[scd2.reason] = f"CASE WHEN {is_first} THEN {opening} ELSE {later} END"
        if scd2.surrogate:
            # Two changes on one day would share a date.
            has_time = scd2.timestamp and self._type(scd2.timestamp).kind.startswith("timestamp")
            exact = f"CASE WHEN {is_first} THEN {literal(scd2.first_start)} ELSE CAST({_TIME} AS STRING) END"
            moment = exact if start_type == DATE and has_time else start
            hashed = key_hash(
                [f"CAST({sql} AS STRING)" for sql in (*map(identifier, self.contract.target.key), moment)]
            )
            random = f"coalesce({_OLD}.{identifier(self._name(scd2.surrogate))}, uuid())"
            values[scd2.surrogate] = random if scd2.random_surrogate else hashed
        return {
            self._name(name): f"CAST({sql} AS {self._type(name).sql})" for name, sql in values.items() if name
        }

    def _is_unknown_member(self, table: str = "") -> str:
        scd2 = self.scd2
        if scd2.unknown_member is None:
            return "FALSE"
        values = dict(zip(self.columns, self._unknown_member(), strict=True))
        names = (
            [scd2.version or scd2.surrogate] if scd2.version or scd2.surrogate else self.contract.target.key
        )
        return all_of(f"{table}{identifier(str(name))} <=> {values[self._name(str(name))]}" for name in names)

    def _unknown_member(self) -> list[str]:
        scd2, settings = self.scd2, self.scd2.unknown_member
        assert settings is not None
        fixed = {
            scd2.surrogate: settings.get("surrogate_key_value", "-1"), scd2.start: scd2.first_start,
            scd2.end: scd2.last_end, scd2.current: True, scd2.version: 0,
        }  # fmt: skip
        given = {self._name(name): literal(value) for name, value in fixed.items() if name}
        for name in settings.section("default_values"):
            defaults = settings["default_values"]
            if not find(name, self.columns):
                message = f"the output has no column '{name}'"
                raise SpecError(message, defaults.key_at(name), suggest(name, self.columns))
            given[self._name(name)] = Constant.at(defaults, name).compared_with(name, self._type(name))

        def usual(kind: DataType) -> str:
            if kind.is_temporal:
                return literal(scd2.first_start)
            others = {"string": "'Unknown'", "boolean": "FALSE"}
            return "-1" if kind.is_numeric else others.get(kind.kind, "NULL")

        return [
            f"try_cast({given.get(name) or usual(kind)} AS {kind.sql})" for name, kind in self.columns.items()
        ]
