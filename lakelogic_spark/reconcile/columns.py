"""Pair the columns of two tables by name, and apply the rules that say what counts as equal."""

from dataclasses import dataclass
from decimal import Decimal

from lakelogic_spark.compiler.casts.convert import NoCast, cast
from lakelogic_spark.errors import Problem, SpecError, suggest
from lakelogic_spark.reconcile.forms import Value, forms
from lakelogic_spark.spec.validation import TEXT_RULES, ColumnRule, Validation
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text, is_blank, trimmed
from lakelogic_spark.sql.types import DOUBLE, STRING, TIMESTAMP_NTZ, Columns, DataType


@dataclass(frozen=True)
class Pair:
    """One column on both sides. Each two-tuple holds the source's SQL, then the target's.

    `shown` is the value as text, and None where the form is the value itself. `measure` is the number
    that `tolerance` applies to.
    """

    name: str
    kind: DataType
    is_key: bool
    form: tuple[str, str]
    shown: tuple[str, str] | None = None
    measure: tuple[str, str] | None = None
    tolerance: Decimal | float | None = None


@dataclass(frozen=True)
class Pairing:
    """The columns of two tables, matched by name. `keyed` is false where the whole row is the key."""

    pairs: tuple[Pair, ...]
    keyed: bool
    missing: tuple[str, ...]
    extra: tuple[str, ...]
    retyped: dict[str, tuple[DataType, DataType]]
    utc: bool


def pair_columns(source: Columns, target: Columns, settings: Validation, *, utc: bool = True) -> Pairing:
    """Pair by name, ignoring case. A `SpecError` names every column that cannot be compared."""
    in_source, in_target = ({name.lower(): name for name in side} for side in (source, target))
    rules = {name.lower(): rule for name, rule in settings.rules.items()}
    problems = [
        Problem(f"key column '{name}' is not a column of the source", settings.keys_at, suggest(name, source))
        for name in settings.key_columns
        if name.lower() not in in_source
    ] + [
        Problem(f"there is a rule for '{name}', which is not a column", rule.where, suggest(name, source))
        for name, rule in settings.rules.items()
        if name.lower() not in in_source and not (rule.ignore and name.lower() in in_target)
    ]
    ignored = {name for name, rule in rules.items() if rule.ignore}
    keys = {name.lower() for name in settings.key_columns}
    keyed = bool(keys) and keys <= set(in_target)
    pairs, retyped = [], {}
    for folded, name in in_source.items():
        if folded in ignored or folded not in in_target:
            continue
        other, rule = in_target[folded], rules.get(folded, ColumnRule())
        left, right = Value(identifier(name), source[name]), Value(identifier(other), target[other])
        if left.kind != right.kind:
            retyped[name] = (left.kind, right.kind)
        try:
            pairs.append(_pair(name, left, right, rule, not keyed or folded in keys, utc))
        except NoCast as reason:
            hint = "Give both sides one type, or leave the column out with the rule 'ignore'."
            problems.append(Problem(f"column '{name}' cannot be compared: {reason}", rule.where, hint))
    if problems:
        raise SpecError(problems)
    missing = tuple(name for key, name in in_source.items() if key not in in_target and key not in ignored)
    extra = tuple(name for key, name in in_target.items() if key not in in_source and key not in ignored)
    return Pairing(tuple(pairs), keyed, missing, extra, retyped, utc)


def _pair(name: str, left: Value, right: Value, rule: ColumnRule, is_key: bool, utc: bool) -> Pair:
    stated = [switch for switch in TEXT_RULES if getattr(rule, switch)]
    if stated and "string" not in (left.kind.kind, right.kind.kind):
        raise NoCast(f"{stated[0]} applies to text, and it is {left.kind}")
    a, b = _loosened(left, rule), _loosened(right, rule)
    form = forms(a, b, utc=utc)
    shown = None if form == (left.sql, right.sql) else (_text(left, right, utc), _text(right, left, utc))
    if rule.tolerance is None or is_key:
        return Pair(name, left.kind, is_key, form, shown)
    return Pair(name, left.kind, is_key, form, shown, *_measure(a, b, rule.tolerance, utc))


def _text(value: Value, other: Value, utc: bool) -> str:
    """Beside a double, a float is shown as the double that it is compared as."""
    wide = value.kind.replacing("float", DOUBLE) if other.kind.contains("double") else value.kind
    return as_text(value.sql if wide == value.kind else f"CAST({value.sql} AS {wide.sql})", wide, utc=utc)


def _loosened(value: Value, rule: ColumnRule) -> Value:
    if value.kind.kind != "string":
        return value
    text = trimmed(value.sql) if rule.trim else value.sql
    text = f"lower({text})" if rule.ignore_case else text
    if rule.empty_as_null:
        empty = is_blank(value.sql) if rule.trim else f"{value.sql} = ''"
        text = f"CASE WHEN NOT {empty} THEN {text} END"
    return Value(text, STRING)


def _measure(a: Value, b: Value, tolerance: Decimal, utc: bool) -> tuple[tuple[str, str], Decimal | float]:
    typed = [side.kind for side in (a, b) if side.kind.kind not in ("string", "void")]
    if typed and all(kind.is_temporal for kind in typed) and any(kind.kind != "date" for kind in typed):
        common = typed[0] if len(set(typed)) == 1 else TIMESTAMP_NTZ
        origin = f"CAST('1970-01-01' AS {common.sql})"
        # timestampdiff goes by local time, in which two instants an hour apart can be equal.
        since = "unix_micros(" if common.kind == "timestamp" else f"timestampdiff(MICROSECOND, {origin}, "
        x, y = (f"{since}{cast(*side, common, utc=utc).value})" for side in (a, b))
        return (x, y), tolerance * 1_000_000
    if not typed or not all(kind.is_numeric for kind in typed):
        raise NoCast(f"a tolerance applies to numbers and timestamps, and it is {a.kind}")
    inexact = any(kind.is_float for kind in typed)
    scale = max(kind.scale for kind in typed) if len(typed) == 2 else max(typed[0].scale, 12)
    common = DOUBLE if inexact else DataType("decimal", 38, scale)
    return (cast(*a, common).value, cast(*b, common).value), float(tolerance) if inexact else tolerance
