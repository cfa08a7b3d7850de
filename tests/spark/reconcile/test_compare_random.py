"""Random tables with planted deletions, copies and edits, against a multiset comparison in plain Python."""

import random
from collections import Counter, defaultdict

import pytest

from lakelogic_spark.reconcile import compare as reconcile

# The source's type, the target's, and literals that all have different values.
TYPES = [
    ("int", "bigint", ["0", "1", "-1", "2147483647"]),
    ("decimal(9,2)", "decimal(20,4)", ["0", "1.5", "15", "0.15"]),
    ("double", "double", ["0", "0.1", "'NaN'", "'-inf'"]),
    ("string", "string", ["''", "' '", "'null'", "'a'", "'A'"]),
    ("boolean", "boolean", ["TRUE", "FALSE"]),
    ("binary", "binary", ["X''", "X'00'", "X'FF'", "X'FE'"]),
    ("date", "timestamp", ["'1970-01-01'", "'2024-02-29'"]),
    ("timestamp", "timestamp", ["'2024-01-05 08:00:00'", "'2024-01-05 08:00:00.000001'"]),
    ("array<int>", "array<bigint>", ["array()", "array(NULL)", "array(1, NULL)", "array(NULL, 1)"]),
    ("map<string,int>", "map<string,int>", ["map('a', 1)", "map('a', NULL)", "map('a', 1, 'b', 1)"]),
    ("struct<a:int,b:int>", "struct<a:bigint,b:int>", ["(1, NULL)", "(NULL, 1)", "(NULL, NULL)"]),
]


def plant(chance, source, sizes):
    target = []
    for row in source:
        fate = chance.random()
        if fate < 0.1:
            column = chance.randrange(len(sizes))
            row = (*row[: column + 1], chance.randrange(sizes[column]), *row[column + 2 :])
        target += [row] * (0 if fate > 0.95 else chance.choice([2, 3]) if fate > 0.9 else 1)
    chance.shuffle(target)
    return target


def expected(source, target, keyed):
    by_key = defaultdict(lambda: ([], []))
    for side, table in enumerate((source, target)):
        for row in table:
            by_key[row[0] if keyed else row][side].append(row)
    found = Counter()
    for old, new in by_key.values():
        key = (old or new)[0][0]
        if len(old) == len(new) == 1 and old != new:
            pairs = enumerate(zip(old[0][1:], new[0][1:], strict=True))
            found["changed", key, tuple(f"v{n}" for n, (a, b) in pairs if a != b)] += 1
        else:
            found["missing", key, ()] += (Counter(old) - Counter(new)).total()
            found["extra", key, ()] += (Counter(new) - Counter(old)).total()
    return +found


def frame(spark, table, types, side):
    """A row holds, per column, the number of a literal; one past the last stands for NULL."""
    values = ", ".join(f"({', '.join('NULL' if n is None else str(n) for n in row)})" for row in table)
    columns = []
    for n, kind in enumerate(types):
        branches = (
            f"WHEN {number} THEN CAST({value} AS {kind[side]})" for number, value in enumerate(kind[2])
        )
        columns.append(f"CASE col{n + 2} {' '.join(branches)} END AS v{n}")
    return spark.sql(f"SELECT col1 AS id, {', '.join(columns)} FROM VALUES {values}")


@pytest.mark.parametrize("seed", range(4))
def test_planted_differences_are_found_exactly(spark, monkeypatch, seed):
    chance, keyed = random.Random(seed), seed != 1
    monkeypatch.setattr(reconcile, "SMALL_ROWS", 0)
    # Few fine buckets, so that some hold one difference and others several.
    monkeypatch.setattr(reconcile.bucketing, "_FINE_BUCKETS", 8 if seed == 2 else 64)
    types = chance.sample(TYPES, 5)
    sizes = [len(kind[2]) + 1 for kind in types]
    keys = [chance.choice([None, *range(600)]) for _ in range(200)] + [None] * (300 if seed == 3 else 1)
    source = [(key, *map(chance.randrange, sizes)) for key in keys]
    target = plant(chance, source, sizes)
    wanted = expected(source, target, keyed)

    sides = [frame(spark, table, types, side) for side, table in enumerate((source, target))]
    result = reconcile.compare(*sides, ["id"] if keyed else None, buckets=4)

    found = result.differences.selectExpr("kind", "int(key.id)", "columns").collect()
    assert Counter((kind, key, tuple(columns)) for kind, key, columns in found) == wanted
    kinds = Counter(kind for kind, _, _ in wanted.elements())
    assert (result.missing, result.extra, result.changed) == (
        kinds["missing"],
        kinds["extra"],
        kinds["changed"],
    )
    assert result.columns == Counter(name for _, _, columns in wanted for name in columns)
