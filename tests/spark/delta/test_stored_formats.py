"""Tables that an earlier release wrote keep working."""

import shutil
from pathlib import Path

import pytest

from lakelogic_spark import RunError, load_contract, run_contract
from lakelogic_spark.cli import main
from tests.helpers import delta, failures, ledger, values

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
