"""A plan's temp views in a Spark session, and which of them an error belongs to."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import TracebackType

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lakelogic_spark.compiler.relation import Fragment, PythonCall, Relation, View
from lakelogic_spark.errors import CommitConflict, DataError, LakelogicError, RunError, SpecError, suggest
from lakelogic_spark.spark.errors import SPARK_ERRORS, condition, safe_form, summary
from lakelogic_spark.spark.session import is_connect
from lakelogic_spark.spark.tables import columns_of, compute
from lakelogic_spark.spark.user_code import UserFunction
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.types import STRING, Columns

_OUR_OWN_SQL = re.compile("_(typed|judged|packed|good|bad|lines|nulls|conflicts|quarantine|target)$|_probe_")
_BAD_PATTERN = re.compile(r"INVALID_PARAMETER_VALUE\.(PATTERN|REGEX)|INVALID_DATETIME_PATTERN")


class Views:
    """The catalog that a flow defines its views in. Leaving the `with` block drops them all.

    With `hide_values_in_errors`, errors do not quote Spark, whose messages hold values from the data.
    """

    online = True

    def __init__(self, spark: SparkSession, *, hide_values_in_errors: bool = False) -> None:
        self.spark, self.hide_values_in_errors = spark, hide_values_in_errors
        self.prefix = f"lakelogic_{uuid.uuid4().hex[:8]}_"
        self._views: dict[str, View] = {}
        self._frames: dict[str, DataFrame] = {}
        self._stale: set[str] = set()
        self._staged: set[str] = set()
        self.keep: Callable[[DataFrame], DataFrame] | None = None
        """Stores rows for the run. Without it, a Python step's rows are evaluated at each use."""

    def __enter__(self) -> Views:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            for name in reversed(self._frames):
                self.spark.catalog.dropTempView(name)
        except SPARK_ERRORS:
            if error is None:  # Otherwise the session may be gone, and the first error says why.
                raise

    def add_input(self, role: str, frame: DataFrame, staging_reason: str = "") -> Relation:
        """Give a DataFrame a view. `staging_reason` is as in `Relation`."""
        if hidden.FILE not in frame.columns:
            # Besides, dropping a view of the caller's very DataFrame would take it out of their cache.
            frame = frame.withColumn(hidden.FILE, F.lit(None).cast("string"))
        if repeated := _repeated(frame.columns):
            message = f"the {role} has two columns named '{repeated}'"
            raise SpecError(message, hint="Rename one; case does not tell them apart.")
        name = f"{self.prefix}{re.sub('[^a-z0-9]+', '_', role.lower())}_{len(self._frames)}"
        self._register(name, frame)
        columns = columns_of(frame)
        data = {column: kind for column, kind in columns.items() if not hidden.is_hidden(column)}
        return Relation(name, data, tuple(filter(hidden.is_hidden, columns)), staging_reason)

    def define(self, view: View) -> Columns:
        for name in self._stale.intersection(self._inputs(view)):
            self.frame(name)
        try:
            frame = self.spark.sql(view.sql)
            names = frame.columns
        except AnalysisException as error:
            raise self._refusal(view, error) from None
        except SPARK_ERRORS as error:
            raise RunError(f"Spark could not plan {view.label}: {summary(error)}", view.where) from error
        if repeated := _repeated(names):
            message = f"{view.label} gives two columns named '{repeated}'"
            raise SpecError(message, view.where, "List the columns, or use * EXCEPT (name).")
        self._views[view.name] = view
        self._register(view.name, frame)
        return columns_of(frame)

    def call(self, call: PythonCall) -> Relation | None:
        """A DataFrame keeps the plan that it was made from, so staging cannot wait until after this step."""
        if self.keep:
            self.stage(call.staged, self.keep)
        function = UserFunction(call, hides_values=self.hide_values_in_errors)
        links = {name: self._data(link) for name, link in call.links.items()}
        if (made := function.apply(self._data(call.rows), links)) is None:
            return None
        with function.explain_errors():
            columns = columns_of(made)
        if _repeated(made.columns) or not columns or any(map(hidden.is_hidden, columns)):
            message = f"{call.label} must return columns with distinct names, and returns {made.columns}"
            raise SpecError(
                message, function.where, f"Rename or drop them; none may start with {hidden.PREFIX}."
            )
        made = made.selectExpr(
            *(
                f"CAST({identifier(name)} AS {kind.replacing('void', STRING).sql}) AS {identifier(name)}"
                if kind.contains("void")
                else identifier(name)
                for name, kind in columns.items()
            )
        )
        with function.explain_errors():
            rows = self.add_input(call.label, self.keep(made) if self.keep else made)
        self._staged |= {rows.view} if self.keep else set()
        return rows

    def _data(self, rows: Relation) -> DataFrame:
        frame = self.frame(rows.view) if self.keep else self.detached(rows.view)
        return frame.selectExpr(*map(identifier, rows.columns))

    def unstaged(self, names: Iterable[str]) -> list[str]:
        """Those of these views that are still to be staged, in the order of the plan."""
        wanted = set(names) - self._staged
        return [name for name in self._frames if name in wanted]

    def stage(self, names: Iterable[str], keep: Callable[[DataFrame], DataFrame]) -> None:
        for name in self.unstaged(names):
            with self.explain_errors("stage the rows"):
                self.substitute(name, keep(self.frame(name)))
            self._staged.add(name)

    def frame(self, name: str) -> DataFrame:
        """A view's rows, read from staging wherever that has taken the place of an earlier view."""
        for view in self._views.values():
            if name not in self._stale:
                break
            if view.name in self._stale:
                self._register(view.name, self.spark.sql(view.sql))
                self._stale.remove(view.name)
        return self._frames[name]

    def substitute(self, name: str, frame: DataFrame) -> None:
        """Let `frame` stand for a view from now on."""
        self._register(name, frame)
        self._views.pop(name, None)
        changed = {name}
        for view in self._views.values():
            if changed & set(self._inputs(view)):
                changed.add(view.name)
        self._stale |= changed - {name}

    def detached(self, name: str) -> DataFrame:
        """A view's rows as a DataFrame that outlives the views."""
        if not is_connect(self.spark):
            return self.frame(name)
        # Spark Connect looks views up when a query runs, so the chain goes into one statement.
        needed = {name}
        for view in reversed(self._views.values()):
            if view.name in needed:
                needed |= set(self._inputs(view))
        inputs = {f"input_{n}": view for n, view in enumerate(sorted(needed - set(self._views)))}
        steps = [f"{identifier(view)} AS (SELECT * FROM {{{key}}})" for key, view in inputs.items()]
        for view in (view for view in self._views.values() if view.name in needed):
            steps.append(f"{identifier(view.name)} AS ({view.sql})".replace("{", "{{").replace("}", "}}"))
        frames = {key: self._frames[view] for key, view in inputs.items()}
        return self.spark.sql(f"WITH {', '.join(steps)} SELECT * FROM {identifier(name)}", None, **frames)

    @contextmanager
    def explain_errors(self, doing: str) -> Iterator[None]:
        """Explain a Spark error in this block. One that a row caused is traced to its step or rule."""
        try:
            yield
        except SPARK_ERRORS as error:
            raise self._failure(doing, error) from (None if self.hide_values_in_errors else error)

    def _register(self, name: str, frame: DataFrame) -> None:
        frame.createOrReplaceTempView(name)
        self._frames[name] = frame

    def _inputs(self, view: View) -> list[str]:
        return re.findall(rf"{self.prefix}\w+", view.sql)

    def _refusal(self, view: View, error: AnalysisException) -> SpecError:
        problems = []
        for part in view.parts:
            try:
                columns_of(self.spark.sql(part.sql))
            except AnalysisException as own:
                problems += _not_analysed(part, own).problems
        return SpecError(problems) if problems else _not_analysed(view, error)

    def _failure(self, doing: str, error: BaseException) -> LakelogicError:
        name, remedy = condition(error), safe_form(error)
        if name.startswith("DELTA_") and ("CONCURRENT" in name or "CHANGED" in name):
            message = f"could not {doing}: another run changed the table at the same time [{name}]"
            return CommitConflict(message, hint="Run again, with the same --run-id.")
        bad_pattern = _BAD_PATTERN.match(name)
        culprit = self._culprit(name) if remedy or bad_pattern else None
        said = (
            f"[{name or 'no detail'}] (Spark's message is withheld, as it may quote a masked value)"
            if self.hide_values_in_errors and (remedy or "MALFORMED" in name)
            else summary(error)
        )
        if culprit is None:
            return RunError(f"could not {doing}: {said}")
        if bad_pattern:
            message = f"{culprit.label} has a pattern that Spark refuses: {said}"
            return SpecError(message, culprit.where, "Correct it.")
        hint = (
            f"Use {remedy}, or keep such rows away with an earlier rule. "
            "Before the pre rules, a text file's columns are text."
        )
        hint = hint if name.startswith("CAST_") else hint.split(" Before")[0]
        return DataError(f"{culprit.label} raised on a row: {said}", culprit.where, hint)

    def _culprit(self, name: str) -> View | Fragment | None:
        """Run the views that hold user SQL, in order, to find the first that raises this error."""

        def raises(frame: DataFrame) -> bool:
            try:
                compute(frame)
            except SPARK_ERRORS as error:
                return condition(error) == name
            return False

        for view in list(self._views.values()):
            if not _OUR_OWN_SQL.search(view.name) and raises(self.frame(view.name)):
                return next((part for part in view.parts if raises(self.spark.sql(part.sql))), view)
        return None


