"""What service levels measure in the good rows, planned so that the source is not scanned for it."""

import datetime
from collections.abc import Iterator
from dataclasses import replace

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.nested import nested_path, value_at
from lakelogic_spark.compiler.output import generated_columns
from lakelogic_spark.compiler.plan import Count, Measures
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.operations import LOAD_TIME, Availability, Freshness
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import TIMESTAMP, Columns, DataType, find

DAY = 86_400
_TIMES = ("timestamp", "timestamp_ntz", "date", "string")


class Unmeasurable(Exception):
    """Why a level cannot be judged."""


def is_load_time(contract: Contract, level: Freshness) -> bool:
    ours = (LOAD_TIME, contract.lineage.columns.get("processed_at", LOAD_TIME).lower())
    return bool(level.columns) and level.columns[0].lower() in ours


def newest_time(
    contract: Contract, level: Freshness, columns: Columns, now: datetime.datetime, *, utc: bool
) -> tuple[str, str]:
    """A freshness level's column, and SQL for a row's time in seconds.

    A date counts as its end. A time more than a day ahead is a placeholder, and would hide a dead feed.
    """
    name, value, kind = _first(level.columns, columns)
    field = contract.field(name)
    if field and field.masking:
        raise Unmeasurable(f"'{name}' is masked")
    if kind.kind not in _TIMES:
        raise Unmeasurable(f"'{name}' is {kind}, not a date or a timestamp")
    time = cast(value, kind, TIMESTAMP, field.values if field else contract.values, utc=utc).value
    seconds = f"unix_seconds({time})"
    end = f"{seconds} + {DAY}" if (field.type if field else kind).kind == "date" else seconds
    return name, f"IF({seconds} <= {literal(int(now.timestamp()) + DAY)}, {end}, NULL)"


def _first(names: tuple[str, ...], columns: Columns) -> tuple[str, str, DataType]:
    for name in names:
        if found := find(name, columns):
            return found, identifier(found), columns[found]
        if path := nested_path(name, columns):
            try:
                return (name, *value_at(identifier(path.column), columns[path.column], path.keys))
            except NoCast as reason:
                raise Unmeasurable(f"'{name}' has no single value: {reason}") from None
    raise Unmeasurable(f"there is no column {' or '.join(map(repr, names)) or 'to check'}")


def plan_measures(scope: Scope, effects: Effects) -> None:
    """Call it on the good rows. They are measured where the ledger counts them, else from staging."""
    flow, contract, levels = scope.flow, scope.contract, scope.contract.service_levels
    if not flow.catalog.online:
        return _warn_of_unknown_columns(scope)
    measures, used = Measures(flow.rows.view), list[str]()
    for level in (level for level in levels.freshness if not is_load_time(contract, level)):
        try:
            name, seconds = newest_time(contract, level, flow.rows.columns, scope.run.time, utc=scope.run.utc)
            measures.values[level.name] = ("max", seconds)
            used.append(name)
        except Unmeasurable as reason:
            measures.unmeasurable[level.name] = str(reason)
    if wanted := levels.availability:
        try:
            name, value, _ = _first((wanted.column,), flow.rows.columns)
            measures.values["availability"] = ("count", value)
            used.append(name)
        except Unmeasurable as reason:
            measures.unmeasurable["availability"] = str(reason)
    for name, gate in _own_columns(contract) if levels.is_gate else ():
        if why := measures.unmeasurable.get(getattr(gate, "name", "availability")):
            hint = f"{suggest(name, flow.rows.columns)} " * why.startswith("there is no")
            raise SpecError(f"this level cannot be judged: {why}", gate.where, f"{hint}A gate needs it.")
    flow.plan.measures = measures
    if used and not flow.is_staged and not _joins_the_count(scope, effects, measures, used):
        flow.mark_nondeterministic("service levels measure the rows")
        flow.rows = flow.require_staging(flow.rows)
    return None


def _joins_the_count(scope: Scope, effects: Effects, measures: Measures, used: list[str]) -> bool:
    """The last count can be taken just before the one split after it, where the flags tell the good rows."""
    flow = scope.flow
    position, count = [(n, entry) for n, entry in enumerate(flow.plan.counts) if isinstance(entry, Count)][-1]
    if count.query or len(flow.splits) > 1:
        return False
    if flow.splits:
        flagged, applied = flow.splits[0]
        holders = [name if name in flow.rows.columns else name.partition(".")[0] for name in used]
        later = [step for step in scope.contract.steps if step.number not in applied]
        is_same = all(
            flagged.type_of(n) == flow.rows.type_of(n) and find(n, flagged.columns) for n in holders
        )
        if not is_same or not effects.untouched(holders, later):
            return False
        good = f"{hidden.REJECTED_BY} IS NULL"
        measures.view = flagged.view
        measures.values = {n: (f, f"IF({good}, {sql}, NULL)") for n, (f, sql) in measures.values.items()}
    measures.count = flow.plan.counts[position] = replace(count, view=measures.view)
    return True


def _warn_of_unknown_columns(scope: Scope) -> None:
    contract = scope.contract
    known = [*(field.name for field in contract.fields), *scope.rows.columns, *generated_columns(contract)]
    for name, level in _own_columns(contract) if contract.fields else ():
        if not find(name.partition(".")[0], known) and not find(name, known):
            message = f"the model has no field '{name}'; unless the rows do, this level is not judged"
            scope.flow.warn(message, level.where, suggest(name, known))


def _own_columns(contract: Contract) -> Iterator[tuple[str, Freshness | Availability]]:
    """A project's levels name columns that only some of its tables have."""
    levels = contract.service_levels
    for level in levels.freshness:
        if level.where.file == contract.where.file and not is_load_time(contract, level):
            yield level.columns[0], level
    if levels.availability and levels.availability.where.file == contract.where.file:
        yield levels.availability.column, levels.availability
