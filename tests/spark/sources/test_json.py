import gzip
import json
from collections import Counter
from decimal import Decimal

import pytest

from lakelogic_spark.compiler.casts.convert import cast
from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.sources.files.json import reader as json_reader
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.types import STRING, parse_type
from tests.spark.sources.reading import Result, write

RECORDS = [
    {"id": 1, "näme": 'Zoë "}\n{" 😀', "score": 1.5, "ok": True, "tags": ["a"], "at": {"x": 1}},
    {"at": None, "tags": [], "ok": False, "score": 2, "näme": "1.50", "id": 9007199254740993},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
TYPES = {
    "id": "bigint",
    "näme": "string",
    "score": "double",
    "ok": "boolean",
    "tags": "array<string>",
    "at": "struct<x:bigint>",
}


def by_id(found):
    return sorted(found.good, key=lambda row: row["id"])


@pytest.mark.main_path
def test_clean_lines_keep_their_natural_types(spark, tmp_path):
    found = Result(spark, write(tmp_path, {"a.jsonl": "\ufeff" + LINES + "\n \n"}) / "a.jsonl")
    assert (found.types, by_id(found), found.bad) == (TYPES, RECORDS, {})


@pytest.mark.main_path
def test_records_are_the_same_however_they_were_saved(spark, tmp_path):
    files = {
        "array.json": json.dumps(RECORDS),
        "pretty.json": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
        "objects.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
        "wide.json": json.dumps(RECORDS, indent=1, ensure_ascii=False).encode("utf-16"),
        "wide.jsonl": LINES.encode("utf-16"),
        "gzip.jsonl.gz": gzip.compress(LINES.encode()),
        "one.json": json.dumps(RECORDS[0], indent=2),
        "none.json": "[]",
    }
    found = Result(spark, write(tmp_path, files), options={"multiLine": "true"})
    assert (found.types, found.bad) == (TYPES, {})
    assert by_id(found) == [RECORDS[0]] * 7 + [RECORDS[1]] * 6


@pytest.mark.main_path
@pytest.mark.parametrize("template", ["%s\n%s\n", "[%s,\n%s]"])
def test_values_that_fit_no_one_type_are_exact_text(spark, tmp_path, template):
    content = template % (
        '{"id": 1, "long": 0.12345678901234567890123, "mixed": 1e3, "price": 1.10, "zip": 7, "Key": 1,'
        ' "wide": 9007199254740993, "geo": [{"lat": 0.30000000000000004, "n": 0.5}]}',
        '{"id": 2, "long": 12345678901234567890123, "mixed": {"a": [1.10, "x"]}, "price": 2, "KEY": 2,'
        ' "wide": 0.5, "geo": [null]}',
    )
    expected = {"price": "decimal(5,2)", "ZIP": "string"}
    found = Result(spark, write(tmp_path, {"a.json": content}), expected=expected)
    assert found.columns == ["id", "long", "mixed", "price", "zip", "Key", "wide", "geo"]
    assert [list(row.values())[1:] for row in by_id(found)] == [
        ["0.12345678901234567890123", "1e3", "1.10", "7", 1, "9007199254740993"]
        + [[{"lat": "0.30000000000000004", "n": 0.5}]],
        ["12345678901234567890123", '{"a":[1.10,"x"]}', "2", None, 2, "0.5", [None]],
    ]


@pytest.mark.main_path
def test_keys_and_types_that_appear_beyond_the_sample(spark, tmp_path):
    content = "".join(f'{{"id": {n}, "v": {n}, "o": {{"a": 1}}}}\n' for n in range(5000))
    content += '{"id": 5000, "late": true, "v": 1.000000000000000000001, "o": {"b": "x"}}\n'
    found = Result(spark, write(tmp_path, {"a.json": content}))
    assert (len(found.good), found.bad) == (5001, {})
    assert by_id(found)[-2:] == [
        {"id": 4999, "v": "4999", "o": {"a": 1, "b": None}, "late": None},
        {"id": 5000, "v": "1.000000000000000000001", "o": {"a": None, "b": "x"}, "late": True},
    ]


def test_values_that_are_less_simple_than_the_samples_are_kept_or_refused_as_anywhere(spark, tmp_path):
    def line(*values):
        return '{"id":%s,"text":%s,"whole":%s,"real":%s}' % values  # noqa: UP031

    late = [
        line(3000, "null", "null", "null"),
        line(3001, r'"é \"q\" \/"', 2**53 + 1, "12345678.123456789"),
    ]
    bad = [line(3002, r'"\q"', 1, 0.5), line(3003, '"a"', "01", 0.5), line(3004, '"a"', 1, "1.")]
    simple = [line(n, '"a-z [^&] ${x}"', -n, -0.25) for n in range(3000)]
    found = Result(spark, write(tmp_path, {"a.json": "\n".join([*simple, *late, *bad])}))
    assert [list(row.values()) for row in by_id(found)[2999:]] == [
        [2999, "a-z [^&] ${x}", -2999, "-0.25"],
        [3000, None, None, None],
        [3001, 'é "q" /', 2**53 + 1, "12345678.123456789"],
    ]
    assert (len(found.good), set(found.bad)) == (3002, set(bad))


@pytest.mark.main_path
def test_a_line_that_is_not_one_object_keeps_its_text(spark, tmp_path):
    bad = {
        '{"a": 2': "not exactly one",
        '{"a":5}{"a":6}': "not exactly one",
        '{"a":7} junk': "not exactly one",
        '{"a":7,}': "not exactly one",
        "null": "not exactly one",
        "[]": "array",
        '[{"a":1},{"a":2}]': "array",
        '{"a":8,"a":9}': "same key twice",
        '{"a":8,"A":9}': "same key twice",
        "{'a':1}": "not strict JSON",
        '{"a":' + "[" * 40 + "]" * 40 + "}": "nested more than",
        '{"é":"\ufffd"}': "not utf-8",
    }
    content = "\n".join(['{"a": 1, "é": "x"}', *bad, "{}", '{"a": 3}']).encode()
    found = Result(spark, write(tmp_path, {"a.json": content.replace("\ufffd".encode(), b"\xff")}))
    assert found.rows == Counter([(1, "x"), (None, None), (3, None)])
    assert found.bad.keys() == bad.keys()
    assert all(bad[raw] in cause for raw, cause in found.bad.items())
    assert found.source.frame.where(f"{hidden.RAW} IS NOT NULL").count() == len(bad)


def test_a_broken_document_is_one_bad_row(spark, tmp_path):
    broken = {"cut.json": '[{"a": 1},\n{"a"', "junk.json": '[{"a": 1}] x', "comma.json": '[{"a": 1},]'}
    found = Result(spark, write(tmp_path, {**broken, "mixed.json": '[{"a": 2}, 1.50, null]'}))
    assert (found.good, set(found.bad)) == ([{"a": 2}], {*broken.values(), "1.50", "null"})


def test_an_object_used_as_a_dictionary_is_text(spark, tmp_path):
    content = "".join(f'{{"id": {n}, "by": {{"k{n}": {n}.50}}}}\n' for n in range(300))
    found = Result(spark, write(tmp_path, {"a.json": content}))
    assert by_id(found) == [{"id": n, "by": f'{{"k{n}":{n}.50}}'} for n in range(300)]


def test_limits(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(json_reader, "MAX_DOCUMENT_BYTES", 5)
    write(tmp_path, {"big.json": '[{"a": 1}]', "keys.json": json.dumps({f"k{n}": 1 for n in range(2001)})})
    with pytest.raises(RunError, match="Save it as JSON Lines"):
        Result(spark, tmp_path / "big.json")
    with pytest.raises(RunError, match="too many different keys"):
        Result(spark, tmp_path / "keys.json")


@pytest.mark.parametrize("template", ["%s\n%s\n%s\n", "[%s,\n%s,\n%s]"])
def test_a_value_too_long_for_spark_is_one_bad_record(spark, tmp_path, template):
    long = json.dumps({"id": 2, "s": 'a "b" ' + "x" * 21_000_000})
    found = Result(spark, write(tmp_path, {"a.json": template % ('{"id": 1, "s": "a"}', long, '{"id": 3}')}))
    assert by_id(found) == [{"id": 1, "s": "a"}, {"id": 3, "s": None}]
    ((raw, cause),) = found.bad.items()
    assert "more than 20,000,000 characters" in cause and "xxx" in raw[:50]


def test_a_number_too_long_for_spark_is_one_bad_record(spark, tmp_path):
    found = Result(spark, write(tmp_path, {"a.json": f'{{"n": {"9" * 30}}}\n{{"n": {"9" * 1001}}}\n'}))
    assert found.good == [{"n": "9" * 30}] and "1,000 digits" in next(iter(found.bad.values()))


def test_flatten_nested(spark, tmp_path):
    write(tmp_path, {"a.json": '{"id": 1, "a": {"b": {"c": 2}, "d": [3]}, "e": {"f": 4}, "e_f": 5}'})
    found = Result(spark, tmp_path / "a.json", flatten_nested=("A",))
    assert found.good == [{"id": 1, "a_b_c": 2, "a_d": [3], "e": {"f": 4}, "e_f": 5}]
    with pytest.raises(RunError, match="two columns named 'e_f'"):
        Result(spark, tmp_path / "a.json", flatten_nested=True)
    with pytest.raises(SpecError, match="Did you mean 'id'"):
        Result(spark, tmp_path / "a.json", flatten_nested=("idd",))


def test_flatten_nested_opens_json_text_and_keeps_what_is_not(spark, tmp_path):
    write(tmp_path, {"a.csv": 'id;p;q\n1;{"x": {"y": 1}};{"z": 1.10}\n2;;oops\n'})
    found = Result(spark, tmp_path, flatten_nested=True, expected={"q_z": "decimal(3,2)"})
    assert by_id(found) == [
        {"id": "1", "p_x_y": 1, "q": '{"z": 1.10}', "q_z": "1.10"},
        {"id": "2", "p_x_y": None, "q": "oops", "q_z": None},
    ]


def test_wide_records_long_values_and_odd_keys(spark, tmp_path):
    record = {"": 0, "a.b`${x}": 1, "long": '"\n' * 100_000, **{f"key {n}": n for n in range(300)}}
    found = Result(spark, write(tmp_path, {"a.json": json.dumps(record) + "\n{"}))
    assert found.good == [{key or "_c0": value for key, value in record.items()}]
    assert list(found.bad) == ["{"]


@pytest.mark.main_path
def test_json_text_keeps_its_digits_when_cast_to_a_nested_type(spark):
    converted = cast("v", STRING, parse_type("struct<a:array<decimal(38,23)>,b:string>")).value
    text = '{"a": [0.12345678901234567890123], "b": 1.10}'
    (row,) = spark.sql(f"SELECT {converted} FROM VALUES ('{text}') AS t(v)").collect()
    assert tuple(row[0]) == ([Decimal("0.12345678901234567890123")], "1.10")


def test_a_late_key_after_many_numbers_of_mixed_kinds_is_found(spark, tmp_path):
    """Were each number tried again as the other kind, the last line would take 2^60 steps."""

    def line(number, more=""):
        return "{" + ",".join(f'"k{n}":{number}' for n in range(60)) + more + "}\n"

    text = line(1) + line(10**30) + "\n" * 70_000 + line(2, ',"late":true')
    result = Result(spark, write(tmp_path, {"a.jsonl": text}))
    assert [(row["k59"], row["late"]) for row in result.good] == [
        ("1", None),
        (str(10**30), None),
        ("2", True),
    ]
