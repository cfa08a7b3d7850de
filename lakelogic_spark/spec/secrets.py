"""Databricks secrets, which YAML names as `{{secrets/SCOPE/KEY}}`."""

import time
from functools import lru_cache

from lakelogic_spark.errors import FilePosition, RunError, SpecError, keep_secret, scrub


def read_secret(scope: str, key: str, where: FilePosition | None) -> str:
    """The secret's value, which is kept out of our output from now on."""
    name = f"the secret '{key}' of scope '{scope}'"
    try:
        return keep_secret(_fetch(scope, key, int(time.monotonic() // 60)))
    except ImportError as error:
        hint = "Run on Databricks, or pip install databricks-sdk; or write ${ENV_VAR} instead."
        raise SpecError(f"{name} cannot be read without Databricks' SDK", where, hint) from error
    except Exception as error:  # The SDK, a runtime's dbutils and its JVM each have errors of their own.
        said = scrub(str(error).strip().partition("\n")[0], foreign=True)[:300]
        hint = "Check its name, the login to the workspace, and the right to READ the scope."
        raise RunError(f"could not read {name}: {said}", where, hint) from error


@lru_cache(maxsize=64)
def _fetch(scope: str, key: str, minute: int) -> str:
    """Asked once a `minute`: a run uses a reference many times, and a notebook outlives a password."""
    from databricks.sdk import WorkspaceClient

    return str(WorkspaceClient().dbutils.secrets.get(scope, key))
