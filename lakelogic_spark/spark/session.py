"""Find the caller's Spark session, or start one with Delta Lake."""

import importlib.metadata
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lakelogic_spark.errors import RunError
from lakelogic_spark.spec.location import Location

WAREHOUSE = "spark.lakelogic.warehouse"
"""Set on sessions that we start without a metastore: the folder where table names live."""

_DELTA_FOR_SPARK = {"3.5": "3.3.2", "4.0": "4.4.1", "4.1": "4.4.1", "4.2": "4.4.1"}
_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DEFAULTS = {
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    # Spark 4's defaults, so that Spark 3.5 gives the same tables.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    "spark.ui.showConsoleProgress": "false",
    # One run generates more than Spark's 100 classes, so each would evict what the next one needs.
    "spark.sql.codegen.cache.maxEntries": "1000",
}
_ONE_MACHINE = {
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(os.cpu_count() or 1),
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}


def setting(spark: SparkSession, name: str) -> str | None:
    """A session setting; None where it is unset or the platform refuses to tell."""
    try:
        return spark.conf.get(name, None)
    except PySparkException:
        return None


def is_connect(spark: SparkSession) -> bool:
    return ".connect." in type(spark).__module__


def delta_package(spark_version: str) -> str:
    """The Maven coordinate of the Delta Lake build for a Spark version."""
    line = ".".join(spark_version.split(".")[:2])
    version = _DELTA_FOR_SPARK.get(line, _DELTA_FOR_SPARK["4.2"])
    try:
        installed = importlib.metadata.version("delta-spark")
        if installed[0] == line[0] and (line in ("3.5", "4.0") or not installed.startswith("4.0.")):
            version = installed
    except importlib.metadata.PackageNotFoundError:
        pass
    if line.startswith("3."):
        return f"io.delta:delta-spark_2.12:{version}"
    return f"io.delta:delta-spark_{'' if version.startswith('4.0.') else line + '_'}2.13:{version}"


def connectors(locations: Iterable[str]) -> list[str]:
    """The Maven coordinates that Spark lacks for these: for `s3a://`, hadoop-aws at its Hadoop's version."""
    if not any("s3a://" in text.lower() for text in locations) or _jars("hadoop-aws"):
        return []
    versions = (re.search(r"api-(.+)\.jar$", jar) for jar in _jars("hadoop-client-api"))
    return [f"org.apache.hadoop:hadoop-aws:{found[1]}" for found in versions if found]


def kafka_package(spark_version: str) -> str:
    scala = "2.12" if spark_version.startswith("3.") else "2.13"
    return f"org.apache.spark:spark-sql-kafka-0-10_{scala}:{spark_version}"


def has_jar(prefix: str) -> bool:
    return bool(_jars(prefix))


def is_databricks() -> bool:
    return "DATABRICKS_RUNTIME_VERSION" in os.environ


def missing_delta(spark_version: str) -> RunError:
    message = f"Spark {spark_version} was started without Delta Lake"
    return RunError(message, hint=f"Add to spark-submit: --packages {delta_package(spark_version)}")


def missing_catalog(table: str) -> RunError:
    catalog = "spark.sql.catalog.spark_catalog"
    hint = f"Start it with --conf spark.sql.extensions={_EXTENSION} --conf {catalog}={_DEFAULTS[catalog]}"
    return RunError(f"{table} is a Delta table, and this session is not set up for Delta Lake", hint=hint)


@contextmanager
def spark_session(
    warehouse: str | None = None,
    *,
    verbose: bool = False,
    packages: Sequence[str] = (),
    settings: Mapping[str, str] | None = None,
) -> Iterator[SparkSession]:
    """The active session, left running; or one of our own, stopped afterwards."""
    if active := existing():
        yield active
        return
    spark = start(warehouse, verbose=verbose, packages=packages, settings=settings)
    try:
        yield spark
    finally:
        spark.stop()


def existing() -> SparkSession | None:
    """Unlike getActiveSession, this also finds a session that another thread started."""
    try:
        return SparkSession.active()
    except PySparkException:
        return None


def start(
    warehouse: str | None = None,
    *,
    verbose: bool = False,
    packages: Sequence[str] = (),
    settings: Mapping[str, str] | None = None,
) -> SparkSession:
    """Start Spark with Delta. Whatever spark-submit or spark-defaults.conf has set is kept."""
    if os.environ.get("SPARK_REMOTE"):
        return SparkSession.builder.getOrCreate()
    from pyspark import SparkConf, __version__

    jvm = launch(verbose=verbose, packages=[*packages, *connectors([warehouse or ""])], settings=settings)
    with _jvm_output(hidden=not verbose and not _is_submitted()):
        given = SparkConf()
        options = {**_DEFAULTS, **({} if verbose else {"spark.log.level": "OFF"})}
        if given.get("spark.master", "local").startswith("local"):
            options |= _ONE_MACHINE
        options = {name: value for name, value in options.items() if not given.contains(name)}
        extensions = [name for name in given.get("spark.sql.extensions", "").split(",") if name]
        options["spark.sql.extensions"] = ",".join(dict.fromkeys([*extensions, _EXTENSION]))
        folder = Location(warehouse or given.get("spark.sql.warehouse.dir", "lakehouse")).resolved().text
        if given.get("spark.sql.catalogImplementation", "in-memory") == "in-memory":
            options |= {WAREHOUSE: folder, "spark.sql.warehouse.dir": folder}
        if "spark.sql.session.timeZone" in options:
            _use_utc(jvm)
        if not _delta_is_loadable(jvm):
            raise missing_delta(__version__)
        builder = SparkSession.builder.appName("lakelogic-spark")
        return builder.config(map={**options, **(settings or {})}).getOrCreate()


