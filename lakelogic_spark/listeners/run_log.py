"""Write a finished job to its run log, if it has one."""

from lakelogic_spark.delta.run_log import last_run_failed, log_of_stops, record_run
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import Event, Finished
from lakelogic_spark.errors import Breach, SpecError
from lakelogic_spark.spark.errors import wrap_spark_errors


def write_run_log(event: Event) -> None:
    """A dry run changes no table, and neither does a mistake in the contract."""
    if not isinstance(event, Finished) or isinstance(event.error, SpecError):
        return
    job, log = event.job, event.job.run_log
    if job.report.dry_run:
        return
    is_stopped = isinstance(event.error, Breach)
    if not log and (is_stopped or job.facts.ends_a_stop):
        log = log_of_stops(job.report.target["location"])
    if log:
        with wrap_spark_errors(f"write the run log {log}"):
            table = Table.at(job.spark, log)
            if job.run_log or is_stopped or last_run_failed(table, job.batch_id.name):
                record_run(table, job.batch_id, job.report.to_dict())
