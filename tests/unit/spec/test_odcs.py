"""Reading and writing the Open Data Contract Standard."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lakelogic_spark import SpecError, load_contract
from lakelogic_spark.cli import main
from lakelogic_spark.compiler.offline import as_script, plan_offline
from lakelogic_spark.engine.definitions import check_file
from lakelogic_spark.engine.project import Project
from tests.helpers import write
from tests.odcs import odcs_file, odcs_table, ours

CONF = Path(__file__).parents[3] / "conf"
OURS = [
    path
    for pattern in ("contracts/*.yaml", "live/*.yaml", "project/contracts/*/*.yaml")
    for path in sorted(CONF.glob(pattern))
    if ".test." not in path.name
]


def test_the_standards_examples_pass_check(shared_data, capsys):
    assert main(["check", str(shared_data / "odcs/examples")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert sum(line.endswith(": ok") for line in lines) == 14
    assert "  enforced      schema.tbl.relationships[0]" in lines
    assert (
        "  not enforced  schema.Air_Quality.properties.UniqueID.quality[0]: it is for the engine 'soda'"
        in lines
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("physicalType: 'NUMBER(10, 2)'", "decimal(10,2)"),
        ("physicalType: 'NUMBER(*,0)'", "decimal(38,0)"),
        ("physicalType: NUMBER, logicalType: integer", "bigint"),
        ("physicalType: numeric, logicalType: number", "decimal(38,18)"),
        ("physicalType: money", "decimal(19,4)"),
        ("physicalType: FLOAT", "double"),
        ("physicalType: 'int(11) unsigned'", "bigint"),
        ("physicalType: INT64", "bigint"),
        ("physicalType: 'VARCHAR2(20 CHAR)'", "varchar(20)"),
        ("physicalType: 'nvarchar(max)'", "string"),
        ("physicalType: 'timestamp(6) without time zone'", "timestamp_ntz"),
        ("physicalType: TIMESTAMP_LTZ(9), logicalType: date", "timestamp"),
        ("physicalType: bytea", "binary"),
        ("physicalType: 'int4[]'", "array<int>"),
        ("physicalType: 'STRUCT<a INT64, b:ARRAY<STRING>>'", "struct<a:bigint,b:array<string>>"),
        ("physicalType: jsonb, logicalType: array, items: {logicalType: boolean}", "array<boolean>"),
        ("physicalType: mystery, logicalType: date", "date"),
        ("logicalType: date, logicalTypeOptions: {format: 'yyyy-MM-dd HH:mm'}", "timestamp"),
        ("logicalType: timestamp, logicalTypeOptions: {defaultTimezone: Europe/Paris}", "timestamp_ntz"),
        ("logicalType: integer, logicalTypeOptions: {format: u32}", "bigint"),
        ("logicalType: number, logicalTypeOptions: {format: f32}", "float"),
        ("logicalType: object", "string"),
    ],
)
def test_types(tmp_path, written, expected):
    assert str(odcs_table(tmp_path, {"a": written}).fields[0].type) == expected


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("required: perhaps", "required must be true or false"),
        ("logicalTypeOptions: {minLength: -1}", "minLength must be at least 0"),
        ("logicalTypeOptions: {pattern: '('}", "not a regular expression"),
        ("logicalTypeOptions: {pattern: '${NO_SUCH}'}", "NO_SUCH is not set"),
        ("logicalType: integer, enum: [{value: low}]", "'low' cannot be compared with a"),
        ("quality: [{metric: nullValues, mustBeLesThan: 5}]", "Did you mean 'mustBeLessThan'"),
        ("quality: [{metric: nullValues, mustBeBetween: [5]}]", "mustBeBetween must be two numbers"),
        ("quality: [{metric: duplicateValues, arguments: {properties: [b]}}]", "has no property 'b'"),
        ("quality: [{type: sql, query: 'SELECT 1; SELECT 2', mustBe: 1}]", "Write exactly one query"),
        ("customProperties: {lakelogic: {type: int, maskin: hash}}", "Did you mean 'masking'"),
    ],
)
def test_what_is_unclear_is_an_error_at_its_line(tmp_path, written, said):
    text = f"kind: DataContract\nschema:\n- name: t\n  properties:\n  - {{name: a, {written}}}"
    with pytest.raises(SpecError, match=said) as raised:
        load_contract(write(tmp_path / "c.yaml", text))
    assert {p.location.line for p in raised.value.problems if p.severity == "error"} == {5}


def test_an_untidy_file_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAST", "3")
    text = """
        apiVersion: v3.0.0
        kind: DataContract
        version: 1.0
        owner: somebody
        description: ${UNSET} is harmless here
        servers: [{server: a, type: local, path: "${UNSET}/t.csv"}]
        schema:
          t:
            properties:
              id: {logicalType: Integer, required: "true", requird: 1, logicalTypeOptions: {minimum: "${LEAST}"}}
              kind: {logicalType: text, enum: [a, "${OTHER:-b}"], tags: }
              total: {semanticType: measure}
            quality: {rule: rowCount, mustBeGreaterThan: "0"}
    """
    contract = load_contract(write(tmp_path / "c.yaml", text))
    assert [(p.location.line, p.hint) for p in contract.warnings][1:] == [(11, "Did you mean 'required'?")]
    assert [(f.name, str(f.type)) for f in contract.fields] == [("id", "bigint"), ("kind", "string")]
    script = as_script(plan_offline(contract).plan.views)
    assert "`id` >= 3" in script and "IN ('a', 'b')" in script and len(contract.dataset_rules) == 1
    assert [clause.path for clause in contract.clauses if not clause.enforced] == [
        "schema.t.properties.total"
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("kind: DataContract\napiVersion: v2.2.2\ndataset: []", "version 2.2.2 of the Open Data"),
        ("dataContractSpecification: 1.1.0\nmodels: {}", "Data Contract Specification"),
        ("kind: DataContract\nschema: []", "has no table"),
        ("kind: DataContract\nschema: [{name: a}, {name: b}]", "Choose one with --object: a, b"),
    ],
)
def test_a_file_that_gives_no_one_contract_says_why(tmp_path, text, said):
    with pytest.raises(SpecError, match=said):
        load_contract(write(tmp_path / "c.yaml", text))


def test_env_chooses_the_server(tmp_path):
    servers = [
        {"server": "lake", "environment": "prod", "type": "s3", "location": "s3://b/{model}/*.csv"},
        {"server": "pg", "type": "postgres", "host": "db", "port": 5432, "database": "d", "schema": "s"},
        {"server": "uc", "type": "databricks", "catalog": "c", "schema": "s"},
        {"server": "bq", "type": "bigquery"},
    ]
    file = odcs_file(tmp_path, {"name": "T", "physicalName": "t1"}, servers=servers)
    found = {env: load_contract(file, env=env) for env in ("prod", "pg", "uc", "bq", None)}
    assert [str(c.source) for c in found.values()][:3] == [
        "s3a://b/t1/*.csv",
        "s.t1 over JDBC",
        "table:`c`.`s`.`t1`",
    ]
    assert [len(c.warnings) for c in found.values()] == [0, 0, 0, 1, 1]
    with pytest.raises(SpecError, match="Did you mean 'prod'"):
        load_contract(file, env="prd")


def test_tables_wait_for_their_parents_among_our_own_contracts_and_a_cycle_is_broken(tmp_path):
    def table(name, parent):
        return {"name": name, "properties": [{"name": "id", "relationships": [{"to": f"{parent}.id"}]}]}

    places = ours(info={"table_name": "{object}"}, source={"path": "{object}.csv"})
    odcs_file(tmp_path, table("a", "b"), table("b", "c"), table("c", "a"), customProperties=places)
    write(tmp_path / "z.yaml", "source: {path: 'table:a'}")
    project = Project.load(str(tmp_path), {}, None, ())
    assert project.needs == {0: {1}, 1: {2}, 2: set(), 3: {0}}
    assert str(project.contracts[2].links[0].source) == "a.csv"


def test_diff_pairs_tables_and_sees_nested_rules(tmp_path, capsys):
    def version(name, most, *others):
        items = {"logicalType": "integer", "logicalTypeOptions": {"maximum": most}}
        return str(
            odcs_file(
                tmp_path, {"name": "t", "properties": [{"name": "a", "items": items}]}, *others, name=name
            )
        )

    report = tmp_path / "diff.json"
    assert main(["diff", version("old", 9, {"name": "u"}), version("new", 5), "--report", str(report)]) == 0
    assert [(c["name"], c["action"], c["breaking"]) for c in json.loads(report.read_text())["changes"]] == [
        ("u", "removed", True),
        ("t: a.element_max", "changed", True),
    ]


KEYS = st.sampled_from(
    [
        "name",
        "physicalName",
        "logicalType",
        "physicalType",
        "logicalTypeOptions",
        "required",
        "unique",
        "primaryKey",
        "partitioned",
        "enum",
        "properties",
        "items",
        "map",
        "key",
        "value",
        "relationships",
        "to",
        "from",
        "quality",
        "metric",
        "rule",
        "type",
        "query",
        "arguments",
        "validValues",
        "mustBe",
        "mustBeBetween",
        "minimum",
        "exclusiveMaximum",
        "format",
        "pattern",
        "multipleOf",
        "minItems",
        "customProperties",
        "lakelogic",
        "servers",
        "slaProperties",
        "property",
        "element",
        "unit",
        "path",
        "host",
    ]
)
WORDS = (
    "a t.a string integer date array object map sql nullValues invalidValues duplicateValues latency local i8"
)
ANYTHING = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, "", *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)


@settings(max_examples=200)
@given(keys=st.dictionaries(KEYS, ANYTHING, max_size=5))
def test_any_shape_gives_contracts_or_located_problems(tmp_path_factory, keys):
    table = {**keys, "name": "t", "properties": [{**keys, "name": "a"}]}
    path = write(
        tmp_path_factory.mktemp("any") / "c.yaml",
        json.dumps({**keys, "kind": "DataContract", "schema": [table]}),
    )
    (contract,) = check_file(path, {}, None).contracts
    assert all(problem.location.file == str(path) for problem in contract.warnings)


@pytest.mark.parametrize("path", OURS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_export_passes_the_schema_and_compiles_to_the_same_sql(shared_data, tmp_path, capsys, path):
    assert main(["export", str(path), "--format", "odcs"]) == 0
    text = capsys.readouterr().out
    standard = json.loads((shared_data / "odcs/schema/odcs-json-schema-v3.1.0.json").read_text())
    jsonschema.Draft201909Validator(standard).validate(yaml.safe_load(text))
    sides = load_contract(path), load_contract(write(tmp_path / path.name, text))
    first, second = (
        [view.sql for view in plan_offline(replace(contract, dataset_rules=())).plan.views]
        for contract in sides
    )
    assert first == second
    assert (
        len(
            {
                (c.name, c.target.location, c.target.strategy, c.target.key, c.selection.load_mode)
                for c in sides
            }
        )
        == 1
    )