def launch(
    *, verbose: bool = False, packages: Sequence[str] = (), settings: Mapping[str, str] | None = None
) -> Any:
    """The process's JVM. Only the call that launches it can give it `packages`."""
    # Starting a JVM is the one thing that Spark Connect cannot do for us.
    from pyspark import SparkConf, SparkContext, __version__

    if SparkContext._jvm:
        return SparkContext._jvm
    conf = SparkConf(loadDefaults=False).setAll(list((settings or {}).items()))
    if not _is_submitted():
        _require_java()
        wanted = [*([] if _jars("delta-spark") else [delta_package(__version__)]), *packages]
        if wanted:
            conf.setIfMissing("spark.jars.packages", ",".join(dict.fromkeys(wanted)))
        conf.setIfMissing("spark.driver.memory", os.environ.get("SPARK_DRIVER_MEMORY", "2g"))
    with _jvm_output(hidden=not verbose and not _is_submitted()):
        SparkContext._ensure_initialized(conf=conf)
    return SparkContext._jvm


def is_configured() -> bool:
    """Whether the user has a say in how Spark starts, through spark-submit, a file or the environment."""
    names = ("SPARK_REMOTE", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "PYSPARK_SUBMIT_ARGS", "MASTER")
    files = (file for home in _homes() for file in home.glob("conf/*") if file.suffix != ".template")
    java = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")
    is_tuned = any("-XX" in os.environ.get(name, "") for name in java)
    return _is_submitted() or any(map(os.environ.get, names)) or any(files) or is_tuned


def _is_submitted() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _use_utc(jvm: Any) -> None:
    """JDBC drivers read a timestamp that has no zone in the JVM's zone, not in the session's."""
    jvm.java.util.TimeZone.setDefault(jvm.java.util.TimeZone.getTimeZone("UTC"))


def _delta_is_loadable(jvm: Any) -> bool:
    loader = jvm.Thread.currentThread().getContextClassLoader()
    return loader.getResource(_EXTENSION.replace(".", "/") + ".class") is not None


def _jars(prefix: str) -> list[str]:
    """Spark's own jars. Unlike PySpark's search for them, this does not exit on a client that has none."""
    return [jar.name for home in _homes() for jar in home.glob(f"jars/{prefix}*.jar")]


def _homes() -> list[Path]:
    package = Path(pyspark.__file__).parent
    return [Path(home)] if (home := os.environ.get("SPARK_HOME")) else [package, package.parents[1]]


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        on_linux = "sudo apt-get install -y default-jre-headless"
        install = "brew install openjdk@17" if sys.platform == "darwin" else on_linux
        where = f"JAVA_HOME ({home}) holds no bin/java" if home else "none was found"
        raise RunError(f"Spark needs Java 17 or 21, and {where}", hint=f"Install it: {install}")


@contextmanager
def _jvm_output(*, hidden: bool) -> Iterator[None]:
    """Give a JVM launched in this block a scratch file as its output, and quote it if the launch fails."""
    if not hidden:
        yield
        return
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with tempfile.TemporaryFile() as log:
        try:
            for descriptor in saved:
                os.dup2(log.fileno(), descriptor)
            yield
        except RuntimeError as error:
            log.seek(0)
            lines = log.read().decode(errors="replace").splitlines()
            cause = next((line for line in lines if "Exception" in line or "Error" in line), str(error))
            hint = "It needs Java 17 or 21, and Maven Central on the first run. Try --verbose."
            raise RunError(f"Spark did not start: {cause.strip()}", hint=hint) from error
        finally:
            for descriptor, original in saved.items():
                os.dup2(original, descriptor)
                os.close(original)


@contextmanager
def side_session(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[SparkSession | None]:
    """A session whose `settings` no query of the caller's sees; None where the platform allows none."""
    other: Any = None
    allowed = False
    with suppress(PySparkException, AttributeError):
        other = spark.cloneSession() if is_connect(spark) else spark.newSession()  # type: ignore[attr-defined]
        for name, value in settings.items():
            other.conf.set(name, value)
        allowed = True
    try:
        yield other if allowed else None
    finally:
        if other and is_connect(spark):
            other.client.release_session()


def is_utc(spark: SparkSession) -> bool:
    return setting(spark, "spark.sql.session.timeZone") in ("UTC", "Etc/UTC", "GMT", "Z", "+00:00")
