"""Many files at a URI, of which most are as they were."""

import os

import pytest

from lakelogic_spark import RunError, run_contract
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.sources.files.revisit import files_given
from lakelogic_spark.spark.files import File
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.source import SourceSpec
from tests.helpers import contract_from, delta, values
from tests.spark.sources.reading import Result, write

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def folder(tmp_path):
    """File n is from second n. Some names need quoting in SQL or in a URL."""
    names = [f"{n}{(' ', '%20', chr(39), '+é', '')[n % 5]}.csv" for n in range(25)]
    for n, name in enumerate(names):
        os.utime(write(tmp_path / "in", {name: f"\ufeffid\r\n{n}\r\n"}) / name, (n + 1, n + 1))
    return tmp_path / "in"


def on_disk(folder):
    found = ((path, path.stat()) for path in folder.iterdir())
    files = (File(f"file:{path}", s.st_size, s.st_mtime_ns // 10**6) for path, s in found if s.st_size)
    return sorted(files, key=lambda file: file.path)


def test_changes_are_seen_and_unchanged_files_are_not_asked_about(spark, folder, monkeypatch):
    known = on_disk(folder)
    write(folder, {"4.csv": "id\n4\n5\n", "9.csv": "", "new.csv": "id\n1\n"})
    os.utime(folder / "4.csv", (5, 5))
    os.utime(folder / "14.csv", (2, 2))
    (folder / "19.csv").unlink()
    expected, listing = on_disk(folder), Listing.of(spark, SourceSpec(Location(f"file:{folder}")))
    assert listing.saves_requests
    for path in [path for path in folder.iterdir() if not path.stem.isalnum()]:
        path.unlink()  # It is listed by now, and a request for it would fail.
    assert files_given(listing, known) == expected


@pytest.mark.parametrize("text", ["", "id\n77\n"])
def test_a_file_that_changes_during_a_run_is_named(spark, folder, text):
    result = Result(spark, f"file:{folder}")
    assert sorted(int(row["id"]) for row in result.good) == list(range(25))
    result.source.verify()
    write(folder, {"4.csv": text})
    with pytest.raises(RunError, match=r"/4\.csv (changed|was removed) while"):
        result.source.verify()


@pytest.mark.slow
def test_an_increment_finds_the_new_file_and_the_changed_one(spark, folder, tmp_path):
    source = {"path": f"file:{folder}", "load_mode": "incremental", "changed_files": "append"}
    contract = contract_from(
        tmp_path, {"source": source, "model": {"fields": [{"name": "id", "type": "int"}]}}
    )
    assert run_contract(contract, spark, target=tmp_path / "t").rows.read == 25
    assert run_contract(contract, spark, target=tmp_path / "t").source["nothing_new"]
    os.utime(write(folder, {"4.csv": "id\n25\n", "new.csv": "id\n26\n"}) / "4.csv", (1, 1))
    run_contract(contract, spark, target=tmp_path / "t")
    assert sorted(values(delta(spark, tmp_path / "t"))) == [(n,) for n in range(27)]
