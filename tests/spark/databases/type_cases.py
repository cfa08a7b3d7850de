"""Each server's types with their ordinary, extreme and special values."""

from dataclasses import dataclass, field

from tests.spark.databases.shops import Sql


@dataclass(frozen=True)
class Column:
    """`steps` maps each value that must load to its nearest neighbour; `odd` values must be quarantined."""

    name: str
    declared: str
    in_delta: str
    steps: dict
    odd: list = field(default_factory=list)


def integers(name, declared, in_delta, lowest, highest):
    return Column(name, declared, in_delta, {lowest: lowest + 1, 7: 8, highest: highest - 1})


def nines(whole, fraction):
    """The largest and the smallest decimal of a size, each with its neighbour."""
    largest = "9" * whole + "." + "9" * fraction
    return {sign + largest: sign + largest[:-1] + "8" for sign in ("", "-")}


def hexadecimal(steps):
    return {Sql(f"x'{old}'"): Sql(f"x'{new}'") for old, new in steps.items()}


FLOATS = {
    "0.1": "0.10000001",
    "16777216": "16777218",
    "1e-45": "3e-45",
    "1.17549435e-38": "1.1754942e-38",
    "3.4028234e38": "3.4028233e38",
    "-1": "-1.0000001",
}
DOUBLES = {
    "0": "5e-324",
    "0.1": "0.10000000000000002",
    "1": "0.9999999999999999",
    "1e22": "1.0000000000000002e22",
    "1e23": "1.0000000000000001e23",
    "2e-3": "0.0020000000000000005",
    "9007199254740992": "9007199254740994",
    "5e-324": "1e-323",
    "2.2250738585072014e-308": "2.225073858507201e-308",
    "1.7976931348623157e308": "1.7976931348623155e308",
    "-1.7976931348623157e308": "-1.7976931348623155e308",
}
NOT_NUMBERS = {"NaN": "Infinity", "Infinity": "-Infinity", "-Infinity": "NaN", "-0": "1e-45"}
TEXTS = {
    "plain": "Plain",
    "": None,
    " ": "",
    "NULL": None,
    "padded ": "padded",
    "caf\u00e9": "cafe\u0301",
    "\U0001f600": "\U0001f601",
    'it\'s "quoted", \\N': 'it\'s "quoted", \\n',
    "two\nlines\tand a tab": "two\nlines and a tab",
    "x" * 20_000 + "a": "x" * 20_000 + "b",
}
DATES = {
    "2024-02-29": "2024-03-01",
    "1969-12-31": "1970-01-01",
    "1582-10-12": "1582-10-13",
    "1000-01-01": "1000-01-02",
    "0001-01-01": "0001-01-02",
    "9999-12-31": "9999-12-30",
}
# Clocks skipped or repeated these times in New York, on Lord Howe Island or in Kathmandu.
CLOCK_CHANGES = {
    "2024-03-10 02:30:00": "2024-03-10 03:30:00",
    "2024-11-03 01:30:00": "2024-11-03 01:30:00.000001",
    "2024-11-03 05:30:00": "2024-11-03 06:30:00",
    "2024-10-06 02:15:00": "2024-10-06 02:45:00",
    "1986-01-01 00:05:00": "1986-01-01 00:20:00",
}
TIMESTAMPS = {
    **CLOCK_CHANGES,
    "1969-12-31 23:59:59.999999": "1970-01-01 00:00:00",
    "1883-11-18 12:01:00": "1883-11-18 12:01:00.000001",
    "1582-10-12 12:00:00": "1582-10-12 12:00:00.000001",
    "0001-01-01 00:00:00": "0001-01-01 00:00:00.000001",
    "9999-12-31 23:59:59.999999": "9999-12-31 23:59:59.999998",
}
FAR_DATES = {
    "0044-03-15 BC": "0044-03-15",
    "0001-12-31 BC": "0001-01-01",
    "4713-01-01 BC": "4713-01-02 BC",
    "10000-01-01": "10000-01-02",
    "200000-02-29": "200000-03-01",
}
FAR_TIMESTAMPS = {
    "0044-03-15 12:00:00.5 BC": "0044-03-15 12:00:00.5",
    "4713-01-01 00:00:00 BC": "4713-01-01 00:00:00.000001 BC",
    "10000-01-01 00:00:00": "10000-01-01 00:00:00.000001",
    "200000-01-01 00:00:00.000001": "200000-01-01 00:00:00.000002",
}
INFINITIES = ["infinity", "-infinity"]
UUIDS = {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"}

POSTGRES_TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'ok', 'very happy');
    CREATE TYPE pair AS (n int, label text);
    CREATE DOMAIN price AS numeric(10, 2);
    CREATE DOMAIN birthday AS date;
    CREATE DOMAIN known_birthday AS birthday;
