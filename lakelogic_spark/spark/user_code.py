"""Import and call the function of a Python step, and place its exceptions in the user's file."""

import inspect
import os
import re
import sys
import traceback
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.relation import PythonCall
from lakelogic_spark.errors import DataError, FilePosition, Problem, SpecError, scrub, suggest
from lakelogic_spark.spark.errors import SPARK_ERRORS, summary
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.variables import expand_environment

MAX_BYTES = 5_000_000


class UserFunction:
    """A step's function. With `hides_values`, an error does not repeat the exception's text."""

    def __init__(self, call: PythonCall, *, hides_values: bool) -> None:
        self.call, self.hides_values = call, hides_values
        self.where, self.name = call.settings.at("path"), call.settings.get("entrypoint", "run")
        path = expand_environment(call.settings["path"], self.where)
        self.file = storage.beside(call.contract.where.file, path)

    def apply(self, rows: DataFrame, links: Mapping[str, DataFrame]) -> DataFrame | None:
        """What it returns, as a DataFrame or None."""
        with _importable(self.file):
            function = self._load()
        with _importable(self.file):
            arguments = self._arguments(
                function, {"contract": self.call.contract, "engine": "spark", "links": links}
            )
            with self.explain_errors():
                result = function(rows, **arguments)
        result = result[0] if isinstance(result, tuple) and result else result
        if result is not None and getattr(result, "isStreaming", None) is not False:
            kind = f"a {type(result).__module__.partition('.')[0]} {type(result).__name__}".replace(
                "builtins ", ""
            )
            kind = "a stream" if getattr(result, "isStreaming", None) is True else kind
            hint = "Return a Spark DataFrame (createDataFrame makes one), or None to keep the rows."
            raise SpecError(f"{self.call.label}: {self.name} returned {kind}", self.where, hint)
        return result

    @contextmanager
    def explain_errors(self) -> Iterator[None]:
        """Also for the first action on its result, which is when lazy code raises."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise DataError([self._problem(error)]) from (None if self.hides_values else error)

    def _load(self) -> Callable[..., Any]:
        try:
            code = storage.read(self.file, MAX_BYTES + 1)
        except OSError as error:
            message = f"{self.call.label}: cannot read {self.file}: {error.strerror}"
            raise SpecError(message, self.where, "The path starts at the contract's folder.") from None
        if len(code) > MAX_BYTES:
            raise SpecError(
                f"{self.file} has more than {MAX_BYTES:,} bytes", self.where, "Name a Python file."
            )
        module = types.ModuleType(f"lakelogic_step_{uuid.uuid4().hex}")
        module.__file__ = self.file
        # Dataclasses look their module up. Once it is gone, its functions reach executors by value.
        sys.modules[module.__name__] = module
        try:
            with self.explain_errors():
                exec(compile(code, self.file, "exec", dont_inherit=True), vars(module))
        finally:
            del sys.modules[module.__name__]
        if not callable(function := getattr(module, self.name, None)):
            own = [
                n for n, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
            ]
            where = self.call.settings.at("entrypoint")
            raise SpecError(f"{self.file} has no function '{self.name}'", where, suggest(self.name, own))
        return function

    def _arguments(self, function: Callable[..., Any], offered: Mapping[str, Any]) -> dict[str, Any]:
        signature = inspect.signature(function)
        takes_all = any(item.kind is item.VAR_KEYWORD for item in signature.parameters.values())
        declared = list(signature.parameters)
        arguments = {
            name: value
            for name, value in offered.items()
            if name in declared[1:] or (takes_all and name not in declared)
        }
        arguments |= _plain(self.call.settings.section("args"))
        try:
            signature.bind(None, **arguments)
        except TypeError as error:
            takes = ", ".join(declared) or "nothing"
            hint = f"It is called with the rows, and by keyword with 'args'. It takes: {takes}."
            message = f"{self.call.label}: cannot call {self.name}: {error}"
            raise SpecError(message, self.call.settings.key_at("args"), hint) from None
        return arguments

    def _problem(self, error: BaseException) -> Problem:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self.file
        ]
        lines += [error.lineno] if isinstance(error, SyntaxError) and error.filename == self.file else []
        kind, said = type(error).__name__, str(error).strip().partition("\n")[0]
        if isinstance(error, SPARK_ERRORS):
            said = summary(error)
            # A worker's traceback arrives as text, and Spark 4 notes the line that built a column.
            places = re.findall(rf'{re.escape(self.file)}(?:", line |:)(\d+)', str(error))
            lines += map(int, places)
            if raised := re.findall(r"(?m)^(?:[\w.]+\.)?(\w+): ?(.*)", str(error).partition('File "')[2]):
                kind, said = raised[0]
        where = FilePosition(self.file, lines[-1] or 1) if lines else self.where
        headline = f"{self.call.label} raised {kind}" + ("" if lines else f" in {self.file}")
        said = "its message is withheld, as it may quote a masked value" if self.hides_values else said
        message = f"{headline}: {scrub(said, foreign=True)[:500]}" if said else headline
        return Problem(message, where, "Nothing was written.", shareable=headline)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value


@contextmanager
def _importable(file: str) -> Iterator[None]:
    """Let the file import its neighbours, and forget them afterwards.

    Then their functions reach executors by value, and another step's neighbours may have the same names.
    """
    folder, before = os.path.dirname(os.path.abspath(file)), set(sys.modules)
    if storage.is_remote(file) or folder in sys.path:
        yield
        return
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
        for name in set(sys.modules) - before:
            home, found = Path(folder, name.partition(".")[0]), getattr(sys.modules[name], "__file__", None)
            if found and (Path(found) == home.with_suffix(".py") or Path(found).is_relative_to(home)):
                del sys.modules[name]
