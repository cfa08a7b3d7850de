"""The model, row rules and dataset rules."""

import pytest

from lakelogic_spark import DataError, SpecError, apply_contract, run_contract
from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.contract import Contract, Field, Rule, Step
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.types import INT
from tests.helpers import assert_rows, contract_from, failures, frame, ledger, values


def split(spark, tmp_path, text, schema, rows, **links):
    return apply_contract(contract_from(tmp_path, text), frame(spark, schema, rows), links=links)


def test_a_row_passes_only_on_true(spark, tmp_path):
    result = split(
        spark,
        tmp_path,
        "quality: {row_rules: [{name: positive, sql: qty > 0}]}",
        "qty int",
        [(4,), (None,), (-2,)],
    )
    assert_rows(result.good, "qty int", [(4,)])
    error = ("[pre] Rule failed: positive (qty > 0)",)
    assert values(result.bad, "qty", "_lakelogic_errors", "_lakelogic_categories") == [
        ("-2", error, ("correctness",)),
        (None, error, ("correctness",)),
    ]


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_a_bad_value_keeps_its_text_and_has_no_follow_on_errors(spark, tmp_path, ansi):
    text = """
        model: {fields: [{name: qty, type: integer, required: true, min: 1}, {name: day, type: date}]}
        quality: {row_rules: [{name: even, sql: qty % 2 = 1}]}
    """
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    try:
        result = split(
            spark,
            tmp_path,
            text,
            "qty string, day string",
            [("7", None), ("seven", None), ("99999999999", None), ("03", "01/02/2024")],
        )
        assert_rows(result.good, "qty int, day date", [(7, None)])
        assert values(result.bad, "qty", "_lakelogic_errors") == [
            (
                "03",
                (
                    "Type Mismatch: day cannot be cast to date; set date_formats to say which part is the day, such as dd/MM/yyyy",
                ),
            ),
            ("99999999999", ("Type Mismatch: qty cannot be cast to int",)),
            ("seven", ("Type Mismatch: qty cannot be cast to int",)),
        ]
    finally:
        spark.conf.set("spark.sql.ansi.enabled", "true")


@pytest.mark.main_path
def test_every_row_rule_form(spark, tmp_path):
    text = r"""
        links: [{name: shops}]
        model:
          fields:
            - {name: id, type: int, required: true}
            - {name: code, type: string, max_length: 3, accepted_values: [123, ddd, long]}
            - {name: share, type: float, min: 0, max: 0.1, rules: [{name: not_half, sql: share != 0.0625, allow_null: true}]}
        quality:
          row_rules:
            - not_null: [shop]
            - regex_match: {field: code, pattern: '^\d+$'}
            - range: {column: id, min: 0, max: 9, inclusive: false, name: small}
            - accepted_values: {field: shop, values: [1, 2], allow_null: true}
            - referential_integrity: {field: shop, reference: shops, key: shop}
            - lifecycle_window: {event_ts: at, event_key: shop, reference: shops, reference_key: shop, allow_null: true}
    """
    shops = frame(
        spark,
        "shop string, start_date date, end_date date",
        [("1", "2024-01-01", "2024-01-31"), ("2", "2024-01-01", None)],
    )
    rows = [
        (1, "123", 0.1, 1, "2024-01-31 23:00"),
        (2, "123", None, 2, "2030-01-01"),
        (3, "ddd", 0.0625, None, None),
        (4, "long", float("nan"), 1, "2024-02-01"),
        (9, None, 0.0, 3, None),
        (None, "12", 0.0, 1, None),
    ]
    result = split(
        spark, tmp_path, text, "id int, code string, share double, shop int, at timestamp", rows, shops=shops
    )
    assert values(result.good, "id") == [(1,), (2,)]
    assert failures(result.bad, "id") == [
        ("3", "not_half", "shop_not_null", "code_regex_match"),
        ("4", "code_max_length", "share_range", "code_regex_match", "shop_lifecycle_window"),
        ("9", "code_regex_match", "small", "shop_accepted_values", "shop_referential_integrity"),
        (None, "id_required", "code_accepted_values", "small"),
    ]


