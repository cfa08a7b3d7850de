"""`compare` on small tables. Each action costs about a second, so one table holds many cases."""

import json
import struct

import pytest
from chispa import assert_df_equality

from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.reconcile import compare as reconcile
from lakelogic_spark.reconcile.compare import compare

EQUAL, CHANGED = False, True


def rows(spark, columns, *values):
    return spark.sql(f"SELECT * FROM VALUES {', '.join(values)} AS t({columns})")


def counts(result):
    return result.missing, result.extra, result.changed


@pytest.fixture
def hashes_decide(monkeypatch):
    """As on large tables: only the rows that the first scan points at are compared."""
    monkeypatch.setattr(reconcile, "SMALL_ROWS", 0)


def changed_cases(spark, cases, rules=None):
    """Row n holds case n in column n, and NULL elsewhere, so that no case hides behind another."""
    sides = [
        spark.range(len(cases)).selectExpr(
            "id",
            *(
                f"IF(id = {n}, {case[side]}, NULL) AS `{name}`"
                for n, (name, case) in enumerate(cases.items())
            ),
        )
        for side in (0, 1)
    ]
    result = compare(*sides, ["id"], rules=rules, sample=0)
    assert result.columns == {name: 1 for name, case in cases.items() if case[2]}
    assert counts(result) == (0, 0, len(result.columns))
    return result


SCALARS = {
    "bigints past 2**53": ("9007199254740992L", "9007199254740993L", CHANGED),
    "bigint rounded by a double": ("9007199254740993L", "9007199254740992D", CHANGED),
    "largest bigint and 2**63": ("9223372036854775807L", "9223372036854775808D", CHANGED),
    "int and bigint": ("7", "7L", EQUAL),
    "int and double": ("7", "7D", EQUAL),
    "fraction cut by an int": ("7.5D", "7", CHANGED),
    "decimal scales": ("CAST(18 AS DECIMAL(9,2))", "CAST(18 AS DECIMAL(14,4))", EQUAL),
    "same unscaled digits": ("CAST(1.5 AS DECIMAL(9,2))", "CAST(15 AS DECIMAL(9,1))", CHANGED),
    "decimals too wide to unite": ("CAST(5 AS DECIMAL(38,0))", "CAST(5 AS DECIMAL(38,30))", EQUAL),
    "overflow is not NULL": ("CAST(1e30 AS DECIMAL(38,0))", "CAST(NULL AS DECIMAL(38,30))", CHANGED),
    "double and decimal": ("0.1D", "0.10", EQUAL),
    "double cut to a float": ("0.1D", "0.1F", CHANGED),
    "NaN": ("double('NaN')", "double('NaN')", EQUAL),
    "negative zero": ("double('-0.0')", "0D", EQUAL),
    "boolean and number": ("TRUE", "1", EQUAL),
    "boolean and two": ("TRUE", "2", CHANGED),
    "one instant": ("TIMESTAMP '2024-01-05 09:00:00-05:00'", "TIMESTAMP '2024-01-05 14:00:00Z'", EQUAL),
    "a microsecond": ("TIMESTAMP '2024-01-05 08:00:00'", "TIMESTAMP '2024-01-05 08:00:00.000001'", CHANGED),
    "midnight and date": ("TIMESTAMP_NTZ '2024-01-05 00:00:00'", "DATE '2024-01-05'", EQUAL),
    "time cut by a date": ("TIMESTAMP '2024-01-05 08:00:00'", "DATE '2024-01-05'", CHANGED),
    "intervals": ("INTERVAL '1' DAY", "INTERVAL '24' HOUR", EQUAL),
    "bytes": ("X'FF01'", "X'FE01'", CHANGED),
    "NULL and empty": ("CAST(NULL AS STRING)", "''", CHANGED),
    "NULL and its name": ("CAST(NULL AS STRING)", "'null'", CHANGED),
    "untyped NULL": ("NULL", "CAST(NULL AS INT)", EQUAL),
    "padding": ("'ab   '", "'ab'", CHANGED),
}
TEXTS = {
    "rounded by the widest decimal": ("'1.5'", "CAST(2 AS DECIMAL(38,0))", CHANGED),
    "zeros past the widest decimal": ("'2.00'", "CAST(2 AS DECIMAL(38,0))", EQUAL),
    "rounded by a double": ("'9007199254740993'", "9007199254740992D", CHANGED),
    "held by a double": ("'9007199254740992'", "9007199254740992D", EQUAL),
    "text and number": ("'007'", "7", EQUAL),
    "text that does not convert": ("CAST(NULL AS INT)", "'seven'", CHANGED),
    "empty text and NULL number": ("''", "CAST(NULL AS INT)", CHANGED),
    "text rounded by a decimal": ("'1.005'", "CAST(1.01 AS DECIMAL(9,2))", CHANGED),
    "text and decimal": ("'1.5'", "CAST(1.5 AS DECIMAL(9,2))", EQUAL),
    "text and date": ("'2024-01-05'", "DATE '2024-01-05'", EQUAL),
    "text cut by a date": ("'2024-01-05 08:00:00'", "DATE '2024-01-05'", CHANGED),
    "JSON text and array": ("'[1, 2]'", "array(1, 2)", EQUAL),
}
NESTED = {
    "map order": ("map('a', 1, 'b', 2)", "map('b', 2L, 'a', 1L)", EQUAL),
    "map values swapped": ("map('a', 1, 'b', 2)", "map('a', 2, 'b', 1)", CHANGED),
    "array boundaries": ("array(array(1, 2), array(3))", "array(array(1), array(2, 3))", CHANGED),
    "array order": ("array(1, 2)", "array(2, 1)", CHANGED),
    "place of a NULL": ("array(1, NULL)", "array(NULL, 1)", CHANGED),
    "empty and NULL array": ("CAST(array() AS ARRAY<INT>)", "CAST(NULL AS ARRAY<INT>)", CHANGED),
    "struct by name": ("named_struct('a', 1, 'b', 2)", "named_struct('B', 2L, 'a', 1.0)", EQUAL),
    "struct by position": ("named_struct('a', 1, 'b', 2)", "named_struct('b', 1, 'a', 2)", CHANGED),
    "field lost": ("named_struct('a', 1, 'b', 2)", "named_struct('a', 1)", CHANGED),
    "struct of NULL": ("named_struct('a', CAST(NULL AS INT))", "CAST(NULL AS STRUCT<a: INT>)", CHANGED),
    "maps in an array": ("array(map(1, double('-0.0'), 2, 1D))", "array(map(2, 1D, 1, 0D))", EQUAL),
    "nested microsecond": (
        "array(TIMESTAMP '2024-01-05 08:00:00')",
        "array(TIMESTAMP '2024-01-05 08:00:00.000001')",
        CHANGED,
    ),
}
SPARK_4 = {
    "variant key order": ("""parse_json('{"a":1,"b":2}')""", """parse_json('{"b":2,"a":1}')""", EQUAL),
    "variant text and number": ("parse_json('1')", """parse_json('"1"')""", CHANGED),
    "variant and JSON text": ("parse_json('[1,2]')", "'[1, 2]'", EQUAL),
    "variant and number": ("parse_json('1')", "1", EQUAL),
    "variant in an array": ("array(parse_json('1'))", "array(parse_json('2'))", CHANGED),
    "collation": ("'a' COLLATE UTF8_LCASE", "'A' COLLATE UTF8_LCASE", CHANGED),
    "collation on one side": ("'a' COLLATE UTF8_LCASE", "'a'", EQUAL),
    "nested collation": ("array('a' COLLATE UTF8_LCASE)", "array('A' COLLATE UTF8_LCASE)", CHANGED),
}


