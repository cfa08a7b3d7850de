"""The public conformance cases of the Open Lakehouse Contract format."""

import json

import pytest
import yaml

from lakelogic_spark import load_contract, run_contract
from lakelogic_spark.sql.quoting import identifier
from tests.conftest import SHARED
from tests.helpers import delta, ledger

CASES = sorted(path.parent.name for path in SHARED.glob("data/olc-conformance/*/case.yaml"))


def assert_matches(table, contract, file):
    """The model's columns, in any row order, numbers to 1e-6."""
    names = [field.name for field in contract.fields]
    typed = table.selectExpr(*(f"CAST({identifier(f.name)} AS {f.type.sql})" for f in contract.fields))
    expected = [[row.get(name) for name in names] for row in map(json.loads, file.read_text().splitlines())]
    actual = sorted(map(list, typed.collect()), key=repr)
    assert actual == [pytest.approx(row, abs=1e-6) for row in sorted(expected, key=repr)]


def test_all_cases_are_found(shared_data):
    assert len(CASES) == 29


@pytest.mark.parametrize("name", CASES)
def test_case(spark, shared_data, tmp_path, name):
    folder = shared_data / "olc-conformance" / name
    case = yaml.safe_load((folder / "case.yaml").read_text())
    contract, target = load_contract(folder / "contract.olc.yaml"), tmp_path / "target"
    loading, claims = case.get("materialization", {}), case.get("assertions", {})
    if "seed" in loading:
        run_contract(contract, spark, source=folder / loading["seed"], target=target)
    for _ in range(2 if loading.get("idempotent") or claims.get("idempotent") else 1):
        report = run_contract(contract, spark, source=folder / case["input"], target=target)

    for role, file in case["expected"].items():
        assert_matches(
            delta(spark, f"{target}_quarantine" if role == "quarantined" else target), contract, folder / file
        )
    read, _, _, quarantined, accepted = ledger(report)
    found = {
        "rows_input": read,
        "rows_accepted": accepted,
        "rows_quarantined": quarantined,
        "failed_rules": {rule.name: rule.failed for rule in report.row_rules if rule.failed},
        "dataset_rules_failed": [rule.check for rule in report.dataset_rules if not rule.passed],
        "idempotent": True,
    }
    assert {key: found[key] for key in claims} == claims
