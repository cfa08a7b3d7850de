"""Whether user SQL surely gives the same result for the same row."""

import re

from lakelogic_spark.sql.scanning import calls, code, mentions

# A list of what is safe, not of what is unsafe: any other function may be the user's own.
_PURE_NAMES = """
and or not in when then else case between like ilike rlike regexp is as div from for cast try_cast string
int integer bigint smallint tinyint double float decimal numeric boolean varchar char binary if iff
ifnull nvl nvl2 nullif coalesce isnull isnotnull isnan nanvl greatest least equal_null abs round bround
ceil ceiling floor mod pmod pow power sqrt exp ln log log10 log2 sign signum sin cos tan asin acos atan
atan2 radians degrees pi try_add try_subtract try_multiply try_divide try_mod length len char_length
character_length octet_length lower upper lcase ucase initcap trim ltrim rtrim btrim lpad rpad left right
substr substring substring_index concat concat_ws replace translate reverse repeat split split_part instr
locate position contains startswith endswith ascii chr format_number format_string regexp_like
regexp_replace regexp_extract regexp_extract_all regexp_count regexp_substr levenshtein md5 sha sha1 sha2
crc32 hash xxhash64 hex unhex base64 unbase64 to_number try_to_number to_char date timestamp to_date
to_timestamp try_to_date try_to_timestamp to_timestamp_ntz make_date make_timestamp year quarter month
day dayofmonth dayofweek dayofyear weekday weekofyear hour minute second extract date_part date_add
date_sub dateadd datediff date_diff timestampadd timestampdiff add_months months_between last_day
date_trunc trunc date_format from_unixtime unix_seconds unix_millis unix_micros unix_date
to_unix_timestamp timestamp_seconds timestamp_millis timestamp_micros from_utc_timestamp to_utc_timestamp
array map struct named_struct size cardinality element_at try_element_at get array_contains array_join
array_distinct array_max array_min array_sort sort_array slice map_keys map_values transform forall
exists filter get_json_object from_json to_json json_array_length
"""
_PURE = frozenset(_PURE_NAMES.split())
_CLOCKS = frozenset({"current_date", "current_timestamp", "current_time", "localtimestamp"})
_RELATIVE_TIME = re.compile(r"""(?i)r?['"]\s*(now|today|tomorrow|yesterday|T?\d\d?:\d)""")
_OTHER_ROWS = frozenset({"select", "over"})
_SHORT_CIRCUITS = frozenset({"and", "or"})


def _uses(sql: str, keywords: frozenset[str]) -> bool:
    """A keyword before a bracket looks like a call."""
    return bool((mentions(sql) | calls(sql)) & keywords)


def short_circuits(sql: str) -> bool:
    """Whether one part of an expression may count on an AND or OR to keep rows away from it.

    >>> short_circuits("b <> 0 AND (a / b > 1)"), short_circuits("a > 'this or that'")
    (True, False)
    """
    return _uses(sql, _SHORT_CIRCUITS)


def sees_other_rows(sql: str) -> bool:
    """Whether an expression has a window or a subquery."""
    return _uses(sql, _OTHER_ROWS)


def nondeterminism(sql: str) -> str:
    """What could make an expression give another result the next time; empty if nothing can.

    >>> nondeterminism("round(a * b, 2) > 0"), nondeterminism("rand() < 0.5")
    ('', 'calls rand')
    """
    if sees_other_rows(sql):
        return "has a window or a subquery"
    if any(token.kind == "string" and _RELATIVE_TIME.match(token.text) for token in code(sql)):
        return "has text that a cast reads by the clock"
    unknown = sorted((calls(sql) - _PURE) | (mentions(sql) & _CLOCKS))
    return f"calls {unknown[0]}" if unknown else ""
