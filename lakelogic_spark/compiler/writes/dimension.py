"""The columns of an scd2 table: which we generate, how they tell the time, and the unknown member."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.compiler.constants import Constant
from lakelogic_spark.compiler.writes.comparing import content, grouped, stamps
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import Scd2
from lakelogic_spark.sql.quoting import all_of, identifier, literal
from lakelogic_spark.sql.types import BIGINT, BOOLEAN, STRING, TIMESTAMP, Columns, DataType, find


def scd2_columns(contract: Contract, batch: Columns) -> Columns:
    """The batch's columns and the generated ones, which have the model's types where it lists them."""
    scd2 = contract.target.scd2
    assert scd2 is not None
    usual = {
        scd2.surrogate: STRING, scd2.start: TIMESTAMP, scd2.end: TIMESTAMP, scd2.current: BOOLEAN,
        scd2.version: BIGINT, scd2.reason: STRING,
    }  # fmt: skip
    generated = {
        name: field.type if (field := contract.field(name)) else kind for name, kind in usual.items() if name
    }
    for name, kind in generated.items():
        is_period = name in (scd2.start, scd2.end)
        if not (
            kind == STRING
            or kind == usual[name]
            or (is_period and kind.is_temporal)
            or (name == scd2.version and kind.is_integer)
        ):
            field = contract.field(name)
            message = f"scd2 cannot write '{name}' as {kind}"
            raise SpecError(message, field.where if field else None, f"Declare it as {usual[name]}.")
    return batch | {name: kind for name, kind in generated.items() if not find(name, batch)}


@dataclass(frozen=True)
class Dimension:
    """An scd2 table with these `columns`. Where a method takes a `table`, that ends in a dot."""

    contract: Contract
    columns: Columns
    utc: bool = True

    @property
    def scd2(self) -> Scd2:
        assert self.contract.target.scd2
        return self.contract.target.scd2

    @cached_property
    def stamps(self) -> list[str]:
        return stamps(self.contract, self.columns)

    @cached_property
    def values(self) -> list[str]:
        """The columns that a version takes from its newest record, apart from `stamps`."""
        fixed = [*self.contract.target.key, self.scd2.timestamp or "", *self.scd2.generated, *self.stamps]
        return [name for name in self.columns if not find(name, fixed)]

    @property
    def starts_at_timestamp(self) -> bool:
        """Whether one column is both the record's time and the period's start."""
        return (self.scd2.timestamp or "").lower() == self.scd2.start.lower()

    def name(self, name: str) -> str:
        return find(name, self.columns) or name

    def type(self, name: str) -> DataType:
        return self.columns[self.name(name)]

    def content(self, table: str = "") -> str:
        return content((table + identifier(name), self.columns[name]) for name in self.values)

    def converted(self, name: str, kind: DataType, table: str = "") -> str:
        field = self.contract.field(name)
        values = field.values if field else self.contract.values
        return cast(table + identifier(name), self.type(name), kind, values, utc=self.utc).value

    def time(self, table: str = "") -> str:
        """The time that a row states."""
        return self.converted(self.scd2.timestamp or self.scd2.start, TIMESTAMP, table)

    def as_start(self, value: str) -> str:
        return f"CAST({value} AS {self.type(self.scd2.start).sql})"

    def window(self, *within: str, order: Iterable[str] = ()) -> str:
        """A window over one key's rows, or over those that also agree on `within`."""
        parts, ordering = [*grouped(self.contract.target.key, self.columns), *within], ", ".join(order)
        return f"PARTITION BY {', '.join(parts)}" + (f" ORDER BY {ordering}" if ordering else "")

    def is_unknown_member(self, table: str = "") -> str:
        scd2 = self.scd2
        if scd2.unknown_member is None:
            return "FALSE"
        values = dict(zip(self.columns, self.unknown_member(), strict=True))
        names = (
            [scd2.version or scd2.surrogate] if scd2.version or scd2.surrogate else self.contract.target.key
        )
        return all_of(f"{table}{identifier(str(name))} <=> {values[self.name(str(name))]}" for name in names)

    def unknown_member(self) -> list[str]:
        scd2, settings = self.scd2, self.scd2.unknown_member
        assert settings is not None
        fixed = {
            scd2.surrogate: settings.get("surrogate_key_value", "-1"), scd2.start: scd2.first_start,
            scd2.end: scd2.last_end, scd2.current: True, scd2.version: 0,
        }  # fmt: skip
        given = {self.name(name): literal(value) for name, value in fixed.items() if name}
        for name in settings.section("default_values"):
            defaults = settings["default_values"]
            if not find(name, self.columns):
                message = f"the output has no column '{name}'"
                raise SpecError(message, defaults.key_at(name), suggest(name, self.columns))
            given[self.name(name)] = Constant.at(defaults, name).compared_with(name, self.type(name))

        def usual(kind: DataType) -> str:
            if kind.is_temporal:
                return literal(scd2.first_start)
            others = {"string": "'Unknown'", "boolean": "FALSE"}
            return "-1" if kind.is_numeric else others.get(kind.kind, "NULL")

        return [
            f"try_cast({given.get(name) or usual(kind)} AS {kind.sql})" for name, kind in self.columns.items()
        ]
