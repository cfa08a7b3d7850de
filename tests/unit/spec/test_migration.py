"""Loading and compiling migration files, with no Spark."""

from decimal import Decimal
from pathlib import Path

import pytest

from lakelogic_spark.compiler.migration import compile_offline
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reconcile.buckets import compare_sums
from lakelogic_spark.spec.formats.migration import load_migration

ONE = "sources: [{name: orders, alias: o, table: ORDERS}]\n"
TWO = "sources: [{name: orders, alias: o, table: ORDERS}, {name: customers, alias: c, table: C}]\n"
DATABASE = "connection: {url: 'jdbc:postgresql://127.0.0.1/a', user: u, password: '${DB_PASSWORD}'}\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, **variables):
        (tmp_path / "m.yaml").write_text(text)
        return load_migration(tmp_path / "m.yaml", variables=variables)

    return write_and_load


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("name: x\n", 1, "needs 'sources'"),
        (ONE + "filtre: a = 1\n", 2, "Did you mean 'filter'"),
        (ONE + "validation: {sample: 2}\n", 2, "must be at most 1"),
        (ONE + "validation: {table_size: huge}\n", 2, "small"),
        (ONE + "fields:\n- {name: a, source: x.A}\n", 3, "no source has the name or alias 'x'"),
        (ONE + "fields:\n- {name: a, source: o.A, expression: '?2'}\n", 3, r"'\?2' stands for no source"),
        (ONE + "fields:\n- {name: a, source: o.A, expression: '?0'}\n", 3, r"'\?0' stands for no source"),
        (ONE + "fields:\n- {name: a, expression: 'upper(?)'}\n", 3, r"'\?' stands for no source"),
        (ONE + "fields:\n- {name: a, source: [o.A, o.B]}\n", 3, "several sources"),
        (ONE + "fields:\n- {name: a, target_type: intt}\n", 3, "Did you mean 'int'"),
        (ONE + "fields:\n- {name: a}\n- {name: A}\n", 4, "two fields are named 'A'"),
        (ONE + "fields:\n- {name: a, expression: 'case when b then 1'}\n", 3, "CASE has no END"),
        (ONE + "fields:\n- {name: a, expression: 'to_int(b, c)'}\n", 3, "to_int takes one value"),
        (ONE + f"fields:\n- {{name: a, expression: '{'(' * 50}1{')' * 50}'}}\n", 3, "levels deep"),
        (ONE + f"fields:\n- {{name: a, expression: '{'coalesce(' * 30}b{', 1)' * 30}'}}\n", 3, "grows past"),
        (ONE + "filter: a = 1; DROP TABLE b\n", 2, "more than one statement"),
        (ONE + "fields: [{name: total}]\nvalidation: {key_columns: [totl]}\n", 3, "Did you mean 'total'"),
        (ONE + "validation:\n  rules:\n    a: {tolerance: 1}\n", 4, "needs key_columns"),
        (ONE + "validation:\n  rules:\n    a: trimm\n", 4, "Did you mean 'trim'"),
        (TWO, 1, "no join reaches source 'customers'"),
        (TWO + "joins:\n- {from: o, to: custmers, on: 'TRUE'}\n", 3, "Did you mean 'customers'"),
        (TWO + "joins:\n- {from: o, to: orders, on: 'TRUE'}\n", 3, "already joined"),
        (TWO + "joins:\n- {from: o, to: c, on: 'TRUE', type: OUTER}\n", 3, "cannot be 'OUTER'"),
        ("sources:\n- {name: a}\n", 2, "nothing says what to read"),
        ("sources:\n- {name: a, table: t, path: p}\n", 2, "'path' cannot be used with 'table'"),
        ("sources:\n- {name: a, sql: DELETE FROM t}\n", 2, "must be a query"),
        ("sources:\n- {name: a, path: p.csv, options: {delimitr: ';'}}\n", 2, "Did you mean 'delimiter'"),
        ("sources:\n- {name: a, table: t, connection: {user: u}}\n", 2, "needs a url"),
        (ONE + "target_table: a\ntarget: {path: b}\n", 3, "both given"),
    ],
)
def test_a_mistake_is_reported_with_its_line(load, text, line, message):
    with pytest.raises(SpecError, match=message) as raised:
        compile_offline(load(text))
    assert line in [problem.location.line for problem in raised.value.problems]


@pytest.mark.parametrize(
    "connection",
    [
        "{url: 'jdbc:x:y', password: s3same-1, usr: a}",
        "{url: 'jdbc:postgresql://127.0.0.1/a?password=s3same-2'}",
    ],
)
def test_a_written_password_is_refused_without_being_shown(load, connection):
    with pytest.raises(SpecError, match="password cannot be written") as raised:
        load(f"{ONE}connection: {connection}\n")
    assert "s3same" not in str(raised.value)


def test_another_database_does_not_inherit_the_password(load):
    own = "{name: b, table: t, connection: {url: 'jdbc:postgresql://127.0.0.1/b'}}"
    first, second = load(
        f"{DATABASE}sources: [{{name: a, table: t, connection: {{partition_column: id}}}}, {own}]\n"
        "joins: [{from: a, to: b, on: a.id = b.id}]\n"
    ).sources
    assert (first.spec.connection.password, first.spec.connection.partition_column) == (
        "${DB_PASSWORD}",
        "id",
    )
    assert second.spec.connection.password is None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("{}", (64, 0.02, 0)),
        ("{table_size: small}", (16, 0.05, 0)),
        ("{table_size: LARGE}", (128, 0.01, 0)),
        ("{table_size: small, presets: {small: {buckets: 4, count_tolerance: 2}}}", (4, 0.05, 2)),
        ("{buckets: 7, sample: 0, presets: {medium: {buckets: 4, sample: 0.5}}}", (7, 0, 0)),
    ],
)
def test_settings_beat_presets_which_beat_the_defaults(load, settings, expected):
    chosen = load(f"{ONE}validation: {settings}\n").validation
    assert (chosen.buckets, chosen.sample, chosen.count_tolerance) == expected


def test_rules_variables_and_warnings(load):
    migration = load(
        f"{ONE}version: 1.10\ntarget_table: '{{catalog}}.a.b'\n"
        "fields: [{name: id}, {name: n}, {name: at, expression: now()}, {name: seen, expression: uuid()}]\n"
        "validation: {key_columns: id, rules: {n: {tolerance: 0.01}, seen: ignore, id: [trim]}}\n",
        catalog="dev",
    )
    assert (migration.name, migration.version, str(migration.target)) == ("m", "1.10", "table:dev.a.b")
    assert migration.validation.rules["n"].tolerance == Decimal("0.01")
    assert [problem.message.split()[1] for problem in migration.warnings] == ["'at'"]


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[3].glob("conf/migrations/*.yaml")), ids=lambda p: p.name
)
def test_the_examples_compile_without_a_database(path):
    wanted = {"sales": "LEFT JOIN `s` AS `s`", "shop_database": "copied as it is"}
    assert wanted.get(path.stem, "LEFT JOIN `stores` AS `s`") in compile_offline(load_migration(path))


def test_sums_that_overflowed_are_compared_row_by_row():
    found = compare_sums({0: (5, None, 1, None, 2)}, {0: (5, None, 1, None, 2)}, 1)
    assert (found.whole, found.differing) == ([0], frozenset())
