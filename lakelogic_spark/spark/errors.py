"""Spark's exceptions, reduced to one sentence and sorted by whose fault they are."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from lakelogic_spark.errors import FilePosition, LakelogicError, RunError, scrub
from lakelogic_spark.spark.session import connectors

SPARK_ERRORS = (PySparkException, Py4JError)

_CONDITION = re.compile(r"\[([A-Z][A-Z0-9_]{4,}(?:\.[A-Z0-9_]+)*)\] (.*)")
_COLON = re.compile(r"URISyntaxException: [^:\n]*: \.?(.*?:.*?)(?:\.crc)?$", re.MULTILINE)
_UNREAD_FILE = re.compile(r"(?:error while reading file|not read footer for file:?) (\w+:/\S*?)\.?\s")
_WRAPPERS = ("TASK_WRITE_FAILED", "FAILED_READ_FILE.NO_HINT")
_SAFE_FORMS = {
    "DIVIDE_BY_ZERO": "try_divide(a, b)",
    "REMAINDER_BY_ZERO": "try_mod(a, b)",
    "CAST_": "try_cast(value AS type)",
    "NUMERIC_VALUE_OUT_OF_RANGE": "try_cast(value AS type)",
    "ARITHMETIC_OVERFLOW": "try_add, try_subtract, try_multiply or try_sum",
    "BINARY_ARITHMETIC_OVERFLOW": "try_add, try_subtract or try_multiply",
    "CANNOT_PARSE_TIMESTAMP": "try_to_timestamp(text, format)",
    "INCONSISTENT_BEHAVIOR_CROSS_VERSION.PARSE": "try_to_timestamp(text, format)",
    "DATETIME_FIELD_OUT_OF_BOUNDS": "try_make_timestamp",
    "INVALID_ARRAY_INDEX": "try_element_at(array, position)",
    "INVALID_FORMAT": "try_to_number(text, format)",
    "CONVERSION_INVALID_INPUT": "try_to_binary",
    "MALFORMED_RECORD_IN_PARSING": "try_parse_json(text)",
    "INVALID_VARIANT_CAST": "try_variant_get",
    "INVALID_URL": "try_parse_url",
    "USER_RAISED_EXCEPTION": "a row rule",
    "SCALAR_SUBQUERY_TOO_MANY_ROWS": "an aggregate in the subquery",
    "DUPLICATED_MAP_KEY": "distinct map keys",
}


def _innermost(error: BaseException) -> tuple[str, str]:
    text = str(error)
    if pattern := re.search("PatternSyntaxException: (.*)", text):
        return "INVALID_PARAMETER_VALUE.PATTERN", pattern[1]
    found = [(match[1], match[2]) for match in _CONDITION.finditer(text)]
    telling = [entry for entry in found if not entry[0].startswith(_WRAPPERS)]
    if telling:
        return telling[0]
    causes = re.findall(r"^(?:Caused by)?: (?:[\w$]+\.)+(\w+(?:Exception|Error)\b.*)", text, re.MULTILINE)
    if causes:
        return "", causes[-1]
    return (
        found[0] if found else ("", next((line for line in text.splitlines() if line.strip()), repr(error)))
    )


def condition(error: BaseException) -> str:
    """Spark's name for the error, such as `DIVIDE_BY_ZERO`; empty if it has none."""
    return _innermost(error)[0]


def summary(error: BaseException, *, bare: bool = False) -> str:
    """Spark's own sentence about the error, without plan, stack or advice to turn checks off.

    If a file could not be read, it comes with that file and a remedy, unless it is to be `bare`.
    """
    if not bare and (path := _COLON.search(str(error))):
        return f"Hadoop cannot open or match '{path[1]}', because of the colon in its name. Rename it"
    if not bare and (path := _UNREAD_FILE.search(str(error))):
        return (
            f"{scrub(unquote(path[1]))} cannot be read: {summary(error, bare=True)}. If it is damaged or "
            "was changed during the run, replace it and run again. A source of files can leave it out with "
            "pattern; a Delta table can be restored, or overwritten by a full load"
        )
    if not bare and "s3a.S3AFileSystem not found" in str(error):
        package = next(iter(connectors(["s3a://"])), "org.apache.hadoop:hadoop-aws:HADOOP_VERSION")
        return f"Spark was started without the connector for s3a://. Add to its --packages: {package}"
    if not bare and 'No FileSystem for scheme "s3"' in str(error):
        return "Spark has no connector for s3://. Write s3a:// instead"
    name, text = _innermost(error)
    text = re.split(r" ?(?:SQLSTATE:|; line \d+ pos|\(line \d+, pos|If necessary set)", text)[0].strip(" .;")
    text = scrub(text, foreign=True)[:600]
    return f"{text} [{name}]" if name else text


def safe_form(error: BaseException) -> str | None:
    """If a value in the data made SQL raise, what to write instead; else None."""
    name = condition(error)
    return next((form for prefix, form in _SAFE_FORMS.items() if name.startswith(prefix)), None)


@contextmanager
def wrap_spark_errors(
    doing: str, where: FilePosition | None = None, hint: str = "", kind: type[LakelogicError] = RunError
) -> Iterator[None]:
    """Turn a Spark error in this block into ours: "could not <doing>: <Spark's sentence>"."""
    try:
        yield
    except SPARK_ERRORS as error:
        raise kind(f"could not {doing}: {summary(error)}", where, hint) from error


@contextmanager
def quiet_query_logs() -> Iterator[None]:
    """PySpark 4 logs each failed query with its stack and values; we report those ourselves."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    try:
        from pyspark.logger import PySparkLogger
    except ImportError:  # Spark 3.5, and Databricks 14.3 and 15.4.
        loggers = []
    else:
        loggers = [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("SQL", "DataFrame")]
    for logger in loggers:
        logger.addFilter(drop)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(drop)
