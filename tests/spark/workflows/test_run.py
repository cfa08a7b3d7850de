"""Runs that write Delta: the two tables, the gates and the report."""

import json
import re

import pytest

from lakelogic_spark import DataError, RunError, SpecError, apply_contract, run_contract
from lakelogic_spark.cli import main
from lakelogic_spark.engine.evaluate import Evaluation
from tests.helpers import (
    assert_rows,
    contract_from,
    delta,
    failures,
    frame,
    ledger,
    values,
    write,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("interpreted")

POSITIVE = "quality: {row_rules: [{name: positive, sql: qty > 0}]}\n"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out" / "t"


def quantities(spark, *numbers):
    return frame(spark, "qty int", [(n,) for n in numbers])


def session_state(spark):
    settings = {
        row.key: row.value for row in spark.sql("SET").collect() if "lastCommitVersion" not in row.key
    }
    return settings, spark.sql("SHOW VIEWS").collect()


@pytest.mark.main_path
def test_odd_names_reach_both_tables_and_the_session_is_left_alone(spark, tmp_path):
    write(tmp_path / "in.csv", "id,unit.price,Ship To,Größe,source,select\n1,1.5,a,S,x,y\n2,dear,b,M,x,y\n")
    path = write(
        tmp_path / "orders.yaml",
        """
        info: {table_name: odd_names.orders, version: 2.10}
        source: {path: in.csv}
        model: {fields: [{name: id, type: int}, {name: unit.price, type: double}]}
        transformations: [{sql: "SELECT *, 'source' AS `a``b` FROM source"}]
        """,
    )
    before = session_state(spark)

    assert (
        main(["run", f"--contract={path}", "--run-id", "r'1", "--report", str(tmp_path / "report.json")]) == 0
    )

    columns = "id int, `unit.price` double, `a``b` string, `Größe` string, select string, `Ship To` string, source string"
    assert_rows(spark.table("odd_names.orders"), columns, [(1, 1.5, "source", "S", "y", "a", "x")])
    (row,) = spark.table("odd_names.orders_quarantine").collect()
    assert row[:6] == ("2", "dear", "b", "M", "x", "y")
    assert (row._lakelogic_run_id, row._lakelogic_contract_name, row._lakelogic_phase) == (
        "r'1",
        "orders.yaml (v2.10)",
        "pre",
    )
    assert (row.quarantine_state, row.quarantine_reprocessed, row._lakelogic_raw) == ("active", False, None)
    assert row._lakelogic_source.endswith("in.csv")
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["report_version"], report["status"], report["error"]) == (1, "succeeded", None)
    assert report["rows"] == {"read": 2, "removed": 0, "added": 0, "quarantined": 1, "accepted": 1}
    assert report["steps"] == [{"name": "sql", "phase": "post", "rows_in": 1, "rows_out": 1}]
    assert before == session_state(spark)
    assert sorted(row.tableName for row in spark.sql("SHOW TABLES IN odd_names").collect()) == [
        "orders",
        "orders_quarantine",
    ]


def test_a_callers_cache_survives(spark, tmp_path):
    rows = spark.range(3).toDF("qty").cache()
    try:
        apply_contract(contract_from(tmp_path, POSITIVE), rows)
        assert rows.storageLevel.useMemory
    finally:
        rows.unpersist()


def test_each_row_is_in_one_table_under_random_rules_and_a_late_file(spark, tmp_path, target, monkeypatch):
    spark.range(200).write.parquet(str(tmp_path / "in"))
    count = Evaluation.measure

    def count_then_land_a_file(*arguments):
        spark.range(200, 210).write.mode("append").parquet(str(tmp_path / "in"))
        return count(*arguments)

    monkeypatch.setattr(Evaluation, "measure", count_then_land_a_file)
    rules = "[{name: coin, sql: rand() < 0.5}, {name: clock, sql: unix_micros(current_timestamp()) % 200 > id - 100}]"
    report = run_contract(
        contract_from(tmp_path, f"quality: {{row_rules: {rules}}}"),
        spark,
        source=tmp_path / "in",
        target=target,
    )
    stored = values(delta(spark, target)) + values(delta(spark, f"{target}_quarantine"), "id")
    assert sorted(int(n) for (n,) in stored) == list(range(200))
    assert report.execution == {"mode": "staged", "reason": "a rule calls rand"}
    assert sorted(path.name for path in target.parent.iterdir()) == ["t", "t_quarantine"]


