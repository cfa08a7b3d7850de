"""A source, a target and a listener plug in by one line of registration each."""

import pytest

from lakelogic_spark import DataError, RunError, SpecError, load_migration, run_contract, run_migration
from lakelogic_spark.engine.events import Committed, Evaluated, StageFinished, StageStarted
from lakelogic_spark.listeners import registry
from lakelogic_spark.sources.base import Batch, NothingNew, SpecSource
from lakelogic_spark.sources.registry import SOURCES
from lakelogic_spark.targets.base import Receipt, Target
from lakelogic_spark.targets.registry import TARGETS
from lakelogic_spark.workflows.replay.workflow import replay_contract
from tests.helpers import contract_from, delta, failures, ledger, values, write

pytestmark = pytest.mark.usefixtures("interpreted")

NOT_TWO = "quality: {row_rules: [{name: not_two, sql: id != 2}]}\n"


class Counting(SpecSource):
    """`count://N` is the numbers below N."""

    has_increments = True

    def read(self, start=0):
        end = int(self.name.removeprefix("count://"))
        return Batch(self.spark.range(start, end, 1, 1), True, "count", position={"next": end})

    def select(self, contract, cursor):
        start = cursor.position["next"] if cursor.position else 0
        batch = self.read(start)
        return batch if batch.position["next"] > start else NothingNew()


@pytest.fixture
def events(monkeypatch):
    """The events of every job, with the toy source registered."""
    heard = []
    monkeypatch.setitem(SOURCES, "count", Counting)
    registry.LISTENERS.append(heard.append)
    yield heard
    registry.LISTENERS.remove(heard.append)


def story(events):
    """Take the events that were heard, as names, without the stages."""
    names = [type(event).__name__ for event in events if not isinstance(event, StageStarted | StageFinished)]
    events.clear()
    return names


def test_a_toy_source_gets_increments_and_a_toy_listener_hears_them(spark, tmp_path, events):
    contract = contract_from(tmp_path, NOT_TWO + "source: {load_mode: incremental}")

    def run(end):
        return run_contract(contract, spark, source=f"count://{end}", target=tmp_path / "t")

    assert ledger(run(3)) == (3, 0, 0, 1, 2)
    assert [event.results.rows.quarantined for event in events if isinstance(event, Evaluated)] == [1]
    assert story(events) == ["Started", "Evaluated", "Committed", "Finished"]
    assert ledger(run(5)) == (2, 0, 0, 0, 2)
    assert [event.version for event in events if isinstance(event, Committed)] == [1]
    events.clear()
    assert run(5).source["nothing_new"] and story(events) == ["Started", "Finished"]
    assert values(delta(spark, tmp_path / "t")) == [(0,), (1,), (3,), (4,)]
    assert failures(delta(spark, tmp_path / "t_quarantine"), "id") == [("2", "not_two")]

    replay_contract(contract_from(tmp_path, {}), spark, target=tmp_path / "t")
    assert story(events) == ["Started", "Evaluated", "Committed", "Finished"]


def test_a_migration_has_the_same_sources_events_and_run_ids(spark, tmp_path, events):
    migration = load_migration(write(tmp_path / "m.yaml", "sources: [{name: s, path: 'count://3'}]"))
    assert run_migration(migration, spark, target=tmp_path / "t").validation.target_rows == 3
    assert story(events) == ["Started", "Evaluated", "Committed", "Finished"]
    with pytest.raises(SpecError, match="the run id is empty"):
        run_migration(migration, spark, target=tmp_path / "t", mode="append", run_id="")


def test_a_toy_target_gets_only_batches_that_pass_the_gates(spark, tmp_path, events, monkeypatch):
    received = []

    class Collecting(Target):
        def commit(self, write):
            received.append((values(write.rows), write.mark.rows.accepted))
            return Receipt()

    monkeypatch.setitem(TARGETS, "json", lambda *arguments: Collecting())
    contract = contract_from(
        tmp_path, NOT_TWO + "materialization: {format: json}\nquarantine: {max_ratio: 0.3}"
    )
    with pytest.raises(DataError, match="above quarantine.max_ratio") as caught:
        run_contract(contract, spark, source="count://3", target=tmp_path / "t")
    assert events[-1].error is caught.value and story(events) == ["Started", "Evaluated", "Finished"]
    run_contract(contract, spark, source="count://4", target=tmp_path / "t")
    assert received == [([(0,), (1,), (3,)], 3)]


def test_any_exception_reaches_the_report_and_the_run_log(spark, tmp_path, events):
    contract = contract_from(tmp_path, f"metadata: {{run_log_table: '{tmp_path}/log'}}")
    with pytest.raises(RunError, match="ValueError") as caught:
        run_contract(contract, spark, source="count://many", target=tmp_path / "t", run_id="a")
    assert isinstance(caught.value.__cause__, ValueError) and caught.value.report.status == "failed"
    assert values(delta(spark, tmp_path / "log"), "run_id", "status") == [("a", "failed")]


def test_a_listener_that_raises_only_adds_a_warning(spark, tmp_path, events):
    def broken(event):
        raise OSError("the receiver is down")

    registry.LISTENERS.insert(0, broken)
    try:
        report = run_contract(contract_from(tmp_path, {}), spark, source="count://1", target=tmp_path / "t")
    finally:
        registry.LISTENERS.remove(broken)
    assert report.status == "succeeded" and "the receiver is down" in report.warnings[0]
    assert story(events) == ["Started", "Evaluated", "Committed", "Finished"]
