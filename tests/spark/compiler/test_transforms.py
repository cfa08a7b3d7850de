"""Each transform, on the examples of the format's description and on its edge cases."""

import datetime
from pathlib import Path

import pytest

from lakelogic_spark import DataError, SpecError, apply_contract
from lakelogic_spark.compiler.scope import Scope
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS, computes, transform
from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.contract import Contract, Step
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.quoting import identifier
from tests.helpers import assert_rows, blocks, contract_from, failures, frame, values

LINKS = {
    "customers": (
        "customer_id int, name string, segment string",
        [(1, "North Ltd", "retail"), (2, "South Ltd", None)],
    ),
    "dim_countries": (
        "code string, name string",
        [("DE", "Germany"), ("DE", "Germany"), ("FR", None), (None, "Nowhere")],
    ),
    "dim_products": (
        "id string, product_name string, category string, price double",
        [("01", "Pen", None, 1.5), ("9", "Ink", "office", 4.0), ("x", "Odd", "none", 0.0)],
    ),
    "regions": ("code string, name string", [("N", "North"), ("N", "Nord"), ("S", "South")]),
}
ORDERS = (
    "customer_id int, quantity int, unit_price double, discount_pct double",
    [(1, 2, 10.0, 0.25), (2, 1, 5.0, None), (3, 3, 1.0, 0.0)],
)
ORDER_COLUMNS = "customer_id int, quantity int, unit_price double, discount_pct double, line_total double, customer_name string"
PRODUCT_COLUMNS = "product_id int, product_product_name string, product_category string, product_price double"


def case(name, step, given, expected, bad=()):
    return pytest.param(step, given, expected, list(bad), id=name)


