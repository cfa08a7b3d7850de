"""Random contracts and rows, against a plain Python model of the pipeline."""

import random

import pytest

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, frame, ledger, values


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

    def query(self, modulus):
        self.become([*self.rows, *(row for row in self.rows if row[0] % modulus == 0)])
        return [{"sql": f"SELECT * FROM source UNION ALL SELECT * FROM source WHERE id % {modulus} = 0"}]


@pytest.mark.parametrize("seed", range(6))
def test_the_ledger_equals_the_tables_whether_staged_or_direct(spark, tmp_path, seed):
    chance = random.Random(seed)
    choices = [
        ["a", "b", "c", "d", "e", "f", "g", None],
        ["1", " 5", "-3", "8", "40", "x", "1.5", None],
        ["p", "p,q", "p,q,r", None],
    ]
    rows = [(n, *map(chance.choice, choices)) for n in range(chance.randint(25, 40))]
    # Every other seed keeps to the steps that need no staging.
    kinds = ["filter", "explode", "cast", *(["deduplicate", "query"] if seed % 2 else [])]
    model, steps, rules = Model(rows), [], []
    for phase in ("pre", "post"):
        for kind in chance.sample(kinds, chance.randint(1, 2)):
            steps += [step | {"phase": phase} for step in getattr(model, kind)(chance.randint(2, 5))]
        limit = chance.choice([7, 30] if phase == "post" else [30, 50])
        rules.append({"name": f"{phase}_limit", "sql": f"qty < {limit}", "allow_null": True, "phase": phase})
        model.reject(
            lambda row, limit=limit: (
                row[2] is not None and (number(row[2]) is None or number(row[2]) >= limit)
            )
        )
    definition = {
        "model": {"fields": [{"name": "qty", "type": "int"}]},
        "transformations": steps,
        "quality": {"row_rules": rules},
    }
    contract, given = (
        contract_from(tmp_path, definition),
        frame(spark, "id int, key string, qty string, tags string", rows),
    )
    given.write.parquet(str(tmp_path / "in"))

    sources = {"staged": given} if seed % 2 else {"staged": given, "direct": tmp_path / "in"}
    for mode, source in sources.items():
        report = run_contract(contract, spark, source=source, target=tmp_path / mode)
        assert report.execution["mode"] == mode
        assert ledger(report) == (len(rows), model.removed, model.added, len(model.bad), len(model.rows))
        assert values(delta(spark, tmp_path / mode), "id", "key", "qty", "tags") == sorted(
            ((n, k, number(q), t) for n, k, q, t in model.rows), key=repr
        )
        assert values(delta(spark, tmp_path / f"{mode}_quarantine"), "id") == sorted(
            ((str(n),) for n in model.bad), key=repr
        )
