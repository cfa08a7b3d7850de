"""Lay out a check group's conversions as projections.

Spark generates code for every column of every projection, and in a wide table that costs more than the casts.
So there, many columns of text that are read alike travel as one array, through one lambda.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from lakelogic_spark.compiler.casts.convert import ANY_TEXT, Cast
from lakelogic_spark.compiler.checks.groups import Conversion
from lakelogic_spark.compiler.relation import Relation
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.codegen import in_own_method, let
from lakelogic_spark.sql.quoting import identifier

MANY_ALIKE = 16
_VALUE = "`its value`"


@dataclass
class Converting:
    """SQL over the subquery `table`: by conversion, its value, and its fault as `FailureBits` takes it.

    `was` gives each column's earlier value, in terms of the hidden columns `carried`.
    `packed` gives the new value of some, in terms of `arrays`, which are among those.
    """

    table: str
    values: dict[int, str] = field(default_factory=dict)
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)
    was: dict[str, str] = field(default_factory=dict)
    carried: dict[str, str] = field(default_factory=dict)
    packed: dict[str, str] = field(default_factory=dict)
    arrays: list[str] = field(default_factory=list)


def lay_out(conversions: Sequence[Conversion], rows: Relation, group: int, *, narrow: bool) -> Converting:
    layout, alike = Converting(rows.sql), dict[Cast, list[int]]()
    for position, conversion in enumerate(conversions):
        if not narrow and conversion.cast.of_any_text and conversion.column in rows.columns:
            alike.setdefault(conversion.cast.of_any_text, []).append(position)
    texts, values, faults = [], [], []
    for number, (cast, positions) in enumerate(alike.items()):
        if len(positions) < MANY_ALIKE:
            continue
        old, new, fault = (f"{hidden.PREFIX}{role}_{group}_{number}" for role in ("texts", "casts", "faults"))
        names = [conversions[position].column for position in positions]
        texts.append(f"array({', '.join(map(identifier, names))}) AS {old}")
        values.append(f"transform({old}, {ANY_TEXT} -> {cast.value}) AS {new}")
        each = f"zip_with({old}, {new}, ({ANY_TEXT}, {_VALUE}) -> {cast.fault(_VALUE)})"
        if_any = let(each, "IF(array_max({0}) > 0, {0}, NULL)".format)
        faults.append(f"IF(exists({new}, {_VALUE} -> {_VALUE} IS NULL), {if_any}, NULL) AS {fault}")
        layout.carried |= {old: identifier(old), new: identifier(new)}
        layout.arrays.append(new)
        for index, (position, name) in enumerate(zip(positions, names, strict=True)):
            layout.values[position] = layout.packed[name] = f"get({new}, {index})"
            layout.faults[position] = f"coalesce(get({fault}, {index}), 0)", f"{fault} IS NULL"
            layout.was[name] = f"get({old}, {index})"
    for position, conversion in enumerate(conversions):
        if position in layout.values:
            continue
        cast, old, new = conversion.cast, f"{hidden.PREFIX}was_{position}", f"{hidden.PREFIX}new_{position}"
        # A lambda would end the fused loop, at two copies of every row.
        values.append(f"{in_own_method(cast.inline) if cast.inline and narrow else cast.value} AS {new}")
        layout.values[position], layout.faults[position] = new, (cast.fault(new), "")
        if conversion.column in rows.columns:
            layout.was[conversion.column], layout.carried[old] = (
                identifier(old),
                identifier(conversion.column),
            )
    for items in filter(None, (texts, values, faults)):
        layout.table = "(SELECT *,\n  " + ",\n  ".join(items) + f"\nFROM {layout.table})"
    return layout
