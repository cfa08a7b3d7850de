"""A database as a contract's source or link."""

import datetime
import json
from contextlib import contextmanager
from decimal import Decimal

import pytest

from lakelogic_spark import DataError, RunError, SpecError, run_contract
from tests.end_to_end.processes import free_port
from tests.helpers import assert_rows, contract_from, delta, failures, ledger, values
from tests.spark.databases.shops import new_database

pytestmark = pytest.mark.usefixtures("interpreted")

INVOICES = "CREATE TABLE invoices (id int PRIMARY KEY, total decimal(9, 2), changed_at timestamp(6) NULL);"
FOLLOWED = {"load_mode": "incremental", "watermark_field": "changed_at", "watermark_overlap": "10m"}
MERGE = "primary_key: id\nmaterialization: {strategy: merge}\n"


def uri(database):
    return database.url.removeprefix("jdbc:").replace("//", f"//{database.user}:{database.password}@")


def invoice(key, time, total=1):
    return f"INSERT INTO invoices VALUES ({key}, {total}, {f'{time!r}' if time else 'NULL'});"


@pytest.fixture
def billing(spark, tmp_path, monkeypatch):
    """Makes a function that runs a contract over a database."""

    def make(database, text="", **source):
        monkeypatch.setenv("BILLING_URI", database if isinstance(database, str) else uri(database))
        written = json.dumps({"type": "database", "path": "env:BILLING_URI", **source})
        contract = contract_from(tmp_path, f"dataset: invoices\nsource: {written}\n{text}")
        return lambda **arguments: run_contract(contract, spark, target=tmp_path / "t", **arguments)

    return make


@pytest.fixture
def ids(spark, tmp_path):
    return lambda: sorted(key for (key,) in values(delta(spark, tmp_path / "t"), "id"))


@contextmanager
def open_transaction(database, statement):
    """The statement is run at once, by the database's own client, and committed at the end."""
    with database.session() as client:
        client.stdin.write(f"BEGIN; {statement} SELECT 'begun';\n")
        client.stdin.flush()
        assert client.stdout.readline().strip() == "begun"
        yield
        client.communicate("COMMIT;\n")
    assert client.returncode == 0


@pytest.mark.parametrize("product", ["postgres", pytest.param("mariadb", marks=pytest.mark.slow)])
def test_a_row_that_commits_after_a_later_one_was_read_arrives_once(request, billing, ids, product):
    shop = new_database(request.getfixturevalue(product), INVOICES + invoice(1, "2024-03-01 09:00"))
    run = billing(shop, **FOLLOWED)
    with open_transaction(shop, invoice(2, "2024-03-01 10:00")):
        shop.run(invoice(3, "2024-03-01 10:05"))
        assert run().rows.read == 2
    assert (run().rows.read, ids()) == (1, [1, 2, 3])
    assert run().source["nothing_new"]


@pytest.mark.slow
@pytest.mark.parametrize("product", ["postgres", "mariadb"])
def test_a_merge_follows_updates_and_is_told_of_rows_that_came_too_late(
    spark, request, tmp_path, billing, product
):
    shop = new_database(request.getfixturevalue(product), INVOICES)
    run = billing(shop, MERGE + "quality: {row_rules: [{name: paid, sql: total > 0}]}", **FOLLOWED)
    assert run().rows.read == 0
    shop.run(invoice(1, "2024-03-01 10:00") + invoice(2, "2024-03-01 10:00", -1) + invoice(3, None))
    assert ledger(run()) == (3, 0, 0, 1, 2)
    shop.run("UPDATE invoices SET total = 5 WHERE id = 1;" + invoice(4, "2024-02-01 10:00"))
    report = run()
    assert (
        ledger(report) == (1, 0, 0, 0, 1) and "arrived too late, and are not read: 1" in report.warnings[-1]
    )
    assert values(delta(spark, tmp_path / "t"), "id", "total") == [(1, Decimal("5.00")), (3, Decimal("1.00"))]
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id") == [("2", "paid")]
    assert run(full_refresh=True).rows.accepted == 3


@pytest.mark.slow
def test_equal_rows_a_restore_and_a_new_column_double_nothing(spark, postgres, tmp_path, billing, ids):
    shop = new_database(postgres, "CREATE TABLE invoices (id int); INSERT INTO invoices VALUES (1), (7), (7)")
    run = billing(shop, load_mode="incremental", watermark_field="id", watermark_overlap=5)
    run()
    shop.run("INSERT INTO invoices VALUES (7), (3)")
    assert (run().rows.read, ids()) == (2, [1, 3, 7, 7, 7])
    spark.sql(f"RESTORE delta.`{tmp_path}/t` TO VERSION AS OF 0")
    assert (run().rows.read, ids()) == (2, [1, 3, 7, 7, 7])
    shop.run("ALTER TABLE invoices ADD note text DEFAULT 'x'; INSERT INTO invoices VALUES (8)")
    assert (run().rows.read, ids()) == (1, [1, 3, 7, 7, 7, 8])


@pytest.mark.slow
def test_a_time_in_the_future_hides_no_later_row(postgres, billing, ids):
    shop = new_database(postgres, INVOICES + invoice(1, "2024-03-01") + invoice(2, "2424-03-01"))
    run = billing(shop, **FOLLOWED)
    run()
    shop.run(invoice(3, "2024-04-01"))
    run()
    assert ids() == [1, 2, 3]


