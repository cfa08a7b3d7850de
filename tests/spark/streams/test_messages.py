"""What becomes of each message, whatever is in it."""

import hashlib
import json
from decimal import Decimal

import pytest

from lakelogic_spark import SpecError
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import assert_rows, delta, ledger
from tests.spark.streams.feeds import MERGE, MODEL, scans

UNREADABLE = {
    b"not json": "not exactly one valid JSON object",
    b"": "is empty",
    b" \n": "is empty",
    b"[1]": "not exactly one valid JSON object",
    b'{"id": 1} {"id": 2}': "not exactly one valid JSON object",
    b'{"id": 1': "not exactly one valid JSON object",
    b'{"id": 1, "ID": 2}': "same key twice",
    b'{"id": 1, "_kafka_key": 2}': "reserved",
    b'{"id": 1, "a": ' + b"[" * 2000 + b"]" * 2000 + b"}": "",
    b'{"id": "\xff"}': "not text in UTF-8",
    b"\x00\x00\x00\x00\x01\x02": "schema registry",
    None: "has no value",
}


def test_an_unreadable_message_is_quarantined_whole_with_its_place(feed):
    readable = [b'\xef\xbb\xbf{"id": 1, "n": 2}', b'{\r\n  "n": "3",\r\n  "ID": 2\r\n}\r\n', b'{"id": 3}']
    feed.send([*(("k", value) for value in UNREADABLE), *readable, b'{"id": 4, "n": {"a": 1}}'], partition=2)
    assert ledger(feed.run()) == (16, 0, 0, 13, 3)
    assert_rows(delta(feed.spark, feed.target), "id int, n int", [(1, 2), (2, 3), (3, None)])
    rejected = feed.rejected("_lakelogic_raw", "_lakelogic_errors", "_kafka_key", "n")
    for offset, (value, cause) in enumerate(UNREADABLE.items()):
        raw, (error,), key, _ = rejected[2, offset]
        whole = f"0x{value.hex().upper()}" if b"\xff" in (value or b"") else (value or b"").decode()
        assert (raw, key) == (whole, "k") and cause in error
    assert json.loads(rejected[2, 15][3]) == {"a": 1}


@pytest.mark.slow
def test_a_huge_message_and_a_first_batch_of_only_bad_ones_do_not_block_the_topic(feed):
    huge = json.dumps({"id": 1, "note": "x" * 21_000_000})
    feed.send(["oops", huge], partition=0)
    assert ledger(feed.run()) == (2, 0, 0, 2, 0)
    feed.send(scans([5]))
    feed.run()
    assert feed.rows("id", "n") == [(5, 1)]
    sizes = feed.quarantine().selectExpr("length(_lakelogic_raw)").collect()
    assert sorted(size for (size,) in sizes) == [4, len(huge)]


@pytest.mark.slow
def test_with_no_model_a_message_of_another_shape_is_quarantined_alone(feed):
    contract = feed.contract("")
    feed.send(['{"id": 1, "at": {"x": 1}}'], partition=0)
    feed.run(contract)
    feed.send(['{"id": {"a": 2}}', '{"id": 3, "at": [1]}', '{"id": 4, "more": true}'], partition=0)
    assert ledger(feed.run(contract)) == (3, 0, 0, 2, 1)
    assert feed.rows("id", "at", "more") == [(1, (1,), None), (4, None, True)]
    errors = {place: error for place, ((error,),) in feed.rejected("_lakelogic_errors").items()}
    assert "'id' has been bigint" in errors[0, 1] and "'at' has been struct" in errors[0, 2]


@pytest.mark.slow
def test_a_rare_key_is_found_and_numbers_keep_their_digits(feed):
    text = "model: {fields: [{name: id, type: bigint}, {name: price, type: 'decimal(30,10)'}]}"
    late = '{"id": 9007199254740993, "price": 12345678901234567890.0123456789, "rare": "x"}'
    feed.send([*(json.dumps({"id": n}) for n in range(600)), late], partition=0)
    assert ledger(feed.run(feed.contract(text))) == (601, 0, 0, 0, 601)
    assert (9007199254740993, Decimal("12345678901234567890.0123456789"), "x") in feed.rows(
        "id", "price", "rare"
    )


@pytest.mark.slow
def test_steps_and_rules_can_use_a_messages_place(feed):
    text = """
transformations:
  - derive: {field: place, sql: "concat_ws('/', _kafka_key, _kafka_partition, _kafka_offset, year(_kafka_timestamp))"}
quality: {row_rules: [{name: early, sql: _kafka_offset < 1}]}
"""
    feed.send(scans([7, 8]), partition=1, timestamp=1_700_000_000_000)
    feed.run(feed.contract(MODEL + text))
    assert (feed.rows("id", "place"), list(feed.rejected())) == ([(7, "7/1/0/2023")], [(1, 1)])


