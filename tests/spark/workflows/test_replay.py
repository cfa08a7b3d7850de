"""Replay against real tables: exactly once, and never over a newer row."""

from dataclasses import replace
from decimal import Decimal

import pytest

from lakelogic_spark import DataError, RunError, run_contract
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.targets.delta import DeltaTarget
from lakelogic_spark.workflows.replay.claims import Claims
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, failures, frame, ledger, values, write

POSITIVE = {"row_rules": [{"name": "positive", "sql": "amount > 0"}]}


class Tables:
    def __init__(self, spark, folder):
        self.spark, self.folder = spark, folder
        self.target, self.quarantine = folder / "out", folder / "out_quarantine"

    def contract(self, definition):
        return contract_from(self.folder, definition)

    def run(self, definition, source, **options):
        return run_contract(
            self.contract(definition), self.spark, source=source, target=self.target, **options
        )

    def replay(self, definition, **options):
        return replay_contract(self.contract(definition), self.spark, target=self.target, **options)

    def sql(self, statement):
        self.spark.sql(statement.format(quarantine=f"delta.`{self.quarantine}`"))

    def good(self, *columns):
        return values(delta(self.spark, self.target), *columns)

    def bad(self, *columns):
        return values(delta(self.spark, self.quarantine), *columns)


@pytest.fixture
def tables(spark, tmp_path, interpreted):
    return Tables(spark, tmp_path)


def held(report):
    return [(item.rows, item.reason) for item in report.held]


@pytest.mark.main_path
@pytest.mark.slow_on_oldest
def test_repaired_rows_of_several_checks_return_once(tables):
    definition = """
        model:
          fields:
            - {name: id, type: int}
            - {name: amount, type: "decimal(6,2)"}
            - {name: email, type: string, masking: hash}
            - {name: tag, type: string}
        transformations:
          - {derive: {field: code, sql: "concat(code, '!')"}, phase: pre}
          - derive: {field: amount, sql: amount * 2}
          - filter: id != 5
            phase: post
          - derive: {field: tag, sql: "explode(split(tags, '/'))"}
        quality:
          row_rules:
            - {name: positive, sql: amount > 0, phase: pre}
            - {name: small, sql: amount < 100}
        materialization: {strategy: overwrite}
        lineage: {enabled: true}
    """
    lines = ["1,1,a,,x", "2,two,b,,x/y", "3,60,c,,x", "4,-4,d,,x", "5,-5,e,,x", "6,-6,f,six@example.com,x"]
    source = write(
        tables.folder / "in.csv",
        "\n".join(["id,amount,code,email,tags", *lines, "7,7,g,,x,stray", "8,8,h,,x,stray\n"]),
    )
    assert ledger(tables.run(definition, source)) == (8, 0, 0, 7, 1)
    tables.sql(
        "UPDATE {quarantine} SET amount = CASE id WHEN '2' THEN '2' WHEN '3' THEN '30' WHEN '4' THEN '400' "
        "ELSE '1' END WHERE id IS NOT NULL"
    )
    tables.sql(
        "UPDATE {quarantine} SET id = '7', amount = '7', code = 'g', tags = 'x', _lakelogic_raw = NULL "
        "WHERE _lakelogic_raw IS NOT NULL AND _lakelogic_row_id = "
        f"'{min(tables.bad('_lakelogic_row_id', 'id'), key=lambda row: row[1] is not None)[0]}'"
    )

    report = tables.replay(definition)

    assert (report.returned, report.failed, ledger(report)) == (3, 1, (7, 1, 1, 3, 4))
    assert [reason[:19] for _, reason in held(report)] == ["'email' was masked,", "the line could not "]
    # Row 3 had been doubled before its gate, and row 7 had met no step yet.
    assert tables.good("id", "amount", "code", "tag") == [
        (1, Decimal("2.00"), "a!", "x"),
        (2, Decimal("4.00"), "b!", "x"),
        (2, Decimal("4.00"), "b!", "y"),
        (3, Decimal("30.00"), "c!", "x"),
        (7, Decimal("14.00"), "g!", "x"),
    ]
    assert all(
        source.endswith("in.csv") and "\n" not in source for (source,) in tables.good("_lakelogic_source")
    )
    quarantine = delta(tables.spark, tables.quarantine)
    assert values(quarantine.where("quarantine_reprocessed"), "id", "quarantine_state") == [
        (number, "replayed") for number in "2357"
    ]
    assert failures(quarantine.where("quarantine_state = 'active'"), "id", "amount") == [
        ("4", "400", "small"),
        ("6", "1", "positive"),
        (None, None, "line_parsed"),
    ]


@pytest.mark.slow
def test_a_replay_that_dies_or_is_overtaken_publishes_each_row_once(spark, tables, monkeypatch):
    tables.run({"quality": POSITIVE}, frame(spark, "id int, amount int", [(1, 1), (2, -2)]), run_id="day1")
    real_publish, rival = DeltaTarget.commit, Claims.recover

    def overtaken(target, *arguments, **options):
        """A second replay finds the claim while the first is about to commit."""
        claims = Claims(replace(target.table, path=str(tables.quarantine)), target.table, "orders")
        assert not rival(claims, target.batch_id.run_id)
        return real_publish(target, *arguments, **options)

    def dying(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(RunError, match="another replay took over"):
        patch.setattr(DeltaTarget, "commit", overtaken)
        tables.replay({})
    assert (tables.good("id"), tables.bad("quarantine_state")) == ([(1,)], [("active",)])

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Claims, "complete", dying)
        tables.replay({})
    assert tables.bad("quarantine_state") == [("replaying",)]

    report = tables.replay({})
    assert report.returned == 0 and "it had published them" in report.warnings[0]
    assert (tables.good("id"), tables.bad("quarantine_state")) == ([(1,), (2,)], [("replayed",)])
    assert ledger(tables.run({}, "unread.csv", run_id="day1")) == (2, 0, 0, 1, 1)