@pytest.mark.main_path
def test_scalars_match_by_value_across_types(spark, hashes_decide):
    result = changed_cases(spark, SCALARS)
    shown = {name: values for example in result.examples for name, values in example.columns.items()}
    assert shown["bytes"] == ("FF01", "FE01")
    assert shown["same unscaled digits"] == ("1.50", "15.0")
    assert shown["NULL and empty"] == (None, "")
    assert result.schema.retyped["int and bigint"] == ("int", "bigint")


def test_text_compares_as_the_other_sides_type(spark, hashes_decide):
    changed_cases(spark, TEXTS)


@pytest.mark.main_path
def test_nested_values(spark, hashes_decide):
    changed_cases(spark, NESTED)


def test_variants_and_collations(spark, hashes_decide):
    if spark.version < "4":
        pytest.skip("Spark 4 added these types")
    changed_cases(spark, SPARK_4)


def test_column_rules(spark, hashes_decide):
    noon = "TIMESTAMP '2024-01-05 12:00:0{}'".format
    ruled = {
        "ignored": ("1", "array(2)", EQUAL, "ignore"),
        "trimmed": ("'\\t a '", "'a'", EQUAL, {"trim": True}),
        "trim keeps case": ("' a'", "'A'", CHANGED, "trim"),
        "case": ("'Größe '", "'GRÖßE'", EQUAL, ["ignore_case", "trim"]),
        "empty": ("''", "CAST(NULL AS INT)", EQUAL, "empty_as_null"),
        "space is not empty": ("' '", "CAST(NULL AS STRING)", CHANGED, "empty_as_null"),
        "at the tolerance": ("1.00", "1.01", EQUAL, {"tolerance": 0.01}),
        "doubles at the tolerance": ("1.00D", "1.01D", EQUAL, {"tolerance": 0.01}),
        "past the tolerance": ("1.00", "1.011", CHANGED, {"tolerance": 0.01}),
        "NULL is never near": ("0", "CAST(NULL AS INT)", CHANGED, {"tolerance": 5}),
        "infinity is never near": ("double('inf')", "double('-inf')", CHANGED, {"tolerance": 5}),
        "gap past bigint": ("9223372036854775807L", "-9223372036854775807L", CHANGED, {"tolerance": 5}),
        "seconds": (noon(0), noon(2), EQUAL, {"tolerance": 2}),
        "too many seconds": (noon(0), noon(2.5), CHANGED, {"tolerance": 2}),
    }
    result = changed_cases(spark, ruled, {name: case[3] for name, case in ruled.items()})
    assert result.tolerated == 3


