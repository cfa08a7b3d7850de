"""Casts that never change a value silently, whatever the session's ANSI setting."""

import re
from dataclasses import dataclass

from lakelogic_spark.compiler.casts import dates, json_sql
from lakelogic_spark.spec.contract import Field
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.sql.codegen import let
from lakelogic_spark.sql.quoting import all_of, identifier, literal, literals
from lakelogic_spark.sql.text import as_text, ends_in_digit, is_blank, sortable, stripped
from lakelogic_spark.sql.types import STRING, DataType, find

PLAIN = ValueFormat()
ANY_TEXT = "`any text`"

_NOT_A_NUMBER = "(?i:nan|[+-]?inf(inity)?)"
_MEANT = rf"^([+-]?[0.]*([eE]|\z)|{_NOT_A_NUMBER})"
"""Text that says zero, NaN or infinity, rather than becoming one by leaving the type's range."""


class NoCast(Exception):
    """No value of one type can be turned into the other without a guess."""


@dataclass(frozen=True)
class Cast:
    """The SQL of one conversion. `value` is NULL where the input cannot be converted.

    `null_is_valid` is true for the inputs that rightly give NULL; None means that the cast cannot fail.
    `ambiguous` is true for a failed input that an option would settle, and `hint` names that option.
    `inline` is `value` without a lambda, in more code, where that can be had.
    `notes` are names and conditions under which a run counts the inputs; see `dates.notes`.
    `of_any_text` is the same cast of `ANY_TEXT`, if this one parses a column of text as a scalar.
    """

    value: str
    null_is_valid: str | None = None
    ambiguous: str | None = None
    hint: str = ""
    inline: str | None = None
    notes: tuple[tuple[str, str], ...] = ()
    of_any_text: "Cast | None" = None

    def ok(self, converted: str | None = None) -> str:
        """True where nothing was lost. Pass the column that holds `value`, to compute it only once."""
        if self.null_is_valid is None:
            return "TRUE"
        # Not OR: Spark computes a repeated operand of OR in advance, for every row.
        return f"IF({converted or self.value} IS NOT NULL, TRUE, {self.null_is_valid})"

    def fault(self, converted: str) -> str:
        """0 where nothing was lost, 2 where the input is `ambiguous`, else 1. `converted` holds `value`."""
        failure = f"IF({self.ambiguous}, 2, 1)" if self.ambiguous else "1"
        return f"IF({converted} IS NOT NULL, 0, IF({self.null_is_valid or 'TRUE'}, 0, {failure}))"


def cast(
    value: str, source: DataType, target: DataType, values: ValueFormat = PLAIN, *, utc: bool = True
) -> Cast:
    """Convert the SQL expression `value`. `utc` says whether the session's time zone is UTC."""
    caster = _Caster(values, utc)
    done = caster.cast(value, source, target, 0)
    if not (values.are_whole and target.is_numeric and not target.is_integer):
        return done
    fine = caster.cast(value, source, DataType("decimal", 38, 18), 0).value
    is_whole = f"coalesce({fine} % 1 = 0, NOT {as_text(value, source)} RLIKE '[.][0-9]*[1-9][0-9]*$')"
    whole = f"CASE WHEN {is_whole} THEN {done.value} END"
    return Cast(whole, done.null_is_valid or f"{value} IS NULL", done.ambiguous, done.hint)


def from_text(text: str, kind: DataType, *, utc: bool = True) -> Cast:
    """The inverse of `text.as_text`."""
    if kind.kind == "binary":
        return Cast(f"try_to_binary({text}, 'hex')", f"{text} IS NULL")
    return cast(text, STRING, kind, utc=utc)


