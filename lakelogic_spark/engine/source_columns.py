"""What a contract and its target say about the columns of a source, before a row is evaluated."""

from dataclasses import replace

from lakelogic_spark.compiler.checks.row_rules import names_in
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.offline import expected_columns
from lakelogic_spark.compiler.output import generated_columns
from lakelogic_spark.errors import DataError, Problem
from lakelogic_spark.sources.base import Batch, Usage
from lakelogic_spark.sources.files.notes import list_paths
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.scanning import mentions, names_a_result
from lakelogic_spark.sql.types import STRING, Columns, DataType, find


def column_usage(contract: Contract, stored: Columns) -> Usage:
    effects, expected = Effects(contract), expected_columns(contract)
    steps, rules = effects.of(contract.steps), (*contract.row_rules, *contract.dataset_rules)
    reads = {name for step in steps for name in step.reads - set(step.renames)}
    reads |= {name for rule in rules for name in names_in(rule)}

    has_code = bool(contract.python_steps)

    def names(name: str) -> list[str]:
        """A column's name before each step, and after the last."""
        found = [name.lower()]
        for step in steps:
            found.append(step.renames.get(found[-1], found[-1]).lower())
        return found

    def is_published(name: str) -> bool:
        is_kept = all(step.keeps(then) for step, then in zip(steps, names(name), strict=False))
        return (
            is_kept
            and not find(name, expected)
            and not (contract.fields and contract.unknown_fields == "drop")
        )

    def is_unused(name: str) -> bool:
        return not (has_code or is_published(name) or find(name, expected) or reads & set(names(name)))

    def is_computed(name: str) -> bool:
        """After the pre steps, a column that the model lists has the model's type."""
        is_listed, known = bool(find(name, expected)), names(name)
        for step, effect, then in zip(contract.steps, steps, known, strict=False):
            sql = filter(None, (effect.query, *effect.expressions))
            is_read = effect.is_code or any(then in mentions(text) for text in sql)
            if (step.phase == "pre" or not is_listed) and is_read:
                return True
        return not is_listed and any(known[-1] in names_in(rule) for rule in rules)

    def follows_target(name: str) -> bool:
        """Not if a step makes the stored value."""
        for step, then in zip(steps, names(name), strict=False):
            if step.is_code or then in step.writes or names_a_result(step.query or "", then):
                return False
        return is_published(name)

    held = {}
    for name in () if contract.as_text else [*stored, *(old for step in steps for old in step.renames)]:
        if (final := find(names(name)[-1], stored)) and follows_target(name):
            # Steps and rules must not meet text where the source has numbers or objects.
            is_read = contract.source.flatten_nested or reads & set(names(name))
            held[name] = stored[final].replacing("string", DataType("void")) if is_read else stored[final]
    known = {*map(str.lower, expected), *reads, *(n for step in steps for n in (*step.renames, *step.drops))}
    known |= {field.name.lower().partition(".")[0] for field in contract.fields}
    header_names = frozenset(known if contract.masked else ())
    return Usage(held, is_published, is_unused, header_names, is_computed, has_target=bool(stored))


def require_same_columns(contract: Contract, batch: Batch, stored: Columns) -> None:
    """Under `evolution: strict`, refuse a file that would be refused alone for a column that it lacks."""
    if contract.target.evolution != "strict":
        return
    usage, expected, problems = column_usage(contract, stored), expected_columns(contract), []
    lacking = set(map(str.lower, batch.lacking))
    # A step that reads several of them, as a coalesce does, is there to unite them.
    shared = [step.reads & lacking for step in Effects(contract).of(contract.steps) if not step.renames]
    united = {name for names in shared if len(names) > 1 for name in names}
    for name, paths in batch.lacking.items():
        if (find(name, expected) or usage.is_published(name)) and name.lower() not in united:
            message = (
                f"column '{name}' is missing from {list_paths(paths)}, and schema_policy.evolution is strict"
            )
            problems.append(
                Problem(message, contract.target.where, "Correct the files, or change the policy.")
            )
    if problems:
        raise DataError(problems)


def without_rows(contract: Contract, stored: Columns) -> tuple[Contract, Columns]:
    """The contract without what only rows can meet, and columns for it: the target's, else the model's."""
    target, generated = contract.target, generated_columns(contract)
    needed = [*target.key, *target.sequence_by, *target.partition_by, *target.cluster_by]
    needed += [name for rule in contract.dataset_rules for name in rule.columns]
    needed += target.reconcile.scope if target.reconcile else ()
    needed += [target.deletes.op_field] if target.deletes else []
    needed += [*target.scd2.track, *filter(None, [target.scd2.timestamp])] if target.scd2 else []
    columns = {name: kind for name, kind in stored.items() if name.lower() not in generated}
    for name, kind in [*((f.name, f.type) for f in contract.fields), *((n, STRING) for n in needed)]:
        columns.setdefault(find(name, columns) or name, kind)
    return replace(contract, steps=(), row_rules=()), columns or {"value": STRING}
