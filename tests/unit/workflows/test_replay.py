"""Which rows may be replayed, as far as that is decided without Spark."""

import datetime
import json

import pytest

from lakelogic_spark.compiler.effects import fingerprint
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.compiler.relation import OfflineCatalog, Relation
from lakelogic_spark.delta.marks import BatchId, Commit, Mark
from lakelogic_spark.sql.types import STRING
from lakelogic_spark.workflows.replay.plan import NotReplayable, ReplayRecord, needs_batch, resume
from lakelogic_spark.workflows.replay.runs import Runs
from tests.helpers import contract_from


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"sql": "SELECT *, a * 2 AS b FROM source WHERE a IS DISTINCT FROM 1"}, False),
        ({"sql": "SELECT * EXCEPT (a), right(b, 2) AS c FROM source"}, False),
        ({"sql": "SELECT source.*, l.name FROM source LEFT JOIN lookup l ON source.k = l.k"}, False),
        ({"sql": "SELECT DISTINCT a FROM source"}, True),
        ({"sql": "SELECT a FROM source GROUP BY ALL"}, True),
        ({"sql": "SELECT rank() OVER (ORDER BY a) AS r FROM source"}, True),
        ({"sql": "SELECT * FROM source LIMIT 5"}, True),
        ({"sql": "SELECT * FROM source EXCEPT (SELECT * FROM other)"}, True),
        ({"sql": "SELECT a.* FROM source a, source b"}, True),
        ({"sql": "SELECT * FROM other LEFT JOIN source USING (k)"}, True),
        ({"sql": "SELECT * FROM source FULL OUTER JOIN other USING (k)"}, True),
        ({"sql": "SELECT (SELECT max(a) FROM source) AS a FROM other"}, True),
        ({"sql": "SELECT hash(*) AS h FROM source"}, True),
        ({"sql": "WITH t AS (SELECT * FROM source) SELECT * FROM t"}, True),
        ({"filter": "a > (SELECT avg(a) FROM source)"}, True),
        ({"filter": "source.a IN (SELECT a FROM other)"}, False),
        ({"derive": {"field": "r", "sql": "lag(a) OVER (ORDER BY a)"}}, True),
        ({"deduplicate": {"on": ["a"], "sort_by": ["b"]}}, True),
        ({"rollup": {"group_by": ["a"]}}, True),
        ({"explode": {"field": "a"}}, False),
    ],
    ids=str,
)
def test_steps_that_need_the_batch(tmp_path, step, expected):
    assert needs_batch(contract_from(tmp_path, {"transformations": [step]}).steps[0], ["source"]) is expected


def test_only_the_steps_ahead_of_a_row_may_change(tmp_path):
    trim, lower, upper = ({kind: {"fields": ["a"]}} for kind in ("trim", "lower", "upper"))
    applied = (fingerprint(contract_from(tmp_path, {"transformations": [trim]}).steps[0]),)

    def steps_run(*steps):
        entry = ReplayRecord(False, {"a": STRING}, {}, applied, frozenset())
        contract = contract_from(tmp_path, {"transformations": list(steps)})
        views = resume(
            contract, OfflineCatalog(), Relation("rows", entry.types), entry, {}, RunConstants()
        ).plan.views
        return [view.label for view in views if view.label.startswith("step")]

    assert steps_run(trim, lower) == ["step 2 (lower)"]
    for changed in ([], [upper], [lower, trim]):
        with pytest.raises(NotReplayable, match="was changed, moved or removed"):
            steps_run(*changed)


def test_masked_values_missing_columns_and_a_damaged_record_hold_rows():
    record = {"types": {"a": "string", "b": "int"}, "masked": {"a": "hash"}, "applied": [], "created": []}
    assert list(ReplayRecord.parse(json.dumps(record), unparsed=False).holds(["a", "b"])) == [
        "`a` IS NOT NULL"
    ]
    assert (
        "lacks the columns b" in ReplayRecord.parse(json.dumps(record), unparsed=False).holds(["a"])["TRUE"]
    )
    erased = ReplayRecord.parse(json.dumps(record | {"masked": {"a": "nullify"}}), unparsed=False)
    assert "was masked" in erased.holds(["a", "b"])["TRUE"]
    for damaged in (None, "{}", "[1]"):
        with pytest.raises(NotReplayable, match="was changed"):
            ReplayRecord.parse(damaged, unparsed=False)


def commit(version, run_id=None, operation="WRITE", parameters=None, **note):
    mark = Mark("orders", run_id, "attempt", **note) if run_id else None
    return Commit(version, operation, parameters or {}, {}, mark, "2024-03-10 00:00:00.000")


@pytest.mark.parametrize(
    ("history", "options", "expected"),
    [
        pytest.param([commit(1, "b"), commit(0, "a")], {}, None, id="appended after"),
        pytest.param([commit(0, "b")], {}, "never published", id="failed"),
        pytest.param([], {}, "never published", id="no target"),
        pytest.param([commit(1, "b"), commit(0, "a")], {"overwrites": True}, "overwritten", id="overwritten"),
        pytest.param([commit(1, "b", afresh=True), commit(0, "a")], {}, "overwritten", id="full refresh"),
        pytest.param(
            [commit(1, "r", replay=True), commit(0, "a")], {"overwrites": True}, None, id="replayed"
        ),
        pytest.param(
            [commit(2, None, "RESTORE", {"version": "0"}), commit(1, "a"), commit(0, "b")],
            {},
            "never published",
            id="restored",
        ),
        pytest.param([commit(9, "b")], {}, "pass --run-id", id="history expired"),
        pytest.param([commit(9, "b")], {"is_named": True}, None, id="history expired, run named"),
        pytest.param([commit(9, "b")], {"is_named": True, "day": 11}, "never", id="history covers the run"),
        pytest.param(
            [commit(9, "b")], {"is_named": True, "overwrites": True}, "overwritten", id="named too late"
        ),
    ],
)
def test_runs_whose_rows_stay(history, options, expected):
    runs = Runs(history, overwrites=options.get("overwrites", False))
    started = datetime.datetime(2024, 3, options.get("day", 1))
    reason = runs.reason_to_hold(BatchId("orders", "a"), started, is_named=options.get("is_named", False))
    assert reason is None if expected is None else expected in reason
