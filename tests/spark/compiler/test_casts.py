"""Lossless casts. Expected values are written by the rules in the docs, as text."""

import pytest

from lakelogic_spark.compiler.casts.convert import PLAIN, cast, from_text
from lakelogic_spark.spec.values import ValueFormat, date_format
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import STRING, parse_type
from tests.helpers import frame

BAD = "<quarantined>"

FROM_TEXT = {
    "int": {
        "7": "7", " 7 ": "7", "\t7\xa0": "7", "007": "7", "+5": "5", "1.0": "1", "1e3": "1000", "-2.000": "-2",
        "1,234,567": "1234567", "": None, "  ": None, None: None, "1.5": BAD, "12d": BAD, "seven": BAD,
        "99999999999": BAD, "1,234": BAD, "1e-30": BAD, "1.0000000000000000000001": BAD, "1e400": BAD, "0x10": BAD,
    },
    "bigint": {"9007199254740993": "9007199254740993", "9007199254740993.0": "9007199254740993", "9223372036854775808": BAD},
    "double": {
        "0.1": "0.1", " 1e3 ": "1000.0", ".5": "0.5", "NaN": "NaN", "-inf": "-Infinity", "0e9": "0.0", "1,234.5": "1234.5",
        "12d": BAD, "1f": BAD, "0x1p3": BAD, "1e400": BAD, "1e-400": BAD, "1,5": BAD, "1,234": BAD, "": None,
    },
    "float": {"0.1": "0.1", "1e39": BAD},
    "decimal(5,2)": {"1.5": "1.50", "1.005": "1.01", "1e2": "100.00", "999.995": BAD, "NaN": BAD, "1f": BAD, " ": None},
    "boolean": {"yes": "true", " TRUE ": "true", "0": "false", "n": "false", "on": BAD, "2": BAD, "": None},
    "date": {
        "2024-01-05": "2024-01-05", "2024-1-5": "2024-01-05", " 2024-01-05 ": "2024-01-05", "20240105": "2024-01-05",
        "2024/01/05": "2024-01-05", "2024-01-05T23:30:00-05:00": "2024-01-05", "5 Jan 2024": "2024-01-05",
        "05-DEC-2024": "2024-12-05", "September 5, 2024": "2024-09-05", "25/12/2024": "2024-12-25",
        "12/25/2024": "2024-12-25", "05.05.2024": "2024-05-05", "01/02/2024": BAD, "1/11/2024": BAD, "25/12/24": BAD, "2024": BAD,
        "12:30": BAD, "123456": BAD, "2024-02-30": BAD, "2024-01-05 junk": BAD, "2024-01-05 25:61": BAD, "today": BAD, "": None,
    },
    "timestamp": {
        "2024-01-05 09:00:00": "2024-01-05 09:00:00", "2024-01-05T09:00-05:00": "2024-01-05 14:00:00",
        "2024-01-05": "2024-01-05 00:00:00", "2024-01-05T09:00:00.123456000Z": "2024-01-05 09:00:00.123456",
        "Jan 5, 2024, 3:05 PM": "2024-01-05 15:05:00", "12/25/2024 12:10:09 AM": "2024-12-25 00:10:09",
        "2024-01-05T09:00:00.250Z": "2024-01-05 09:00:00.25", "2024-01-05 09:00:61": BAD,
        "2024-01-05T09:00:00.123456789": BAD, "12:30": BAD, "2024": BAD, "1704445200": BAD,
    },
    "timestamp_ntz": {"2024-03-10 02:30:00": "2024-03-10 02:30:00", "2024-01-05T23:30:00-05:00": BAD},
    "varchar(2)": {"ab": "ab", "abc": BAD, "": ""},
    "array<int>": {'[1, "2", null]': "[1,2,null]", '[1,"x"]': BAD, "[1.5]": BAD, "7": BAD, "[1] junk": BAD, "": None},
    "struct<a:int,b:string>": {'{"b": "x", "A": 1}': '{"a":1,"b":"x"}', '{"a": 1, "c": 2}': BAD, '{"a": "x"}': BAD},
    "map<string,int>": {'{"k": 1}': '{"k":1}', '{"k": "x"}': BAD},
}  # fmt: skip

