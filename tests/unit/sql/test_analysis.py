"""What users' SQL reads."""

import pytest

from lakelogic_spark import load_contract
from lakelogic_spark.engine.project import dependencies
from lakelogic_spark.sql.analysis import column_origins, is_row_by_row, reads_other_rows, tables_read
from lakelogic_spark.sql.scanning import mentions
from tests.helpers import write


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("SELECT * FROM source, silver.rates r WHERE r.a = 1;", "silver.rates source"),
        ("SELECT a FROM x UNION SELECT a FROM y EXCEPT SELECT a FROM `a b`.z", "a b.z x y"),
        ("(SELECT max(rate) FROM rates) * amount -- FROM comments", "rates"),
        ("extract(YEAR FROM day) + 1 IS DISTINCT FROM other", ""),
        ("WITH rates AS (SELECT * FROM rates), b AS (SELECT 1) SELECT * FROM rates, b", "rates"),
        ("SELECT * FROM range(3) LATERAL VIEW explode(array(1)) t AS x", ""),
        ("SELECT * FROM parquet.`/Data/in`", "parquet./Data/in"),
    ],
)
def test_tables_read(sql, tables):
    found = tables_read(sql)
    assert (" ".join(sorted(map(".".join, found.names))), found.certain) == (tables, True)


@pytest.mark.parametrize(
    "sql",
    ["TABLE silver.rates", "SELECT * FROM IDENTIFIER('silver.rates')", "SELECT ?! FROM a, silver . rates"],
)
def test_sql_that_is_not_understood_may_read_and_do_anything(sql):
    found = tables_read(sql)
    assert ("silver", "rates") in found.names and not found.certain
    assert reads_other_rows(sql, ["source"]) and not is_row_by_row(sql, ["source"])
    assert column_origins(sql, "any") >= mentions(sql)


@pytest.mark.parametrize(
    ("query", "origins"),
    [
        ("SELECT id, lower(mail) email FROM source WHERE other > 0", "mail"),
        ("SELECT id, home AS email FROM source UNION ALL SELECT id, work FROM source", "home work"),
        ("WITH t (n, email) AS (SELECT id, mail FROM source) SELECT * FROM t", "mail"),
        ("SELECT x AS email FROM (SELECT id, cust.mail AS x FROM source)", "cust mail x"),
        ("SELECT email FROM source LATERAL VIEW explode(mails) t AS email", "mails"),
        ("SELECT stack(2, 'h', home, 'w', work) AS (kind, email), id FROM source", "home work"),
        ("SELECT * FROM source UNPIVOT (email FOR kind IN (home, work))", "home work"),
        ("SELECT * FROM source", ""),
    ],
)
def test_column_origins(query, origins):
    assert column_origins(query, "Email") - {"kind"} == set(origins.split())


@pytest.mark.parametrize(
    ("text", "waits"),
    [
        ("transformations: [{sql: 'SELECT * FROM source, silver.rates'}]", True),
        ("transformations: [{derive: {field: r, sql_spark: (SELECT max(r) FROM Silver.Rates)}}]", True),
        (
            "transformations: [{rollup: {aggregations: {n: 'sum(a) / (SELECT max(r) FROM silver.rates)'}}}]",
            True,
        ),
        ("links: [{name: l, path: l.csv, query: 'SELECT * FROM {link} JOIN silver.rates USING (k)'}]", True),
        (
            "quality: {dataset_rules: [{name: n, sql: 'SELECT count(*) > 0 FROM {source}, silver.rates'}]}",
            True,
        ),
        ("transformations: [{sql: 'SELECT * FROM source UNION ALL TABLE silver.rates'}]", True),
        ("transformations: [{sql: 'SELECT silver.rates FROM source silver'}]", False),
    ],
)
def test_a_contract_waits_for_the_tables_that_its_sql_reads(tmp_path, text, waits):
    texts = {"a": f"info: {{table_name: a}}\n{text}", "rates": "info: {table_name: silver.rates}"}
    contracts = [load_contract(write(tmp_path / f"{name}.yaml", text)) for name, text in texts.items()]
    assert dependencies(contracts) == {0: {1} if waits else set(), 1: set()}


def test_a_guess_never_makes_a_cycle(tmp_path):
    texts = {
        "a": "{info: {table_name: a}, transformations: [{sql: 'SELECT 1 AS b FROM (TABLE source)'}]}",
        "b": "{info: {table_name: b}, source: {path: 'table:a'}}",
    }
    contracts = [load_contract(write(tmp_path / f"{name}.yaml", text)) for name, text in texts.items()]
    assert dependencies(contracts) == {0: set(), 1: {0}}
