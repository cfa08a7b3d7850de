"""`migrate` and `validate` on files and Delta tables."""

import json
from pathlib import Path

import pytest
from chispa import assert_df_equality

from lakelogic_spark import DataError, RunError, SpecError, load_migration, run_migration, validate_migration
from lakelogic_spark.cli import main

EXAMPLES = Path(__file__).parents[3] / "conf" / "migrations"


def migration(folder, text):
    (folder / "m.yaml").write_text(text)
    return load_migration(folder / "m.yaml")


def test_the_example_loads_validates_and_is_safe_to_repeat(spark, tmp_path, capsys):
    target, report = str(tmp_path / "orders"), tmp_path / "report.json"
    command = ["migrate", str(EXAMPLES / "orders.yaml"), "--target", target, "--report", str(report)]
    views = spark.catalog.listTables()

    assert main([*command, "--run-id", "a"]) == 0
    first = json.loads(report.read_text())
    assert first["rows"] == {"read": 6, "removed": 1, "added": 0, "quarantined": 0, "accepted": 5}
    assert (first["name"], first["version"], first["validation"]["passed"]) == ("orders", "1.0", True)
    assert "Validation passed: 5 source rows, 5 target rows" in capsys.readouterr().out

    assert main([*command, "--run-id", "a"]) == 0
    assert json.loads(report.read_text())["status"] == "skipped"
    assert main(command) == 2
    assert "--mode overwrite" in json.loads(report.read_text())["error"]

    wanted = spark.sql("""
        SELECT * FROM VALUES
          (1001L, 'Harbour Street', 'paid', CAST(24 AS DECIMAL(10,2)), DATE '2024-03-01', FALSE),
          (1002, 'Old Market', 'shipped', 9.00, DATE '2024-03-01', TRUE),
          (1003, 'online', 'paid', 134.70, DATE '2024-03-02', FALSE),
          (1005, 'York', 'returned', 54.00, DATE '2024-03-04', TRUE),
          (1006, 'Old Market', 'paid', 11.88, DATE '2024-03-05', NULL)
        AS t(order_id, store, status, total, ordered_on, is_gift)
    """)
    assert_df_equality(spark.read.load(target, "delta"), wanted, ignore_row_order=True, ignore_nullable=True)
    assert spark.catalog.listTables() == views


def test_rows_that_cannot_be_converted_are_quarantined_once_and_missing(spark, tmp_path):
    (tmp_path / "in.csv").write_text("id,qty,secret\n1,7,s\n2,seven,s\n3,1,s,one too many\n4,8,t\n")
    loaded = migration(
        tmp_path,
        f"""
        sources: [{{name: s, path: in.csv}}]
        filter: s.secret = 's'
        fields: [{{name: id, target_type: int}}, {{name: n, source: s.qty, expression: to_int(?)}}]
        target_table: {tmp_path}/out
        validation: {{key_columns: id}}
        """,
    )
    report = run_migration(loaded, spark, run_id="a", differences=tmp_path / "differences")

    assert report.to_dict()["rows"] == {"read": 4, "removed": 1, "added": 0, "quarantined": 2, "accepted": 1}
    result = report.validation
    assert (report.status, result.missing, result.extra, result.unreadable) == ("failed", 2, 0, 2)
    assert "n: 'seven' cannot be converted to int" in str(report)
    reasons = sorted(row.reason for row in spark.read.load(f"{tmp_path}/differences", "delta").collect())
    assert reasons[0].startswith("Unreadable line") and reasons[1:] == [
        "n: 'seven' cannot be converted to int"
    ]

    # As if the first attempt had died between its two commits.
    run_migration(
        loaded, spark, run_id="a", target=tmp_path / "again", quarantine=tmp_path / "out_quarantine"
    )
    kept = spark.read.load(f"{tmp_path}/out_quarantine", "delta")
    found = kept.selectExpr("id", "qty", "_lakelogic_failed_rules[0]", "_lakelogic_raw").collect()
    assert sorted(map(tuple, found), key=str) == [
        ("2", "seven", "n_type", None),
        (None, None, "line_parsed", "3,1,s,one too many"),
    ]
    assert "secret" not in kept.columns
    assert not list(tmp_path.glob("*staging*"))