def test_post_steps_never_see_a_rejected_row(spark, tmp_path):
    text = """
        model: {fields: [{name: ratio, type: int, required: true, max: 50}]}
        transformations:
          - {filter: a / b > 1 AND a / b < 100 OR a / b = 7, phase: post}
          - derive: {field: ratio, sql: a / b}
        quality: {row_rules: [{name: divisible, sql: b != 0}, {name: not_four, sql: ratio != 4}]}
    """
    rows = spark.range(6).selectExpr(
        "element_at(array(6, 1, 5, 8, 90, 1), CAST(id AS INT) + 1) AS a",
        "element_at(array(2, 0, 2, 2, 1, 1), CAST(id AS INT) + 1) AS b",
    )
    result = apply_contract(contract_from(tmp_path, text), rows)
    assert_rows(result.good, "ratio int, a int, b int", [(3, 6, 2)])
    assert failures(result.bad, "a", "ratio", "_lakelogic_phase") == [
        ("1", None, "pre", "divisible"),
        ("5", "2.5", "post", "ratio_type"),
        ("8", "4.0", "post", "not_four"),
        ("90", "90.0", "post", "ratio_range"),
    ]


def test_a_rule_follows_a_column_that_a_query_creates(spark, tmp_path):
    text = """
        dataset: orders
        model: {fields: [{name: a, type: int, required: true}, {name: twice, type: bigint, max: 4}]}
        transformations: [{sql: "SELECT nullif(a, 2) AS a, a * 2 AS twice FROM orders"}]
    """
    result = split(spark, tmp_path, text, "a string", [("1",), ("2",), ("3",)])
    assert_rows(result.good, "a int, twice bigint", [(1, 2)])
    assert failures(result.bad, "twice") == [("4", "a_required"), ("6", "twice_range")]


def test_deduplicate_goes_by_the_model_types(spark, tmp_path):
    text = """
        model: {fields: [{name: id, type: int}, {name: seq, type: int}]}
        transformations: [{deduplicate: {on: key, sort_by: seq, order: DESC}}, {rename: {from: key, to: id}}]
    """
    result = split(
        spark,
        tmp_path,
        text,
        "key string, seq string",
        [("1", "9"), ("01", "10"), ("x", "1"), ("y", "1"), (" ", "1")],
    )
    assert_rows(result.good, "id int, seq int", [(1, 10)])
    assert failures(result.bad, "id", "key") == [
        ("x", None, "id_type"),
        ("y", None, "id_type"),
        (None, " ", "key_required_for_dedup"),
    ]


@pytest.mark.parametrize(
    ("policy", "columns", "bad"),
    [
        ("allow", ["id", "email", "B", "e_mail"], []),
        ("drop", ["id", "email"], []),
        ("quarantine", ["id", "email", "B", "e_mail"], [("unknown_fields",)]),
    ],
)
def test_unknown_and_missing_fields(spark, tmp_path, policy, columns, bad):
    text = f"{{model: {{fields: [{{name: id, type: int}}, {{name: email, type: string}}]}}, schema_policy: {{unknown_fields: {policy}}}}}"
    result = split(spark, tmp_path, text, "e_mail string, B int, ID int", [("a", 1, 2)])
    assert (result.good.columns, failures(result.bad)) == (columns, bad)
    assert (
        "nothing supplies field 'email', so it is NULL. The nearest column is 'e_mail'" in result.warnings[0]
    )


def test_a_column_made_from_many_is_planned_in_good_time(spark, tmp_path):
    """Spark's constraints would double with each cast column that the derive reads."""
    names = [f"c{n}" for n in range(40)]
    definition = {
        "model": {"fields": [{"name": name, "type": "int"} for name in names]},
        "transformations": [
            {"derive": {"field": "all", "sql": f"concat({', '.join(names)})"}, "phase": "pre"}
        ],
    }
    rows = spark.range(1).selectExpr(*(f"string(id) AS {name}" for name in names))
    assert values(apply_contract(contract_from(tmp_path, definition), rows).good, "all", "c39") == [
        ("0" * 40, 0)
    ]


