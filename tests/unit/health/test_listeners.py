"""What receivers get, and what a run suffers from one that is down, slow or wrong."""

import fcntl
import json
import logging
import os
import socket
import struct
import sys
import termios
import threading

import pytest

from lakelogic_spark import DataError
from lakelogic_spark.delta.marks import BatchId
from lakelogic_spark.engine import events
from lakelogic_spark.engine.events import Finished, Job, Started
from lakelogic_spark.listeners import progress, sending
from lakelogic_spark.listeners.notifications import notify
from lakelogic_spark.listeners.openlineage import emit_lineage
from lakelogic_spark.reports.model import DatasetRuleResult, Ledger, LevelResult, RowRuleResult
from lakelogic_spark.reports.run import RunReport
from tests.helpers import contract_from
from tests.receivers import mail_receiver

EVENTS = ["quarantine", "failure", "dataset_quality_check", "schema_drift", "slo_breach", "success"]


def finish(folder, receivers, error=None, stream="", drift=(), **facts):
    """Send the end of a run that by default has quarantined 3 rows of 10."""
    contract = contract_from(folder, {"notifications": receivers})
    usual = {"status": "failed" if error else "succeeded", "rows": Ledger(10, 0, 0, 3, 7)}
    report = RunReport("orders", run_id="day 1", target={"location": "table:silver.orders"}, **usual | facts)
    report.row_rules = [RowRuleResult("id_required", "pre", "error", report.rows.quarantined)]
    job = Job(None, BatchId("orders", "day 1"), report, None, contract.notifications, "orders.yaml", stream)
    job.facts.drift = drift
    notify(Finished(job, error))
    return report


def test_a_webhook_gets_the_table_the_counts_the_rules_and_the_next_command(tmp_path, hook, monkeypatch):
    monkeypatch.setenv("TEAM_HOOK", f"http://{hook.host}/a")
    assert finish(tmp_path, [{"type": "webhook", "target": "env:TEAM_HOOK"}]).warnings == []
    (body,) = hook.received
    assert (body["event"], body["subject"], body["rows"]["accepted"]) == (
        "quarantine",
        "orders quarantined 3 rows",
        7,
    )
    assert body["message"].splitlines() == [
        "Table: table:silver.orders",
        "Run: day 1 (succeeded)",
        "Rows: 10 read, 0 removed, 0 added, 3 quarantined, 7 accepted",
        "Top rules: id_required 3",
        "Next: lakelogic-spark replay orders.yaml --dry-run",
    ]


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, ["quarantine", "success"]),
        ({"rows": Ledger(1, 0, 0, 0, 1)}, ["success"]),
        ({"error": DataError("x")}, ["failure", "quarantine"]),
        ({"drift": ["'a' is new"]}, ["quarantine", "schema_drift", "success"]),
        (
            {"dataset_rules": [DatasetRuleResult("u", "u", False, 2)]},
            ["dataset_quality_check", "quarantine", "success"],
        ),
        ({"service_levels": [LevelResult("volume", False, 1, 2)]}, ["quarantine", "slo_breach", "success"]),
        (
            {"service_levels": [LevelResult("min_rows", False, 1, 2, warn_only=True)]},
            ["quarantine", "success"],
        ),
        ({"dry_run": True}, []),
        ({"status": "skipped"}, []),
    ],
)
def test_each_receiver_gets_its_events_in_one_message(tmp_path, hook, facts, expected):
    receivers = [
        {"type": "webhook", "url": f"http://{hook.host}/{name}", "on_events": name} for name in EVENTS
    ]
    finish(tmp_path, receivers, **facts)
    assert sorted(body["event"] for body in hook.received) == expected
    hook.received.clear()
    finish(
        tmp_path, [{"type": "webhook", "url": f"http://{hook.host}/all", "on_events": EVENTS}] * 2, **facts
    )
    assert len(hook.received) == bool(expected)


def test_an_alert_quotes_no_error_that_may_hold_data(tmp_path, hook):
    rules = [DatasetRuleResult("latest", "latest", False, "ann@example.org")]
    finish(
        tmp_path, [f"json://{hook.host}/a"], DataError("cannot cast 'ann@example.org'"), dataset_rules=rules
    )
    (body,) = hook.received
    assert (body["title"], body["type"]) == ("orders failed", "failure")
    assert "ann@" not in json.dumps(body) and "run orders.yaml --run-id 'day 1'" in body["message"]


