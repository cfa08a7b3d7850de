"""What a receiver is told of a run: names and counts, and never a value from the data."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lakelogic_spark.errors import DataError, LakelogicError, MissingInput, SpecError, scrub
from lakelogic_spark.reports.database import DatabaseReport
from lakelogic_spark.reports.migration import MigrationReport
from lakelogic_spark.reports.model import Ledger, to_json_value
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.reports.text import printable

PLACEHOLDER = re.compile(r"(\{\{ *|\{)([A-Za-z_]\w*)(?: *\}\}|\})")
PLACEHOLDERS = (
    "contract", "table", "run_id", "status", "event", "subject", "message", "next", "rules", *vars(Ledger())
)  # fmt: skip
_TOP = 5


@dataclass(frozen=True)
class Alert:
    """`events` are all that the run has raised, the gravest first. `facts` are the webhook's other fields."""

    events: tuple[str, ...]
    subject: str
    message: str
    facts: Mapping[str, Any]

    def worded(self, subject: str | None, message: str | None) -> tuple[str, str]:
        """The subject and the message, from templates where there are any. A subject stays on one line."""
        rules = ", ".join(f"{printable(rule['name'])} {rule['failed']:,}" for rule in self.facts["rules"])
        values = {**self.facts, **self.facts["rows"], "rules": rules, "event": self.events[0]}
        values |= {"subject": self.subject, "message": self.message}

        def fill(template: str) -> str:
            return PLACEHOLDER.sub(lambda m: str(values[m[2]]) if m[2] in PLACEHOLDERS else m[0], template)

        return printable(" ".join(fill(subject or "{subject}").split())), fill(message or "{message}")


def shareable_error(error: LakelogicError) -> list[str]:
    """Where a run failed and in what way, in words that quote no data."""
    lines = []
    for problem in error.problems[:_TOP]:
        doing = re.match(r"could not [a-z ]+(?=:)", problem.message)
        usual = "the data failed a check" if isinstance(error, DataError) else "it could not run"
        usual = (
            "the definition has a mistake, or does not fit the data"
            if isinstance(error, SpecError)
            else usual
        )
        usual = "its input is missing or empty" if isinstance(error, MissingInput) else usual
        place = f"{problem.location.file}:{problem.location.line}: " if problem.location else ""
        said = problem.shareable or f"{doing[0] if doing else usual}; the job's log has the details"
        lines.append(scrub(printable(place + said)))
    return list(dict.fromkeys(lines))


def alert_of(
    report: RunReport | MigrationReport, error: LakelogicError | None, file: str, drift: Sequence[str]
) -> Alert:
    """`file` is the run's YAML, and `drift` says how the columns have changed."""
    is_run = isinstance(report, RunReport)
    name = report.contract if isinstance(report, RunReport) else report.name
    table, rows = str(report.target.get("location") or name), report.rows or Ledger()
    levels = report.service_levels if isinstance(report, RunReport) else []
    breaches = [level for level in levels if level.is_breach]
    checks = [r.name for r in report.dataset_rules if not r.passed] if isinstance(report, RunReport) else []
    rules = sorted((rule for rule in report.row_rules if rule.failed), key=lambda rule: -rule.failed)[:_TOP]
    headlines = {
        "failure": report.status == "failed"
        and ("stopped before its commit" if breaches and error else "failed"),
        "slo_breach": breaches and f"breached {', '.join(level.name for level in breaches)}",
        "dataset_quality_check": checks and "failed a dataset rule",
        "schema_drift": drift and "has changed columns",
        "quarantine": rows.quarantined
        and f"quarantined {rows.quarantined:,} row{'s' * (rows.quarantined > 1)}",
        "success": report.status == "succeeded" and "succeeded",
    }
    events = tuple(event for event, headline in headlines.items() if headline)
    errors = shareable_error(error) if error else []
    command = "status" if is_run else "validate"
    if is_run and events[:1] == ("quarantine",):
        command = "replay --dry-run"
    elif report.status == "failed" and not breaches and (is_run or error):
        command = f"run --run-id {shlex.quote(report.run_id)}" if is_run else "check"
    verb, _, flags = command.partition(" ")
    next_command = f"lakelogic-spark {verb} {shlex.quote(file)} {flags}".strip()
    lines = [f"Table: {table}", f"Run: {report.run_id} ({report.status})"]
    lines.append(f"Rows: {', '.join(f'{count:,} {what}' for what, count in vars(rows).items())}")
    lines += [f"Top rules: {', '.join(f'{rule.name} {rule.failed:,}' for rule in rules)}"] if rules else []
    lines += [f"Failed dataset rules: {', '.join(checks)}"] if checks else []
    lines += [
        f"Breach of {level.name}: {level.detail}" for level in breaches if level.detail not in str(errors)
    ]
    lines += [f"Columns: {text}" for text in drift]
    lines += _verdicts(report) if isinstance(report, MigrationReport) else []
    lines += [*(f"Error: {text}" for text in errors), f"Next: {next_command}"]
    facts = {
        "contract": name,
        "table": table,
        "run_id": report.run_id,
        "status": report.status,
        "finished_at": report.finished_at,
        "rows": rows,
        "rules": [{"name": rule.name, "failed": rule.failed} for rule in rules],
        "service_levels": levels,
        "errors": errors,
        "next": next_command,
    }
    subject = f"{name} {headlines[events[0]]}" if events else name
    return Alert(events, scrub(subject), scrub("\n".join(map(printable, lines))), to_json_value(facts))


def _verdicts(report: MigrationReport) -> list[str]:
    if isinstance(report, DatabaseReport):
        failed = [table for table in report.tables if table.status == "failed"]
        counted = f"Tables: {len(failed):,} of {len(report.tables):,} failed"
        return [counted, *(f"{table.source}: {table.outcome}" for table in failed[:_TOP])]
    if (found := report.validation) is None:
        return []
    return [f"Validation: {found.missing:,} missing, {found.extra:,} extra, {found.changed:,} changed"]
