"""Which backfills are refused, before Spark starts."""

import pytest

from lakelogic_spark import SpecError, run_contract
from tests.helpers import contract_from

BY_DAY = "materialization: {partition_by: day}"


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (BY_DAY, {"reprocess_from": "01/02/2024"}, "--reprocess-from '01/02/2024' is not a date"),
        (BY_DAY, {"reprocess_from": "2024-01-02", "reprocess_to": "2024-01-01"}, "is after"),
        (BY_DAY, {"reprocess_to": "2024-01-01", "full_refresh": True}, "either a backfill or a full refresh"),
        ("version: 1.0.0", {"reprocess_to": "2024-01-01"}, "Set materialization.reprocess_date_column"),
        (
            BY_DAY.replace("}", ", format: csv}"),
            {"reprocess_to": "2024-01-01"},
            "a csv target cannot replace",
        ),
        (
            "primary_key: id\nmaterialization: {strategy: scd2}",
            {"reprocess_to": "2024-01-01"},
            "scd2 history",
        ),
    ],
)
def test_a_backfill_that_cannot_work_is_refused(tmp_path, text, arguments, message):
    with pytest.raises(SpecError, match=message):
        run_contract(contract_from(tmp_path, text), **arguments)


@pytest.mark.parametrize(("column", "hints"), [("day", []), ("dya", ["Did you mean 'day'?"])])
def test_a_misspelt_backfill_column_is_named_before_it_is_needed(tmp_path, column, hints):
    text = "model: {fields: [{name: day, type: date}]}\nschema_policy: {unknown_fields: drop}\n"
    contract = contract_from(tmp_path, f"{text}materialization: {{reprocess_date_column: {column}}}")
    assert [problem.hint for problem in contract.warnings] == hints
