"""Any split and order of the same records gives the table that a plain Python model gives."""

import random

import pytest

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, frame, values

pytestmark = pytest.mark.usefixtures("interpreted")

RECORDS = "id int, day date, op string, colour string, note string"
CDC = "primary_key: id\nsource: {load_mode: cdc, cdc_op_field: op, cdc_timestamp_field: day}\n"


def random_histories(seed, keys=120):
    """Each key's records, oldest first."""
    chance = random.Random(seed)
    return [
        [
            (key, f"2024-01-{day:02}", chance.choice("UUD"), *chance.choices(["a", "b", None], k=2))
            for day in sorted(chance.sample(range(1, 29), chance.randint(1, 7)))
        ]
        for key in range(keys)
    ]


def load_shuffled(spark, folder, text, histories, seed, batches=4):
    """Some records arrive twice."""
    chance, contract = random.Random(seed), contract_from(folder, text)
    arrivals = [record for history in histories for record in history]
    arrivals += chance.sample(arrivals, len(arrivals) // 5)
    chance.shuffle(arrivals)
    for start in range(batches):
        source = frame(spark, RECORDS, arrivals[start::batches])
        run_contract(contract, spark, source=source, target=folder / "t")
    return delta(spark, folder / "t").selectExpr("*", "string(day) AS at")


def test_hard_deletes(spark, tmp_path):
    histories = random_histories(1)
    table = load_shuffled(spark, tmp_path, CDC + "soft_deletes: {enabled: false}", histories, 1, batches=3)
    expected = [history[-1] for history in histories if history[-1][2] != "D"]
    assert values(table, "id", "at", "op", "colour", "note") == sorted(expected, key=repr)


@pytest.mark.slow
def test_soft_deletes(spark, tmp_path):
    histories, expected = random_histories(2), []
    for history in histories:
        alive = [record for record in history if record[2] != "D"] or history
        expected.append((*history[-1][:3], *alive[-1][3:], history[-1][2] == "D"))
    table = load_shuffled(spark, tmp_path, CDC, histories, 2)
    found = values(table, "id", "at", "op", "colour", "note", "_lakelogic_is_deleted")
    assert found == sorted(expected, key=repr)


def versions_of(history):
    """Colour is tracked, and note is not."""
    versions = []
    for key, day, op, colour, note in history:
        current = versions[-1] if versions and versions[-1]["current"] else None
        if current and op != "D" and colour == current["colour"]:
            current["note"] = note
            continue
        if current:
            current |= {"end": day, "current": False}
        if op != "D":
            period = {"start": day if versions else "1900-01-01", "end": "9999-12-31", "current": True}
            row = {"id": key, "at": day, "colour": colour, "note": note}
            versions.append(row | period | {"number": len(versions) + 1})
    return [tuple(version.values()) for version in versions]


def periods(table):
    dates = "string(date(effective_from))", "string(date(effective_to))"
    return values(table.selectExpr("id", "at", "colour", "note", *dates, "is_current", "_version"))


@pytest.mark.slow
def test_scd2(spark, tmp_path):
    histories = random_histories(3)
    text = CDC + "materialization: {strategy: scd2, scd2: {track_columns: colour}}"
    table = load_shuffled(spark, tmp_path, text, histories, 3)
    assert periods(table) == sorted((row for history in histories for row in versions_of(history)), key=repr)
