"""A whole database from one file: discovery, one snapshot, resuming, guards and the report."""

import csv
import hashlib
import json
import shlex
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psycopg
import pytest

from lakelogic_spark import DataError, RunError, load_migration, run_migration, validate_migration
from lakelogic_spark.cli import main
from tests.helpers import assert_rows, blocks, delta, frame, values, write
from tests.spark.databases.shops import (
    by_table,
    insert,
    migration,
    migration_file,
    new_database,
    quoted,
    version,
)

pytestmark = pytest.mark.usefixtures("interpreted")

MYSQL = pytest.param("mysql", marks=pytest.mark.slow)
ACCOUNTS, OPENING = 20_000, 1_000
BANK = f"""
    CREATE TABLE checking (id int PRIMARY KEY, amount bigint);
    CREATE TABLE savings (id int, amount bigint);
    INSERT INTO checking SELECT n, {OPENING} FROM generate_series(1, {ACCOUNTS}) n;
    INSERT INTO savings SELECT * FROM checking;
    CREATE TABLE events (id int, year int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
    CREATE TABLE events_2023 PARTITION OF events FOR VALUES IN (2023);
    CREATE TABLE events_2024 PARTITION OF events FOR VALUES IN (2024);
    INSERT INTO events VALUES (1, 2023), (2, 2024), (3, 2024);
    CREATE VIEW rich AS SELECT * FROM savings WHERE amount > {OPENING};
    CREATE MATERIALIZED VIEW totals AS SELECT sum(amount) FROM savings;
    CREATE TABLE tmp_import (id int);
    CREATE SCHEMA archive;
    CREATE TABLE archive.checking (id int);
"""


