"""ODCS files through the commands: projects, foreign keys, and exports."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from chispa import assert_df_equality

from lakelogic_spark import load_contract, run_contract, run_project
from lakelogic_spark.cli import main
from tests.helpers import blocks, delta, failures, frame, ledger, values, write
from tests.odcs import odcs_file, ours

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def checkout(tmp_path, monkeypatch, warehouse):
    shutil.copytree(ROOT / "conf", tmp_path / "conf")
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("checkout")
def test_the_example_runs_in_the_order_of_its_keys(spark, warehouse):
    page = dict(blocks(ROOT / "docs/odcs.md"))
    assert page["yaml"] == Path("conf/odcs/shop.odcs.yaml").read_text()
    assert [main(shlex.split(line, comments=True)[1:]) for line in page["sh"].splitlines()] == [0] * 4
    assert values(delta(spark, warehouse / "shop.db/purchases"), "id") == [(10,), (13,)]
    assert failures(delta(spark, warehouse / "shop.db/purchases_quarantine"), "id") == [
        ("11", "buyer_id_foreign_key"),
        ("12", "amount_range"),
    ]


@pytest.mark.slow
@pytest.mark.usefixtures("checkout")
def test_replay_test_diff_and_status_take_a_table(spark, warehouse, tmp_path):
    file = "conf/odcs/shop.odcs.yaml"
    assert main(["run", file, "--report", "report.json"]) == 0
    clauses = json.loads(Path("report.json").read_text())["contracts"][1]["clauses"]
    assert [c for c in clauses if not c["enforced"]] == [
        {"path": "schema.purchases.quality[1]", "enforced": False, "reason": "it is text"}
    ]
    looser = write(Path("conf/odcs/looser.yaml"), Path(file).read_text().replace("minimum: 0", "minimum: -5"))
    assert main(["diff", str(looser), file, "--object", "purchases", "--data", "--fail-on-breaking"]) == 1
    assert main(["replay", str(looser)]) == 2
    assert main(["replay", str(looser), "--object", "purchases"]) == main(["status", file]) == 0
    assert values(delta(spark, warehouse / "shop.db/purchases"), "id") == [(10,), (12,), (13,)]
    case = {
        "name": "orphan",
        "given": [{"id": 1, "buyer_id": 2, "amount": 1}, {"id": 2, "buyer_id": 1, "amount": 1}],
    }
    case["expect"] = {
        "accepted": [{"id": 2}],
        "quarantined": [{"row": {"id": 1}, "rules": ["buyer_id_foreign_key"]}],
    }
    suite = {"contract": file, "object": "purchases", "links": {"buyers": [{"id": 1}]}, "tests": [case]}
    assert main(["test", str(write(tmp_path / "shop.test.yaml", json.dumps(suite)))]) == 0


def test_composite_keys_and_keys_to_the_table_itself_where_the_tables_lie(spark, tmp_path):
    write(tmp_path / "places.csv", "land,zip\nde,01\nfr,2\n")
    write(tmp_path / "staff.csv", "id,boss,land,zip\n1,,de,1\n2,1,de,2\n3,9,fr,2\n4,2,xx,\n")
    staff = {
        "name": "staff",
        "properties": [
            {"name": "id", "id": "id_prop", "logicalType": "integer"},
            {
                "name": "boss",
                "logicalType": "integer",
                "relationships": [{"to": "schema/staff/properties/id_prop"}],
            },
            {"name": "country", "physicalName": "land", "logicalType": "string"},
            {"name": "zip", "logicalType": "integer"},
        ],
        "relationships": [{"from": ["staff.country", "staff.zip"], "to": ["places.land", "places.zip"]}],
    }
    places = {"name": "places", "properties": [{"name": "land"}, {"name": "zip"}]}
    file = odcs_file(
        tmp_path, staff, places, servers=[{"server": "s", "type": "local", "path": "{object}.csv"}]
    )
    report = run_project(file, spark, dry_run=True).contracts[0]
    assert ledger(report) == (4, 0, 0, 2, 2)
    assert {r.name: r.failed for r in report.row_rules if r.failed} == {
        "boss_foreign_key": 1,
        "land_zip_foreign_key": 1,
    }


def test_latency_is_a_service_level(spark, tmp_path):
    table = {
        "name": "t",
        "properties": [{"name": "at", "logicalType": "timestamp"}],
        "customProperties": ours(),
    }
    levels = [{"property": "latency", "value": n, "unit": "y", "element": "t.at"} for n in (1, 400)]
    contract = load_contract(odcs_file(tmp_path, table, slaProperties=levels))
    rows = frame(spark, "at string", [("2020-01-01 00:00:00",), (None,)])
    report = run_contract(contract, spark, source=rows, dry_run=True)
    assert [level.passed for level in report.service_levels] == [False, True]


def exported(path, capsys):
    capsys.readouterr()
    assert main(["export", str(path), "--format", "odcs"]) == 0
    return write(Path("exports") / path.name, capsys.readouterr().out)


def assert_same_tables(spark, first, second):
    tables = [log.parent.relative_to(first) for log in first.rglob("_delta_log") if "runs" not in str(log)]
    assert tables and len(tables) == len(
        [log for log in second.rglob("_delta_log") if "runs" not in str(log)]
    )
    for table in (table for table in tables if not table.name.endswith(("_state", "_memory"))):
        one, other = (delta(spark, side / table) for side in (first, second))
        varying = [name for name in one.columns if name.endswith(("_row_id", "processed_at", "created_at"))]
        assert_df_equality(one.drop(*varying), other.drop(*varying), ignore_row_order=True)


@pytest.mark.slow
@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize(
    "part", ["contracts/customers.yaml", "contracts/events.yaml", "contracts/people.yaml", "project"]
)
def test_an_export_gives_the_same_tables(spark, warehouse, capsys, part):
    original = Path("conf") / part
    for path in [original] if original.is_file() else original.glob("contracts/*/*.yaml"):
        exported(path, capsys)
    assert main(["run", str(original), "--run-id", "1"]) == 0
    first = warehouse.rename(warehouse.with_name("first"))
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
    assert main(["run", "exports", "--run-id", "1"]) == 0
    assert_same_tables(spark, first, warehouse)
