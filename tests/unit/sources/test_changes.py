"""What has become of loaded files, from their names, sizes, times and content."""

import pytest

from lakelogic_spark.delta.cursor import VACATED, LoadedFile
from lakelogic_spark.sources.files.changes import Storage, compare_files
from lakelogic_spark.spark.files import File


def compare(before, now, elsewhere=(), digested=True):
    """Both map a path to its content and time. The source is the folder `in`."""
    storage = Storage(
        lambda files: {file.path: now[file.path][0] for file in files},
        lambda lengths: {file.path: now[file.path][0][:length] for file, length in lengths.items()},
        lambda paths: set(paths) - set(elsewhere),
        lambda path: path[3:] if path.startswith("in/") else None,
    )
    loaded = [
        LoadedFile(p, len(text), time, text if digested else None) for p, (text, time) in before.items()
    ]
    found = compare_files([File(p, len(text), time) for p, (text, time) in now.items()], loaded, storage)
    verdicts = {
        file.path: kind for kind in ("new", "grown", "changed", "unsure") for file in getattr(found, kind)
    }
    for note in (note for note in found.notes if note.size != VACATED):
        verdicts[note.path] = f"from {note.earlier_paths[0]}" if note.earlier_paths else "touched"
    return verdicts


A = {"in/a": ("xy", 1)}
CASES = {
    "unchanged": (A, A, {}),
    "touched": (A, {"in/a": ("xy", 2)}, {"in/a": "touched"}),
    "corrected, at the same size": (A, {"in/a": ("xz", 2)}, {"in/a": "changed"}),
    "grown": (A, {"in/a": ("xyz", 2)}, {"in/a": "grown"}),
    "longer and different": (A, {"in/a": ("zxy", 2)}, {"in/a": "changed"}),
    "renamed": (A, {"in/old/b": ("xy", 1)}, {"in/old/b": "from in/a"}),
    "copied and deleted": (A, {"in/old/2024/a": ("xy", 2)}, {"in/old/2024/a": "from in/a"}),
    "delivered again beside it": (A, A | {"in/b": ("xy", 1)}, {"in/b": "new"}),
    "a later delivery of the same bytes": (A, {"in/b": ("xy", 2)}, {"in/b": "new"}),
    "the same bytes on another day": ({"in/d=1/a": ("xy", 1)}, {"in/d=2/a": ("xy", 2)}, {"in/d=2/a": "new"}),
    "the folder moved": ({"v1/a": ("xy", 1)}, {"in/a": ("xy", 2)}, {"in/a": "from v1/a"}),
    "archived, and its name used again": (
        A,
        {"in/old/a": ("xy", 1), "in/a": ("zz", 2)},
        {"in/old/a": "from in/a", "in/a": "new"},
    ),
    "moved, and copied": (
        A,
        {"in/o/a": ("xy", 1), "in/p/a": ("xy", 1)},
        {"in/o/a": "from in/a", "in/p/a": "new"},
    ),
    "rotated": (
        {"in/a": ("xy", 2), "in/a.1": ("zz", 1)},
        {"in/a": ("n", 3), "in/a.1": ("xy", 2), "in/a.2": ("zz", 1)},
        {"in/a": "new", "in/a.1": "from in/a", "in/a.2": "from in/a.1"},
    ),
}


@pytest.mark.parametrize(("before", "now", "expected"), CASES.values(), ids=CASES)
def test_each_file_gets_its_verdict(before, now, expected):
    assert compare(before, now) == expected


def test_a_file_that_still_lies_elsewhere_has_not_moved():
    assert compare({"monday/a": ("xy", 1)}, A, elsewhere=["monday/a"]) == {"in/a": "new"}


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"in/a": ("xy", 2)}, {"in/a": "unsure"}),
        ({"in/a": ("xyz", 2)}, {"in/a": "changed"}),
        ({"in/old/a": ("xy", 1)}, {"in/old/a": "from in/a"}),
        ({"in/b": ("zz", 1)}, {"in/b": "new"}),
    ],
)
def test_a_file_that_was_loaded_with_no_digest(now, expected):
    assert compare(A, now, digested=False) == expected
