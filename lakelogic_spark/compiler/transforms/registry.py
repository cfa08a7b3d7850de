"""The table of transforms: for each name that contracts use, its phase, its effect and its compiler."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.spec.settings import Settings


@dataclass(frozen=True)
class Effect:
    """What a step does, known from its settings alone. Column names are in lower case."""

    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    renames: Mapping[str, str] = field(default_factory=dict)
    drops: frozenset[str] = frozenset()
    keeps_only: frozenset[str] | None = None
    opaque: bool = False
    """It may change or remove any column."""
    mixes_values: bool = True
    """What it writes may hold the value of any column that it reads."""
    additive: bool = False
    """It computes one column, and leaves every row as it is otherwise."""
    uses_unlisted: bool = False
    """It may be meant to use up columns that the model does not list."""
    adds_rows: bool = False
    removes_rows: bool = False
    needs_batch: bool = False
    """A row's result depends on the other rows of its batch."""
    is_code: bool = False
    """It is the user's Python, so it may read any column, and `reads` and `writes` tell nothing."""
    unique_key: tuple[str, ...] = ()
    """No two of its output rows share these columns, which are spelt as in the step."""
    keeps_null_keys: bool = False
    query: str | None = None
    """The user's SQL query; `expressions` are the user's SQL expressions."""
    expressions: tuple[str, ...] = ()

    def keeps(self, column: str) -> bool:
        return column not in self.drops and (self.keeps_only is None or column in self.keeps_only)


Compiler = Callable[[Settings, Scope], None]


@dataclass(frozen=True)
class Transform:
    """One kind of step. `phase` is its default, and `compile` extends `scope.flow` by the step's views."""

    phase: str
    effect: Callable[[Settings], Effect]
    compile: Compiler


TRANSFORMS: dict[str, Transform] = {}


def transform(name: str, phase: str, effect: Callable[[Settings], Effect]) -> Callable[[Compiler], Compiler]:
    """Register the decorated function as the compiler of the transform `name`."""

    def register(function: Compiler) -> Compiler:
        TRANSFORMS[name] = Transform(phase, effect, function)
        return function

    return register


def named_by(spec: Settings, *keys: str) -> frozenset[str]:
    """The column names under these keys, in lower case. Each key holds one name or several."""
    values = (spec.get(key) or () for key in keys)
    return frozenset(
        name.lower() for value in values for name in ([value] if isinstance(value, str) else value)
    )


def computes(output: str, *inputs: str, **more: Any) -> Callable[[Settings], Effect]:
    """The effect of a step that fills the column under the key `output`, or else `field`, from `inputs`."""
    return lambda spec: Effect(
        named_by(spec, *inputs), named_by(spec, output if output in spec else "field"), **more
    )
