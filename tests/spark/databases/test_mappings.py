"""Filters, fields, joins and validation settings over tables of a database."""

import datetime
import sys

import pytest

from lakelogic_spark import RunError, run_migration, sync_migration, validate_migration
from lakelogic_spark.cli import main
from lakelogic_spark.databases.extract import Extract
from lakelogic_spark.sources.database import ReadRequest
from lakelogic_spark.sources.registry import open_source
from tests.helpers import assert_rows, delta, failures, frame, ledger, values
from tests.spark.databases.shops import by_table, migration, migration_file, new_database
from tests.spark.databases.test_types import ZONES, time_zones, unix_micros

pytestmark = pytest.mark.usefixtures("interpreted")

ORDERS = """
    CREATE TABLE orders (id int PRIMARY KEY, status varchar(9), amount decimal(9, 2), due date);
    INSERT INTO orders VALUES
        (1, 'paid', 1.50, '2024-03-01'), (2, 'PAID', 2, '2024-03-02'), (3, 'paid ', NULL, NULL),
        (4, NULL, -1, '2023-12-31'), (5, 'päid', 0, '2024-03-01');
"""
ONE_TABLE = "sources: [{name: o, table: orders}]\n"

# A filter, the orders that it keeps, and whether the database can apply all of it.
FILTERS = [
    ("status = 'paid'", [1], True),
    ("o.status <> 'paid'", [2, 3, 5], True),
    ("NOT status IN ('PAID', 'päid') OR status IS NULL", [1, 3, 4], True),
    ("amount BETWEEN -1 AND 1.5 AND 2 <= id", [4, 5], True),
    ("due >= '2024-03-01' AND due < DATE '2024-03-02'", [1, 5], True),
    ("status > 'Z' AND id < 4", [1, 3], False),
    ("status LIKE 'p%' OR id = 2", [1, 2, 3, 5], False),
]