STATED = [
    (
        "double",
        ValueFormat(decimal_comma=True),
        {"1,5": "1.5", "1.234,5": "1234.5", "1.234": "1234.0", "1.5": BAD},
    ),
    ("int", ValueFormat(thousands=","), {"1,234": "1234", "1,23": BAD, "12,34,567": "1234567"}),
    ("int", ValueFormat(thousands=" "), {"1 234": "1234", " 1\xa0234 ": "1234", "1 23": BAD}),
    (
        "double",
        ValueFormat(thousands="'", decimal_comma=True),
        {"-1'234,5": "-1234.5", ",5e1": "5.0", "1.5": BAD},
    ),
    ("double", ValueFormat(thousands="-"), {"-1-234": "-1234.0", "1e-3": "0.001"}),
    ("decimal(9,2)", ValueFormat(implied_decimals=2), {"12345": "123.45"}),
    ("int", ValueFormat(null_values=("N/A",)), {"N/A": None, "n/a": BAD}),
    (
        "date",
        ValueFormat(date_formats=(date_format("%d/%m/%Y"),)),
        {
            "01/02/2024": "2024-02-01",
            "1/2/1924": "1924-02-01",
            "2024-03-04": "2024-03-04",
            "03/25/2024": BAD,
            "30/02/2024": BAD,
        },
    ),
    (
        "timestamp",
        ValueFormat(date_formats=(date_format("MM/dd/yyyy hh:mm a"),)),
        {"01/02/1960 03:04 PM": "1960-01-02 15:04:00"},
    ),
]

TYPED = [
    ("double", "int", {1.0: "1", 1.9: BAD, 3e10: BAD, float("nan"): BAD}),
    ("double", "bigint", {2.0**63: BAD}),
    ("bigint", "int", {7: "7", 3_000_000_000: BAD}),
    ("double", "float", {0.1: "0.1", 1e300: BAD, 0.0: "0.0"}),
    ("float", "double", {0.1: "0.1"}),
    ("double", "decimal(5,2)", {1.239: "1.24", 1e9: BAD}),
    ("int", "boolean", {1: "true", 0: "false", 2: BAD}),
    ("int", "date", {20240105: "2024-01-05", 2024: BAD}),
    ("bigint", "timestamp", {1704445200: BAD}),
    ("timestamp", "date", {"2024-01-05 23:59:59": "2024-01-05"}),
    ("binary", "string", {b"ok": "ok", b"\xff": BAD}),
]


def converted(spark, source, target, inputs, values=PLAIN, utc=True):
    kind = parse_type(target)
    result = cast("v", parse_type(source), kind, values, utc=utc)
    rows = frame(spark, f"n int, v {source}", list(enumerate(inputs)))
    forms = [as_text(value, kind) for value in (result.value, result.inline or result.value)]
    found = sorted(rows.selectExpr("n", *forms, result.ok()).collect())
    assert [row[1] for row in found] == [row[2] for row in found]
    return {given: text if ok else BAD for given, (_, text, _, ok) in zip(inputs, found, strict=True)}


@pytest.fixture(params=["true", "false"], ids=["ansi", "legacy"])
def any_ansi(spark, request):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", request.param)
    yield
    spark.conf.set("spark.sql.ansi.enabled", before)


@pytest.mark.main_path
@pytest.mark.parametrize("target", FROM_TEXT)
def test_text_is_converted_or_refused(spark, any_ansi, target):
    assert converted(spark, "string", target, list(FROM_TEXT[target])) == FROM_TEXT[target]


@pytest.mark.parametrize(("target", "values", "expected"), STATED)
def test_stated_spellings(spark, target, values, expected):
    assert converted(spark, "string", target, list(expected), values) == expected


@pytest.mark.parametrize(("source", "target", "expected"), TYPED)
def test_typed_values_are_converted_or_refused(spark, any_ansi, source, target, expected):
    assert converted(spark, source, target, list(expected)) == expected


def test_structs_are_cast_by_name(spark):
    result = cast("v", parse_type("struct<b:string,a:string>"), parse_type("struct<a:int,b:int>"))
    rows = spark.sql("SELECT named_struct('b', b, 'a', '2') AS v FROM VALUES ('1'), ('x') AS t(b)")
    assert [tuple(row) for row in rows.selectExpr(f"to_json({result.value})", result.ok()).collect()] == [
        ('{"a":2,"b":1}', True),
        (None, False),
    ]


def test_a_time_that_the_clocks_skipped_is_refused(spark):
    spark.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        expected = {
            "2024-03-10 02:30:00": BAD,
            "2024-03-10 02:30:00Z": "2024-03-09 21:30:00",
            "2024-03-10 03:30": "2024-03-10 03:30:00",
        }
        assert converted(spark, "string", "timestamp", list(expected), utc=False) == expected
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_quarantined_text_restores_each_type(spark):
    samples = {
        "binary": "X'00FF'", "double": "1.0E-300D", "timestamp": "TIMESTAMP '2024-01-05 09:00:00.000001'",
        "array<timestamp>": "array(TIMESTAMP '2024-01-05 09:00:00.000001', NULL)",
        "struct<a:binary,b:array<int>>": "named_struct('a', X'FF', 'b', array(1, 2))",
    }  # fmt: skip
    rows = spark.sql(f"SELECT {', '.join(f'{sql} AS c{n}' for n, sql in enumerate(samples.values()))}")
    kinds = [parse_type(name) for name in samples]
    same = [f"{from_text(as_text(f'c{n}', kind), kind).value} = c{n}" for n, kind in enumerate(kinds)]
    assert list(rows.selectExpr(*same).first()) == [True] * len(samples)
    assert from_text("x", STRING).value == "x"
