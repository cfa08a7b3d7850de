"""Where a topic is read from, and what stops a run."""

import json
import shutil
import time

import pytest

from lakelogic_spark import DataError, RunError
from lakelogic_spark.sources.kafka import broker
from tests.end_to_end.processes import free_port
from tests.helpers import ledger
from tests.kafka import USER
from tests.spark.streams.feeds import MERGE, MODEL, scans


def test_a_drain_loads_each_message_once_and_its_counts_tie_to_the_offsets(feed, tmp_path):
    feed.send([*scans(range(9)), *scans([9], n=-1)])
    contract = feed.contract(max_offsets_per_trigger=6, checkpoint=str(tmp_path / "checkpoint"))
    report = feed.run(contract, run_id="monday")
    assert (ledger(report), report.source["batches"]) == ((10, 0, 0, 1, 9), 2)
    assert sum(span["to"] - span["from"] for span in report.to_dict()["source"]["offsets"].values()) == 10

    shutil.rmtree(tmp_path / "checkpoint", ignore_errors=True)
    feed.send(scans([10]))
    assert feed.run(contract, run_id="monday").status == "skipped"
    assert ledger(feed.run(contract)) == (1, 0, 0, 0, 1)
    assert feed.run(contract).source["nothing_new"]
    assert (feed.ids(), list(feed.rejected("id").values())) == ([*range(9), 10], [("9",)])


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["", MERGE], ids=["append", "merge"])
def test_a_restore_and_a_full_refresh_read_again_what_they_took_back(feed, spark, strategy):
    contract = feed.contract(MODEL + strategy)
    feed.send([*scans([0]), *scans([1], n=-1)])
    version = feed.run(contract).target["version"]
    feed.send([*scans([2]), *scans([3], n=-1)])
    feed.run(contract)
    spark.sql(f"RESTORE delta.`{feed.target}` TO VERSION AS OF {version}")
    feed.send(scans([4]))
    for arguments, read in (({}, 3), ({"full_refresh": True}, 5)):
        assert feed.run(contract, **arguments).rows.read == read
        assert (feed.ids(), sorted(feed.rejected("id").values())) == ([0, 2, 4], [("1",), ("3",)])


def test_aborted_and_open_transactions_are_not_loaded(feed):
    producer = feed.kafka.producer(**{"transactional.id": feed.topic})
    producer.init_transactions(60)

    def begin(*ids):
        producer.begin_transaction()
        for key, value in scans(ids):
            producer.produce(feed.topic, value, key, partition=0)
        producer.flush(60)

    begin(1, 2)
    producer.abort_transaction(60)
    begin(3)
    producer.commit_transaction(60)
    begin(4)
    assert (feed.run().rows.read, feed.ids()) == (1, [3])
    producer.commit_transaction(60)
    time.sleep(0.5)  # The broker writes the commit's marker after it has answered.
    assert (feed.run().rows.read, feed.ids()) == (1, [3, 4])


def test_expired_offsets_stop_the_run_with_a_count(feed):
    feed.send(scans([0]), partition=1)
    feed.run()
    feed.send(scans(range(1, 6)), partition=1)
    feed.kafka.expire(feed.topic, 1, before=4)
    with pytest.raises(
        RunError, match=r"(?s)up to 3 messages .* expired unread \(3 in partition 1\).*fail_on_data_loss"
    ):
        feed.run()
    report = feed.run(feed.contract(fail_on_data_loss=False))
    assert feed.ids() == [0, 4, 5] and "3 messages" in report.warnings[0]


@pytest.mark.slow
def test_new_partitions_are_read_and_a_topic_that_was_made_again_stops_the_run(feed):
    feed.send(scans([0]), partition=0)
    feed.run()
    feed.kafka.add_partitions(feed.topic, 4)
    feed.send(scans([1]), partition=3)
    feed.run()
    feed.kafka.delete_topic(feed.topic)
    time.sleep(1)
    feed.kafka.new_topic(4, feed.topic)
    for partition in (0, 3):
        feed.send(scans([2, 3]), partition=partition)
    with pytest.raises(RunError, match="was made again.*the new one has 4 unread"):
        feed.run()
    assert feed.ids() == [0, 1]


@pytest.mark.slow
def test_latest_is_fixed_by_the_first_run_even_if_that_loads_nothing(feed):
    contract = feed.contract(starting_offsets="latest")
    feed.send(scans([0]))
    assert feed.run(contract).rows.read == 0
    feed.send(scans([1]))
    assert feed.run(contract, dry_run=True).rows.read == 1
    feed.run(contract)
    assert feed.ids() == [1]


@pytest.mark.slow
def test_a_gate_holds_the_offsets_back(feed):
    feed.send([*scans([0]), *scans([1], n=-1)])
    with pytest.raises(DataError):
        feed.run(feed.contract(MODEL + "quarantine: {max_ratio: 0.1}"))
    assert ledger(feed.run()) == (2, 0, 0, 1, 1)
    assert (feed.ids(), list(feed.rejected("id").values())) == ([0], [("1",)])


@pytest.mark.slow
def test_overwrite_holds_all_that_the_topic_does(feed):
    contract = feed.contract(MODEL + "materialization: {strategy: overwrite}", max_offsets_per_trigger=1)
    feed.send(scans([0, 1]))
    feed.run(contract)
    feed.send(scans([2]))
    feed.run(contract)
    assert feed.ids() == [0, 1, 2]


@pytest.mark.slow
def test_a_login_is_used_and_never_shown(feed, monkeypatch):
    monkeypatch.setattr(broker, "TIMEOUT_SECONDS", 3)
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": USER, "sasl_password": "env:SECRET"}
    contract = feed.contract(brokers=feed.kafka.guarded, **login)
    monkeypatch.setenv("SECRET", "not-the-password")
    with pytest.raises(RunError, match="Authentication failed") as caught:
        feed.run(contract)
    assert "not-the-password" not in f"{caught.value} {caught.value.report.to_dict()}"

    monkeypatch.undo()
    monkeypatch.setenv("SECRET", feed.kafka.password)
    feed.send(scans([7]))
    report = feed.run(contract)
    assert feed.ids() == [7] and feed.kafka.password[:16] not in json.dumps(report.to_dict())


def test_no_broker_and_no_topic_are_told_apart(feed, monkeypatch):
    with pytest.raises(RunError, match=f"(?s)the brokers have no topic.*{feed.topic}'"):
        feed.run(feed.contract(topic=feed.topic[:-1]))
    monkeypatch.setattr(broker, "TIMEOUT_SECONDS", 1)
    with pytest.raises(RunError, match="no answer in 1 seconds.*refused") as caught:
        feed.run(feed.contract(brokers=f"127.0.0.1:{free_port()}"))
    assert caught.value.exit_code == 3
