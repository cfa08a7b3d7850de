"""Sources, joins, filters and expressions, read from the view of expected rows. Nothing is written."""

import datetime
from decimal import Decimal

import pytest
import yaml
from chispa import assert_df_equality

from lakelogic_spark import SpecError, load_migration
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.spark.views import Views
from lakelogic_spark.sql.hidden import REASON
from lakelogic_spark.workflows.migrate.inputs import compile_over_sources, open_sources

REJECTED = object()


@pytest.fixture
def mapped(spark, tmp_path):
    with Views(spark) as views:

        def expected_rows(document):
            (tmp_path / "m.yaml").write_text(
                document if isinstance(document, str) else yaml.safe_dump(document)
            )
            migration = load_migration(tmp_path / "m.yaml")
            sources = open_sources(spark, migration, {})
            planned, _ = compile_over_sources(views, migration, sources, MigrationReport("m", run_id="test"))
            return views.frame(planned.expected.view)

        yield expected_rows


# An expression, the SQL of its sources, and the result.
PLAIN = [
    ("?", ["'a'"], "a"),
    ("?1", ["7"], 7),
    ("? * 2", ["21"], 42),
    ("? + 1", ["1"], 2),
    ("? - 1", ["1"], 0),
    ("? / 4", ["1"], 0.25),
    ("upper(?)", ["'aB'"], "AB"),
    ("lower(?)", ["'aB'"], "ab"),
    ("trim(?)", ["'\\t a b\\u00a0\\n'"], "a b"),
    ("trim(upper(?))", ["'\\ta '"], "A"),
    ("trim(LEADING 'x' FROM ?)", ["'xax'"], "ax"),
    ("normalize_text(?1)", ["' PAID\\t'"], "paid"),
    ("coalesce(?1, ?2, 'fallback')", ["' '", "'b'"], "b"),
    ("coalesce(?1, ?2, 'fallback')", ["CAST(NULL AS STRING)", "''"], "fallback"),
    ("coalesce(?1, '')", ["' '"], ""),
    ("coalesce(?1, ?2)", ["0", "5"], 0),
    ("nullif(?1, ?2)", ["'a'", "'a'"], None),
    ("nullif(?1, ?2)", ["'a'", "'b'"], "a"),
    ("case when ?1 = 'A' then ?2 else 'N' end", ["'A'", "'yes'"], "yes"),
    ("case when ?1 = 'A' then ?2 else 'N' end", ["'B'", "'yes'"], "N"),
    ("concat(?, '?2 ${env:HOME}') /* ?3 */ -- ?4", ["'a'"], "a?2 ${env:HOME}"),
    ("transform(?, x -> trim(x))[0]", ["array(' a')"], "a"),
]
CONVERTING = [
    ("to_int(?)", ["' 7 '"], 7),
    ("to_int(?)", ["'seven'"], REJECTED),
    ("to_int(?)", ["1.5"], REJECTED),
    ("to_int(?)", ["3000000000"], REJECTED),
    ("to_long(?)", ["'3000000000'"], 3_000_000_000),
    ("to_date(?)", ["'2024-01-05'"], datetime.date(2024, 1, 5)),
    ("to_date(?, 'dd.MM.yyyy')", ["'2024'"], REJECTED),
    ("unix_seconds(to_timestamp(?))", ["'1970-01-01T00:00:00-01:00'"], 3600),
    ("to_boolean(?)", ["'Y'"], True),
    ("to_boolean(?)", ["'False'"], False),
    ("to_boolean(?)", ["0"], False),
    ("to_boolean(?)", ["''"], None),
    ("to_boolean(?)", ["'yes'"], REJECTED),
    ("?1 * ?2", ["'0.00001234'", "'3'"], Decimal("0.00003702")),
    ("? * 3", ["'0.1'"], Decimal("0.3")),
    ("to_long(to_int(?) * 2L)", ["2.0"], 4),
    ("to_int(? * 2)", ["2.5"], 5),
    ("coalesce(to_int(?), 0)", ["1.5"], REJECTED),
    ("coalesce(to_int(?1), to_int(?2))", ["1.0", "1.5"], 1),
    ("case when ? = 1.5 then 0 else to_int(?) end", ["1.5"], 0),
    ("case ? when 1.5 then to_int(?) end", ["1.5"], REJECTED),
    ("if(?2 = 0, -1, to_int(?1 / ?2))", ["1", "0"], -1),
]


@pytest.mark.main_path
@pytest.mark.parametrize("cases", [PLAIN, CONVERTING], ids=["plain", "converting"])
def test_expressions(mapped, cases):
    """Row n holds the sources of case n, and NULL for all others."""
    columns = [
        f"IF(id = {n}, {sql}, NULL) AS c{n}_{k}"
        for n, case in enumerate(cases)
        for k, sql in enumerate(case[1])
    ]
    fields = [
        {"name": f"f{n}", "expression": text, "source": [f"t.c{n}_{k}" for k in range(len(sources))]}
        for n, (text, sources, _) in enumerate(cases)
    ]
    source = {"name": "t", "sql": f"SELECT id, {', '.join(columns)} FROM range(0, {len(cases)}, 1, 1)"}
    rows = mapped({"sources": [source], "fields": [{"name": "id"}, *fields]}).collect()
    found = [REJECTED if row.asDict().get(REASON) else row[f"f{row.id}"] for row in rows]
    assert [(*case[:2], value) for case, value in zip(cases, found, strict=True)] == cases


