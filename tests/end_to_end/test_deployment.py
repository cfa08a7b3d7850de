"""Installed outside the checkout, and on a standalone cluster. Run by scripts/test-deployment."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pyspark
import pytest

from lakelogic_spark.spark.session import delta_package
from tests.conftest import QUICK_JVM
from tests.end_to_end.on_cluster import LARGE_ROWS
from tests.end_to_end.processes import Process, confs, free_port, listening
from tests.end_to_end.scenario import ROOT, outcome
from tests.helpers import write

pytestmark = [pytest.mark.deployment, pytest.mark.process]

SUBMIT = ["--packages", delta_package(pyspark.__version__), "--driver-java-options", QUICK_JVM]
EXAMPLE = ["conf/contracts/customers.yaml", "--report", "report.json"]
CUSTOMERS = ("succeeded", 8, 1, 0, 4, 3)
LARGE = """
primary_key: [order_id]
model:
  fields:
    - {name: order_id, type: int}
    - {name: store_id, type: int}
    - {name: amount, type: "decimal(9,2)", min: 0}
    - {name: updated, type: date}
materialization: {strategy: merge}
"""


def call(folder, *command, status=0):
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == status, done.stdout
    return done.stdout


def installed(folder, requirement):
    """The `bin` of a new environment in `folder`, beside copies of the examples and the job scripts."""
    for name in ("conf", "jobs"):
        shutil.copytree(ROOT / name, folder / name)
    call(folder, sys.executable, "-m", "venv", "--without-pip", "env")
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    call(folder, *pip, "install", "--no-compile", requirement)
    return folder / "env/bin"


def reported(folder):
    return outcome(json.loads((folder / "report.json").read_text()))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    call(folder, sys.executable, "-m", "pip", "wheel", "--no-deps", "./source")
    return next(folder.glob("*-py3-none-any.whl"))


def test_a_cluster_loses_a_worker_and_plays_the_scenario(wheel, tmp_path):
    data, port = tmp_path / "data", free_port()
    lines = (f"{n},1,{n % 1000 if n % 100 else -1}.25,2024-03-01\n" for n in range(LARGE_ROWS))
    source = write(data / "large.csv", "order_id,store_id,amount,updated\n" + "".join(lines))
    master = f"spark://127.0.0.1:{port}"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": 2,
        "spark.sql.shuffle.partitions": 2,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 2,
        "spark.log.level": "WARN",
    }
    submit = ["spark-submit", "--master", master, "--py-files", wheel, *SUBMIT, *confs(settings)]

    with ExitStack() as stack:

        def start(name, *command, **variables):
            return stack.enter_context(Process(tmp_path / name, *command, **variables))

        def daemon(name, kind, *arguments):
            program = f"org.apache.spark.deploy.{kind.lower()}.{kind}"
            options = f"{QUICK_JVM} -Dspark.master.rest.enabled=false"
            listen = ["--host", "127.0.0.1", "--webui-port", 0]
            return start(name, "spark-class", program, *listen, *arguments, SPARK_DAEMON_JAVA_OPTS=options)

        def worker(name):
            return daemon(
                name, "Worker", "--cores", 1, "--memory", "1g", "--work-dir", tmp_path / name, master
            )

        daemon("master", "Master", "--port", port).wait_until(lambda: listening(port))
        doomed, _ = worker("doomed"), worker("survivor")
        many_tasks = {"spark.sql.shuffle.partitions": 8, "spark.sql.adaptive.enabled": "false"}
        job = [
            ROOT / "jobs/run_contract.py",
            write(tmp_path / "large.yaml", LARGE),
            "--report",
            "report.json",
        ]
        job += ["--source", source.as_uri(), "--target", (data / "large").as_uri()]
        large = start("large", *submit, *confs(many_tasks), *job)
        large.wait_until(lambda: len(list(data.glob("large/*.parquet"))) >= 2)
        doomed.kill()
        large.succeeds()
        assert "Lost executor" in large.output
        bad = LARGE_ROWS // 100
        assert reported(tmp_path / "large") == ("succeeded", LARGE_ROWS, 0, 0, bad, LARGE_ROWS - bad)

        worker("replacement")
        shutil.copytree(ROOT / "tests", tmp_path / "copy/tests")
        for name in ("conf", "jobs"):
            shutil.copytree(ROOT / name, tmp_path / "copy" / name)
        driver = tmp_path / "copy/tests/end_to_end/on_cluster.py"
        start("scenario", *submit, driver, data, PYTHONPATH=tmp_path / "copy").succeeds()


def test_the_wheel_brings_no_spark_and_runs_under_spark_submit(wheel, tmp_path):
    programs = installed(tmp_path, wheel)
    assert "No module named 'pyspark'" in call(
        tmp_path, programs / "python", "-c", "import pyspark", status=1
    )
    call(tmp_path, programs / "lakelogic-spark", "check", "conf/contracts")
    assert "pyspark is not installed" in call(
        tmp_path, programs / "lakelogic-spark", "run", *EXAMPLE, status=3
    )

    job = [*SUBMIT, "jobs/run_contract.py", *EXAMPLE, "--report", "report.html"]
    with Process(tmp_path, "spark-submit", *job, PYSPARK_PYTHON=programs / "python") as running:
        running.succeeds()
    assert reported(tmp_path) == CUSTOMERS
    assert "<style>" in (tmp_path / "report.html").read_text()


def test_a_git_url_with_the_extra_gives_a_working_command(tmp_path):
    """This installs the last commit, not the working tree."""
    programs = installed(tmp_path, f"lakelogic-spark[spark] @ git+file://localhost{ROOT}")
    call(tmp_path, programs / "lakelogic-spark", "run", *EXAMPLE)
    assert reported(tmp_path) == CUSTOMERS
