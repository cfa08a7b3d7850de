"""Tables that an earlier release wrote keep working."""

import shutil
from pathlib import Path

import pytest

from lakelogic_spark import RunError, load_contract, run_contract, run_project
from lakelogic_spark.cli import main
from tests.helpers import delta, failures, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")


def test_format_1_is_recognised_continued_and_replayed(spark, warehouse):
    shutil.unpack_archive(Path(__file__).parents[2] / "fixtures/format-1.zip", warehouse)
    path = warehouse / "orders.yaml"
    spark.sql(f"INSERT INTO delta.`{warehouse / 'raw'}` VALUES ('3', '7'), ('4', 'x')")

    assert run_contract(load_contract(path), spark, run_id="first").status == "skipped"
    assert ledger(run_contract(load_contract(path), spark, run_id="second")) == (2, 0, 0, 1, 1)
    assert values(delta(spark, warehouse / "runs"), "run_id", "rows_read") == [("first", 2), ("second", 2)]
    assert failures(delta(spark, warehouse / "orders_quarantine"), "id") == [
        ("2", "qty_range"),
        ("4", "qty_type"),
    ]

    path.write_text(path.read_text().replace("min: 0", "min: -1"))
    assert main(["replay", str(path)]) == 0
    assert values(delta(spark, warehouse / "orders")) == [(1, 5), (2, -1), (3, 7)]

    later = "SET TBLPROPERTIES ('lakelogic.format_version' = 'quarantine/2')"
    spark.sql(f"ALTER TABLE delta.`{warehouse / 'orders_quarantine'}` {later}")
    with pytest.raises(RunError, match="Upgrade lakelogic-spark"):
        run_contract(load_contract(path), spark)


@pytest.mark.parametrize("name", ["format-1-increments", "format-2"])
def test_increments_carry_on_in_another_folder_with_nothing_loaded_twice(spark, warehouse, name):
    shutil.unpack_archive(Path(__file__).parents[2] / f"fixtures/{name}.zip", warehouse)
    rows = ["1,green,2024-01-05,U", "3,pink,2024-01-05,U", "4,grey,2024-01-05,U"]
    write(warehouse / "landing/2.csv", "\n".join(["id,colour,at,op", *rows]))
    report = run_project(warehouse, spark, run_id="second")
    assert [run.rows.read for run in report.contracts] == [3, 3, 3]

    def stored(table, *columns):
        return values(delta(spark, warehouse / table), "id", "colour", *columns)

    # Format 1 has no erasures, and no memory of the delete of 3 or of the second red of 1.
    is_old = name.startswith("format-1")
    late = [(3, "pink"), (4, "grey")] if is_old else []
    first = [(1, "green"), (1, "red"), (1, "red"), (2, "tan"), (3, "blue"), (3, "pink")]
    assert stored("events") == first + late[1:]
    assert stored("latest") == [(1, "red"), (2, "tan"), *late]
    current = [row[:2] for row in stored("history", "is_current") if row[2]]
    assert current == [(1, "green" if is_old else "red"), (2, "tan"), (3, "blue"), *late[1:]]
    assert stored("events_quarantine", "quarantine_state") == [("x", "bad", "active")]


def test_overlap_1_still_tells_the_rows_that_were_read(spark, warehouse):
    shutil.unpack_archive(Path(__file__).parents[2] / "fixtures/overlap-1.zip", warehouse)
    path = warehouse / "invoices.yaml"
    path.write_text(path.read_text().replace("VALUES ", "VALUES (2, TIMESTAMP '2024-03-01 10:02:00'), "))
    assert run_contract(load_contract(path), spark).rows.read == 1
    assert values(delta(spark, warehouse / "invoices"), "id") == [(1,), (2,), (3,)]
