"""A property's type, from its `physicalType` in any database's spelling, else from its `logicalType`."""

import re
from collections.abc import Collection

from lakelogic_spark.sql.types import BIGINT, DOUBLE, STRING, DataType, array_of

_SPELLINGS = {
    "string": "string|str|text|ntext|tinytext|mediumtext|longtext|clob|nclob|citext|name|json|jsonb|xml|uuid|"
    "uniqueidentifier|guid|enum|set|inet|cidr|macaddr|interval|time|timetz|time with time zone|"
    "time without time zone|utf8|super|object|geography|geometry",
    "varchar": "varchar|varchar2|nvarchar|nvarchar2|char|nchar|character|character varying|bpchar|"
    "national character|national character varying|fixedstring",
    "tinyint": "tinyint|byte|byteint|int1",
    "smallint": "smallint|short|int2|int16|smallserial|uint8|tinyint unsigned|utinyint|year",
    "int": "int|integer|int4|int32|mediumint|serial|uint16|smallint unsigned|mediumint unsigned|usmallint",
    "bigint": "bigint|long|int8|int64|bigserial|uint32|int unsigned|integer unsigned|uinteger",
    "float": "real|float4|float32|binary_float",
    "double": "double|double precision|float|float8|float64|binary_double",
    "decimal": "decimal|numeric|number|dec|bignumeric|bigdecimal",
    "boolean": "boolean|bool|bit",
    "date": "date|date32",
    "timestamp": "timestamp|timestamptz|timestamp_tz|timestamp_ltz|timestamp with time zone|datetime|"
    "datetime2|datetime64|smalldatetime|datetimeoffset|timestamp with local time zone|timestamp-millis|"
    "timestamp-micros",
    "timestamp_ntz": "timestamp_ntz|timestampntz|timestamp without time zone",
    "binary": "binary|varbinary|bytea|bytes|blob|tinyblob|mediumblob|longblob|raw|image",
    "variant": "variant",
}
_KINDS = {name: kind for kind, names in _SPELLINGS.items() for name in names.split("|")}
_DECIMALS = {
    "money": (19, 4), "smallmoney": (10, 4), "uint64": (20, 0), "bigint unsigned": (20, 0),
    "ubigint": (20, 0), "hugeint": (38, 0), "int128": (38, 0),
}  # fmt: skip
_WIDE_INTEGERS = {"snowflake", "bigquery", "oracle"}
"""Servers whose every integer has 64 bits or more."""
_MAX_DEPTH = 20
_MEMBER = re.compile(r'\s*(`(?:[^`]|``)+`|"[^"]+"|[^\s:]+)\s*:?\s*(.+)', re.DOTALL)
INTEGER_FORMAT = re.compile(r"([iu])(8|16|32|64|128)")


def physical_type(text: str, servers: Collection[str] = (), depth: int = 0) -> DataType | None:
    """None if it is unknown. The inner type of a collection is `void` where only that is.

    >>> [str(physical_type(t)) for t in ("NUMBER(9, 2)", "Character Varying(5)[]", "MAP<STRING, STRUCT>")]
    ['decimal(9,2)', 'array<varchar(5)>', 'map<string,void>']
    """
    text = re.sub(r"(?i)\s+(not\s+)?null$", "", text.strip())
    if depth > _MAX_DEPTH:
        return None

    def inner(part: str) -> DataType:
        return physical_type(part, servers, depth + 1) or DataType("void")

    if listed := re.fullmatch(r"(?s)(.+)\[\d*\]", text):
        return array_of(inner(listed[1]))
    if not (
        nested := re.fullmatch(
            r"(?is)(array|list|map|struct|row|record|object|nullable|lowcardinality)\s*[<(](.*)[>)]", text
        )
    ):
        return _simple(" ".join(text.lower().split()), servers)
    word, parts = nested[1].lower(), _split(nested[2])
    if word in ("nullable", "lowcardinality"):
        return physical_type(nested[2], servers, depth + 1)
    if word in ("array", "list"):
        return array_of(inner(nested[2]))
    if word == "map":
        return (
            DataType("map", children=(("key", inner(parts[0])), ("value", inner(parts[-1]))))
            if len(parts) == 2
            else None
        )
    members = [_MEMBER.fullmatch(part) for part in parts]
    named = tuple((_unquoted(member[1]), inner(member[2])) for member in members if member)
    return DataType("struct", children=named) if len(named) == len(parts) else None


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name[0] in '`"' else name


def _split(text: str) -> list[str]:
    """At the commas outside brackets and quotes."""
    parts, depth = [""], 0
    for piece in re.findall(r'(?s)`[^`]*`|"[^"]*"|.', text):
        depth += (piece in ("<", "(")) - (piece in (">", ")"))
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def _simple(text: str, servers: Collection[str]) -> DataType | None:
    name = " ".join(re.sub(r"\(.*\)", " ", text).split())
    sizes = [int(size) for size in re.findall(r"-?\d{1,9}", text.partition("(")[2])]
    if name in _DECIMALS:
        return DataType("decimal", *_DECIMALS[name])
    if name in ("array", "list"):
        return array_of(DataType("void"))
    if not (kind := _KINDS.get(name)) or (name == "bit" and sizes[:1] not in ([], [1])):
        return None
    if kind == "varchar":
        return DataType("string", max(sizes[0], 0) if sizes else 0)
    if kind == "date" and "oracle" in servers:  # It has a time of day.
        return DataType("timestamp")
    if kind == "decimal":
        return _decimal(name, [38, *sizes] if "*" in text else sizes)
    if DataType(kind).is_integer and _WIDE_INTEGERS & set(servers):
        return BIGINT
    return DataType("smallint" if kind == "tinyint" and {"sqlserver", "synapse"} & set(servers) else kind)


def _decimal(name: str, sizes: list[int]) -> DataType | None:
    """A bare `number` says no more than the logical type. A value with too many digits is quarantined."""
    if not sizes:
        return None if name == "number" else DataType("decimal", 38, 18)
    precision, scale = sizes[0], sizes[1] if sizes[1:] else 0
    if scale > 38 or precision < 1:
        return STRING
    return DataType("decimal", min(max(precision - min(scale, 0), scale), 38), max(scale, 0))


def logical_type(name: str, form: str) -> DataType | None:
    """`form` is its `format`. None for a type that its parts must settle, and for one that is unknown."""
    if name == "integer":
        if not (sized := INTEGER_FORMAT.fullmatch(form)):
            return BIGINT
        bits = int(sized[2]) * (2 if sized[1] == "u" else 1)
        kind = {8: "tinyint", 16: "smallint", 32: "int", 64: "bigint"}.get(bits)
        return DataType(kind) if kind else DataType("decimal", 20 if form == "u64" else 38)
    if name == "number":
        return DataType("float") if form == "f32" else DOUBLE
    if name == "date" and re.search("[Hh]|date-time", re.sub("'[^']*'", "", form)):  # 3.0 has no timestamp.
        return DataType("timestamp")
    if name == "vector":
        return array_of(DOUBLE)
    return (
        DataType("map", children=(("key", STRING), ("value", STRING)))
        if name == "map"
        else physical_type(name)
    )
