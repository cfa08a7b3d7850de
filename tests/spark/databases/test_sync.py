"""`sync` makes the target equal the database, fetches little, and loses nothing when it is killed."""

import functools
import os
import random
import shutil
import threading
from decimal import Decimal

import pytest

from lakelogic_spark import run_migration, sync_migration
from lakelogic_spark.cli import main
from lakelogic_spark.databases.extract import Extract
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import RunError
from lakelogic_spark.targets.sync import SyncTarget
from lakelogic_spark.workflows.migrate.verdict import Judge
from tests.helpers import delta, values
from tests.spark.databases.shops import (
    by_table,
    insert,
    migration,
    migration_file,
    new_database,
    printed_rows,
    version,
)

pytestmark = pytest.mark.usefixtures("interpreted")

SEED, STEPS = int(os.environ.get("SYNC_SEED", "2")), int(os.environ.get("SYNC_STEPS", "12"))
NOTES = [None, "", " ", "a", "A", "a ", "ab", "b", "é", "NULL", "it's", "1:a|"]
AMOUNTS = [None, Decimal("0.00"), Decimal("0.01"), Decimal("-0.01"), Decimal("99999999.99")]
KEY_PARTS = ["", "a", "A", "a ", "ab", "b", "bc", "c", "1", "01", "|", "a|", "it's", "NULL"]


class RandomTable:
    """A table's rows, whose first `key_size` columns are its key. `choices` has each column's values."""

    def __init__(self, name, definition, key_size, **choices):
        self.name, self.definition, self.key_size, self.choices = (
            name,
            definition,
            key_size,
            list(choices.values()),
        )
        self.columns, self.rows = ", ".join(choices), []

    def key(self, row, fold):
        return [fold(part) if isinstance(part, str) else part for part in row[: self.key_size]]

    def change(self, kind, dice, fold):
        """Apply one change, trying again until it changes the rows and repeats no key."""
        while True:
            rows, fresh = list(self.rows), [dice.choice(column) for column in self.choices]
            if kind == "insert":
                is_copy = rows and not self.key_size and dice.random() < 0.5
                new = dice.choice(rows) if is_copy else fresh
            else:
                new = list(rows.pop(dice.randrange(len(rows))))
                columns = (
                    range(self.key_size or len(new))
                    if kind == "change key"
                    else range(self.key_size, len(new))
                )
                column = dice.choice(columns)
                new[column] = fresh[column]
            if kind != "delete":
                if self.key_size and self.key(new, fold) in [self.key(row, fold) for row in rows]:
                    continue
                rows.append(tuple(new))
            if sorted(rows, key=repr) != sorted(self.rows, key=repr):
                self.rows = rows
                return


class RandomShop:
    """Three tables that change at random."""

    def __init__(self, server, product, seed):
        self.dice = random.Random(seed)
        # MySQL's keys ignore case and trailing spaces.
        self.fold = str if product == "postgres" else lambda text: text.lower().rstrip()
        ids = [-(2**63), 2**63 - 1, *range(-100, 100)]
        self.tables = [
            RandomTable(
                "numbered",
                "id bigint PRIMARY KEY, note text, amount decimal(10, 2)",
                1,
                id=ids,
                note=NOTES,
                amount=AMOUNTS,
            ),
            RandomTable(
                "coded",
                "region varchar(9), code varchar(9), note text, PRIMARY KEY (region, code)",
                2,
                region=KEY_PARTS,
                code=KEY_PARTS,
                note=NOTES,
            ),
            RandomTable("keyless", "head text, tail text, n int", 0, head=NOTES, tail=NOTES, n=[None, 1]),
        ]
        self.tables[-1].rows = [(None, None, None)] * 3 + [("a", "b", 1)] * 2
        self.database = new_database(
            server, "".join(f"CREATE TABLE {t.name} ({t.definition});" for t in self.tables)
        )
        self.apply(["insert"] * 50)

    def apply(self, kinds):
        for table in self.tables:
            for kind in kinds:
                table.change(kind, self.dice, self.fold)
        self.database.run("".join(f"DELETE FROM {t.name}; {insert(t.name, t.rows)}" for t in self.tables))

    def change(self):
        kinds = ["insert", "update", "delete", "change key"]
        self.apply(kinds + self.dice.choices(kinds, k=4))

    def printed(self):
        return {table.name: printed_rows(self.database, table.name, table.columns) for table in self.tables}


