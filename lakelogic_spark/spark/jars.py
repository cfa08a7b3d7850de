"""Where Ivy last put Delta's jars. Asking it again, and copying them, takes a tenth of a short process."""

import json
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyspark

from lakelogic_spark.spark.session import delta_package


def known_jars() -> dict[str, str]:
    """The settings under which Spark uses them where they lie; none unless all are still there."""
    with suppress(OSError, RuntimeError, ValueError):
        paths = [urlsplit(uri).path for uri in json.loads(_list_file().read_text())]
        if paths and all(os.path.isfile(unquote(path)) for path in paths):
            return {"spark.jars": ",".join(f"local:{path}" for path in paths), "spark.jars.packages": ""}
    return {}


def remember_jars(uris: str) -> None:
    """`uris` are a session's `spark.jars`. A user with no home to write to only starts more slowly."""
    with suppress(OSError, RuntimeError):
        _list_file().parent.mkdir(parents=True, exist_ok=True)
        _list_file().write_text(json.dumps(uris.split(",")))


def _list_file() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "lakelogic-spark", delta_package(pyspark.__version__).replace(":", "_"))
