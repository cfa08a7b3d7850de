"""What the compiler of one step or rule can see and use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lakelogic_spark.compiler.casts.convert import ANY_TEXT, Cast, NoCast, cast
from lakelogic_spark.compiler.casts.ordering import Order, order_of
from lakelogic_spark.compiler.flow import Flow
from lakelogic_spark.compiler.nested import nested_path, value_at
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.errors import FilePosition, SpecError, suggest
from lakelogic_spark.spec.contract import Contract, Field
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.scanning import embed, fault, mentions
from lakelogic_spark.sql.types import STRING, DataType, find, parse_type


@dataclass
class Scope:
    """The flow, the contract and the helpers that one step or rule is compiled with.

    `final_name` gives the name that a column has once the later steps have run.
    `defer` offers a check to the rules at the end of the phase, and says whether it was taken.
    `is_cast_later` says whether a column reaches the model's cast unchanged.
    `bound` are nested values that stand under a name, as a column does.
    """

    flow: Flow
    contract: Contract
    run: RunConstants
    label: str = ""
    final_name: Callable[[str], str] = str
    defer: Callable[[list[str], str], bool] = lambda columns, rule: False
    changes_row_count: bool = False
    is_cast_later: Callable[[str], bool] = lambda column: False
    bound: Mapping[str, tuple[str, DataType]] = field(default_factory=dict)

    @property
    def rows(self) -> Relation:
        return self.flow.rows

    def name(self, parent: Any, key: str | int) -> str:
        """The column that a setting names, as the data spells it."""
        return self.rows.resolve(parent[key], parent.at(key))

    def names(self, parent: Any, key: str) -> list[str]:
        items = parent.entries(key)
        return list(dict.fromkeys(self.name(items, position) for position in range(len(items))))

    def column(self, name: str, where: FilePosition | None) -> str:
        """A column's name as the data spells it, or a path into a nested one, for `operand`."""
        if name in self.bound:
            return name
        if not nested_path(name, self.rows.columns):
            return self.rows.resolve(name, where)
        try:
            self.operand(name)
        except NoCast as reason:
            hint = "Check the elements with a SQL rule: forall(array, x -> ...)."
            raise SpecError(f"a built-in rule cannot check '{name}': {reason}", where, hint) from None
        return name

    def operand(self, name: str) -> tuple[str, DataType]:
        if name in self.bound:
            return self.bound[name]
        if path := nested_path(name, self.rows.columns):
            return value_at(identifier(path.column), self.rows.columns[path.column], path.keys)
        return identifier(name), self.rows.type_of(name)

    def model_field(self, column: str) -> Field | None:
        """The field that this column is, or is renamed to."""
        return self.contract.field(self.final_name(column))

    def order(self, column: str) -> Order:
        return order_of(
            *self.operand(column), self.model_field(column), self.contract.values, utc=self.run.utc
        )

    def cast(
        self,
        column: str,
        target: DataType,
        where: FilePosition | None,
        value: tuple[str, DataType] | None = None,
    ) -> Cast:
        """Convert a column, or a `value` meant for it, as the contract says that its values are spelt."""
        declared = self.model_field(column)
        sql, source = value or self.operand(column)
        spelling, utc = declared.values if declared else self.contract.values, self.run.utc
        try:
            own = cast(sql, source, target, spelling, utc=utc)
        except NoCast as error:
            message = f"column '{column}': {error}"
            raise SpecError(message, where, "Change the type, or convert it in a derive step.") from None
        is_scalar = target.is_numeric or target.is_temporal or target.kind == "boolean"
        if not value and sql == identifier(column) and source == STRING and is_scalar:
            return replace(own, of_any_text=cast(ANY_TEXT, source, target, spelling, utc=utc))
        return own

    def type(self, parent: Any, key: str) -> DataType:
        try:
            return parse_type(parent[key])
        except ValueError as error:
            raise SpecError(error.args[0], parent.at(key), error.args[1]) from None

    def link(self, parent: Any, key: str = "reference") -> Relation:
        found = find(parent[key], self.flow.names)
        if found is None:
            hint = suggest(parent[key], self.flow.names) if self.flow.names else "Add it under 'links'."
            raise SpecError(f"there is no link '{parent[key]}'", parent.at(key), hint)
        return self.flow.names[found]

    def user_sql(self, parent: Any, key: str, *, query: bool = False) -> str:
        """SQL that the user wrote, in parentheses."""
        sql = checked_sql(parent[key], parent.at(key), query=query)
        named = mentions(sql)
        if (
            not query
            and "user" in named
            and "select" not in named
            and not (self.rows.open or find("user", self.rows.columns))
        ):
            hint = f"{suggest('user', self.rows.columns)} For the session's user, write current_user()."
            raise SpecError("there is no column 'user' at this point", parent.at(key), hint)
        return sql


def checked_sql(sql: str, where: FilePosition | None, *, query: bool) -> str:
    if reason := fault(sql, query=query):
        message = f"this SQL {reason}"
        raise SpecError(message, where, f"Write exactly one {'query' if query else 'expression'}.")
    return embed(sql)
