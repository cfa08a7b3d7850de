"""Small contracts and tables for tests."""

import datetime
import json
import re
import textwrap
from decimal import Decimal

import yaml
from chispa import assert_basic_rows_equality
from hypothesis import HealthCheck, Phase, settings

from lakelogic_spark import load_contract
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.types import parse_type


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def write_jsonl(path, rows):
    return write(path, "".join(json.dumps(row) + "\n" for row in rows))


def contract_from(folder, definition, name="orders"):
    """Load YAML text, or a dict, as the contract `<name>.yaml`."""
    text = definition if isinstance(definition, str) else yaml.safe_dump(definition, sort_keys=False)
    return load_contract(write(folder / f"{name}.yaml", text))


def frame(spark, schema, rows):
    """Rows from literals, which unlike createDataFrame needs no Python worker."""
    columns = parse_type(f"struct<{schema}>").children

    def value(item, kind):
        if isinstance(item, list):
            return f"CAST(array({', '.join(value(x, kind.children[0][1]) for x in item)}) AS {kind.sql})"
        if isinstance(item, dict):
            pairs = ", ".join(f"{literal(key)}, {literal(x)}" for key, x in item.items())
            return f"CAST({'map' if kind.kind == 'map' else 'named_struct'}({pairs}) AS {kind.sql})"
        plain = str(item) if isinstance(item, datetime.date | Decimal) else item
        return f"CAST({literal(plain)} AS {kind.sql})"

    listed = [
        f"({', '.join(value(x, kind) for x, (_, kind) in zip(row, columns, strict=True))})"
        for row in rows or [[None] * len(columns)]
    ]
    names = ", ".join(identifier(name) for name, _ in columns)
    return spark.sql(f"SELECT * FROM VALUES {', '.join(listed)} AS t({names}) WHERE {literal(bool(rows))}")


def assert_rows(actual, schema, rows):
    """`actual` has exactly these columns, types and rows, in any order."""
    expected = frame(actual.sparkSession, schema, rows)
    assert actual.schema.simpleString() == expected.schema.simpleString()
    # Sorted here rather than by Spark, which would cost two more jobs per comparison.
    assert_basic_rows_equality(sorted(actual.collect(), key=repr), sorted(expected.collect(), key=repr))


def delta(spark, path):
    return spark.read.format("delta").load(str(path))


def values(df, *columns):
    """The rows as sorted tuples; lists become tuples too."""
    picked = df.select(*map(identifier, columns)) if columns else df
    return sorted(
        (tuple(tuple(x) if isinstance(x, list) else x for x in row) for row in picked.collect()), key=repr
    )


def failures(bad, *columns):
    """Each quarantined row's values in `columns`, then the names of the rules it failed."""
    return [(*row[:-1], *row[-1]) for row in values(bad, *columns, "_lakelogic_failed_rules")]


def ledger(report):
    rows = report.to_dict()["rows"]
    assert rows["read"] - rows["removed"] + rows["added"] == rows["quarantined"] + rows["accepted"]
    return tuple(rows[name] for name in ("read", "removed", "added", "quarantined", "accepted"))


def blocks(page):
    """The fenced examples of a Markdown file, as (language, text)."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def few_examples(count):
    """Hypothesis settings for a test whose every example runs Spark jobs, which makes shrinking too slow."""
    return settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
