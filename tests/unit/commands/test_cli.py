"""The commands that need no Spark."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from lakelogic_spark.cli import main
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS
from lakelogic_spark.spec.formats.schema import load_schema
from tests.helpers import write

ROOT = Path(__file__).parents[3]
PACKAGE = ROOT / "lakelogic_spark"


def without_spark(*arguments):
    script = "import sys; sys.modules.update(pyspark=None, py4j=None); from lakelogic_spark.cli import console; console()"
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, capture_output=True, text=True
    )


def test_check_and_compile_work_without_pyspark():
    checked = without_spark("check", "conf")
    assert (checked.returncode, checked.stderr) == (
        0,
        "",
    ) and "conf/contracts/customers.yaml: ok" in checked.stdout
    compiled = without_spark("compile", "conf/contracts/customers.yaml").stdout
    marks = [
        "==== pre ====",
        "step 6 (deduplicate), line",
        "email LIKE '%_@_%'",
        "==== post ====",
        "step 7 (lookup)",
    ]
    assert sorted(marks, key=compiled.index) == marks


def test_run_without_pyspark_says_how_to_get_it():
    result = without_spark("run", "conf/contracts/customers.yaml")
    assert (result.returncode, result.stdout) == (3, "") and 'pip install ".[spark]"' in result.stderr


def test_a_wrong_contract_exits_2_with_a_report(tmp_path, capsys):
    path = write(tmp_path / "bad.yaml", "modle: {}")
    assert (
        main(["check", str(path)])
        == main(["run", str(path), "--run-id", "7", "--report", str(tmp_path / "r.json")])
        == 2
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["status"], report["run_id"]) == ("failed", "7") and "Did you mean 'model'?" in report[
        "error"
    ]
    assert capsys.readouterr().err.count("bad.yaml:1:1: error") == 2


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["run"],
        ["run", "a.yaml", "--var", "x"],
        ["run", "a.yaml", "--run-id", "{{job.runid}}"],
        ["check", "absent.yaml"],
    ],
)
def test_a_wrong_command_exits_2(arguments):
    assert main(arguments) == 2


def test_a_cycle_is_named(tmp_path, capsys):
    write(tmp_path / "a.yaml", "{info: {table_name: a}, source: {path: 'table:b'}}")
    write(tmp_path / "b.yaml", "{info: {table_name: b}, source: {path: x.csv}, depends_on: a}")
    assert main(["run", str(tmp_path)]) == 2
    assert "wait for each other: a -> b -> a" in capsys.readouterr().err


def test_namesakes_may_not_share_a_quarantine(tmp_path, capsys):
    for layer in ("bronze", "silver"):
        write(
            tmp_path / layer / "orders.yaml", f"{{info: {{table_name: {layer}}}, quarantine: {{table: bad}}}}"
        )
    assert main(["run", str(tmp_path)]) == 2
    assert "both write table:bad, and have one file name" in capsys.readouterr().err


def test_every_transform_has_a_schema_a_phase_and_a_compiler():
    in_schema = set(load_schema("contract")["properties"]["transformations"]["items"]["properties"])
    assert set(TRANSFORMS) == in_schema - {"phase", "name", "description"}


def test_editors_can_use_the_schemas_as_they_are():
    schemas = {path.name: json.loads(path.read_text()) for path in (PACKAGE / "schemas").glob("*.json")}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)
    example = (ROOT / "conf/contracts/customers.yaml").read_text().replace(" on:", ' "on":')
    jsonschema.validate(yaml.safe_load(example), schemas["contract.schema.json"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sources: [{name: o, table: t}]\nconnection:\n  password: @hunter2secret", "password: ***"),
        ("sources: [{name: o, table: t}]\nfilter: o.r = '{region}'", "Pass --var region=VALUE"),
        ("contract: c.yaml\ntest: []", "Did you mean 'tests'?"),
    ],
)
def test_slips_in_other_files_are_caught_and_show_no_password(tmp_path, capsys, text, expected):
    assert main(["check", str(write(tmp_path / "file.yaml", text))]) == 2
    printed = capsys.readouterr().err
    assert expected in printed and "hunter2" not in printed