@contextmanager
def repeating(action):
    """Call `action` once, and then again and again until the block ends."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.01):
            action()

    action()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        writer.result()


@contextmanager
def moving_to_savings(bank):
    """Money moves one way only, so two reads at different moments never add up."""
    login = {"host": "127.0.0.1", "port": bank.port, "user": bank.user, "password": bank.password}
    with psycopg.connect(dbname=bank.database, **login) as connection:

        def move():
            account = time.monotonic_ns() // 1_000 % ACCOUNTS + 1
            connection.execute("UPDATE checking SET amount = amount - 1 WHERE id = %s", [account])
            connection.execute("UPDATE savings SET amount = amount + 1 WHERE id = %s", [account])
            connection.commit()

        with repeating(move):
            yield


def count_and_total(spark, path):
    return tuple(delta(spark, path).selectExpr("count(*)", "sum(amount)").first())


@pytest.fixture(scope="module")
def bank(spark, postgres, tmp_path_factory):
    """A schema that the command line migrated while a writer was at work."""
    folder, database = tmp_path_factory.mktemp("bank"), new_database(postgres, BANK)
    text = f"""
        tables:
          include: [public.*]
          exclude: ["*.tmp_*"]
          settings:
            public.events: {{filter: id <> 3}}
        target_schema: {folder}/lake
    """
    file = migration_file(folder, database, text)
    with moving_to_savings(database):
        code = main(["migrate", str(file), "--report", f"{folder}/r.json", "--report", f"{folder}/r.html"])
    written = (folder / "r.json").read_text()
    return SimpleNamespace(
        database=database,
        file=file,
        lake=folder / "lake",
        code=code,
        json=written,
        report=json.loads(written),
        html=(folder / "r.html").read_text(),
    )


def test_the_total_is_exact_while_a_writer_moves_amounts_between_tables(spark, bank):
    assert (bank.code, bank.report["status"]) == (0, "succeeded"), bank.json
    checking, savings = (count_and_total(spark, bank.lake / name) for name in ("checking", "savings"))
    assert (checking[0], savings[0], checking[1] + savings[1]) == (ACCOUNTS, ACCOUNTS, 2 * ACCOUNTS * OPENING)
    assert ACCOUNTS * OPENING < savings[1] < int(bank.database.run("SELECT sum(amount) FROM savings"))

    snapshot = bank.report["snapshot"]
    assert snapshot["id"] and snapshot["guarantee"]
    assert {entry["proof"]["snapshot"] for entry in bank.report["tables"]} == {snapshot["id"]}


def test_a_partitioned_table_is_one_table_and_what_is_left_out_is_listed(spark, bank):
    tables = by_table(bank.report)
    assert sorted(entry["source"] for entry in bank.report["tables"]) == [
        "public.checking",
        "public.events",
        "public.savings",
    ]
    assert {path.name.removesuffix("_quarantine") for path in bank.lake.iterdir()} == set(tables)
    assert_rows(delta(spark, bank.lake / "events"), "id int, year int", [(1, 2023), (2, 2024)])

    left_out = bank.report["left_out"]
    assert "view" in left_out["public.rich"] and "view" in left_out["public.totals"]
    assert left_out["public.tmp_import"]


def test_keys_come_from_the_catalog(bank):
    keys = {name: entry["validation"]["key_columns"] for name, entry in by_table(bank.report).items()}
    assert keys == {"checking": ["id"], "savings": [], "events": ["id", "year"]}


def test_the_report_is_evidence_and_holds_no_password(bank):
    report, tables, digest = (
        bank.report,
        by_table(bank.report),
        hashlib.sha256(bank.file.read_bytes()).hexdigest(),
    )
    assert report["migration_sha256"] == digest
    assert report["database"]["name"] == bank.database.database and "127.0.0.1" in report["database"]["host"]
    assert tables["events"]["proof"]["filter"] == "id <> 3"
    for name, entry in tables.items():
        assert (entry["target_version"], entry["proof"]["computed_by"]) == (
            version(bank.lake / name),
            "database",
        )
    checksums = {entry["proof"]["checksum"] for entry in tables.values()}
    assert len(checksums) == 3
    for fact in (digest, report["snapshot"]["id"], bank.database.database, "public.rich", *checksums):
        assert fact in bank.html
    assert bank.database.password not in bank.json + bank.html


def test_a_later_validation_reproduces_the_checksum_of_a_table_that_held_still(spark, bank):
    report = validate_migration(load_migration(bank.file), spark)

    before, after = by_table(bank.report), by_table(report)
    assert report.status == "failed"
    assert {name: entry["status"] for name, entry in after.items()} == {
        "checking": "failed",
        "savings": "failed",
        "events": "succeeded",
    }
    assert after["events"]["proof"]["checksum"] == before["events"]["proof"]["checksum"]


@pytest.mark.parametrize(
    ("tables", "named"),
    [
        pytest.param(
            "{include: [checking]}", ["public.checking", "archive.checking"], id="two targets collide"
        ),
        pytest.param("{include: [public.*, sales.*]}", ["sales.*"], id="include matches nothing"),
        pytest.param("{include: [public.*], exclude: [old_*]}", ["old_*"], id="exclude matches nothing"),
        pytest.param(
            "{include: [public.*], settings: {public.saving: {filter: id > 1}}}",
            ["public.saving"],
            id="settings match nothing",
        ),
    ],
)
def test_a_wrong_choice_of_tables_is_an_error_before_any_write(
    spark, postgres, tmp_path, capsys, tables, named
):
    shop = new_database(
        postgres,
        "CREATE TABLE checking (id int); CREATE TABLE savings (id int); CREATE SCHEMA archive; CREATE TABLE archive.checking (id int);",
    )
    file = migration_file(tmp_path, shop, f"tables: {tables}\ntarget_schema: {tmp_path}/lake\n")
    assert main(["migrate", str(file)]) == 2
    said = capsys.readouterr().err
    assert all(name in said for name in named), said
    assert list(tmp_path.iterdir()) == [file]


@contextmanager
def moving_to_the_last_account(bank):
    move = f"UPDATE accounts SET amount = amount + if(id = 1, -1, 1) WHERE id IN (1, {ACCOUNTS}); DO sleep(0.005);"
    with repeating(lambda: bank.run(move * 40)):
        yield


@pytest.mark.parametrize("product", ["mariadb", MYSQL])
@pytest.mark.slow
def test_a_torn_read_of_ranges_is_never_a_success(spark, request, tmp_path, product):
    rows = insert("accounts", [(n, OPENING) for n in range(1, ACCOUNTS + 1)])
    bank = new_database(
        request.getfixturevalue(product), f"CREATE TABLE accounts (id int PRIMARY KEY, amount bigint); {rows}"
    )
    accounts = migration(
        tmp_path, bank, "sources: [{name: s, table: accounts, connection: {partition_column: id}}]"
    )
    with moving_to_the_last_account(bank):
        try:
            report = run_migration(accounts, spark, target=tmp_path / "t")
        except (DataError, RunError) as error:
            report = error.report
    if report.status != "succeeded":  # Then the writer must be the only reason.
        report = run_migration(accounts, spark, target=tmp_path / "t", mode="overwrite")

    assert report.status == "succeeded"
    assert count_and_total(spark, tmp_path / "t") == (ACCOUNTS, ACCOUNTS * OPENING)
    assert report.to_dict()["sources"]["s"]["proof"]["guarantee"]


CHINOOK = {"customers": 59, "employees": 8, "invoice_lines": 2240, "invoices": 412, "tracks": 3503}


def chinook_table(folder, name):
    with (folder / f"chinook/{name}.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return header, [tuple(value or None for value in row) for row in rows]


def chinook_types(column):
    """The declared type, and the type in Delta."""
    if column.endswith(("Id", "ReportsTo", "Quantity", "Milliseconds", "Bytes")):
        return "int", "int"
    if column.endswith("Date"):
        return "timestamp", "timestamp"
    return ("decimal(10,2)",) * 2 if column in ("UnitPrice", "Total") else ("varchar(220)", "string")


def chinook_database(server, product, folder):
    script = (
        []
        if product == "postgres"
        else ["SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES';"]
    )
    for name in CHINOOK:
        header, rows = chinook_table(folder, name)
        columns = ", ".join(f'"{column}" {chinook_types(column)[0]}' for column in header)
        columns = columns if product == "postgres" else columns.replace("timestamp", "datetime")
        script += [f'CREATE TABLE {name} ({columns}, PRIMARY KEY ("{header[0]}"));', insert(name, rows)]
    return new_database(server, "\n".join(script))


@pytest.mark.parametrize("product", ["postgres", pytest.param("mariadb", marks=pytest.mark.slow), MYSQL])
def test_chinook_migrates_whole_from_a_short_file(spark, request, shared_data, tmp_path, product):
    chinook = chinook_database(request.getfixturevalue(product), product, shared_data)
    file = migration_file(tmp_path, chinook, f"name: chinook\ntables: {{}}\ntarget_schema: {tmp_path}/lake\n")
    report = run_migration(load_migration(file), spark)

    assert len(file.read_text().splitlines()) < 10
    assert report.status == "succeeded", str(report)
    proven = {
        name: (e["rows"]["accepted"], e["proof"]["computed_by"]) for name, e in by_table(report).items()
    }
    assert proven == {name: (count, "database") for name, count in CHINOOK.items()}
    for name in CHINOOK:
        header, rows = chinook_table(shared_data, name)
        loaded = delta(spark, tmp_path / "lake" / name)
        assert loaded.dtypes == [(column, chinook_types(column)[1]) for column in header]
        assert values(loaded.selectExpr(*(f"string({column})" for column in header))) == sorted(
            rows, key=repr
        )


@pytest.mark.slow
def test_one_failure_does_not_stop_the_rest_and_the_same_run_id_resumes(spark, postgres, tmp_path):
    shop = new_database(
        postgres,
        """
        CREATE TABLE boxes (id int PRIMARY KEY, parts int);
        INSERT INTO boxes SELECT n, n - 1 FROM generate_series(1, 1000) n;
        CREATE TABLE stores (id int PRIMARY KEY);
        INSERT INTO stores VALUES (1), (2);
        ANALYZE;
        """,
    )
    text = f"""
        tables:
          settings:
            public.boxes:
              fields: [{{name: id}}, {{name: size, expression: "if(parts = 0, raise_error('an empty box'), parts)"}}]
        target_schema: {tmp_path}/lake
    """
    whole = migration(tmp_path, shop, text)
    with pytest.raises(DataError) as raised:
        run_migration(whole, spark, run_id="night")
    first = raised.value.report.to_dict()
    boxes, stores = by_table(first)["boxes"], by_table(first)["stores"]
    assert (first["status"], boxes["status"], stores["status"]) == ("failed", "failed", "succeeded")
    assert "size" in boxes["error"] and not stores["error"]

    shop.run("UPDATE boxes SET parts = 1 WHERE id = 1")
    second = run_migration(whole, spark, run_id="night").to_dict()
    assert second["status"] == "succeeded" and second["snapshot"]["id"] != first["snapshot"]["id"]
    assert {name: (e["status"], e["proof"]["snapshot"]) for name, e in by_table(second).items()} == {
        "boxes": ("succeeded", second["snapshot"]["id"]),
        "stores": ("skipped", first["snapshot"]["id"]),
    }
    assert version(tmp_path / "lake/stores") == stores["target_version"]
    assert values(delta(spark, tmp_path / "lake/boxes")) == sorted(
        ((n, max(n - 1, 1)) for n in range(1, 1001)), key=repr
    )


def test_an_overwrite_empties_a_target_only_when_allowed(spark, postgres, tmp_path, capsys):
    shop, target = new_database(postgres, "CREATE TABLE t (id int PRIMARY KEY)"), tmp_path / "lake/t"
    frame(spark, "id int", [(1,)]).write.save(str(target), "delta")

    def overwrite(setting):
        file = migration_file(tmp_path, shop, f"tables: {{}}\ntarget_schema: {tmp_path}/lake\n{setting}")
        return main(["migrate", str(file), "--mode", "overwrite"])

    assert (overwrite(""), version(target)) == (1, 0)
    assert "allow_empty" in capsys.readouterr().err
    assert overwrite("allow_empty: true") == 0
    assert_rows(delta(spark, target), "id int", [])


def restricted_reader(postgres):
    """A user who sees three of ten rows."""
    shop = new_database(postgres)
    reader = replace(shop, user=f"{shop.database}_reader")
    shop.run(f"""
        CREATE TABLE t AS SELECT generate_series(1, 10) AS id;
        CREATE ROLE {reader.user} LOGIN PASSWORD {quoted(reader.password)};
        GRANT SELECT ON t TO {reader.user};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY few ON t USING (id <= 3);
    """)
    return reader


def test_a_table_that_row_security_cuts_down_is_read_only_when_allowed(spark, postgres, tmp_path, capsys):
    reader, target = restricted_reader(postgres), tmp_path / "t"

    def run(command, setting=""):
        file = migration_file(tmp_path, reader, f"sources: [{{name: s, table: public.t}}]\n{setting}")
        code = main([command, str(file), "--target", str(target)])
        return code, "allow_row_security" in capsys.readouterr().err

    assert run("migrate") == (1, True)
    assert not target.exists()
    assert run("migrate", "allow_row_security: true")[0] == 0
    assert_rows(delta(spark, target), "id int", [(1,), (2,), (3,)])
    assert [run("validate"), run("sync")] == [(1, True), (1, True)]


@pytest.mark.parametrize("product", ["postgres", pytest.param("mariadb", marks=pytest.mark.slow), MYSQL])
@pytest.mark.slow
def test_what_init_prints_runs_as_a_migration(spark, request, tmp_path, monkeypatch, capsys, product):
    shop = new_database(
        request.getfixturevalue(product),
        "CREATE TABLE stores (id int PRIMARY KEY, city text); INSERT INTO stores VALUES (1, 'York');",
    )
    monkeypatch.setenv("DB_PASSWORD", shop.password)
    assert main(["init", shop.url, "--user", shop.user]) == 0
    draft = capsys.readouterr().out
    assert "${DB_PASSWORD}" in draft and shop.password not in draft

    assert (
        main(["migrate", str(write(tmp_path / "shop.yaml", draft)), "--target", str(tmp_path / "lake")]) == 0
    )
    assert_rows(delta(spark, tmp_path / "lake/stores"), "id int, city string", [(1, "York")])


H2_TABLE = (
    "CREATE TABLE IF NOT EXISTS STORES (ID INT PRIMARY KEY, CITY VARCHAR(9)) AS VALUES (1, 'York'), (2, NULL)"
)


@pytest.mark.parametrize("whole", [False, True], ids=["one table", "every table"])
@pytest.mark.slow
def test_another_database_is_proven_by_spark_and_the_report_says_so(spark, tmp_path, whole):
    connection = {
        "url": f"jdbc:h2:mem:{tmp_path.name};DB_CLOSE_DELAY=-1;INIT={H2_TABLE}",
        "driver": "org.h2.Driver",
    }
    chosen = "tables: {include: [PUBLIC.*]}" if whole else "sources: [{name: s, table: PUBLIC.STORES}]"
    stores = load_migration(
        write(tmp_path / "shop.yaml", f"connection: {json.dumps(connection)}\n{chosen}\n")
    )
    report = run_migration(stores, spark, target=tmp_path / ("lake" if whole else "lake/STORES")).to_dict()

    entry = by_table(report)["STORES"] if whole else report["sources"]["s"]
    assert (report["status"], entry["proof"]["computed_by"]) == ("succeeded", "spark")
    assert_rows(
        delta(spark, entry["target"] if whole else tmp_path / "lake/STORES"),
        "ID int, CITY string",
        [(1, "York"), (2, None)],
    )


def test_the_guide_from_first_load_to_cut_over(spark, postgres, warehouse, tmp_path, monkeypatch):
    shop = new_database(
        postgres, "CREATE TABLE t (id int PRIMARY KEY, due date); INSERT INTO t VALUES (1, 'infinity');"
    )
    for name in ("url", "user", "password"):
        monkeypatch.setenv(f"SHOP_DB_{name.upper()}", getattr(shop, name))
    monkeypatch.chdir(tmp_path)
    _, (_, text), *steps = blocks(Path(__file__).parents[3] / "docs/databases.md")
    write(tmp_path / "shop.yaml", text)
    (first, *rest) = [line for language, text in steps if language == "sh" for line in text.splitlines()]

    assert main(shlex.split(first)[1:]) == 0
    shop.run("INSERT INTO t VALUES (2, NULL)")
    assert [main(shlex.split(line, comments=True)[1:]) for line in rest] == [0] * 4
    assert_rows(delta(spark, warehouse / "shop.db/t"), "id int, due date", [(1, "9999-12-31"), (2, None)])
    assert json.loads((tmp_path / "sign-off.json").read_text())["tables"][0]["validation"]["target_rows"] == 2
