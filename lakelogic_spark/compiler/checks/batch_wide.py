"""The parts of a contract that look at other rows, and in a stream see only those of one batch."""

from collections.abc import Collection, Iterator

from lakelogic_spark.compiler.effects import effect_of
from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.spec.contract import Contract, Step
from lakelogic_spark.sql.analysis import is_row_by_row, reads_other_rows
from lakelogic_spark.sql.scanning import mentions


def needs_batch(step: Step, source_names: Collection[str]) -> bool:
    """Whether a step could give another result for a row alone. SQL reads the batch by `source_names`."""
    effect = effect_of(step)
    if effect.query:
        return not is_row_by_row(effect.query, source_names)
    return effect.needs_batch or any(reads_other_rows(sql, source_names) for sql in effect.expressions)


def one_batch_warnings(contract: Contract) -> Iterator[Problem]:
    names = [name.lower() for name in contract.aliases]
    steps = [step for step in contract.steps if needs_batch(step, names)]
    rules = [r for r in contract.row_rules if r.kind == "sql" and reads_other_rows(r.settings["sql"], names)]
    rules += [rule for rule in contract.dataset_rules if not (rule.from_model and contract.target.is_keyed)]
    hint = "For the whole table, use a second contract that reads this one's target."
    for label, where in [*((s.label, s.where) for s in steps), *((r.label, r.where) for r in rules)]:
        yield warning(f"{label} sees one batch of the stream at a time", where, hint)
    if contract.source.topic and (deletes := contract.target.deletes):
        for step in filter(_may_drop_nulls, contract.steps):
            message = f"{step.label} may drop a tombstone, whose columns are NULL but for its key"
            yield warning(message, step.where, f"Keep the rows whose {deletes.op_field} is a delete.")


def _may_drop_nulls(step: Step) -> bool:
    effect = effect_of(step)
    if effect.query:
        return bool(mentions(effect.query) & {"where", "join"})
    return step.kind == "join" and effect.removes_rows
