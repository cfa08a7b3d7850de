"""A table as a source: all of it, the rows above a watermark, or those added since a Delta version."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from pyspark.sql import DataFrame

from lakelogic_spark.delta.attempts import START_AGAIN
from lakelogic_spark.delta.cursor import Cursor, Position
from lakelogic_spark.delta.marks import Commit
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources import versions
from lakelogic_spark.sources.base import Batch, MissingInput, NothingNew, Source, Unread
from lakelogic_spark.sources.files.columns import with_options
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.versions import Span, VersionsLost
from lakelogic_spark.sources.watermark import LINEAGE_TIME, by_watermark
from lakelogic_spark.sources.window import in_window
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import DataType


class TableSource(Source):
    has_increments = True

    def __init__(self, listing: Listing, spec: SourceSpec, expected: Mapping[str, DataType]) -> None:
        self.listing, self.spec, self.expected, self.name = listing, spec, expected, str(spec)
        self.table = Table.at(listing.spark, listing.location)

    def read(self) -> Batch:
        table, options, format, where = self.table, self.listing.options, self.listing.format, self.spec.where
        if options.pattern or options.engine_options:
            raise SpecError(f"pattern and engine_options are for files, and {table} is a table", where)
        with wrap_spark_errors(f"read {table}", where):
            if not table.exists():
                problem = "does not exist" if table.location.is_table else "holds no Delta table"
                raise MissingInput(f"{table} {problem}", where, "Check its name.")
            version = options.version
            if version is None and (table.path or table.is_delta()):
                version = table.version()
            detected: dict[str, object] = {"format": format} | (
                {} if version is None else {"version": version}
            )
            return self._with_rows(
                Batch(table.read(version), version is not None, format, detected, version=version)
            )

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        selection, whole, where = contract.selection, self.read(), self.spec.where
        if selection.window and not selection.partition:
            return in_window(contract, whole)
        if not (cursor.is_incremental or selection.partition or selection.empty_behavior == "skip"):
            return whole
        if selection.partition:
            message = "source.partition picks folders of files, and the source is a table"
            raise SpecError(message, selection.partition.where, "Use a filter step.")
        by_version = whole.version is not None and (selection.by_version or not selection.watermark_field)
        if selection.by_version and not by_version:
            message = f"{self.name} is not a Delta table, so it has no versions"
            raise SpecError(message, selection.where, "Use watermark_field.")
        if not cursor.is_incremental or (
            selection.load_mode == "cdc" and not by_version and not selection.watermark_field
        ):
            return whole
        if selection.deletes == "apply" and whole.version is None:
            message = f"{self.name} is not a Delta table, so its deletes cannot be seen"
            raise SpecError(message, selection.where, "Load it in full, with snapshot_reconcile.")
        with wrap_spark_errors(f"find the new rows of {self.name}", where):
            way, before = self._way(contract, whole, cursor.position, by_version=by_version), cursor.position
            before = None if before and before.get("unread") else before
            if selection.backfill:
                return self._backfill(contract, whole, before, way, by_version=by_version)
            found = (self._by_version if by_version else self._by_watermark)(contract, whole, before)
        if selection.changed_files:
            unused = warning(f"'changed_files' has no effect, as {self.name} is a table", selection.where)
            found = replace(found, warnings=(*found.warnings, unused))
        return replace(found, position={**found.position, **way} if found.position else {})

    def _way(
        self, contract: Contract, whole: Batch, before: Position | None, *, by_version: bool
    ) -> Position:
        """What identifies the table and how it is followed. A Delta table keeps its id when it moves."""
        table = self.table.detail()["id"] if whole.version is not None else None
        column = (contract.selection.watermark_field or LINEAGE_TIME).lower()
        way = f"versions of {table}" if by_version else f"{column} of {self.table.sql}"
        if before is not None and before.get("way") != way:
            has_moved = table and before.get("table") == table and not by_version
            if not has_moved or not before["way"].startswith(f"{column} of "):
                message = f"{self.name} is not the table, or the watermark, that the earlier runs followed"
                raise RunError(message, self.spec.where, START_AGAIN)
        return {"way": way, "table": table, "deletes": contract.selection.deletes}

    def _with_rows(self, batch: Batch) -> Batch:
        frame = batch.frame.selectExpr("*", f"CAST(NULL AS STRING) AS {hidden.FILE}")
        return with_options(replace(batch, frame=frame), self.listing, self.spec, self.expected)

    def _by_watermark(self, contract: Contract, whole: Batch, before: Position | None) -> Batch | NothingNew:
        selection, found = contract.selection, by_watermark(contract, whole, before)
        if whole.version is None:
            return found
        # Only our own stamp is renewed on rows that have not changed.
        is_stamp = (selection.watermark_field or LINEAGE_TIME).lower().startswith("_lakelogic_")
        may_double = is_stamp and not contract.target.is_keyed and selection.deletes != "ignore"
        span = Span(self.table, (before or {}).get("version", whole.version), whole.version)
        if before and selection.deletes == "apply" and _may_have_lost_rows(span, before):
            found = replace(whole, position=by_watermark(contract, whole, None).position, is_whole=True)
        elif may_double and isinstance(found, Batch):
            for commit in (commit for commit in span.rewrites if not versions.only_deletes(commit)):
                raise self._would_double(commit)
        return (
            replace(found, position={**found.position, "version": whole.version}) if found.position else found
        )

    def _by_version(self, contract: Contract, whole: Batch, before: Position | None) -> Batch | NothingNew:
        """The rows that are in the table now and were not at the last run.

        The position's `removed` says that the target may hold rows which the table has lost.
        """
        policy, is_keyed = contract.selection.deletes, contract.target.is_keyed
        position = {"version": whole.version, "removed": bool(before and before.get("removed", True))}
        whole = replace(whole, position=position)
        if not before:
            return whole
        span = Span(self.table, before["version"], whole.version or 0)
        if policy == "apply" and _may_have_lost_rows(span, before):
            return replace(whole, is_whole=True)
        if span.is_complete and not span.changes:
            return NothingNew(position=position if span.commits else {})
        whole = replace(whole, detected=whole.detected | {"after_version": span.last})
        try:
            return self._gained(
                span, whole, must_not_double=not is_keyed and policy != "ignore", policy=policy
            )
        except VersionsLost as reason:
            message = f"the new rows of {self.name} can no longer be told from the old: {reason}"
            if is_keyed:
                said = warning(f"{message}. All rows were compared with the target", self.spec.where)
                return replace(whole, warnings=(said, *self._removal_warning(span, policy)))
            hint = (
                f"VACUUM has removed their files, or the log has expired. {START_AGAIN} "
                "To prevent it, keep old versions for longer than the pauses between two runs."
            )
            raise RunError(message, self.spec.where, hint) from reason

    def _gained(self, span: Span, whole: Batch, *, must_not_double: bool, policy: str) -> Batch | NothingNew:
        had_lost_rows = whole.position["removed"]
        position = {**whole.position, "removed": had_lost_rows or bool(span.rewrites)}
        whole = replace(whole, position=position, warnings=self._removal_warning(span, policy))
        only_deletes = span.is_complete and all(map(versions.only_deletes, span.rewrites))
        if only_deletes and span.rewrites == span.changes:
            return NothingNew(whole.warnings, position)
        if span.is_complete and not span.rewrites:
            with suppress(VersionsLost):
                return self._with_rows(replace(whole, frame=span.appended()))
        try:
            net = span.net_changes()
        except VersionsLost:
            if only_deletes and span.changes[: len(span.rewrites)] == span.rewrites:
                return self._with_rows(replace(whole, frame=span.appended()))
            raise
        if must_not_double and not only_deletes:
            self._require_no_doubles(span, net, had_lost_rows=had_lost_rows)
        if not span.has_change_feed:
            message = f"{self.name} had other commits than appends, so two whole versions were compared"
            hint = "Set its property delta.enableChangeDataFeed to true, and only the changes are read."
            whole = replace(whole, warnings=(warning(message, self.spec.where, hint), *whole.warnings))
        return self._with_rows(replace(whole, frame=versions.additions(net), pinned=False))

    def _require_no_doubles(self, span: Span, net: DataFrame, *, had_lost_rows: bool) -> None:
        """An append cannot take a row back, so it must not get a second version of one, or the same again."""
        signs = net.selectExpr(f"min({versions.SIGN}) < 0", f"max({versions.SIGN}) > 0").collect()[0]
        lost, gained = map(bool, signs)
        for commit in span.rewrites if span.is_complete else [None]:
            is_restore = bool(commit and commit.operation == "RESTORE")
            if commit and versions.only_deletes(commit):
                continue
            will_refill = is_restore or bool(commit and versions.empties(commit))
            if (lost and (gained or will_refill)) or (is_restore and gained and had_lost_rows):
                raise self._would_double(commit)

    def _would_double(self, commit: Commit | None) -> RunError:
        cause = f" by {commit.operation} in version {commit.version}" if commit else ""
        overwritten = "was overwritten" if commit and versions.overwrites(commit) else "had rows replaced"
        return RunError(
            f"{self.name} {overwritten}{cause}, and an append would hold rows twice",
            self.spec.where,
            f"Nothing was written. {START_AGAIN} To follow such changes, use merge with "
            "'source.deletes: apply'. To append every new version of a row, set 'source.deletes: ignore'.",
        )

    def _removal_warning(self, span: Span, policy: str) -> tuple[Problem, ...]:
        if policy == "ignore" or all(map(versions.updates, span.rewrites)):
            return ()
        message = f"rows were removed from {self.name}; an increment does not pass that on"
        hint = f"With merge or scd2, 'source.deletes: apply' does. Or: {START_AGAIN}"
        return (warning(message, self.spec.where, hint),)

    def _backfill(
        self, contract: Contract, whole: Batch, before: Position | None, way: Position, *, by_version: bool
    ) -> Batch:
        """All rows, of which those gained or lost since the last increment are `unread`."""
        unread: Batch | NothingNew = NothingNew()
        if not by_version:
            unread = by_watermark(contract, whole, before)
        elif not before:
            unread = replace(whole, position={"removed": False})
        elif (
            span := Span(self.table, before["version"], whole.version or 0)
        ).changes or not span.is_complete:
            try:
                rows = span.net_changes().drop(versions.SIGN)
            except VersionsLost as reason:
                message = f"the new rows of {self.name} can no longer be told from the old: {reason}"
                raise RunError(message, self.spec.where, START_AGAIN) from reason
            unread = self._with_rows(replace(whole, frame=rows, position=before))
        stays = replace(whole, position=before or {**way, "unread": True})
        if isinstance(unread, NothingNew):
            return stays
        version = {} if whole.version is None else {"version": whole.version}
        return replace(stays, unread=Unread(replace(unread, position={**unread.position, **version, **way})))


def _may_have_lost_rows(span: Span, before: Position) -> bool:
    """Since the last run, or before it while deletes were not passed on."""
    return before.get("deletes") != "apply" or not span.is_complete or bool(span.rewrites)
