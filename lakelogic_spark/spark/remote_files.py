"""YAML files and reports at URIs, through the connectors and credentials that Spark has for the data."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.spark import session
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spark.files import any_files, escape_glob, list_uris
from lakelogic_spark.spec.storage import RemoteFiles

_ON_THE_CLIENT = "Use a path on the client; on Databricks, one under /Volumes or /Workspace."


def files_at(uri: str) -> RemoteFiles:
    """Use the active session. Without one, launch only the JVM, in which a session can start later."""
    spark: Any = session.existing() or (session.start() if os.environ.get("SPARK_REMOTE") else None)
    if spark and session.is_connect(spark):
        return _ConnectFiles(spark)
    if spark:
        return _HadoopFiles(spark._jvm, spark._jsparkSession.sessionState().newHadoopConf())
    jvm = session.launch(packages=session.connectors([uri]))
    settings = jvm.org.apache.spark.SparkConf()
    return _HadoopFiles(jvm, jvm.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(settings))


@contextmanager
def _as_os_errors(uri: str) -> Iterator[None]:
    """An absent or forbidden file raises as a local one does. Storage that fails is no fault of the YAML."""
    try:
        yield
    except SPARK_ERRORS as error:
        for sign, code in (
            ("FileNotFoundException", errno.ENOENT),
            ("NoSuchBucket", errno.ENOENT),
            ("AccessDeniedException", errno.EACCES),
            ("AccessControlException", errno.EACCES),
        ):
            if sign in str(error):
                raise OSError(code, os.strerror(code), uri) from error
        hint = "Check the URI, and Spark's connector and credentials for that storage."
        raise RunError(f"could not reach {uri}: {summary(error)}", hint=hint) from error


class _HadoopFiles(RemoteFiles):
    def __init__(self, jvm: Any, settings: Any) -> None:
        self.jvm, self.settings = jvm, settings

    @contextmanager
    def _open(self, uri: str) -> Iterator[tuple[Any, Any]]:
        with _as_os_errors(uri):
            path = self.jvm.org.apache.hadoop.fs.Path(uri + "/" * (uri.count("/") == 2 and "//" in uri))
            yield path.getFileSystem(self.settings), path

    def read(self, uri: str, limit: int) -> bytes:
        with self._open(uri) as (system, path):
            stream = system.open(path)
            try:
                size = min(limit, system.getFileStatus(path).getLen())
                return bytes(self.jvm.org.apache.commons.io.IOUtils.readFully(stream, size))
            finally:
                stream.close()

    def write(self, uri: str, data: bytes) -> None:
        with self._open(uri) as (system, path):
            stream = system.create(path, True)
            try:
                stream.write(bytearray(data))
            finally:
                stream.close()

    def remove(self, uri: str) -> None:
        with self._open(uri) as (system, path):
            system.delete(path, False)

    def is_file(self, uri: str) -> bool:
        with self._open(uri) as (system, path):
            return bool(system.isFile(path))

    def is_folder(self, uri: str) -> bool:
        with self._open(uri) as (system, path):
            return bool(system.isDirectory(path))

    def matches(self, pattern: str) -> bool:
        with self._open(pattern) as (system, path):
            return bool(system.globStatus(path))

    def entries(self, folder: str) -> dict[str, bool]:
        with self._open(folder) as (system, path):
            return {entry.getPath().getName(): entry.isDirectory() for entry in system.listStatus(path)}


class _ConnectFiles(RemoteFiles):
    """Spark Connect reads only the files that Spark lists, and writes no single file."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    def _below(self, uri: str) -> list[str] | None:
        """The paths of the files under a folder; for a file, the empty path. None if there is neither."""
        with _as_os_errors(uri):
            found = list_uris(any_files(self.spark), escape_glob(uri))
        own = uri.replace(":///", ":/").rstrip("/")
        return found and [file[len(own) + 1 :] for file in found[1]]

    def read(self, uri: str, limit: int) -> bytes:
        below = self._below(uri)
        if below == []:
            message = f"Spark Connect cannot read {uri}: it is no file, or its name starts with '_' or '.'"
            raise SpecError(message, hint=_ON_THE_CLIENT)
        if below != [""]:
            code = errno.EISDIR if below else errno.ENOENT
            raise OSError(code, os.strerror(code), uri)
        with _as_os_errors(uri):
            file = any_files(self.spark).load(escape_glob(uri))
            return bytes(b"".join(row[0] for row in file.selectExpr(f"left(content, {limit})").collect()))

    def write(self, uri: str, data: bytes) -> None:
        raise SpecError(f"Spark Connect cannot write the file {uri}", hint=_ON_THE_CLIENT)

    def remove(self, uri: str) -> None:
        self.write(uri, b"")

    def is_file(self, uri: str) -> bool:
        return self._below(uri) in ([], [""])

    def is_folder(self, uri: str) -> bool:
        return any(self._below(uri) or ())

    def matches(self, pattern: str) -> bool:
        with _as_os_errors(pattern):
            return list_uris(any_files(self.spark), pattern) is not None

    def entries(self, folder: str) -> dict[str, bool]:
        raise SpecError(f"Spark Connect cannot list every file of {folder}", hint=_ON_THE_CLIENT)
