import pytest

from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec.read_options import ReadOptions, check_options, read_options, value_options


def problems(options, format="csv"):
    return [problem.brief() for problem in check_options(options, format, FilePosition)]


def test_both_spellings_mean_the_same():
    ours = {"delimiter": "\t", "has_header": False, "encoding": "cp1252", "multiline": True}
    sparks = {"sep": "\\t", "HEADER": "false", "charset": "Windows-1252", "multiLine": "true"}
    wanted = ReadOptions(delimiter="\t", has_header=False, encoding="cp1252", multiline=True)
    assert read_options(ours, "csv") == read_options(sparks, "csv") == wanted
    assert read_options({"engine_options": sparks}, "csv") == wanted
    assert read_options({}, "TSV").delimiter == "\t"


@pytest.mark.parametrize(
    ("options", "format", "message"),
    [
        ({"delimeter": ";"}, "csv", "delimeter:1:1: unknown option 'delimeter'. Did you mean 'delimiter'?"),
        ({"sep": ";"}, "parquet", "does not apply to parquet"),
        ({"sep": ";", "delimiter": ","}, "csv", "contradicts"),
        ({"header": "maybe"}, None, "Write true or false"),
        ({"skip_rows": -1}, "csv", "whole number"),
        ({"encoding": "klingon"}, "csv", "no known encoding"),
        ({"encoding": "shift_jis"}, "csv", "not supported"),
        ({"encoding": "cp037"}, "csv", "not supported"),
        ({"mode": "DROPMALFORMED"}, "csv", "not supported"),
        ({"archive_member": "a.csv"}, "csv", "not supported"),
        ({"null_values": [None]}, "csv", "in quotes"),
        ({"date_formats": ["yyyy-mm-dd"]}, "csv", "MM is the month"),
        ({"thousands": ",", "decimal_comma": True}, "csv", "same character"),
        ({"engine_options": {"maxColumns": 5}}, "csv", "unknown option 'maxColumns'"),
        ({}, "xlsx", "format:1:1: format 'xlsx' is not supported"),
        ({}, "parqet", "Did you mean 'parquet'?"),
    ],
)
def test_wrong_options(options, format, message):
    (problem,) = problems(options, format)
    assert message in problem


def test_environment_variables_are_filled_in_only_to_read(monkeypatch):
    options = {"header": "${HAS_HEADER}"}
    monkeypatch.delenv("HAS_HEADER", raising=False)
    assert problems(options) == []
    with pytest.raises(SpecError, match="HAS_HEADER is not set"):
        read_options(options, "csv")
    monkeypatch.setenv("HAS_HEADER", "no")
    assert read_options(options, "csv").has_header is False


def test_value_options_fold_in_sparks_spellings():
    options = {"null_values": ["NA", -1], "nullValue": "-", "dateFormat": "dd/MM/yyyy", "sep": "${UNSET}"}
    assert value_options(options) == {"null_values": ("NA", "-1", "-"), "date_formats": ("dd/MM/yyyy",)}