@pytest.mark.slow
def test_a_merge_never_takes_an_older_row_or_one_of_an_unpublished_run(spark, tables):
    def merging(**settings):
        return {"primary_key": ["id"], "materialization": {"strategy": "merge", **settings}}

    def run(run_id, rows, **more):
        source = frame(spark, "id int, amount int, seen int", rows)
        tables.run(merging() | {"quality": POSITIVE} | more, source, run_id=run_id)

    run("first", [(1, -1, 1), (2, 2, 1), (3, -3, 1), (4, -4, 1)])
    run("second", [(1, 10, 2), (2, -20, 2), (5, 50, 1), (5, -50, 2)])
    with pytest.raises(DataError):
        run("refused", [(6, -6, 1)], quarantine={"fail_on_quarantine": True})

    # The second run has settled row 1. Release 66020c3 left such a row active.
    assert [n for n, state in tables.bad("id", "quarantine_state") if state == "superseded"] == ["1"]
    tables.sql("UPDATE {quarantine} SET quarantine_state = 'active'")

    unordered = tables.replay(merging(), dry_run=True)
    # Row 2 is of the last run, which left its key alone; the target's rows 1 and 5 may be newer.
    assert unordered.returned == 3
    assert [(rows, reason[:24]) for rows, reason in held(unordered)] == [
        (2, "the target's row for thi"),
        (1, "its run was never publis"),
    ]

    ordered = tables.replay(merging(sequence_by="seen"), run_ids=["first", "second"], rules=["positive"])
    assert held(ordered) == [(1, "the target has a row that is as new or newer for this key")]
    assert tables.good("id", "amount") == [(1, 10), (2, -20), (3, -3), (4, -4), (5, -50)]


@pytest.mark.slow
def test_a_late_row_takes_its_place_in_an_scd2_history(spark, tables):
    definition = {
        "primary_key": ["id"],
        "model": {"fields": [{"name": "at", "type": "date"}]},
        "materialization": {"strategy": "scd2", "scd2": {"timestamp_field": "at"}},
    }
    rows = [(1, 1, "2024-01-01"), (1, -2, "2024-02-01"), (1, 3, "2024-03-01"), (1, -3, "2024-03-01")]
    tables.run(definition | {"quality": POSITIVE}, frame(spark, "id int, amount int, at string", rows))

    assert held(tables.replay(definition)) == [(1, "the target has a version of the same time for this key")]
    assert tables.good("amount", "is_current") == [(-2, False), (1, False), (3, True)]


@pytest.mark.slow
def test_an_overwritten_table_gets_no_repeated_key_and_survives_a_race(spark, tables, monkeypatch):
    definition = {
        "transformations": [{"deduplicate": {"on": ["id"], "sort_by": ["amount"]}}],
        "materialization": {"strategy": "overwrite"},
    }
    tables.run(definition, frame(spark, "id int, amount int", [(1, 1), (None, 2), (None, 3), (None, 4)]))
    tables.sql("UPDATE {quarantine} SET id = CASE amount WHEN '2' THEN '1' WHEN '3' THEN '3' END")
    take = Claims.take

    def after_a_run(*arguments):
        mark = BatchId("orders", "newer").mark.to_json()
        writer = frame(spark, "id int, amount int", [(9, 9)]).write.format("delta").mode("overwrite")
        writer.option("userMetadata", mark).save(str(tables.target))
        take(*arguments)

    monkeypatch.setattr(Claims, "take", after_a_run)
    with pytest.raises(RunError, match="during the replay, so the commit was undone") as caught:
        tables.replay(definition)

    report = caught.value.report
    assert (report.returned, held(report)) == (1, [(1, "the target already has a row with this id")])
    assert [(rule.name, rule.failed) for rule in report.row_rules if rule.failed] == [
        ("id_required_for_dedup", 1)
    ]
    assert tables.good("id") == [(9,)]


@pytest.mark.slow
def test_a_repair_made_during_a_replay_is_not_lost(spark, tables, monkeypatch):
    tables.run({"quality": POSITIVE}, frame(spark, "id int, amount int", [(1, -1), (2, -2)]))
    take = Claims.take

    def after_a_repair(*arguments):
        tables.sql("UPDATE {quarantine} SET amount = '2' WHERE id = '2'")
        take(*arguments)

    monkeypatch.setattr(Claims, "take", after_a_repair)
    with pytest.raises(RunError, match="changed during the replay") as caught:
        replay_contract(contract_from(tables.folder, {}, "renamed"), spark, target=tables.target)
    assert caught.value.report.warnings == ["renamed has never run here, so the rows of orders are replayed"]
    assert tables.good("id") == []
    assert tables.bad("amount", "quarantine_state") == [("-1", "active"), ("2", "active")]
