"""A bronze and a silver table go through random events, and equal a plain model's after each.

Set LIFETIME_STEPS and LIFETIME_SEED for a long run.
"""

import datetime
import itertools
import os
from collections import Counter
from contextlib import nullcontext, suppress

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from lakelogic_spark import RunError, SpecError, load_contract, run_contract
from lakelogic_spark.spark.settings import old_versions_allowed
from tests.helpers import assert_rows, delta, write
from tests.spark.engine.test_load import Killed, stop_after
from tests.spark.lifetime.pipelines import active, age

MODEL = "model: {fields: [{name: id, type: int}, {name: n, type: int}, {name: day, type: date}]}\n"
BRONZE = """source: {path: in, load_mode: incremental, changed_files: replace}
materialization: {reprocess_date_column: day}
lineage: {enabled: true}
"""
SILVER = """source: {path: bronze, load_mode: incremental, deletes: apply}
primary_key: id
materialization: {strategy: merge, sequence_by: n}
"""
EVENTS = "new late moved touched corrected grown deleted killed renamed restored optimized aged backfilled"
KEYS = ["1", "2", "3", "4", "bad"]


class Pipeline(RuleBasedStateMachine):
    """A row is (id, n, day), where no two have one `n`. The model is `files`, `loaded` and `bronze`."""

    def __init__(self, spark, folder, seen):
        super().__init__()
        self.spark, self.folder, self.seen, self.numbers = spark, folder, seen, itertools.count(1)
        self.files, self.paths, self.loaded, self.bronze, self.past = {}, {}, {}, set(), []
        self.contracts = {
            name: write(folder / f"{name}_v1.yaml", MODEL + text)
            for name, text in (("bronze", BRONZE), ("silver", SILVER))
        }
        self.table, self.due = f"delta.`{folder / 'bronze'}`", []
        self.last_backfill, self.knows_quarantine = -1, True

    @initialize(random=st.randoms(use_true_random=True))
    def start(self, random):
        self.random = random
        self.new()
        self.settle()

    @rule()
    def happen(self):
        """Events are dealt like cards, so a short run meets every kind. Later, several can precede a run."""
        for _ in range(1 if len(self.seen) < len(EVENTS.split()) else self.random.randint(1, 3)):
            self.due = self.due or self.random.sample(EVENTS.split(), len(EVENTS.split()))
            self.seen.append(self.due.pop())
            getattr(self, self.seen[-1])()
        self.settle()

    def run(self, name, **options):
        contract = load_contract(self.contracts[name])
        return run_contract(contract, self.spark, target=self.folder / name, **options)

    def load_bronze(self):
        self.run("bronze")
        for file, rows in self.files.items():
            if self.loaded.get(file) != rows:
                self.bronze = {entry for entry in self.bronze if entry[0] != file}
                self.bronze |= {(file, row) for row in rows if row[0] != "bad"}
        self.loaded = dict(self.files)

    def settle(self):
        self.load_bronze()
        self.run("silver")
        rows = [(int(id), n, datetime.date(2024, 1, day)) for _, (id, n, day) in self.bronze]
        newest = {row[0]: row for row in sorted(rows)}
        for name, expected in (("bronze", rows), ("silver", list(newest.values()))):
            actual = delta(self.spark, self.folder / name).select("id", "n", "day")
            assert_rows(actual, "id int, n int, day date", expected)
        bad = sorted((str(n),) for rows in self.files.values() for id, n, _ in rows if id == "bad")
        if self.knows_quarantine:
            assert sorted(active(self.spark, self.folder / "bronze", "n")) == bad
        self.past.append((self.version(), dict(self.loaded), set(self.bronze)))

    def version(self):
        return self.spark.sql(f"DESCRIBE HISTORY {self.table} LIMIT 1").first().version

    def rows(self, days):
        return tuple((self.random.choice(KEYS), next(self.numbers), day) for day in days)

    def save(self, file, rows):
        self.files[file] = rows
        write(self.paths[file], "id,n,day\n" + "".join(f"{id},{n},2024-01-0{day}\n" for id, n, day in rows))

    def any_file(self):
        return self.random.choice(sorted(self.files))

    def new(self):
        file, day = next(self.numbers), self.random.randint(1, 3)
        self.paths[file] = self.folder / f"in/{file}.csv"
        first = (("1", next(self.numbers), day), ("bad", next(self.numbers), day)) if not self.files else ()
        self.save(file, first + self.rows([day, day, self.random.choice([day, 4])]))
        return file

    def late(self):
        os.utime(self.paths[self.new()], (1e9, 1e9))

    def moved(self):
        """A file that both moves and changes between two runs is a new one, so a run comes between."""
        file = self.any_file()
        if self.loaded.get(file, self.files[file]) != self.files[file]:
            self.load_bronze()
        archive = self.folder / f"in/archive{next(self.numbers)}"
        archive.mkdir()
        self.paths[file] = self.paths[file].rename(archive / f"{file}.csv")
        self.load_bronze()
        self.past.clear()

    def touched(self):
        os.utime(self.paths[self.any_file()], (1.5e9, 1.5e9 + next(self.numbers)))

    def corrected(self):
        file = self.any_file()
        self.save(file, self.rows(day for _, _, day in self.files[file]))

    def grown(self):
        file = self.any_file()
        self.save(file, self.files[file] + self.rows([self.files[file][0][2]]))

    def deleted(self):
        key = self.random.choice(KEYS[:-1])
        self.spark.sql(f"DELETE FROM {self.table} WHERE id = {key}")
        self.bronze = {entry for entry in self.bronze if entry[1][0] != key}

    def killed(self):
        """Both runs die after a random write. Their retries have the same run id, or none."""
        self.new()
        for name in ("bronze", "silver"):
            run_id = f"run {next(self.numbers)}"
            with pytest.MonkeyPatch.context() as patches, suppress(Killed):
                stop_after(patches, self.random.randint(1, 4))
                self.run(name, run_id=run_id)
            if self.random.random() < 0.5:
                self.run(name, run_id=run_id)
        self.load_bronze()

    def renamed(self):
        old = self.contracts["bronze"]
        self.contracts["bronze"] = new = old.rename(self.folder / f"bronze_v{next(self.numbers)}.yaml")
        if "identity" not in new.read_text():
            with (
                pytest.raises(SpecError, match="identity: bronze_v1")
                if self.is_any_as_loaded()
                else nullcontext()
            ):
                self.run("bronze", dry_run=True)
            new.write_text(new.read_text() + "identity: bronze_v1\n")

    def is_any_as_loaded(self):
        return any(self.loaded.get(file) == rows for file, rows in self.files.items())

    def restored(self):
        if self.past:
            version, loaded, bronze = self.random.choice(self.past)
            with old_versions_allowed(self.spark):
                self.spark.sql(f"RESTORE TABLE {self.table} TO VERSION AS OF {version}")
            self.loaded, self.bronze = dict(loaded), set(bronze)
            # RESTORE does not reach the quarantine, where an undone backfill has superseded rows.
            self.knows_quarantine &= version >= self.last_backfill
            self.past = [entry for entry in self.past if entry[0] <= version]

    def optimized(self):
        for name in ("bronze", "silver"):
            self.spark.sql(f"OPTIMIZE delta.`{self.folder / name}`")

    def aged(self):
        for log in self.folder.glob("*/_delta_log"):
            age(log.parent, 8 if not self.seen[:-1].count("aged") else 0.5)

    def backfilled(self):
        day = self.random.choice(self.files[self.any_file()])[2]
        days = dict.fromkeys(["reprocess_from", "reprocess_to"], datetime.date(2024, 1, day))
        fresh = {
            (f, row) for f, rows in self.files.items() for row in rows if row[2] == day and row[0] != "bad"
        }
        if not fresh:
            return
        try:
            self.run("bronze", **days)
        except RunError as error:
            assert "Run once without --reprocess-from" in str(error)
            self.seen.append("a backfill stopped")
            self.load_bronze()
            self.run("bronze", **days)
        self.bronze = {entry for entry in self.bronze if entry[1][2] != day} | fresh
        self.loaded |= {f: rows for f, rows in self.files.items() if {row[2] for row in rows} == {day}}
        self.last_backfill = self.version()


def test_the_tables_equal_the_model_after_every_event(spark, tmp_path, interpreted):
    steps, seen, folders = int(os.environ.get("LIFETIME_STEPS", 14)), [], itertools.count()

    @seed(int(os.environ.get("LIFETIME_SEED", 1)))
    class Seeded(Pipeline):
        def __init__(self):
            super().__init__(spark, tmp_path / str(next(folders)), seen)

    options = {"phases": [Phase.generate], "suppress_health_check": list(HealthCheck)}
    try:
        run_state_machine_as_test(
            Seeded, settings=settings(max_examples=1, stateful_step_count=steps, **options)
        )
    finally:
        print(seen, dict(Counter(seen)))
    assert set(seen) >= set(EVENTS.split())
