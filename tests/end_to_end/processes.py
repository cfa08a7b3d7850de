"""Spark's own programs, started on loopback and stopped again."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pyspark

SPARK_HOME = Path(pyspark.__file__).parent
DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def confs(settings):
    return [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]


class Process:
    """A program of Spark's `bin` with a working directory, a log and a process group of its own."""

    def __init__(self, folder, program, *arguments, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "output.log"
        own = {"SPARK_HOME": SPARK_HOME, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        own |= {"SPARK_LOCAL_DIRS": folder, **variables}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [SPARK_HOME / "bin" / program, *map(str, arguments)],
                cwd=folder,
                env={**os.environ, **{name: str(value) for name, value in own.items()}},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self.process.poll() is None:
            self.kill()

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, self.output[-5000:]
            time.sleep(0.1)

    def succeeds(self):
        assert self.process.wait(timeout=900) == 0, self.output[-5000:]

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def connect_server(folder, packages, settings):
    """The URL of a Spark Connect server in another process."""
    port = free_port()
    settings = {
        **DELTA,
        **settings,
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.sql.session.timeZone": "UTC",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
    }
    server = ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    with Process(
        folder, "spark-submit", *server, "--packages", ",".join(packages), *confs(settings)
    ) as running:
        running.wait_until(lambda: listening(port))
        yield f"sc://127.0.0.1:{port}"
