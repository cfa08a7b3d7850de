"""Dates and amounts that are read only when their spelling is stated. Python's `strptime` is the oracle."""

import datetime
from decimal import Decimal

import pytest

from lakelogic_spark import SpecError, apply_contract, run_contract
from tests.helpers import contract_from, failures, frame, values, write

pytestmark = pytest.mark.usefixtures("interpreted")


def read(spark, tmp_path, kind, texts, **options):
    """The value of each text that is accepted, as text."""
    contract = contract_from(tmp_path, {"model": {"fields": [{"name": "v", "type": kind, **options}]}})
    good = apply_contract(contract, frame(spark, "text string, v string", [(t, t) for t in texts])).good
    return dict(values(good.selectExpr("text", "string(v)")))


def warnings(spark, tmp_path, field, texts, options="{}"):
    source = write(tmp_path / "in.csv", "\n".join(["n,v", *(f"1,{text}" for text in texts)]))
    text = f"source: {{options: {options}}}\nmodel: {{fields: [{{name: v, {field}}}]}}"
    return str(
        run_contract(contract_from(tmp_path, text), spark, source=source, dry_run=True).to_dict()["warnings"]
    )


@pytest.mark.main_path
def test_two_digit_years_are_those_of_strptime(spark, tmp_path):
    texts = ["31/12/99", "01/01/69", "31/12/68", "29/02/00", "5/6/24"]
    expected = {text: str(datetime.datetime.strptime(text, "%d/%m/%y").date()) for text in texts}
    assert read(spark, tmp_path, "date", [*texts, "29/02/99"], date_formats="%d/%m/%y") == expected
    stated = read(spark, tmp_path, "date", ["300101", "291231"], date_formats="yyMMdd", first_year=1930)
    assert stated == {"300101": "1930-01-01", "291231": "2029-12-31"}


def test_a_year_decades_ahead_is_not_silent(spark, tmp_path):
    field = "type: date, date_formats: dd/MM/yy"
    assert "first_year" in warnings(spark, tmp_path, field, ["01/01/68"])
    assert "first_year" not in warnings(spark, tmp_path, field, ["01/01/24", "01/01/99"])
    assert "first_year" not in warnings(spark, tmp_path, field, ["01/01/68"], "{first_year: 2000}")


@pytest.mark.main_path
def test_days_and_months_that_clash_are_named(spark, tmp_path):
    said = warnings(spark, tmp_path, "type: date", ["25/12/2024", "12/25/2024", "26.12.2024"])
    assert "'v' has 2 dates with the day first and 1 with the month first" in said and "date_formats" in said
    assert "date_formats" not in warnings(spark, tmp_path, "type: date", ["25/12/2024", "2024-12-25"])


@pytest.mark.main_path
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("%A, %d %B %Y", {"Friday, 05 January 2024": "2024-01-05 00:00:00", "Monday, 05 January 2024": None}),
        (
            "%a, %d %b %Y %H:%M:%S %Z",
            {
                "Fri, 05 Jan 2024 23:30:00 EST": "2024-01-06 04:30:00",
                "Fri, 05 Jan 2024 10:00:00 GMT": "2024-01-05 10:00:00",
                "Fri, 05 Jan 2024 10:00:00 Europe/Paris": "2024-01-05 09:00:00",
                "Fri, 05 Jan 2024 10:00:00 IST": None,
                "Fri, 05 Jan 2024 10:00:00 No/Where": None,
            },
        ),
        ("EEE MMM dd HH:mm:ss Z yyyy", {"Wed Oct 10 20:19:24 +0200 2018": "2018-10-10 18:19:24"}),
        ("%s", {"1704448800": "2024-01-05 10:00:00", "-1.5": "1969-12-31 23:59:58.5", "1704448800000": None}),
        ("epoch_milliseconds", {"1704448800123": "2024-01-05 10:00:00.123", "9" * 30: None}),
    ],
)
def test_weekdays_zones_and_epochs(spark, tmp_path, pattern, expected):
    found = read(spark, tmp_path, "timestamp", expected, date_formats=[pattern])
    assert found == {text: value for text, value in expected.items() if value}