@pytest.mark.slow
def test_a_repaired_message_is_replayed(feed, spark):
    feed.send([*scans([1]), *scans([2], n=-1), '{"id": 3, "n": 3', "hopeless"], partition=0)
    feed.run()
    repaired = "_lakelogic_raw = concat(_lakelogic_raw, '}') WHERE _lakelogic_raw LIKE '{%'"
    spark.sql(f"UPDATE delta.`{feed.target}_quarantine` SET {repaired}")
    replay_contract(feed.contract(MODEL.replace(", min: 0", "")), spark, target=feed.target)
    assert feed.rows("id", "n") == [(1, 1), (2, -1), (3, 3)]
    assert feed.rejected("_lakelogic_raw") == {(0, 3): ("hopeless",)}


@pytest.mark.slow
def test_a_masked_value_is_in_neither_table(feed):
    text = "model: {fields: [{name: id, type: int}, {name: email, type: string, masking: hash}]}"
    good, bad = '{"id": 1, "email": "a@example.com"}', '{"id": "x", "email": "b@example.com"}'
    feed.send([good, bad, ("c@example.com", '{"email": "c@example.com"')])
    report = feed.run(feed.contract(text))
    assert feed.rows("email") == [(hashlib.sha256(b"a@example.com").hexdigest(),)]
    assert ledger(report)[3] == 2 and "@example" not in f"{feed.quarantine().collect()} {report.to_dict()}"


def test_a_keys_last_message_wins_and_a_tombstone_deletes(feed):
    contract = feed.contract(MODEL + MERGE + "soft_deletes: {enabled: false}", {"load_mode": "cdc"})
    feed.send([*scans([1, 2, 3], n=9), *scans([1], n=2), ("3", None), ("4", None), *scans([4])])
    feed.run(contract)
    assert feed.rows("id", "n") == [(1, 2), (2, 9), (4, 1)]
    feed.send([('{"id": 2}', None), *scans([3])])
    feed.run(contract)
    assert feed.rows("id", "n") == [(1, 2), (3, 1), (4, 1)]


@pytest.mark.slow
def test_a_tombstone_deletes_under_a_sequence_and_an_older_message_loses(feed):
    text = MODEL + "primary_key: id\nmaterialization: {strategy: merge, sequence_by: n}"
    contract = feed.contract(text, {"load_mode": "cdc"})
    feed.send(scans([1, 2, 3], n=5))
    feed.run(contract)
    feed.send([*scans([1], n=4), ("2", None), *scans([3], n=6), ("3", None)])
    feed.run(contract)
    assert feed.rows("id", "n", "_lakelogic_is_deleted") == [(1, 5, False), (2, 5, True), (3, 6, True)]


def event(op, second, key, n=None, *, wrapped=False):
    """As Debezium's JSON converter writes it, with or without schemas."""
    row = {"id": key, "n": n}
    change = {"before": row if op == "d" else None, "after": None if op == "d" else row, "op": op}
    change |= {"source": {"connector": "postgresql", "ts_ms": 1000 * second}, "ts_ms": 99_000}
    message = [{"schema": {"type": "struct"}, "payload": x} if wrapped else x for x in ({"id": key}, change)]
    return tuple(map(json.dumps, message))


@pytest.mark.parametrize("wrapped", [pytest.param(False, marks=pytest.mark.slow), True])
def test_debezium_events_feed_a_merge(feed, wrapped):
    changes = [("r", 1, 1, 1), ("c", 2, 2, 1), ("u", 3, 1, 2), ("d", 4, 2)]
    events = [event(*change, wrapped=wrapped) for change in changes]
    feed.send([*events, (events[-1][0], None), '{"op": "t", "source": {}}'])
    feed.run(feed.contract(MODEL + MERGE, envelope="debezium"))
    assert_rows(delta(feed.spark, feed.target), "id int, n int, _kafka_op string", [(1, 2, "u")])
    assert ["truncates" in errors[0] for (errors,) in feed.rejected("_lakelogic_errors").values()] == [True]


