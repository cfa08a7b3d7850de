"""Load, validate or sync every chosen table of a database, side by side and at one snapshot."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lakelogic_spark.databases.catalog import CatalogTable
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.databases.jdbc import Database, Server, Servers
from lakelogic_spark.databases.ranges import wanted_ranges
from lakelogic_spark.engine.events import Job, stage
from lakelogic_spark.engine.lifecycle import lifecycle
from lakelogic_spark.engine.scheduler import run_side_by_side
from lakelogic_spark.errors import LakelogicError, SpecError, warning
from lakelogic_spark.reports.database import DatabaseReport, TableReport
from lakelogic_spark.reports.evidence import ONE_MOMENT, ONE_SNAPSHOT, UNPROVEN
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.sources.database import DatabaseSource
from lakelogic_spark.spark.background import THREADS, background
from lakelogic_spark.spec.migration import Migration, TableChoice
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.workflows.migrate.discovery import ChosenTable, Places, choose, named_schemas, place
from lakelogic_spark.workflows.migrate.evidence import server_facts
from lakelogic_spark.workflows.migrate.preparation import Overrides
from lakelogic_spark.workflows.migrate.progress import Progress
from lakelogic_spark.workflows.migrate.table import TableRun
from lakelogic_spark.workflows.migrate.usage import with_key

Work = Callable[[TableRun, Overrides], None]


@dataclass(frozen=True)
class _Planned:
    """`described` is None where the dialect is not exact, or the table has just been dropped."""

    table: ChosenTable
    described: CatalogTable | None
    connections: int

    @property
    def name(self) -> str:
        return str(self.table.entry)

    @property
    def size(self) -> tuple[int, int]:
        return (self.described.rows, self.described.size) if self.described else (0, 0)


@dataclass
class DatabaseRun:
    job: Job
    report: DatabaseReport
    migration: Migration
    choice: TableChoice
    servers: Servers

    def perform(self, places: Places, work: Work) -> None:
        """One failure does not stop the rest. At the end, an error of the first one's kind names them all."""
        report, home = self.report, places.target or self.choice.target_schema
        report.target["location"] = str(home.resolved()) if home else None
        with stage("reading the catalog"):
            spec = SourceSpec(connection=self.choice.connection)
            server = self.servers.open(spec, needs_snapshot=True)
            self._note(server)
            # The connection that holds the snapshot counts too.
            capacity = max(1, self.choice.connections - bool(server.snapshot))
            plans = self._plan(Database(self.job.spark, spec, server), places, capacity)
        progress = Progress({plan.name: plan.size for plan in plans})
        largest_first = sorted(range(len(plans)), key=lambda n: -plans[n].size[1])
        with progress.beating(), background(self.job.spark) as pool:
            ended = run_side_by_side(
                {n: plans[n].connections for n in largest_first},
                capacity,
                lambda n: pool.start(partial(self._run, plans[n], work, progress)),
                THREADS,
            )
        failures = []
        for table, error in (ended[n].result() for n in range(len(plans))):
            report.add(table)
            failures += [(table.source, error)] if error else []
        if failures:
            named = (
                replace(p, message=f"{name}: {p.message}") for name, error in failures for p in error.problems
            )
            raise type(failures[0][1])(named) from failures[0][1]

    def _note(self, server: Server) -> None:
        moment = server.snapshot
        self.report.database = server_facts(server, self.choice.connection)
        self.report.snapshot = {
            "id": moment.id if moment else None,
            "taken_at": moment.taken_at if moment else None,
            "guarantee": ONE_SNAPSHOT if moment else ONE_MOMENT if server.facts else UNPROVEN,
        }

    def _plan(self, database: Database, places: Places, capacity: int) -> list[_Planned]:
        dialect = database.dialect
        entries, self.report.left_out = choose(
            self.choice, dialect.entries(database.ask, named_schemas(self.choice))
        )
        if dialect.may_hide_tables(database.ask):
            message = "the user has rights on single tables, and any others are neither seen nor listed"
            hint = "To be sure of every table, grant SELECT on the whole database."
            self.report.warn([warning(message, self.choice.connection.where, hint)])
        described = database.describe(entries)
        empty = [entry for entry, table in described.items() if table and not table.columns]
        self.report.left_out |= {str(entry): "a table with no columns" for entry in empty}
        if len(empty) == len(entries):
            raise SpecError("none of the chosen tables has a column", self.choice.connection.where)
        keys = {} if isinstance(dialect, ExactDialect) else dialect.primary_keys(database.ask)
        plans = []
        for table in place(self.migration, [entry for entry in entries if entry not in empty], places):
            found, connection = described[table.entry], table.migration.sources[0].spec.connection
            key = found.key if found else keys.get((table.entry.schema, table.entry.name), ())
            wanted = wanted_ranges(found, capacity) if found else 1
            wanted = connection.partitions if connection and connection.partition_column else wanted
            plans.append(
                _Planned(
                    replace(table, migration=with_key(table.migration, key)), found, min(wanted, capacity)
                )
            )
        return plans

    def _run(
        self, plan: _Planned, work: Work, progress: Progress
    ) -> tuple[TableReport, LakelogicError | None]:
        migration, spark, failure = plan.table.migration, self.job.spark, None
        report = MigrationReport(
            migration.name, migration.version, run_id=self.report.run_id, dry_run=self.report.dry_run
        )
        report.target["location"] = str(plan.table.target.resolved())
        job = Job(spark, replace(self.job.batch_id, name=migration.name), report)
        source = DatabaseSource(spark, migration.sources[0].spec)
        source.connections = plan.connections
        if plan.described:
            source.table = plan.described
        progress.started(plan.name)
        try:
            with lifecycle(job, "migrate the table", [partial(progress.follow, plan.name)]):
                run = TableRun(job, report, migration, {migration.first: source}, self.servers)
                run.is_part, run.on_progress = True, partial(progress.read, plan.name)
                places = (plan.table.target, plan.table.quarantine, plan.table.differences)
                work(run, Overrides(*(place.text if place else None for place in places)))
        except LakelogicError as error:
            failure = error
        table = TableReport(plan.name, report)
        progress.finished(plan.name, table.outcome, table.count)
        return table, failure