EXAMPLES = [
    case(
        "sql with a link",
        """
        sql: |
          SELECT
            o.*,
            ROUND(o.quantity * o.unit_price * (1.0 - COALESCE(o.discount_pct, 0)), 2) AS line_total,
            c.name AS customer_name
          FROM source o
          LEFT JOIN customers c ON o.customer_id = c.customer_id
        phase: "post"
        """,
        ORDERS,
        (
            ORDER_COLUMNS,
            [
                (1, 2, 10.0, 0.25, 15.0, "North Ltd"),
                (2, 1, 5.0, None, 5.0, "South Ltd"),
                (3, 3, 1.0, 0.0, 3.0, None),
            ],
        ),
    ),
    case(
        "sql with a default",
        """
        sql: |
          SELECT
            o.*,
            ROUND(o.quantity * o.unit_price * (1.0 - COALESCE(o.discount_pct, 0)), 2) AS line_total,
            c.name AS customer_name,
            COALESCE(c.segment, 'unknown') AS customer_segment
          FROM source o
          LEFT JOIN customers c ON o.customer_id = c.customer_id
        phase: "post"
        """,
        (ORDERS[0], ORDERS[1][:2]),
        (
            f"{ORDER_COLUMNS}, customer_segment string",
            [(1, 2, 10.0, 0.25, 15.0, "North Ltd", "retail"), (2, 1, 5.0, None, 5.0, "South Ltd", "unknown")],
        ),
    ),
    case(
        "rename one",
        '{rename: {from: "cust_id", to: "customer_id"}, phase: "pre"}',
        ("cust_id int, a int", [(1, 2)]),
        ("customer_id int, a int", [(1, 2)]),
    ),
    case(
        "rename several",
        '{rename: {mappings: {"cust_id": "customer_id", "email_addr": "email", "cust_status": "status"}}, phase: "pre"}',
        ("cust_id int, email_addr string, cust_status string", [(1, "e", "s")]),
        ("customer_id int, email string, status string", [(1, "e", "s")]),
    ),
    case(
        "deduplicate",
        '{deduplicate: {"on": ["customer_id"], sort_by: ["updated_at"], order: "desc"}, phase: "pre"}',
        (
            "customer_id int, updated_at date",
            [(1, "2024-01-01"), (1, "2024-02-01"), (1, None), (2, None), (None, "2024-01-01")],
        ),
        ("customer_id int, updated_at date", [(1, "2024-02-01"), (2, None)]),
        [(None, "customer_id_required_for_dedup")],
    ),
    case(
        "select",
        '{select: {columns: ["customer_id", "email", "age", "status"]}, phase: "pre"}',
        ("status string, x int, age int, email string, customer_id int", [("s", 0, 30, "e", 1)]),
        ("customer_id int, email string, age int, status string", [(1, "e", 30, "s")]),
    ),
    case(
        "drop",
        '{drop: {columns: ["internal_notes", "temp_field"]}, phase: "pre"}',
        ("a int, internal_notes string", [(1, "x")]),
        ("a int", [(1,)]),
    ),
    case(
        "trim",
        '{trim: {fields: ["email", "status"], side: "both"}, phase: "pre"}',
        ("email string, status string", [(" a b ", "\t\xa0x\n"), (None, "é "), ("", "  ")]),
        ("email string, status string", [("a b", "x"), (None, "é"), ("", "")]),
    ),
    case(
        "lower",
        '{lower: {fields: ["email", "status"]}, phase: "pre"}',
        ("email string, status string", [("A@B", None)]),
        ("email string, status string", [("a@b", None)]),
    ),
    case(
        "upper",
        '{upper: {fields: ["country_code"]}, phase: "pre"}',
        ("country_code string", [("de",)]),
        ("country_code string", [("DE",)]),
    ),
    case(
        "coalesce",
        '{coalesce: {field: "email", sources: ["primary_email", "secondary_email", "backup_email"], default: "unknown@example.com", output: "email"}, phase: "pre"}',
        (
            "primary_email string, secondary_email string, backup_email string",
            [(None, "", "b"), (None, None, None)],
        ),
        (
            "primary_email string, secondary_email string, backup_email string, email string",
            [(None, "", "b", ""), (None, None, None, "unknown@example.com")],
        ),
    ),
    case(
        "map_values",
        '{map_values: {field: "status", mapping: {"A": "ACTIVE", "I": "INACTIVE", "P": "PENDING"}, default: "UNKNOWN", output: "status"}, phase: "pre"}',
        ("status string", [("A",), ("P",), ("a",), (None,)]),
        ("status string", [("ACTIVE",), ("PENDING",), ("UNKNOWN",), ("UNKNOWN",)]),
    ),
    case(
        "split",
        '{split: {field: "tags", delimiter: ",", output: "tag_array"}, phase: "pre"}',
        ("tags string", [("a, b,",), ("",), (None,)]),
        ("tags string, tag_array array<string>", [("a, b,", ["a", " b", ""]), ("", [""]), (None, None)]),
    ),
    case(
        "explode",
        '{explode: {field: "tag_array", output: "tag"}, phase: "pre"}',
        ("tag_array array<string>", [(["a", "b"],), ([],), (None,)]),
        (
            "tag_array array<string>, tag string",
            [(["a", "b"], "a"), (["a", "b"], "b"), ([], None), (None, None)],
        ),
    ),
    case(
        "derive",
        """{derive: {field: "age_group", sql: "CASE WHEN age < 25 THEN 'young' WHEN age < 65 THEN 'adult' ELSE 'senior' END"}, phase: "post"}""",
        ("age int", [(24,), (25,), (65,)]),
        ("age int, age_group string", [(24, "young"), (25, "adult"), (65, "senior")]),
    ),
    case(
        "lookup",
        '{lookup: {field: "country_name", reference: "dim_countries", "on": "country_code", key: "code", value: "name", default_value: "Unknown"}, phase: "post"}',
        ("country_code string", [("DE",), ("FR",), ("XX",), (None,)]),
        (
            "country_code string, country_name string",
            [("DE", "Germany"), ("FR", "Unknown"), ("XX", "Unknown"), (None, "Unknown")],
        ),
    ),
    case(
        "join",
        """
        join:
          reference: "dim_products"
          "on": "product_id"
          key: "id"
          fields: ["product_name", "category", "price"]
          type: "left"
          prefix: "product_"
          defaults:
            product_name: "Unknown Product"
            category: "Uncategorized"
        phase: "post"
        """,
        ("product_id int", [(1,), (2,)]),
        (PRODUCT_COLUMNS, [(1, "Pen", "Uncategorized", 1.5), (2, "Unknown Product", "Uncategorized", None)]),
    ),
    case(
        "rollup",
        """
        rollup:
          group_by: ["customer_segment", "country"]
          aggregations:
            total_customers: "COUNT(*)"
            avg_age: "AVG(age)"
            total_revenue: "SUM(lifetime_value)"
          keys: "customer_id"
          rollup_keys_column: "_lakelogic_rollup_keys"
          rollup_keys_count_column: "_lakelogic_rollup_keys_count"
          distinct: true
        phase: "post"
        """,
        (
            "customer_id int, customer_segment string, country string, age int, lifetime_value int",
            [(2, "a", "DE", 20, 1), (1, "a", "DE", 30, 2), (1, "a", "DE", 40, 3), (None, "b", None, None, 4)],
        ),
        (
            "customer_segment string, country string, total_customers bigint, avg_age double, total_revenue bigint, _lakelogic_rollup_keys array<int>, _lakelogic_rollup_keys_count int",
            [("a", "DE", 3, 30.0, 6, [1, 2], 2), ("b", None, 1, None, 4, [], 0)],
        ),
    ),
    case(
        "pivot",
        '{pivot: {id_vars: ["customer_id"], pivot_col: "metric", value_cols: ["value"], values: ["clicks", "impressions"], agg: "sum", name_template: "{pivot_alias}"}, phase: "post"}',
        (
            "customer_id int, metric string, value int",
            [(1, "clicks", 1), (1, "clicks", 2), (1, "impressions", 9), (2, "other", 5)],
        ),
        ("customer_id int, clicks bigint, impressions bigint", [(1, 3, 9), (2, None, None)]),
    ),
    case(
        "unpivot",
        '{unpivot: {id_vars: ["customer_id"], value_vars: ["clicks", "impressions"], key_field: "metric", value_field: "value", include_nulls: false}, phase: "post"}',
        ("customer_id int, clicks int, impressions bigint, x int", [(1, 3, 9, 0), (2, None, 4, 0)]),
        (
            "customer_id int, metric string, value bigint",
            [(1, "clicks", 3), (1, "impressions", 9), (2, "impressions", 4)],
        ),
    ),
    case(
        "bucket",
        """
        bucket:
          field: "price_band"
          source: "listing_price"
          bins:
            - lt: 250000
              label: "sub_250k"
            - lt: 500000
              label: "250k_500k"
            - lt: 1000000
              label: "500k_1m"
          default: "1m_plus"
        phase: "post"
        """,
        ("listing_price int", [(1,), (250000,), (999999,), (1000000,), (None,)]),
        (
            "listing_price int, price_band string",
            [(1, "sub_250k"), (250000, "250k_500k"), (999999, "500k_1m"), (1000000, "1m_plus"), (None, None)],
        ),
    ),
    case(
        "json_extract",
        '{json_extract: {field: "latitude", source: "location_coordinates", path: "$.latitude", cast: "float"}, phase: "post"}',
        (
            "location_coordinates string",
            [('{"latitude": 51.5}',), ('{"latitude": "12d"}',), ("{}",), ("oops",)],
        ),
        (
            "location_coordinates string, latitude float",
            [('{"latitude": 51.5}', 51.5), ('{"latitude": "12d"}', None), ("{}", None), ("oops", None)],
        ),
    ),
    case(
        "date_diff",
        '{date_diff: {field: "listing_age_days", from_col: "creation_date", to_col: "event_date", unit: "days"}, phase: "post"}',
        (
            "creation_date string, event_date timestamp",
            [("2024-01-01 23:00", "2024-01-02 01:00"), (None, "2024-01-02"), ("soon", "2024-01-02")],
        ),
        (
            "creation_date string, event_date timestamp, listing_age_days int",
            [("2024-01-01 23:00", "2024-01-02 01:00", 1), (None, "2024-01-02", None)],
        ),
        [("soon", "creation_date_type")],
    ),
    case(
        "date_range_explode",
        '{date_range_explode: {output: "snapshot_date", start_col: "creation_date", end_col: "deleted_at", interval: "1d"}, phase: "post"}',
        (
            "creation_date date, deleted_at date",
            [("2999-01-01", "2999-01-02"), ("2024-01-02", "2024-01-01"), (None, "2024-01-01")],
        ),
        (
            "creation_date date, deleted_at date, snapshot_date date",
            [("2999-01-01", "2999-01-02", "2999-01-01"), ("2999-01-01", "2999-01-02", "2999-01-02")],
        ),
        [("2024-01-02", "snapshot_date_date_range"), (None, "snapshot_date_date_range")],
    ),
    case("filter", "{filter: {sql: a > 0}}", ("a int", [(1,), (0,), (None,)]), ("a int", [(1,)])),
    case(
        "cast",
        "{cast: {columns: {a: int}}}",
        ("a string", [("007",), ("1.5",)]),
        ("a int", [(7,)]),
        [("1.5", "a_type")],
    ),
]

