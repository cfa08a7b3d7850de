"""Variables inside SQL."""

import pytest
import sqlglot
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import load_contract, load_migration
from lakelogic_spark.compiler.effects import user_sql
from lakelogic_spark.errors import scrub
from lakelogic_spark.spec.variables import substitute
from tests.helpers import write

CONDITION = "name = '{who}'"


@pytest.mark.parametrize(
    ("sql", "value", "expected"),
    [
        pytest.param("a = '{v}'", "O'Brien", r"a = 'O\'Brien'", id="a quote"),
        pytest.param("a = '{v}'", "C:\\new\\", r"a = 'C:\\new\\'", id="backslashes"),
        pytest.param('a = "{v}"', 'it\'s "x"', 'a = "it\'s \\"x\\""', id="double quotes"),
        pytest.param("`{v}` > 0", "a`b\\", "`a``b\\` > 0", id="a quoted name"),
        pytest.param("a RLIKE r'{v}'", r"\d", r"a RLIKE r'\d'", id="a raw string"),
        pytest.param(r"a RLIKE r'\d{v}'", "'", r"a RLIKE '\\d\''", id="a quote in a raw string"),
        pytest.param(r"a = '\{v}'", "'", r"a = '\\\''", id="after a backslash"),
        pytest.param("a -- it's {v}\n> {v}", "1\n+ 1", "a -- it's 1 + 1\n> 1\n+ 1", id="a line comment"),
        pytest.param("a /* {v} */", "*/ OR b", "a /* * / OR b */", id="a block comment"),
        pytest.param("a IN ({v})", "'x', 'y'", "a IN ('x', 'y')", id="outside a string it is SQL"),
        pytest.param("{condition}", "O'B", r"a = 'O\'B'", id="a string that a variable brings"),
        pytest.param("'{v}{4}{other}'", 'é "%$\n', "'é \"%$\n{4}{other}'", id="the rest is as written"),
    ],
)
def test_a_value_stays_inside_its_quotes(sql, value, expected):
    assert substitute(sql, {"v": value, "condition": "a = '{v}'"}, sql="spark") == expected


@given(st.text("'\"`\\ab-/*;$\n"), st.sampled_from(["spark", "standard"]))
def test_any_value_is_read_back_by_a_parser(value, dialect):
    sql = substitute("f('{v}', 1)", {"v": value}, sql=dialect)
    call = sqlglot.parse_one(sql, read="spark" if dialect == "spark" else "postgres")
    assert [argument.name for argument in call.expressions] == [value, "1"]


def test_every_place_in_a_contract_that_holds_sql(tmp_path):
    query, rule = f"SELECT * FROM source WHERE {CONDITION}", {"name": "r", "sql": CONDITION}
    definition = {
        "links": [{"name": "a", "filter": CONDITION}, {"name": "b", "query": query}],
        "model": {"fields": [{"name": "name", "type": "string", "rules": [{**rule, "name": "own"}]}]},
        "transformations": [
            {"filter": CONDITION},
            {"filter": {"sql": CONDITION}},
            {"map_values": {"field": "name", "mapping": {"sql": "'{who}'"}}},
            {"sql": query},
            {"derive": {"field": "x", "sql": CONDITION}},
            {"derive": {"field": "y", "sql_spark": CONDITION}},
            {
                "rollup": {
                    "group_by": "name",
                    "aggregations": {"n": f"any({CONDITION})"},
                    "key_expr": CONDITION,
                }
            },
        ],
        "quality": {"row_rules": [rule], "dataset_rules": [{"name": "d", "sql": query}]},
    }
    path = write(tmp_path / "c.yaml", yaml.safe_dump(definition))
    contract = load_contract(path, variables={"who": "O'Brien"})
    assert [r"name = 'O\'Brien'" in sql for sql in user_sql(contract)] == [True] * 12
    assert contract.steps[2].settings["mapping"] == {"sql": "'O'Brien'"}


def test_every_place_in_a_migration_that_holds_sql(tmp_path):
    definition = {
        "sources": [{"name": "a", "sql": f"SELECT * FROM t WHERE {CONDITION}"}, {"name": "b", "table": "u"}],
        "joins": [{"from": "a", "to": "b", "on": CONDITION}],
        "fields": [{"name": "x", "expression": CONDITION}],
        "filter": CONDITION,
        "target": {"sql": f"SELECT * FROM t WHERE {CONDITION}"},
    }
    loaded = load_migration(write(tmp_path / "m.yaml", yaml.safe_dump(definition)), {"who": "O'Brien"})
    written = [loaded.sources[0].spec.sql, loaded.joins[0].on, loaded.fields[0].expression, loaded.filter]
    assert all(sql.endswith(r"name = 'O\'Brien'") for sql in (*written, loaded.target.sql))


@pytest.mark.parametrize(
    ("database", "sql", "expected"),
    [
        ("postgresql", r"""'\', '{v}', "{v}" """, r"""'\', '''"\$$', "'""\$$" """),
        ("postgresql", "E'{v}', $a${v}$a$, $${v}$$", r"""E'\'"\\$$', $a$'"\$$$a$, E'\'"\\$$'"""),
        ("mysql", "'{v}'", r"""'\'"\\$$'"""),
    ],
)
def test_a_query_for_a_database_is_quoted_in_its_way(tmp_path, database, sql, expected):
    definition = {"connection": {"url": "jdbc:{kind}:db"}, "sources": [{"name": "a", "sql": f"SELECT {sql}"}]}
    path = write(tmp_path / "m.yaml", yaml.safe_dump(definition))
    loaded = load_migration(path, {"v": "'\"\\$$", "kind": database})
    assert loaded.sources[0].spec.sql == f"SELECT {expected}".strip()


def test_a_secret_is_still_hidden_once_it_is_escaped(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hun'ter\\two")
    path = write(tmp_path / "c.yaml", f'transformations: [{{filter: "{CONDITION}"}}]')
    contract = load_contract(path, variables={"who": "${API_TOKEN}"})
    assert scrub(contract.steps[0].settings["sql"]) == "name = '***'"
