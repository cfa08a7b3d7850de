"""A Kafka broker of the tests' own, on loopback. Its jars come from Maven, as Spark's packages do."""

import os
import secrets
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pyspark
from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from tests.end_to_end.processes import free_port

BROKER = "org.apache.kafka:kafka_2.13:4.1.2"
LARGEST = 30_000_000
USER = "tester"


@dataclass
class Kafka:
    """`brokers` takes anyone, and `guarded` only `USER` with the `password`."""

    brokers: str
    guarded: str
    password: str

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.brokers, "log_level": 0})

    def producer(self, **settings):
        common = {"bootstrap.servers": self.brokers, "message.max.bytes": LARGEST, "log_level": 0}
        return Producer({**common, "enable.idempotence": True, **settings})

    def new_topic(self, partitions=3, name=None):
        name = name or f"scans-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([NewTopic(name, partitions, 1)])[name].result()
        self._await(name, partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        self._await(topic, total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()

    def expire(self, topic, partition, before):
        for answer in self.admin.delete_records([TopicPartition(topic, partition, before)]).values():
            answer.result()

    def send(self, topic, messages, **place):
        """Each message is a value, or a key and a value. `place` may have `partition` and `timestamp`."""
        producer, faults = self.producer(), []
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            producer.produce(topic, value, key, on_delivery=lambda fault, _: faults.append(fault), **place)
        assert not producer.flush(60) and not any(faults), faults

    def _await(self, topic, partitions):
        while len(self.admin.list_topics(topic, timeout=30).topics[topic].partitions) < partitions:
            time.sleep(0.05)


@cache
def class_path():
    """Spark's own launcher fetches the jars, into a folder apart from its packages."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "lakelogic-spark", "kafka")
    if not (folder / "complete").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "nothing.py").touch()
        submit = Path(pyspark.__file__).parent / "bin" / "spark-submit"
        command = [submit, "--conf", f"spark.jars.ivy={folder}", "--packages", BROKER, folder / "nothing.py"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        # That launcher leaves out Scala's library. Spark 4 has the right one.
        shutil.copy(next(submit.parents[1].glob("jars/scala-library-2.13*.jar")), folder / "jars")
        (folder / "complete").touch()
    return f"{folder}/jars/*"


@contextmanager
def server():
    plain, guarded, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    kafka = Kafka(plain, guarded, f'{secrets.token_hex(8)} "\\;')
    quoted = kafka.password.replace("\\", "\\" * 4).replace('"', '\\\\"')
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{plain},SASL_PLAINTEXT://{guarded},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
                f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{quoted}";'
            ),
            "log.dirs": f"{folder}/data",
            "log.cleaner.enable": "false",
            "auto.create.topics.enable": "false",
            "message.max.bytes": LARGEST,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        }
        file = Path(folder, "server.properties")
        file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", class_path()]
        formatting = ["kafka.tools.StorageTool", "format", "-t", "lakelogicTestsCluster0", "-c", file]
        done = subprocess.run([*java, *formatting], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        with open(f"{folder}/log", "w") as log:
            process = subprocess.Popen([*java, "kafka.Kafka", file], stdout=log, stderr=log)
        try:
            while not _is_up(kafka):
                assert process.poll() is None, Path(folder, "log").read_text()
            yield kafka
        finally:
            process.kill()
            process.wait()


def _is_up(kafka):
    try:
        return bool(kafka.admin.list_topics(timeout=1).brokers)
    except KafkaException:
        return False