@dataclass(frozen=True)
class _Caster:
    values: ValueFormat
    utc: bool
    from_json: bool = False

    def cast(self, value: str, source: DataType, target: DataType, depth: int) -> Cast:
        if source.kind == "void":
            return Cast(f"CAST(NULL AS {target.sql})")
        if source.kind == "string" and self.values.null_values:
            value = f"CASE WHEN NOT trim({value}) IN ({literals(self.values.null_values)}) THEN {value} END"
        if target.kind == "string":
            return self.to_string(value, source, target)
        if source == target:
            return Cast(value)
        if source.kind == "variant":
            text = f"CASE WHEN NOT is_variant_null({value}) THEN CAST({value} AS STRING) END"
            return self.cast(text, STRING, target, depth)
        if source.kind == "string":
            return self.parse(value, target, depth)
        if target.kind == "variant":
            return Cast(f"to_variant_object({value})" if source.is_nested else f"CAST({value} AS VARIANT)")
        if source.is_nested and (
            source.kind == target.kind or (source.kind, target.kind) == ("struct", "map")
        ):
            return self.nested(value, source, target, depth)
        if source.is_temporal and target.is_temporal:
            converted = f"CAST({value} AS {target.sql})"
            if not self.utc and (source.kind, target.kind) == ("timestamp_ntz", "timestamp"):
                return _where(f"CAST({converted} AS TIMESTAMP_NTZ) = {value}", converted, value)
            return Cast(converted)
        if all(kind.is_numeric or kind.kind == "boolean" for kind in (source, target)):
            return _number_to_number(value, source, target)
        if source.is_nested or target.is_nested or source.is_numeric or source.kind == "boolean":
            # As text, 20240105 is a date; a plain cast would take it for seconds since 1970.
            return Cast(self.parse(as_text(value, source), target, depth).value, f"{value} IS NULL")
        raise NoCast(f"{source} cannot be converted to {target}")

    def to_string(self, value: str, source: DataType, target: DataType) -> Cast:
        text, keeps = as_text(value, source, utc=self.utc), []
        if source.kind == "variant":
            text = f"CAST({value} AS STRING)"
        if source.kind == "binary":
            text = f"CAST({value} AS STRING)"
            # A regular expression reads the bytes as Java text, which alters those that are not UTF-8.
            keeps.append(f"CAST(regexp_replace({text}, '^', ' ') AS BINARY) = concat(X'20', {value})")
        if target.precision:
            keeps.append(f"length({text}) <= {target.precision}")
        return _where(all_of(keeps), text, value) if keeps else Cast(text)

    def parse(self, text: str, target: DataType, depth: int) -> Cast:
        null_is_valid = f"{text} IS NULL OR {is_blank(text)}"
        if target.is_numeric:
            return self.parse_number(_unadorned(text, self.values), target, null_is_valid)
        if target.is_temporal:
            hint = "set date_formats to say which part is the day, such as dd/MM/yyyy"
            parsed, inline = dates.parse(text, target, self.values, utc=self.utc)
            notes = dates.notes(text, parsed, self.values)
            return Cast(parsed, null_is_valid, dates.is_ambiguous(text), hint, inline, notes)
        if target.kind == "boolean":
            return Cast(
                f"coalesce(try_cast({text} AS BOOLEAN), try_cast({stripped(text)} AS BOOLEAN))", null_is_valid
            )
        if target.kind == "binary":
            decoded = Cast(f"try_to_binary({text}, 'base64')", null_is_valid)
            return decoded if self.from_json else Cast(f"CAST({text} AS BINARY)")
        if target.kind == "variant":
            return Cast(f"try_parse_json({text})", null_is_valid)
        if not target.is_nested:
            return Cast(f"try_cast({text} AS {target.sql})", null_is_valid)
        # JSON is opened one level at a time, as text, so that each value meets these same rules.
        opener, loose = ("[", DataType("array", children=(("element", STRING),)))
        if target.kind != "array":
            opener, loose = ("{", DataType("map", children=(("key", STRING), ("value", STRING))))
        whole = (
            f"startswith({stripped(text)}, '{opener}') AND json_array_length(concat('[', {text}, ']')) = 1"
        )
        opened = json_sql.opened(text, loose)
        inner = _Caster(self.values, self.utc, from_json=True)
        if target.kind == "struct":
            converted = inner.map_to_struct(opened, target, depth)
        else:
            converted = inner.cast(opened, loose, target, depth)
        return Cast(f"CASE WHEN {whole} THEN {converted.value} END", null_is_valid)

    def parse_number(self, text: str, target: DataType, null_is_valid: str) -> Cast:
        """Spark's own cast reads the plain spellings; only what it refuses takes the slow way."""
        values = self.values
        # A refusal costs Spark an exception, so it is not offered text that starts with a letter.
        plain = [f"({text} < ':' OR {text} > '~')"]
        if target.is_float:
            # Java also reads 12d, 0x1p3 and 1e400.
            plain = [ends_in_digit(text), f"octet_length({text}) < 38"]
            plain += [f"NOT contains({text}, '{letter}')" for letter in "eExX"]
        quick = f"CASE WHEN {' AND '.join(plain)} THEN try_cast({text} AS {target.sql}) END"
        dot_is_decimal = not (values.decimal_comma or values.thousands == "." or values.implied_decimals)
        is_number, number = self.plain_number(text, special=target.is_float)

        def either(exact: str) -> str:
            slow = f"CASE WHEN {is_number} THEN {exact} END"
            return f"coalesce({quick}, {slow})" if dot_is_decimal else slow

        hint = "set decimal_comma: true or thousands: ',' to say what its separators mean"
        ambiguous = f"{text} RLIKE {literal(r'^ *[+-]?[0-9.]*[0-9],[0-9][0-9.,]* *$')}"
        compact = either(let(number, lambda spelt: _exact_number(spelt, target)))
        return Cast(compact, null_is_valid, ambiguous, hint, either(_exact_number(number, target)))

    def plain_number(self, text: str, *, special: bool) -> tuple[str, str]:
        """Whether `text` spells a number and, if so, that number as Spark spells it.

        Thousands separators must stand between groups of digits. `special` admits NaN and infinity.
        """
        values = self.values
        comma = values.decimal_comma or (values.decimal_comma is None and values.thousands == ".")
        separator, mark = values.thousands or ("." if comma else ","), "," if comma else "[.]"
        between = r"\h" if separator == " " else re.escape(separator)
        if values.thousands or values.decimal_comma is not None:
            grouped = rf"[1-9]\d{{0,2}}({between}\d{{2,3}})*{between}\d{{3}}({mark}\d*)?"
        else:
            # Unstated, commas are separators only where they cannot be a decimal mark: 1,234.5 or 1,234,567.
            grouped = r"[1-9]\d{0,2}((,\d{3})+\.\d*|(,\d{3}){2,})"
        ungrouped = rf"(\d+({mark}\d*)?|{mark}\d+)([eE][+-]?\d{{1,4}})?"
        words = f"|{_NOT_A_NUMBER}" if special else ""
        pattern = literal(rf"^[\h\v]*([+-]?({ungrouped}|{grouped}){words})[\h\v]*\z")
        number = f"regexp_extract({text}, {pattern})"
        if separator in " +-":
            number = f"regexp_replace({number}, {literal(f'(?<=[0-9]){between}')}, '')"
        else:
            number = f"replace({number}, {literal(separator)}, '')"
        if comma:
            number = f"replace({number}, ',', '.')"
        if values.implied_decimals:
            whole = literal(r"^([+-]?[0-9]+)$")
            number = f"regexp_replace({number}, {whole}, {literal(f'$1e-{values.implied_decimals}')})"
        return f"{text} RLIKE {pattern}", number

    def nested(self, value: str, source: DataType, target: DataType, depth: int) -> Cast:
        item, inner = f"`item {depth}`", dict(source.children)
        if target.kind == "array":
            element = self.cast(item, inner["element"], target.children[0][1], depth + 1)
            built, keeps = (
                f"transform({value}, {item} -> {element.value})",
                f"forall({value}, {item} -> {element.ok()})",
            )
            return _where(keeps, built, value) if element.null_is_valid else Cast(built)
        if source.kind == "map":
            key = self.cast(f"{item}.key", inner["key"], target.children[0][1], depth + 1)
            entry = self.cast(f"{item}.value", inner["value"], target.children[1][1], depth + 1)
            entries = f"map_entries({value})"
            keys = f"transform({entries}, {item} -> {key.value})"
            keeps = f"forall({entries}, {item} -> {key.value} IS NOT NULL AND {entry.ok()})"
            built = f"map_from_arrays({keys}, transform({entries}, {item} -> {entry.value}))"
            return _where(f"{keeps} AND size(array_distinct({keys})) = size({entries})", built, value)
        if target.kind == "map":
            # JSON objects are read as structs, where an absent key is a NULL field.
            return Cast(self.parse(f"to_json({value})", target, depth).value, f"{value} IS NULL")
        fields = {}
        for name, kind in target.children:
            found = find(name, inner)
            field = f"{value}.{identifier(found)}" if found else "NULL"
            fields[name] = self.cast(field, inner[found] if found else DataType("void"), kind, depth + 1)
        unlisted = [f"{value}.{identifier(name)} IS NULL" for name in inner if not find(name, fields)]
        return _struct(value, fields, unlisted)

    def map_to_struct(self, value: str, target: DataType, depth: int) -> Cast:
        item = f"`item {depth}`"
        folded = f"transform(map_keys({value}), {item} -> lower({item}))"
        fields = {}
        for name, kind in target.children:
            position = f"CAST(array_position({folded}, {literal(name.lower())}) AS INT) - 1"
            fields[name] = self.cast(f"get(map_values({value}), {position})", STRING, kind, depth + 1)
        known = literals(name.lower() for name in fields)
        return _struct(value, fields, [f"size(array_intersect({folded}, array({known}))) = size({value})"])