def _repeated(names: list[str]) -> str | None:
    seen: set[str] = set()
    for name in names:
        if name.lower() in seen:
            return name
        seen.add(name.lower())
    return None


def _not_analysed(owner: View | Fragment, error: AnalysisException) -> SpecError:
    said, hint = summary(error), "It must be valid Spark SQL."
    missing = re.search(r"name (\S+?|`.*?`) cannot be resolved\.? ?(?:Did you mean.*?\[(.*?)\])?", said)
    if missing and condition(error).startswith("UNRESOLVED_COLUMN"):
        name = missing[1].replace("`", "")
        offered = [column.rpartition("`.`")[2].strip("`") for column in (missing[2] or "").split(", ")]
        known = [column for column in offered if column and not hidden.is_hidden(column)]
        said, hint = f"there is no column '{name}' at this point", suggest(name.rpartition(".")[2], known)
    elif condition(error).startswith("TABLE_OR_VIEW_NOT_FOUND"):
        said, hint = (
            said.split(". ")[0],
            "The data is called 'source'; other tables are links or catalog tables.",
        )
    elif condition(error).startswith("DATATYPE_MISMATCH"):
        hint = "Check the types: a rule or a filter must be TRUE or FALSE."
    return SpecError(f"{owner.label}: {said}", owner.where, hint)
