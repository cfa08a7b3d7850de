"""Project files, what `check` prints for a folder, and which contracts a folder runs."""

import pytest

from lakelogic_spark import SpecError
from lakelogic_spark.cli import main
from lakelogic_spark.engine.project import Project
from lakelogic_spark.reports.html.pages import render
from lakelogic_spark.reports.run import RunReport
from tests.helpers import contract_from, write

SILVER = "{info: {table_name: t, target_layer: silver}, primary_key: id}"


def check(folder, capsys):
    status = main(["check", str(folder)])
    printed = capsys.readouterr()
    return status, printed.out.splitlines(), printed.err.splitlines()


def run(folder, *select):
    """The names of the contracts in the order they would run, and the report."""
    project = Project.load(str(folder), {}, None, (), select or None)
    report, _ = project.run("id", lambda contract: RunReport(contract.name, status="succeeded"))
    return [contract.contract for contract in report.contracts], report


def test_a_public_project_is_refused_only_for_its_pdf(shared_data, capsys):
    status, files, problems = check(shared_data / "rideflow", capsys)
    assert (status, len(files), sum(line.endswith(": ok") for line in files)) == (2, 66, 65)
    assert [line.partition(": error: ")[2] for line in problems if ": error: " in line] == [
        "format 'pdf' is not supported",
        "'extraction' is not supported",
    ]
    assert len(files) + len(problems) < 250
    unused = problems[0].partition("no effect here: ")[2].split(", ")
    assert "cost" in unused and not [key for key in unused if key.startswith(("slo", "notif", "service"))]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("observatory: {enabled: true}", "observatory"),
        ("data_products: [a]", "data_products"),
        ("owners: [a]", "owners"),
        ("domain: a\ndomains: [a, b]", "domains"),
        ("quarantine: {mode: append}", "quarantine.mode"),
        ("server: {silver: {post_ingestion: {action: retain}}}", "server.post_ingestion"),
        ("materialization: {silver: {scd2: {audit: true}}, vacuum: 7}", "materialization.scd2.audit"),
        ("lineage: {emit_to: marquez}", "lineage.emit_to"),
        ("environments: {dev: {spark: {cores: 2, memory: 1g}, retries: 3}, prod: }", "spark"),
        ("environments: {default: dev}", "environments.default"),
        ("storage: {zones: [a, b]}", "zones"),
    ],
)
def test_a_key_of_another_tool_is_a_warning(tmp_path, text, key):
    write(tmp_path / "_system.yaml", text)
    assert f"'{key}' has no effect here" in [w.message for w in contract_from(tmp_path, SILVER).warnings]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("linage: {enabled: true}", "Did you mean 'lineage'?"),
        ("quarantine: {maks: false}", "Did you mean 'mask'?"),
        ("materialization: {silver: {stratgy: merge}}", "Did you mean 'strategy'?"),
        ("materialization: {sliver: {strategy: merge}}", "Did you mean 'silver'?"),
        ("server: {silver: {unknown_fields: drop}}", "It belongs under 'schema_policy'."),
        ("materialization: {silver: {strategy: mrege}}", "Did you mean 'merge'?"),
    ],
)
def test_a_near_miss_is_an_error(tmp_path, text, hint):
    write(tmp_path / "_system.yaml", text)
    with pytest.raises(SpecError) as raised:
        contract_from(tmp_path, SILVER)
    assert [hint in problem.hint for problem in raised.value.problems] == [True]


@pytest.mark.parametrize(
    ("layer", "strategy"), [("platinum", "merge"), ("raw", "overwrite"), ("gold", "append")]
)
def test_a_project_may_name_its_own_layers(tmp_path, layer, strategy):
    text = "bronze_layer: raw\nmaterialization: {platinum: {strategy: merge}, raw: {strategy: overwrite}}"
    write(tmp_path / "_system.yaml", text)
    contract = contract_from(tmp_path, SILVER.replace("silver", layer))
    assert (contract.target.strategy, contract.warnings) == (strategy, ())


def test_check_prints_each_problem_once_and_what_can_change_data_last(tmp_path, capsys):
    write(tmp_path / "_domain.yaml", "retention: {a: 1}\nlinage: {}\nquality: {enforce_required: false}")
    write(tmp_path / "_system.yaml", "cost: {a: 1}\nquarantine: {mode: append, maks: true}")
    for name in "ab":
        write(tmp_path / f"{name}.yaml", "transformations: [{deduplicate: {by: id}}]")
    write(tmp_path / "c.yaml", "model: {fields: [{name: d, type: date, min: soon}]}")
    write(tmp_path / "d.yaml", "transformations:\n- filter: a) OR (b\n- sql: DROP TABLE x")
    status, files, printed = check(tmp_path, capsys)
    assert (status, [line.rpartition("/")[2] for line in files]) == (
        2,
        ["a.yaml: 2 errors", "b.yaml: 2 errors", "c.yaml: 3 errors", "d.yaml: 4 errors"],
    )
    lines = [line.replace(f"{tmp_path}/", "") for line in printed]
    assert [line.split(",")[0] for line in lines[1:] if ".yaml:" in line or "====" in line] == [
        "_domain.yaml:2:1: error: a project has no setting 'linage'",
        "_system.yaml:2:28: error: quarantine has no setting 'maks'",
        "c.yaml:1:45: error: 'soon' cannot be compared with d",
        "d.yaml:2:11: error: this SQL closes a parenthesis that was never opened",
        "d.yaml:3:8: error: this SQL must be a query",
        "==== Warnings that can change your data ====",
        "a.yaml:1:33: warning: deduplicate has no sort_by",
        "  Also at b.yaml:1:33",
        "_domain.yaml:3:1: warning: a project has no setting 'quality'",
    ]
    assert lines[0] == "warning: these keys have no effect here: cost, quarantine.mode, retention"


