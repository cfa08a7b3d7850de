"""Incremental loads of files and tables."""

import os
import shutil

import pytest

from lakelogic_spark import RunError, run_contract
from tests.helpers import contract_from, delta, frame, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

RULE = "model: {fields: [{name: id, type: int}]}\n"


def loader(spark, tmp_path, source, more=""):
    contract = contract_from(tmp_path, f"{RULE}source: {{path: in, load_mode: incremental{source}}}\n{more}")
    return lambda **options: run_contract(contract, spark, target=tmp_path / "t", **options)


def ids(spark, path):
    return sorted(n for (n,) in values(delta(spark, path), "id"))


@pytest.mark.main_path
@pytest.mark.slow_on_oldest
def test_each_file_is_read_once_whatever_its_age(spark, tmp_path):
    load = loader(spark, tmp_path, "")
    write(tmp_path / "in/a.csv", "id\n1\nx\n")
    load()
    os.utime(write(tmp_path / "in/deep/late one.csv", "id\n2\n"), (1e9, 1e9))
    assert ledger(load()) == (1, 0, 0, 0, 1)

    write(tmp_path / "in/a.csv", "id\n10\nx\n")
    with pytest.raises(RunError, match="(?s)a.csv: changed after it was loaded.*changed_files"):
        load()
    idle = loader(spark, tmp_path, ", changed_files: ignore")()
    assert (idle.status, ledger(idle), ids(spark, tmp_path / "t")) == ("succeeded", (0, 0, 0, 0, 0), [1, 2])

    load(full_refresh=True)
    assert ids(spark, tmp_path / "t") == [2, 10]
    assert values(delta(spark, tmp_path / "t_quarantine"), "quarantine_state") == [
        ("active",),
        ("superseded",),
    ]
    assert load().warnings == []


@pytest.mark.slow
def test_progress_follows_the_target_back(spark, tmp_path):
    load = loader(spark, tmp_path, ", partition: {format: 'y=%Y/m_%m', start_date: 2024-02-15}")
    for name, number in [("y=2024/m_01/a", 0), ("y=2024/m_02/a", 1), ("stray", 9)]:
        write(tmp_path / f"in/{name}.csv", f"id\n{number}\n")
    assert "stray.csv: not in a folder like" in load().warnings[0]
    write(tmp_path / "in/y=2025/m_01/a.csv", "id\n2\n")
    load()
    spark.sql(f"RESTORE TABLE delta.`{tmp_path / 't'}` TO VERSION AS OF 0")
    assert (ledger(load())[0], ids(spark, tmp_path / "t")) == (1, [1, 2])
    shutil.rmtree(tmp_path / "t_state")
    with pytest.raises(RunError, match="has no record of"):
        load()


def test_a_watermark_reads_later_rows_and_warns_of_earlier_ones(spark, tmp_path):
    def land(*rows):
        frame(spark, "id int, at timestamp", rows).write.format("delta").mode("append").save(
            str(tmp_path / "in")
        )

    load = loader(spark, tmp_path, ", watermark_field: at")
    land((1, "2024-01-01 00:00:00.000001"), (2, None))
    load()
    land((3, "2024-01-01 00:00:00.000002"), (4, "2023-01-01"))
    assert (
        "rows whose 'at' is NULL or not above the watermark arrived, and are not read: 1"
        in load().warnings[0]
    )
    assert (load().source["nothing_new"], ids(spark, tmp_path / "t")) == (True, [1, 2, 3])


def test_delta_versions_read_what_was_added(spark, tmp_path):
    table, load = f"delta.`{tmp_path / 'in'}`", loader(spark, tmp_path, ", watermark_strategy: delta_version")
    spark.range(1, 3).write.format("delta").save(str(tmp_path / "in"))
    load()
    spark.sql(f"INSERT INTO {table} VALUES (2), (3)")
    assert (load().execution["mode"], ids(spark, tmp_path / "t")) == ("direct", [1, 2, 2, 3])
    spark.sql(f"UPDATE {table} SET id = 4 WHERE id = 3")
    with pytest.raises(RunError, match="(?s)by UPDATE in version 2.*rows twice.*deletes: ignore"):
        load()
    load = loader(spark, tmp_path, ", deletes: ignore")
    assert "two whole versions were compared" in load().warnings[0]
    spark.sql(f"OPTIMIZE {table}")
    assert (load().source["nothing_new"], ids(spark, tmp_path / "t")) == (True, [1, 2, 2, 3, 4])
