"""Which files an increment reads, and what it notes of them."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate

from lakelogic_spark.delta.cursor import Cursor, LoadedFile
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources.base import Batch, NothingNew, Unread
from lakelogic_spark.sources.files.changes import Storage, as_loaded, compare_files
from lakelogic_spark.sources.files.corrections import by_lineage, can_reload
from lakelogic_spark.sources.files.digests import digests, start_digests
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.spark.files import File, any_files, escape_glob, list_uris
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.location import Location

_DIGESTED_PER_RUN = 1 << 30
"""How many bytes of the files that were loaded with no digest a run gives one."""


@dataclass
class Increment:
    """One look at the `files` of a source. Of those, it may load the `recent` ones."""

    listing: Listing
    name: str
    contract: Contract
    cursor: Cursor
    read: Callable[[Sequence[File]], Batch]
    files: Sequence[File]
    recent: Collection[File]
    warnings: list[Problem] = field(default_factory=list)
    _digests: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.known = self.cursor.loaded(self.files) if self.files else []
        storage = Storage(self._digest, partial(start_digests, self.listing), self._gone, self._below)
        self.changes = compare_files(self.files, self.known, storage)
        self.where, self.policy = self.listing.location.where, self.contract.selection.changed_files

    def batch(self) -> Batch | NothingNew:
        changes, spec, policy = self.changes, self.contract.target, self.policy
        self._report_late()
        new = [file for file in changes.new if file in self.recent]
        grown, changed, unsure = (
            {file: old for file, old in files.items() if file in self.recent}
            for files in (changes.grown, changes.changed, changes.unsure)
        )
        if policy == "replace" and spec.scd2:
            hint = "Remove it: scd2 reads a changed file again, and corrects the versions that it names."
            raise SpecError("scd2 cannot take back a file's rows: 'changed_files: replace'", self.where, hint)
        if changed and (policy == "stop" or not (policy or spec.is_keyed)):
            raise self._refusal(changed)
        if policy == "ignore":
            again = {}
        elif policy == "replace" or spec.is_keyed:
            again = grown | changed | unsure
        else:
            again = grown | changed
            if unsure:
                message = f"{_names(unsure)}: has another time than when it was loaded, and is not read again"
                self.warnings.append(warning(message, self.where, "If it was corrected, backfill its days."))
        files, undigested = sorted([*new, *again], key=lambda file: file.path), self._undigested()
        self._digest([*files, *undigested])
        notes = [*changes.notes, *(as_loaded(file, self._digests, old) for file, old in undigested.items())]
        if not files:
            return NothingNew(tuple(self.warnings), loaded=tuple(notes))
        loaded = [as_loaded(file, self._digests, again.get(file)) for file in files]
        if again and (policy == "replace" or not (policy == "append" or spec.is_keyed)):
            batch, loaded = self._replacing(files, again, loaded, notes)
        else:
            self._report_overtaken(grown if again else {})
            batch, old_paths = self.read(files), {file.path for file in again if not spec.is_keyed}
            loaded = [replace(file, is_shared=True) if file.path in old_paths else file for file in loaded]
        return replace(batch, warnings=(*self.warnings, *batch.warnings), loaded=_once([*notes, *loaded]))

    def backfill(self) -> Batch | NothingNew:
        """All files, of which those that an increment has yet to read are `unread`."""
        changes = self.changes
        if not self.files:
            return NothingNew()
        whole = replace(self.read(self.files), loaded=tuple(changes.notes))
        again = changes.grown | changes.changed | changes.unsure
        if not (files := sorted([*changes.new, *again], key=lambda file: file.path)):
            return whole
        loaded = tuple(as_loaded(file, self._digest(files), again.get(file)) for file in files)
        harmless = (f.path for f in files if f not in self.recent or (f in again and self.policy != "append"))
        return replace(whole, unread=Unread(replace(self.read(files), loaded=loaded), frozenset(harmless)))

    def _replacing(
        self, files: list[File], again: Collection[File], loaded: list[LoadedFile], notes: list[LoadedFile]
    ) -> tuple[Batch, list[LoadedFile]]:
        """A batch that takes the place of the rows which the files read `again` gave."""
        known = _once([*self.cursor.loaded(), *notes])
        is_keyed = self.contract.target.is_keyed
        # Under a merge, a row that a correction withdraws may have displaced that of another file.
        is_corrected = any(file not in self.changes.grown for file in again)
        may_have_displaced = is_keyed and is_corrected and len(known) > len(again)
        if not may_have_displaced and (
            condition := by_lineage(self.contract, self.cursor, self.name, loaded, known)
        ):
            return replace(self.read(files), replaces=condition), [replace(f, replaces=True) for f in loaded]
        # A file that has only just moved is still known by its old path.
        moved = {path for note in notes for path in note.earlier_paths}
        present = {file.path for file in self.files} | moved
        if can_reload(self.contract, self.cursor, self.name, present):
            files = [file for file in self.files if file in self.recent or file not in self.changes.new]
            before, digested = {old.path: old for old in known}, self._digest(files)
            loaded = [replace(as_loaded(f, digested, before.get(f.path)), replaces=True) for f in files]
            message = f"{_names(again)}: changed after it was loaded, so all files were loaded again"
            hint = "With 'lineage: {enabled: true}', only such a file's own rows are replaced."
            would_help = not may_have_displaced and "source" not in self.contract.lineage.columns
            self.warnings.append(warning(message, self.where, hint if would_help else ""))
            return replace(self.read(files), is_whole=True), loaded
        if may_have_displaced:
            raise RunError(
                f"{_names(again)}: changed after it was loaded, and may have displaced other files' rows",
                self.where,
                "Nothing was written. With 'changed_files: append', its rows are merged and none is removed. "
                "Or, if the source still has every file, run with --full-refresh.",
            )
        raise RunError(
            f"{_names(again)}: changed after it was loaded, and nothing tells its rows from the others",
            self.where,
            "Nothing was written. Backfill its days with --reprocess-from and --reprocess-to, or, if the "
            "source still has every file, run with --full-refresh. If all rows were loaded with "
            "'lineage: {enabled: true}', a file's own can be replaced.",
        )

    def _refusal(self, changed: Collection[File]) -> RunError:
        return RunError(
            f"{_names(changed)}: changed after it was loaded",
            self.where,
            "Nothing was written. Set source.changed_files: 'replace' if it corrects the earlier rows, "
            "'append' if it is a new delivery under the old name, or 'ignore'. Or run with --full-refresh.",
        )

    def _report_late(self) -> None:
        changes = self.changes
        if late := [
            file for file in (*changes.new, *changes.grown, *changes.changed) if file not in self.recent
        ]:
            message = f"{_names(late)}: new or changed, but older than lookback_days, and not read"
            hint = "Raise lookback_days for one run, or backfill with --reprocess-from and --reprocess-to."
            self.warnings.append(warning(message, self.where, hint))

    def _report_overtaken(self, grown: Mapping[File, LoadedFile]) -> None:
        """With nothing to order them by, a grown file's first rows win again over those of later files."""
        spec, newest = self.contract.target, max((old.modified for old in self.known), default=0)
        overtaken = [file for file, old in grown.items() if old.modified < newest]
        if overtaken and spec.is_keyed and not (spec.sequence_by or (spec.scd2 and spec.scd2.timestamp)):
            message = f"{_names(overtaken)}: has grown and is read again, so it wins over later files"
            self.warnings.append(warning(message, self.where, "If they share keys, set sequence_by."))

    def _undigested(self) -> dict[File, LoadedFile]:
        """The newest of the files that an earlier release loaded, and that have not changed since."""
        plain = {File(old.path, old.size, old.modified): old for old in self.known if not old.digest}
        listed = {file for file in self.files if file.size <= _DIGESTED_PER_RUN}
        files = sorted(listed.intersection(plain), key=lambda file: -file.modified)
        totals = accumulate(file.size for file in files)
        return {
            file: plain[file] for file, total in zip(files, totals, strict=True) if total <= _DIGESTED_PER_RUN
        }

    def _digest(self, files: Sequence[File]) -> dict[str, str]:
        self._digests |= digests(self.listing, [file for file in files if file.path not in self._digests])
        return self._digests

    def _below(self, path: str) -> str | None:
        is_inside = f"{Location(path).path}/".startswith(f"{self.listing.root}/")
        return self.listing.below(path) if is_inside else None

    def _gone(self, paths: Collection[str]) -> set[str]:
        """A project that was copied, target and all, has left its old files behind too."""
        gone, folders = set(paths) - set(self.listing.all_paths), defaultdict(list)
        for path in gone:
            is_unlisted = self.listing.is_glob if self._below(path) is not None else not self.cursor.has_moved
            if is_unlisted:
                folder, name = posixpath.split(path)
                folders[folder].append(escape_glob(name).replace(",", "\\,"))
        for folder, names in folders.items():
            found = list_uris(any_files(self.listing.spark), f"{escape_glob(folder)}/{{{','.join(names)}}}")
            gone -= set(found[1] if found else ())
        return gone


def _names(files: Collection[File]) -> str:
    return list_paths(sorted(file.path for file in files))


def _once(files: Sequence[LoadedFile]) -> tuple[LoadedFile, ...]:
    """The last note of each path."""
    return tuple({file.path: file for file in files}.values())
