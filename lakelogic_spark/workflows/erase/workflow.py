"""One erasure: look at every table, record the keys' digests, then delete.

In that order, a refusal changes nothing, and an erasure that dies is finished by running it again.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from pyspark.sql import SparkSession

from lakelogic_spark.delta import memory
from lakelogic_spark.delta.erasures import erasure_table, record_erasure
from lakelogic_spark.delta.marks import BatchId, marked_commits
from lakelogic_spark.delta.table import FORMAT_VERSION, Table
from lakelogic_spark.engine.connectors import connectors_for
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.tables import ContractTables, LocationArgument, contract_tables
from lakelogic_spark.errors import DataError, LakelogicError, Problem, RunError, SpecError, nearest, warning
from lakelogic_spark.listeners.registry import LISTENERS
from lakelogic_spark.reports.erasure import ErasureReport, TableErasure
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spark.session import spark_session
from lakelogic_spark.spark.staging import Staging
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.types import find
from lakelogic_spark.targets.salt import SALT_CHECK, check_of
from lakelogic_spark.workflows.erase.contracts import contracts_in
from lakelogic_spark.workflows.erase.holders import HOLDERS, Holder, Search, is_hidden
from lakelogic_spark.workflows.erase.keys import Key, checked_keys, keys_by_contract


def erase(
    contracts: Contract | Sequence[Contract] | str | os.PathLike[str],
    keys: Mapping[str, object],
    spark: SparkSession | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    env: str | None = None,
    target: LocationArgument = None,
    quarantine: LocationArgument = None,
    keep_other_versions: bool = False,
    dry_run: bool = False,
) -> ErasureReport:
    """Remove every row that has one of the `keys`, and keep such rows out. An error has `.report`.

    `contracts` are loaded ones, or a file or folder. `keys` has a value, or a list of them, by column.
    """
    values = checked_keys(
        (column, value)
        for column, given in keys.items()
        for value in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    )
    batch_id = BatchId.of("erase", None)
    report = ErasureReport(
        run_id=batch_id.run_id, dry_run=dry_run, keys={c: len(v) for c, v in values.items()}
    )
    if isinstance(contracts, str | os.PathLike):
        contracts, passed_over = contracts_in(os.fspath(contracts), variables, env)
        report.warn(passed_over)
    listed = [contracts] if isinstance(contracts, Contract) else list(contracts)
    if len(listed) > 1 and (target or quarantine):
        raise SpecError("a target or a quarantine applies to one contract", hint="Use --var or --env.")
    given = {"target": target, "quarantine": quarantine}
    with (
        nullcontext(spark) if spark else spark_session(packages=connectors_for(listed, given)) as session,
        lifecycle(Job(session, batch_id, report), "erase", LISTENERS),
        Views(session, hide_values_in_errors=True) as views,
    ):
        with stage("finding rows"):
            owners = _owners(views, listed, values, target, quarantine)
            _require_known(owners, values)
            for owner in owners:
                owner.inspect(report, keep_other_versions=keep_other_versions)
        if not dry_run:
            with stage("erasing"):
                _carry_out(owners, report)
        if files := [owner for owner in owners if owner.has_plain_files]:
            hint = "Later loads leave the subject out: load it again, and remove the files of earlier loads."
            raise RunError(
                Problem(
                    f"{o.tables.target} is not a Delta table, so no row can be deleted",
                    o.contract.target.where,
                    hint,
                )
                for o in files
            )
        report.status = "succeeded"
    return report


@dataclass
class _Owner:
    """A contract with its tables, its keys, and the `holders` among those tables that exist."""

    contract: Contract
    tables: ContractTables
    keys: Sequence[Key]
    search: Search
    holders: list[Holder] = field(default_factory=list)
    counts: list[TableErasure] = field(default_factory=list)

    def open(self) -> None:
        contract, target = self.contract, self.tables.target
        erasure_table(target).exists()  # Refuses a table of that name that is not ours.
        # An earlier version of the contract may have needed a memory.
        remembered = Table.at(target.spark, target.location.with_suffix(memory.SUFFIX))
        places = {
            "target": target if contract.target.format == "delta" else None,
            "quarantine": self.tables.quarantine,
            "memory": remembered,
            "run log": Table.at(target.spark, contract.run_log) if contract.run_log else None,
        }
        for role, table in places.items():
            is_there = table and table.exists()
            if (
                table
                and is_there
                and (role == "target" or table.properties().get(FORMAT_VERSION, "").startswith(role))
            ):
                self.holders.append(HOLDERS.get(role, Holder)(self.search, contract, role, table, self.keys))

    @property
    def has_plain_files(self) -> bool:
        return self.contract.target.format != "delta" and (
            not self.contract.fields or any(map(self.lists, self.keys))
        )

    def lists(self, key: Key) -> bool:
        return bool(self.contract.field(key.column))

    def form(self, key: Key) -> str:
        declared, stored = self.contract.field(key.column), self._target
        kinds = [declared.type] if declared else []
        kinds += [stored.columns[name]] if stored and (name := find(key.column, stored.columns)) else []
        if any(kind.is_numeric for kind in kinds):
            return "number"
        return "caseless" if key.trail.ignores_case else "text"

    def inspect(self, report: ErasureReport, *, keep_other_versions: bool) -> None:
        if not self._target and self.contract.target.format == "delta":
            report.warn(
                [
                    warning(
                        f"{self.tables.target} does not exist",
                        hint="If it should, check --warehouse, --env and --var.",
                    )
                ]
            )
        for holder in self.holders:
            with self.search.views.explain_errors(f"search {holder.table}"):
                held = {key.given for key, _ in holder.texts}
                lacks = [] if holder.role == "run log" else [k for k in self.keys if k.given not in held]
                masks = [key.column for key in lacks if is_hidden(self.contract, key)]
                absent = [key.column for key in lacks if key.column not in masks]
                count = TableErasure(
                    self.contract.name, holder.role, str(holder.table), holder.count(), absent, masks
                )
                self.counts.append(count)
                report.warn(holder.doubts())
                if holder is self._target:
                    report.warn(self._check_salt(holder, count.rows))
                    if not keep_other_versions:
                        self._require_all_versions(holder)
                if held or count.rows:
                    report.vacuum += [s for s in _purging(holder.table) if s not in report.vacuum]
        report.tables += self.counts

    @property
    def _target(self) -> Holder | None:
        return next((holder for holder in self.holders if holder.role == "target"), None)

    def _check_salt(self, holder: Holder, found: int) -> Iterator[Problem]:
        fields = (self.contract.field(key.column) for key, _ in holder.texts)
        if not (hashed := next((field for field in fields if field and field.masking == "hash"), None)):
            return
        marks = (mark for _, mark in marked_commits(holder.table.history()))
        used = {holder.table.properties().get(SALT_CHECK), *(mark.salt_check for mark in marks)} - {None}
        ours, what = set(map(check_of, self.search.salts)), f"'{hashed.name}' of {holder.table}"
        if used and not used & ours and not found:
            message = f"{what} was hashed with another salt, so the subject cannot be found"
            raise SpecError(message, hashed.where, "Nothing was erased. Set the salt as it is for runs.")
        if used - ours:
            yield warning(f"{what} was hashed with more than one salt", hashed.where, "Erase once with each.")
        elif not used and not found:
            yield warning(
                f"{what} is hashed, and no row matches", hashed.where, "Is the salt that of the runs?"
            )

    def _require_all_versions(self, holder: Holder) -> None:
        if others := holder.other_versions(next((h for h in self.holders if h.role == "memory"), None)):
            key, columns = ", ".join(self.contract.target.key), ", ".join(k.column for k, _ in holder.texts)
            raise DataError(
                f"in {holder.table}, {others:,} versions or records of matching keys have another {columns}",
                self.contract.target.key_at,
                f"Nothing was erased. If {key} is the subject, look it up and erase by that too. "
                "If those versions are other people's, pass --keep-other-versions.",
            )


def _owners(
    views: Views,
    contracts: Sequence[Contract],
    values: Mapping[str, set[str]],
    target: LocationArgument,
    quarantine: LocationArgument,
) -> list[_Owner]:
    tables = [contract_tables(views.spark, contract, target, quarantine) for contract in contracts]
    feeds = [
        (upstream, downstream)
        for downstream, reader in enumerate(contracts)
        for upstream, written in enumerate(tables)
        if upstream != downstream and _reads(reader, written.target)
    ]
    search = Search(views, {contract.salt() for contract in contracts}, [c.name for c in contracts])
    keys = keys_by_contract(contracts, feeds, values)
    owners = [_Owner(*parts, search) for parts in zip(contracts, tables, keys, strict=True)]
    for owner in owners:
        owner.open()
        for key in owner.keys:
            key.form = owner.form(key)
    # Spellings that one layer takes for the same value are one subject in the layers before and after it.
    for upstream, downstream in feeds * len(contracts):
        for earlier, later in zip(keys[upstream], keys[downstream], strict=True):
            if later.trail.names[0] == earlier.column:
                if earlier.form == "text":
                    earlier.form = later.form
                elif later.form == "text":
                    later.form = earlier.form
    return owners


def _reads(contract: Contract, table: Table) -> bool:
    try:
        return contract.source.location.resolved(reading=True).identity == table.location.identity
    except SpecError:  # The source is given per run, or by a variable that erasing has no need of.
        return False


def _require_known(owners: Sequence[_Owner], values: Mapping[str, set[str]]) -> None:
    holders = [holder for owner in owners for holder in owner.holders if holder.role != "run log"]
    if not holders and not any(owner.has_plain_files for owner in owners):
        message = f"there is no table to erase from, such as {owners[0].tables.target}"
        raise SpecError(message, hint="Check --target, --warehouse, --env and --var.")
    known = {key.given for holder in holders for key, _ in holder.texts}
    known |= {key.given for owner in owners for key in owner.keys if owner.lists(key)}
    if unknown := next((name for name in values if name not in known), None):
        # What stands there may be a value, so it is shown only if it resembles a column.
        near = nearest(unknown, {name for holder in holders for name in holder.columns})
        message = (
            f"no table has a column '{unknown}'"
            if near
            else f"no table has the column of key {list(values).index(unknown) + 1}"
        )
        hint = (
            f"Did you mean '{near}'?" if near else "Write COLUMN=VALUE; a file starts with the column's name."
        )
        raise SpecError(message, hint=f"Nothing was erased. {hint}")


def _carry_out(owners: Sequence[_Owner], report: ErasureReport) -> None:
    for owner in owners:
        digests: dict[tuple[str, str], set[str]] = {}
        for key in owner.keys:
            digests.setdefault((key.column, key.form), set()).update(key.digests(owner.search.salts))
        with wrap_spark_errors(f"record the erasure beside {owner.tables.target}"):
            record_erasure(owner.tables.target, report.run_id, digests)
    problems: list[Problem] = []
    for owner in owners:
        Staging(owner.search.views.spark, owner.tables.target, "").sweep()
        for holder, count in zip(owner.holders, owner.counts, strict=True):
            try:
                with wrap_spark_errors(
                    f"erase from {holder.table}", hint="Remove the cause, and erase again."
                ):
                    if holder.texts or count.rows:
                        holder.delete()
                count.erased = True
            except LakelogicError as error:
                problems += error.problems
    if problems:
        raise RunError(problems)


def _purging(table: Table) -> list[str]:
    """With deletion vectors, a deleted row stays in a file that is still in use."""
    is_soft = table.properties().get("delta.feature.deletionVectors")
    return [*([f"REORG TABLE {table.sql} APPLY (PURGE)"] if is_soft else []), f"VACUUM {table.sql}"]