EDGES = [
    case(
        "a null key",
        "{map_values: {field: a, mapping: {null: none, 'NULL': word}}}",
        ("a string", [(None,), ("NULL",)]),
        ("a string", [("none",), ("word",)]),
    ),
    case(
        "rename swaps",
        "{rename: {mappings: {a: b, B: a}}}",
        ("a int, b int", [(1, 2)]),
        ("b int, a int", [(1, 2)]),
    ),
    case(
        "pre derive runs once",
        "{derive: {field: a, sql: a * 100}, phase: pre}",
        ("a int, b int", [(1, 2)]),
        ("a int, b int", [(100, 2)]),
    ),
    case(
        "bare filter in post",
        "{filter: source.a IN (SELECT customer_id FROM customers), phase: post}",
        ("a int", [(1,), (7,)]),
        ("a int", [(1,)]),
    ),
    case(
        "sql runs as written",
        "{sql: \"WITH x AS (SELECT * FROM source) SELECT `source`, 'source ${x}' AS s FROM x; -- done\", phase: pre}",
        ("source int", [(1,)]),
        ("source int, s string", [(1, "source ${x}")]),
    ),
    case(
        "untyped NULL becomes text",
        "{sql: 'SELECT NULL AS a, array() AS b FROM source'}",
        ("x int", [(1,)]),
        ("a string, b array<string>", [(None, [])]),
    ),
    case(
        "mapped text is stored as typed",
        r"""{map_values: {field: a, mapping: {1: 'it''s ${x} \n', NO: 010}}}""",
        ("a string", [("1",), ("NO",), ("2",), (None,)]),
        ("a string", [(r"it's ${x} \n",), ("010",), ("2",), (None,)]),
    ),
    case(
        "codes of a number column",
        "{map_values: {field: a, mapping: {1: one, A: never}}}",
        ("a int", [(1,), (2,)]),
        ("a string", [("one",), ("2",)]),
    ),
    case(
        "default keeps the type",
        "{coalesce: {field: a, default: 0}}",
        ("a int", [(None,), (2,)]),
        ("a int", [(0,), (2,)]),
    ),
    case(
        "delimiter is literal",
        "{split: {field: a, delimiter: '.|'}}",
        ("a string", [("x.|y.z",)]),
        ("a array<string>", [(["x", "y.z"],)]),
    ),
    case(
        "trim one side",
        "{trim: {fields: a, side: Left}}",
        ("a string", [("\t x ",)]),
        ("a string", [("x ",)]),
    ),
    case(
        "explode JSON text",
        "{explode: {field: a}}",
        ("a string", [('[1.10, "b"]',), ("nope",)]),
        ("a string", [("1.10",), ("b",), (None,)]),
    ),
    case(
        "keep blank keys, lowest first",
        "{deduplicate: {by: k, sort_by: v, order: ASC, blank_keys: keep}}",
        ("k string, v int", [("", 2), ("", 1), ("", None), (None, 1), (None, 1)]),
        ("k string, v int", [("", 1), (None, 1), (None, 1)]),
    ),
    case(
        "deduplicate_by_latest",
        "{deduplicate_by_latest: {key_columns: k, timestamp_column: t}}",
        ("k int, t int, m map<string,int>", [(1, 1, {"a": 1}), (1, 2, {"a": 2})]),
        ("k int, t int, m map<string,int>", [(1, 2, {"a": 2})]),
    ),
    case(
        "full join",
        "{join: {reference: customers, on: id, key: customer_id, fields: name, type: FULL}, phase: pre}",
        ("id int, name string", [(1, "old"), (7, "old")]),
        ("id int, name string", [(1, "North Ltd"), (7, None), (None, "South Ltd")]),
    ),
    case(
        "inner join of text to a typed key",
        "{join: {reference: customers, on: id, key: customer_id, fields: name, type: inner}}",
        ("id string", [("01",), ("x",)]),
        ("id string, name string", [("01", "North Ltd")]),
    ),
    case(
        "join many",
        "{join: {reference: regions, on: c, key: code, fields: name, many: true}}",
        ("c string", [("N",)]),
        ("c string, name string", [("N", "North"), ("N", "Nord")]),
    ),
    case(
        "rollup of everything",
        "{rollup: {keys: [a, b], rollup_keys_count_column: null, distinct: false}, phase: pre}",
        ("a int, b string", [(1, "x"), (1, "x")]),
        ("_lakelogic_rollup_keys array<string>", [(["1||x", "1||x"],)]),
    ),
    case(
        "pivot names and fills",
        "{pivot: {pivot_cols: [m], value_cols: [v, w], pivot_values: [1, 2], aggs: {w: count}, value_aliases: {1: one}, fill_value: 0}}",
        ("m int, v int, w string", [(1, 5, "a")]),
        ("v_one int, v_2 int, w_one bigint, w_2 bigint", [(5, 0, 1, 0)]),
    ),
    case(
        "unpivot mixed types",
        "{unpivot: {value_cols: [a, b], include_nulls: true, value_aliases: {a: first}}}",
        ("a int, b string", [(1, None)]),
        ("key string, value string", [("first", "1"), ("b", None)]),
    ),
    case(
        "bucket reads text as numbers",
        "{bucket: {field: b, source: a, bins: [{gte: 9.5, lte: 10, label: 1}]}}",
        ("a string", [("10",), ("9",), ("x",)]),
        ("a string, b int", [("10", 1), ("9", None)]),
        [("x", "a_type")],
    ),
    case(
        "json path forms",
        """{json_extract: {field: v, source: j, path: '$."my key"[1].n'}}""",
        ("j string", [('{"my key": [0, {"n": 12345678901234567890}]}',)]),
        ("j string, v string", [('{"my key": [0, {"n": 12345678901234567890}]}', "12345678901234567890")]),
    ),
    case(
        "whole hours",
        "{date_diff: {field: a, from_col: a, to_col: b, unit: hours}}",
        ("a string, b string", [("2024-01-01 23:30", "2024-01-02 01:29")]),
        ("a int, b string", [(1, "2024-01-02 01:29")]),
    ),
    case(
        "whole months",
        "{date_diff: {field: a, from_col: a, to_col: b, unit: month}}",
        ("a date, b string", [("2024-01-15", "20240314")]),
        ("a int, b string", [(1, "20240314")]),
    ),
    case(
        "monthly range",
        "{date_range_explode: {output: a, start_col: a, end_col: b, interval: 1mo}}",
        ("a string, b string", [("2024-01-31", "2024-03-01")]),
        ("a date, b string", [("2024-01-31", "2024-03-01"), ("2024-02-29", "2024-03-01")]),
    ),
]


