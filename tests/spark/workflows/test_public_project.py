"""A public project's marketplace domain, unedited, on made-up rows."""

import csv
import datetime
import json
import random
from collections import defaultdict
from statistics import mean

import pytest
import yaml

from lakelogic_spark import run_project
from tests.helpers import delta, values

pytestmark = pytest.mark.usefixtures("interpreted")

CITIES = ("LON", "NYC", "BER")
WORDS = {
    "email": "someone@example.org",
    "trip_type": "ride",
    "platform": "ios",
    "cancelled_by": "rider",
    "date_of_birth": "1990-05-01",
    "signup_date": "2025-01-01",
    "tip_amount": "1.5",
}


def made_up(contract, day, count):
    """Rows for a bronze contract, whose first field is its key. A "2" passes for any text or number."""
    names = [f["name"] for f in yaml.safe_load(contract.read_text("utf-8"))["model"]["fields"]]
    chance, rows = random.Random(day), []
    for n in range(count):
        row = {name: WORDS.get(name, "2") for name in names if not name.startswith("_")}
        row |= {name: f"2026-03-0{day} 10:{n:02}:00" for name in row if name.endswith(("_at", "timestamp"))}
        varied = {
            "rider_id": f"r{n % 3}",
            "driver_id": f"d{n % 3}",
            "city_code": chance.choice(CITIES),
            "fare_amount": str(chance.randrange(20, 200) / 4),
            "distance_km": str(chance.randrange(2, 40) / 2),
            "surge_multiplier": str(chance.randrange(4, 12) / 4),
        }
        rows.append(row | {names[0]: f"{day}-{n}"} | {k: v for k, v in varied.items() if k in row})
    return rows


def land(folder, day, rows):
    folder = folder / f"y_2026/m_03/d_0{day}/h_10"
    folder.mkdir(parents=True)
    if "request_id" in rows[0]:
        (folder / "part.json").write_text(json.dumps(rows, indent=1))
        return
    with open(folder / "part.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def daily_kpis(trips):
    groups = defaultdict(list)
    for trip in trips:
        numbers = [float(trip[name]) for name in ("fare_amount", "distance_km", "surge_multiplier")]
        groups[datetime.date.fromisoformat(trip["requested_at"][:10]), trip["city_code"]].append(numbers)
    for key, group in sorted(groups.items()):
        fares, distances, surges = zip(*group, strict=True)
        yield (
            *key,
            len(group),
            sum(fares),
            sum(distances),
            pytest.approx(mean(fares)),
            pytest.approx(mean(surges)),
        )


@pytest.mark.slow
def test_the_marketplace_runs_from_bronze_to_gold_for_two_days(spark, shared_data, tmp_path, warehouse):
    domain, landing, good_trips = shared_data / "rideflow/marketplace", tmp_path / "landing", []
    # To save time, the second day leaves out the eight contracts that no gold table reads.
    for day, select, count in ((1, None, 19), (2, "+gold_*", 11)):
        for contract in domain.glob("rideflow/contracts/bronze/*.yaml"):
            entity = contract.stem.removeprefix("bronze_rideflow_").removesuffix("_v1.0")
            rows = made_up(contract, day, 12 if entity == "trip_completed" else 3)
            if entity == "trip_completed":
                rows[0]["requested_at"] = "2026-03-01 09:00:00"  # On the second day, a late trip.
                rows[1]["city_code"], rows[2]["fare_amount"] = "XXX", "-5"  # Bad in bronze, and in silver.
                good_trips += [rows[0], *rows[3:]]
                rows.append(rows[3])
            land(landing / entity, day, rows)
        report = run_project(domain, spark, env="local", variables={"landing_root": landing}, select=select)

        assert [contract.status for contract in report.contracts] == ["succeeded"] * count
        assert all(contract.rows.accepted for contract in report.contracts)
        assert len(report.left_out) == 20 - count
        assert any(
            "Left out (enabled: false)" in text and "surge_pricing" in text for text in report.warnings
        )
        gold = delta(spark, warehouse / "local/marketplace.db/gold_rideflow_fact_trip_daily_kpis")
        columns = "kpi_date city_code total_trips total_revenue total_distance_km avg_fare avg_surge"
        assert values(gold, *columns.split()) == list(daily_kpis(good_trips))
