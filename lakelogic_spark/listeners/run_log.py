"""Write a finished job to its run log, if it has one."""

from lakelogic_spark.delta.run_log import log_of_stops, record_run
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
    if not log and isinstance(event.error, Breach):
        log = log_of_stops(job.report.target["location"])
    if log:
        with wrap_spark_errors(f"write the run log {log}"):
            record_run(Table.at(job.spark, log), job.batch_id, job.report.to_dict())
