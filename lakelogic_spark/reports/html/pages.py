"""Any report as one self-contained page."""

from lakelogic_spark.reports.database import DatabaseReport
from lakelogic_spark.reports.diff import DiffReport
from lakelogic_spark.reports.erasure import AFTERWARDS, ErasureReport
from lakelogic_spark.reports.html import database as html_database
from lakelogic_spark.reports.html import parts
from lakelogic_spark.reports.html import run as html_run
from lakelogic_spark.reports.html import status as html_status
from lakelogic_spark.reports.html.parts import Html, badge, markup, section, table, tag
from lakelogic_spark.reports.html.validation import validation
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import Report
from lakelogic_spark.reports.project import ProjectReport, left_out_lines
from lakelogic_spark.reports.replay import ReplayReport
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.status import StatusReport

_TONES = {"succeeded": "good", "failed": "bad"}


def render(report: object) -> str:
    if isinstance(report, RunReport):
        return parts.page(f"{report.contract}: {report.status}", _run(report))
    if isinstance(report, DatabaseReport):
        status = _status(report.status, dry_run=report.dry_run)
        return parts.page(f"{report.name}: {report.status}", html_database.database(report, status))
    if isinstance(report, MigrationReport):
        return parts.page(f"{report.name}: {report.status}", _migration(report))
    if isinstance(report, ProjectReport):
        return parts.page(f"Run {report.run_id}", _folder(report))
    if isinstance(report, DiffReport):
        return parts.page(f"{report.new}: {report.headline}", _diff(report))
    if isinstance(report, ErasureReport):
        return parts.page(f"Erasure: {report.status}", _erasure(report))
    if isinstance(report, StatusReport):
        return parts.page(f"Status of {report.title}", html_status.status(report))
    raise TypeError(f"no page for {type(report).__name__}")


def _status(status: str, *, dry_run: bool = False) -> Html:
    own = badge(status, _TONES.get(status, "plain"))
    return markup(own, " ", badge("dry run: nothing was written", "warn") if dry_run else None)


def _top(title: str, report: Report, source: object) -> Html:
    facts = {
        "Source": source,
        "Target": report.target.get("location"),
        "Quarantine": report.quarantine.get("location"),
        "Started": report.started_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
        "Took": f"{report.timings['total']:.1f} s" if "total" in report.timings else None,
        "Run id": report.run_id,
        "SHA-256 of the migration file": report.migration_sha256
        if isinstance(report, MigrationReport)
        else None,
    }
    status = _status(report.status, dry_run=report.dry_run)
    return markup(parts.heading(title, status, facts), parts.notices(report.error, report.warnings))


def _run(report: RunReport) -> Html:
    rows, title, source = report.rows, report.contract, report.source.get("location")
    if isinstance(report, ReplayReport):
        title, source = f"Replay of {title}", None
        figures = [("selected", rows.read, ""), ("returned", report.returned, "good")]
        figures += [("removed", rows.removed, ""), ("failed again", report.failed, "bad")]
        figures += [("held", sum(item.rows for item in report.held), "warn")]
        held = table(("rows", "reason"), ((item.rows, item.reason) for item in report.held))
        counts = markup(parts.tiles(figures), section("Held, since replaying them would be unsound", held))
    elif report.source.get("nothing_new"):
        counts = tag("p.notice.plain", "There was nothing new to read.")
    elif report.status == "skipped":
        counts = markup(
            tag("p.notice.plain", "This batch is already published."), html_run.ledger_tiles(rows)
        )
    else:
        counts = markup(html_run.ledger_tiles(rows), html_run.flow(rows, report.steps))
    return markup(
        _top(title, report, source),
        None if report.error and not rows.read else counts,
        html_run.row_rules(report.row_rules, report._details),
        html_run.dataset_rules(report.dataset_rules),
        section("Service levels", html_run.service_levels(report.service_levels)),
        html_run.clauses(report.clauses),
        html_run.statements(report._details),
    )


def _migration(report: MigrationReport) -> Html:
    sources = ", ".join(str(facts.get("location", name)) for name, facts in report.sources.items())
    return markup(
        _top(report.title, report, sources),
        None if report.validation is None else validation(report.validation),
        html_database.sync(report.sync),
        (html_database.proof(proof, f"Proof of {name}") for name, proof in report.proofs.items()),
        html_run.flow(report.rows, report.steps) if report.rows else None,
        html_run.row_rules(report.row_rules, report._details),
        html_run.statements(report._details),
    )


def _folder(report: ProjectReport) -> Html:
    links = (tag("a", run.contract, href=f"#run{n}") for n, run in enumerate(report.contracts))
    runs = zip(links, report.contracts, strict=True)
    lines = ((link, _status(r.status), r.rows.read, r.rows.quarantined, r.rows.accepted) for link, r in runs)
    status = _status(report.status, dry_run=any(run.dry_run for run in report.contracts))
    return markup(
        parts.heading(f"{len(report.contracts)} contracts", status, {"Run id": report.run_id}),
        parts.notices(None, left_out_lines(report.left_out)),
        section("In the order they ran", table(("contract", "", "read", "quarantined", "accepted"), lines)),
        (tag("article", _run(run), id=f"run{n}") for n, run in enumerate(report.contracts)),
    )


def _erasure(report: ErasureReport) -> Html:
    return markup(
        _top("Erasure", report, None),
        section("Rows found", table(("contract", "table", "rows", "location", ""), report.lines())),
        section(AFTERWARDS, table(("statement",), ((statement,) for statement in report.vacuum))),
    )


def _diff(report: DiffReport) -> Html:
    status = (
        _status("failed") if report.error else badge(report.headline, "bad" if report.breaking else "good")
    )

    def cell(text: str | int) -> object:
        if text == "BREAKING":
            return badge("breaking", "bad")
        return tag("small", "↳ ", text) if isinstance(text, str) and text.startswith("  ") else text

    return markup(
        parts.heading("Contract diff", status, {"Old": report.old, "New": report.new}),
        parts.notices(report.error, report.warnings),
        (section(s.title, table(s.header, ([*map(cell, row)] for row in s.rows))) for s in report.sections()),
    )