def test_a_query_a_link_and_an_odd_value(spark, postgres, tmp_path, billing):
    shop = new_database(
        postgres,
        """CREATE TABLE invoices (id int, total numeric(9, 2), payer int, draft bool);
        INSERT INTO invoices VALUES (1, 2.5, 7, false), (2, 'NaN', 7, false), (3, 1, 7, true);
        CREATE TABLE payers AS SELECT 7 AS id, 'Zoë' AS name""",
    )
    text = """
links: [{name: payers, type: database, path: "env:BILLING_URI"}]
transformations: [{lookup: {field: name, reference: payers, on: payer, key: id, value: name}}]
"""
    options = {"partition_column": "id", "partition_num": 2}
    report = billing(
        shop, text, query="SELECT id, total, payer FROM invoices WHERE NOT draft;", options=options
    )()
    assert values(delta(spark, tmp_path / "t")) == [(1, Decimal("2.50"), 7, "Zoë")]
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id", "total") == [("2", "NaN", "total_type")]
    assert postgres.password not in json.dumps(report.to_dict())


@pytest.mark.slow
def test_an_odd_value_in_a_link_stops_the_run(postgres, billing):
    shop = new_database(postgres, INVOICES + "CREATE TABLE rates AS SELECT 'infinity'::date AS day")
    with pytest.raises(DataError, match="link 'rates' has a value in column 'day'"):
        billing(shop, "links: [{name: rates, type: database, path: 'env:BILLING_URI'}]")()


@pytest.mark.slow
def test_a_date_range_replaces_its_days_and_no_others(spark, mariadb, tmp_path, billing, ids):
    times = (
        "2024-02-29 23:59:59.999999",
        "2024-03-01 00:00",
        "2024-03-02 23:59:59.999999",
        "2024-03-03 00:00",
    )
    shop = new_database(mariadb, INVOICES.replace("timestamp", "datetime"))
    shop.run("".join(invoice(key, time) for key, time in enumerate(times)))

    def run(first, last):
        window = {"watermark_strategy": "date_range", "from_date": first, "to_date": last}
        billing(shop, load_mode="incremental", watermark_field="changed_at", **window)()
        return ids()

    assert run("2024-03-01", "2024-03-02") == [1, 2]
    shop.run("DELETE FROM invoices WHERE id = 2")
    assert run("2024-03-02", "2024-03-03") == [1, 3]
    assert not (tmp_path / "t_state").exists()


@pytest.mark.slow
def test_another_database_is_followed_through_its_driver(spark, tmp_path, billing, ids):
    def with_rows(*keys):
        rows = ", ".join(f"({key}, TIMESTAMP '2024-03-01 10:0{key}:00')" for key in keys)
        query = f'SELECT * FROM (VALUES {rows}) t("id", "changed_at")'
        return billing("jdbc:h2:mem:billing", query=query, **FOLLOWED)()

    with_rows(1, 3)
    assert (with_rows(1, 2, 3).rows.read, ids()) == (1, [1, 2, 3])


@pytest.mark.parametrize("scheme", ["postgresql", "mariadb"])
def test_an_unreachable_database_is_exit_3_and_shows_no_password(billing, scheme):
    with pytest.raises(RunError, match="(?i)refused") as caught:
        billing(f"{scheme}://me:s3cr%40t-word@127.0.0.1:{free_port()}/shop")()
    assert caught.value.exit_code == 3 and "t-word" not in f"{caught.value} {caught.value.report.to_dict()}"


def test_a_lookback_over_a_query_in_spark_replaces_its_window(spark, tmp_path):
    today = datetime.datetime.now(datetime.timezone.utc).date()

    def run(lookback, *ages):
        rows = ", ".join(f"({age}, DATE '{today - datetime.timedelta(age)}')" for age in ages)
        source = {
            "type": "sql",
            "query": f"SELECT * FROM VALUES {rows} t(age, day)",
            "load_mode": "incremental",
        }
        source |= {"watermark_strategy": "lookback", "watermark_field": "day", "lookback": lookback}
        run_contract(contract_from(tmp_path, {"source": source}), spark, target=tmp_path / "t")
        return delta(spark, tmp_path / "t").select("age")

    assert_rows(run("1 month", 0, 1, 20, 40), "age int", [(0,), (1,), (20,)])
    assert_rows(run("3 days", 0, 2, 9), "age int", [(0,), (2,), (20,)])


@pytest.mark.slow
def test_a_window_settles_its_quarantined_rows_and_keeps_its_column(spark, postgres, tmp_path, billing):
    shop = new_database(postgres, INVOICES + invoice(1, "2024-03-01", -1) + invoice(2, "2024-03-02", -1))
    window = {"watermark_strategy": "date_range", "watermark_field": "changed_at"}
    rule = "quality: {row_rules: [{name: paid, sql: total > 0}]}"
    billing(shop, rule, from_date="2024-03-01", **window)()
    shop.run("UPDATE invoices SET total = 1")
    billing(shop, rule, from_date="2024-03-02", **window)()
    states = values(delta(spark, tmp_path / "t_quarantine"), "id", "quarantine_state")
    assert states == [("1", "active"), ("2", "superseded")]

    shifted = "transformations: [{derive: {field: changed_at, sql: changed_at + INTERVAL 1 HOUR}}]"
    with pytest.raises(SpecError, match="changes that column"):
        billing(shop, shifted, from_date="2024-03-01", **window)()