def _unadorned(text: str, values: ValueFormat) -> str:
    """A number's text without one stated currency symbol, and with a stated negative form as a minus."""
    rewrites = []
    if values.currency:
        symbols = "|".join(re.escape(symbol) for symbol in sorted(values.currency, key=len, reverse=True))
        leading, trailing = rf"^([\h(+-]*)(?:{symbols})\h*(.*)", rf"^(.*?\d)\h*(?:{symbols})([\h)-]*)\z"
        rewrites.append((f"{leading}|{trailing}", "$1$2$3$4"))
    if "parentheses" in values.negatives:
        rewrites.append((r"^\h*\(\h*([^()]*)\)\h*\z", "-$1"))
    if "trailing_minus" in values.negatives:
        rewrites.append((r"^\h*(.*\d[.,]?)\h*-\h*\z", "-$1"))
    for pattern, replacement in rewrites:
        text = f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)})"
    return text


def _exact_number(text: str, target: DataType) -> str:
    """`text` is a number as Spark spells it."""
    parsed = f"try_cast({text} AS {target.sql})"
    if target.is_integer:
        exact = f"try_cast({text} AS DECIMAL(38,18))"
        too_fine = literal(r"[.][0-9]{18,}[1-9]|[eE]-[0-9]*[1-9][0-9]")
        whole = f"NOT {text} RLIKE {too_fine} AND {exact} % 1 = 0"
        return f"CASE WHEN {whole} THEN try_cast({exact} AS {target.sql}) END"
    if target.is_float:
        in_range = f"abs({parsed}) < CAST('inf' AS DOUBLE) AND {parsed} != 0"
        return f"CASE WHEN {in_range} OR {text} RLIKE {literal(_MEANT)} THEN {parsed} END"
    return parsed


