"""Load JSON files as a stream. From the project's root: spark-submit, with Delta Lake, and this file."""

from pyspark.sql import SparkSession

from lakelogic_spark import load_contract, stream_contract

spark = SparkSession.builder.getOrCreate()
events = spark.readStream.schema("event_id bigint, at string, tags array<string>, seconds string")
query = stream_contract(
    load_contract("conf/contracts/events.yaml"),
    events.json("conf/data/events*.jsonl"),
    checkpoint="lakehouse/checkpoints/events",
    target="lakehouse/streamed_events",
)
query.awaitTermination()