class Killed(BaseException):
    """Not an Exception, so that nothing on the way handles it."""


def stop_after(monkeypatch, limit):
    """Die after the write numbered `limit`. Tables run side by side, so no other thread writes after it."""
    done, under_way, one_at_a_time = [], [], threading.RLock()

    def counted(original):
        def write(table, *arguments, **options):
            with one_at_a_time:
                if under_way:  # One of these methods calls another.
                    return original(table, *arguments, **options)
                if len(done) == limit:
                    raise Killed
                under_way.append(table)
                try:
                    result = original(table, *arguments, **options)
                finally:
                    done.append(under_way.pop())
                if len(done) == limit:
                    raise Killed
                return result

        return write

    for name in ("write", "execute", "execute_marked"):
        monkeypatch.setattr(Table, name, counted(getattr(Table, name)))


def whole(folder, settings=""):
    return f"tables: {{}}\ntarget_schema: {folder}/lake\n{settings}"


@pytest.mark.parametrize(
    ("product", "seed", "steps"),
    [
        pytest.param("postgres", 1, 2, id="postgres"),
        *(
            pytest.param(name, SEED, STEPS, id=f"{name} at length", marks=pytest.mark.slow)
            for name in ("postgres", "mariadb", "mysql")
        ),
    ],
)
def test_after_random_changes_and_a_kill_the_target_equals_the_database(
    spark, request, tmp_path, monkeypatch, product, seed, steps
):
    shop = RandomShop(request.getfixturevalue(product), product, seed)
    everything = migration(tmp_path, shop.database, whole(tmp_path))

    def in_delta():
        return {table.name: values(delta(spark, tmp_path / "lake" / table.name)) for table in shop.tables}

    assert run_migration(everything, spark).status == "succeeded"
    for step in range(steps):
        before = shop.printed()
        shop.change()
        after, limit = shop.printed(), step % len(shop.tables) + 1
        place = f"seed {seed}, step {step}, killed after write {limit}"

        with monkeypatch.context() as patches, pytest.raises(Killed):
            stop_after(patches, limit)
            sync_migration(everything, spark, run_id=f"step{step}")
        for name, rows in in_delta().items():
            assert rows in (before[name], after[name]), f"{name} is half done: {place}"

        # A retry needs no run id to be safe.
        report = sync_migration(everything, spark, run_id=None if step % 2 else f"step{step}")
        assert in_delta() == after, place
        assert report.status == "succeeded", place


ROWS, COLUMNS = 20_000, "id, note, amount"
ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, note text, amount int);"
ORDERS += insert("orders", [(n, f"order {n}", n % 97) for n in range(1, ROWS + 1)])
FEW_CHANGES = """
    INSERT INTO orders VALUES (0, NULL, NULL), (30000, 'new', 1);
    UPDATE orders SET amount = amount + 1 WHERE id IN (1, 7000, 20000);
    UPDATE orders SET note = NULL WHERE id = 12345;
    UPDATE orders SET note = 'Order 500' WHERE id = 500;
    DELETE FROM orders WHERE id IN (2, 9000, 19999);
    UPDATE orders SET id = 40000 WHERE id = 15000;
"""


@pytest.fixture(scope="module")
def first_load(spark, request, tmp_path_factory):
    @functools.cache
    def first_load(product):
        folder, shop = (
            tmp_path_factory.mktemp("orders"),
            new_database(request.getfixturevalue(product), ORDERS),
        )
        assert run_migration(migration(folder, shop, whole(folder)), spark).status == "succeeded"
        return folder / "lake"

    return first_load


@pytest.fixture
def product():
    return "postgres"


