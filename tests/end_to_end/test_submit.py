"""The main job as users start it: a process of its own, through spark-submit."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyspark
import pytest

from lakelogic_spark.spark.session import delta_package
from tests.conftest import QUICK_JVM
from tests.helpers import delta, write

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.process

TRIPS = """
info: {table_name: taxi.trips}
links: [{name: zones}]
model:
  fields:
    - {name: tpep_pickup_datetime, type: timestamp}
    - {name: tpep_dropoff_datetime, type: timestamp}
    - {name: passenger_count, type: int}
    - {name: trip_distance, type: double}
    - {name: fare_amount, type: "decimal(9,2)"}
    - {name: DOLocationID, type: int}
transformations:
  - lookup: {field: dropoff_zone, reference: zones, on: DOLocationID, key: LocationID, value: zone}
quality:
  row_rules:
    - {name: fare, sql: fare_amount > 0}
    - {name: passengers, sql: passenger_count > 0}
    - {name: distance, sql: trip_distance > 0}
    - {name: order, sql: tpep_dropoff_datetime > tpep_pickup_datetime}
"""


def submit(folder, *arguments, packages=True):
    options = [
        "--driver-java-options",
        QUICK_JVM,
        *(["--packages", delta_package(pyspark.__version__)] if packages else []),
    ]
    command = [
        Path(pyspark.__file__).parent / "bin/spark-submit",
        *options,
        ROOT / "jobs/run_contract.py",
        *arguments,
    ]
    environment = {
        **os.environ,
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
        "SPARK_HOME": str(Path(pyspark.__file__).parent),
    }
    return subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


@pytest.mark.slow
def test_taxi_trips_survive_a_killed_process_and_a_repeat(spark, shared_data, tmp_path):
    data, tables = shared_data / "nyc_taxi", tmp_path / "lakehouse/taxi.db"
    arguments = [
        write(tmp_path / "trips.yaml", TRIPS),
        "--source",
        data / "trips.csv",
        "--link",
        f"zones={data / 'taxi_zones.csv'}",
    ]
    arguments += ["--run-id", "march", "--report", "report.json"]

    doomed = submit(tmp_path, *arguments)
    while not (tables / f"trips_quarantine/_delta_log/{1:020}.json").exists():
        assert doomed.poll() is None, doomed.communicate()[0]
        time.sleep(0.02)
    os.killpg(doomed.pid, signal.SIGKILL)
    doomed.communicate()
    assert len(list(tables.glob("*staging*"))) == 1 and not (tables / "trips/_delta_log").exists()

    for status in ("succeeded", "skipped"):
        job = submit(tmp_path, *arguments)
        printed = job.communicate()[0]
        report = json.loads((tmp_path / "report.json").read_text())
        assert (job.returncode, report["status"]) == (0, status), printed
        assert report["rows"] == {
            "read": 6500,
            "removed": 0,
            "added": 0,
            "quarantined": 166,
            "accepted": 6334,
        }
        assert [delta(spark, tables / name).count() for name in ("trips", "trips_quarantine")] == [6334, 166]
        assert sorted(path.name for path in tables.iterdir()) == ["trips", "trips_quarantine"]


def test_without_delta_the_error_gives_the_packages_value(tmp_path):
    job = submit(tmp_path, ROOT / "conf/contracts/customers.yaml", packages=False)
    printed = job.communicate()[0]
    expected = {"4.1": "io.delta:delta-spark_4.1_2.13:4.", "3.5": "io.delta:delta-spark_2.12:3.3."}[
        pyspark.__version__[:3]
    ]
    assert job.returncode == 3 and f"--packages {expected}" in printed and "Traceback" not in printed
