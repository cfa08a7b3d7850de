"""A wide table's casts share their SQL, and give what `test_casts` expects of one column."""

import datetime

import pytest

from lakelogic_spark import LakelogicError, apply_contract, run_contract
from lakelogic_spark.compiler.checks.converting import MANY_ALIKE
from lakelogic_spark.compiler.offline import as_script, plan_offline
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import parse_type
from tests.helpers import assert_rows, contract_from, delta, failures, frame, ledger, values
from tests.spark.compiler.test_casts import BAD, FROM_TEXT

KINDS = ["int", "double", "decimal(5,2)", "boolean", "date", "timestamp"] * MANY_ALIKE + ["bigint"]


def contract(folder, kinds):
    fields = [{"name": f"c{n}", "type": kind} for n, kind in enumerate(kinds)]
    return contract_from(folder, {"model": {"fields": fields}})


def test_each_text_is_converted_or_refused_in_its_own_column(spark, tmp_path):
    cases = []
    for kind in dict.fromkeys(KINDS):
        columns = [n for n, other in enumerate(KINDS) if other == kind]
        cases += [(columns[n % len(columns)], *case) for n, case in enumerate(FROM_TEXT[kind].items())]
    rows = [
        (row, *(text if n == column else None for n in range(len(KINDS))))
        for row, (column, text, _) in enumerate(cases)
    ]
    names = [f"c{n}" for n in range(len(KINDS))]
    schema = ", ".join(["row int", *(f"{name} string" for name in names)])
    split = apply_contract(contract(tmp_path, KINDS), frame(spark, schema, rows))

    texts = [as_text(name, parse_type(kind)) for name, kind in zip(names, KINDS, strict=True)]
    good = {row: found for row, *found in split.good.selectExpr("row", *texts).collect()}
    assert good == {
        row: [expected if n == column else None for n in range(len(KINDS))]
        for row, (column, _, expected) in enumerate(cases)
        if expected != BAD
    }
    bad = split.bad.selectExpr("*", f"concat_ws('', {', '.join(names)}) AS text")
    assert set(failures(bad, "row", "text")) == {
        (str(row), text, f"c{column}_type")
        for row, (column, text, expected) in enumerate(cases)
        if expected == BAD
    }
    hinted = bad.where("_lakelogic_errors[0] LIKE '%; set %'")
    assert {text for (text,) in values(hinted, "text")} == {
        "1,234",
        "1,5",
        "01/02/2024",
        "1/11/2024",
        "25/12/24",
    }


def wide_load(spark, folder, format="parquet", **first):
    """Four rows of 34 numbers and 16 dates, as text. The third row's last number is none."""
    numbers = [f"IF(id = 2 AND {n} = 33, 'n/a', string(id * 100 + {n})) AS c{n}" for n in range(34)]
    days = [f"IF(id = 0, NULL, '1500-01-{n - 33:02}') AS c{n}" for n in range(34, 50)]
    rows = spark.range(0, 4, 1, 1).selectExpr("string(id) AS id", *numbers, *days)
    rows.write.save(str(folder / "in"), format, header=True)
    fields = [{"name": f"c{n}", "type": "int" if n < 34 else "date"} for n in range(50)]
    rules = [{"name": "low", "sql": "c0 < 300", "severity": "warning"}]
    model = {"fields": [{"name": "id", "type": "string", **first}, *fields]}
    definition = {"source": {"path": str(folder / "in")}, "model": model, "quality": {"row_rules": rules}}
    return contract_from(folder, definition)


@pytest.mark.parametrize("format", ["parquet", pytest.param("csv", marks=pytest.mark.slow)])
def test_a_run_casts_the_rows_once_and_stages_them(spark, tmp_path, format):
    report = run_contract(wide_load(spark, tmp_path, format), spark, target=tmp_path / "t")
    assert (ledger(report), report.execution["mode"]) == ((4, 0, 0, 1, 3), "staged")
    assert {rule.name: rule.failed for rule in report.row_rules if rule.failed} == {"c33_type": 1, "low": 1}
    days = [datetime.date(1500, 1, day) for day in range(1, 17)]
    schema = ", ".join(["id string", *(f"c{n} {'int' if n < 34 else 'date'}" for n in range(50))])
    expected = [(str(n), *range(n * 100, n * 100 + 34), *(days if n else [None] * 16)) for n in (0, 1, 3)]
    assert_rows(delta(spark, tmp_path / "t"), schema, expected)
    bad = delta(spark, tmp_path / "t_quarantine")
    assert failures(bad, "c0", "c33", "c49") == [("200", "n/a", "1500-01-16", "c33_type")]
    assert not list(tmp_path.glob("*staging*"))


def test_unmasked_values_are_not_staged_for_the_sake_of_speed(spark, tmp_path):
    contract = wide_load(spark, tmp_path, masking="redact")
    report = run_contract(contract, spark, target=tmp_path / "t", dry_run=True)
    assert (ledger(report), report.execution["mode"]) == ((4, 0, 0, 1, 3), "direct")


def test_a_run_that_is_refused_before_it_stages_leaves_no_folder(spark, tmp_path):
    frame(spark, "c0 boolean", [(True,)]).write.save(str(tmp_path / "t"), "delta")
    with pytest.raises(LakelogicError, match="c0"):
        run_contract(wide_load(spark, tmp_path), spark, target=tmp_path / "t")
    assert not list(tmp_path.glob("*staging*"))
    assert not spark.sql("SHOW SCHEMAS LIKE 'lakelogic_staging*'").collect()


def test_the_sql_holds_a_kind_of_cast_as_often_for_400_columns_as_for_100(tmp_path):
    few, many = (as_script(plan_offline(contract(tmp_path, ["int"] * n)).plan.views) for n in (100, 400))
    assert few.count("RLIKE") == many.count("RLIKE") > 0