@pytest.fixture
def shop(request, first_load, tmp_path, product):
    """A database of 20,000 orders, which `lake/orders` already holds."""
    shutil.copytree(first_load(product), tmp_path / "lake")
    return new_database(request.getfixturevalue(product), ORDERS)


def counts(entry):
    return tuple(entry["sync"][name] for name in ("inserted", "updated", "deleted"))


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def assert_caught_up(spark, shop, folder, table="orders", columns=COLUMNS):
    loaded = delta(spark, folder / "lake" / table)
    assert loaded.columns == columns.split(", ")
    # Compared as sets first, because pytest takes minutes to explain how two long lists differ.
    found, printed = values(loaded), printed_rows(shop, table, columns)
    assert sorted(set(found) ^ set(printed), key=repr)[:10] == []
    assert len(found) == len(printed)


@pytest.mark.parametrize("product", ["postgres", "mariadb", pytest.param("mysql", marks=pytest.mark.slow)])
def test_a_few_changes_are_counted_fetched_alone_and_applied_in_one_commit(
    spark, shop, tmp_path, monkeypatch
):
    monkeypatch.delattr(Judge, "by_sums")  # The target is not digested a second time.
    target = tmp_path / "lake/orders"
    loaded = version(target)
    shop.run(FEW_CHANGES)
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).to_dict()

    orders = by_table(report)["orders"]
    assert_caught_up(spark, shop, tmp_path)
    assert (report["status"], orders["validation"]["passed"], orders["proof"]["computed_by"]) == (
        "succeeded",
        True,
        "database",
    )
    assert counts(report) == counts(orders) == (3, 5, 4)
    assert 8 <= report["sync"]["rows_fetched"] < ROWS / 100
    assert version(target) == orders["target_version"] == loaded + 1


@pytest.mark.parametrize("key", [7, pytest.param(500, marks=pytest.mark.slow)], ids=["kept", "fetched"])
def test_a_row_that_the_write_has_altered_fails_the_proof(spark, shop, tmp_path, monkeypatch, key):
    commit = SyncTarget.commit

    def altering(target, write):
        receipt = commit(target, write)
        target.table.execute(f"UPDATE {target.table.sql} SET note = 'altered' WHERE id = {key}")
        return receipt

    monkeypatch.setattr(SyncTarget, "commit", altering)
    shop.run(FEW_CHANGES)
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).to_dict()

    assert (report["status"], by_table(report)["orders"]["validation"]["passed"]) == ("failed", False)


def test_the_database_and_spark_sum_their_sides_at_the_same_time(spark, shop, tmp_path, monkeypatch):
    meeting = threading.Barrier(2, timeout=60)

    def once_both_have_started(work):
        def waiting(*arguments):
            meeting.wait()
            return work(*arguments)

        return waiting

    for name in ("sums", "sums_of"):
        monkeypatch.setattr(Extract, name, once_both_have_started(getattr(Extract, name)))
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).to_dict()

    assert (report["status"], counts(report)) == ("succeeded", (0, 0, 0))


@pytest.mark.slow
def test_a_target_with_deletion_vectors_is_caught_up(spark, shop, tmp_path):
    spark.sql(
        f"ALTER TABLE delta.`{tmp_path}/lake/orders` SET TBLPROPERTIES (delta.enableDeletionVectors = true)"
    )
    for changes in (FEW_CHANGES, "DELETE FROM orders WHERE id = 7;"):
        shop.run(changes)
        assert sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).status == "succeeded"
        assert_caught_up(spark, shop, tmp_path)


def test_nothing_is_fetched_or_committed_if_nothing_changed(spark, shop, tmp_path):
    before = files(tmp_path / "lake")
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).to_dict()

    assert (report["status"], counts(report), report["sync"]["rows_fetched"]) == ("succeeded", (0, 0, 0), 0)
    assert by_table(report)["orders"]["validation"]["passed"]
    assert files(tmp_path / "lake") == before


@pytest.mark.slow
def test_a_dry_run_of_a_single_table_counts_and_changes_nothing(spark, shop, tmp_path):
    before = files(tmp_path / "lake")
    shop.run(FEW_CHANGES)
    orders = migration(tmp_path, shop, "sources: [{name: s, table: public.orders}]")
    report = sync_migration(orders, spark, target=tmp_path / "lake/orders", dry_run=True).to_dict()

    assert counts(report) == (3, 5, 4)
    assert files(tmp_path / "lake") == before


