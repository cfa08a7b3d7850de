"""The last projection: the model's order, masks and lineage."""

from functools import partial

from lakelogic_spark.compiler.checks.groups import CheckGroup
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.masking import REDACTED, masked
from lakelogic_spark.compiler.nested import nested_path, rewritten_at
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.writes.deletes import soft_delete_columns, soft_delete_values
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.topic import COLUMN_PREFIX
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import STRING, Columns, find


def generated_columns(contract: Contract) -> set[str]:
    """The columns that we add, in lower case. A model may list them, and no source need supply them."""
    target = contract.target
    names = [*contract.lineage.columns.values(), target.surrogate_key]
    names += [name for name in target.scd2.generated if name != target.scd2.timestamp] if target.scd2 else []
    names += soft_delete_columns(contract)
    return {name.lower() for name in names if name}


def unknown_columns(contract: Contract, columns: Columns) -> list[str]:
    """The columns that the model does not list, in alphabetical order; ours are not unknown."""
    known = {*(field.name.lower() for field in contract.fields), *generated_columns(contract)}
    known |= {path.column.lower() for field in contract.fields if (path := nested_path(field.name, columns))}
    known |= {name.lower() for name in contract.lineage.preserved.values()}
    if contract.target.deletes:
        known.add(contract.target.deletes.op_field.lower())
    ours = ("_lakelogic_", "_upstream_lakelogic_", *([COLUMN_PREFIX] if contract.source.topic else ()))
    listed = (name for name in columns if name.lower() not in known and not name.startswith(ours))
    return sorted(listed, key=str.lower) if contract.fields else []


def key_hash(parts: list[str]) -> str:
    """A surrogate key: the first 16 hex digits of SHA-256 over the texts, joined by pipes."""
    return f"left(sha2(concat_ws('|', {', '.join(parts)}), 256), 16)"


def preserve_upstream(scope: Scope) -> None:
    """Rename the incoming columns that our own lineage would replace."""
    rows, renamed = scope.rows, {}
    for old, new in scope.contract.lineage.preserved.items():
        if found := find(old, rows.columns):
            renamed[found] = new
        elif not rows.open:
            where = scope.contract.lineage.where
            message = f"the source has no column '{old}' to preserve"
            scope.flow.warn(message, where, suggest(old, rows.columns))
    if renamed:
        kept = {renamed.get(n, n): identifier(n) for n in rows.columns if not find(n, renamed.values())}
        scope.flow.query(kept, f"FROM {rows.sql}", role="upstream")


def project_output(scope: Scope, effects: Effects) -> None:
    flow, contract, run = scope.flow, scope.contract, scope.run
    flow.at("output", "the target", contract.target.where)
    rows = _with_nested_masks(scope)
    generated, unknown = generated_columns(contract), unknown_columns(contract, rows.columns)
    outputs: dict[str, str] = {}
    for field in (field for field in contract.fields if field.name.lower() not in generated):
        if path := nested_path(field.name, rows.columns):
            outputs.setdefault(find(path.column, outputs) or path.column, identifier(path.column))
        else:
            name = rows.resolve(field.name, field.where)
            outputs[find(field.name, outputs) or field.name] = (
                masked(*scope.operand(name), field, run.salt) if field.masking else identifier(name)
            )
    placed = {*map(str.lower, outputs), *generated, *map(str.lower, unknown)}
    ours = [name for name in rows.columns if name.lower() not in placed]
    kept = [*([] if contract.unknown_fields == "drop" else unknown), *ours]
    outputs |= {name: identifier(name) for name in kept} | _masked_origins(scope, effects, kept)
    for name in rows.columns:
        if name.lower() in generated and not name.startswith("_lakelogic_") and not rows.open:
            message = f"column '{name}' is replaced by the generated column of that name"
            flow.warn(message, contract.target.where, "To keep it, rename it.")
    _require_target_columns(scope, outputs, generated)
    if surrogate := contract.target.surrogate_key:
        keys = [find(name, outputs) or name for name in contract.target.key]
        outputs[surrogate] = key_hash(
            [f"CAST({outputs.get(name) or as_text(*scope.operand(name))} AS STRING)" for name in keys]
        )
    outputs |= soft_delete_values(contract, rows.columns, run)
    time, lineage = literal(run.time.replace(microsecond=0)), contract.lineage
    facts = {
        "source": f"coalesce({hidden.FILE}, {literal(run.source)})"
        if hidden.FILE in rows.hidden
        else literal(run.source),
        "processed_at": time,
        "run_id": literal(run.run_id),
        "contract_name": literal(contract.title),
        "domain": literal(lineage.domain),
        "system": literal(lineage.system),
        "created_at": time,
        "created_by": literal(lineage.created_by or run.user),
    }
    outputs |= {column: facts[fact] for fact, column in lineage.columns.items()}
    closed = bool(contract.fields) and contract.unknown_fields == "drop"
    carried = [hidden.LACKS] if flow.plan.absent else []
    carried += [name for name in rows.hidden if name == hidden.VALUES_FROM]
    flow.query(outputs, f"FROM {rows.sql}", carried=carried, closed=closed)


