"""The gates that judge a batch as a whole."""

from __future__ import annotations

from lakelogic_spark.errors import DataError, Problem, warning
from lakelogic_spark.reports.run import RunReport
from lakelogic_spark.sources.base import MissingInput
from lakelogic_spark.spec.contract import Contract


def apply_gates(contract: Contract, report: RunReport, *, full_refresh: bool) -> None:
    """Raise if the batch must not be published; note in `report` what only deserves a warning."""
    rows, problems = report.rows, []
    settings, where = contract.quarantine, contract.quarantine.where
    judged = rows.quarantined + rows.accepted
    see = (
        f"The target is untouched; the reasons are in {report.quarantine.get('location', 'the quarantine')}."
    )
    if rows.quarantined and settings.refused_by:
        problems.append(
            Problem(f"{rows.quarantined:,} of {judged:,} rows are bad, and {settings.refused_by}", where, see)
        )
    if settings.max_ratio is not None and judged and rows.quarantined / judged > settings.max_ratio:
        problems.append(
            Problem(
                f"{rows.quarantined:,} of {judged:,} rows are bad, "
                f"above quarantine.max_ratio {settings.max_ratio}",
                where,
                see,
            )
        )
    if (contract.target.strategy == "overwrite" or full_refresh) and rows.quarantined and not rows.accepted:
        problems.append(
            Problem(
                "every row was quarantined, so the overwrite would empty the target",
                contract.target.where,
                see,
            )
        )
    rules = {rule.name: rule for rule in contract.dataset_rules}
    for result in (result for result in report.dataset_rules if not result.passed):
        message, location = (
            f"dataset rule '{result.name}' failed, with the value {result.value}",
            rules[result.name].where,
        )
        if contract.fail_on_dataset_error and result.severity == "error":
            problems.append(Problem(message, location, "The target is untouched."))
        else:
            report.warn([warning(message, location)])
    if problems:
        raise DataError(problems)
    if not rows.read and contract.selection.empty_behavior == "fail":
        raise MissingInput("the source has no rows, and empty_behavior is fail", contract.selection.where)
    if not rows.read and contract.target.strategy == "overwrite" and not contract.selection.empty_behavior:
        report.warn(
            [
                warning(
                    "the source has no rows, so the overwrite empties the target",
                    contract.selection.where,
                    "To keep it, set 'empty_behavior: skip'.",
                )
            ]
        )