def test_strict_refuses_a_missing_field(spark, tmp_path):
    with pytest.raises(DataError, match="field 'id' is missing"):
        split(
            spark,
            tmp_path,
            "{model: {fields: [{name: id, type: int}]}, schema_policy: {evolution: strict}}",
            "a int",
            [(1,)],
        )


def test_every_rule_that_spark_refuses_is_named(spark, tmp_path):
    text = """
        quality:
          row_rules:
            - {name: fine, sql: a > 0}
            - {name: typo, sql: aa > 0}
            - {name: no_condition, sql: a + 1}
    """
    with pytest.raises(SpecError) as raised:
        split(spark, tmp_path, text, "a int", [(1,)])
    assert [(p.location.line, p.message.split(":")[0]) for p in raised.value.problems] == [
        (5, "rule 'typo'"),
        (6, "rule 'no_condition'"),
    ]


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "quality:\n  row_rules:\n    - {name: fine, sql: a > 0}\n    - {name: ratio, sql: a / b > 0}",
            r"(?s):4:\d+: error: rule 'ratio' raised.*try_divide",
        ),
        (
            "transformations:\n  - derive: {field: c, sql: a + 1}\n  - filter: CAST(t AS INT) > 0\n    phase: post",
            r"(?s):3:\d+: error: step 2 \(filter\) raised.*try_cast",
        ),
    ],
)
def test_sql_that_raises_on_a_row_is_named(spark, tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        run_contract(
            contract_from(tmp_path, text),
            spark,
            source=frame(spark, "a int, b int, t string", [(1, 0, "x")]),
            dry_run=True,
        )


def test_dataset_rules_and_severities(spark, tmp_path):
    text = """
        primary_key: [id, kind]
        transformations: [{filter: id < 3, phase: post}]
        quality:
          row_rules:
            - {name: soft, sql: id = 1, severity: warning}
            - {name: hard, sql: id < 9}
            - {name: note, sql: id > 0, severity: info}
          dataset_rules:
            - {name: before, sql: "SELECT count(*) FROM {dataset}", must_be_between: [4, 4], phase: pre}
            - {name: key, unique: id}
            - unique: {field: kind}
            - null_ratio: {field: kind, max: 66}
            - null_ratio: {field: id, max: 0}
            - row_count_between: {min: 3}
            - {name: no_bound, sql: SELECT max(id) > 5 FROM source}
            - {name: below, sql: SELECT sum(id) FROM source, must_be_less_than: 4}
            - {name: above, sql: SELECT avg(id) FROM source WHERE id > 7, must_be_greater_than: 0}
    """
    rows = frame(spark, "id int, kind string", [(1, "a"), (1, None), (2, None), (3, "b"), (9, "c")])
    report = run_contract(contract_from(tmp_path, text), spark, source=rows, dry_run=True)
    assert ledger(report) == (5, 1, 0, 1, 3)
    data = report.to_dict()
    assert [(r["name"], r["severity"], r["failed"]) for r in data["row_rules"]] == [
        ("soft", "warning", 3),
        ("hard", "error", 1),
        ("note", "info", 0),
    ]
    assert [(r["name"], r["check"], r["passed"], r["value"]) for r in data["dataset_rules"]] == [
        ("before", "before", True, 4),
        ("key", "id_unique", False, 1),
        ("kind_unique", "kind_unique", True, 0),
        ("kind_null_ratio", "kind_null_ratio", False, 2 / 3),
        ("id_null_ratio", "id_null_ratio", True, 0),
        ("row_count_between", "row_count_between", True, 3),
        ("no_bound", "no_bound", False, False),
        ("below", "below", False, 4),
        ("above", "above", False, None),
        ("id_kind_unique", "id_kind_unique", True, 0),
    ]


def test_a_link_is_filtered_queried_and_narrowed(spark, tmp_path):
    text = """
        links:
          - {name: live, filter: live.active, columns: [k, v], broadcast: true}
          - {name: best, query: "SELECT k, max(v) AS v FROM {link} GROUP BY k"}
        transformations:
          - lookup: {field: live_v, reference: live, on: k, key: k, value: v}
          - lookup: {field: best_v, reference: best, on: k, key: k, value: v}
    """
    link = frame(spark, "k int, v int, active boolean", [(1, 10, True), (1, 20, False)])
    assert_rows(
        split(spark, tmp_path, text, "k int", [(1,)], live=link, best=link).good,
        "k int, live_v int, best_v int",
        [(1, 10, 20)],
    )


@pytest.mark.main_path
def test_each_of_many_checks_is_reported_as_itself(spark, tmp_path):
    """Row n has a bad value in column n: junk, an unclear comma, or a number that its rule refuses."""
    width, faults = 21, ["x", "1,5", "-1"]
    rows = [[str(n), *(faults[n % 3] if c == n else "1" for c in range(width))] for n in range(width)]
    severity = ["error", "warning"]
    definition = {
        "model": {"fields": [{"name": f"c{n}", "type": "int"} for n in range(width)]},
        "quality": {
            "row_rules": [
                {"name": f"r{n}", "sql": f"c{n} > 0", "severity": severity[n % 2]} for n in range(width)
            ]
        },
    }
    data = frame(
        spark, ", ".join(f"{name} string" for name in ["id", *(f"c{n}" for n in range(width))]), rows
    )
    contract = contract_from(tmp_path, definition)
    mismatch = "Type Mismatch: c{} cannot be cast to int"
    advice = "; set decimal_comma: true or thousands: ',' to say what its separators mean"
    reasons = [mismatch, mismatch + advice, "[pre] Rule failed: r{0} (c{0} > 0)"]
    kept = [n for n in range(width) if n % 3 == 2 and n % 2]
    assert dict(values(apply_contract(contract, data).bad, "id", "_lakelogic_errors")) == {
        str(n): (reasons[n % 3].format(n),) for n in range(width) if n not in kept
    }
    report = run_contract(contract, spark, source=data, dry_run=True)
    assert {rule.name: rule.failed for rule in report.row_rules if rule.failed} == {
        f"r{n}" if n % 3 == 2 else f"c{n}_type": 1 for n in range(width)
    }


def test_a_rule_may_guard_its_own_operands_among_many_rules(spark, tmp_path):
    spark.sql("SELECT * FROM VALUES (4, 0, ''), (4, 2, '12') AS t(a, b, s)").write.parquet(
        str(tmp_path / "in")
    )
    rules = [
        "nullif(trim(s), '') IS NULL OR CAST(s AS INT) > 0",
        "b <> 0 AND length(s) BETWEEN 0 AND 5 AND a / b > 1",
        *(f"a > -{n}" for n in range(10)),
    ]
    definition = {"quality": {"row_rules": [{"name": f"r{n}", "sql": sql} for n, sql in enumerate(rules)]}}
    result = apply_contract(contract_from(tmp_path, definition), spark.read.parquet(str(tmp_path / "in")))
    assert (values(result.good, "b"), failures(result.bad, "b")) == ([(2,)], [("0", "r1")])


def test_a_contract_that_no_yaml_gave_is_compiled_alike(spark):
    where = FilePosition("another format")

    def rule(kind, **settings):
        return Rule(kind, kind, kind, Settings.of(settings, where), ("qty",), "validity", where)

    contract = Contract(
        "orders",
        where,
        fields=(Field("qty", INT, where),),
        steps=(
            Step("map_values", Settings.of({"field": "qty", "mapping": {"one": 1}}, where), "pre", 1, where),
        ),
        row_rules=(rule("range", min=1), rule("accepted_values", values=[0, 1])),
    )
    split = apply_contract(contract, frame(spark, "qty string", [("one",), ("0",), ("2",)]))
    assert (values(split.good), failures(split.bad, "qty")) == (
        [(1,)],
        [("0", "range"), ("2", "accepted_values")],
    )
