"""Migrations against a real PostgreSQL server."""

import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyspark
import pytest
from pyspark.sql import functions as F

from lakelogic_spark import RunError, load_migration, validate_migration
from lakelogic_spark.cli import main
from lakelogic_spark.sources.registry import open_source
from lakelogic_spark.spark.session import delta_package
from tests.conftest import POSTGRES_DRIVER, QUICK_JVM
from tests.postgres import server

ROOT = Path(__file__).parents[3]
CONNECTION = "connection: {url: '${SHOP_DB_URL}', user: '${SHOP_DB_USER}', password: '${SHOP_DB_PASSWORD}'}\n"


@pytest.fixture(scope="module")
def postgres():
    with server() as running, pytest.MonkeyPatch.context() as patch:
        for name in ("url", "user", "password"):
            patch.setenv(f"SHOP_DB_{name.upper()}", getattr(running, name))
        yield running


def migration(folder, text):
    (folder / "m.yaml").write_text(CONNECTION + text)
    return load_migration(folder / "m.yaml")


@pytest.mark.main_path
def test_the_example_maps_to_the_same_rows_as_the_files(spark, postgres):
    postgres.run((ROOT / "conf/migrations/orders_postgres.sql").read_text())
    wanted = spark.sql("""
        SELECT * FROM VALUES
          (1001, 'Harbour Street', 'paid', 24.00, DATE '2024-03-01', FALSE),
          (1002, 'Old Market', 'shipped', 9.00, DATE '2024-03-01', TRUE),
          (1003, 'online', 'paid', 134.70, DATE '2024-03-02', FALSE),
          (1005, 'York', 'returned', 54.00, DATE '2024-03-04', TRUE),
          (1006, 'Old Market', 'paid', 11.88, DATE '2024-03-05', NULL)
        AS t(order_id, store, status, total, ordered_on, is_gift)
    """)
    report = validate_migration(
        load_migration(ROOT / "conf/migrations/orders_postgres.yaml"), spark, target=wanted
    )
    assert (report.status, report.validation.source_rows, report.warnings) == ("succeeded", 5, [])


@pytest.mark.main_path
def test_a_database_target_is_compared_without_rounding(spark, postgres, tmp_path):
    postgres.run("""
        CREATE TABLE "Odd Types" (
            id int, n numeric, exact numeric(38, 18), code char(5), tags text[], raw bytea);
        INSERT INTO "Odd Types" VALUES (1, 0.123456789012345678, 1, 'ab', '{x,y}', '\\xff01'), (2, 0, 0, NULL, NULL, NULL);
        CREATE TABLE copied AS SELECT id, n::numeric(9, 2), exact, code::text, tags, raw FROM "Odd Types";
        UPDATE copied SET n = 'NaN' WHERE id = 2;
    """)
    text = "sources: [{name: s, table: public.Odd Types}]\ntarget: {table: copied, connection: {}}\n"
    report = validate_migration(migration(tmp_path, text + "validation: {key_columns: id}\n"), spark)

    missing, extra, changed = report.validation.examples
    assert changed.columns == {"n": ("0.123456789012345678", "0.12"), "code": ("ab   ", "ab")}
    assert (missing.key, extra.key, extra.reason) == ({"id": 2}, {"id": 2}, "n: NaN cannot be read")
    (padding,) = report.warnings
    assert "column 'code'" in padding and "padded with spaces" in padding


@pytest.mark.parametrize("column", ["Id", "day", "at"])
def test_ranges_read_each_row_once_nulls_included(spark, postgres, tmp_path, column):
    query = """SELECT n AS "Id", DATE '2024-01-01' + n AS day,
        TIMESTAMP '2024-01-01' + n * INTERVAL '1.5 s' AS at
        FROM (SELECT nullif(generate_series(0, 99), 50) AS n) numbers -- a comment"""
    source = {"name": "s", "sql": query, "connection": {"partition_column": column.lower(), "partitions": 4}}
    origin = migration(tmp_path, f"sources: [{json.dumps(source)}]\n").sources[0].spec
    rows = open_source(spark, origin).read().frame.selectExpr("Id", "spark_partition_id() AS part").collect()
    assert sorted(50 if row.Id is None else row.Id for row in rows) == list(range(100))
    assert len({row.part for row in rows}) == 4