@pytest.mark.main_path
def test_rows_that_fool_simple_hashes(spark, hashes_decide):
    source = rows(
        spark, "id, a, b",
        "(1, 'red', '')", "(2, 'tan', '')", "(3, 'sun', 'set')", "(4, 'k', NULL)", "(NULL, 'same', '')",
        "(5, 'oak', '')", "(5, 'oak', '')", "(7, 'x', '')", "(7, 'y', '')", "(8, 'x', '')", "(8, 'y', '')",
    ).selectExpr("CAST(id AS DECIMAL(38,10)) AS id", "a", "b")  # fmt: skip
    target = rows(
        spark, "B, ID, A",
        "('', 1L, 'tan')", "('', 2, 'red')", "('nset', 3, 'su')", "('k', 4, NULL)", "('', NULL, 'same')",
        "('', 6, 'fir')", "('', 6, 'fir')", "('', 7, 'y')", "('', 7, 'x')", "('', 8, 'x')", "('', 8, 'z')",
    )  # fmt: skip
    views = spark.catalog.listTables()
    result = compare(source, target, "id", buckets=1, sample=0)

    assert (counts(result), result.columns, bool(result)) == ((3, 3, 4), {"a": 4, "b": 2}, False)
    assert "not unique" in result.warnings[0]
    found = result.differences.selectExpr(
        "kind", "int(double(key.id)) id", "columns", "source.a s", "target.a t"
    )
    wanted = rows(
        spark, "kind, id, columns, s, t",
        "('changed', 1, array('a'), 'red', 'tan')", "('changed', 2, array('a'), 'tan', 'red')",
        "('changed', 3, array('a', 'b'), 'sun', 'su')", "('changed', 4, array('a', 'b'), 'k', NULL)",
        *["('missing', 5, array(), 'oak', NULL)", "('extra', 6, array(), NULL, 'fir')"] * 2,
        "('missing', 8, array(), 'y', NULL)", "('extra', 8, array(), NULL, 'z')",
    )  # fmt: skip
    assert_df_equality(found, wanted, ignore_row_order=True, ignore_nullable=True)
    assert spark.catalog.listTables() == views


def test_a_repeated_key_with_equal_rows_passes_with_a_warning(spark):
    result = compare(
        rows(spark, "id, v", "(4, 10)", "(4, 20)"), rows(spark, "id, v", "(4, 20)", "(4, 10)"), ["id"]
    )
    assert result.passed
    assert "the key (id) is not unique: 1 of" in result.warnings[0]


def test_one_value_among_50000_rows_outside_the_sample(spark):
    source = spark.range(50_000).selectExpr("id", "id * 2 AS `unit.price`", "'x' AS `select`")
    target = source.selectExpr("id", "`unit.price` + IF(id = 31337, 1, 0) AS `unit.price`", "`select`")
    report = json.loads(json.dumps(compare(source, target, ["id"], sample=0.01).to_dict()))

    assert report["examples"] == [
        {
            "kind": "changed",
            "key": {"id": 31337},
            "columns": {"unit.price": {"source": "62674", "target": "62675"}},
        }
    ]
    assert (report["passed"], report["buckets"]["count"], report["buckets"]["differing"]) == (False, 64, 1)
    assert sum(bucket["source_rows"] for bucket in report["buckets"]["map"]) == 50_000
    assert 400 < report["sample"]["rows"] < 600


