"""`diff` without data."""

import json

import pytest

from lakelogic_spark.cli import main
from tests.helpers import write

BASE = """
info: {title: Orders}
model:
  fields:
    - {name: id, type: int}
    - {name: amount, type: "decimal(6,2)", min: 0, max: 100}
    - {name: status, type: string, accepted_values: [A, B]}
transformations:
  - trim: {fields: [status]}
quality:
  row_rules:
    - {name: even, sql: id % 2 = 0}
"""


def diff(folder, old, new, *flags):
    assert old in BASE
    files = write(folder / "old.yaml", BASE), write(folder / "new.yaml", BASE.replace(old, new))
    status = main(["diff", *map(str, files), "--report", str(folder / "diff.json"), *flags])
    return status, json.loads((folder / "diff.json").read_text())


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("id % 2", "id   %  2", []),
        ("type: int", "type: integer", []),
        ("type: int", "type: bigint", [("id", "changed", False)]),
        ("(6,2)", "(6,1)", [("amount", "changed", True)]),
        ("name: id,", "name: key,", [("id", "removed", True), ("key", "added", False)]),
        ("type: int", "type: int, required: true", [("id_required", "added", True)]),
        ("type: int", "type: int, masking: hash", [("id", "changed", True)]),
        ("min: 0", "min: -5", [("amount_range", "relaxed", False)]),
        (", max: 100", "", [("amount_range", "relaxed", False)]),
        ("min: 0, max: 100", "min: -5, max: 99", [("amount_range", "changed", True)]),
        ("[A, B]", "[B, A, C]", [("status_accepted_values", "relaxed", False)]),
        ("[A, B]", "[A, C]", [("status_accepted_values", "changed", True)]),
        ("2 = 0", "2 >= 0", [("even", "changed", True)]),
        ("name: even", "name: even, severity: warning", [("even", "relaxed", False)]),
        ("name: even", "name: pair", [("pair", "renamed", False)]),
        ("- {name: even, sql: id % 2 = 0}", "", [("even", "removed", False)]),
        ("[status]", "[status], side: left", [("1 (trim)", "changed", True)]),
        ("- trim", "- upper: {fields: [status]}\n  - trim", [("1 (upper)", "added", True)]),
        (
            "transformations:\n  - trim: {fields: [status]}",
            "    - {name: fee, type: int}\ntransformations:\n  - trim: {fields: [status]}\n"
            "  - derive: {field: fee, sql: id}",
            [("fee", "added", False), ("2 (derive)", "added", False)],
        ),
        ("title: Orders", "title: Sales", [("info.title", "changed", False)]),
        (
            "info:",
            "materialization: {strategy: overwrite}\ninfo:",
            [("materialization.strategy", "added", True)],
        ),
        ("info:", "links: [{name: rates, path: r.csv}]\ninfo:", [("links.rates.path", "added", False)]),
    ],
)
def test_changes(tmp_path, old, new, expected):
    status, report = diff(tmp_path, old, new, "--fail-on-breaking")
    assert [(c["name"], c["action"], c["breaking"]) for c in report["changes"]] == expected
    assert status == any(breaking for _, _, breaking in expected)


def test_a_breaking_change_is_marked_and_only_fails_on_request(tmp_path, capsys):
    assert diff(tmp_path, "min: 0", "min: 1")[0] == 0
    assert "  BREAKING  rule amount_range  changed  min: 0 -> 1\n" in capsys.readouterr().out


def test_markdown_shows_sql_as_text(tmp_path, capsys):
    diff(tmp_path, "id % 2 = 0", "status || '<b>' = '*'", "--markdown")
    assert r"status \|\| '\<b\>' = '\*' |" in capsys.readouterr().out


def test_a_mistake_is_reported(tmp_path):
    status, report = diff(tmp_path, "type: int", "type: intt")
    assert (status, report["status"]) == (2, "failed") and "unknown type 'intt'" in report["error"]
