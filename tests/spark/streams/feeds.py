"""A topic with a contract over it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, values
from tests.kafka import Kafka

MODEL = "model: {fields: [{name: id, type: int, required: true}, {name: n, type: int, min: 0}]}\n"
MERGE = "primary_key: id\nmaterialization: {strategy: merge}\n"


def scans(ids, n=1):
    """Messages with their id as the key."""
    return [(str(each), json.dumps({"id": each, "n": n})) for each in ids]


@dataclass
class Feed:
    spark: SparkSession
    kafka: Kafka
    folder: Path
    topic: str

    @property
    def target(self):
        return self.folder / "t"

    def send(self, messages, **place):
        self.kafka.send(self.topic, messages, **place)

    def contract(self, text=MODEL, source=None, **options):
        options = {"kind": "kafka", "brokers": self.kafka.brokers, "topic": self.topic, **options}
        written = json.dumps({"type": "stream", "options": options, **(source or {})})
        return contract_from(self.folder, f"source: {written}\n{text}", "scans")

    def run(self, contract=None, **arguments):
        return run_contract(contract or self.contract(), self.spark, target=self.target, **arguments)

    def rows(self, *columns):
        return values(delta(self.spark, self.target), *columns)

    def ids(self):
        return sorted(each for (each,) in self.rows("id"))

    def quarantine(self):
        return delta(self.spark, self.folder / "t_quarantine").where("quarantine_state = 'active'")

    def rejected(self, *columns):
        """By partition and offset."""
        found = {}
        for place, *row in values(self.quarantine(), "_lakelogic_source", *columns):
            match = re.match(rf"kafka://{self.topic}\?partition=(\d+)&offset=(\d+)&", place)
            assert tuple(map(int, match.groups())) not in found
            found[tuple(map(int, match.groups()))] = tuple(row)
        return found