def test_the_quarantine_outlives_a_change_of_type_and_columns(spark, tmp_path, target):
    for day, kind, row in [
        (1, "int", {"qty": -1}),
        (2, "double", {"qty": "many", "note": "x", "quarantine_state": "mine"}),
    ]:
        contract = contract_from(tmp_path, f"{POSITIVE}model: {{fields: [{{name: qty, type: {kind}}}]}}")
        run_contract(contract, spark, source=write_jsonl(tmp_path / f"{day}.jsonl", [row]), target=target)
    quarantine = delta(spark, f"{target}_quarantine")
    assert failures(quarantine, "qty", "note", "_lakelogic_data_quarantine_state") == [
        ("-1", None, None, "positive"),
        ("many", "x", "mine", "qty_type"),
    ]


def test_a_header_and_no_rows(spark, tmp_path, target):
    source = write(tmp_path / "in.csv", "qty\n")
    assert ledger(run_contract(contract_from(tmp_path, POSITIVE), spark, source=source, target=target)) == (
        0,
        0,
        0,
        0,
        0,
    )
    assert_rows(delta(spark, target), "qty string", [])
    assert not (target.parent / "t_quarantine").exists()
    counted = contract_from(tmp_path, "quality: {dataset_rules: [{row_count_between: {min: 1}}]}")
    assert [
        rule.passed for rule in run_contract(counted, spark, source=source, dry_run=True).dataset_rules
    ] == [False]


def test_gates_write_the_quarantine_and_leave_the_target(spark, tmp_path, target):
    run_contract(contract_from(tmp_path, POSITIVE), spark, source=quantities(spark, 1), target=target)
    gates = [
        (f"{POSITIVE}quarantine: {{fail_on_quarantine: true}}", (2, -1), "fail_on_quarantine is true"),
        (
            f"{POSITIVE}quarantine: {{enabled: no, max_ratio: 0.49}}",
            (2, -2),
            "enabled is false(?s:.*)max_ratio 0.49",
        ),
        (f"{POSITIVE}materialization: {{strategy: overwrite}}", (-3,), "every row was quarantined"),
        (
            POSITIVE.replace(
                "]}", "], dataset_rules: [{unique: qty}], fail_pipeline_on_dataset_error: true}"
            ),
            (2, 2, -4),
            "'qty_unique' failed",
        ),
    ]
    for number, (text, rows, message) in enumerate(gates):
        with pytest.raises(DataError, match=message) as raised:
            run_contract(
                contract_from(tmp_path, text),
                spark,
                source=quantities(spark, *rows),
                target=target,
                run_id=f"gate {number}",
            )
        assert (raised.value.report.status, ledger(raised.value.report)[3]) == ("failed", 1)
    assert values(delta(spark, target)) == [(1,)]

    # The repaired batch, under its old id, takes its rows out of the quarantine.
    at_the_limit = contract_from(tmp_path, f"{POSITIVE}quarantine: {{max_ratio: 0}}")
    run_contract(at_the_limit, spark, source=quantities(spark, 2), target=target, run_id="gate 0")
    assert values(delta(spark, f"{target}_quarantine"), "qty") == [("-2",), ("-3",), ("-4",)]


@pytest.mark.main_path
def test_overwrite_replaces_every_partition(spark, tmp_path):
    contract = contract_from(
        tmp_path,
        "materialization: {strategy: overwrite, partition_by: region, table_properties: {team: sales}}",
    )
    for rows in ([(1, "N"), (2, "S")], [(3, "N"), (4, ""), (5, None)]):
        run_contract(
            contract, spark, source=frame(spark, "id int, region string", rows), target="table:partitioned"
        )
    assert values(spark.table("partitioned")) == [(3, "N"), (5, None)]
    assert failures(spark.table("partitioned_quarantine"), "id") == [("4", "region_partition_value")]
    detail = spark.sql("DESCRIBE DETAIL partitioned").first()
    assert (detail.partitionColumns, detail.properties["team"]) == (["region"], "sales")


@pytest.mark.main_path
def test_a_new_table_at_a_path_is_partitioned(spark, tmp_path):
    contract = contract_from(tmp_path, "materialization: {strategy: append, partition_by: region}")
    rows = frame(spark, "id int, region string", [(1, "N"), (2, "S")])
    run_contract(contract, spark, source=rows, target=tmp_path / "t")
    assert values(delta(spark, tmp_path / "t")) == [(1, "N"), (2, "S")]
    assert sorted(folder.name for folder in tmp_path.glob("t/region=*")) == ["region=N", "region=S"]


