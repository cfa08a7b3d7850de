"""The step that calls a user's function. Only a catalog with Spark ever imports it."""

import os
from dataclasses import replace

from lakelogic_spark.compiler.relation import PythonCall
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import Effect, transform
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.variables import REFERENCE

_EFFECT = Effect(
    opaque=True, uses_unlisted=True, adds_rows=True, removes_rows=True, needs_batch=True, is_code=True
)


@transform("python", "pre", lambda spec: _EFFECT)
def python(spec: Settings, scope: Scope) -> None:
    flow, path = scope.flow, spec["path"]
    rows = flow.require_staging(flow.count_and_split())
    call = PythonCall(scope.label, spec, scope.contract, rows, flow.names, tuple(flow.plan.staged))
    if made := flow.catalog.call(call):
        flow.rows = replace(made, staging_reason=f"{scope.label} is Python")
        flow.rows = flow.require_staging(flow.rows)
    elif flow.catalog.online:
        flow.rows = rows
    else:
        file = storage.beside(scope.contract.where.file, path)
        if not (REFERENCE.search(path) or storage.is_remote(file) or os.path.isfile(file)):
            flow.warn(
                f"there is no file {file}", spec.at("path"), "A run needs it, unless it is deployed later."
            )
        flow.rows = flow.view(
            f"-- A Python function takes these rows, and returns others.\n{rows.data_query}"
        )
    flow.count_after("python")
