"""The `test` command."""

from pathlib import Path
from xml.etree import ElementTree

from lakelogic_spark.cli import main
from tests.helpers import write

CONF = Path(__file__).parents[3] / "conf"


def test_the_examples_pass_their_own_tests(spark, capsys):
    status = main(["test", str(CONF)])
    assert (status, capsys.readouterr().out.splitlines()[-1]) == (0, "6 passed")


def test_each_kind_of_difference_is_shown_and_reaches_junit(spark, tmp_path):
    write(
        tmp_path / "orders.yaml",
        """
        primary_key: [id]
        model:
          fields: [{name: id, type: int}, {name: n, type: double}, {name: tags, type: "map<string,int>"}]
        quality:
          row_rules:
            - {name: positive, sql: id > 0}
            - {name: small, sql: id < 2, severity: warning}
        """,
    )
    write(
        tmp_path / "orders.test.yaml",
        """
        contract: orders.yaml
        tests:
          - name: right
            given: [{id: 2, n: 1.50, tags: {b: 1, a: 2}}]
            expect: {accepted: [{N: 1.5, tags: {a: 2, b: 1}}], warned: {small: 1}}
          - name: "wrong <&>"
            given: [{id: 1}, {id: 1}, {id: 0}]
            expect:
              accepted: [{id: 1}]
              quarantined: [{row: {id: 0}, rules: [id_type]}]
              warned: {small: 1}
          - name: misspelt
            given: [{id: 1}]
            expect: {accepted: [{idd: 1}]}
          - name: mistyped
            given: [{id: 1}]
            expect: {accepted: [{id: one}]}
        """,
    )

    assert main(["test", str(tmp_path), "--junit", str(tmp_path / "junit.xml")]) == 2

    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [root.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "2"]
    said = {case.get("name"): [problem.text for problem in case] for case in root.iter("testcase")}
    assert said["right"] == []
    assert said["wrong <&>"][0].splitlines() == [
        "accepted, and not expected:",
        '  {"id": "1"}',
        "expected, and not quarantined:",
        '  {"id": "0", "rules": "id_type"}',
        "quarantined, and not expected:",
        '  {"id": "0", "rules": "positive"}',
        "rule 'small' warned of 0 rows, and 1 were expected",
        "dataset rule 'id_unique' failed",
    ]
    assert "orders.test.yaml:15:" in said["misspelt"][0] and "Did you mean 'id'?" in said["misspelt"][0]
    assert "'one' is not a value of id" in said["mistyped"][0]
