"""Small pipelines, and what time does to their tables."""

import json
import os
import time

from lakelogic_spark import run_contract
from tests.helpers import contract_from, delta, values

MODEL = "model: {fields: [{name: id, type: int}]}\n"
MERGE = "primary_key: id\nmaterialization: {strategy: merge}\n"


def pipeline(spark, folder, source="", more="", name="orders", target="t", path="in"):
    """A function that runs an incremental contract from `folder/in` to `folder/t`."""
    text = f"{'' if 'model:' in more else MODEL}source: {{path: '{path}', load_mode: incremental{source}}}\n{more}"
    contract = contract_from(folder, text, name)
    return lambda **options: run_contract(contract, spark, target=folder / target, **options)


def ids(spark, path):
    return sorted(n for (n,) in values(delta(spark, path), "id"))


def active(spark, path, *columns):
    rows = delta(spark, f"{path}_quarantine").where("quarantine_state = 'active'")
    return [row if columns else row[0] for row in values(rows, *columns or ["id"])]


def age(table, days):
    for file in (table / "_delta_log").glob("*.json"):
        then = min(file.stat().st_mtime, time.time()) - days * 24 * 3600
        os.utime(file, (then, then))


def vacuum(spark, table):
    """Remove the data files that the newest version does not need."""
    needed = {os.path.basename(path) for path in delta(spark, table).inputFiles()}
    for file in table.glob("*.parquet"):
        if file.name not in needed:
            file.unlink()


def transaction_ids(table):
    actions = (json.loads(line) for file in (table / "_delta_log").glob("*.json") for line in file.open())
    return {action["txn"]["appId"] for action in actions if "txn" in action}
