"""Masking fails closed: a masked value shows in no table, report, log or message."""

import hashlib
import json
import logging

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import DataError, LakelogicError, SpecError, apply_contract, run_contract
from lakelogic_spark.reports.html.pages import render
from tests.helpers import contract_from, delta, failures, few_examples, frame, values, write, write_jsonl

pytestmark = pytest.mark.usefixtures("interpreted")

EMAIL = "model: {fields: [{name: id, type: int}, {name: email, type: string, masking: hash}]}\n"


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def run(spark, folder, text, source, **arguments):
    return run_contract(contract_from(folder, text), spark, source=source, target=folder / "t", **arguments)


def stored(spark, folder):
    return str([delta(spark, log.parent).collect() for log in folder.glob("*/_delta_log")])


@pytest.mark.main_path
def test_nested_fields_are_masked(spark, tmp_path):
    records = [{"id": n, "cust": {"email": "hush1", "age": 3}, "to": [{"mail": "hush2"}]} for n in ("1", "x")]
    text = """
        model:
          fields:
            - {name: id, type: int}
            - {name: cust.email, type: string, masking: hash}
            - {name: to.mail, type: string, masking: redact}
    """
    run(spark, tmp_path, text, write_jsonl(tmp_path / "in.jsonl", records))
    good = delta(spark, tmp_path / "t").selectExpr("cust.email", "cust.age", "to[0].mail")
    assert values(good) == [(sha("hush1"), 3, "***REDACTED***")]
    assert "hush" not in stored(spark, tmp_path) and "'x'" in stored(spark, tmp_path)


@pytest.mark.parametrize(
    ("kind", "value"), [("map<string,string>", {"EMAIL": "hush"}), ("string", '{"email": "hush"}')]
)
def test_a_key_of_a_map_or_of_json_text_is_masked(spark, tmp_path, kind, value):
    contract = contract_from(tmp_path, "model: {fields: [{name: c.email, type: string, masking: hash}]}")
    ((shown,),) = values(apply_contract(contract, frame(spark, f"c {kind}", [(value,)])).good)
    assert shown == ({"EMAIL": sha("hush")} if isinstance(value, dict) else "***REDACTED***")


def test_every_built_in_rule_takes_a_path(spark, tmp_path):
    text = """
        links: [{name: known}]
        model: {fields: [{name: c.n, type: int, required: true}, {name: c.s, type: string, max_length: 2}]}
        quality:
          row_rules:
            - {name: listed, accepted_values: {field: c.s, values: [a, b]}}
            - {name: lower, regex_match: {field: c.s, pattern: '^[a-z]$'}}
            - {name: small, range: {field: c.n, min: 1, max: 5}}
            - {name: present, not_null: c.s}
            - {name: known, referential_integrity: {field: c.n, reference: known, key: n}}
          dataset_rules: [{unique: c.s}, {null_ratio: {field: c.s, max: 0}}]
    """
    cells = [("1", "a"), ("2", "a"), ("0", "b"), ("9", "ABC"), (None, "a"), ("x", "a")]
    source = write_jsonl(
        tmp_path / "in.jsonl", [{"id": i, "c": {"n": n, "s": s}} for i, (n, s) in enumerate(cells)]
    )
    report = run(spark, tmp_path, text, source, links={"known": frame(spark, "n int", [(0,), (1,), (2,)])})
    assert [rule.passed for rule in report.dataset_rules] == [False, True]
    assert values(delta(spark, tmp_path / "t").selectExpr("c.n")) == [(1,), (2,)]
    failed = {id: set(rules) for id, *rules in failures(delta(spark, tmp_path / "t_quarantine"), "id")}
    assert (failed["2"], failed["5"]) == ({"small"}, {"c_type"})
    assert failed["3"] == {"c.s_max_length", "listed", "lower", "small", "known"}
    assert "c.n_required" in failed["4"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "id,E-mail\n1,hush\n"},
        {"a.csv": "id,email\n1,hush\n", "b.csv": "id,contact\n2,hush\n"},
        {"a.jsonl": '{"id": 1, "email": "hush"}\n{"id": 2, "e_mail": "hush"}\n'},
    ],
)
def test_a_masked_column_under_another_name_is_a_gate(spark, tmp_path, files):
    for name, text in files.items():
        write(tmp_path / "in" / name, text)
    with pytest.raises(DataError, match="'email' may have arrived unmasked"):
        run(spark, tmp_path, EMAIL, tmp_path / "in")
    assert stored(spark, tmp_path) == "[]"


def test_an_unknown_column_that_is_dropped_is_no_gate(spark, tmp_path):
    source = write(tmp_path / "in.csv", "id,E-mail\n1,hush\nx,hush\n")
    run(spark, tmp_path, EMAIL + "schema_policy: {unknown_fields: drop}", source)
    assert values(delta(spark, tmp_path / "t")) == [(1, None)] and "hush" not in stored(spark, tmp_path)


@pytest.mark.parametrize("text", ["1,hush\n2,b\n", "hush,hush\n2,b\n", "hush\n1,hush\n2,b\n"])
def test_a_file_without_a_header_is_refused_without_its_values(spark, tmp_path, text):
    with pytest.raises(LakelogicError, match="has_header|skip_rows") as raised:
        run(spark, tmp_path, EMAIL, write(tmp_path / "in.csv", text))
    assert "hush" not in f"{raised.value}{raised.value.report.to_dict()}"


def test_every_branch_of_a_union_is_masked(spark, tmp_path):
    query = "SELECT id, home AS email FROM source UNION ALL SELECT id, work FROM source"
    source = write(tmp_path / "in.csv", "id,home,work\n1,hush1,hush2\nx,hush3,hush4\n")
    run(spark, tmp_path, f"{EMAIL}transformations: [{{sql: '{query}'}}]", source)
    assert "hush" not in stored(spark, tmp_path) and sha("hush4") in stored(spark, tmp_path)


