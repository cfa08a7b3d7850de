"""What a Spark Connect server logs, and which files a client can reach through it."""

import time

import pytest

from lakelogic_spark import SpecError, load_migration, run_contract, validate_migration
from lakelogic_spark.spark.remote_files import files_at
from tests import postgres
from tests.helpers import contract_from, frame, write

pytestmark = pytest.mark.connect


def test_the_event_log_holds_neither_the_password_nor_the_salt(
    spark, tmp_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "fleur-de-sel-77")
    contract = contract_from(tmp_path, "model: {fields: [{name: email, type: string, masking: hash}]}")
    run_contract(contract, spark, source=frame(spark, "email string", [("a@b",)]), dry_run=True)
    with postgres.server() as database:
        monkeypatch.setenv("DB_PASSWORD", database.password)
        database.run("CREATE TABLE logged_orders AS SELECT 1 id, 'a' note")
        text = (
            f"connection: {{url: '{database.url}', user: tester, password: '${{DB_PASSWORD}}'}}\n"
            "sources: [{name: s, table: logged_orders, connection: {partition_column: id}}]\nfields: [{name: id}]"
        )
        migration = load_migration(write(tmp_path / "m.yaml", text))
        assert (
            validate_migration(migration, spark, target=frame(spark, "id int", [(1,)])).status == "succeeded"
        )

    spark.range(1).selectExpr("'the last request'").collect()
    (log,) = (tmp_path_factory.getbasetemp() / "events").glob("local*")
    deadline = time.monotonic() + 60
    while "the last request" not in (events := log.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    assert "logged_orders" in events and "sha2(" in events
    assert [secret for secret in (database.password, "fleur-de-sel-77") if secret in events] == []


def test_a_file_is_read_through_the_server_and_one_that_it_cannot_read_is_not_passed_over(spark, tmp_path):
    write(tmp_path / "a [1].yaml", "name: Zoë\n")
    write(tmp_path / "_system.yaml", "domain: shop\n")
    folder = f"file://{tmp_path}"
    files = files_at(folder)
    assert files.read(f"{folder}/a [1].yaml", 100).decode() == "name: Zoë\n"
    names = ("a [1].yaml", "_system.yaml", "_domain.yaml", "")
    assert [files.is_file(f"{folder}/{name}") for name in names] == [True, True, False, False]
    assert files.is_folder(folder) and not files.is_folder(f"{folder}/a [1].yaml")
    with pytest.raises(FileNotFoundError):
        files.read(f"{folder}/absent.yaml", 100)
    with pytest.raises(SpecError, match="cannot read .*_system.yaml"):
        files.read(f"{folder}/_system.yaml", 100)
    with pytest.raises(SpecError, match="cannot write"):
        files.write(f"{folder}/report.json", b"{}")