"""
POSTGRES = [
    integers("small", "smallint", "smallint", -(2**15), 2**15 - 1),
    integers("whole", "integer", "int", -(2**31), 2**31 - 1),
    integers("big", "bigint", "bigint", -(2**63), 2**63 - 1),
    Column("flag", "boolean", "boolean", {"t": "f", "f": None}),
    Column("single", "real", "float", FLOATS | NOT_NUMBERS),
    Column("wide", "double precision", "double", DOUBLES | NOT_NUMBERS),
    Column("sized", "numeric(10, 2)", "decimal(10,2)", {"0": "0.01", "-0.5": "0.5", **nines(8, 2)}, ["NaN"]),
    Column("widest", "numeric(38, 10)", "decimal(38,10)", {"1e-10": "0", **nines(28, 10)}),
    Column("huge", "numeric(45, 10)", "string", {"0.0004": "0.0004000001", "NaN": "0", **nines(35, 10)}),
    Column(
        "unsized",
        "numeric",
        "decimal(38,18)",
        {
            "1.5": "1.500000000000000001",
            "1e-18": "0",
            "2." + "0" * 25: "2." + "0" * 17 + "1",
            **nines(20, 18),
        },
        ["NaN", "Infinity", "-Infinity", "1" + "0" * 20, "1e-19", "0.1234567890123456789012"],
    ),
    Column(
        "cash", "money", "string", {"1234.56": "1234.57", "-92233720368547758.08": "-92233720368547758.07"}
    ),
    Column("words", "text", "string", TEXTS),
    Column("bounded", "varchar(5)", "string", {"ab ": "ab", "ééééé": "éééée"}),
    Column("padded", "char(5)", "string", {"ab": " ab", "": None}),
    Column("bytes", "bytea", "binary", {"\\x": "\\x00", "\\x00ff80": "\\x00ff81", "\\x5c78": "\\x5c58"}),
    Column("one_bit", "bit(1)", "boolean", {"1": "0", "0": "1"}),
    Column("bits", "bit(10)", "binary", {"0000000101": "0000000100"}),
    Column("some_bits", "varbit", "string", {"01": "001", "": "0"}),
    Column("on_day", "date", "date", DATES | FAR_DATES, INFINITIES),
    Column(
        "local_at",
        "timestamp",
        "timestamp",
        TIMESTAMPS | FAR_TIMESTAMPS,
        [*INFINITIES, "294276-12-31 23:59:59.999999"],
    ),
    Column(
        "zoned_at",
        "timestamptz",
        "timestamp",
        {**TIMESTAMPS, **FAR_TIMESTAMPS, "2024-01-01 00:00+14": "2024-01-01 00:00+13:59:59"},
        INFINITIES,
    ),
    Column("clock", "time", "string", {"23:59:59.999999": "23:59:59.999998", "24:00:00": "00:00:00"}),
    Column(
        "zoned_clock",
        "timetz",
        "string",
        {"12:00:00+05:45": "11:00:00+04:45", "23:59:59.999999-15:59": "23:59:59.999998-15:59"},
    ),
    Column(
        "span",
        "interval",
        "string",
        {"1 mon": "30 days", "-178000000 years": "-178000000 years 1 us", "1 day -1 us": "1 day"},
    ),
    Column("uid", "uuid", "string", UUIDS),
    Column("doc", "json", "string", {'{"b": 1,  "b": 2}': '{"b": 1, "b": 2}', "null": None}),
    Column(
        "parsed_doc",
        "jsonb",
        "string",
        {'{"n": 1.10, "é": [null]}': '{"n": 1.1, "é": [null]}', "null": '"null"'},
    ),
    Column("markup", "xml", "string", {"<a b='1'>é</a>": "<a b='1'>e</a>"}),
    Column("address", "inet", "string", {"192.0.2.1": "192.0.2.1/31", "2001:db8::1/64": "2001:db8::2/64"}),
    Column("network", "cidr", "string", {"192.0.2.0/24": "192.0.2.0/25"}),
    Column("hardware", "macaddr", "string", {"08:00:2b:01:02:03": "08:00:2b:01:02:04"}),
    Column("spot", "point", "string", {"(0.1,1e22)": "(0.10000000000000002,1e22)"}),
    Column("shape", "polygon", "string", {"((0,0),(1,1),(1,0))": "((0,0),(1,0),(1,1))"}),
    Column("lexemes", "tsvector", "string", {"fat:1 cat:2": "fat:1 cat:3"}),
    Column("feeling", "mood", "string", {"very happy": "ok"}),
    Column("composite", "pair", "string", {'(1,"a ""b""")': '(1,"a ""c""")', "(1,)": '(1,"")', "(,)": None}),
    Column("priced", "price", "decimal(10,2)", {"1.10": "1.11"}, ["NaN"]),
    Column("born", "known_birthday", "date", {"1582-10-12": "1582-10-22"}, ["infinity"]),
    Column("numbers", "int4range", "string", {"[1,5)": "[1,5]", "empty": "(,)"}),
    Column("period", "tsrange", "string", {"[2024-03-10 02:30,infinity)": "[2024-03-10 02:30,)"}),
    Column("zoned_period", "tstzrange", "string", {"[2024-03-10 02:30+00,)": "(2024-03-10 02:30+00,)"}),
    Column("gaps", "int4multirange", "string", {"{[1,3),[5,7)}": "{[1,3),[5,8)}"}),
    Column(
        "wholes",
        "int[]",
        "array<int>",
        {"{1,23}": "{12,3}", "{}": None, "{NULL}": "{}", "{1,NULL}": "{NULL,1}"},
        ["{{1,2},{3,4}}", "[0:1]={1,2}"],
    ),
    Column(
        "grid",
        "int[][]",
        "array<array<int>>",
        {"{{1,2},{3,NULL}}": "{{1,2,3,NULL}}", "{}": "{{NULL}}"},
        ["{1,2}", "{{{1}}}"],
    ),
    Column(
        "texts",
        "text[]",
        "array<string>",
        {
            '{"a,b"}': "{a,b}",
            "{NULL}": '{"NULL"}',
            '{"NULL"}': "{NULL}",
            '{""}': "{}",
            '{"say \\"hi\\"","back\\\\slash","{x}"," é "}': '{"say \\"hi\\"","back\\\\slash","{x}"," é"}',
        },
    ),
    Column("singles", "real[]", "array<float>", {"{0.1,1e-45,NaN}": "{0.1,3e-45,NaN}"}),
    Column(
        "wides",
        "float8[]",
        "array<double>",
        {
            "{1e22,5e-324,NULL}": "{1e22,1e-323,NULL}",
            "{NaN,-Infinity,0.1}": "{NaN,-Infinity,0.10000000000000002}",
        },
    ),
    Column(
        "amounts",
        "numeric[]",
        "array<decimal(38,18)>",
        {"{1.5,1e-18,NULL}": "{1.5,2e-18,NULL}"},
        ["{1e-20}", "{1,NaN}"],
    ),
    Column("flags", "boolean[]", "array<boolean>", {"{t,f,NULL}": "{t,f,f}"}),
    Column("blobs", "bytea[]", "array<binary>", {'{"\\\\x00ff","\\\\x"}': '{"\\\\x00","\\\\xff"}'}),
    Column(
        "days",
        "date[]",
        "array<date>",
        {'{1582-10-12,"0044-03-15 BC"}': "{1582-10-12,0044-03-15}"},
        ["{2024-01-01,infinity}"],
    ),
    Column(
        "moments",
        "timestamptz[]",
        "array<timestamp>",
        {'{"2024-03-10 02:30",NULL}': '{"2024-03-10 02:30:00.000001",NULL}'},
    ),
    Column("feelings", "mood[]", "array<string>", {'{ok,"very happy"}': '{"very happy",ok}'}),
]

