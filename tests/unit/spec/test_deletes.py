"""The settings by which a contract deletes."""

import pytest

from lakelogic_spark import SpecError
from tests.helpers import contract_from

RECONCILE = "deletion: {strategy: snapshot_reconcile}\n"
MERGE = "materialization: {strategy: merge}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECONCILE, "append cannot reconcile"),
        (RECONCILE + MERGE + "source: {load_mode: incremental}", "reads only what is new"),
        (RECONCILE + MERGE + "source: {partition: {format: '%Y', lookback_days: 0}}", "window of folders"),
        (RECONCILE + f"materialization: {{strategy: merge, {RECONCILE}}}", "Keep one"),
        ("source: {load_mode: incremental, deletes: apply}", "append cannot apply the source's deletes"),
        (
            MERGE + "deletion: {strategy: snapshot_reconcile, scope: region}\n"
            "model: {fields: [{name: id, type: int}, {name: region, type: string, masking: redact}]}",
            "needs the values of 'region'",
        ),
    ],
)
def test_refusals(tmp_path, text, message):
    with pytest.raises(SpecError, match=message):
        contract_from(tmp_path, f"primary_key: id\n{text}")


@pytest.mark.parametrize(
    ("text", "needs_memory"),
    [
        ("materialization: {strategy: merge, sequence_by: at}", False),
        ("source: {load_mode: cdc, cdc_op_field: op}", False),
        ("source: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: at}", True),
        ("materialization: {strategy: scd2, scd2: {timestamp_field: at}}", False),
        ("materialization: {strategy: scd2, scd2: {track_columns: a}}", False),
        ("materialization: {strategy: scd2, scd2: {timestamp_field: at, track_columns: a}}", True),
    ],
)
def test_which_contracts_need_a_memory(tmp_path, text, needs_memory):
    assert contract_from(tmp_path, f"primary_key: id\n{text}").target.needs_memory == needs_memory