def test_a_missing_key_is_blamed_on_the_contract_and_not_on_its_project(tmp_path):
    write(tmp_path / "_system.yaml", "materialization: {strategy: merge}")
    with pytest.raises(SpecError, match="orders.yaml:1:1: error: merge needs a primary_key"):
        contract_from(tmp_path, "info: {table_name: t}")


def test_one_line_says_what_only_describes_and_what_enforces_it(tmp_path, capsys):
    fields = {
        "a": "nullable: false",
        "b": "foreign_key: {column: id}",
        "c": "nullable: false, required: true",
    }
    for name, keys in {**fields, "d": "nullable: true"}.items():
        write(tmp_path / f"{name}.yaml", f"model: {{fields: [{{name: x, type: int, {keys}}}]}}")
    status, _, printed = check(tmp_path, capsys)
    assert (status, [line.partition(": warning: ")[2] for line in printed]) == (
        0,
        [
            "'nullable: false' and 'foreign_key' only describe a field (1 more like it). "
            "'required: true' and a referential_integrity rule enforce them."
        ],
    )


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "bronze/raw.yaml", "{info: {table_name: landed}, source: {path: x.csv}}")
    write(tmp_path / "silver/clean.yaml", "{info: {table_name: clean}, source: {path: 'table:landed'}}")
    write(tmp_path / "silver/other.yaml", "{info: {table_name: other}, source: {path: y.csv}}")
    write(tmp_path / "gold/total.yaml", "{info: {table_name: total}, depends_on: clean}")
    return tmp_path


@pytest.mark.parametrize("key", ["tests", "contract"])
def test_a_contract_with_a_key_of_a_test_is_refused(folder, key):
    write(folder / "c.yaml", f"{{info: {{table_name: c}}, {key}: [a]}}")
    with pytest.raises(SpecError, match=f"c.yaml:1:25: error: .*'{key}'"):
        run(folder)


def test_every_file_that_does_not_run_is_named(folder):
    write(folder / "m.yaml", "sources: [{name: a, table: t}]")
    write(folder / "clean.test.yaml", "{contract: silver/clean.yaml, tests: []}")
    for name in ("copy.test.yaml", ".old/a.yaml", ".b.yaml", "C.YAML"):
        write(folder / name, SILVER)
    (folder / "linked").symlink_to(folder / "gold")
    ran, report = run(folder)
    reasons = {
        "m.yaml": "a migration",
        "clean.test.yaml": "a test",
        "copy.test.yaml": "taken for a test",
        ".old": "hidden",
        ".b.yaml": "hidden",
        "C.YAML": "not named *.yaml or *.yml",
        "linked": "a link to a folder",
    }
    assert (len(ran), report.to_dict()["left_out"]) == (
        4,
        {str(folder / n): why for n, why in reasons.items()},
    )
    assert all(name in str(report) and name in render(report) for name in reasons)
    assert [name for name in reasons if name not in str(report.warnings)] == ["clean.test.yaml"]


@pytest.mark.parametrize(
    ("contract", "system"),
    [
        ("{enabled: false, info: {table_name: clean}}", "system: s"),
        ("{enabled: '{on}', extraction: {a: 1}}", "variables: {on: no}"),
        ("info: {table_name: clean}", "contracts: [{path: '{silver_layer}/clean.yaml', enabled: false}]"),
        ("not: [yaml", "contracts: [a, {entity: clean, enabled: false}, {entity: raw, enabled: true}]"),
    ],
)
def test_a_disabled_contract_is_skipped_and_named(folder, contract, system):
    write(folder / "silver/clean.yaml", contract)
    write(folder / "_system.yaml", system)
    ran, report = run(folder)
    assert (sorted(ran), report.status) == (["other", "raw", "total"], "succeeded")
    assert report.warnings == [f"Left out (enabled: false): {folder}/silver/clean.yaml"]
    assert run(folder, "+total")[0] == ["total"]
    assert run(folder, "clean")[1].status == "skipped"


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        (["total"], ["total"]),
        (["+total"], ["raw", "clean", "total"]),
        (["total", "Landed"], ["raw", "total"]),
        (["silver/"], ["clean", "other"]),
        (["+silver/clean.yaml"], ["raw", "clean"]),
        (["{folder}/gold"], ["total"]),
        (["*ot*"], ["other", "total"]),
    ],
)
def test_select_runs_part_of_a_folder_whatever_is_wrong_with_the_rest(folder, select, expected):
    write(folder / "pdf.yaml", "{info: {table_name: pdf}, extraction: {a: 1}}")
    ran, report = run(folder, *(name.format(folder=folder) for name in select))
    assert (sorted(ran), len(report.left_out)) == (sorted(expected), 5 - len(expected))
    assert ran == expected or "+" not in select[0]


def test_a_contract_may_depend_on_a_namesake_that_is_not_selected(folder):
    write(folder / "gold/raw.yaml", "{info: {table_name: again}, depends_on: raw}")
    assert run(folder, "again")[0] == ["raw"]


def test_a_selection_is_refused_if_it_is_empty_or_needs_a_faulty_contract(folder, capsys):
    assert main(["run", str(folder), "--select", "totl"]) == 2
    assert "Did you mean 'total'?" in capsys.readouterr().err
    assert main(["run", str(folder / "gold/total.yaml"), "--select", "total"]) == 2
    for text in ("{info: {table_name: landed}, modle: {}}", "not: [yaml"):
        write(folder / "bronze/raw.yaml", text)
        with pytest.raises(SpecError, match="raw.yaml"):
            run(folder, "+total")