def test_a_dataset_rule_hides_a_masked_number(spark, tmp_path):
    text = """
        model: {fields: [{name: ssn, type: bigint, masking: redact}]}
        quality:
          dataset_rules:
            - {name: top, sql: SELECT max(ssn) FROM source, must_be_less_than: 5}
            - {name: many, sql: SELECT count(ssn) FROM source, must_be_greater_than: 0}
    """
    report = run(spark, tmp_path, text, write(tmp_path / "in.csv", "ssn\n987654321\n"))
    assert [(rule.value, rule.passed) for rule in report.dataset_rules] == [("***", False), (1, True)]
    assert "987654321" not in f"{report}{report.to_dict()}".replace(",", "")


@pytest.mark.main_path
@pytest.mark.slow
def test_a_merge_refuses_another_salt_until_a_full_refresh(spark, tmp_path, monkeypatch):
    full = EMAIL + "primary_key: [email]\nmaterialization: {strategy: merge}"
    text = full + "\nsource: {load_mode: incremental}"
    source = write(tmp_path / "in.csv", "id,email\n1,jo\n")
    monkeypatch.delenv("LAKELOGIC_PII_SALT", raising=False)
    assert "hashed with no salt" in str(run(spark, tmp_path, text, source).to_dict())

    monkeypatch.setenv("LAKELOGIC_PII_SALT", "pepper#1")
    with pytest.raises(SpecError, match="(?s)another salt.*empty the table"):
        run(spark, tmp_path, full, source)
    with pytest.raises(SpecError, match="(?s)another salt.*--full-refresh"):
        run(spark, tmp_path, text, write(tmp_path / "other.csv", "id,email\n3,jo\n"))
    assert values(delta(spark, tmp_path / "t")) == [(1, sha("jo"))]

    assert "no salt" not in str(run(spark, tmp_path, text, source, full_refresh=True).to_dict())
    run(spark, tmp_path, text, write(source, "id,email\n2,al\n"))
    assert values(delta(spark, tmp_path / "t")) == [(1, sha("pepper#1jo")), (2, sha("pepper#1al"))]


# Each way in which the source's columns `home` and `work` become the masked field `email`.
ORIGINS = [
    [{"rename": {"from": "home", "to": "email"}}, {"drop": {"columns": ["work"]}}],
    [{"coalesce": {"field": "email", "sources": ["home", "work"]}}],
    [{"derive": {"field": "email", "sql": "concat(home, work)"}}],
    [{"sql": "SELECT id, n, home AS email FROM source UNION ALL SELECT id, n, work FROM source"}],
    [
        {
            "sql": "WITH t AS (SELECT id, n, array(home, work) AS a FROM source) SELECT id, n, explode(a) email FROM t"
        }
    ],
    [{"sql": "SELECT id, n, stack(2, home, work) AS email FROM source", "phase": "pre"}],
]
STEPS = [
    {"cast": {"columns": {"n": "int"}}},
    {"deduplicate": {"on": "id", "sort_by": "n"}},
    {"filter": "id != '2'"},
    {"derive": {"field": "ratio", "sql": "1 / (id - 1)"}},
    {"derive": {"field": "sure", "sql": "assert_true(id < 3, email)"}},
]
RULES = [
    {"row_rules": [{"name": "low", "sql": "n < 5"}]},
    {"row_rules": [{"name": "at", "sql": "email LIKE '%@%'", "phase": "post"}]},
    {"row_rules": [{"name": "number", "sql": "CAST(email AS INT) > 0", "phase": "post"}]},
    {"dataset_rules": [{"name": "top", "sql": "SELECT max(email) FROM source"}, {"unique": "email"}]},
]
HEADERS = ["id,n,home,work\n"] * 4 + ["", "id,n,Home address,work\n", "hush title\nid,n,home,work\n"]
FAULTS = ["x,1,hush,hush\n", "4,x,hush,hush\n", "5,9,hush,hush,hush\n", '6,1,"hush,hush\n', ",1,hush,\n"]


@few_examples(14)
@given(
    origin=st.sampled_from(ORIGINS),
    steps=st.lists(st.sampled_from(STEPS), max_size=2, unique_by=str),
    rules=st.sampled_from(RULES),
    header=st.sampled_from(HEADERS),
    faults=st.lists(st.sampled_from(FAULTS), min_size=2, max_size=4),
    masking=st.sampled_from(["hash", "redact", "nullify"]),
)
def test_a_marker_is_found_nowhere(
    spark, tmp_path_factory, interpreted, caplog, capfd, origin, steps, rules, header, faults, masking
):
    folder = tmp_path_factory.mktemp("marker")
    source = write(
        folder / "in.csv", "".join([header, *(f"{n},{n},hush{n},hush\n" for n in range(4)), *faults])
    )
    fields = [{"name": "id", "type": "int", "required": True}, {"name": "n", "type": "int"}]
    definition = {
        "model": {"fields": [*fields, {"name": "email", "type": "string", "masking": masking}]},
        "transformations": json.loads(json.dumps([*origin, *steps])),
        "quality": rules,
        "metadata": {"run_log_table": str(folder / "log")},
    }
    with caplog.at_level(logging.DEBUG, "lakelogic_spark"):
        try:
            said = report = run(spark, folder, yaml.safe_dump(definition), source)
        except LakelogicError as error:
            said, report = error, error.report
    assert "hush" not in f"{said}{report.to_dict()}{render(report)}{caplog.text}{capfd.readouterr()}"
    assert "hush" not in stored(spark, folder)
