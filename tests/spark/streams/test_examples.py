"""The examples of conf/live, as they are and exported to ODCS."""

from pathlib import Path

import pytest

from lakelogic_spark.cli import main
from tests import postgres as postgres_servers
from tests.helpers import delta, failures, values, write

LIVE = Path(__file__).parents[3] / "conf/live"
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]


@pytest.fixture(params=["as written", "exported"])
def example(request, tmp_path, capsys):
    def path(name):
        if request.param == "as written":
            return str(LIVE / name)
        assert main(["export", str(LIVE / name)]) == 0
        return str(write(tmp_path / name, capsys.readouterr().out))

    return path


@pytest.fixture(scope="module")
def scans(kafka):
    lines = (LIVE / "scans.txt").read_text().splitlines()
    kafka.send(kafka.new_topic(name="scans"), [tuple(line.split("|")) for line in lines])


def test_the_topic(spark, kafka, scans, example, warehouse, monkeypatch):
    monkeypatch.setenv("BROKERS", kafka.brokers)
    assert main(["run", example("scans.yaml")]) == 0
    good, bad = (delta(spark, warehouse / "silver.db" / name) for name in ("parcels", "parcels_quarantine"))
    assert values(good, "parcel", "depot") == [("P1", "York"), ("P4", "Bristol")]
    assert failures(bad, "parcel") == [("P2", "grams_range"), (None, "line_parsed")]


def test_the_database(spark, example, warehouse, monkeypatch):
    with postgres_servers.server() as postgres:
        postgres.run((LIVE.parent / "migrations/orders_postgres.sql").read_text())
        login = f"{postgres.user}:{postgres.password}"
        monkeypatch.setenv("SHOP_URI", f"postgresql://{login}@127.0.0.1:{postgres.port}/postgres")
        path = example("orders.yaml")
        assert [main(["run", path]) for _ in range(2)] == [0, 0]
    assert values(delta(spark, warehouse / "silver.db/orders"), "order_id", "city") == [
        (1001, "Bristol"),
        (1002, "Leeds"),
        (1003, None),
        (1005, "York"),
        (1006, "Leeds"),
    ]