def _struct(value: str, fields: dict[str, Cast], keeps: list[str]) -> Cast:
    built = f"named_struct({', '.join(f'{literal(name)}, {field.value}' for name, field in fields.items())})"
    keeps = [*keeps, *(field.ok() for field in fields.values() if field.null_is_valid)]
    converted = f"CASE WHEN {all_of([f'{value} IS NOT NULL', *keeps])} THEN {built} END"
    return Cast(converted, f"{value} IS NULL" if keeps else None)


def _where(keeps: str, converted: str, value: str) -> Cast:
    return Cast(f"CASE WHEN {keeps} THEN {converted} END", f"{value} IS NULL")


def _number_to_number(value: str, source: DataType, target: DataType) -> Cast:
    converted = f"try_cast({value} AS {target.sql})"
    if target.kind == "boolean":
        return _where(f"{value} IN (0, 1)", f"{value} = 1", value)
    if source.kind == "boolean":
        return Cast(converted, f"{value} IS NULL" if target.kind == "decimal" else None)
    if target.is_float:
        if source.kind == "float":
            # Through text, so that 0.1 stays 0.1 rather than 0.10000000149.
            return Cast(f"CAST(CAST({value} AS STRING) AS DOUBLE)")
        if source.kind == "double":
            overflows = f"abs({converted}) = CAST('inf' AS DOUBLE) OR {converted} = 0"
            return _where(f"NOT ({overflows}) OR CAST({converted} AS DOUBLE) = {value}", converted, value)
        return Cast(converted)
    if target.kind == "decimal":
        if source.kind == "float":
            converted = f"try_cast(CAST({value} AS STRING) AS {target.sql})"
        fits = (
            not source.is_float and source.whole_digits + (source.scale > target.scale) <= target.whole_digits
        )
        return Cast(converted, None if fits else f"{value} IS NULL")
    if source.is_integer:
        return Cast(converted, None if source.whole_digits <= target.whole_digits else f"{value} IS NULL")
    # 2**63 as a double would be clamped to the largest bigint.
    below_limit = f" AND {value} < 9.223372036854775808E18" if source.is_float else ""
    return _where(f"{value} % 1 = 0{below_limit}", converted, value)


def sort_key(value: str, kind: DataType, field: Field | None, *, utc: bool = True) -> str:
    """Return `value` in a form that sorts as its field's type does, even where it is held as text."""
    if field is None or kind != STRING or field.type.kind == "string" or field.type.is_nested:
        return sortable(value, kind)
    return cast(value, kind, field.type, field.values, utc=utc).value


def unlisted_keys(source: DataType, target: DataType) -> list[str]:
    """The paths of the struct fields, at any depth, that `source` has and `target` lacks."""
    if source.kind != target.kind:
        return []
    found, theirs = [], dict(target.children)
    for name, kind in source.children:
        inner = unlisted_keys(kind, theirs[known]) if (known := find(name, theirs)) else [""]
        found += [".".join(filter(None, [name * (source.kind == "struct"), path])) for path in inner]
    return found
