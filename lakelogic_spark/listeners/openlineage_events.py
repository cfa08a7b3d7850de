"""A job as an OpenLineage event. It holds names and counts, and no value from the data."""

import os
import re
import uuid
from collections.abc import Iterator
from typing import Any

from openlineage.client import event_v2 as model
from openlineage.client import facet_v2 as facets

from lakelogic_spark.engine.events import Finished, Job, Started
from lakelogic_spark.errors import scrub
from lakelogic_spark.reports.alert import shareable_error
from lakelogic_spark.reports.database import DatabaseReport
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import Report, now
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.spec.location import Location
from lakelogic_spark.sql.types import Columns
from lakelogic_spark.version import VERSION

PRODUCER = f"pkg:pypi/lakelogic-spark@{VERSION}"
_SCHEMES = {"s3a": "s3", "s3n": "s3", "postgresql": "postgres", "mariadb": "mysql"}


def run_event(event: Started | Finished) -> model.RunEvent:
    job, report = event.job, event.job.report
    tags = [facets.tags_run.TagsRunFacetFields("run_id", scrub(report.run_id), "LAKELOGIC")]
    of_run: dict[str, Any] = {"tags": facets.tags_run.TagsRunFacet(tags=tags, producer=PRODUCER)}
    kind = "STREAMING" if job.stream else "BATCH"
    job_type = facets.job_type_job.JobTypeJobFacet(kind, "LAKELOGIC", "JOB", producer=PRODUCER)
    state, time, inputs, outputs = model.RunState.START, report.started_at, [], []
    if isinstance(event, Finished):
        state = model.RunState.FAIL if report.status == "failed" else model.RunState.COMPLETE
        time, inputs = report.finished_at or now(), list(_inputs(job))
        parts = [table.report for table in report.tables] if isinstance(report, DatabaseReport) else [report]
        outputs = [output for part in parts for output in _outputs(job, part)]
        if report.status == "failed":
            said = "\n".join(shareable_error(event.error)) if event.error else "source and target differ"
            of_run["errorMessage"] = facets.error_message_run.ErrorMessageRunFacet(
                said, "PYTHON", producer=PRODUCER
            )
    return model.RunEvent(
        eventTime=time.isoformat(),
        producer=PRODUCER,
        eventType=state,
        run=model.Run(str(uuid.UUID(job.batch_id.attempt)), of_run),
        job=model.Job(
            os.environ.get("OPENLINEAGE_NAMESPACE") or "default", job.batch_id.name, {"jobType": job_type}
        ),
        inputs=inputs,
        outputs=outputs,
    )


def dataset_name(location: str) -> tuple[str, str]:
    """The namespace and the name that OpenLineage's conventions give a location.

    >>> dataset_name("s3a://lake/silver/orders/"), dataset_name("table:silver.orders")
    (('s3://lake', 'silver/orders'), ('spark_catalog', 'silver.orders'))
    """
    place = Location(scrub(location))
    if place.is_table:
        return "spark_catalog", place.name
    if uri := re.fullmatch(r"(?:jdbc:)?([a-z][\w+.-]+)://([^/?;]*)/?([^?;]*).*", place.text):
        scheme, host = (
            _SCHEMES.get(uri[1], uri[1]),
            uri[2] if uri[1].startswith(("abfs", "wasb")) else uri[2].rpartition("@")[2],
        )
        if scheme != "file":
            return (f"{scheme}://{host}", uri[3].rstrip("/")) if uri[3] else (scheme, host)
    return ("file", place.path) if place.text.startswith(("/", "file:")) else ("default", place.text)


def _inputs(job: Job) -> Iterator[model.InputDataset]:
    """The rules are asserted of the first input, as that is what they judge."""
    report, known = job.report, dict(job.facts.inputs)
    if isinstance(report, DatabaseReport):
        known = {table.source: {} for table in report.tables}
    elif isinstance(report, MigrationReport) and not known:
        known = {str(facts.get("location", name)): {} for name, facts in report.sources.items()}
    elif isinstance(report, RunReport) and not known and report.source.get("location"):
        known = {report.source["location"]: {}}
    for position, (location, columns) in enumerate(known.items()):
        asserted: dict[str, Any] = {}
        if not position and (assertions := list(_assertions(report))):
            facet = facets.data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet
            asserted["dataQualityAssertions"] = facet(assertions, producer=PRODUCER)
        yield model.InputDataset(*dataset_name(location), facets=_schema(columns), inputFacets=asserted)


def _assertions(report: Report) -> Iterator[Any]:
    found = [(rule.name, not rule.failed) for rule in report.row_rules]
    if isinstance(report, RunReport):
        found += [(rule.name, rule.passed) for rule in report.dataset_rules]
        found += [(level.name, level.passed) for level in report.service_levels if level.passed is not None]
    elif isinstance(report, MigrationReport) and report.validation is not None:
        found.append(("source_equals_target", report.validation.passed))
    return (facets.data_quality_assertions_dataset.Assertion(scrub(name), passed) for name, passed in found)


def _outputs(job: Job, report: Report) -> Iterator[model.OutputDataset]:
    """Only this attempt's writes are counted, so a skipped retry adds no rows."""
    rows = None if report.status == "skipped" else getattr(report, "rows", None)
    is_published = "version" in report.target or report.status == "succeeded"
    if location := report.target.get("location"):
        own = _schema(job.facts.output) | _column_lineage(job)
        if "version" in report.target:
            version = str(report.target["version"])
            own["version"] = facets.dataset_version_dataset.DatasetVersionDatasetFacet(
                version, producer=PRODUCER
            )
        written = _count(rows.accepted) if rows and is_published else {}
        yield model.OutputDataset(*dataset_name(location), facets=own, outputFacets=written)
    if rows and (location := report.quarantine.get("location")):
        yield model.OutputDataset(*dataset_name(location), outputFacets=_count(rows.quarantined))


def _count(rows: int) -> dict[str, Any]:
    facet = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet
    return {"outputStatistics": facet(rowCount=rows, producer=PRODUCER)}


def _schema(columns: Columns) -> dict[str, Any]:
    fields = [
        facets.schema_dataset.SchemaDatasetFacetFields(name, str(kind)) for name, kind in columns.items()
    ]
    return {"schema": facets.schema_dataset.SchemaDatasetFacet(fields, producer=PRODUCER)} if fields else {}


def _column_lineage(job: Job) -> dict[str, Any]:
    lineage, fields = facets.column_lineage_dataset, {}
    for column in job.facts.output:
        if origins := job.facts.origins(column):
            fields[column] = lineage.Fields(
                [lineage.InputField(*dataset_name(at), name) for at, name in origins]
            )
    return {"columnLineage": lineage.ColumnLineageDatasetFacet(fields, producer=PRODUCER)} if fields else {}
