"""How service levels and notifications are read. Earlier releases took any value for their keys."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lakelogic_spark import SpecError, load_migration
from lakelogic_spark.cli import main
from tests.helpers import contract_from, write

DOMAIN = """
    slo:
      freshness:
        silver: {max_delay_minutes: 90, max_source_delay_minutes: 30, source_check_columns: [a, b]}
      row_count:
        silver: {min_rows: 10, max_rows: 50, warn_only: true, anomaly: {enabled: true, min_ratio: 0.8}}
        gold: {min_rows: 99}
      quality: {max_quarantine_ratio: 0.08}
"""


def messages(contract):
    return [problem.message for problem in contract.warnings]


@pytest.mark.parametrize(
    ("written", "hours"),
    [("6h", 6), ("90m", 1.5), ("2d", 48), ("1800s", 0.5), (3, 3), (0.5, 0.5), ("3 Hours", 3)],
)
def test_a_threshold_is_in_hours(tmp_path, written, hours):
    for freshness in (written, {"threshold": written}):
        contract = contract_from(tmp_path, {"service_levels": {"freshness": freshness}})
        assert (contract.service_levels.freshness[0].hours, messages(contract)) == (hours, [])


def test_a_contracts_own_levels_win_over_those_of_its_layer(tmp_path):
    write(tmp_path / "_domain.yaml", DOMAIN)
    inherited = contract_from(tmp_path, "info: {target_layer: Silver}").service_levels
    assert [(f.name, f.hours) for f in inherited.freshness] == [("freshness", 1.5), ("source_freshness", 0.5)]
    assert (inherited.bounds["min_rows"].value, inherited.counts_warn_only) == (10, True)
    own = "service_levels: {freshness: {field: at, threshold: 6h}, row_count: {min_rows: 2, anomaly: {max_ratio: 3}}}"
    levels = contract_from(tmp_path, f"tier: silver\n{own}").service_levels
    assert [(f.columns, f.hours) for f in levels.freshness] == [(("at",), 6), (("a", "b"), 0.5)]
    assert {key: bound.value for key, bound in levels.bounds.items()} == {
        "min_rows": 2,
        "max_rows": 50,
        "max_quarantine_ratio": 0.08,
    }
    assert (levels.anomaly.min_ratio, levels.anomaly.max_ratio, levels.counts_warn_only) == (0.8, 3, False)
    off = contract_from(tmp_path, "tier: silver\nservice_levels: {row_count: {anomaly: {enabled: no}}}")
    assert off.service_levels.anomaly is None


@pytest.mark.parametrize(
    ("levels", "said"),
    [
        ("row_count: {min_row: 1}", "row_count has no setting 'min_row'"),
        ("row_count: {min_rows: lots}", "min_rows must be a whole number"),
        ("row_count: {min_rows: 9, max_rows: 1}", "min_rows is above max_rows"),
        ("row_count: {anomaly: {method: zscore}}", "method cannot be 'zscore'"),
        ("freshness: soon", "the threshold of freshness cannot be 'soon'"),
        ("availability: 99.9", "availability must be a mapping"),
        ("availability: {field: a, threshold: 120}", "availability needs"),
    ],
)
def test_a_mistake_warns_unless_the_levels_are_a_gate(tmp_path, levels, said):
    (found,) = contract_from(tmp_path, f"service_levels:\n  {levels}").warnings
    assert (found.severity, found.location.line) == ("warning", 2)
    assert said in found.message
    with pytest.raises(SpecError, match=said):
        contract_from(tmp_path, f"service_levels:\n  {levels}\n  on_breach: fail")


@pytest.mark.parametrize("switch", ["on_breach: fial", "on_brech: fail", "onBreach: fail", "on_breach: true"])
def test_a_misspelt_gate_is_refused(tmp_path, switch):
    with pytest.raises(SpecError, match="on_breach"):
        contract_from(tmp_path, f"service_levels: {{freshness: 1h, {switch}}}")


KEYS = st.sampled_from(
    [
        "freshness",
        "availability",
        "row_count",
        "anomaly",
        "quality",
        "schedule",
        "silver",
        "threshold",
        "field",
        "min_rows",
        "enabled",
        "type",
        "target",
        "targets",
        "on_events",
        "by_severity",
        "method",
        "min_ratio",
        "environments",
        "expected_completion_utc",
        "timezone",
        "check_column",
        "max_delay_minutes",
        "message_template",
        "smtp_host",
        "x",
    ]
)
ANYTHING = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 2.5, 10**30, "", "x", "1h", "05:00", "{a}", "${A}", "a://b", "failed"]
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=150)
@given(value=ANYTHING)
def test_no_value_of_these_keys_refuses_a_contract(tmp_path_factory, value):
    folder = tmp_path_factory.mktemp("any")
    keys = ("service_levels", "notifications", "notifications_enabled")

    def of(*names):
        return {name: yaml.safe_load(yaml.safe_dump(value)) for name in names}

    write(folder / "_domain.yaml", yaml.safe_dump({**of("slo", *keys[:2]), "quarantine": of(keys[1])}))
    contract = contract_from(folder, {"tier": "silver", **of(*keys[:2]), "quarantine": of(*keys[1:])})
    assert {problem.severity for problem in contract.warnings} <= {"warning"}


def test_receivers_add_up_and_the_nearest_switch_decides(tmp_path):
    write(tmp_path / "_domain.yaml", "notifications: [{type: slack, channel: 'env:A', on_events: failed}]")
    write(tmp_path / "_system.yaml", "variables: {loud: 'no'}\nnotifications_enabled: '{loud}'")
    own = "quarantine: {notifications: [{targets: ['json://b', '${C}']}]}"
    assert contract_from(tmp_path, own).notifications == ()
    found = contract_from(tmp_path, f"{own}\nnotifications_enabled: true").notifications
    assert [(one.target, one.events) for one in found] == [
        ("json://b", ("quarantine", "failure")),
        ("${C}", ("quarantine", "failure")),
        ("${A}", ("failure",)),
    ]


def test_targets_that_are_no_address_get_one_warning(tmp_path):
    contract = contract_from(tmp_path, "notifications: [{type: email, targets: [a@example.org, '#alerts']}]")
    assert (contract.notifications, len(contract.warnings)) == ((), 1)


@pytest.mark.parametrize(
    "text",
    [
        "notifications: [{target: 'slack://T0/B0/hush1234', on_evnts: [failure]}]",
        "notifications: [{target: {url: 'slack://T0/B0/hush1234'}, type: pager}]",
        "notifications: [{target: https://hooks.example.org/hush1234, on_events: [failure}]",
        "{nme: x, notifications: ['slack://T0/B0/hush1234']}",
    ],
)
def test_no_message_quotes_a_url(tmp_path, capsys, text):
    old, new = write(tmp_path / "old.yaml", "version: 1.0.0"), write(tmp_path / "new.yaml", text)
    main(["check", str(new)])
    main(["diff", str(old), str(new)])
    printed = "".join(capsys.readouterr())
    assert "new.yaml:1" in printed and "hush1234" not in printed


def test_a_migration_has_notifications_and_refuses_mistakes_in_them(tmp_path):
    text = (
        "sources: [{name: s, path: s.csv}]\ntarget_table: t\nvalidation: {key_columns: [id]}\nnotifications: "
    )
    assert len(load_migration(write(tmp_path / "m.yaml", text + "['env:HOOK']")).notifications) == 1
    with pytest.raises(SpecError, match="Did you mean 'target'"):
        load_migration(write(tmp_path / "m.yaml", text + "[{traget: 'env:HOOK'}]"))


def test_check_and_compile_never_import_a_python_step(tmp_path, capsys):
    path = write(tmp_path / "c.yaml", "external_logic: {type: python, path: step.py}")
    assert main(["check", str(path)]) == 0 and "there is no file" in capsys.readouterr().err
    write(tmp_path / "step.py", "raise SystemExit(9)")
    assert main(["check", str(path)]) == main(["compile", str(path)]) == 0
    assert capsys.readouterr().err == ""
