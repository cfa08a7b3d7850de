"""Write a finished job to its run log, if it has one."""

from lakelogic_spark.delta.run_log import record_run
from lakelogic_spark.delta.table import Table
from lakelogic_spark.engine.events import Event, Finished
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spark.errors import wrap_spark_errors


def write_run_log(event: Event) -> None:
    """A dry run changes no table, and neither does a mistake in the contract."""
    if not isinstance(event, Finished) or isinstance(event.error, SpecError):
        return
    job = event.job
    if job.run_log and not job.report.dry_run:
        with wrap_spark_errors(f"write the run log {job.run_log}"):
            record_run(Table.at(job.spark, job.run_log), job.batch_id, job.report.to_dict())
