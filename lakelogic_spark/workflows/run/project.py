"""Run a folder of contracts from Python."""

import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from pyspark.sql import SparkSession

from lakelogic_spark.delta.marks import BatchId, NewRunId
from lakelogic_spark.engine.connectors import connectors_for
from lakelogic_spark.engine.inputs import own_links
from lakelogic_spark.engine.project import PARALLEL, Project
from lakelogic_spark.errors import SpecError
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.registry import Data
from lakelogic_spark.spark.session import spark_session
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.workflows.run.contract import run_contract
from lakelogic_spark.workflows.run.days import Day, day_range, in_project
from lakelogic_spark.workflows.run.side_by_side import run_contracts


def run_project(
    folder: str | os.PathLike[str],
    spark: SparkSession | None = None,
    *,
    variables: Mapping[str, object] | None = None,
    env: str | None = None,
    links: Mapping[str, Data] | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
    full_refresh: bool = False,
    select: str | Sequence[str] | None = None,
    reprocess_from: Day = None,
    reprocess_to: Day = None,
    accept_volume: bool = False,
    parallel: int = PARALLEL,
) -> ProjectReport:
    """Check every contract in a folder, then run them in dependency order, under one run id.

    A failure holds back only the contracts that wait for it. When the others have run, an error of the
    first failure's kind is raised, with the problems of all and the whole report as `.report`.

    `select` runs only the contracts with these names or in these subfolders; `+NAME` adds what it waits for.
    Up to `parallel` contracts that share no table run at once.
    """
    if parallel < 1:
        raise SpecError(f"parallel is {parallel}", hint="Give 1 or more.")
    day_range(reprocess_from, reprocess_to, full_refresh=full_refresh)
    names = [select] if isinstance(select, str) else select
    project = Project.load(os.fspath(folder), variables, env, links or {}, names)
    run_id = NewRunId(uuid.uuid4()) if run_id is None else BatchId.of("", run_id).run_id
    packages = [] if spark else connectors_for(project.contracts, {"link": links})
    with nullcontext(spark) if spark else spark_session(packages=packages) as session:
        common = partial(
            run_contract, spark=session, run_id=run_id, dry_run=dry_run, full_refresh=full_refresh
        )

        def run(contract: Contract) -> RunReport:
            contract, first, last = in_project(contract, reprocess_from, reprocess_to)
            own = own_links(contract, links or {})
            return common(
                contract, links=own, reprocess_from=first, reprocess_to=last, accept_volume=accept_volume
            )

        report, errors = run_contracts(session, project, str(run_id), run, links or {}, parallel)
    if errors:
        failure = type(errors[0])(problem for error in errors for problem in error.problems)
        failure.report = report
        raise failure from errors[0]
    return report