def _with_nested_masks(scope: Scope) -> Relation:
    for field in scope.contract.masked:
        if path := nested_path(field.name, scope.rows.columns):
            mask = partial(masked, field=field, salt=scope.run.salt)
            value = rewritten_at(*scope.operand(path.column), path.keys, mask, literal(REDACTED))
            scope.flow.assign({path.column: value})
            if scope.rows.columns[path.column] == STRING and not scope.rows.open:
                message = f"'{path.column}' is text, so all of it is redacted to mask '{field.name}'"
                scope.flow.warn(message, field.where, "To keep its other keys, give it a struct or map type.")
    return scope.rows


def _masked_origins(scope: Scope, effects: Effects, kept: list[str]) -> dict[str, str]:
    """Mask the columns outside the model that a masked field was made from."""
    rows, target = scope.rows, scope.contract.target
    needed = [*target.key, *target.sequence_by, *target.partition_by]
    needed += target.reconcile.scope if target.reconcile else ()
    columns = {name: rows.columns[name] for name in kept if not find(name, needed)}
    origins = effects.masks(CheckGroup(0, "output", "post", columns, applied=tuple(effects.by_number)))
    for name, field in origins.items() if not rows.open else ():
        message = f"column '{name}' is masked too, as '{field.name}' is made from it"
        scope.flow.warn(message, field.where, "Drop it, or list it in the model.")
    return {name: masked(*scope.operand(name), field, scope.run.salt) for name, field in origins.items()}


def _require_target_columns(scope: Scope, outputs: dict[str, str], generated: set[str]) -> None:
    contract, target = scope.contract, scope.contract.target
    is_closed = (bool(contract.fields) and contract.unknown_fields == "drop") or not scope.rows.open

    def is_missing(name: str) -> bool:
        return is_closed and not find(name, outputs) and name.lower() not in generated

    identifying = [*(target.key if target.is_keyed else ()), *target.sequence_by]
    identifying += target.reconcile.scope if target.reconcile else ()
    ordering = [
        *target.sequence_by,
        *([target.scd2.timestamp] if target.scd2 and target.scd2.timestamp else []),
    ]
    deciding = [
        *(target.scd2.track if target.scd2 else ()),
        *([target.deletes.op_field] if target.deletes else []),
    ]
    for name in [*identifying, *ordering, *deciding, *target.partition_by, *target.cluster_by]:
        field = contract.field(name)
        if (
            field
            and field.masking
            and (name in ordering or (name in identifying and field.masking != "hash"))
        ):
            message = f"{target.strategy} needs the values of '{name}', which masking would erase"
            hint = "Mask a key with 'hash', and leave the ordering column unmasked."
            raise SpecError(message, field.where, hint)
        if is_missing(name):
            message = f"the output has no column '{name}'"
            raise SpecError(message, target.where, f"{suggest(name, outputs)} Or list it in the model.")
    if contract.reprocess_column and is_missing(contract.reprocess_column):
        message = f"the output has no column '{contract.reprocess_column}', so a backfill would stop"
        scope.flow.warn(message, target.where, suggest(contract.reprocess_column, outputs))