MYSQL = [
    integers("tiny", "tinyint", "tinyint", -128, 127),
    integers("flag", "tinyint(1)", "tinyint", -128, 127),
    integers("small", "smallint", "smallint", -(2**15), 2**15 - 1),
    integers("medium", "mediumint", "int", -(2**23), 2**23 - 1),
    integers("whole", "int", "int", -(2**31), 2**31 - 1),
    integers("big", "bigint", "bigint", -(2**63), 2**63 - 1),
    integers("u_tiny", "tinyint unsigned", "smallint", 0, 2**8 - 1),
    integers("u_small", "smallint unsigned", "int", 0, 2**16 - 1),
    integers("u_whole", "int unsigned", "bigint", 0, 2**32 - 1),
    integers("u_big", "bigint unsigned", "decimal(20,0)", 0, 2**64 - 1),
    integers("filled", "int(6) zerofill", "bigint", 0, 2**32 - 1),
    Column("single", "float", "float", FLOATS),
    Column("wide", "double", "double", DOUBLES),
    Column("sized", "decimal(10, 2)", "decimal(10,2)", {"0": "0.01", "-0.5": "0.5", **nines(8, 2)}),
    Column("widest", "decimal(38, 10)", "decimal(38,10)", {"0.0000000001": "0", **nines(28, 10)}),
    Column("huge", "decimal(65, 30)", "string", {"0.0004": "0.0004" + "0" * 25 + "1", **nines(35, 30)}),
    Column("words", "longtext", "string", {**TEXTS, Sql("concat('a', char(0), 'b')"): "a b"}),
    Column("bounded", "varchar(5)", "string", {"ab ": "ab", "ab": "AB", "ééééé": "éééée"}),
    Column("padded", "char(5)", "string", {"ab": " ab", "": None}),
    Column(
        "western",
        "varchar(5) CHARACTER SET latin1",
        "string",
        hexadecimal({"81": "8d", "80": "a4", "e9": "65"}),
    ),
    Column("sixteen", "varchar(5) CHARACTER SET utf16", "string", {"é\U0001f600": "é\U0001f601"}),
    Column("fixed_bytes", "binary(3)", "binary", hexadecimal({"ff": "ff0001"})),
    Column("some_bytes", "varbinary(5)", "binary", hexadecimal({"": "00", "6120": "61", "80": "81"})),
    Column("bytes", "blob", "binary", hexadecimal({"00ff80": "00ff81"})),
    Column("one_bit", "bit(1)", "boolean", {1: 0, 0: 1}),
    Column("eight_bits", "bit(8)", "binary", {0: 1, 5: 4, 255: 254}),
    Column("all_bits", "bit(64)", "binary", {1: 0, 2**64 - 1: 2**64 - 2}),
    Column("on_day", "date", "date", DATES, ["0000-00-00", "2024-00-10", "2024-01-00", "2023-02-30"]),
    Column(
        "local_at", "datetime(6)", "timestamp", TIMESTAMPS, ["0000-00-00 00:00:00", "2024-00-00 12:00:00"]
    ),
    Column("to_the_second", "datetime", "timestamp", {"2024-03-10 02:30:00": "2024-03-10 02:30:01"}),
    Column(
        "zoned_at",
        "timestamp(6) NULL",
        "timestamp",
        {
            **CLOCK_CHANGES,
            "1970-01-01 00:00:01": "1970-01-01 00:00:01.000001",
            "2038-01-19 03:14:07.999999": "2038-01-19 03:14:07.999998",
        },
        ["0000-00-00 00:00:00"],
    ),
    Column(
        "clock",
        "time",
        "string",
        {"30:00:00": "06:00:00", "838:59:59": "838:59:58", "-838:59:59": "838:59:59"},
    ),
    Column(
        "fine_clock",
        "time(6)",
        "string",
        {"23:59:59.999999": "23:59:59.999998", "-00:00:00.000001": "00:00:00.000001"},
    ),
    Column("in_year", "year", "smallint", {0: 2000, 1901: 1902, 2155: 2154}),
    Column(
        "feeling", "enum('ok', 'very happy', '2', '')", "string", {"ok": "very happy", "2": "ok", "": None}
    ),
    Column("choices", "set('a', 'b', 'long one')", "string", {"a,long one": "a,b,long one", "": "a"}),
    Column("doc", "json", "string", {'{"n": 1.5,  "é": [null]}': '{"n": 1.5,  "e": [null]}', "null": None}),
    Column(
        "shape",
        "geometry",
        "binary",
        {Sql("ST_GeomFromText('POINT(1 0.1)')"): Sql("ST_GeomFromText('POINT(1 0.10000000000000002)')")},
    ),
]
MARIADB = [
    *MYSQL,
    Column("uid", "uuid", "string", UUIDS),
    Column("address", "inet6", "string", {"2001:db8::1": "2001:db8::2"}),
]