def applied(spark, tmp_path, step, given):
    lines = step.strip("\n").rstrip().splitlines()
    margin = len(lines[0]) - len(lines[0].lstrip())
    item = "\n    ".join(line[margin:] for line in lines)
    used = [name for name in LINKS if name in step]
    contract = contract_from(
        tmp_path,
        f"links: [{', '.join(f'{{name: {name}}}' for name in used)}]\ntransformations:\n  - {item}\n",
    )
    return apply_contract(
        contract, frame(spark, *given), links={name: frame(spark, *LINKS[name]) for name in used}
    )


def check(spark, tmp_path, step, given, expected, bad):
    split = applied(spark, tmp_path, step, given)
    assert_rows(split.good, *expected)
    if bad:
        assert failures(split.bad, given[0].split()[0]) == sorted(bad, key=repr)


@pytest.mark.main_path
@pytest.mark.parametrize(("step", "given", "expected", "bad"), EXAMPLES)
def test_example(spark, tmp_path, step, given, expected, bad):
    check(spark, tmp_path, step, given, expected, bad)


@pytest.mark.parametrize(("step", "given", "expected", "bad"), EDGES)
def test_edge(spark, tmp_path, step, given, expected, bad):
    check(spark, tmp_path, step, given, expected, bad)


def test_an_open_range_ends_today(spark, tmp_path):
    before = datetime.datetime.now(datetime.timezone.utc).date()
    start = before - datetime.timedelta(days=2)
    split = applied(
        spark, tmp_path, "{date_range_explode: {output: day, start_col: a}}", ("a date", [(start,)])
    )
    days = sorted(day for (day,) in values(split.good, "day"))
    assert days[:3] == [start + datetime.timedelta(days=n) for n in range(3)]
    assert days[-1] in (before, datetime.datetime.now(datetime.timezone.utc).date())