def test_failures_are_explained_without_the_password(spark, postgres, tmp_path, monkeypatch, capsys):
    with pytest.raises(RunError, match="its case must be the database's"):
        validate_migration(migration(tmp_path, "sources: [{name: s, table: NOPE}]\ntarget_table: t\n"), spark)
    monkeypatch.setenv("SHOP_DB_PASSWORD", "not-the-password")
    assert (
        main(["validate", str(tmp_path / "m.yaml"), "--verbose", "--report", str(tmp_path / "r.json")]) == 3
    )
    assert main(["compile", str(tmp_path / "m.yaml")]) == 0
    said = "".join(capsys.readouterr()) + (tmp_path / "r.json").read_text()
    assert "password authentication failed" in said and "not-the-password" not in said


CHINOOK = """
sources:
  - {name: invoices, alias: i, table: invoices, connection: {partition_column: id, partitions: 2}}
  - {name: customers, alias: c, table: customers}
  - {name: lines, alias: l, sql: "SELECT invoice_id, count(*) AS tracks FROM lines GROUP BY 1"}
joins:
  - {from: i, to: c, on: i.customer_id = c.id}
  - {from: i, to: l, on: i.id = l.invoice_id, type: LEFT}
fields:
  - {name: id, source: i.id}
  - {name: customer, source: [c.company, c.last_name], expression: "coalesce(?1, ?2)"}
  - {name: day, source: i.invoiced_at, expression: to_date(?)}
  - {name: tracks, source: l.tracks, target_type: int}
  - {name: total, source: i.total}
validation: {key_columns: id}
"""


@pytest.mark.process
@pytest.mark.slow
def test_chinook_through_spark_submit(spark, postgres, shared_data, tmp_path, capsys):
    data, target, report = shared_data / "chinook", tmp_path / "invoices", tmp_path / "report.json"
    postgres.run(f"""
        CREATE TABLE invoices (id int, customer_id int, invoiced_at timestamp, address text, city text,
            state text, country text, postcode text, total numeric(10, 2));
        CREATE TABLE customers (id int, first_name text, last_name text, company text, address text,
            city text, state text, country text, postcode text, phone text, fax text, email text, rep int);
        CREATE TABLE lines (id int, invoice_id int, track_id int, price numeric(10, 2), quantity int);
        \\copy invoices FROM '{data}/invoices.csv' CSV HEADER
        \\copy customers FROM '{data}/customers.csv' CSV HEADER
        \\copy lines FROM '{data}/invoice_lines.csv' CSV HEADER
    """)
    migration(tmp_path, CHINOOK)
    arguments = [str(tmp_path / "m.yaml"), "--target", str(target), "--report", str(report)]
    submit = [Path(pyspark.__file__).parent / "bin/spark-submit", "--master", "local[2]"]
    submit += ["--packages", f"{delta_package(pyspark.__version__)},{POSTGRES_DRIVER}"]
    submit += ["--driver-java-options", QUICK_JVM, ROOT / "jobs/run_migration.py", *arguments, "--verbose"]
    environment = {**os.environ, "PYSPARK_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    environment["SPARK_HOME"] = str(Path(pyspark.__file__).parent)
    done = subprocess.run(submit, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    assert done.returncode == 0, done.stderr[-3000:]
    assert postgres.password not in done.stdout + done.stderr + report.read_text()
    loaded = spark.read.load(str(target), "delta")
    totals = loaded.selectExpr("count(*)", "sum(total)", "sum(tracks)").collect()[0]
    assert tuple(totals) == (412, Decimal("2328.60"), 2240)

    edited = loaded.where("id != 200").union(loaded.where("id = 300"))
    edited = edited.withColumn("total", F.expr("IF(id = 1, 1.99, total)"))
    edited.write.save(str(target), "delta", "overwrite")
    assert main(["validate", *arguments]) == 1
    result = json.loads(report.read_text())["validation"]
    assert (result["missing"], result["extra"], result["changed"]) == (1, 1, 1)
    assert [(e["kind"], e["key"], e["columns"]) for e in result["examples"]] == [
        ("missing", {"id": 200}, {}),
        ("extra", {"id": 300}, {}),
        ("changed", {"id": 1}, {"total": {"source": "1.98", "target": "1.99"}}),
    ]
    assert 'id=1  total: "1.98" -> "1.99"' in capsys.readouterr().out
