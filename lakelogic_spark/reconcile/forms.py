"""Bring two values of any types to forms in which equal means equal.

A form can be hashed, sorted and compared with `<=>`, and both sides' forms have the same type.
"""

from dataclasses import dataclass
from typing import NamedTuple

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import BIGINT, DOUBLE, INT, STRING, TIMESTAMP_NTZ, DataType, find

_NO_TEXT = "CAST(NULL AS STRING)"
_VOID = DataType("void")


class Value(NamedTuple):
    """A SQL expression and its type."""

    sql: str
    kind: DataType


def forms(a: Value, b: Value, *, utc: bool) -> tuple[str, str]:
    """The forms of `a` and of `b`. Raises `NoCast` where no sound comparison exists."""
    return _Forms(utc).of(a, b, 0)


def _as(value: Value, kind: DataType) -> str:
    return value.sql if value.kind == kind else f"CAST({value.sql} AS {kind.sql})"


def _partial(fitted: str, original: Value, other: str) -> tuple[str, str]:
    """Forms for a side that may not fit the other's type: what does not fit stays as text, and so differs."""
    odd = f"CASE WHEN {fitted} IS NULL THEN CAST(CAST({original.sql} AS STRING) AS BINARY) END"
    return _marked(fitted, odd), _marked(other, "CAST(NULL AS BINARY)")


def _unrounded(text: str, parsed: str, kind: DataType) -> str:
    """`parsed`, or NULL where it lost digits of `text`: a target rounded the same way must not match."""
    if kind.kind == "decimal":
        too_fine = literal(rf"\.\d{{{kind.scale},}}[1-9]0*\s*$")
        return f"CASE WHEN NOT {text} RLIKE {too_fine} THEN {parsed} END"
    if kind.is_float:
        whole = literal(r"^\s*[+-]?\d{8,38}\s*$")
        same = f"try_cast({text} AS DECIMAL(38,0)) <=> try_cast({parsed} AS DECIMAL(38,0))"
        return f"CASE WHEN NOT {text} RLIKE {whole} OR {same} THEN {parsed} END"
    return parsed


def _marked(value: str, extra: str) -> str:
    # Spark's hashes skip NULLs and struct boundaries, so each NULL has to be spelt out.
    return f"named_struct('n', {value} IS NULL, 'v', {value}, 'x', {extra})"


def _struct(members: list[str]) -> str:
    fields = [f"'n{n}', {member} IS NULL, 'v{n}', {member}" for n, member in enumerate(members)]
    return f"named_struct({', '.join(fields or [repr('n'), 'TRUE'])})"