def test_modes_on_a_named_table(spark, tmp_path):
    loaded = migration(tmp_path, "sources: [{name: s, table: nowhere}]\ntarget_table: migrated.numbers\n")
    try:
        assert run_migration(loaded, spark, sources={"s": spark.range(2)}).status == "succeeded"
        appended = run_migration(loaded, spark, sources={"s": spark.range(2, 3)}, mode="append")
        assert (appended.status, appended.validation.extra, appended.validation.target_rows) == (
            "failed",
            2,
            3,
        )
        replaced = run_migration(
            loaded, spark, sources={"s": spark.sql("SELECT 'x' AS id")}, mode="overwrite"
        )
        assert replaced.status == "succeeded" and "changes the type of id" in replaced.warnings[0]
        assert [row.id for row in spark.table("migrated.numbers").collect()] == ["x"]
        with pytest.raises(RunError, match="is not a differences table"):
            validate_migration(loaded, spark, target=spark.range(1), differences="table:migrated.numbers")
    finally:
        spark.sql("DROP SCHEMA IF EXISTS migrated CASCADE")


def test_a_join_that_repeats_the_key_is_refused_and_a_dry_run_writes_nothing(spark, tmp_path):
    (tmp_path / "b.csv").write_text("k,v\n1,x\n1,y\n2,z\n3,too,many\n")
    text = f"""
        sources: [{{name: a, sql: "SELECT explode(array('1', '2')) AS id"}}, {{name: b, path: b.csv}}]
        joins: [{{from: a, to: b, on: a.id = b.k}}]
        target_table: {tmp_path}/out
        validation: {{key_columns: [KEY]}}
    """
    with pytest.raises(DataError, match=r"repeat the key \(id\): \(1\) 2 times"):
        run_migration(migration(tmp_path, text.replace("KEY", "id")), spark)
    report = run_migration(migration(tmp_path, text.replace("KEY", "id, v")), spark, dry_run=True)
    assert report.to_dict()["rows"] == {"read": 3, "removed": 0, "added": 1, "quarantined": 1, "accepted": 3}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.csv", "m.yaml"]


def test_a_csv_target_is_compared_as_the_sources_types(spark, tmp_path):
    (tmp_path / "t.csv").write_text("ID,price\n1,1.5\n2,2.01\n3,3,3\n")
    source = "SELECT * FROM VALUES (1, 1.50), (2, 2.00) AS t(id, price)"
    text = (
        f"sources: [{{name: s, sql: '{source}'}}]\ntarget: {{path: t.csv}}\nvalidation: {{key_columns: id}}\n"
    )
    result = validate_migration(migration(tmp_path, text), spark).validation
    assert (result.missing, result.extra, result.unreadable, result.columns) == (0, 1, 1, {"price": 1})


def test_could_not_check_never_looks_like_a_verdict(spark, tmp_path):
    (tmp_path / "t.csv").write_text("n\n1\n")
    migration(
        tmp_path,
        "sources: [{name: s, sql: SELECT id FROM range(2)}]\n"
        "fields: [{name: n, expression: \"if(id = 0, raise_error('no'), id)\"}]\n",
    )
    for target, said in (("absent", "does not exist"), ("t.csv", "field 'n' raised on a row")):
        report = tmp_path / "report.json"
        arguments = ["--target", str(tmp_path / target), "--report", str(report)]
        assert main(["validate", str(tmp_path / "m.yaml"), *arguments]) == 3
        written = json.loads(report.read_text())
        assert (written["status"], written["validation"]) == ("failed", None)
        assert said in written["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "has no target"),
        ({"target": "table:a"}, "also uses it for something else"),
        ({"target": "table:b", "quarantine": "table:B"}, "also uses it for something else"),
        ({"target": "table:b", "mode": "overwite"}, "Did you mean 'overwrite'"),
        ({"target": "table:b", "sources": {"sorce": "x.csv"}}, "Did you mean 'source'"),
    ],
)
def test_wrong_arguments(spark, tmp_path, arguments, message):
    with pytest.raises(SpecError, match=message):
        run_migration(migration(tmp_path, "sources: [{name: source, table: a}]\n"), spark, **arguments)
