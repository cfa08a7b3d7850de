"""Reading and writing the Open Data Contract Standard."""

import calendar
import itertools
import json
import re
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
from lakelogic_spark.spec.formats.odcs.patterns import FORMATS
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
        ("physicalType: DATE, logicalType: timestamp", "timestamp"),
        ("physicalType: tinyint(1), logicalType: boolean, enum: [true]", "boolean"),
        ("logicalType: array, items: integer", "array<bigint>"),
        ("logicalType: [integer, 'null']", "bigint"),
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
        ("logicalTypeOptions: {pattern: '*.csv'}", "not a regular expression"),
        ("logicalTypeOptions: {pattern: '${NO_SUCH}'}", "NO_SUCH is not set"),
        ("logicalType: integer, enum: [{value: low}]", "'low' cannot be compared with a"),
        ("quality: [{metric: nullValues, mustBeLesThan: 5}]", "Did you mean 'mustBeLessThan'"),
        ("quality: [{metric: rowCount, mustBeGreaterThn: 0}]", "Did you mean 'mustBeGreaterThan'"),
        ("quality: [{query: 'SELECT count(*) FROM t', mustBee: 0}]", "Did you mean 'mustBe'"),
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


@pytest.mark.parametrize(
    ("written", "clause", "reason"),
    [
        ("logicalType: date, physicalType: text, logicalTypeOptions: {format: dd/MM/yyyy, minimum: '2020-01-01'}", "logicalTypeOptions.minimum", "stored as string"),
        ("logicalType: timestamp, physicalType: long, logicalTypeOptions: {minimum: '2020-01-01'}", "logicalTypeOptions.minimum", "stored as bigint"),
        ("logicalType: number, quality: [{metric: invalidValues, validValues: ['>0']}]", "quality[0]", "comparisons"),
        ("quality: [{type: sql, query: 'SELECT count(*) AS n FROM {object}'}]", "quality[0]", "no operator"),
        ("quality: [{rule: regexPattern, mustBeRegex: a}]", "quality[0]", "no metric"),
        ("logicalType: date, physicalType: varchar(10)", "logicalType", "makes it varchar(10)"),
        ("maxLength: 3", "maxLength", "no such key here"),
        ("isNullable: false", "isNullable", "no such key here"),
        ("logicalTypeOptions: {enum: [a]}", "logicalTypeOptions.enum", "no such key here"),
    ],
)  # fmt: skip
def test_a_clause_that_cannot_be_judged_is_listed_and_the_file_loads(tmp_path, written, clause, reason):
    clauses = {clause.path: clause for clause in odcs_table(tmp_path, {"a": written}).clauses}
    found = clauses[f"schema.t.properties.a.{clause}"]
    assert not found.enforced and reason in found.reason


@pytest.mark.parametrize(
    ("server", "written", "expected"),
    [
        ("postgres", 'SELECT 1 FROM {object} WHERE "Order Id" = "open"', 'SELECT 1 FROM source WHERE `Order Id` = "open"'),
        ("postgres", "SELECT sum(t.x) FROM {object}", "SELECT sum(t.x) FROM `t`"),
        ("mysql", 'SELECT 1 FROM t WHERE x = "Order Id"', 'SELECT 1 FROM t WHERE x = "Order Id"'),
        ("postgres", 'SELECT 1 FROM "sales"."t"', "SELECT 1 FROM `t`"),
        ("databricks", "SELECT main.sales.t.x FROM main.sales.t, SALES.t", "SELECT `t`.x FROM `t`, `t`"),
        ("bigquery", "SELECT 1 FROM `p.sales.t`", "SELECT 1 FROM `t`"),
        ("databricks", "SELECT 1 FROM archive.t, sales.u", "SELECT 1 FROM archive.t, sales.u"),
    ],
)  # fmt: skip
def test_a_query_names_its_table_and_columns_as_its_server_does(tmp_path, server, written, expected):
    table = {"name": "t", "properties": [{"name": "Order Id"}], "quality": [{"query": written, "mustBe": 1}]}
    contract = load_contract(odcs_file(tmp_path, table, servers=[{"type": server, "schema": "sales"}]))
    assert contract.dataset_rules[0].settings["sql"] == expected
    assert ("t" in contract.aliases) == (" t " in expected or "`t`" in expected)


def test_the_format_date_takes_exactly_the_days_of_the_calendar():
    for year, month, day in itertools.product((1900, 1996, 2000, 2021, 2024), range(14), range(33)):
        exists = 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1]
        assert bool(re.match(FORMATS["date"], f"{year}-{month:02}-{day:02}")) == exists


def test_short_forms_and_oracles_date(tmp_path):
    a = {
        "name": "a",
        "relationships": ["db.sales.u.id"],
        "quality": [{"metric": "nullValues", "mustBe": "5%"}],
    }
    tables = [
        {"name": "t", "properties": [a]},
        {"name": "u", "properties": [{"name": "id", "physicalType": "DATE"}]},
    ]
    path = odcs_file(tmp_path, *tables, apiVersion="odcs/v3.0.0", servers=[{"type": "oracle"}])
    t, u = check_file(str(path), None, None).contracts
    assert [(rule.settings["reference"], rule.settings["keys"]) for rule in t.row_rules] == [("u", ["id"])]
    assert [(dict(rule.settings), rule.expected) for rule in t.dataset_rules] == [
        ({"percent": True}, (("=", (5,)),))
    ]
    assert str(u.fields[0].type) == "timestamp"


@pytest.mark.parametrize(
    "keys",
    [
        "dataset: t\nsource: {type: database, path: 'jdbc:postgresql://db.invalid/d?user=u&password=hunter'}",
        "dataset: t\nsource: {type: database, path: 'postgresql://u:hunter@db.invalid/d'}",
        "source: {path: 's3a://b/in', options: {engine_options: {fs.s3a.secret.key: hunter}}}",
    ],
)
def test_an_export_shows_no_password(tmp_path, capsys, keys):
    assert main(["export", str(write(tmp_path / "c.yaml", keys))]) == 2
    printed = "".join(capsys.readouterr())
    assert "would show this password" in printed and "hunter" not in printed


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
