"""Pages made from reports."""

from html.parser import HTMLParser

import pytest

from lakelogic_spark import errors
from lakelogic_spark.reports.diff import Change, DiffReport
from lakelogic_spark.reports.html.pages import render
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import (
    DatasetRuleResult,
    Details,
    Ledger,
    RowRuleResult,
    Statement,
    StepCount,
)
from lakelogic_spark.reports.project import ProjectReport
from lakelogic_spark.reports.replay import Held, ReplayReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.validation import Bucket, Example, Sample, SchemaCheck, ValidationResult

TEXT = '"><img src=x onerror=alert(1)>'


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(render(report))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def after(self, text, count):
        start = self.texts.index(text) + 1
        return self.texts[start : start + count]


def run_report(kind=RunReport, **more):
    evidence = Details([Statement(*[TEXT] * 4)], {TEXT: TEXT}, [TEXT], {TEXT: [[TEXT]]})
    places = {name: {"location": TEXT} for name in ("source", "target", "quarantine")}
    return kind(
        TEXT, run_id=TEXT, **places, rows=Ledger(1000, 90, 0, 30, 880), steps=[StepCount(TEXT, "pre", 990, 900)],
        row_rules=[RowRuleResult(TEXT, "pre", "error", 30)], warnings=[TEXT], error=TEXT,
        dataset_rules=[DatasetRuleResult(TEXT, TEXT, False, TEXT)], _details=evidence, **more,
    )  # fmt: skip


def migration_report():
    examples = (
        Example("changed", {TEXT: 7}, {TEXT: ("1.98", None)}),
        Example("missing", {TEXT: TEXT}, row={TEXT: TEXT}, reason=TEXT),
    )
    buckets = (Bucket(2, 1, True), Bucket(1, 1, False))
    result = ValidationResult(
        3,
        2,
        1,
        0,
        1,
        0,
        0,
        0,
        (TEXT,),
        {TEXT: 1},
        SchemaCheck((TEXT,)),
        buckets,
        Sample(1, 3, 2),
        examples,
        (),
    )
    return MigrationReport(TEXT, TEXT, run_id=TEXT, validation=result)


@pytest.mark.parametrize(
    "report",
    [
        run_report(),
        run_report(ReplayReport, held=[Held(TEXT, 1)]),
        RunReport(TEXT, run_id=TEXT, error=TEXT),
        ProjectReport([run_report()], run_id=TEXT),
        migration_report(),
        DiffReport(TEXT, TEXT, [Change("rule", TEXT, "added", TEXT, True)]),
    ],
    ids=lambda report: type(report).__name__,
)
def test_users_text_stays_text_and_nothing_is_loaded(report):
    page = Page(report)
    assert TEXT in page.texts
    assert not {name for name, _ in page.tags} & {"img", "script", "link", "iframe"}
    assert all("src" not in found and found.get("href", "#")[0] == "#" for _, found in page.tags)


def test_the_flow_places_rejected_rows_between_the_steps():
    assert Page(run_report()).after("From read to accepted", 13) == [
        *("read", "1,000", "quarantined", "-10", "990", TEXT, "-90", "900"),
        *("quarantined", "-20", "880", "accepted", "880"),
    ]


def test_a_validation_maps_its_buckets_and_sets_values_side_by_side():
    page = Page(migration_report())
    cells = [found["class"] for _, found in page.tags if found.get("title", "").startswith("bucket")]
    assert cells == ["bad", "good"]
    assert page.after("Changed rows", 8) == [TEXT, "column", "source", "target", "7", TEXT, "1.98", "NULL"]


def test_secrets_and_samples_stay_out(monkeypatch):
    monkeypatch.setattr(errors, "_secrets", {"p<ss"})
    assert "password=***" in Page(RunReport("orders", run_id="1", error="password=p<ss")).texts
    assert "_details" not in run_report().to_dict() | migration_report().to_dict()