def test_templates_take_placeholders_and_run_no_code(tmp_path):
    with mail_receiver() as server:
        host, port = server.host.split(":")
        receiver = {
            "type": "email",
            "to": "team@example.org",
            "smtp_host": host,
            "smtp_port": port,
            "use_tls": False,
        }
        receiver["subject_template"] = "{{ table }}\nBcc: x@example.org {quarantined}"
        receiver["message_template"] = "<b>{rules}</b> {table.__class__} {{ 7*7 }}"
        assert finish(tmp_path, [receiver]).warnings == []
    (mail,) = server.received
    assert (mail["Subject"], mail["Bcc"]) == ("table:silver.orders Bcc: x@example.org 3", None)
    assert mail.get_content().strip() == "<b>id_required 3</b> {table.__class__} {{ 7*7 }}"


def test_receivers_that_fail_are_warnings_that_hold_no_url(tmp_path, hook, monkeypatch, caplog):
    monkeypatch.setattr(sending, "TIME_LIMIT", 2.0)
    caplog.set_level(logging.DEBUG)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        reasons = {
            f"http://{hook.host}/hush/slow": "no answer in 2 s",
            f"http://{hook.host}/hush/500": "HTTP 500",
            f"http://{hook.host}/hush/302": "HTTP 302",
            f"http://{down}/hush": "ConnectionError",
            f"json://{down}/hush": "is down, or refused it",
            "nosuch://hush": "not one that apprise knows",
            "env:UNSET_HOOK": "UNSET_HOOK is not set",
        }
        report = finish(tmp_path, [{"target": url} for url in reasons])
    assert sorted(
        reason for reason in reasons.values() for text in report.warnings if reason in text
    ) == sorted(reasons.values())
    assert report.status == "succeeded" and "hush" not in str(report.warnings) + caplog.text


def test_a_stream_does_not_repeat_itself(tmp_path, hook):
    for error in (None, None, DataError("x"), DataError("x")):
        finish(tmp_path, [f"http://{hook.host}/a"], error, stream=str(tmp_path))
    assert [body["event"] for body in hook.received] == ["quarantine", "failure", "failure"]


@pytest.mark.parametrize(("path", "reason"), [("slow", "no answer in 2 s"), ("400", "HTTP 400")])
def test_a_lineage_receiver_that_fails_is_a_warning(hook, monkeypatch, path, reason):
    monkeypatch.setattr(sending, "TIME_LIMIT", 2.0)
    monkeypatch.delenv("OPENLINEAGE_DISABLED")
    monkeypatch.setenv("OPENLINEAGE_URL", f"http://{hook.host}")
    monkeypatch.setenv("OPENLINEAGE_ENDPOINT", path)
    monkeypatch.setenv("OPENLINEAGE__TRANSPORT__RETRY__TOTAL", "0")
    job = Job(None, BatchId("orders", "1"), RunReport("orders", status="succeeded"))
    for event in (Started(job), Finished(job)):
        emit_lineage(event)
    assert [reason in text for text in job.report.warnings] == [True]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_gets_a_bar(monkeypatch, caplog, is_terminal):
    monkeypatch.setattr(progress, "BAR_AFTER_SECONDS", 0)
    asked = threading.Event()
    monkeypatch.setattr(progress, "task_counter", lambda: lambda: asked.set() or (3, 4))
    caplog.set_level(logging.INFO)
    reading, writing = os.openpty() if is_terminal else os.pipe()
    if is_terminal:
        fcntl.ioctl(writing, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with open(writing, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with events.listening([progress.log_progress]), events.stage("publishing"):
            assert asked.wait(60 if is_terminal else 0.5) == is_terminal
        print("end", file=stream, flush=True)
        data = b""
        while b"end" not in data:  # A terminal hands its text over in pieces.
            data += os.read(reading, 10_000)
        shown = data.decode()
    os.close(reading)
    assert (caplog.messages, "publishing  75%|" in shown) == (["publishing"], is_terminal)