@pytest.mark.slow
def test_debezium_events_feed_a_history(feed):
    contract = feed.contract(
        MODEL + "primary_key: id\nmaterialization: {strategy: scd2}", envelope="debezium"
    )
    feed.send([event("c", 10, 1, 1), event("c", 10, 2, 1), event("u", 20, 1, 2)])
    feed.run(contract)
    feed.send([event("u", 30, 1, 3), event("d", 40, 2), (event("d", 40, 2)[0], None)])
    feed.run(contract)
    history = delta(feed.spark, feed.target).selectExpr(
        "id", "n", "IF(is_current, NULL, unix_seconds(effective_to)) AS until"
    )
    assert_rows(history, "id int, n int, until bigint", [(1, 1, 20), (1, 2, 30), (1, 3, None), (2, 1, 40)])


@pytest.mark.slow
def test_a_delete_passes_a_filter_and_no_replay_undoes_it(feed, spark):
    text = (
        MODEL.replace("min: 0", "max: 5")
        + "primary_key: id\nmaterialization: {strategy: merge, sequence_by: n}\n"
    )
    text += "transformations: [{filter: {sql: n IS NOT NULL AND n > 0}}]"
    feed.send([*scans([1]), *scans([1], n=9), ("1", None), *scans([2], n=0)])
    assert ledger(feed.run(feed.contract(text, {"load_mode": "cdc"}))) == (4, 2, 0, 1, 1)
    lenient = feed.contract(text.replace(", max: 5", ""), {"load_mode": "cdc"})
    (held,) = replay_contract(lenient, spark, target=feed.target).held
    assert "this key is deleted" in held.reason and feed.rows("id", "_lakelogic_is_deleted") == [(1, True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "first", "kept"),
    [
        (MODEL + "transformations: [{sql: 'SELECT id, n FROM source', phase: pre}]", {"id": 1}, [1, 2]),
        (MODEL + "transformations: [{filter: {sql: n > 0}}]", {"id": 1, "n": {"a": 1}}, [2]),
        (MERGE, {"n": 1}, [2]),
        ("transformations: [{derive: {field: city, sql: home.city}}]", {"id": 1, "home": None}, [1, 2]),
    ],
    ids=["lacks a field", "nests a number", "lacks the key", "has null for an object"],
)
def test_the_shape_of_the_first_message_does_not_block_the_second(feed, text, first, kept):
    feed.send(map(json.dumps, [first, {"id": 2, "n": 1, "home": {"city": "York"}}]), partition=0)
    assert feed.run(feed.contract(text, max_offsets_per_trigger=1)).rows.read == 2
    assert feed.ids() == kept


@pytest.mark.slow
def test_the_model_gives_a_type_to_an_object_that_has_only_been_null(feed):
    text = """
model: {fields: [{name: home, type: 'struct<city: string>'}, {name: work, type: 'struct<city: string>'}]}
transformations: [{derive: {field: city, sql: 'coalesce(home.city, work.city)'}, phase: pre}]
"""
    feed.send(['{"id": 1, "home": null}'])
    feed.run(feed.contract(text))
    assert feed.rows("id", "home", "city") == [(1, None, None)]


@pytest.mark.slow
def test_our_columns_are_neither_leaked_nor_lost(feed):
    feed.send(scans([1]))
    keyed = "model: {fields: [{name: id, type: string, masking: redact}]}\n"
    with pytest.raises(SpecError, match="uses _kafka_key, which may hold a value that it masks"):
        feed.run(feed.contract(keyed + "quality: {row_rules: [{name: r, sql: _kafka_key IS NOT NULL}]}"))
    narrow = MODEL + MERGE + "transformations: [{sql: 'SELECT id, n FROM source'}]"
    with pytest.raises(SpecError, match="drops the column _kafka_op"):
        feed.run(feed.contract(narrow, {"load_mode": "cdc"}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rest",
    ['"note": "\\"fee\\": 2.0"', '"note": {"fee": 2.50}', '"x\\"fee": 2.50'],
    ids=["text", "nested", "key"],
)
def test_a_number_that_is_wanted_as_text_keeps_its_spelling_and_changes_no_other(feed, rest):
    spelt = ["1.50", "-0", "1E+2", "12345678901234567890.10"]
    feed.send([f'{{"fee" :\n{number}, "rate": 0.1, {rest}}}' for number in spelt])
    feed.run(feed.contract("model: {fields: [{name: fee, type: string}]}"))
    ((name, other),) = json.loads(f"{{{rest}}}").items()
    rows = delta(feed.spark, feed.target).collect()
    assert sorted((row.fee, row.rate) for row in rows) == [(number, 0.1) for number in sorted(spelt)]
    assert [row.asDict(True)[name] for row in rows] == [other] * 4
