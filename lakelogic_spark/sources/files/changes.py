"""What has become of a folder's files since they were loaded: new, touched, moved, grown or changed."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lakelogic_spark.delta.cursor import VACATED, LoadedFile
from lakelogic_spark.spark.files import File


@dataclass
class FileChanges:
    """The files that may hold new rows. The last three map a file to what was loaded under its path.

    `unsure` ones have another time and the same size, and were loaded with no digest. `notes` are for
    the cursor, of the files that only moved or were touched.
    """

    new: list[File] = field(default_factory=list)
    notes: list[LoadedFile] = field(default_factory=list)
    grown: dict[File, LoadedFile] = field(default_factory=dict)
    changed: dict[File, LoadedFile] = field(default_factory=dict)
    unsure: dict[File, LoadedFile] = field(default_factory=dict)


@dataclass(frozen=True)
class Storage:
    """The questions that take a look at the files. Each is asked once at most, and only if need be."""

    digests: Callable[[Sequence[File]], Mapping[str, str]]
    start_digests: Callable[[dict[File, int]], Mapping[str, str]]
    gone: Callable[[Collection[str]], Collection[str]]
    below: Callable[[str], str | None]
    """A path's part under the source's folder; None for one elsewhere."""


def compare_files(listed: Sequence[File], loaded: Sequence[LoadedFile], storage: Storage) -> FileChanges:
    """A file has moved only if its old path no longer holds it."""
    known, present = {old.path: old for old in loaded}, {file.path: file for file in listed}
    differing = [file for file in listed if not _is_as_loaded(file, known.get(file.path))]
    left: dict[int, list[LoadedFile]] = {}
    for old in loaded:
        if not _is_as_loaded(present.get(old.path), old):
            left.setdefault(old.size, []).append(old)
    digests = storage.digests([file for file in differing if file.size in left])

    def holds(file: File | None, old: LoadedFile) -> bool:
        return bool(file and file.size == old.size and old.digest in (None, digests.get(file.path)))

    touched = {file for file in differing if file.path in known and holds(file, known[file.path])}
    origins = {
        file: [
            old
            for old in left.get(file.size, ())
            if holds(file, old) and not holds(present.get(old.path), old) and _may_be(file, old, storage)
        ]
        for file in differing
        if file not in touched
    }
    absent = {old.path for olds in origins.values() for old in olds} - set(present)
    vacant = {*present, *(storage.gone(absent) if absent else ())}

    found, moved = FileChanges(), {}
    for file, olds in origins.items():
        free = (old for old in olds if old.path in vacant and old.path not in moved)
        if origin := max(free, key=lambda old: _name(old.path) == _name(file.path), default=None):
            moved[origin.path] = file
            found.notes.append(replace(as_loaded(file, digests, origin), earlier_paths=origin.paths))
    arrived = set(moved.values())
    found.notes += [LoadedFile(path, VACATED, 0) for path in moved if present.get(path) not in arrived]
    for file in (file for file in differing if file not in arrived):
        if file.path in moved or file.path not in known:
            found.new.append(file)
        elif file not in touched:
            found.changed[file] = known[file.path]
        elif known[file.path].digest:
            found.notes.append(as_loaded(file, digests, known[file.path]))
        else:
            found.unsure[file] = known[file.path]
    starts = storage.start_digests({f: old.size for f, old in found.changed.items() if f.size > old.size})
    for file in [file for file, old in found.changed.items() if starts.get(file.path, "") == old.digest]:
        found.grown[file] = found.changed.pop(file)
    return found


def as_loaded(file: File, digests: Mapping[str, str], old: LoadedFile | None = None) -> LoadedFile:
    """What to note of a file. It keeps the past of the `old` one that it is, or stands in for."""
    now = LoadedFile(file.path, file.size, file.modified, digests.get(file.path))
    return replace(now, earlier_paths=old.earlier_paths, is_shared=old.is_shared) if old else now


def _is_as_loaded(file: File | None, old: LoadedFile | None) -> bool:
    return bool(file and old and (file.size, file.modified) == (old.size, old.modified))


def _may_be(file: File, old: LoadedFile, storage: Storage) -> bool:
    """Whether a file with the content of one that is gone is that file, rather than a later delivery.

    A rename keeps the time, except on an object store. There the name must be the same, and the numbers
    of the folders too: `day=2/data.csv` is not `day=1/data.csv`.
    """
    has_name, has_time = _name(file.path) == _name(old.path), file.modified == old.modified
    was_below = storage.below(old.path)
    if not old.digest:
        return has_name and (has_time or was_below is None)
    if has_time or not has_name:
        return has_time
    return was_below is None or _marks(was_below) <= _marks(storage.below(file.path) or "")


def _name(path: str) -> str:
    return posixpath.basename(path)


def _marks(path: str) -> set[str]:
    return {folder for folder in path.split("/")[:-1] if re.search(r"[\d=]", folder)}
