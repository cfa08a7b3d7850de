"""`stream_contract`, as a notebook uses it."""

import shutil

import pytest
from pyspark.errors import StreamingQueryException

from lakelogic_spark import SpecError, stream_contract
from tests.helpers import assert_rows, contract_from, delta, frame, values

MODEL = "model: {fields: [{name: id, type: int}, {name: n, type: int, min: 0}]}\n"
MERGE = "primary_key: id\nmaterialization: {strategy: merge}\n"
pytestmark = pytest.mark.usefixtures("interpreted")


class Stream:
    def __init__(self, spark, folder, text):
        self.spark, self.folder, self.contract = spark, folder, contract_from(folder, text)

    def arrive(self, *rows):
        frame(self.spark, "id int, n int", rows).write.parquet(str(self.folder / "in"), "append")

    def rows(self):
        return self.spark.readStream.schema("id int, n int").parquet(str(self.folder / "in"))

    def drain(self, rows=None, **arguments):
        places = {"checkpoint": self.folder / "checkpoint", "target": self.folder / "t"}
        stream_contract(self.contract, rows or self.rows(), **places, **arguments).awaitTermination()

    def assert_holds(self, good, bad):
        assert_rows(delta(self.spark, self.folder / "t"), "id int, n int", good)
        active = delta(self.spark, self.folder / "t_quarantine").where("quarantine_state = 'active'")
        assert values(active, "id") == [(str(each),) for each in bad]


@pytest.mark.main_path
@pytest.mark.parametrize(
    "strategy", [pytest.param("", marks=pytest.mark.slow), MERGE], ids=["append", "merge"]
)
@pytest.mark.slow_on_oldest
def test_a_batch_that_spark_offers_again_is_loaded_once(spark, tmp_path, strategy):
    stream = Stream(spark, tmp_path, MODEL + strategy)
    stream.arrive((1, 1), (2, -1))
    stream.drain()
    for file in (tmp_path / "checkpoint/commits").iterdir():  # As if it had died before noting the batch.
        file.unlink()
    stream.arrive((3, 1))
    stream.drain()
    stream.assert_holds([(1, 1), (3, 1)], [2])


@pytest.mark.slow
def test_a_new_checkpoint_drops_no_batch(spark, tmp_path):
    stream = Stream(spark, tmp_path, MODEL)
    stream.arrive((1, 1), (2, -1))
    stream.drain()
    for folder in ("checkpoint", "in"):
        shutil.rmtree(tmp_path / folder)
    stream.arrive((3, 1), (4, -1))
    stream.drain()
    stream.assert_holds([(1, 1), (3, 1)], [2, 4])


@pytest.mark.slow
def test_a_batch_that_failed_a_gate_replaces_its_quarantined_rows(spark, tmp_path):
    strict = Stream(spark, tmp_path, MODEL + "quarantine: {max_ratio: 0.1}")
    strict.arrive((1, 1), (2, -1), (3, -9))
    with pytest.raises(StreamingQueryException, match="max_ratio"):
        strict.drain()
    lenient = Stream(spark, tmp_path, MODEL.replace("min: 0", "min: -5"))
    lenient.drain()
    lenient.assert_holds([(1, 1), (2, -1)], [3])


@pytest.mark.slow
def test_a_restored_target_stops_the_stream(spark, tmp_path):
    stream = Stream(spark, tmp_path, MODEL)
    for number in (1, 2):
        stream.arrive((number, 1))
        stream.drain()
    spark.sql(f"RESTORE delta.`{tmp_path}/t` TO VERSION AS OF 0")
    stream.arrive((3, 1))
    with pytest.raises(StreamingQueryException, match="the target lacks those from 1 on"):
        stream.drain()


@pytest.mark.slow
def test_an_aggregation_overwrites(spark, tmp_path):
    stream = Stream(spark, tmp_path, MODEL + "materialization: {strategy: overwrite}")
    for rows in ([(1, 1), (2, -1)], [(1, 2)]):
        stream.arrive(*rows)
        stream.drain(stream.rows().groupBy("id").sum("n").toDF("id", "n"))
    stream.assert_holds([(1, 3)], [2])


def test_mistakes_are_raised_before_the_query_starts(spark, tmp_path):
    stream = Stream(spark, tmp_path, "quality: {row_rules: [{name: r, sql: m > 0}]}")
    (tmp_path / "in").mkdir()
    with pytest.raises(SpecError, match="is not a stream"):
        stream.drain(spark.range(1))
    with pytest.raises(SpecError, match=r"\bm\b"):
        stream.drain()
    with pytest.raises(SpecError, match="append would add the whole result"):
        stream.drain(output_mode="complete")
    assert not (tmp_path / "checkpoint").exists()
