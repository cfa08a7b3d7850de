"""The SQL of `strategy: merge`. Running it twice leaves what running it once does.

With `sequence_by`, deletes need the memory. After a hard delete it has the delete's sequence. A soft
delete keeps the values of the newest other record, and the memory has that record's sequence.
"""

from dataclasses import dataclass

from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import Relation, select_list
from lakelogic_spark.compiler.writes.absent import lacks
from lakelogic_spark.compiler.writes.clauses import insert, not_matched, update
from lakelogic_spark.compiler.writes.comparing import (
    content,
    first_written,
    grouped,
    same_key,
    sequence,
    stamps,
)
from lakelogic_spark.compiler.writes.deletes import (
    MISSING_REASON,
    flag_values,
    is_delete,
    is_flagged,
    soft_delete_columns,
)
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import TargetSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import Condition, any_of, identifier, literal
from lakelogic_spark.sql.types import BOOLEAN, Columns, find

_HELD, _MISSING = hidden.PREFIX + "held", hidden.PREFIX + "missing"


def memory_columns(spec: TargetSpec, columns: Columns) -> Columns:
    """What the memory keeps of a record."""
    kept = {name: kind for name, kind in columns.items() if find(name, [*spec.key, *spec.sequence_by])}
    return kept | {hidden.DELETED: BOOLEAN}


