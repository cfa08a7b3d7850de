"""The OpenLineage events and the alerts of real runs."""

import json
import uuid

import pytest

from lakelogic_spark import DataError, load_migration, run_contract, run_migration, validate_migration
from tests.helpers import contract_from, frame, write

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def events(hook, monkeypatch):
    monkeypatch.delenv("OPENLINEAGE_DISABLED")
    monkeypatch.setenv("OPENLINEAGE_URL", f"http://{hook.host}")
    return hook.received


def origins(output):
    fields = output["facets"]["columnLineage"]["fields"]
    return {
        name: [f"{one['name'].rpartition('/')[2]}:{one['field']}" for one in field["inputFields"]]
        for name, field in fields.items()
    }


def test_a_run_emits_its_tables_rules_and_columns_and_no_value(spark, tmp_path, events):
    write(tmp_path / "in.csv", "ID,mail,code\n1,ann@example.org,de\n,bob@example.org,de\n")
    write(tmp_path / "lands.csv", "code,label\nde,Germany\n")
    text = """
        source: {path: in.csv}
        links: [{name: lands, path: lands.csv}]
        model: {fields: [{name: ID, type: int, required: true}]}
        transformations:
          - rename: {from: mail, to: email}
          - derive: {field: tag, sql: "concat(ID, email)"}
          - lookup: {field: land, reference: lands, on: code, key: code, value: label}
    """
    run_contract(contract_from(tmp_path, text), spark, target=tmp_path / "t")
    failing = contract_from(tmp_path, text + "      - derive: {field: n, sql: 'int(email)'}")
    with pytest.raises(DataError, match="ann@"):
        run_contract(failing, spark, target=tmp_path / "t")

    assert [event["eventType"] for event in events] == ["START", "COMPLETE", "START", "FAIL"]
    runs = [uuid.UUID(event["run"]["runId"]) for event in events]
    assert runs[0] == runs[1] != runs[2] == runs[3]
    (source, link), (target, quarantine) = events[1]["inputs"], events[1]["outputs"]
    assert [(one["namespace"], one["name"]) for one in (source, link, target, quarantine)] == [
        ("file", str(tmp_path / name)) for name in ("in.csv", "lands.csv", "t", "t_quarantine")
    ]
    assert [one["outputFacets"]["outputStatistics"]["rowCount"] for one in (target, quarantine)] == [1, 1]
    assert target["facets"]["version"]["datasetVersion"] == "0"
    assert [(f["name"], f["type"]) for f in target["facets"]["schema"]["fields"]][0] == ("ID", "int")
    asserted = source["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert {one["assertion"]: one["success"] for one in asserted} == {
        "line_parsed": True,
        "ID_type": True,
        "ID_required": False,
    }
    assert origins(target) == {
        "ID": ["in.csv:ID"],
        "code": ["in.csv:code"],
        "email": ["in.csv:mail"],
        "tag": ["in.csv:ID", "in.csv:mail"],
        "land": ["in.csv:code", "lands.csv:label"],
    }
    assert "orders.yaml:9" in events[3]["run"]["facets"]["errorMessage"]["message"]
    assert "@example" not in json.dumps(events) and "Germany" not in json.dumps(events)


@pytest.mark.slow
def test_a_migration_emits_and_alerts(spark, tmp_path, hook, events):
    write(tmp_path / "old.csv", "ID,CITY\n1,Oslo\n2,Rome\n")
    text = f"""
        sources: [{{name: o, path: old.csv}}]
        fields: [{{name: id, source: o.ID, target_type: int}}, {{name: city, source: CITY}}]
        validation: {{key_columns: [id]}}
        notifications: [{{type: webhook, target: "http://{hook.host}/a"}}]
    """
    migration = load_migration(write(tmp_path / "m.yaml", text))
    run_migration(migration, spark, target=tmp_path / "t")
    assert origins(events[1]["outputs"][0]) == {"id": ["old.csv:ID"], "city": ["old.csv:CITY"]}
    validate_migration(migration, spark, target=frame(spark, "id int, city string", [(1, "Bern")]))
    (alert,) = (body for body in events if "subject" in body)
    assert "Validation: 1 missing, 0 extra, 1 changed" in alert["message"]
    assert [body["eventType"] for body in events if body is not alert] == [
        "START",
        "COMPLETE",
        "START",
        "FAIL",
    ]
    assert not any(city in json.dumps(events) for city in ("Oslo", "Rome", "Bern"))


@pytest.mark.slow
def test_a_new_or_missing_column_is_drift(spark, tmp_path, hook):
    receiver = {"type": "webhook", "target": f"http://{hook.host}/a", "on_events": "schema_drift"}
    model = {"fields": [{"name": "a", "type": "int"}, {"name": "b", "type": "int"}]}
    contract = contract_from(tmp_path, {"model": model, "notifications": [receiver]})
    for columns in ("a b", "a b c", "a b c", "a c"):
        rows = spark.range(1).selectExpr(*(f"1 AS {name}" for name in columns.split()))
        run_contract(contract, spark, source=rows, target=tmp_path / "t")
    said = [line for body in hook.received for line in body["message"].splitlines() if "Columns" in line]
    assert said == ["Columns: 'c' is new", "Columns: 'b' is missing"]
