"""One Spark session for all tests, tuned for tiny data."""

import os
import sys
from pathlib import Path

import hypothesis
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
POSTGRES_DRIVER = "org.postgresql:postgresql:42.7.7"
DRIVERS = [
    POSTGRES_DRIVER,
    "org.mariadb.jdbc:mariadb-java-client:3.5.11",
    "com.mysql:mysql-connector-j:9.4.0",
    "com.h2database:h2:2.3.232",
]
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m"
# The optimising compiler pays for itself only in a run of the whole suite.
LASTING_JVM = "-Xms2g -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m"

# A developer's own OpenLineage transport must get no event from a test.
os.environ["OPENLINEAGE_DISABLED"] = "true"

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run through a Spark Connect server (Spark 4)")
    parser.addoption("--deployment", action="store_true", help="include the cluster and installation tests")
    parser.addoption("--slow", action="store_true", help="include the tests that CI has no time for")
    parser.addoption("--storage", action="store_true", help="run only the tests on S3 and a Hive metastore")


def pytest_collection_modifyitems(config, items):
    """A test marked `connect`, `deployment`, `slow` or `storage` runs only with the option of that name."""
    off = [name for name in ("connect", "deployment", "slow", "storage") if not config.getoption(name)]
    left_out = [item for item in items if any(map(item.get_closest_marker, off))]
    if config.getoption("storage"):  # Their session is another, and a process has only one.
        left_out += [item for item in items if not item.get_closest_marker("storage")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def without_cluster_defaults(folder):
    """Hide Hadoop's hundreds of YARN, MapReduce and HDFS defaults, which Spark serialises for every job."""
    for name in ("yarn", "mapred", "hdfs", "hdfs-rbf"):
        (folder / f"{name}-default.xml").write_text("<configuration/>")
    return folder


def event_log(folder):
    """The settings under which Spark writes its events to one plain file in `folder`."""
    folder.mkdir()
    settings = {"enabled": "true", "dir": str(folder), "compress": "false", "rolling.enabled": "false"}
    return {f"spark.eventLog.{name}": value for name, value in settings.items()}


@pytest.fixture(scope="session")
def spark(tmp_path_factory, pytestconfig, request):
    """A caller's session: Delta, an in-memory catalog, and none of our warehouse handling."""
    from pyspark import __version__

    from lakelogic_spark.spark import session

    packages = [*DRIVERS, session.kafka_package(__version__)]
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": LASTING_JVM if len(request.session.items) > 400 else QUICK_JVM,
        "spark.driver.extraClassPath": str(without_cluster_defaults(tmp_path_factory.mktemp("hadoop"))),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.codegen.cache.maxEntries": "2000",
    }
    if pytestconfig.getoption("connect"):
        from pyspark.sql import SparkSession

        from tests.end_to_end.processes import connect_server

        settings |= event_log(tmp_path_factory.getbasetemp() / "events")
        packages.append(session.delta_package(__version__))
        with connect_server(tmp_path_factory.mktemp("server"), packages, settings) as url:
            remote = SparkSession.builder.remote(url).getOrCreate()
            yield remote
            remote.stop()
        return
    warehouse = str(tmp_path_factory.mktemp("warehouse"))
    started = session.start(warehouse, packages=packages, settings=settings)
    started.conf.set(session.WAREHOUSE, "")
    yield started
    started.stop()


@pytest.fixture
def interpreted(spark, request):
    """Turn code generation off: for Delta's own queries it takes a third of a test of many commits.

    A test of the main path keeps it, as users do.
    """
    settings = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
    settings = {} if request.node.get_closest_marker("main_path") else settings
    for name, value in settings.items():
        spark.conf.set(name, value)
    yield
    for name in settings:
        spark.conf.unset(name)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data that lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the folder ../shared, which holds the public test data, is absent")
    return SHARED / "data"


@pytest.fixture
def warehouse(spark, tmp_path):
    """The session as if we had started it, with this --warehouse."""
    from lakelogic_spark.spark.session import WAREHOUSE

    spark.conf.set(WAREHOUSE, str(tmp_path / "lakehouse"))
    yield tmp_path / "lakehouse"
    spark.conf.set(WAREHOUSE, "")


@pytest.fixture
def hook():
    """A receiver of POSTs, with its `.host` and the bodies that it has `.received`."""
    from tests.receivers import http_receiver

    with http_receiver() as server:
        yield server