@dataclass(frozen=True)
class Merge:
    """A merge of `batch`, which has one row per key, and its columns exactly as the table types them.

    `remembered` is a relation of `memory_columns`, and `missing` a query for the stored keys to delete.
    `replaces` and `is_whole` are as in `Write`.
    """

    contract: Contract
    batch: Relation
    run: RunConstants
    remembered: str | None = None
    missing: str | None = None
    replaces: Condition | None = None
    is_whole: bool = False

    @property
    def spec(self) -> TargetSpec:
        return self.contract.target

    def statement(self, table: str, attempt: str) -> str:
        """Delta rewrites every file in which a row matches, so rows that change nothing are left out."""
        columns, cases = self.batch.columns, self._cases()
        same, rows = same_key(self.spec, columns), self._rows()
        changes = any_of(f"{applies} AND {differs}" for applies, differs, _ in cases)
        picked = f"SELECT *, FALSE AS {_MISSING} FROM {rows} AS batch"
        queries = [
            f"{picked} LEFT ANTI JOIN {table} AS stored ON {same}",
            f"{picked} LEFT SEMI JOIN {table} AS stored ON {same} AND {changes}",
        ]
        clauses = [f"WHEN MATCHED AND {applies} THEN {action}" for applies, _, action in cases]
        if self.missing:
            values = [identifier(name) if find(name, self.spec.key) else "NULL" for name in columns]
            values += ["NULL"] * (len(self.batch.hidden) + bool(self.remembered))
            queries.append(f"SELECT {', '.join(values)}, TRUE FROM ({self.missing})")
            clauses.insert(0, f"WHEN MATCHED AND batch.{_MISSING} THEN {self._delete_missing()}")
        is_new = f"NOT batch.{_MISSING} AND NOT {self._removes()}"
        clauses.append(f"{not_matched(self.spec, attempt)} AND {is_new} THEN {insert(columns)}")
        source = "\nUNION ALL ".join(queries)
        return "\n".join([f"MERGE INTO {table} AS stored\nUSING ({source}) AS batch ON {same}", *clauses])

    def to_remember(self, stored: str | None) -> str:
        """A query for the memory's new rows. `stored` is None if the batch replaces the table."""
        spec, rows = self.spec, self._rows()
        deleted = is_delete(spec.deletes, "batch.")
        clauses, where = f"FROM {rows} AS batch", deleted
        record = self._batch_values() if spec.soft_delete else self._record("batch", "TRUE")
        if spec.soft_delete and stored:
            clauses += f" LEFT JOIN {stored} AS stored ON {same_key(spec, self.batch.columns)}"
            is_new = f"stored.{identifier(spec.key[0])} IS NULL"
            where = f"IF({is_new} OR {self._is_newer()}, {deleted}, {is_delete(spec.deletes, 'stored.')})"
            record = f"IF({is_new} OR {self._has_newer_values()}, {record}, {self._stored_values()})"
        if self.remembered and spec.soft_delete:
            where += f" AND NOT ({record} <=> batch.{_HELD})"
        elif self.remembered:
            where += f" AND {self._order('batch')} > {self._order(f'batch.{_HELD}')}"
        values = {
            name: f"batch.{identifier(name)}" if find(name, spec.key) else f"({record}).{identifier(name)}"
            for name in memory_columns(spec, self.batch.columns)
        }
        return f"{select_list(values)} {clauses} WHERE {where}"

    def _rows(self) -> str:
        """The batch, with what the memory holds for each key."""
        spec, columns = self.spec, self.batch.columns
        own = ", ".join(f"batch.{identifier(name)}" for name in [*columns, *self.batch.hidden])
        if not self.remembered:
            return f"(SELECT {own} FROM {self.batch.sql} AS batch)"
        latest = hidden.VERSION if spec.soft_delete else self._order("known")
        keys = ", ".join(f"first({name}) AS {name}" for name in map(identifier, spec.key))
        held = (
            f"SELECT {keys}, max_by({self._record('known', hidden.DELETED)}, {latest}) AS {_HELD} "
            f"FROM {self.remembered} AS known GROUP BY {', '.join(grouped(spec.key, columns, 'known.'))}"
        )
        joined = f"{self.batch.sql} AS batch LEFT JOIN ({held}) AS held ON {same_key(spec, columns, 'held')}"
        return f"(SELECT {own}, held.{_HELD} FROM {joined})"

    def _cases(self) -> list[tuple[str, str, str]]:
        """For a stored key: when a case applies, whether it then changes anything, and what it does."""
        contract, spec, newer = self.contract, self.spec, self._is_newer()
        names = [name for name in self.batch.columns if not find(name, first_written(contract))]
        lineage = stamps(contract, names)
        # The time of a delete is the run's, unless it repeats a column that is compared.
        unseen = [*lineage, (spec.soft_delete and spec.soft_delete.time_column) or ""]

        def updating(applies: str, written: list[str]) -> tuple[str, str, str]:
            values = {name: self._value(name) for name in [*written, *lineage]}
            compared = {name: self.batch.columns[name] for name in written if not find(name, unseen)}
            ours = content((values[name], kind) for name, kind in compared.items())
            theirs = content((f"stored.{identifier(name)}", kind) for name, kind in compared.items())
            return applies, f"NOT ({ours} <=> {theirs})", update(values)

        if not spec.deletes:
            return [updating(newer, names)]
        if not spec.soft_delete:
            return [(f"{newer} AND {self._removes()}", "TRUE", "DELETE"), updating(newer, names)]
        # A delete record often holds little but its key, so its values are judged apart from the rest.
        own = [spec.deletes.op_field, *spec.sequence_by, *soft_delete_columns(contract)]
        takes = self._has_newer_values()
        return [
            updating(f"{newer} AND {takes}", names),
            updating(f"{newer} AND NOT {takes}", [name for name in names if find(name, own)]),
            updating(f"NOT {newer} AND {takes}", [name for name in names if not find(name, own)]),
        ]

    def _value(self, name: str) -> str:
        given = f"batch.{identifier(name)}"
        if hidden.LACKS not in self.batch.hidden:
            return given
        return f"IF({lacks(name, 'batch.')}, stored.{identifier(name)}, {given})"

    def _delete_missing(self) -> str:
        is_withdrawn = self.replaces and not self.is_whole and not self.spec.deletes_missing
        if not self.spec.soft_delete or is_withdrawn:
            return "DELETE"
        time, lineage = literal(self.run.time.replace(microsecond=0)), self.contract.lineage.columns
        facts = {"processed_at": time, "run_id": literal(self.run.run_id)}
        stamped = {lineage[fact]: sql for fact, sql in facts.items() if fact in lineage}
        return update(flag_values(self.contract, time, MISSING_REASON) | stamped)

    def _removes(self) -> str:
        """Whether the batch's row is a hard delete, or older than one."""
        if self.spec.soft_delete:
            return "FALSE"
        held = f"batch.{_HELD}"
        overtaken = (
            [f"{held} IS NOT NULL AND {self._order(held)} > {self._order('batch')}"]
            if self.remembered
            else []
        )
        return any_of([is_delete(self.spec.deletes, "batch."), *overtaken])

    def _gives_way(self) -> str:
        """Whether the stored row yields whatever its sequence: it is replaced, or its key was missing."""
        returns = f"{is_flagged(self.contract, 'stored.')} AND NOT {is_delete(self.spec.deletes, 'stored.')}"
        replaced = f"({self.replaces('stored.') if self.replaces else 'FALSE'}) IS TRUE"
        return any_of([replaced, returns] if self.spec.deletes_missing else [replaced])

    def _is_newer(self) -> str:
        if self.is_whole or not self.spec.sequence_by:
            return "TRUE"
        return f"({self._gives_way()} OR {self._order('batch')} >= {self._order('stored')})"

    def _has_newer_values(self) -> str:
        """For soft deletes. The values of any other record come before those of a delete."""
        alive = f"(NOT {is_delete(self.spec.deletes, 'batch.')})"
        if self.is_whole or not self.spec.sequence_by:
            return "TRUE" if self.is_whole else alive
        ours, theirs = (
            f"struct(NOT ({record}).{hidden.DELETED} AS alive, {self._order(f'({record})')} AS place)"
            for record in (self._batch_values(), self._stored_values())
        )
        return f"({alive} AND {self._gives_way()} OR {ours} >= {theirs})"

    def _batch_values(self) -> str:
        """The record whose values the batch's row has."""
        own = self._record("batch", is_delete(self.spec.deletes, "batch."))
        if hidden.VALUES_FROM not in self.batch.hidden:
            return own
        earlier = f"batch.{hidden.VALUES_FROM}"
        return f"IF({earlier} IS NULL, {own}, {self._record(earlier, 'FALSE')})"

    def _stored_values(self) -> str:
        """The same for the stored row. If that is not remembered, its values are as new as the row."""
        own = self._record("stored", "FALSE")
        if not self.remembered:
            return own
        return f"IF({is_delete(self.spec.deletes, 'stored.')}, coalesce(batch.{_HELD}, {own}), {own})"

    def _record(self, table: str, deleted: str) -> str:
        fields = (f"{literal(name)}, {table}.{identifier(name)}" for name in self.spec.sequence_by)
        return f"named_struct({literal(hidden.DELETED)}, {deleted}, {', '.join(fields)})"

    def _order(self, table: str) -> str:
        return sequence(self.contract, table, self.batch.columns, self.spec.sequence_by)
