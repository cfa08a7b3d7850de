"""Loading contracts: located errors, and YAML as people type it."""

import re

import pytest

from lakelogic_spark import SpecError, load_contract
from tests.helpers import contract_from, write


def problems(tmp_path, text):
    with pytest.raises(SpecError) as raised:
        contract_from(tmp_path, text)
    return [
        (p.location.line, f"{p.message}. {p.hint}") for p in raised.value.problems if p.severity == "error"
    ]


def test_all_problems_are_reported_at_once_with_line_and_suggestion(tmp_path):
    text = """\
        model:
          fields:
            - {name: a, type: int, requried: true}
            - {name: b, type: intt}
        transformations:
          - {trim: {fields: a}, phase: psot}
          - cast: {columns: {a: dat}}
        materialization:
          strategy: upsert
    """
    assert problems(tmp_path, text) == [
        (3, "an item of fields has no setting 'requried'. Did you mean 'required'?"),
        (4, "unknown type 'intt'. Did you mean 'int'?"),
        (6, "phase cannot be 'psot'. Did you mean 'post'?"),
        (7, "unknown type 'dat'. Did you mean 'date'?"),
        (9, "strategy cannot be 'upsert'. Did you mean 'merge'?"),
    ]


def test_an_error_shows_its_line(tmp_path):
    with pytest.raises(SpecError) as raised:
        contract_from(tmp_path, "transformations:\n  - deduplicate:\n      on: id\n      sortby: [at]\n")
    assert str(raised.value).splitlines() == [
        f"{tmp_path / 'orders.yaml'}:4:7: error: deduplicate has no setting 'sortby'",
        "    4 |       sortby: [at]",
        "      |       ^",
        "  Did you mean 'sort_by'?",
    ]


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("", 1, "the file is empty"),
        ("- trim: {fields: a}", 1, "goes under 'transformations:'"),
        ("info:\n\ttitle: x", 2, "Indent with spaces"),
        ("dataset: a\ndataset: b", 2, "given twice; the first is on line 1"),
        ("dataset: a\n---\ndataset: b", 3, "a second YAML document"),
        ("dataset: !env A", 1, "tag '!env' is not supported"),
        ('quality:\n  row_rules:\n  - regex_match: {field: a, pattern: "\\d"}', 3, "single quotes"),
        ("source:\n  path: {root}/a.csv", 2, "whole value in quotes"),
        ("transformations:\n- trim:\n  fields: a", 3, "Indent it further, so that it belongs to 'trim'"),
        ("transformations:\n- rename:\nfrom: a", 3, "belongs under 'rename'"),
        ("model: {fields: [{name: a, type: decimal(10,2)}]}", 1, "a value that holds a comma needs quotes"),
        ("transformations:\n- trim: {fields: a}\n  lower: {fields: a}", 3, "has trim and lower"),
        ("transformations:\n- lookup: {field: a, reference: r, on: a, key: k}", 2, "lookup needs 'value'"),
        (
            "transformations:\n- lookup: {field: a, reference: r, on: a, key: k, value: v}",
            2,
            "there is no link 'r'",
        ),
        (
            "transformations:\n- select: {columns: [name]}\n- trim: {fields: nmae}",
            3,
            "no column 'nmae' at this point. Did you mean 'name'",
        ),
        ("transformations:\n- sql: SELECT 1; SELECT 2", 2, "more than one statement"),
        ("transformations:\n- sql: DROP TABLE x", 2, "must be a query"),
        ("transformations:\n- filter: a) OR (b", 2, "never opened"),
        (
            "transformations:\n- date_range_explode: {output: d, start_col: a, interval: 1h}",
            2,
            "'1h' is not an interval",
        ),
        (
            "transformations:\n- pivot: {pivot_col: a, value_cols: v, values: [x], agg: median}",
            2,
            "agg cannot be 'median'",
        ),
        ("quality: {row_rules: [{sql: a > 0}]}", 1, "needs a 'name'"),
        ("quality: {row_rules: [{range: {field: a}}]}", 1, "range has no bound"),
        ("quality: {row_rules: [{regex_match: {field: a, pattern: '(a'}}]}", 1, "not a regular expression"),
        ("model: {fields: [{name: d, type: date, min: soon}]}", 1, "'soon' cannot be compared with d"),
        ("model: {fields: [{name: d, type: date, date_formats: yyyy-mm-dd}]}", 1, "MM is the month"),
        ("model: {fields: [{name: a, type: int, unique: true}]}", 1, "under quality.dataset_rules"),
        ("model: {fields: [{name: a, type: int, masking: encrypt}]}", 1, "'encrypt' is not supported"),
        ("external_logic: {path: x.py, handles_output: true}", 1, "'handles_output' is not supported"),
        ("external_logic: {path: x.ipynb, type: notebook}", 1, "type cannot be 'notebook'"),
        ("external_logic: {path: x.py, engine: polars}", 1, "engine cannot be 'polars'"),
        ("external_logic: {entrypoint: run}", 1, "external_logic needs 'path'"),
        ("source: {type: sftp}", 1, "'sftp' is not supported"),
        ("source: {path: a.csv, options: {delimeter: ';'}}", 1, "Did you mean 'delimiter'"),
        ("materialization: {strategy: merge}", 1, "merge needs a primary_key"),
        (
            "source: {load_mode: incremental}\nmaterialization: {strategy: overwrite}",
            2,
            "only the newest batch",
        ),
        (
            "primary_key: a\nmaterialization: {strategy: merge}\nmodel: {fields: [{name: a, type: int, masking: redact}]}",
            3,
            "masking would erase",
        ),
        (
            "primary_key: a\nmaterialization: {strategy: merge, scd1: {surrogate_key: a}}",
            2,
            "would be overwritten",
        ),
        (
            "primary_key: a\nsource: {cdc_op_field: op}\nmaterialization: {strategy: merge, soft_delete_time_column: t}",
            3,
            "needs soft_delete_column",
        ),
        (
            "model: {fields: [{name: a, type: int, masking: hash}]}\ntransformations: [{rollup: {group_by: a, keys: a}}]",
            2,
            "masked field 'a'",
        ),
        ("x-deep: " + "[" * 5000, 1, "more than 50 levels"),
        (
            "x-0: &a0 [1]\n"
            + "".join(f"x-{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9)),
            1,
            "200,000 values",
        ),
        ("x-loop: &a [*a]", 1, "50 levels"),
        ("x-big: " + "a" * 2_000_000, 1, "larger than 2,000,000 bytes"),
        ("transformations:\n" + "- trim: {fields: a}\n" * 101, 2, "at most 100 items"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", str(value))[:30],
)
def test_a_mistake_is_located_and_explained(tmp_path, text, line, expected):
    found = problems(tmp_path, text)
    assert any(at == line and expected in message for at, message in found), found


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(tmp_path, encoding):
    text = """
version: 1.0
info: {version: 1.10, table_name: 2024, description: }
x-shared: &text {type: STRING}
primary_key: id
model:
  fields:
  - {name: id, required: yes, <<: *text}
  - {name: 010, type: Int32, max_length: "5"}
transformations:
- deduplicate: {on: id, sort_by: no, order: DESC}
quality:
  row_rules:
"""
    path = tmp_path / "typed.yaml"
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    contract = load_contract(path)
    assert (contract.version, contract.target.location.text, contract.target.key) == (
        "1.10",
        "table:2024",
        ("id",),
    )
    assert [(f.name, str(f.type), f.required) for f in contract.fields] == [
        ("id", "string", True),
        ("010", "int", False),
    ]
    assert contract.steps[0].settings == {"on": ["id"], "sort_by": ["no"], "order": "desc"}


def test_what_has_no_effect_is_a_warning(tmp_path):
    text = """\
        cost: {budget: 1}
        upstream: [a]
        transformations:
          - derive: {field: b, sql: a}
          - deduplicate: {by: a}
    """
    assert [(w.location.line, w.message.split(",")[0]) for w in contract_from(tmp_path, text).warnings] == [
        (1, "'cost' has no effect here"),
        (5, "step 2 (deduplicate) is a pre step"),
        (5, "deduplicate has no sort_by"),
    ]


def test_a_rule_on_a_generated_column_is_skipped_with_a_warning(tmp_path):
    text = """
        primary_key: a
        links: [{name: dim}]
        materialization: {strategy: scd2}
        quality:
          row_rules: [{name: theirs, sql: a IN (SELECT a FROM dim WHERE is_current)}, {name: ours, sql: is_current}]
    """
    assert [w.message.split(",")[0] for w in contract_from(tmp_path, text).warnings] == [
        "rule 'ours' is skipped"
    ]


def test_a_contracts_own_policy_and_name_beat_its_projects_server(tmp_path):
    write(
        tmp_path / "_system.yaml",
        "server: {path: lake, schema_policy: {unknown_fields: drop, evolution: strict}}",
    )
    contract = contract_from(tmp_path, "{info: {table_name: sales}, schema_policy: {unknown_fields: allow}}")
    assert (contract.unknown_fields, contract.target.evolution, contract.target.location.text) == (
        "allow",
        "strict",
        "lake/sales",
    )


@pytest.fixture
def project(tmp_path):
    write(tmp_path / "_domain.yaml", "domain: shop\nlineage: {enabled: true, capture_run_id: false}")
    write(
        tmp_path / "web/_system.yaml",
        """
        system: web
        storage: {domain_catalog: "{catalog}.{domain}", root: "${NOT_SET_ANYWHERE}"}
        environments: {dev: {catalog: dev}, prod: {catalog: main}}
        materialization: {silver: {strategy: merge, merge_dedup_guard: true}, bronze: {strategy: append}}
        """,
    )
    return write(
        tmp_path / "web/contracts/silver/orders.yaml",
        """
        info: {table_name: "{silver_layer}_{system}_orders", target_layer: silver}
        source: {path: "{root}/orders"}
        primary_key: id
        materialization: {merge_dedup_guard: false}
        """,
    )


def test_a_project_supplies_defaults_and_variables(project):
    contract = load_contract(project, env="prod", variables={"system": "app"})
    assert contract.target.location.text == "table:main.shop.silver_app_orders"
    assert (contract.target.strategy, contract.target.pick_one, contract.lineage.domain) == (
        "merge",
        False,
        "shop",
    )
    assert "source" in contract.lineage.columns and "run_id" not in contract.lineage.columns


def test_an_environment_variable_is_needed_only_where_used(project, monkeypatch):
    address = load_contract(project, env="dev").source.location
    with pytest.raises(SpecError, match="NOT_SET_ANYWHERE is not set"):
        address.resolved()
    monkeypatch.setenv("NOT_SET_ANYWHERE", "s3a://bucket")
    assert address.resolved().text == "s3a://bucket/orders"


def test_an_unknown_environment_is_refused(project):
    with pytest.raises(SpecError, match="(?s)no environment 'prd'.*Did you mean 'prod'"):
        load_contract(project, env="prd")
