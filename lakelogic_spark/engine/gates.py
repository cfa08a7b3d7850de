"""A contract's gates: the conditions under which a batch as a whole is not published."""

from collections.abc import Iterator

from lakelogic_spark.errors import DataError, Problem, shareable, warning
from lakelogic_spark.reports.model import Results
from lakelogic_spark.sources.base import MissingInput
from lakelogic_spark.spec.contract import Contract


def contract_gates(
    contract: Contract, quarantine: str, results: Results, *, full_refresh: bool
) -> Iterator[Problem]:
    """Yield what only deserves a warning, and raise if the batch must not be published."""
    rows, settings, selection, problems = results.rows, contract.quarantine, contract.selection, []
    evaluated, overwrites = rows.quarantined + rows.accepted, contract.target.strategy == "overwrite"
    bad, see = (
        f"{rows.quarantined:,} of {evaluated:,} rows are bad",
        f"The target is untouched; the reasons are in {quarantine}.",
    )
    if rows.quarantined and settings.refused_by:
        problems.append(shareable(f"{bad}, and {settings.refused_by}", settings.where, see))
    if settings.max_ratio is not None and evaluated and rows.quarantined / evaluated > settings.max_ratio:
        message = f"{bad}, above quarantine.max_ratio {settings.max_ratio}"
        problems.append(shareable(message, settings.where, see))
    if selection.backfill and rows.quarantined and not rows.accepted:
        message = f"every row of {selection.backfill} was quarantined, so the backfill would empty those days"
        problems.append(shareable(message, contract.target.where, see))
    elif (overwrites or full_refresh) and rows.quarantined and not rows.accepted:
        message = "every row was quarantined, so the overwrite would empty the target"
        problems.append(shareable(message, contract.target.where, see))
    places = {rule.name: rule.where for rule in contract.dataset_rules}
    for result in (result for result in results.dataset_rules if not result.passed):
        message = f"dataset rule '{result.name}' failed, with the value {result.value}"
        if contract.fail_on_dataset_error and result.severity == "error":
            safe = f"dataset rule '{result.name}' failed"
            problems.append(Problem(message, places[result.name], "The target is untouched.", shareable=safe))
        else:
            fatal = "set quality.fail_pipeline_on_dataset_error: true"
            fatal = fatal if result.severity == "error" else f"give it the severity error, and {fatal}"
            hint = f"That does not keep the batch from being published. To stop such a batch, {fatal}."
            yield warning(message, places[result.name], hint)
    if problems:
        raise DataError(problems)
    if not rows.read and selection.empty_behavior == "fail":
        raise MissingInput("the source has no rows, and empty_behavior is fail", selection.where)
    if not (rows.read or rows.added) and overwrites and not (selection.empty_behavior or selection.backfill):
        hint = "To keep it, set 'empty_behavior: skip'."
        yield warning("the source has no rows, so the overwrite empties the target", selection.where, hint)
