"""Overwriting plain files empties a folder, so it must hold neither an input nor anyone else's files."""

import pytest

from lakelogic_spark import SpecError, run_contract
from tests.helpers import contract_from, values, write

OVERWRITE = "materialization: {format: parquet, strategy: overwrite}\n"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused(spark, tmp_path, message, text="", **arguments):
    before = files_in(tmp_path / "data")
    with pytest.raises(SpecError, match=message):
        run_contract(
            contract_from(tmp_path, OVERWRITE + text), spark, **{"target": tmp_path / "data"} | arguments
        )
    assert files_in(tmp_path / "data") == before != {}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("file://{root}/data", "{root}/data"),
        ("{root}/data", "file:{root}/other/../data/"),
        ("{root}/d*/*.parquet", "{root}/data"),
        ("{root}/shortcut", "{root}/data"),
        ("{root}/data", "{root}/shortcut"),
    ],
)
def test_the_source_is_not_deleted_however_it_is_spelt(spark, tmp_path, source, target):
    spark.range(0, 2, 1, 1).write.parquet(str(tmp_path / "data"))
    (tmp_path / "shortcut").symlink_to(tmp_path / "data")
    spelt = {"source": source.format(root=tmp_path), "target": target.format(root=tmp_path)}
    refused(spark, tmp_path, "holds the contract's own input", **spelt)


@pytest.mark.main_path
@pytest.mark.parametrize(
    "role", ["source", "link", "link frame", "query", "subquery", "csv", "cached", "exists"]
)
def test_no_other_input_is_deleted(spark, tmp_path, role):
    folder = tmp_path / "data"
    spark.range(0, 2, 1, 1).write.parquet(str(folder))
    stored, table = spark.read.parquet(str(folder)), f"parquet.`{folder}`"
    text, arguments = {
        "source": ("", {"source": stored}),
        "link": ("links: [{name: l}]", {"links": {"l": f"file://{folder}"}}),
        "link frame": ("links: [{name: l}]", {"links": {"l": stored}}),
        "query": (f"transformations: [{{sql: 'SELECT * FROM {table}'}}]", {}),
        "subquery": (f"transformations: [{{filter: 'id > (SELECT min(id) FROM {table})'}}]", {}),
        "cached": ("", {"source": stored.where("id < 9").cache() if role == "cached" else None}),
        "exists": ("", {"source": spark.sql(f"SELECT * FROM range(2) WHERE EXISTS (SELECT 1 FROM {table})")}),
        "csv": ("", {"source": f"file://{folder}/in.csv"}),
    }[role]
    if role == "csv":
        write(folder / "in.csv", "id\n1\n")
    refused(spark, tmp_path, "holds the contract's own input", text, **{"source": spark.range(2)} | arguments)


@pytest.mark.parametrize(
    "name",
    [
        "notes.txt",
        "part-list.csv",
        "old/part-00000-a.parquet",
        "_system.yaml",
        ".git/HEAD",
        "k=1/_Saved.csv",
        "a/.env",
    ],
)
def test_a_folder_that_holds_other_files_is_not_emptied(spark, tmp_path, name):
    write(tmp_path / "data" / name, "")
    refused(spark, tmp_path, "that Spark did not write", source=spark.range(1))


@pytest.mark.main_path
def test_sparks_own_output_is_overwritten_beside_its_source(spark, tmp_path):
    contract = contract_from(tmp_path, OVERWRITE.replace("}", ", partition_by: [k]}"))
    for number in "12":
        source = write(tmp_path / "data.csv", f"id,k\n{number},key {number}\n")
        run_contract(contract, spark, source=source, target=tmp_path / "data")
        write(tmp_path / "data/_temporary/0/left", "by a killed run")
        write(tmp_path / "data/.DS_Store", "")
    assert values(spark.read.parquet(str(tmp_path / "data"))) == [("2", "key 2")]


def test_a_target_whose_path_has_a_colon_is_overwritten(spark, tmp_path):
    folder = tmp_path / "2024-01-01T10:00/data"
    for count in (2, 1):
        run_contract(contract_from(tmp_path, OVERWRITE), spark, source=spark.range(count), target=folder)
    assert values(spark.read.parquet(str(folder))) == [(0,)]
