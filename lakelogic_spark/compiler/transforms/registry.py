"""The table of transforms, by the name that contracts use."""

from __future__ import annotations

from collections.abc import Callable

from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.spec.formats.yaml import Map

Transform = Callable[[Map, Scope], None]
TRANSFORMS: dict[str, Transform] = {}


def transform(name: str) -> Callable[[Transform], Transform]:
    def register(function: Transform) -> Transform:
        TRANSFORMS[name] = function
        return function

    return register