@pytest.mark.parametrize("product", ["postgres", "mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def test_a_filter_goes_to_the_database_only_where_it_means_the_same(spark, request, tmp_path, product):
    shop = new_database(request.getfixturevalue(product), ORDERS)
    source = open_source(spark, migration(tmp_path, shop, ONE_TABLE).sources[0].spec)
    for condition, kept, is_whole in FILTERS:
        extract = source.extract(ReadRequest(filter=condition))
        rows = extract.rows() if is_whole else extract.rows().alias("o").where(condition)
        assert (sorted(row.id for row in rows.collect()), extract.filter.is_whole) == (kept, is_whole), (
            condition
        )


@pytest.mark.main_path
@pytest.mark.slow_on_oldest
def test_a_filtered_and_renamed_copy_is_counted_listed_and_synced(spark, postgres, tmp_path):
    shop, target = new_database(postgres, ORDERS), tmp_path / "t"
    text = f"{ONE_TABLE}filter: due > '2024-01-01'\nfields: [{{name: key, source: id}}, {{name: status}}]\n"
    orders = migration(tmp_path, shop, text + "validation: {key_columns: key, sample: 1}")
    report = run_migration(orders, spark, target=target)
    assert (report.status, ledger(report), report.validation.sample.rows) == ("succeeded", (5, 2, 0, 0, 3), 3)

    shop.run(
        "UPDATE orders SET status = 'lost' WHERE id = 1; UPDATE orders SET due = '2024-05-05' WHERE id = 4"
    )
    report = validate_migration(orders, spark, target=target, differences=tmp_path / "d")
    assert (report.validation.sample.rows, report.validation.sample.differing) == (4, 2)
    assert values(delta(spark, tmp_path / "d"), "kind") == [("changed",), ("missing",)]

    counts = sync_migration(orders, spark, target=target).sync
    assert (counts.inserted, counts.updated, counts.deleted, counts.rows_fetched) == (1, 1, 0, 2)
    assert_rows(
        delta(spark, target), "key int, status string", [(1, "lost"), (2, "PAID"), (4, None), (5, "päid")]
    )


@pytest.mark.slow
def test_a_join_quarantines_a_row_whose_joining_value_is_odd_and_syncs(spark, postgres, tmp_path):
    days = "CREATE TABLE days (day date, name text); INSERT INTO days VALUES ('2024-03-01', 'Friday');"
    shop = new_database(postgres, f"{ORDERS}{days} UPDATE orders SET due = 'infinity' WHERE id = 2;")
    text = f"""
        sources: [{{name: o, table: orders}}, {{name: d, table: days}}]
        joins: [{{from: o, to: d, on: o.due = d.day}}]
        fields: [{{name: id}}, {{name: day, source: d.name, expression: upper(?)}}]
        target_table: {tmp_path}/t
        validation: {{key_columns: id}}
    """
    joined = migration(tmp_path, shop, text)
    report = run_migration(joined, spark)
    assert (report.status, ledger(report)) == ("failed", (5, 2, 0, 1, 2))
    assert "due: infinity" in report.validation.examples[0].reason

    shop.run("UPDATE orders SET due = '2024-03-01' WHERE id = 2; DELETE FROM orders WHERE id = 5")
    report = sync_migration(joined, spark)
    assert (report.status, report.sync.inserted, report.sync.deleted) == ("succeeded", 1, 1)
    assert_rows(delta(spark, tmp_path / "t"), "id int, day string", [(1, "FRIDAY"), (2, "FRIDAY")])
    assert values(delta(spark, tmp_path / "t_quarantine"), "quarantine_state") == [("superseded",)]


@pytest.mark.slow
def test_sql_that_takes_a_tinyint_for_a_boolean_runs_and_changes_no_value(spark, mariadb, tmp_path):
    shop = new_database(
        mariadb, "CREATE TABLE t (id int, ok tinyint(1)); INSERT INTO t VALUES (1, 1), (2, 0), (3, 7);"
    )
    text = "sources: [{name: s, table: t}]\nfields: [{name: id}, {name: bad, expression: NOT ok}]\n"
    run_migration(migration(tmp_path, shop, text), spark, target=tmp_path / "t")

    assert_rows(delta(spark, tmp_path / "t"), "id int, bad boolean", [(1, False), (2, True)])
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id", "ok") == [("3", "7", "ok_type")]


@pytest.mark.slow
def test_sql_sees_a_time_with_no_zone_as_it_is_written_in_any_session(spark, postgres, tmp_path):
    times = "('2024-03-09 23:30'), ('2024-03-10 02:30'), ('2024-03-10 23:30')"
    shop = new_database(postgres, f"CREATE TABLE t (at timestamp); INSERT INTO t VALUES {times};")
    text = """
        sources: [{name: s, table: t}]
        filter: at >= '2024-03-10'
        fields: [{name: at}, {name: day, expression: to_date(at)}, {name: hour, expression: hour(at)}]
    """
    with time_zones(spark, *reversed(ZONES)):
        assert (
            run_migration(migration(tmp_path, shop, text), spark, target=tmp_path / "t").status == "succeeded"
        )

    day = datetime.date(2024, 3, 10)
    assert_rows(
        delta(spark, tmp_path / "t").selectExpr("unix_micros(at) AS at", "day", "hour"),
        "at bigint, day date, hour int",
        [(unix_micros("2024-03-10 02:30:00"), day, 2), (unix_micros("2024-03-10 23:30:00"), day, 23)],
    )


@pytest.mark.slow
def test_a_target_of_other_types_is_compared_by_value_and_a_repeated_key_is_a_warning(
    spark, postgres, tmp_path
):
    shop = new_database(
        postgres, "CREATE TABLE t (id int, n numeric); INSERT INTO t VALUES (1, 1.5), (1, 2.004);"
    )
    text = "sources: [{name: s, table: t}]\nvalidation: {key_columns: id}\n"
    for schema, rows in [
        ("id bigint, n string", [(1, "1.50"), (1, "2.004")]),
        ("id bigint, n decimal(9,3)", [(1, "1.5"), (1, "2.004")]),
    ]:
        report = validate_migration(migration(tmp_path, shop, text), spark, target=frame(spark, schema, rows))
        assert report.status == "succeeded", schema
        assert ["the key (id) is not unique" in text for text in report.warnings] == [True]


def test_masked_examples_keep_values_out_of_every_report(spark, postgres, tmp_path, capsys):
    shop = new_database(
        postgres,
        "CREATE TABLE t (name text PRIMARY KEY, due date); INSERT INTO t VALUES ('Mx Secret', 'infinity'), ('b', NULL);",
    )
    file = migration_file(
        tmp_path, shop, f"tables: {{}}\ntarget_schema: {tmp_path}/lake\nvalidation: {{examples: mask}}"
    )
    assert (
        main(["migrate", str(file), "--report", f"{tmp_path}/r.json", "--report", f"{tmp_path}/r.html"]) == 1
    )

    said = (
        "".join(capsys.readouterr()) + (tmp_path / "r.json").read_text() + (tmp_path / "r.html").read_text()
    )
    assert "Mx Secret" not in said and "due: ***" in said


def test_a_table_that_is_truncated_under_the_snapshot_is_not_published(
    spark, postgres, tmp_path, monkeypatch
):
    shop, sums = new_database(postgres, ORDERS), Extract.sums

    def truncated_first(extract):
        shop.run("TRUNCATE orders")
        return sums(extract)

    monkeypatch.setattr(Extract, "sums", truncated_first)
    with pytest.raises(RunError, match="truncated"):
        run_migration(migration(tmp_path, shop, ONE_TABLE), spark, target=tmp_path / "t")
    assert not (tmp_path / "t").exists()


@pytest.mark.slow
def test_without_psycopg_one_table_is_still_proven_and_a_database_is_refused(
    spark, postgres, tmp_path, monkeypatch
):
    shop = new_database(postgres, ORDERS)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    report = run_migration(migration(tmp_path, shop, ONE_TABLE), spark, target=tmp_path / "t")
    proof = report.to_dict()["sources"]["o"]["proof"]
    assert (report.status, proof["computed_by"], proof["snapshot"]) == ("succeeded", "database", None)

    with pytest.raises(RunError, match=r"\[postgres\]"):
        run_migration(migration(tmp_path, shop, "tables: {}"), spark, target=tmp_path / "lake")


@pytest.mark.slow
def test_a_resumed_table_is_proven_by_the_checksum_of_its_own_snapshot(spark, postgres, tmp_path):
    shop = new_database(postgres, ORDERS)
    whole = migration(tmp_path, shop, f"tables: {{}}\ntarget_schema: {tmp_path}/lake")
    first = by_table(run_migration(whole, spark, run_id="r"))["orders"]
    shop.run("DELETE FROM orders WHERE id = 1")
    second = by_table(run_migration(whole, spark, run_id="r"))["orders"]
    assert (second["status"], second["proof"]) == ("skipped", first["proof"])

    spark.sql(f"DELETE FROM delta.`{tmp_path}/lake/orders` WHERE id = 2")
    third = by_table(run_migration(whole, spark, run_id="r"))["orders"]
    assert (third["status"], third["validation"]["missing"], third["validation"]["extra"]) == ("failed", 1, 1)