def test_link_rows_that_disagree_fail_and_name_the_key(spark, tmp_path):
    with pytest.raises(DataError, match="disagree for code = 'N'\n"):
        applied(
            spark,
            tmp_path,
            "{lookup: {field: r, reference: regions, on: c, key: code, value: name}}",
            ("c string", [("S",)]),
        )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{trim: {fields: [emial]}}", r"(?s):3:\d+: error: there is no column 'emial'.*Did you mean 'email'"),
        (
            "{derive: {field: b, sql: upper(emial)}}",
            r"(?s):3:\d+: error: step 1 \(derive\): there is no column 'emial'.*'email'",
        ),
        ("{filter: user IS NOT NULL}", "there is no column 'user'"),
        ("{sql: 'SELECT *, 1 AS EMAIL FROM source'}", "two columns named 'EMAIL'"),
        ("{sql: SELECT * FROM sorce}", r"step 1 \(sql\).*`sorce` cannot be found"),
    ],
)
def test_a_step_that_cannot_be_analysed_is_located(spark, tmp_path, step, message):
    with pytest.raises(SpecError, match=message):
        applied(spark, tmp_path, step, ("email string", [("a",)]))


def test_the_transform_of_the_development_guide(spark):
    ((_, example),) = blocks(Path(__file__).parents[3] / "docs/development.md")
    where = FilePosition("guide")
    step = Step("reverse", Settings.of({"field": "a", "output": "b"}, where), "pre", 1, where)
    try:
        exec(
            example,
            {
                "transform": transform,
                "computes": computes,
                "identifier": identifier,
                "Settings": Settings,
                "Scope": Scope,
            },
        )
        split = apply_contract(Contract("guide", where, steps=(step,)), frame(spark, "a string", [("xy",)]))
    finally:
        del TRANSFORMS["reverse"]
    assert_rows(split.good, "a string, b string", [("xy", "yx")])