def test_an_epoch_that_is_a_number_is_read(spark, tmp_path):
    text = "model: {fields: [{name: v, type: timestamp, date_formats: epoch_milliseconds}]}"
    good = apply_contract(contract_from(tmp_path, text), frame(spark, "v bigint", [(1704448800123,)])).good
    assert values(good.selectExpr("string(v)")) == [("2024-01-05 10:00:00.123",)]


def test_nanoseconds_are_cut_only_on_purpose(spark, tmp_path):
    text = "2024-01-05 10:00:00.1234567"
    assert read(spark, tmp_path, "timestamp", [text]) == {}
    assert read(spark, tmp_path, "timestamp", [text], truncate_nanoseconds=True) == {text: text[:-1]}


@pytest.mark.main_path
def test_amounts(spark, tmp_path):
    good = {"45.10-": "-45.10", "(45.10)": "-45.10", "$45.10": "45.10", "($1,045.10)": "-1045.10"}
    good |= {"-$2": "-2.00", "$-2": "-2.00", "3 USD": "3.00", "4": "4.00"}
    bad = ["(-1)", "-1-", "€1", "$$1", "1$2", "$", "()"]
    stated = {"currency": ["$", "USD"], "negatives": ["parentheses", "trailing_minus"]}
    assert read(spark, tmp_path, "decimal(9,2)", [*good, *bad], **stated) == good
    assert read(spark, tmp_path, "decimal(9,2)", good) == {"4": "4.00"}


def test_the_options_of_a_source_apply_to_its_fields(spark, tmp_path):
    source = write(tmp_path / "in.csv", "a;b\n1,50 €;x\n(2,00 €);y\n")
    text = """
        source: {options: {currency: €, negatives: parentheses, decimal_comma: true}}
        model: {fields: [{name: a, type: 'decimal(5,2)'}]}
    """
    run_contract(contract_from(tmp_path, text), spark, source=source, target=tmp_path / "t")
    assert values(spark.read.format("delta").load(str(tmp_path / "t")), "a") == [
        (Decimal(-2),),
        (Decimal("1.5"),),
    ]


@pytest.mark.parametrize("option", ["currency: '1'", "currency: ''", "negatives: [red]", "first_year: 30"])
@pytest.mark.parametrize(
    "place", ["source: {{options: {{{}}}}}", "model: {{fields: [{{name: a, type: int, {}}}]}}"]
)
def test_a_senseless_option_is_refused(tmp_path, option, place):
    with pytest.raises(SpecError, match=option.partition(":")[0]):
        contract_from(tmp_path, place.format(option))


@pytest.mark.parametrize("pattern", [r"^\d{5}$", r"^(\d{5}$|x$)", r"^[\d$]{5}$"])
def test_a_final_line_break_does_not_match_the_end(spark, tmp_path, pattern):
    rule = {"name": "zip", "regex_match": {"field": "v", "pattern": pattern}}
    rows = frame(spark, "v string", [("12345",), ("12345\n",), ("12345\r\n",)])
    split = apply_contract(contract_from(tmp_path, {"quality": {"row_rules": [rule]}}), rows)
    assert (values(split.good), len(failures(split.bad))) == ([("12345",)], 2)


@pytest.mark.parametrize("clock", ["CAST('now' AS TIMESTAMP)", "date('Today')", "TIMESTAMP 'tomorrow'"])
def test_text_that_reads_the_clock_is_evaluated_once(spark, tmp_path, clock):
    rule = {"name": "due", "sql": f"due <= {clock}"}
    frame(spark, "due date", [("2024-01-01",)]).write.parquet(str(tmp_path / "in"))
    contract = contract_from(tmp_path, {"quality": {"row_rules": [rule]}})
    assert (
        run_contract(contract, spark, source=tmp_path / "in", target=tmp_path / "t").execution["mode"]
        == "staged"
    )


def test_a_new_key_in_a_struct_is_named(spark, tmp_path):
    contract = contract_from(tmp_path, "model: {fields: [{name: c, type: 'struct<a:int>'}]}")
    source = write(tmp_path / "in.jsonl", '{"c": {"a": 1}}\n{"c": {"a": 2, "vip": true}}\n')
    run_contract(contract, spark, source=source, target=tmp_path / "t")
    (((reason,),),) = values(
        spark.read.format("delta").load(str(tmp_path / "t_quarantine")), "_lakelogic_errors"
    )
    assert "vip" in reason
