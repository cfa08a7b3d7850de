"""A topic's brokers: which offsets they hold, and the messages between two sets of offsets."""

import json
import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from lakelogic_spark.errors import FilePosition, RunError, scrub, suggest
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.secrets import with_hidden_options
from lakelogic_spark.spark.session import is_databricks, kafka_package
from lakelogic_spark.spec.topic import Access

TIMEOUT_SECONDS = 30

Offsets = Mapping[int, int]
"""By partition."""

_LOGIN_MODULES = {"PLAIN": "plain.PlainLoginModule", "SCRAM": "scram.ScramLoginModule"}
_CHECK = "Check the options brokers and security_protocol, the login, and that this process can reach them."
_client_log = logging.getLogger("lakelogic_spark.kafka")
_client_log.propagate = False
_client_log.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Extent:
    """A topic at one moment: each partition's `first` offset, and the `end` of what is committed.

    Its `id` changes if it is made again, and is empty where the brokers have no such ids.
    """

    id: str
    first: Offsets
    end: Offsets


class Broker:
    """This process asks for the offsets; only the executors read messages."""

    def __init__(self, topic: str, access: Access, where: FilePosition) -> None:
        self.topic, self.access, self.where = topic, access, where
        self._last_fault, self._reader, self._topic_id = "", uuid.uuid4().hex, ""
        self._client: Any = None

    def extent(self) -> Extent:
        """Raises if the brokers give no answer within `TIMEOUT_SECONDS`."""
        with self._explained():
            from confluent_kafka import IsolationLevel, TopicCollection, TopicPartition
            from confluent_kafka.admin import AdminClient, OffsetSpec

            if self._client is None:
                self._client = AdminClient(self._settings())
            client = self._client
            asked = client.describe_topics(TopicCollection([self.topic]), request_timeout=TIMEOUT_SECONDS)
            described = asked[self.topic].result()

            def offsets(spec: Any) -> dict[int, int]:
                wanted = {TopicPartition(self.topic, part.id): spec for part in described.partitions}
                found = client.list_offsets(
                    wanted, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=TIMEOUT_SECONDS
                )
                return dict(
                    sorted((part.partition, answer.result().offset) for part, answer in found.items())
                )

            has_id = described.topic_id and described.topic_id.get_most_significant_bits()
            first = offsets(OffsetSpec.earliest())
            self._topic_id = str(described.topic_id) if has_id else ""
            return Extent(self._topic_id, first, offsets(OffsetSpec.latest()))

    def messages(self, spark: SparkSession, start: Offsets, end: Offsets) -> DataFrame:
        """The committed messages from `start` up to `end`. Each action reads them again."""
        parts = [part for part in end if start[part] < end[part]]
        options = {
            "assign": json.dumps({self.topic: parts}),
            "startingOffsets": json.dumps({self.topic: {part: start[part] for part in parts}}),
            "endingOffsets": json.dumps({self.topic: {part: end[part] for part in parts}}),
            "failOnDataLoss": "true",
            "fetchOffset.numRetries": "1",
            "kafkaConsumer.pollTimeoutMs": str(2000 * TIMEOUT_SECONDS),
            **{f"kafka.{name}": value for name, value in self._java_settings().items() if value},
        }
        try:
            rows = with_hidden_options(spark.read.format("kafka").options(**options).load())
            rows.schema  # noqa: B018 (Spark Connect looks for the connector only now)
        except SPARK_ERRORS as error:
            if "find data source: kafka" not in str(error).replace("find the data", "find data"):
                raise RunError(f"could not read topic {self.topic}: {summary(error)}", self.where) from None
            hint = f"Add to spark-submit: --packages {kafka_package(spark.version)}"
            raise RunError("Spark was started without its Kafka connector", self.where, hint) from None
        return rows

    def _settings(self) -> dict[str, Any]:
        access = self.access
        settings = {
            "bootstrap.servers": access.brokers,
            "security.protocol": access.protocol,
            "ssl.ca.location": access.ca_file,
            "sasl.mechanism": access.mechanism if access.password else "",
            "sasl.username": access.user,
            "sasl.password": access.password,
        }
        stated = {name: value for name, value in settings.items() if value}
        return {**stated, "allow.auto.create.topics": False, "logger": _client_log, "error_cb": self._note}

    def _java_settings(self) -> dict[str, str]:
        access, login = self.access, ""
        if access.password:
            module = _LOGIN_MODULES[access.mechanism.partition("-")[0]]
            user, password = (json.dumps(text, ensure_ascii=False) for text in (access.user, access.password))
            package = f"{'kafkashaded.' * is_databricks()}org.apache.kafka.common.security"
            login = f"{package}.{module} required username={user} password={password};"
        return {
            "bootstrap.servers": access.brokers,
            "security.protocol": access.protocol,
            "sasl.mechanism": access.mechanism if login else "",
            "sasl.jaas.config": login,
            "ssl.truststore.location": access.ca_file,
            "ssl.truststore.type": "PEM" if access.ca_file else "",
            # Executors keep a consumer for each group, and Spark would make a group for each query.
            "group.id": access.group_id or f"spark-kafka-relation-{self._reader}-{self._topic_id}",
            "isolation.level": "read_committed",
            "allow.auto.create.topics": "false",
            "default.api.timeout.ms": str(1000 * TIMEOUT_SECONDS),
        }

    def _note(self, fault: Any) -> None:
        """A request only times out; why is told here."""
        if fault.name() != "_ALL_BROKERS_DOWN":
            self._last_fault = fault.str()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            from confluent_kafka import KafkaException
        except ImportError as error:
            hint = 'Install this package with its extra: pip install ".[kafka]"'
            raise RunError(
                "a Kafka source needs confluent-kafka, which is not installed", hint=hint
            ) from error
        try:
            yield
        except KafkaException as error:
            fault = error.args[0]
            if fault.name() == "UNKNOWN_TOPIC_OR_PART":
                known = self._client.list_topics(timeout=TIMEOUT_SECONDS).topics
                hint = suggest(self.topic, sorted(name for name in known if not name.startswith("__")))
                raise RunError(f"the brokers have no topic '{self.topic}'", self.where, hint) from None
            if self._client is not None:
                self._client.poll(0)
            is_late = fault.name() == "_TIMED_OUT"
            said = f"no answer in {TIMEOUT_SECONDS} seconds; {self._last_fault}" if is_late else fault.str()
            message = f"could not reach topic {self.topic} at {self.access.brokers}: {said.strip('; ')}"
            raise RunError(scrub(message, foreign=True), self.where, _CHECK) from None
