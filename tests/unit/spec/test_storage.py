"""Secret references, `file:` URIs, a bucket's root, and which runs need the S3 connector."""

import json
import re

import pytest

from lakelogic_spark import SpecError, errors, load_contract, load_migration
from lakelogic_spark.cli import main
from lakelogic_spark.engine.connectors import connectors_for
from lakelogic_spark.spec import secrets
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import read_options
from lakelogic_spark.spec.variables import expand_environment
from lakelogic_spark.targets.salt import salt_check
from tests.helpers import contract_from, write

HASHED = "primary_key: id\nmaterialization: {strategy: merge}\nmodel: {fields: [{name: id, type: string, masking: hash}]}"


@pytest.fixture
def asked(monkeypatch):
    """The secrets that were fetched. scripts/test-databricks tests the SDK that this stands in for."""
    names = []
    stored = {"shop/db": "h0rse${HOME}", "shop/sep": ";", "prod/salt": "s4lt!", "shop/blank": ""}

    def fetch(scope, key, minute):
        names.append(f"{scope}/{key}")
        return stored[names[-1]]

    monkeypatch.setattr(errors, "_secrets", set())
    monkeypatch.setattr(secrets, "_fetch", fetch)
    return names


def test_a_secret_works_where_a_variable_does_and_is_read_only_when_used(tmp_path, asked):
    source = "source: {path: '/in/{{secrets/shop/db}}', options: {delimiter: '{{secrets/shop/sep}}'}}"
    contract = contract_from(tmp_path, source)
    text = "connection: {url: 'jdbc:h2:x;password={{secrets/shop/db}}', password: '{{secrets/{env}/db}}'}\nsources: [{name: s, table: t}]\nfields: [{name: id}]"
    connection = load_migration(write(tmp_path / "m.yaml", text), {"env": "shop"}).sources[0].spec.connection
    assert asked == []
    assert contract.source.location.resolved().text == "/in/h0rse${HOME}"
    assert connection.full_url() == "jdbc:h2:x;password=h0rse${HOME}"
    assert expand_environment(connection.password) == "h0rse${HOME}"
    assert errors.scrub("refused h0rse${HOME}") == "refused ***"
    assert read_options(contract.source.options, "csv", None).delimiter == ";"


def test_a_project_names_the_salt_and_it_is_the_salt_of_the_environment(tmp_path, asked, monkeypatch):
    monkeypatch.setenv("LAKELOGIC_PII_SALT", "s4lt!")
    by_variable = salt_check(contract_from(tmp_path, HASHED))
    monkeypatch.delenv("LAKELOGIC_PII_SALT")
    write(
        tmp_path / "_system.yaml",
        "variables: {scope: prod}\nmetadata: {salt_secret: '{{secrets/{scope}/salt}}'}",
    )
    contract = contract_from(tmp_path, HASHED)
    assert asked == []
    assert salt_check(contract) == by_variable


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("hunter2!", "must name the salt's secret"),
        ("{{secrets/shop/blank}}", "secret is empty"),
        ("{{secrets/shop/absent}}", "secret 'absent' of scope 'shop'"),
        ("${NO_SUCH_SALT}", "NO_SUCH_SALT is not set"),
    ],
)
def test_no_field_is_hashed_without_the_salt_that_was_named(tmp_path, asked, written, said):
    with pytest.raises(errors.LakelogicError, match=said) as raised:
        contract_from(tmp_path, f"metadata: {{salt_secret: '{written}'}}\n{HASHED}").salt()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "text", ["{{secrets/shop}}", "{{secret/shop/db}}", "{{secrets/shop/db}", "{{secrets/a/b/c}}"]
)
def test_a_misspelt_reference_is_not_taken_for_a_value(text):
    with pytest.raises(SpecError, match="names no secret"):
        expand_environment(text)


def test_yaml_and_reports_at_file_uris_need_no_spark(tmp_path):
    write(tmp_path / "p/_system.yaml", "variables: {day: monday}")
    data = write(tmp_path / "p/monday.csv", "id\n1\n")
    path = write(tmp_path / "p/c/orders.yaml", "source: {path: '../{day}.csv'}")
    contract = load_contract(path.as_uri())
    assert contract.source.location.resolved(reading=True).text == str(data)
    assert main(["check", f"file:{tmp_path}/p"]) == 0
    assert main(["run", f"file://{tmp_path}/absent.yaml", f"--report=file://{tmp_path}/out/r.json"]) == 2
    assert "absent.yaml" in json.loads((tmp_path / "out/r.json").read_text())["error"]


@pytest.mark.parametrize(
    "root", ["s3a://lake", "s3a://lake/", "abfss://c@a.dfs.core.windows.net//", "hdfs://n:8020/", "/"]
)
def test_nothing_is_named_beside_a_root(root):
    with pytest.raises(SpecError, match="root of its storage, so its quarantine table"):
        Location(root).with_suffix("_quarantine")
    assert Location(root).with_suffix("/t").with_suffix("_state").text == f"{root.rstrip('/')}/t_state"


@pytest.mark.parametrize(
    ("text", "given", "needed"),
    [
        ("source: {path: 's3a://b/in'}", {}, True),
        ("source: {path: 's3a://b/in'}", {"source": "in.csv"}, False),
        ("source: {path: in.csv} # or s3a://b/in", {"var": [("unused", "s3a://b")]}, False),
        ("quarantine: {target: '${LAKE}/bad'}", {}, True),
        ("quarantine: {target: '${UNSET}/bad'}", {}, False),
        ("metadata: {run_log_table: 's3a://b/log'}", {}, True),
        ("links: [{name: k, path: 's3a://b/k'}]", {}, True),
        ("links: [{name: k, path: 's3a://b/k'}]", {"link": [("K", "k.csv")]}, False),
        ("links: [{name: k}]", {"link": {"k": "s3a://b/k"}}, True),
        ("transformations: [{sql: 'SELECT * FROM delta.`s3a://b/t`'}]", {}, True),
        ("version: 1.0.0", {"report": ["s3a://b/r.json"]}, True),
    ],
)
def test_the_connector_is_fetched_only_for_a_location_in_use(tmp_path, monkeypatch, text, given, needed):
    monkeypatch.setenv("LAKE", "s3a://b")
    packages = " ".join(connectors_for([contract_from(tmp_path, text)], given))
    assert re.fullmatch(r"org.apache.hadoop:hadoop-aws:3\.\d\.\d" if needed else "", packages)
