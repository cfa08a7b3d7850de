"""The real process, killed and stopped while a producer writes."""

import json
import os
import random
import shutil
import signal
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pyspark
import pytest

from lakelogic_spark.spark.session import delta_package, kafka_package
from tests.conftest import QUICK_JVM
from tests.end_to_end.processes import Process
from tests.helpers import delta, values
from tests.spark.streams.feeds import MERGE, MODEL

ROOT = Path(__file__).parents[3]
KILLS = int(os.environ.get("STREAM_KILLS", 3))
pytestmark = [pytest.mark.process, pytest.mark.slow]


def message(number):
    """Every seventh fails a rule, and every eleventh is cut short."""
    text = json.dumps({"id": number, "n": -1 if number % 7 == 0 else 1})
    return text[:-1] if number % 11 == 0 else text


@contextmanager
def producing(feed, sent):
    stop, producer = threading.Event(), feed.kafka.producer()

    def produce():
        while not stop.wait(0.02):
            producer.produce(feed.topic, message(len(sent)), str(len(sent)))
            sent.append(len(sent))

    thread = threading.Thread(target=produce)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        assert not producer.flush(60)


def job(feed, *arguments):
    packages = ",".join(package(pyspark.__version__) for package in (delta_package, kafka_package))
    options = ["--packages", packages, "--driver-java-options", QUICK_JVM, ROOT / "jobs/run_contract.py"]
    arguments = [feed.folder / "scans.yaml", "--target", feed.target, *arguments]
    return Process(feed.folder / "job", "spark-submit", *options, *arguments, PYTHONPATH=ROOT)


def commits(folder):
    return len(list(folder.glob("t*/_delta_log/*.json")))


def assert_each_message_is_in_one_table(feed, sent):
    bad = [
        json.loads(raw + "}")["id"] if raw else int(number)
        for number, raw in feed.rejected("id", "_lakelogic_raw").values()
    ]
    assert sorted(bad) == [n for n in sent if n % 7 == 0 or n % 11 == 0]
    assert feed.ids() == [n for n in sent if n % 7 and n % 11]


def ledgers(feed):
    """The sum of those in the target's commits, but for what a RESTORE took back."""
    history = feed.spark.sql(f"DESCRIBE HISTORY delta.`{feed.target}`").collect()
    total, kept = Counter(), history[0].version
    for commit in (commit for commit in history if commit.version <= kept):
        if commit.operation == "RESTORE":
            kept = int(commit.operationParameters["version"])
        elif commit.userMetadata:
            total.update(json.loads(commit.userMetadata)["lakelogic"].get("rows", {}))
    return total


@pytest.mark.parametrize("strategy", ["", MERGE], ids=["append", "merge"])
def test_every_message_is_in_exactly_one_table(feed, spark, tmp_path, strategy):
    chance, sent, checkpoint = random.Random(strategy), [], tmp_path / "checkpoint"
    options = {"checkpoint": str(checkpoint), "max_offsets_per_trigger": 1500}

    def kill_at_random(times):
        feed.contract(MODEL + strategy, trigger="processing_time", processing_time="1s", **options)
        with producing(feed, sent):
            for _ in range(times):
                moment = commits(tmp_path) + chance.randint(1, 9)
                with job(feed) as running:
                    running.wait_until(lambda: commits(tmp_path) >= moment)  # noqa: B023
                    time.sleep(chance.uniform(0, 1.5))

    def drain_and_check():
        feed.run(feed.contract(MODEL + strategy, **options))
        assert_each_message_is_in_one_table(feed, sent)
        total = ledgers(feed)
        assert (total["read"], total["accepted"]) == (len(sent), len(feed.ids()))
        assert total["quarantined"] == feed.quarantine().count()

    kill_at_random(KILLS)
    drain_and_check()
    (version,) = spark.sql(f"DESCRIBE HISTORY delta.`{feed.target}` LIMIT 1").select("version").first()

    shutil.rmtree(checkpoint, ignore_errors=True)
    kill_at_random(1)
    drain_and_check()

    spark.sql(f"RESTORE delta.`{feed.target}` TO VERSION AS OF {version}")
    kill_at_random(1)
    drain_and_check()
    assert not list(tmp_path.glob("*staging*/*"))


def test_sigterm_ends_a_long_run_with_its_report(feed, tmp_path):
    feed.contract(trigger="processing_time", processing_time="1s")
    sent = []
    with job(feed, "--report", tmp_path / "report.json") as running:
        with producing(feed, sent):
            running.wait_until(lambda: running.output.count("offsets left") >= 2)
        (python,) = children(running)
        os.kill(python, signal.SIGTERM)
        running.succeeds()
    rows = json.loads((tmp_path / "report.json").read_text())["rows"]
    assert rows["accepted"] == len(values(delta(feed.spark, feed.target)))
    assert rows["read"] + feed.run(feed.contract()).rows.read == len(sent)
    assert_each_message_is_in_one_table(feed, sent)


def children(running):
    """spark-submit's JVM starts Python."""
    listed = Path(f"/proc/{running.process.pid}").glob("task/*/children")
    return [int(pid) for file in listed for pid in file.read_text().split()]