def test_every_row_differs_in_two_scans_with_capped_examples(spark):
    scanned = spark.sparkContext.accumulator(0)

    def counted(batch):
        for number in batch:
            scanned.add(1)
            yield (number,)

    ids = spark.createDataFrame(
        spark.sparkContext.range(30_000, numSlices=1).mapPartitions(counted), "id long"
    )
    result = compare(
        ids.selectExpr("id", "1 AS v"), spark.range(1, 30_000).selectExpr("id", "2 AS v"), ["id"]
    )

    assert (counts(result), result.columns) == ((1, 0, 29_999), {"v": 29_999})
    assert [example.kind for example in result.examples] == ["missing"] + ["changed"] * 20
    assert "and 29,994 more changed" in str(result)
    assert scanned.value == 2 * 30_000


def test_one_key_holds_half_the_rows(spark):
    source = spark.range(60_000).selectExpr("IF(id < 30000, -1, id) AS k", "IF(id < 12000, 0, id) AS v")
    target = source.where("v != 0").selectExpr("k", "int(IF(v IN (20000, 40000), -v, v)) AS v")
    result = compare(source, target, ["k"])

    assert counts(result) == (12_001, 1, 1)
    assert {(e.kind, e.row.get("v"), e.copies) for e in result.examples} == {
        ("missing", "0", 12_000), ("missing", "20000", 1), ("extra", "-20000", 1), ("changed", None, 1),
    }  # fmt: skip
    assert result.differences.count() == 12_003


def test_without_a_key_nothing_is_changed_and_count_tolerance_applies(spark):
    source, target = rows(spark, "a, b", "(1, 'x')", "(2, 'y')"), rows(spark, "a, b", "(1, 'x')", "(2, 'z')")
    result = compare(source, target, count_tolerance=2)
    assert (counts(result), result.passed, result.warnings) == ((1, 1, 0), True, ())
    assert [example.key for example in result.examples] == [{"a": 2, "b": "y"}, {"a": 2, "b": "z"}]


def test_a_lacking_column_fails_even_without_rows(spark):
    result = compare(spark.range(0).selectExpr("id", "1 AS a"), spark.range(0).selectExpr("1 AS b"), ["id"])
    assert (result.passed, counts(result)) == (False, (0, 0, 0))
    assert (result.schema.missing, result.schema.extra) == (("id", "a"), ("b",))


def test_rows_that_change_between_the_scans_give_no_verdict(spark, hashes_decide):
    moving = spark.range(3).selectExpr("IF(id = 0, unix_micros(current_timestamp()), id) AS id")
    with pytest.raises(RunError, match="changed between the two scans"):
        compare(moving, spark.range(1, 3), ["id"], sample=0)


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("1 AS id, DATE '2024-01-05' AS total", {}, "column 'total' cannot be compared"),
        ("1 AS id, 1 AS total, 2 AS TOTAL", {}, "two columns named 'total'"),
        ("1 AS id, 1 AS total", {"key_columns": ["idd"]}, "Did you mean 'id'"),
        ("1 AS id, 1 AS total", {"rules": {"totl": "trim"}}, "Did you mean 'total'"),
        ("1 AS id, 1 AS total", {"rules": {"total": "trim"}}, "trim applies to text"),
        ("1 AS id, 1 AS total", {"rules": {"total": {"tolerence": 1}}}, "Did you mean 'tolerance'"),
        ("1 AS id, 1 AS total", {"rules": {"total": {"tolerance": 1}}}, "needs key_columns"),
        ("1 AS id, 1 AS total", {"key_columns": "id", "rules": {"id": "ignore"}}, "cannot be ignored"),
        ("1 AS id, 1 AS total", {"sample": 2}, "fraction from 0 to 1"),
        ("1 AS id, 1 AS total", {"buckets": 0}, "from 1 to 65536"),
    ],
)
def test_mistakes_are_errors_not_verdicts(spark, target, arguments, message):
    with pytest.raises(SpecError, match=message):
        compare(spark.sql("SELECT 1 AS id, 1 AS total"), spark.sql(f"SELECT {target}"), **arguments)


def test_a_null_that_moves_between_far_columns_of_a_wide_table(spark, hashes_decide):
    source, target = (
        spark.range(2).selectExpr(
            "id", *(f"IF(id = 1 AND {n} = {null}, NULL, 1) AS v{n}" for n in range(110))
        )
        for null in (3, 96)
    )
    assert compare(source, target, ["id"], sample=0).columns == {"v3": 1, "v96": 1}


def test_a_float_beside_a_double_shows_how_it_differs(spark):
    result = compare(rows(spark, "id, v", "(1, 2.7F)"), rows(spark, "id, v", "(1, 2.7D)"), ["id"])
    (widened,) = struct.unpack("f", struct.pack("f", 2.7))
    assert f'"{widened}" -> "2.7"' in str(result)
