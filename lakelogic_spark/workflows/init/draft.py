"""A first contract, as YAML text, from the profile of some data."""

import re
from collections.abc import Iterator, Sequence

import yaml

from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.sql.types import STRING
from lakelogic_spark.workflows.init.inference import ColumnProfile

MAX_CODES = 12
_ROWS_PER_CODE = 5


def is_code(column: ColumnProfile) -> bool:
    """Whether a column repeats a few values, often enough to take them for all that it may hold."""
    few = 0 < column.distinct <= MAX_CODES and column.filled >= _ROWS_PER_CODE * column.distinct
    return few and column.type == STRING


def draft(location: str, rows: int, columns: Sequence[ColumnProfile]) -> str:
    """Whatever could reject a row is a comment, which holds once its `# ` is removed."""
    lines = [
        f"# A first contract, from {rows:,} rows. It accepts them all; the comments suggest what to require.",
        "version: 1.0.0",
        "info:",
        f"  table_name: {_table_name(location)}",
        "",
        "source:",
        f"  path: {quoted(location)}",
        "",
    ]
    keys = [c for c in columns if rows > 1 and c.distinct == rows and (c.type.is_integer or c.type == STRING)]
    keys.sort(key=lambda column: not re.search(r"(?i:(^|[\W_])(id|key|code|no))$|I[dD]$", column.name))
    if keys:
        others = f"  # also unique: {', '.join(quoted(key.name) for key in keys[1:5])}" if keys[1:] else ""
        lines += [f"# primary_key: [{quoted(keys[0].name)}]{others}", ""]
    lines += ["model:", "  fields:", *(f"    - {_field(column, rows)}" for column in columns), ""]
    lines += ["quality:", "  row_rules:", *(f"    # - {rule}" for c in columns for rule in _rules(c, rows))]
    lines += ["  dataset_rules:", "    # - row_count_between: { min: 1 }", ""]
    lines += ["materialization:", "  strategy: overwrite  # or append, merge or scd2"]
    return "\n".join(lines)


def _field(column: ColumnProfile, rows: int) -> str:
    notes = [
        f"{column.low:.15g} to {column.high:.15g}" if column.low is not None else "",
        f"{rows - column.filled:,} empty" if 0 < column.filled < rows else "",
        column.note,
    ]
    said = "; ".join(filter(None, notes))
    return f"{{ name: {quoted(column.name)}, type: {quoted(str(column.type))} }}" + (
        f"  # {said}" if said else ""
    )


def _rules(column: ColumnProfile, rows: int) -> Iterator[str]:
    name = quoted(column.name)
    nullable = "" if column.filled == rows else ", allow_null: true"
    if rows and column.filled == rows:
        yield f"not_null: {name}"
    if column.values:
        listed = ", ".join(map(quoted, column.values))
        yield f"accepted_values: {{ field: {name}, values: [{listed}]{nullable} }}"
    if column.low is not None and column.low >= 0 and not column.type.is_float:
        yield f"range: {{ field: {name}, min: 0{nullable} }}"


def _table_name(location: str) -> str:
    """A name that is not the source's own."""
    address = Location(location)
    last = (
        address.name.rpartition(".")[2] if address.is_table else address.name.rstrip("/").rpartition("/")[2]
    )
    stem = re.sub(r"[^a-z0-9]+", "_", last.partition(".")[0].lower()).strip("_") or "data"
    name = stem if stem[0].isalpha() else f"data_{stem}"
    return quoted(name if "." in last else f"{name}_checked")


def quoted(text: str) -> str:
    """Text as a YAML scalar on one line, also inside brackets."""
    if (
        re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII)
        and text.lower() != "null"
        and parse_bool(text, switches=True) is None
    ):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=text.isprintable(), width=2**30).strip()
