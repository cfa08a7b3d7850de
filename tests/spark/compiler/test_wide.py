"""A wide table's casts share their SQL, and give what `test_casts` expects of one column."""

from lakelogic_spark import apply_contract
from lakelogic_spark.compiler.checks.converting import MANY_ALIKE
from lakelogic_spark.compiler.offline import as_script, plan_offline
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import parse_type
from tests.helpers import contract_from, failures, frame, values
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


def test_the_sql_holds_a_kind_of_cast_as_often_for_400_columns_as_for_100(tmp_path):
    few, many = (as_script(plan_offline(contract(tmp_path, ["int"] * n)).plan.views) for n in (100, 400))
    assert few.count("RLIKE") == many.count("RLIKE") > 0