def test_a_batch_is_published_once_unless_a_restore_undid_it(spark, tmp_path, target):
    def run(name, run_id, number):
        return run_contract(
            contract_from(tmp_path, "version: 1.0.0", name),
            spark,
            source=quantities(spark, number),
            target=target,
            run_id=run_id,
        )

    assert [run("a", "1", 1).status, run("b", "1", 2).status] == ["succeeded", "succeeded"]
    again = run("b", "1", 2)
    assert (again.status, ledger(again)) == ("skipped", (1, 0, 0, 0, 1))
    first = spark.sql(f"DESCRIBE HISTORY delta.`{target}`").selectExpr("string(min(timestamp))").first()[0]
    spark.sql(f"RESTORE TABLE delta.`{target}` TO TIMESTAMP AS OF '{first}'")
    assert [run("a", "1", 1).status, run("b", "1", 2).status] == ["skipped", "succeeded"]
    assert values(delta(spark, target)) == [(1,), (2,)]


def test_schema_evolution_follows_the_policy(spark, tmp_path, target):
    def run(policy, schema, row):
        contract = contract_from(tmp_path, f"schema_policy: {{evolution: {policy}}}")
        return run_contract(contract, spark, source=frame(spark, schema, [row]), target=target)

    run("allow", "a int, b string", (1, "x"))
    with pytest.raises(SpecError, match="'a' is double here and int in"):
        run("allow", "a double", (1.5,))
    with pytest.raises(DataError, match="would add c"):
        run("strict", "a int, b string, c int", (2, "y", 3))
    assert "the batch lacks b" in run("allow", "A smallint, `c d` int", (2, 3)).warnings[0]
    run("compatible", "a bigint, b int", (2**40, 7))
    assert_rows(
        delta(spark, target),
        "a bigint, b string, `c d` int",
        [(1, "x", None), (2, None, 3), (2**40, "7", None)],
    )


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_append_to_plain_files_is_safe_to_retry(spark, tmp_path, target, format):
    contract = contract_from(tmp_path, f"materialization: {{format: {format}}}")
    for run_id, number in [("a/1", 1), ("b", 2), ("a/1", 1)]:
        run_contract(contract, spark, source=quantities(spark, number), target=target, run_id=run_id)
    assert values(
        spark.read.format(format).option("header", "true").load(str(target)).selectExpr("int(qty)")
    ) == [(1,), (2,)]


def test_a_foreign_table_is_not_taken_for_a_quarantine(spark, tmp_path, target):
    spark.range(1).write.format("delta").save(str(tmp_path / "theirs"))
    with pytest.raises(RunError, match="is not a quarantine table"):
        run_contract(
            contract_from(tmp_path, POSITIVE),
            spark,
            source=quantities(spark, -1, 1),
            target=target,
            quarantine=tmp_path / "theirs",
        )
    assert not target.parent.exists()


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("source: {path: absent.csv}", 3, "orders.yaml:1:16: error: .*absent.csv"),
        (
            "source: {path: in.csv}\nlinks: [{name: l, path: absent.csv}]",
            3,
            "orders.yaml:2:25: error: .*absent.csv",
        ),
        (
            "source: {path: in.csv}\ntransformations: [{derive: {field: b, sql: nope(qty)}}]",
            2,
            r"orders.yaml:2:20: error: step 1 \(derive\)",
        ),
        ("source: {path: '{root}/in.csv'}", 2, "Pass --var root=VALUE"),
        (
            "source: {path: in.csv}\nquality: {row_rules: [{regex_match: {field: qty, pattern: '*a'}}]}",
            2,
            "orders.yaml:2:24: error: rule 'qty_regex_match'",
        ),
    ],
)
def test_a_failure_has_its_exit_code_and_report_and_writes_nothing(
    spark, tmp_path, target, capsys, text, status, message
):
    write(tmp_path / "in.csv", "qty\n1\n")
    path, report = write(tmp_path / "orders.yaml", text), tmp_path / "report.json"
    assert main(["run", str(path), "--target", str(target), "--report", str(report)]) == status
    printed = capsys.readouterr().err
    assert re.search(message, printed) and "Traceback" not in printed
    assert json.loads(report.read_text())["status"] == "failed"
    assert not list(target.parent.glob("*"))


def test_a_faulty_link_is_named_before_the_errors_that_it_causes(spark, tmp_path, target):
    spark.range(3).write.parquet(str(tmp_path / "in"))
    spark.sql("SELECT * FROM VALUES (1, 5), (1, 0) AS t(id, size)").write.parquet(str(tmp_path / "sizes"))
    text = """
        links: [{name: sizes, path: sizes, type: parquet}]
        transformations: [{lookup: {field: size, reference: sizes, on: id, key: id, value: size}}]
        quality: {row_rules: [{name: fits, sql: id / size < 1}]}
    """
    with pytest.raises(DataError, match="disagree for id = '1'"):
        run_contract(
            contract_from(tmp_path, text),
            spark,
            source=tmp_path / "in",
            links={"sizes": tmp_path / "sizes"},
            target=target,
        )
    assert not target.parent.exists()
