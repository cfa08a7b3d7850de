"""The examples of conf/live, as they are."""

from pathlib import Path

import pytest

from lakelogic_spark.cli import main
from tests import postgres as postgres_servers
from tests.helpers import delta, failures, values

LIVE = Path(__file__).parents[3] / "conf/live"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]


def test_the_topic(spark, kafka, warehouse, monkeypatch):
    monkeypatch.setenv("BROKERS", kafka.brokers)
    lines = (LIVE / "scans.txt").read_text().splitlines()
    kafka.send(kafka.new_topic(name="scans"), [tuple(line.split("|")) for line in lines])
    assert main(["run", str(LIVE / "scans.yaml")]) == 0
    good, bad = (delta(spark, warehouse / "silver.db" / name) for name in ("parcels", "parcels_quarantine"))
    assert values(good, "parcel", "depot") == [("P1", "York"), ("P4", "Bristol")]
    assert failures(bad, "parcel") == [("P2", "grams_range"), (None, "line_parsed")]


def test_the_database(spark, warehouse, monkeypatch):
    with postgres_servers.server() as postgres:
        postgres.run((LIVE.parent / "migrations/orders_postgres.sql").read_text())
        login = f"{postgres.user}:{postgres.password}"
        monkeypatch.setenv("SHOP_URI", f"postgresql://{login}@127.0.0.1:{postgres.port}/postgres")
        assert [main(["run", str(LIVE / "orders.yaml")]) for _ in range(2)] == [0, 0]
    assert values(delta(spark, warehouse / "silver.db/orders"), "order_id", "city") == [
        (1001, "Bristol"),
        (1002, "Leeds"),
        (1003, None),
        (1005, "York"),
        (1006, "Leeds"),
    ]