@pytest.mark.slow
def test_a_new_table_and_a_new_column_arrive(spark, shop, tmp_path):
    shop.run("""
        CREATE TABLE stores (id int PRIMARY KEY, city text);
        INSERT INTO stores VALUES (1, 'York'), (2, NULL);
        ALTER TABLE orders ADD COLUMN store int;
        UPDATE orders SET store = 1 WHERE id IN (5, 15000);
    """)
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark)

    assert (report.status, counts(by_table(report)["stores"])) == ("succeeded", (2, 0, 0))
    assert_caught_up(spark, shop, tmp_path, columns=f"{COLUMNS}, store")
    assert_caught_up(spark, shop, tmp_path, "stores", "id, city")


@pytest.mark.slow
def test_deleting_more_than_the_stated_share_is_a_gate(spark, shop, tmp_path, capsys):
    target = tmp_path / "lake/orders"
    loaded = version(target)
    shop.run("DELETE FROM orders WHERE id % 4 = 0; UPDATE orders SET amount = -1 WHERE id = 1")

    def sync(ratio):
        file = migration_file(tmp_path, shop, whole(tmp_path, f"sync: {{max_delete_ratio: {ratio}}}"))
        return main(["sync", str(file)])

    assert (sync(0.2), version(target)) == (1, loaded)
    assert "max_delete_ratio" in "".join(capsys.readouterr())
    assert (sync(0.3), version(target)) == (0, loaded + 1)
    assert_caught_up(spark, shop, tmp_path)


@pytest.mark.slow
def test_when_most_rows_changed_each_is_fetched_once_and_there_is_one_commit(spark, shop, tmp_path):
    loaded = version(tmp_path / "lake/orders")
    shop.run("UPDATE orders SET amount = amount + 1 WHERE id % 10 <> 0; DELETE FROM orders WHERE id = 10")
    report = sync_migration(migration(tmp_path, shop, whole(tmp_path)), spark).to_dict()

    assert (report["status"], version(tmp_path / "lake/orders")) == ("succeeded", loaded + 1)
    assert 0.9 * ROWS <= report["sync"]["rows_fetched"] <= ROWS
    assert_caught_up(spark, shop, tmp_path)


@pytest.mark.slow
def test_a_damaged_target_says_how_to_mend_it_and_that_works(spark, shop, tmp_path):
    for file in (tmp_path / "lake/orders").glob("*.parquet"):
        file.write_bytes(b"junk" * 100)
    orders = migration(tmp_path, shop, whole(tmp_path))

    with pytest.raises(RunError, match=r"lake/orders/\S+ cannot be read.*overwritten by a full load"):
        sync_migration(orders, spark)
    assert run_migration(orders, spark, mode="overwrite").status == "succeeded"
    assert_caught_up(spark, shop, tmp_path)


ENDING_VIEWS = {
    "postgres": """
        CREATE VIEW ending AS SELECT 1 AS id, pg_terminate_backend(pg_backend_pid()) AS ended;
    """,
    "mariadb": """
        DELIMITER //
        CREATE FUNCTION end_it() RETURNS int BEGIN KILL CONNECTION_ID(); RETURN 1; END//
        DELIMITER ;
        CREATE VIEW ending AS SELECT 1 AS id, end_it() AS ended;
    """,
}


@pytest.mark.parametrize("product", ENDING_VIEWS)
def test_a_connection_that_the_database_ends_is_not_blamed_on_the_login(spark, request, tmp_path, product):
    database = new_database(request.getfixturevalue(product), ENDING_VIEWS[product])
    ending = migration(tmp_path, database, "sources: [{name: s, table: ending}]")

    with pytest.raises(RunError, match="ended the query. Run again"):
        sync_migration(ending, spark, target=tmp_path / "t")
    assert not (tmp_path / "t/_delta_log").exists()
