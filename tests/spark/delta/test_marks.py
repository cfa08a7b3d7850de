"""A MERGE is marked through a session setting, which every thread of the session shares."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakelogic_spark import RunError, run_contract
from lakelogic_spark.delta.table import Table
from tests.helpers import contract_from, delta, frame, values

MERGE = "primary_key: id\nmaterialization: {strategy: merge}"


@pytest.fixture
def merge(spark, tmp_path, interpreted):
    def run(run_id, rows, schema="id int", text=MERGE):
        contract = contract_from(tmp_path, text)
        source = frame(spark, schema, rows)
        return run_contract(contract, spark, source=source, target=tmp_path / "t", run_id=run_id).status

    run("start", [(0,)])
    return run


def lose_the_race(spark, monkeypatch, rival):
    """Call `rival` as the next MERGE is about to run, and then fail that MERGE as a conflict would."""
    sql, caller = type(spark).sql, threading.current_thread()

    def racing(session, statement, *arguments, **named):
        if statement.startswith("MERGE") and threading.current_thread() is caller:
            rival()
            raise RunError("another run changed the table")
        return sql(session, statement, *arguments, **named)

    monkeypatch.setattr(type(spark), "sql", racing)


@pytest.mark.parametrize(
    ("rows", "schema", "text"),
    [
        pytest.param([(2, "x")], "id int, added string", MERGE, id="adds a column"),
        pytest.param(
            [(2,)], "id int", MERGE.replace("}", ", table_properties: {a: b}}"), id="sets a property"
        ),
    ],
)
def test_another_run_does_not_inherit_the_mark(spark, tmp_path, monkeypatch, merge, rows, schema, text):
    about_to_commit, started = threading.Event(), []

    def announced(original):
        def commit(*arguments):
            if started:
                about_to_commit.set()
            return original(*arguments)

        return commit

    def rival():
        started.append(pool.submit(merge, "second", rows, schema, text))
        assert about_to_commit.wait(120)
        # Long enough for the rival to commit, unless it waits for this MERGE.
        threading.Event().wait(4)

    with monkeypatch.context() as patches, ThreadPoolExecutor(1) as pool:
        for name in ("write", "execute"):
            patches.setattr(Table, name, announced(getattr(Table, name)))
        lose_the_race(spark, patches, rival)
        with pytest.raises(RunError, match="another run"):
            merge("first", [(1,)])
    assert started[0].result() == "succeeded"

    history = spark.sql(f"DESCRIBE HISTORY delta.`{tmp_path / 't'}`")
    assert values(history.where("userMetadata LIKE '%first%'"), "operation") == []
    assert merge("first", [(1,)]) == "succeeded"
    assert values(delta(spark, tmp_path / "t"), "id") == [(0,), (1,), (2,)]


@pytest.mark.main_path
@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO {table} VALUES (2)",
        " MERGE INTO {table} t USING (SELECT 2 id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *",
    ],
    ids=["insert", "merge"],
)
@pytest.mark.slow_on_oldest
def test_a_mark_that_the_callers_own_commit_inherited_is_not_believed(
    spark, tmp_path, monkeypatch, merge, statement
):
    table = f"delta.`{tmp_path / 't'}`"
    with monkeypatch.context() as patches, pytest.raises(RunError, match="another run"):
        lose_the_race(spark, patches, lambda: spark.sql(statement.format(table=table)).collect())
        merge("first", [(1,)])

    assert [merge("first", [(1,)]), merge("first", [(1,)])] == ["succeeded", "skipped"]
    assert values(delta(spark, tmp_path / "t"), "id") == [(0,), (1,), (2,)]
    assert values(spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1"), "operation") == [("MERGE",)]
