"""YAML data contracts and proven migrations for PySpark and Delta Lake.

The names in `__all__`, and `cli.main`, are the public API. Importing this package needs no Spark.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lakelogic_spark.errors import DataError, LakelogicError, RunError, SpecError
from lakelogic_spark.spec import storage as _storage
from lakelogic_spark.version import VERSION as __version__

if TYPE_CHECKING:
    from lakelogic_spark.engine.definitions import load_contract
    from lakelogic_spark.reconcile.compare import compare
    from lakelogic_spark.spec.formats.migration import load_migration
    from lakelogic_spark.workflows.erase.workflow import erase
    from lakelogic_spark.workflows.migrate.workflow import run_migration, sync_migration, validate_migration
    from lakelogic_spark.workflows.run.apply import apply_contract
    from lakelogic_spark.workflows.run.contract import run_contract
    from lakelogic_spark.workflows.run.project import run_project
    from lakelogic_spark.workflows.run.stream import stream_contract

__all__ = [
    "DataError",
    "LakelogicError",
    "RunError",
    "SpecError",
    "__version__",
    "apply_contract",
    "compare",
    "erase",
    "load_contract",
    "load_migration",
    "run_contract",
    "run_migration",
    "run_project",
    "stream_contract",
    "sync_migration",
    "validate_migration",
]

_HOMES = {
    "load_contract": "engine.definitions",
    "apply_contract": "workflows.run.apply",
    "run_contract": "workflows.run.contract",
    "run_project": "workflows.run.project",
    "stream_contract": "workflows.run.stream",
    "load_migration": "spec.formats.migration",
    "run_migration": "workflows.migrate.workflow",
    "sync_migration": "workflows.migrate.workflow",
    "validate_migration": "workflows.migrate.workflow",
    "compare": "reconcile.compare",
    "erase": "workflows.erase.workflow",
}


def _files_through_spark(uri: str) -> _storage.RemoteFiles:
    try:
        from lakelogic_spark.spark.remote_files import files_at
    except ModuleNotFoundError as error:
        hint = 'Use a local file, or install this package with its extra: pip install ".[spark]"'
        raise RunError(
            f"{uri} is reached through Spark, and {error.name} is not installed", hint=hint
        ) from error
    return files_at(uri)


_storage.backends.append(_files_through_spark)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
