"""Quarantined rows that enter a contract again, with no table involved."""

import datetime
from decimal import Decimal

import pytest
from pyspark.sql import functions as F

from lakelogic_spark import apply_contract
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.spark.views import Views
from lakelogic_spark.workflows.replay.clashes import clashes
from lakelogic_spark.workflows.replay.plan import ROW, NotReplayable, ReplayRecord, resume, row_id
from tests.helpers import contract_from, failures, frame, values

NEVER = {"quality": {"row_rules": [{"name": "never", "sql": "1 = 0"}]}}


@pytest.fixture
def again(spark, tmp_path):
    """Reject `rows` by one contract, repair them, and give what another makes of them."""
    with Views(spark) as views:

        def resumed(old, new, rows, **repairs):
            bad = apply_contract(contract_from(tmp_path, old), rows).bad
            entry = ReplayRecord.parse(bad.first()._lakelogic_replay, unparsed=False)
            repairs = {"_lakelogic_row_id": "concat('row ', id)"} | repairs
            bad = bad.withColumns({name: F.expr(sql) for name, sql in repairs.items()})
            texts = views.add_input("rows", bad.selectExpr(*entry.texts()))
            planned = resume(contract_from(tmp_path, new), views, texts, entry, {}, RunConstants())
            good = views.frame(planned.good.view).withColumn("row", F.expr(row_id("__lakelogic_file")))
            return good, views.frame(planned.bad.view)

        yield resumed


def test_values_of_every_type_come_back_as_they_were(spark, again):
    rows = spark.sql("""
        SELECT 1 AS id, X'00ff' AS bytes, 0.1F AS single, 1e-300 AS tiny, 1.50 AS exact,
          '' AS `a.b`, ' x ' AS padded,
          TIMESTAMP '2024-03-01 09:00:00.123456' AS at, DATE '0999-01-02' AS day, array('', NULL) AS texts,
          map('k', 1) AS counts, named_struct('a b', X'01', 'at', TIMESTAMP '2024-03-01 09:00:00.5') AS nested
    """)
    good, _ = again(NEVER, {}, rows)
    assert values(good, *rows.columns) == values(rows)


def test_a_repair_is_read_as_the_old_type_or_the_new_and_never_as_the_file_spelt_it(spark, again):
    fields = [
        {"name": "amount", "type": "decimal(6,2)"},
        {"name": "day", "type": "date", "date_formats": ["dd/MM/yyyy"]},
    ]
    rows = frame(
        spark, "id int, amount int, day date, other int", [(n, 5, "2024-03-01", 0) for n in (1, 2, 3)]
    )
    repairs = {"amount": "IF(id = '2', '1.5', amount)", "other": "IF(id = '3', 'x', other)"}
    good, bad = again(NEVER, {"model": {"fields": fields}}, rows, **repairs)
    day = datetime.date(2024, 3, 1)
    assert values(good, "id", "amount", "day") == [(1, Decimal("5.00"), day), (2, Decimal("1.50"), day)]
    assert failures(bad, "id") == [("3", "other_type")]


def test_a_repair_at_a_late_gate_meets_the_pre_rules_again(spark, again):
    rules = [{"name": "positive", "sql": "amount > 0"}, {"name": "small", "sql": "twice < 10"}]
    definition = {
        "transformations": [{"derive": {"field": "twice", "sql": "amount * 2"}}],
        "quality": {"row_rules": rules},
    }
    rows = frame(spark, "id int, amount int", [(1, 6), (2, 7)])
    good, bad = again(definition, definition, rows, twice="'2'", amount="IF(id = '1', '1', '-1')")
    assert (values(good, "id", "twice"), failures(bad, "id")) == ([(1, 2)], [("2", "positive")])


@pytest.mark.parametrize("items", ["*", "id"])
def test_a_row_keeps_its_identity_through_a_query(spark, again, items):
    query = {"transformations": [{"sql": f"SELECT {items}, s.id * 10 AS big FROM source s WHERE id > 1"}]}
    good, _ = again(NEVER, query, frame(spark, "id int", [(1,), (2,)]))
    assert values(good, "row", "id", "big") == [("row 2", 2, 20)]


@pytest.mark.parametrize(
    ("definition", "culprit"),
    [
        ({"transformations": [{"sql": "SELECT sum(id) AS id FROM source"}]}, r"step 1 \(sql\)"),
        ({"quality": {"row_rules": [{"name": "top", "sql": "id = max(id) OVER ()"}]}}, "rule 'top'"),
    ],
)
def test_what_needs_the_batch_is_not_replayed(spark, again, definition, culprit):
    with pytest.raises(NotReplayable, match=f"{culprit} needs the rest"):
        again(NEVER, definition, frame(spark, "id int", [(1,)]))


def test_a_key_that_may_have_been_deleted_is_not_revived(spark, tmp_path):
    source = {"load_mode": "cdc", "cdc_op_field": "op", "cdc_timestamp_field": "at"}
    hard = {"primary_key": ["id"], "source": source, "soft_deletes": {"enabled": False}}
    contract = contract_from(tmp_path, hard)
    with Views(spark) as views:
        batch = frame(
            spark, f"id int, at int, {ROW} string", [(1, 5, "newer"), (2, 5, "tied"), (3, 5, "gone")]
        )
        stored = views.add_input("stored", frame(spark, "id int, at int", [(1, 4), (2, 5)]))
        queries = clashes(contract, views.add_input("batch", batch), stored, stored)
        assert values(spark.sql(" UNION ALL ".join(queries)), ROW) == [("gone",), ("tied",)]
