"""What happens to a Delta source between two increments."""

import pytest

from lakelogic_spark import RunError
from tests.helpers import frame
from tests.spark.lifetime.pipelines import MERGE, age, ids, pipeline, vacuum

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture
def upstream(spark, tmp_path):
    """Runs statements on a table with the ids 1 and 2, in which `{}` stands for it."""
    spark.range(1, 3, 1, 2).write.format("delta").save(str(tmp_path / "in"))
    return lambda *statements: [spark.sql(text.format(f"delta.`{tmp_path / 'in'}`")) for text in statements]


@pytest.mark.main_path
@pytest.mark.slow
def test_quiet_weeks_and_upkeep_cost_no_row(spark, tmp_path, upstream):
    load, merge = pipeline(spark, tmp_path), pipeline(spark, tmp_path, more=MERGE, name="m", target="m")
    load()
    age(tmp_path / "in", 8)
    upstream("INSERT INTO {} VALUES (3)", "OPTIMIZE {}", "INSERT INTO {} VALUES (4)")
    assert (load().warnings, ids(spark, tmp_path / "t")) == ([], [1, 2, 3, 4])

    upstream("OPTIMIZE {}", "INSERT INTO {} VALUES (5)")
    vacuum(spark, tmp_path / "in")
    assert (load().warnings, ids(spark, tmp_path / "t")) == ([], [1, 2, 3, 4, 5])

    merge()
    upstream("INSERT INTO {} VALUES (6)", "OPTIMIZE {}")
    vacuum(spark, tmp_path / "in")
    with pytest.raises(RunError, match="(?s)can no longer be told from the old.*VACUUM.*--full-refresh"):
        load()
    assert "All rows were compared" in merge().warnings[0]
    assert ids(spark, tmp_path / "m") == [1, 2, 3, 4, 5, 6]


def test_the_last_version_read_has_left_the_log(spark, tmp_path, upstream):
    load = pipeline(spark, tmp_path)
    load()
    upstream("ALTER TABLE {} SET TBLPROPERTIES ('delta.checkpointInterval' = 1)", "INSERT INTO {} VALUES (3)")
    (tmp_path / f"in/_delta_log/{0:020}.json").unlink()
    assert (load().warnings, ids(spark, tmp_path / "t")) == ([], [1, 2, 3])


@pytest.mark.slow
def test_a_deleted_row_that_is_restored_is_not_appended_again(spark, tmp_path, upstream):
    load = pipeline(spark, tmp_path)
    load()
    upstream("DELETE FROM {} WHERE id = 1")
    assert "rows were removed" in load().warnings[0]
    upstream("RESTORE TABLE {} TO VERSION AS OF 0")
    with pytest.raises(RunError, match="by RESTORE in version 2"):
        load()
    assert ids(spark, tmp_path / "t") == [1, 2]


@pytest.mark.slow
def test_an_overwrite_or_a_truncation_by_name_does_not_double_an_append(spark, tmp_path):
    def overwrite(*rows):
        stamped = frame(spark, "id int, _lakelogic_run_id string", rows)
        stamped.write.format("delta").mode("overwrite").saveAsTable("lifetime_upstream")

    load = pipeline(spark, tmp_path, path="table:lifetime_upstream")
    overwrite((1, "a"))
    load()
    overwrite((1, "a"), (2, "b"))
    load()
    spark.sql("DELETE FROM lifetime_upstream")
    with pytest.raises(RunError, match="by DELETE in version 2"):
        load()
    overwrite((1, "c"), (2, "c"))
    with pytest.raises(RunError, match="rows twice"):
        load()
    assert ids(spark, tmp_path / "t") == [1, 2]
