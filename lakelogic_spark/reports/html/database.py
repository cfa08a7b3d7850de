"""The parts of a page that show how a database was read and proven."""

from collections.abc import Mapping

from lakelogic_spark.reports.database import DatabaseReport, TableReport
from lakelogic_spark.reports.evidence import Proof, SyncCounts
from lakelogic_spark.reports.html import parts
from lakelogic_spark.reports.html import run as html_run
from lakelogic_spark.reports.html.parts import Html, badge, markup, section, table, tag
from lakelogic_spark.reports.html.validation import validation


def database(report: DatabaseReport, status: Html) -> Html:
    server, snapshot = report.database, report.snapshot
    facts = {
        "Server": " ".join(filter(None, (server.get("product"), server.get("version")))),
        "Host": server.get("host"),
        "Database": server.get("name"),
        "Snapshot": snapshot.get("id") and f"{snapshot['id']}, taken {snapshot['taken_at']}",
        "Guarantee": snapshot.get("guarantee"),
        "Target": report.target.get("location"),
        "SHA-256 of the migration file": report.migration_sha256,
        "Started": report.started_at.strftime("%Y-%m-%d %H:%M:%S UTC"),
        "Took": f"{report.timings['total']:.1f} s" if "total" in report.timings else None,
        "Run id": report.run_id,
    }
    proven = sum(bool(entry.validation) for entry in report.tables)
    failed = sum(entry.status == "failed" for entry in report.tables)
    figures = [("tables", len(report.tables), ""), ("proven", proven, "good"), ("failed", failed, "bad")]
    figures.append(("rows", sum(entry.count or 0 for entry in report.tables), ""))
    figures.append(("quarantined", report.rows.quarantined if report.rows else 0, "bad"))
    lines = (
        (
            tag("a", t.source, href=f"#table{n}"),
            _outcome(t),
            t.count,
            t.report.target.get("version"),
            t.proof and t.proof.checksum,
        )
        for n, t in enumerate(report.tables)
    )
    return markup(
        parts.heading(report.title, status, facts),
        parts.notices(report.error, report.warnings),
        parts.tiles(figures),
        sync(report.sync),
        section("Tables", table(("table", "", "rows", "Delta version", "checksum"), lines)),
        section("Left out", table(("name", "reason"), report.left_out.items())),
        (tag("article", _table(entry), id=f"table{n}") for n, entry in enumerate(report.tables)),
    )


def sync(counts: SyncCounts | None) -> Html:
    figures = ((name.replace("_", " "), count, "") for name, count in vars(counts).items()) if counts else ()
    return section("Sync", parts.tiles(figures) if counts else None)


def proof(evidence: Proof, title: str = "Proof") -> Html:
    def listed(pairs: Mapping[str, object]) -> str:
        return "; ".join(f"{name}: {'NULL' if value is None else value}" for name, value in pairs.items())

    facts = {
        "Computed by": "the database" if evidence.computed_by == "database" else "Spark",
        "Checksum": evidence.checksum,
        "Snapshot": evidence.snapshot,
        "Guarantee": evidence.guarantee,
        "Filter": evidence.filter or "none",
        "Filter in the database": evidence.filter_in_database,
        "Ignored columns": ", ".join(evidence.ignored) or "none",
        "Tolerances": listed(evidence.tolerances) or "none",
        "Rows that may be missing or extra": evidence.count_tolerance,
        "Stand-ins": listed(evidence.stand_ins),
        "Values replaced": listed(evidence.mapped_values) or "none",
        "Row-level security": evidence.row_security_allowed and "allowed to hide rows",
    }
    columns = ((column.name, column.source_type, column.target_type) for column in evidence.columns)
    stated = table(("", ""), ((name, str(fact)) for name, fact in facts.items() if fact))
    return section(title, stated, table(("column", "source type", "target type"), columns))


def _outcome(entry: TableReport) -> Html:
    return badge(
        entry.outcome, "bad" if entry.status == "failed" else "good" if entry.validation else "plain"
    )


def _table(entry: TableReport) -> Html:
    report, version = entry.report, entry.report.target.get("version")
    facts = {
        "Target": entry.target,
        "Delta version": None if version is None else str(version),
        "Quarantine": entry.rows and entry.rows.quarantined and report.quarantine.get("location"),
    }
    return markup(
        parts.heading(entry.source, _outcome(entry), facts),
        parts.notices(report.error, ()),
        None if entry.validation is None else validation(entry.validation),
        sync(entry.sync),
        proof(entry.proof) if entry.proof else None,
        html_run.row_rules([rule for rule in report.row_rules if rule.failed], report._details),
    )
