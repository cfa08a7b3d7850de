"""Generated contracts and rows, against a plain Python model of the pipeline."""

import hashlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, few_examples, frame, ledger, values


def number(text):
    return int(text) if text is not None and text.strip().lstrip("-").isdigit() else None


class Model:
    """Rows are (id, key, qty, tags); each step below does to `rows` what its YAML does in Spark."""

    def __init__(self, rows):
        self.rows, self.bad, self.removed, self.added = rows, [], 0, 0

    def become(self, rows):
        self.removed += max(0, len(self.rows) - len(rows))
        self.added += max(0, len(rows) - len(self.rows))
        self.rows = rows

    def reject(self, is_bad):
        self.bad += [row[0] for row in self.rows if is_bad(row)]
        self.rows = [row for row in self.rows if not is_bad(row)]

    def filter(self, modulus):
        self.become([row for row in self.rows if row[0] % modulus])
        return [{"filter": f"id % {modulus} != 0"}]

    def explode(self, modulus):
        self.become(
            [
                (*row[:3], tag)
                for row in self.rows
                for tag in (row[3].split(",") if row[3] is not None else [None])
            ]
        )
        return [{"split": {"field": "tags"}}, {"explode": {"field": "tags"}}]

    def deduplicate(self, modulus):
        newest = {
            row[1]: row
            for row in sorted(self.rows, key=lambda row: (row[0], row[3] or ""))
            if row[1] is not None
        }
        self.become([*newest.values(), *(row for row in self.rows if row[1] is None)])
        return [{"deduplicate": {"on": "key", "sort_by": "id", "blank_keys": "keep"}}]

    def cast(self, modulus):
        self.reject(lambda row: row[2] is not None and number(row[2]) is None)
        return [{"cast": {"columns": {"qty": "bigint"}}}]

    def derive(self, modulus):
        self.rows = [(*row[:3], row[3] and f"{row[3]}{row[0] % modulus}") for row in self.rows]
        return [{"derive": {"field": "tags", "sql": f"concat(tags, string(id % {modulus}))"}}]

    def query(self, modulus):
        self.become([*self.rows, *(row for row in self.rows if row[0] % modulus == 0)])
        return [{"sql": f"SELECT * FROM source UNION ALL SELECT * FROM source WHERE id % {modulus} = 0"}]


KEYS, TAGS = ["a", "b", "c", "d", "e", "f", "g", None], ["p", "p,q", "p,q,r", None]
QUANTITIES = ["1", " 5", "-3", "8", "40", "x", "1.5", None]
SCHEMA = "id int, key string, qty string, tags string"
batches = st.lists(st.tuples(*map(st.sampled_from, (KEYS, QUANTITIES, TAGS))), min_size=12, max_size=30).map(
    lambda rows: [(n, *row) for n, row in enumerate(rows)]
)


def draw_contract(data, model, kinds):
    """Steps and a rule for each phase, applied to `model` as they are drawn."""
    steps, rules = [], []
    for phase, limits in (("pre", [30, 50]), ("post", [7, 30])):
        for kind in data.draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=2, unique=True)):
            steps += [step | {"phase": phase} for step in getattr(model, kind)(data.draw(st.integers(2, 5)))]
        limit = data.draw(st.sampled_from(limits))
        rules.append({"name": f"{phase}_limit", "sql": f"qty < {limit}", "allow_null": True, "phase": phase})
        model.reject(
            lambda row, limit=limit: (
                row[2] is not None and (number(row[2]) is None or number(row[2]) >= limit)
            )
        )
    return {
        "model": {"fields": [{"name": "qty", "type": "int"}]},
        "transformations": steps,
        "quality": {"row_rules": rules},
    }


def quarantined(spark, folder, *columns):
    return values(delta(spark, folder), *columns) if folder.exists() else []


@pytest.mark.parametrize("mode", ["direct", "staged"])
@few_examples(4)
@given(rows=batches, data=st.data())
def test_the_ledger_equals_the_tables_whether_staged_or_direct(spark, tmp_path_factory, mode, rows, data):
    folder, model = tmp_path_factory.mktemp("ledger"), Model(rows)
    kinds = ["filter", "explode", "cast", "derive", *(["deduplicate", "query"] if mode == "staged" else [])]
    contract, source = contract_from(folder, draw_contract(data, model, kinds)), frame(spark, SCHEMA, rows)
    if mode == "direct":
        source.write.parquet(str(folder / "in"))
        source = folder / "in"

    report = run_contract(contract, spark, source=source, target=folder / "t")
    assert report.execution["mode"] == mode
    assert ledger(report) == (len(rows), model.removed, model.added, len(model.bad), len(model.rows))
    assert values(delta(spark, folder / "t"), "id", "key", "qty", "tags") == sorted(
        ((n, k, number(q), t) for n, k, q, t in model.rows), key=repr
    )
    assert quarantined(spark, folder / "t_quarantine", "id") == sorted(
        ((str(n),) for n in model.bad), key=repr
    )


@few_examples(4)
@given(days=st.tuples(batches, batches), data=st.data())
@pytest.mark.slow
def test_two_masked_merges_leave_the_newest_row_of_each_key(spark, tmp_path_factory, interpreted, days, data):
    folder, stored, bad = tmp_path_factory.mktemp("merge"), {}, []
    for day in days:
        rows = [(n, key or "h", *rest) for n, key, *rest in day]
        model = Model(rows)
        definition = draw_contract(data, model, ["filter", "cast", "derive"])
        definition["model"]["fields"].append({"name": "tags", "type": "string", "masking": "hash"})
        definition |= {
            "primary_key": ["key"],
            "materialization": {"strategy": "merge", "sequence_by": ["id"]},
        }
        source, newest = frame(spark, SCHEMA, rows), {row[1]: row for row in model.rows}

        read, _, added, rejected, accepted = ledger(
            run_contract(contract_from(folder, definition), spark, source=source, target=folder / "t")
        )
        assert (read, added, rejected, accepted) == (len(rows), 0, len(model.bad), len(newest))
        stored |= {key: row for key, row in newest.items() if row[0] >= stored.get(key, row)[0]}
        bad += model.bad

    hashed = [
        (n, k, number(q), t and hashlib.sha256(t.encode()).hexdigest()) for n, k, q, t in stored.values()
    ]
    assert values(delta(spark, folder / "t"), "id", "key", "qty", "tags") == sorted(hashed, key=repr)
    kept = quarantined(spark, folder / "t_quarantine", "id", "tags")
    # A step's SQL that names both columns may have mixed them, and then the quarantine masks the id too.
    ids = {hashlib.sha256(str(n).encode()).hexdigest(): n for n in bad}
    assert sorted(ids[n] if n in ids else int(n) for n, _ in kept) == sorted(bad)
    assert all(tags is None or re.fullmatch("[0-9a-f]{64}", tags) for _, tags in kept)
