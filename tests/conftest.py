"""One Spark session for all tests, tuned for tiny data."""

import os
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
POSTGRES_DRIVER = "org.postgresql:postgresql:42.7.7"
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m"


def without_cluster_defaults(folder):
    """Hide Hadoop's hundreds of YARN, MapReduce and HDFS defaults, which Spark serialises for every job."""
    for name in ("yarn", "mapred", "hdfs", "hdfs-rbf"):
        (folder / f"{name}-default.xml").write_text("<configuration/>")
    return folder


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A caller's session: Delta, an in-memory catalog, and none of our warehouse handling."""
    from lakelogic_spark.runtime import session

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": os.environ.get("JVMOPT", QUICK_JVM),
        "spark.driver.extraClassPath": str(without_cluster_defaults(tmp_path_factory.mktemp("hadoop"))),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.codegen.cache.maxEntries": "2000",
    }
    warehouse = str(tmp_path_factory.mktemp("warehouse"))
    started = session.start(warehouse, packages=[POSTGRES_DRIVER], settings=settings)
    started.conf.set(session.WAREHOUSE, "")
    yield started
    started.stop()


@pytest.fixture
def interpreted(spark):
    """For tests of many Delta commits, where generating code for Delta's own queries takes a third of the time."""
    settings = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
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
