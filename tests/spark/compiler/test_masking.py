"""Masking, lineage and `cast_to_string`."""

import hashlib
import json

import pytest

from lakelogic_spark import DataError, apply_contract, run_contract
from tests.helpers import assert_rows, contract_from, delta, frame, values, write

pytestmark = pytest.mark.usefixtures("interpreted")


def test_each_mask(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper's")
    text = """
        model:
          fields:
            - {name: hashed, type: string, masking: hash}
            - {name: redacted, type: int, masking: redact, min: 1}
            - {name: partly, type: string, masking: partial}
            - {name: card, type: string, masking: partial, masking_format: "{first1}**{last4}"}
            - {name: nulled, type: date, masking: nullify, required: true}
    """
    digest = hashlib.sha256(b"pepper'sabc").hexdigest()
    rows = [
        ("abc", 7, "jo@example.com", "4111-2222 33", "2024-01-01"),
        (digest, 1, "secret", "12345", "2024-01-01"),
        (None, 1, "ab", None, "2024-01-01"),
    ]
    schema = "hashed string, redacted {}, partly string, card string, nulled date"
    split = apply_contract(contract_from(tmp_path, text), frame(spark, schema.format("int"), rows))
    hidden = "***REDACTED***"
    assert_rows(
        split.good,
        schema.format("string"),
        [
            (digest, hidden, "j***@example.com", "4**2233", None),
            (digest, hidden, "s***t", "***", None),
            (None, hidden, "***", None, None),
        ],
    )


def test_a_masked_value_appears_nowhere(spark, tmp_path, capfd):
    source = write(tmp_path / "in.csv", "n,mail\n1,hush1\nx,hush2\n-3,hush3\n4,hush4,stray\n")
    text = f"""
        model: {{fields: [{{name: n, type: int, min: 0}}, {{name: email, type: string, masking: redact}}]}}
        transformations: [{{cast: {{columns: {{n: int}}}}}}, {{rename: {{from: mail, to: email}}}}]
        quality: {{dataset_rules: [{{name: top, sql: SELECT max(email) FROM source}}]}}
        metadata: {{run_log_table: "{tmp_path / "out/log"}"}}
    """
    report = run_contract(contract_from(tmp_path, text), spark, source=source, target=tmp_path / "out/t")
    raising = "model: {fields: [{name: mail, type: string, masking: hash}]}\nquality: {row_rules: [{name: r, sql: int(mail) > 0}]}"
    with pytest.raises(DataError, match="rule 'r' raised") as raised:
        run_contract(contract_from(tmp_path, raising), spark, source=source, dry_run=True)

    tables = [delta(spark, path).collect() for path in sorted((tmp_path / "out").iterdir())]
    assert list(map(len, tables)) == [1, 1, 3]
    assert (
        "hush"
        not in f"{tables} {json.dumps(report.to_dict())} {raised.value} {raised.value.__cause__} {capfd.readouterr()}"
    )


@pytest.mark.parametrize(
    "steps",
    [
        "{sql: 'WITH t AS (SELECT *, trim(raw) x FROM source) SELECT n, note, raw, lower(coalesce(x, x)) AS email FROM t', phase: pre}",
        "{derive: {field: tmp, sql: lower(raw)}, phase: pre}, {rename: {from: tmp, to: email}}",
        "{coalesce: {field: email, sources: [raw]}, phase: post}",
    ],
)
def test_a_column_that_a_masked_field_is_made_from_is_masked_too(spark, tmp_path, steps):
    fields = "[{name: n, type: int}, {name: email, type: string, masking: redact}]"
    contract = contract_from(tmp_path, f"{{model: {{fields: {fields}}}, transformations: [{steps}]}}")
    split = apply_contract(
        contract, frame(spark, "n string, raw string, note string", [("1", "hush", "a"), ("x", "hush", "b")])
    )
    assert values(split.good, "raw", "note") + values(split.bad, "raw", "note") == [
        ("***REDACTED***", "a"),
        ("***REDACTED***", "b"),
    ]


def test_the_quarantine_can_keep_values_for_repair(spark, tmp_path):
    text = "{model: {fields: [{name: pin, type: int, masking: hash}]}, quarantine: {mask: false, include_error_reason: false}}"
    bad = apply_contract(contract_from(tmp_path, text), frame(spark, "pin string", [("12e",)])).bad
    assert values(bad, "pin") == [("12e",)] and "_lakelogic_errors" not in bad.columns


def test_lineage_and_text_only_columns(spark, tmp_path):
    text = """
        info: {domain: shop}
        model: {fields: [{name: n, type: int}]}
        server: {cast_to_string: true}
        lineage:
          {enabled: true, run_id_column_name: batch, capture_created_at: false, created_by_override: etl, preserve_upstream: _lakelogic_run_id}
    """
    rows = frame(spark, "n string, tags array<int>, _lakelogic_run_id string", [("seven", [1], "earlier")])
    (row,) = apply_contract(contract_from(tmp_path, text), rows).good.collect()
    found = row.asDict()
    assert len(found.pop("batch")) == 36 and found.pop("_lakelogic_processed_at").microsecond == 0
    assert found == {
        "n": "seven",
        "tags": "[1]",
        "_upstream_lakelogic_run_id": "earlier",
        "_lakelogic_source": "DataFrame",
        "_lakelogic_contract_name": "orders.yaml (v1.0.0)",
        "_lakelogic_domain": "shop",
        "_lakelogic_created_by": "etl",
    }
