"""Compare two rows of a keyed target: the same key, which is newer, and whether anything changed."""

from collections.abc import Iterable, Sequence

from lakelogic_spark.compiler.casts.ordering import order_of
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.target import LINEAGE_FACTS, TargetSpec
from lakelogic_spark.sql.quoting import all_of, identifier
from lakelogic_spark.sql.text import sortable
from lakelogic_spark.sql.types import Columns, DataType, find


def grouped(names: Iterable[str], columns: Columns, table: str = "") -> list[str]:
    """These columns, in a form that Spark can group and join by. `table` ends in a dot."""
    return [sortable(table + identifier(name), columns[find(name, columns) or name]) for name in names]


def same_key(spec: TargetSpec, columns: Columns, other: str = "stored", one: str = "batch") -> str:
    theirs, ours = (grouped(spec.key, columns, f"{table}.") for table in (other, one))
    return all_of(f"{left} = {right}" for left, right in zip(theirs, ours, strict=True))


def sequence(contract: Contract, table: str, columns: Columns, names: Sequence[str]) -> str:
    """A row's values of `names` as a struct, in which NULL compares lowest."""
    values = (
        order_of(
            f"{table}.{identifier(name)}" if table else identifier(name),
            columns[find(name, columns) or name],
            contract.field(name),
            contract.values,
        ).key
        for name in names
    )
    return f"struct({', '.join(f'{value} AS c{n}' for n, value in enumerate(values))})"


def stamps(contract: Contract, columns: Iterable[str]) -> list[str]:
    """The lineage columns, ours and an earlier layer's. One that the contract goes by is data instead."""
    spec, lineage = contract.target, contract.lineage
    names = [*lineage.columns.values(), *lineage.preserved.values()]
    names += [f"{prefix}_lakelogic_{fact}" for prefix in ("", "_upstream") for fact in LINEAGE_FACTS]
    used = [*spec.key, *spec.sequence_by, *(spec.reconcile.scope if spec.reconcile else ())]
    used += [*spec.scd2.track, spec.scd2.timestamp or ""] if spec.scd2 else []
    return [name for name in columns if find(name, names) and not find(name, used)]


def first_written(contract: Contract) -> list[str]:
    """The lineage columns that an update leaves alone."""
    return [name for fact, name in contract.lineage.columns.items() if fact in ("created_at", "created_by")]


def content(values: Iterable[tuple[str, DataType]]) -> str:
    """A struct that is `<=>` to another only if writing the one over the other would change nothing."""
    forms = ["TRUE", *(_exact(value, kind) for value, kind in values)]
    return f"struct({', '.join(f'{form} AS c{n}' for n, form in enumerate(forms))})"


def _exact(value: str, kind: DataType, depth: int = 0) -> str:
    """A map's order does not count. A zero's sign does, and so does case under any collation."""
    item = f"`item {depth}`"
    if kind.kind == "array":
        return f"transform({value}, {item} -> {_exact(item, kind.children[0][1], depth + 1)})"
    if kind.kind == "map":
        key, held = (
            _exact(f"{item}.{part}", child[1], depth + 1)
            for part, child in zip(("key", "value"), kind.children, strict=True)
        )
        return f"sort_array(transform(map_entries({value}), {item} -> struct({key} AS k, {held} AS v)))"
    if kind.kind == "struct":
        parts = (
            f"{_exact(f'{value}.{identifier(name)}', child, depth)} AS c{n}"
            for n, (name, child) in enumerate(kind.children)
        )
        return f"IF({value} IS NULL, NULL, struct({', '.join(parts)}))"
    if kind.kind in ("float", "double"):
        return f"struct({value} AS number, IF({value} = 0, CAST({value} AS STRING), NULL) AS zero)"
    return f"CAST({value} AS BINARY)" if kind.kind == "string" else sortable(value, kind)
