"""Queries for the replayed rows that would replace, repeat or revive a row of the target."""

from dataclasses import replace

from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.compiler.writes.comparing import same_key, sequence
from lakelogic_spark.compiler.writes.deletes import is_flagged
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import Columns, find
from lakelogic_spark.workflows.replay.plan import ROW

IS_LATEST = "_lakelogic_is_latest"
"""Whether a row is of the last run that wrote to the target."""


def is_unordered(contract: Contract, stored: Columns) -> bool:
    """Whether the target is keyed, and nothing in a row says how new it is."""
    ordering = _ordering(contract)
    return contract.target.is_keyed and not (ordering and all(find(name, stored) for name in ordering))


def clashes(contract: Contract, batch: Relation, stored: Relation, rewritten: Relation) -> list[str]:
    """Queries for `ROW` and a reason. `rewritten` are the keys written by the last run or since."""
    spec, queries = contract.target, []

    def rows(clauses: str, reason: str) -> None:
        queries.append(f"SELECT {ROW}, {literal(reason)} AS note FROM {batch.sql} AS batch {clauses}")

    def meeting(other: Relation, condition: str, join: str = "SEMI") -> str:
        return f"{join} JOIN {other.sql} AS stored ON {condition}"

    for key in _unique_keys(contract):
        if all(find(name, batch.columns) and find(name, stored.columns) for name in key):
            same, named = same_key(replace(spec, key=key), batch.columns), ", ".join(key)
            rows(meeting(stored, same), f"the target already has a row with this {named}")
            rows(
                meeting(batch, f"{same} AND stored.{ROW} != batch.{ROW}"),
                f"another quarantined row has the same {named}",
            )
    if not spec.is_keyed:
        return queries
    same = same_key(spec, batch.columns)
    if is_unordered(contract, stored.columns):
        remedy = "scd2.timestamp_field" if spec.scd2 else "materialization.sequence_by"
        reason = f"the target's row for this key may be newer; set {remedy} to tell"
        rows(meeting(stored, f"{same} AND NOT batch.{IS_LATEST}"), reason)
        rows(meeting(rewritten, same), reason)
    else:
        ours, theirs = (
            sequence(contract, side, batch.columns, _ordering(contract)) for side in ("batch", "stored")
        )
        sign, what = (
            ("=", "a version of the same time") if spec.scd2 else (">=", "a row that is as new or newer")
        )
        rows(meeting(stored, f"{same} AND {theirs} {sign} {ours}"), f"the target has {what} for this key")
    if (
        contract.source.topic
        and spec.deletes
        and spec.soft_delete
        and find(spec.soft_delete.flag, stored.columns)
    ):
        # A tombstone has no sequence of its own to hold against the row's.
        reason = "this key is deleted, maybe by a later message; send the message again"
        rows(meeting(stored, f"{same} AND {is_flagged(contract, 'stored.')}"), reason)
    if spec.deletes and not spec.soft_delete and not spec.scd2:
        rows(
            meeting(stored, same, "ANTI"), "the target lacks this key, which a newer change may have deleted"
        )
    return queries


def changed_since(now: Relation, before: Relation) -> str:
    """A query for the rows of `now` that `before` lacks."""
    shared = [name for name, kind in now.columns.items() if before.columns.get(name) == kind]
    equal = (
        " <=> ".join(sortable(f"{side}.{identifier(name)}", now.columns[name]) for side in ("new", "old"))
        for name in shared
    )
    return f"SELECT * FROM {now.sql} AS new ANTI JOIN {before.sql} AS old ON {' AND '.join(equal) or 'FALSE'}"


def _ordering(contract: Contract) -> tuple[str, ...]:
    scd2 = contract.target.scd2
    return tuple(filter(None, [scd2.timestamp])) if scd2 else contract.target.sequence_by


def _unique_keys(contract: Contract) -> list[tuple[str, ...]]:
    """The keys that no two rows of an overwritten table may share, since it is one batch."""
    if contract.target.strategy != "overwrite":
        return []
    found = list(Effects(contract).unique_keys())
    if contract.fail_on_dataset_error:
        found += [r.columns for r in contract.dataset_rules if (r.kind, r.severity) == ("unique", "error")]
    return found
