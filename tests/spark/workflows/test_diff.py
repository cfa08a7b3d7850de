"""What `diff` measures on data."""

import json

import pytest

from lakelogic_spark.cli import main
from tests.helpers import write

CONTRACT = """
    source: {{path: in.csv}}
    model:
      fields: [{{name: id, type: int}}, {{name: amount, type: int, {bound}}}]
    transformations:
      - {{filter: id != 4, phase: post}}
      - {step}
"""


def measured(folder, old, new, *flags):
    write(folder / "new/in.csv", "id,amount\n1,5\n2,-1\n2,-1\n3,500\n4,-4\n5,x\n")
    files = (
        write(folder / "old.yaml", CONTRACT.format(**old)),
        write(folder / "new/new.yaml", CONTRACT.format(**new)),
    )
    assert main(["diff", *map(str, files), "--data", "--report", str(folder / "diff.json"), *flags]) == 0
    return json.loads((folder / "diff.json").read_text())["data"]


@pytest.mark.main_path
def test_rows_that_change_sides_and_columns_that_change(spark, tmp_path, capsys):
    old = {"bound": "min: 0", "step": "derive: {field: fee, sql: amount * 2}"}
    new = {"bound": "max: 100", "step": "derive: {field: fee, sql: amount * 3}"}

    data = measured(tmp_path, old, new, "--markdown")

    # Row 2 is there twice. Row 4 passes now, but the filter removes it.
    assert data["newly_accepted"] == {"rows": 2, "by_rule": {"amount_range": 2}}
    assert data["newly_quarantined"] == {"rows": 1, "by_rule": {"amount_range": 1}}
    assert (data["old"]["accepted"], data["new"]["accepted"]) == (2, 3)
    output = data["output"]
    assert (output["missing"], output["extra"], output["columns"]) == (1, 2, {"fee": 1})
    assert output["examples"][-1]["columns"] == {"fee": {"source": "10", "target": "15"}}
    assert "| newly accepted | 2 |" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["diff.json", "new", "old.yaml"]


def test_aggregated_rows_are_paired_by_the_given_key(spark, tmp_path):
    step = "sql: SELECT id % 2 AS id, sum(amount) AS amount FROM source GROUP BY 1"

    data = measured(
        tmp_path, {"bound": "max: 100", "step": step}, {"bound": "max: 600", "step": step}, "--key", "id"
    )

    assert (data["newly_accepted"]["rows"], data["newly_quarantined"]["rows"]) == (1, 0)
    assert data["output"]["examples"] == [
        {"kind": "changed", "key": {"id": 1}, "columns": {"amount": {"source": "5", "target": "505"}}}
    ]
