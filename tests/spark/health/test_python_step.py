"""A user's function, inside the ledger."""

import sys

import pytest

from lakelogic_spark import DataError, SpecError, apply_contract, run_contract
from tests.helpers import assert_rows, contract_from, delta, failures, frame, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")


def applied(spark, folder, code, contract=None, rows=None):
    write(folder / "step.py", code)
    contract = contract_from(folder, contract or {"external_logic": {"path": "step.py"}})
    return apply_contract(contract, rows or frame(spark, "id int", [(1,), (2,)]))


@pytest.mark.main_path
def test_its_rows_are_counted_checked_and_evaluated_once(spark, tmp_path):
    write(tmp_path / "in.csv", "id,score\n1,0.9\n2,0.1\nx,0.95\n4,0.85\n")
    write(tmp_path / "names.csv", "id,name\n1,a\n4,d\n")
    write(tmp_path / "hooks/limits.py", "def above(cutoff):\n    return f'double(score) > {cutoff * 1.0}'")
    code = """
        import limits
        from pyspark.sql import functions as F

        def run(rows, cutoff, links, engine):
            assert (rows.dtypes, engine) == ([("id", "string"), ("score", "string")], "spark")
            open(__file__ + ".calls", "a").write("called ")
            kept = rows.where(limits.above(cutoff)).join(links["names"], "id", "left")
            return kept.withColumn("token", F.expr("uuid()")).withColumn("none", F.lit(None)), "ignored"
    """
    write(tmp_path / "hooks/score.py", code)
    text = """
        source: {path: in.csv}
        links: [{name: names, path: names.csv}]
        external_logic: {type: python, engine: spark, path: hooks/score.py, args: {cutoff: 0.8}}
        model: {fields: [{name: id, type: int}, {name: name, type: string}]}
        transformations: [{upper: {fields: [name]}}]
    """
    report = run_contract(contract_from(tmp_path, text), spark, target=tmp_path / "t")
    assert (ledger(report), report.execution["mode"]) == ((4, 1, 0, 1, 2), "staged")
    assert [(step.name, step.rows_in, step.rows_out) for step in report.steps] == [("python", 4, 3)]
    assert_rows(
        delta(spark, tmp_path / "t").select("id", "name"), "id int, name string", [(1, "A"), (4, "D")]
    )
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id") == [("x", "id_type")]
    assert (tmp_path / "hooks/score.py.calls").read_text() == "called " and "limits" not in sys.modules


def test_a_post_step_gets_the_good_rows_and_its_columns_are_checked(spark, tmp_path):
    code = (
        "def run(rows, **more):\n    return rows.selectExpr('id', f'10 div id AS {more[\"contract\"].name}')"
    )
    contract = """
        model: {fields: [{name: id, type: int, min: 1}, {name: orders, type: int}]}
        quality: {row_rules: [{name: large, sql: "orders > 5"}, {name: odd, sql: "abs(id) != 3"}]}
        transformations: [{python: {path: step.py}, phase: post}]
    """
    split = applied(
        spark, tmp_path, code, contract, frame(spark, "id string", [("0",), ("1",), ("2",), ("3",)])
    )
    assert_rows(split.good, "id int, orders int", [(1, 10)])
    assert failures(split.bad, "id", "orders") == [
        ("0", None, "id_range"),
        ("2", "5", "large"),
        ("3", None, "odd"),
    ]


def test_none_keeps_the_rows(spark, tmp_path):
    assert values(applied(spark, tmp_path, "def run(rows): pass").good) == [(1,), (2,)]


@pytest.mark.parametrize(
    ("code", "kind", "said"),
    [
        (
            "def run(rows):\n    return {}['k']",
            DataError,
            r"step.py:2:1: error: external_logic raised KeyError: 'k'",
        ),
        ("def run(rows):\n    return rows.select('no').schema", DataError, r"step.py:2:1.*AnalysisException"),
        ("\nimport absent_module", DataError, r"step.py:2:1.*ModuleNotFoundError"),
        ("def run(:", DataError, r"step.py:1:1.*SyntaxError"),
        ("def run(rows):\n    raise SystemExit(0)", DataError, r"step.py:2:1.*SystemExit"),
        ("def runs(rows): pass", SpecError, "Did you mean 'runs'"),
        ("def run(rows, cutoff): pass", SpecError, "missing a required argument: 'cutoff'"),
        ("def run(rows): return rows.columns", SpecError, "run returned a list"),
        ("import pandas\ndef run(rows): return pandas.DataFrame()", SpecError, "returned a pandas DataFrame"),
        ("def run(rows): return rows.select('id', 'id')", SpecError, "distinct names"),
    ],
)
def test_a_fault_names_its_place(spark, tmp_path, code, kind, said):
    with pytest.raises(kind, match=said):
        applied(spark, tmp_path, code)


