"""Reading and checking files of contract tests."""

import re
from pathlib import Path

import pytest

from lakelogic_spark.cli import main
from lakelogic_spark.spec.formats.schema import load_schema
from lakelogic_spark.spec.formats.suite import read_suite
from tests.helpers import write

SUITE = """
contract: orders.yaml
types: {source: {n: int}}
links: {rates: [{code: EUR}]}
tests:
  - name: one
    given: [{zip: 010, price: 1.50, flag: TRUE, tags: [1.10, "é", null], nothing: null}]
    expect: {accepted: []}
"""


def suite(folder, text):
    write(folder / "orders.yaml", "links: [{name: rates}]")
    return str(write(folder / "orders.test.yaml", text))


def test_values_stay_as_they_are_written(tmp_path):
    (row,) = read_suite(suite(tmp_path, SUITE)).cases[0].inputs["source"]
    assert row.texts == {
        "zip": "010",
        "price": "1.50",
        "flag": "TRUE",
        "tags": '[1.10,"é",null]',
        "nothing": None,
    }


@pytest.mark.parametrize("command", ["check", "test"])
@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("accepted", "acepted", 8, "Did you mean 'accepted'?"),
        ("orders.yaml", "order.yaml", 2, "there is no file"),
        ("rates:", "rate:", 4, "Did you mean 'rates'?"),
        ("n: int", "n: intt", 3, "unknown type"),
        ("[{code: EUR}]", "[]", 4, "no row of 'rates' has a column"),
        ("tests:", "tests:\n  - {name: one, given: [{a: 1}], expect: {}}", 7, "two tests are named"),
    ],
)
def test_mistakes_are_found_before_spark_starts(tmp_path, capsys, command, old, new, line, said):
    assert main([command, suite(tmp_path, SUITE.replace(old, new))]) == 2
    error = capsys.readouterr().err
    assert f"orders.test.yaml:{line}:" in error and said in error


def test_a_folder_without_tests_does_not_pass(tmp_path, capsys):
    write(tmp_path / "orders.yaml", "version: 1.0.0")
    assert main(["test", str(tmp_path)]) == 2
    assert "there is no test file" in capsys.readouterr().err


def test_the_docs_list_the_keys_of_the_schema():
    def keys(schema):
        for name, child in schema.get("properties", {}).items():
            yield name
            yield from keys(child.get("items", child))

    page = (Path(__file__).parents[3] / "docs/testing.md").read_text()
    listed = re.findall(r"^\| `(?:[\w\[\]]+\.)*(\w+)` \|", page, re.MULTILINE)
    assert sorted(listed) == sorted(name for name in keys(load_schema("test")) if name != "$schema")
