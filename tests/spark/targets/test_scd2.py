"""scd2. test_arrival_order.py compares it with a model."""

import hashlib

import pytest

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, failures, frame, values

pytestmark = pytest.mark.usefixtures("interpreted")

CHANGES = "id int, colour string, day date"
TRACKED = "timestamp_field: day, track_columns: [colour]"


def loader(spark, tmp_path, settings):
    contract = contract_from(
        tmp_path, f"primary_key: id\nmaterialization: {{strategy: scd2, scd2: {{{settings}}}}}"
    )
    return lambda rows: run_contract(
        contract, spark, source=frame(spark, CHANGES, rows), target=tmp_path / "t"
    )


def history(spark, tmp_path, *more):
    periods = ["string(date(effective_from))", "string(date(effective_to))", "is_current", "_version"]
    return values(delta(spark, tmp_path / "t").selectExpr("id", "colour", *periods, *more))


def day(number):
    return f"2024-01-{number:02}"


@pytest.mark.main_path
@pytest.mark.slow_on_oldest
def test_a_late_row_is_slotted_in_and_a_repeat_changes_nothing(spark, tmp_path):
    load = loader(spark, tmp_path, f"{TRACKED}, unknown_member: {{default_values: {{colour: none}}}}")
    load([(1, "red", day(1)), (1, "blue", day(9)), (2, "tan", day(1)), (3, "timeless", None)])
    late = load([(1, "green", day(5)), (4, None, day(2))])
    assert (late.target["inserted"], late.target["updated"]) == (2, 2)

    def key(text):
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    expected = [
        (-1, "none", "1900-01-01", "9999-12-31", True, 0, "Unknown", "-1"),
        (1, "blue", day(9), "9999-12-31", True, 3, "colour", key("1|2024-01-09 00:00:00")),
        (1, "green", day(5), day(9), False, 2, "colour", key("1|2024-01-05 00:00:00")),
        (1, "red", "1900-01-01", day(5), False, 1, "initial", key("1|1900-01-01 00:00:00")),
        (2, "tan", "1900-01-01", "9999-12-31", True, 1, "initial", key("2|1900-01-01 00:00:00")),
        (4, None, "1900-01-01", "9999-12-31", True, 1, "initial_load", key("4|1900-01-01 00:00:00")),
    ]
    assert history(spark, tmp_path, "_change_reason", "_sk") == expected
    again = load([(1, "green", day(5)), (1, "red", day(1))]).target
    assert (again["inserted"], again["updated"], again["deleted"]) == (0, 0, 0)
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id") == [("3", "day_required_for_scd2")]


def test_without_a_timestamp_or_tracking_every_arrival_is_a_version(spark, tmp_path):
    load = loader(spark, tmp_path, "surrogate_key_strategy: uuid, effective_to_default: null")
    load([(1, "red", None)])
    (first_key,) = values(delta(spark, tmp_path / "t"), "_sk")[0]
    load([(1, "red", None)])
    old, new = delta(spark, tmp_path / "t").orderBy("_version").collect()
    assert (old._sk, old.is_current, old.effective_to) == (first_key, False, new.effective_from)
    assert (new._change_reason, new.is_current, new.effective_to) == (
        "all",
        True,
        None,
    ) and new._sk != first_key
