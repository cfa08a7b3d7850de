"""An erased subject is in no table, and stays out."""

import hashlib
import json

import pytest

from lakelogic_spark import DataError, RunError, SpecError, erase, run_contract, run_project
from lakelogic_spark.cli import main
from lakelogic_spark.sql.digests import digest, digest_sql
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, frame, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

ANN = "ann@example.org"


def found(report):
    return {(table.contract, table.role): table.rows for table in report.tables}


def test_python_and_spark_give_one_digest(spark):
    texts = [
        "7",
        "007",
        "+7.0",
        " 7\t",
        "-0",
        "0.0000005",
        "1e2",
        ".5",
        "9" * 33,
        "7a",
        "ÄΣ",
        "1_0",
        "NaN",
        "5.",
    ]
    forms = ("text", "caseless", "number")
    rows = frame(spark, "t string", [(text,) for text in texts])
    computed = rows.selectExpr("t", *(digest_sql("t", form) for form in forms)).collect()
    assert {row[0]: row[1:] for row in computed} == {t: tuple(digest(t, f) for f in forms) for t in texts}


def test_a_subject_leaves_every_layer_and_no_load_brings_it_back(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper-1234")
    project, people = tmp_path / "project", tmp_path / "people"
    contract_from(
        project,
        f"""
        source: {{path: '{tmp_path}/in', load_mode: incremental}}
        model: {{fields: [{{name: id, type: int}}, {{name: day, type: int}}]}}
        materialization: {{target_path: '{tmp_path}/raw'}}
        """,
        "raw",
    )
    contract_from(
        project,
        f"""
        source: {{path: '{tmp_path}/raw', format: delta, load_mode: incremental}}
        transformations: [{{rename: {{from: mail, to: email}}}}, {{lower: {{fields: [email]}}}}]
        model: {{fields: [{{name: id, type: int}}, {{name: email, type: string, masking: hash}}]}}
        primary_key: id
        materialization:
          target_path: '{people}'
          strategy: scd2
          scd2: {{timestamp_field: at, track_columns: [city]}}
        """,
        "people",
    )
    rows = [
        f"1,1,{ANN},Oslo,2024-01-01",
        "1,2, Ann@Example.org,Rome,2024-01-02",
        f"1,3,{ANN},Rome,2024-01-03",
        f"1,x,{ANN},Rome,2024-01-04",
        f"1,5,{ANN},Rome,2024-01-05,spare",
        "2,1,bob@example.org,Bern,2024-01-01",
    ]
    write(tmp_path / "in/1.csv", "\n".join(["id,day,mail,city,at", *rows]))
    run_project(project, spark)

    monkeypatch.setenv("LAKELOGIC_PII_SALT", "")
    with pytest.raises(SpecError, match="hashed with another salt"):
        erase(project, {"email": ANN}, spark)
    assert not (tmp_path / "raw_erased").exists()
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper-1234")

    reports = [tmp_path / "erased.json", tmp_path / "erased.html"]
    # The second record was hashed with its space.
    keys = [f"--key=email={ANN}", f"--key=email= {ANN}"]
    assert main(["erase", str(project), *keys, *(f"--report={r}" for r in reports)]) == 0
    said, report = "".join(capsys.readouterr()), json.loads(reports[0].read_text())
    counts = {(t["contract"], t["role"]): (t["rows"], t["lacks"]) for t in report["tables"]}
    assert counts == {
        ("raw", "target"): (3, []),
        ("raw", "quarantine"): (1, []),
        ("people", "target"): (2, []),
        ("people", "memory"): (2, []),
    }
    assert "1 unparsed line may hold a value" in said and f"VACUUM delta.`{people}`" in said
    logs = [
        file.read_text() for file in tmp_path.glob("*/_delta_log/*.json") if '"MERGE"' in file.read_text()
    ]
    kept = [*map(repr, delta(spark, tmp_path / "raw_erased").collect()), *(r.read_text() for r in reports)]
    assert not [text for text in (said, *logs, *kept) if "ann@" in text.lower()]

    bob = hashlib.sha256(b"pepper-1234bob@example.org").hexdigest()
    write(tmp_path / "in/2.csv", f"id,day,mail,city,at\n1,6,{ANN.upper()},Graz,2024-01-06\n1,y,{ANN},Graz,\n")
    assert ledger(run_project(project, spark).contracts[0]) == (2, 2, 0, 0, 0)
    assert values(delta(spark, people), "id", "email") == [(2, bob)]
    refreshed = run_project(project, spark, full_refresh=True).contracts[0]
    assert (refreshed.rows.read, refreshed.rows.accepted) == (8, 1)
    assert any("may hold an erased subject" in text for text in refreshed.warnings)
    assert values(delta(spark, people), "id", "email") == [(2, bob)]
    assert (
        values(delta(spark, tmp_path / "raw_quarantine").where("id IS NOT NULL AND _lakelogic_raw IS NULL"))
        == []
    )


@pytest.mark.slow
def test_a_column_that_a_step_sets_is_judged_by_its_final_value(spark, tmp_path):
    text = """
        model: {fields: [{name: id, type: int}, {name: n, type: int}]}
        transformations: [{derive: {field: id, sql: id + 1000}}]
        quality: {row_rules: [{name: small, sql: n < LIMIT, phase: pre}]}
        """
    strict, target = contract_from(tmp_path, text.replace("LIMIT", "5")), tmp_path / "t"
    rows = frame(spark, "id int, n int", [(7, 1), (1007, 2), (7, 8), (8, 9), (1007, 9)])
    run_contract(strict, spark, source=rows, target=target)

    assert found(erase(strict, {"id": 1007}, spark, target=target, dry_run=True)) == {
        ("orders", "target"): 1,
        ("orders", "quarantine"): 1,
    }
    assert delta(spark, target).count() == 2 and not (tmp_path / "t_erased").exists()
    erase(strict, {"ID": ["01007"]}, spark, target=target)

    again = run_contract(strict, spark, source=rows, target=target, dry_run=True)
    assert ledger(again) == (5, 2, 0, 2, 1)
    assert {step.name for step in again.steps if step.rows_out < step.rows_in} == {"erase"}
    replayed = replay_contract(contract_from(tmp_path, text.replace("LIMIT", "50")), spark, target=target)
    assert ledger(replayed) == (2, 1, 0, 0, 1)
    assert values(delta(spark, target), "id", "n") == [(1008, 9), (2007, 2)]


def test_versions_with_another_value_stop_the_erasure(spark, tmp_path):
    text = "primary_key: id\nmaterialization: {strategy: scd2, scd2: {timestamp_field: at}}"
    contract, target = contract_from(tmp_path, text), tmp_path / "t"
    rows = [(1, "ann", "2024-01-01"), (1, "bob", "2024-01-02"), (2, "Ann", "2024-01-01")]
    run_contract(contract, spark, source=frame(spark, "id int, owner string, at date", rows), target=target)
    with pytest.raises(SpecError, match="Did you mean 'owner'"):
        erase(contract, {"onwer": "ann"}, spark, target=target)
    with pytest.raises(DataError, match="--keep-other-versions"):
        erase(contract, {"owner": "ann"}, spark, target=target)
    report = erase(contract, {"owner": "ann"}, spark, target=target, keep_other_versions=True)
    assert values(delta(spark, target), "id", "owner") == [(1, "bob"), (2, "Ann")]
    assert "1 row stays whose 'owner' differs from a key only in case" in report.warnings[0]


@pytest.mark.slow
def test_a_value_that_one_layer_respells_is_found_hashed_in_the_next(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper-1234")
    write(tmp_path / "in.csv", "id,email\n1,Ann@Example.org\n007,bob@example.org\n3,cy@example.org\n")
    hashed = "{name: id, type: string, masking: hash}, {name: email, type: string, masking: hash}"
    layers = {
        "raw": ("in.csv", "{name: id, type: int}", "transformations: [{lower: {fields: [email]}}]"),
        "people": ("raw", hashed, ""),
    }
    for name, (source, fields, more) in layers.items():
        text = f"source: {{path: '{tmp_path / source}'}}\nmodel: {{fields: [{fields}]}}\n{more}\n"
        contract_from(tmp_path / "p", text + f"materialization: {{target_path: '{tmp_path / name}'}}", name)
    run_project(tmp_path / "p", spark)
    erase(tmp_path / "p", {"email": "Ann@Example.org", "id": "007"}, spark)
    assert values(delta(spark, tmp_path / "people"), "id") == [(hashlib.sha256(b"pepper-12343").hexdigest(),)]


@pytest.mark.slow
def test_a_remembered_record_with_another_value_stops_the_erasure(spark, tmp_path):
    text = (
        "primary_key: id\nmaterialization: {strategy: scd2, scd2: {timestamp_field: at, track_columns: [n]}}"
    )
    contract, target = contract_from(tmp_path, text), tmp_path / "t"
    rows = [(1, 5, "old", "2024-01-01"), (1, 5, "new", "2024-01-02")]
    run_contract(
        contract, spark, source=frame(spark, "id int, n int, mail string, at date", rows), target=target
    )
    for mail in ("old", "new"):
        with pytest.raises(DataError, match="--keep-other-versions"):
            erase(contract, {"mail": mail}, spark, target=target)
    assert found(erase(contract, {"id": 1}, spark, target=target))[contract.name, "target"] == 1


@pytest.mark.slow
def test_a_nested_key_a_quoting_error_and_plain_files(spark, tmp_path):
    text = f"""
        metadata: {{run_log_table: '{tmp_path}/log'}}
        materialization: {{target_path: '{tmp_path}/t'}}
        links: [{{name: names}}]
        transformations: [{{lookup: {{field: name, reference: names, on: code, key: code, value: name}}}}]
        """
    contract = contract_from(tmp_path, text)
    rows = frame(spark, "who struct<id:string>, code string", [({"id": "c+1"}, "a"), ({"id": "c+2"}, "a")])
    names = [("a", "A"), ("c+1", "B"), ("c+1", "C")]
    with pytest.raises(DataError, match=r"c\+1"):
        run_contract(
            contract, spark, source=rows, links={"names": frame(spark, "code string, name string", names)}
        )
    links = {"names": frame(spark, "code string, name string", names[:1])}
    run_contract(contract, spark, source=rows, links=links)
    files = contract_from(
        tmp_path, f"materialization: {{target_path: '{tmp_path}/f', format: json}}", "files"
    )

    with pytest.raises(RunError, match="not a Delta table") as failure:
        erase([contract, files], {"who.id": "c+1"}, spark)
    assert found(failure.value.report) == {("orders", "target"): 1, ("orders", "run log"): 1}
    assert values(delta(spark, tmp_path / "t").select("who.id")) == [("c+2",)]
    logged = values(delta(spark, tmp_path / "log").where("status = 'failed'"), "error", "report")
    assert [(error, json.loads(report)["error"]) for error, report in logged] == [("(erased)", "(erased)")]
    assert ledger(run_contract(files, spark, source=rows)) == (2, 1, 0, 0, 1)