def test_a_masked_field_is_guarded_on_both_sides_of_it(spark, tmp_path):
    model = {
        "fields": [
            {"name": "id", "type": "int", "min": 2},
            {"name": "email", "type": "string", "masking": "redact"},
        ]
    }
    contract = {"model": model, "transformations": [{"python": {"path": "step.py"}, "phase": "post"}]}
    rows = frame(spark, "id int, raw string", [(1, "ann@x"), (2, "bob@x")])
    split = applied(spark, tmp_path, "def run(r): return r.selectExpr('id', 'raw AS email')", contract, rows)
    assert values(split.good, "email") == values(split.bad, "raw") == [("***REDACTED***",)]
    with pytest.raises(DataError, match="may have arrived unmasked, as 'mail'"):
        applied(spark, tmp_path, "def run(r): return r.selectExpr('id', 'raw AS mail')", contract, rows)
    with pytest.raises(DataError, match="withheld") as raised:
        applied(spark, tmp_path, "def run(r): raise ValueError(r.first().raw)", contract, rows)
    assert "@x" not in str(raised.value) and raised.value.__cause__ is None


@pytest.mark.slow
def test_an_exception_on_an_executor_writes_nothing_and_is_logged_and_sent(spark, tmp_path, hook):
    code = """\
        from pyspark.sql import functions as F

        def score(text):
            return int(text)

        def run(rows):
            return rows.withColumn("score", F.udf(score, "int")("name"))
    """
    write(tmp_path / "step.py", code)
    contract = {
        "external_logic": {"path": "step.py"},
        "metadata": {"run_log_table": str(tmp_path / "log")},
        "notifications": [{"type": "webhook", "target": f"http://{hook.host}/a"}],
    }
    with pytest.raises(DataError, match=r"step.py:4:1: error: external_logic raised ValueError.*'Ann'"):
        run_contract(
            contract_from(tmp_path, contract),
            spark,
            source=frame(spark, "name string", [("Ann",)]),
            target=tmp_path / "t",
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "orders.yaml", "step.py"]
    assert "step.py:4" in delta(spark, tmp_path / "log").first().error
    (body,) = hook.received
    assert body["errors"] == [f"{tmp_path}/step.py:4: external_logic raised ValueError"] and "Ann" not in str(
        body
    )


@pytest.mark.slow
def test_it_can_make_rows_from_none(spark, tmp_path):
    write(tmp_path / "seed.csv", "n\n")
    write(tmp_path / "step.py", "def run(rows): return rows.sparkSession.range(3)")
    text = "source: {path: seed.csv}\nexternal_logic: {path: step.py}\nmaterialization: {strategy: overwrite}"
    report = run_contract(contract_from(tmp_path, text), spark, target=tmp_path / "t")
    assert (ledger(report), report.warnings) == ((0, 0, 3, 0, 3), [])
    assert values(delta(spark, tmp_path / "t")) == [(0,), (1,), (2,)]


@pytest.mark.slow
def test_a_neighbours_udf_blanks_no_stored_value_for_a_file_that_lacks_its_column(spark, tmp_path):
    write(tmp_path / "texts.py", "def up(text):\n    return text and text.upper()")
    code = "import texts\nfrom pyspark.sql.functions import udf\ndef run(r): return r.withColumn('tier', udf(texts.up)('t'))"
    write(tmp_path / "step.py", code)
    text = "primary_key: [id]\nmaterialization: {strategy: merge}\nexternal_logic: {path: step.py}"
    for name, rows in {"1/a": "id,v,t\n1,a,gold", "2/b": "id,v\n1,b", "2/c": "id,v,t\n2,c,tin"}.items():
        write(tmp_path / f"{name}.csv", rows)
    for day in "12":
        run_contract(contract_from(tmp_path, text), spark, source=tmp_path / day, target=tmp_path / "t")
    assert values(delta(spark, tmp_path / "t"), "v", "t", "tier") == [
        ("b", "gold", "GOLD"),
        ("c", "tin", "TIN"),
    ]