@pytest.mark.parametrize(
    ("kind", "pairs"),
    [
        ("", "(1, 1)"),
        ("type: left", "(1, 1), (2, NULL)"),
        ("type: RIGHT", "(1, 1), (NULL, 3)"),
        ("type: FULL", "(1, 1), (2, NULL), (NULL, 3)"),
    ],
)
def test_joins_with_every_column(spark, mapped, kind, pairs):
    found = mapped(f"""
        sources:
          - {{name: a, sql: "SELECT explode(array(1, 2)) x"}}
          - {{name: b, sql: "SELECT explode(array(1, 3)) y"}}
        joins:
          - from: a
            to: b
            on: a.x = b.y
            {kind}
    """)
    wanted = spark.sql(f"SELECT * FROM VALUES {pairs} AS t(x, y)")
    assert_df_equality(found, wanted, ignore_row_order=True, ignore_nullable=True)


REFERENCE = """
name: reference
version: "2"
sources:
  - name: orders       # logical name / alias
    table: ORDERS      # physical table name (quoted automatically)
    alias: o           # SQL alias (optional, defaults to name)
  - name: customers
    table: NOT_READ
    alias: c
    sql: "SELECT 1 AS ID, named_struct('city', 'York') AS address, 'x' AS `a.b`"
joins:
  - from: o
    to: customers
    on: "o.CUSTOMER_ID = c.ID"
    type: LEFT
fields:
  - name: order_id
    source: o.ORDER_ID
  - name: total
    expression: "o.AMOUNT * 1.2"
    target_type: decimal(10,2)
  - name: status
    source: o.STATUS
    expression: "normalize_text(?1)"
  - {name: Ship To, source: customers.address.city}
  - {name: select, source: c.a.b}
filter: "o.STATUS IN ('A','B') AND o.REGION != 'TEST' AND o.CREATED_AT > '2024-01-01'"
validation:
  table_size: medium
  buckets: 64
  sample: 0.02
  count_tolerance: 0
  key_columns: [order_id]
  presets:
    small: {buckets: 16, sample: 0.05, count_tolerance: 0}
    medium: {buckets: 64, sample: 0.02}
    large: {buckets: 128, sample: 0.01}
"""


@pytest.fixture
def orders(spark):
    spark.sql("""
        SELECT * FROM VALUES
          (1, 1, 10.05, 'A', 'EU', DATE '2024-02-01'), (2, 9, 1.00, 'B', 'US', DATE '2024-01-02'),
          (3, 1, 1.00, 'C', 'EU', DATE '2024-02-01'), (4, 1, 1.00, 'A', 'TEST', DATE '2024-02-01'),
          (5, 1, 1.00, 'A', 'EU', DATE '2024-01-01'), (6, 1, 1.00, 'A', NULL, DATE '2024-02-01')
        AS t(ORDER_ID, CUSTOMER_ID, AMOUNT, STATUS, REGION, CREATED_AT)
    """).createOrReplaceTempView("ORDERS")
    yield
    spark.catalog.dropTempView("ORDERS")


def test_the_formats_reference_example(spark, mapped, orders):
    wanted = spark.sql("""
        SELECT * FROM VALUES (1, CAST(12.06 AS DECIMAL(10,2)), 'a', 'York', 'x'), (2, 1.20, 'b', NULL, NULL)
        AS t(order_id, total, status, `Ship To`, `select`)
    """)
    assert_df_equality(mapped(REFERENCE).drop(REASON), wanted, ignore_row_order=True, ignore_nullable=True)


def test_the_other_filter_operators(mapped, orders):
    condition = (
        "(ORDER_ID <= 2 OR ORDER_ID >= 6 OR ORDER_ID = 4) AND STATUS NOT IN ('B') AND ORDER_ID < 7 "
        "AND (REGION IS NULL OR REGION IS NOT NULL AND CREATED_AT < TIMESTAMP '2024-02-01T00:00:01')"
    )
    rows = mapped({"sources": [{"name": "o", "table": "ORDERS"}], "filter": condition})
    assert sorted(row.ORDER_ID for row in rows.collect()) == [1, 4, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("source: o.ORDER_ID", "source: o.ORDERID", "Did you mean 'ORDER_ID'"),
        ("o.AMOUNT * 1.2", "x.AMOUNT * 1.2", "no column 'x.AMOUNT'"),
        ("normalize_text(?1)", "normalise(?1)", "normalise"),
        ("= c.ID", "= c.IDD", "no column 'c.IDD'"),
        ("o.REGION !=", "o.REGOIN !=", "Did you mean 'REGION'"),
        ("SELECT 1 AS ID", "SELECT nope AS ID", "nope"),
        ("normalize_text(?1)", "to_int(o.CREATED_AT)", "date cannot be converted to int"),
    ],
)
def test_what_spark_cannot_analyse_is_reported_with_its_line(mapped, orders, old, new, message):
    with pytest.raises(SpecError, match=message) as raised:
        mapped(REFERENCE.replace(old, new))
    assert new in raised.value.problems[0].location.text


def test_an_unqualified_column_is_read_as_its_file_spells_it(mapped, tmp_path):
    (tmp_path / "in.csv").write_text("QTY;day\n1.000;2024-01-01\n")
    source = {"name": "o", "path": str(tmp_path / "in.csv"), "options": {"thousands": "."}}
    texts = ["to_int(QTY)", "QTY * 2", "string(to_date(day) + INTERVAL 1 day)"]
    fields = [{"name": f"f{n}", "expression": text} for n, text in enumerate(texts)]
    assert mapped({"sources": [source], "fields": fields}).first()[:3] == (1000, 2000, "2024-01-02")


def test_namesakes_under_the_default_select_are_refused(mapped):
    sources = [{"name": "a", "sql": "SELECT 1 AS id"}, {"name": "b", "sql": "SELECT 1 AS ID"}]
    with pytest.raises(SpecError, match="'a' and 'b' both have a column 'ID'"):
        mapped({"sources": sources, "joins": [{"from": "a", "to": "b", "on": "a.id = b.id"}]})