@dataclass(frozen=True)
class _Forms:
    utc: bool

    def of(self, a: Value, b: Value, depth: int) -> tuple[str, str]:
        if _rank(b.kind) < _rank(a.kind):
            return self.of(b, a, depth)[::-1]
        kinds = (a.kind.kind, b.kind.kind)
        if kinds == ("void", "void"):
            return _NO_TEXT, _NO_TEXT
        if a.kind.kind == "void":
            other = b.kind.replacing("udt", STRING)
            return self.of(Value(f"CAST(NULL AS {other.sql})", b.kind), b, depth)
        if kinds == ("string", "string"):
            # As bytes, so that a collation inside a nested value cannot make 'a' equal 'A'.
            return (f"CAST({a.sql} AS BINARY)", f"CAST({b.sql} AS BINARY)") if depth else (a.sql, b.sql)
        if kinds == ("variant", "variant"):
            return f"to_json({a.sql})", f"to_json({b.sql})"
        if a.kind.kind == "variant":
            text = f"CASE WHEN NOT is_variant_null({a.sql}) THEN CAST({a.sql} AS STRING) END"
            return self.text(Value(text, STRING), b, depth)
        if a.kind.kind == "string":
            return self.text(a, b, depth)
        if a.kind.is_nested and kinds[0] == kinds[1]:
            return self.nested(a, b, depth)
        if a.kind == b.kind:
            plain = a.kind.is_numeric or a.kind.is_temporal or a.kind.kind in ("boolean", "binary")
            return (a.sql, b.sql) if plain else (_as(a, STRING), _as(b, STRING))
        if a.kind.is_temporal and b.kind.is_temporal:
            return _as(a, TIMESTAMP_NTZ), _as(b, TIMESTAMP_NTZ)
        if a.kind.kind == "boolean" and b.kind.is_numeric:
            return self.of(Value(_as(a, INT), INT), b, depth)
        if a.kind.is_numeric and b.kind.is_numeric:
            return _numbers(a, b)
        if (widest := _interval(a.kind)) and widest == _interval(b.kind):
            return self.of(Value(_as(a, widest), widest), Value(_as(b, widest), widest), depth)
        raise NoCast(f"{a.kind} and {b.kind} have no values in common")

    def text(self, text: Value, typed: Value, depth: int) -> tuple[str, str]:
        wide = _widened(typed.kind)
        if wide.contains("udt"):
            raise NoCast("text cannot be read as a user-defined type")
        parsed = Value(_unrounded(text.sql, cast(text.sql, STRING, wide, utc=self.utc).value, wide), wide)
        fitted, other = self.of(parsed, typed, depth)
        if wide.is_nested:
            fitted = f"CASE WHEN {parsed.sql} IS NOT NULL THEN {fitted} END"
        return _partial(fitted, text, other)

    def nested(self, a: Value, b: Value, depth: int) -> tuple[str, str]:
        inner = [dict(side.kind.children) for side in (a, b)]
        item = f"`part {depth}`"

        def members(paths: list[tuple[Value, Value]]) -> list[str]:
            forms = [self.of(x, y, depth + 1) for x, y in paths]
            return [_struct([form[side] for form in forms]) for side in (0, 1)]

        if a.kind.kind == "struct":
            names = [*inner[0], *(name for name in inner[1] if not find(name, inner[0]))]
            built = members([(_field(a, name), _field(b, name)) for name in names])
        elif a.kind.kind == "array":
            element = members([(Value(item, inner[0]["element"]), Value(item, inner[1]["element"]))])
            built = [
                f"named_struct('size', size({side.sql}), 'items', transform({side.sql}, {item} -> {form}))"
                for side, form in zip((a, b), element, strict=True)
            ]
        else:
            entry = members(
                [(Value(f"{item}.{p}", inner[0][p]), Value(f"{item}.{p}", inner[1][p])) for p in inner[0]]
            )
            built = [
                f"named_struct('size', size({side.sql}), "
                f"'items', sort_array(transform(map_entries({side.sql}), {item} -> {form})))"
                for side, form in zip((a, b), entry, strict=True)
            ]
        return (
            f"CASE WHEN {a.sql} IS NOT NULL THEN {built[0]} END",
            f"CASE WHEN {b.sql} IS NOT NULL THEN {built[1]} END",
        )


def _rank(kind: DataType) -> int:
    """Which of two types gives way to the other: the lower."""
    return {"void": 0, "string": 1, "variant": 2, "boolean": 3, "float": 4, "double": 4}.get(kind.kind, 5)


def _interval(kind: DataType) -> DataType | None:
    """The widest interval type of the same family."""
    if not kind.kind.startswith("interval "):
        return None
    in_months = kind.kind.endswith(("year", "month"))
    return DataType("interval year to month" if in_months else "interval day to second")


def _field(struct: Value, name: str) -> Value:
    fields = dict(struct.kind.children)
    found = find(name, fields)
    return (
        Value("NULL", _VOID) if found is None else Value(f"({struct.sql}).{identifier(found)}", fields[found])
    )


def _widened(kind: DataType) -> DataType:
    """The type to read text as, so that reading it does not round away what the typed side lost."""
    if kind.kind == "decimal":
        return DataType("decimal", 38, 38 - kind.whole_digits)
    if kind.kind == "date":
        return TIMESTAMP_NTZ
    return DataType(kind.kind, children=tuple((name, _widened(child)) for name, child in kind.children))


def _numbers(a: Value, b: Value) -> tuple[str, str]:
    if b.kind.is_float:
        return _as(a, DOUBLE), _as(b, DOUBLE)
    if a.kind.is_float:
        # Into the exact type and back: as doubles, 2**53 and 2**53 + 1 would be equal.
        fitted = cast(a.sql, a.kind, b.kind).value
        return _partial(f"CASE WHEN try_cast({fitted} AS {a.kind.sql}) = {a.sql} THEN {fitted} END", a, b.sql)
    if a.kind.is_integer and b.kind.is_integer:
        return _as(a, BIGINT), _as(b, BIGINT)
    scale = max(a.kind.scale, b.kind.scale)
    digits = scale + max(a.kind.whole_digits, b.kind.whole_digits)
    common = DataType("decimal", min(digits, 38), scale)
    if digits <= 38:
        return _as(a, common), _as(b, common)
    if a.kind.scale > b.kind.scale:
        return _numbers(b, a)[::-1]
    return _partial(f"try_cast({a.sql} AS {common.sql})", a, _as(b, common))
