"""The `init` command."""

import csv
import re

import pytest

from lakelogic_spark import run_contract
from lakelogic_spark.cli import main
from tests.helpers import contract_from, frame, ledger, write_jsonl

COLUMNS = {
    "order id": ("bigint", [str(n) for n in range(10)]),
    "zip": ("string", ["01234", "99999"]),
    "phone": ("string", ["+4930123", "+4930124"]),
    "serial": ("string", ["1234567890123456789012", "1"]),
    "price": ("decimal(18,3)", ["1.125", "-7"]),
    "ratio": ("double", ["0.123456789", "1e-3"]),
    "huge": ("string", ["1e400", "1"]),
    "paid": ("boolean", ["TRUE", "false"]),
    "day": ("date", ["2024-02-29", ""]),
    "no day": ("string", ["2024-02-30", "2024-02-01"]),
    "local": ("string", ["01/02/2024", "03/04/2024"]),
    "at": ("timestamp", ["2024-03-01 09:00:00", "2024-03-01"]),
    "on: #1": ("string", ["NO", "null, é"]),
    "nothing": ("string", [""]),
}


def drafted(location, capsys):
    assert main(["init", str(location)]) == 0
    return capsys.readouterr()


def types(contract):
    return {field.name: str(field.type) for field in contract.fields}


@pytest.mark.main_path
def test_the_contract_and_all_of_its_suggestions_accept_the_file(spark, tmp_path, capsys):
    with (tmp_path / "2024 orders.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[texts[n % len(texts)] for _, texts in COLUMNS.values()] for n in range(10)]
        csv.writer(file).writerows([list(COLUMNS), *rows, [*rows[0], "stray"]])

    printed = drafted(tmp_path / "2024 orders.csv", capsys)

    assert "1 of the lines cannot be read" in printed.err and "codes with leading zeros" in printed.out
    contract = contract_from(tmp_path, re.sub(r"# (?=- |primary_key)", "", printed.out))
    assert types(contract) == {name: kind for name, (kind, _) in COLUMNS.items()}
    assert contract.target.key == ("order id",)
    assert {"on: #1_accepted_values", "order id_range", "zip_not_null"} <= {
        r.name for r in contract.row_rules
    }
    report = run_contract(contract, spark, target=tmp_path / "out", dry_run=True)
    assert (ledger(report), report.warnings) == ((11, 0, 0, 1, 10), [])


def test_typed_data_keeps_its_types(spark, tmp_path, capsys):
    schema = "n int, digits string, tags array<string>"
    frame(spark, schema, [(1, "12", ["a"])]).write.parquet(str(tmp_path / "typed"))
    write_jsonl(tmp_path / "in.jsonl", [{"n": 1, "zip": "007", "place": {"city": "Bonn"}}])

    typed, json_lines = (
        types(contract_from(tmp_path, drafted(tmp_path / name, capsys).out)) for name in ("typed", "in.jsonl")
    )

    assert typed == {"n": "int", "digits": "string", "tags": "array<string>"}
    assert json_lines == {"n": "bigint", "zip": "string", "place": "struct<city:string>"}
