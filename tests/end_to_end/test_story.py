"""From a file to a contract, a report, a relaxed rule and the rows that return, by the command line."""

import csv
import json
import re
from decimal import Decimal

import pytest

from lakelogic_spark.cli import main
from tests.helpers import delta


@pytest.mark.slow
def test_init_run_report_diff_replay(spark, shared_data, tmp_path, capsys):
    trips = shared_data / "nyc_taxi/trips.csv"
    with trips.open() as file:
        rows = list(csv.DictReader(file))
    bad_fare = sum(Decimal(row["fare_amount"]) <= 0 for row in rows)
    returning = sum(row["passenger_count"] == "0" and Decimal(row["fare_amount"]) > 0 for row in rows)
    assert bad_fare and returning
    contract, before, target = tmp_path / "trips.yaml", tmp_path / "before.yaml", tmp_path / "trips"

    def command(*words):
        assert main([*map(str, words), "--report", str(tmp_path / "report.json")]) == 0
        return json.loads((tmp_path / "report.json").read_text())

    assert main(["init", str(trips)]) == 0
    rules = (
        "\n    - range: {field: passenger_count, min: 1}\n    - {name: fare_positive, sql: fare_amount > 0}"
    )
    strict = capsys.readouterr().out.replace("  row_rules:", f"  row_rules:{rules}")
    contract.write_text(strict)
    ran = command("run", contract, "--target", target, "--report", tmp_path / "run.html")
    assert (ran["rows"]["read"], ran["rows"]["quarantined"]) == (len(rows), bad_fare + returning)
    page = (tmp_path / "run.html").read_text()
    assert f"{bad_fare} quarantined" in page and "fare_amount &gt; 0" in page
    samples = re.findall('<td class="value bad"><span>(.*?)<', page)
    assert len(samples) == 10 and all(Decimal(text) <= 0 for text in samples)

    before.write_text(strict)
    contract.write_text(strict.replace("passenger_count, min: 1", "passenger_count, min: 0"))
    predicted = command("diff", before, contract, "--data")
    assert [(c["name"], c["action"]) for c in predicted["changes"]] == [("passenger_count_range", "relaxed")]
    assert predicted["data"]["newly_accepted"] == {
        "rows": returning,
        "by_rule": {"passenger_count_range": returning},
    }

    assert command("replay", contract, "--target", target)["returned"] == returning
    again = command("replay", contract, "--target", target)
    assert (again["returned"], again["failed"]) == (0, bad_fare)
    total = sum(Decimal(row["total_amount"]) for row in rows if Decimal(row["fare_amount"]) > 0)
    stored = delta(spark, target).selectExpr("count(*)", "sum(total_amount)").first()
    assert tuple(stored) == (len(rows) - bad_fare, total)
