"""Topics, databases and windows as written, and the offsets of a topic's next batch."""

import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import SpecError
from lakelogic_spark.sources.kafka.offsets import capped
from tests.helpers import contract_from


def stream(options, more=""):
    return f"source: {{type: stream, options: {{brokers: 'b:9092', topic: scans, {options}}}{more}}}"


def database(more):
    return f"dataset: t\nsource: {{type: database, path: 'env:URI', {more}}}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (stream("max_offset_per_trigger: 5"), "Did you mean 'max_offsets_per_trigger'"),
        (stream("max_offsets_per_trigger: 0"), "whole number above 0"),
        (stream("trigger: availablenow"), "Did you mean 'available_now'"),
        (stream("trigger: processing_time, processing_time: soon"), "like '30 seconds'"),
        (stream("starting_offsets: first"), "earliest, latest, or an offset"),
        (stream("sasl_username: me"), "go together"),
        (stream("", ", format: avro"), "stream_contract"),
        (stream("", ", watermark_field: at"), "does not apply to a stream"),
        ("source: {type: stream, options: {topic: scans}}", "needs the option 'brokers'"),
        ("source: {type: stream, options: {brokers: b}}", "names no topic"),
        (database("load_mode: incremental"), "needs a watermark_field"),
        (database("watermark_overlap: 10m"), "for an increment from a database"),
        (database("load_mode: incremental, watermark_field: at, watermark_overlap: long"), "such as 10m"),
        (database("options: {partition_num: 4}"), "needs a partition_column"),
        (database("lookback: 3 days"), "needs 'watermark_strategy: lookback'"),
        (database("watermark_strategy: date_range, watermark_field: at"), "needs from_date or to_date"),
        ("source: {type: database, path: 'env:URI'}", "Name the table in 'dataset'"),
        ("source: {type: sql, query: 'SELECT 1; DROP TABLE t'}", "exactly one query"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, said):
    with pytest.raises(SpecError) as raised:
        contract_from(tmp_path, text)
    assert said in str(raised.value)


def test_a_written_password_is_refused_and_not_shown(tmp_path):
    with pytest.raises(SpecError, match="cannot be written in the file") as raised:
        contract_from(tmp_path, stream("sasl_username: me, sasl_password: hunter-2-xyz"))
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (database("load_mode: incremental, watermark_field: at"), "will never be loaded"),
        (stream("") + "\ntransformations: [{deduplicate: {on: [a], sort_by: [b]}}]", "sees one batch"),
    ],
)
def test_a_risk_is_a_warning(tmp_path, text, said):
    assert [said in str(warning) for warning in contract_from(tmp_path, text).warnings] == [True]


@pytest.mark.parametrize(("written", "days"), [("", 7), ("lookback: 3 days", 3), ("lookback: 2 months", 60)])
def test_a_lookback(tmp_path, written, days):
    contract = contract_from(
        tmp_path, database(f"watermark_strategy: lookback, watermark_field: at, {written}")
    )
    assert contract.selection.window.lookback == datetime.timedelta(days)


def test_an_event_hub_speaks_kafka(tmp_path, monkeypatch):
    secret = "Endpoint=sb://acme.example/;SharedAccessKeyName=r;SharedAccessKey=abc123=;EntityPath=scans"
    monkeypatch.setenv("HUB", secret)
    text = "source: {type: stream, options: {kind: eventhubs, connection_string: 'env:HUB'}}"
    topic = contract_from(tmp_path, text).source.topic
    access = topic.access()
    assert (topic.resolved_name(), access.brokers, access.protocol) == (
        "scans",
        "acme.example:9093",
        "SASL_SSL",
    )
    assert (access.user, access.password) == ("$ConnectionString", secret) and "abc123" not in repr(access)


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=1), st.integers(1, 300))
def test_a_batch_takes_exactly_its_limit_and_stays_within_each_partition(partitions, limit):
    start = {part: first for part, (first, _) in enumerate(partitions)}
    ends = capped(start, {part: first + waiting for part, (first, waiting) in enumerate(partitions)}, limit)
    taken = [ends[part] - first for part, first in start.items()]
    assert sum(taken) == min(limit, sum(waiting for _, waiting in partitions))
    assert all(0 <= count <= waiting for count, (_, waiting) in zip(taken, partitions, strict=True))
