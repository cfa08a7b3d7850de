"""The gate for a masked field whose column has drifted to another name."""

from lakelogic_spark.compiler.checks.groups import CheckGroup
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.nested import keys_beside, nested_path
from lakelogic_spark.compiler.output import unknown_columns
from lakelogic_spark.compiler.plan import RunConstants
from lakelogic_spark.errors import DataError
from lakelogic_spark.spec.contract import Contract, Field
from lakelogic_spark.sql.types import STRING, Columns, find


def require_masked_columns(
    contract: Contract, effects: Effects, columns: Columns, run: RunConstants
) -> dict[str, Field]:
    """Stop a batch in which a masked field may have arrived under another name, where nothing masks it.

    Such a column is only returned if the contract drops it, for the quarantine to mask.
    """
    dropped: dict[str, Field] = {}
    expected = {name.lower(): STRING for name in effects.source_columns()}
    used = {*expected, *(name.partition(".")[0] for name in expected), *map(str.lower, contract.target.key)}
    used = used.union(*(effect.reads | effect.drops for effect in effects.by_number.values()))
    unknown = [name for name in unknown_columns(contract, columns) if name.lower() not in used]
    for name, field in effects.masks(CheckGroup(0, "read", "pre", expected)).items():
        if path := nested_path(name, columns):
            holder, key = name.rpartition(".")[::2]
            keys = keys_beside(columns[path.column], path.keys)
            others, is_there = [k for k in keys if f"{holder}.{k.lower()}" not in expected], find(key, keys)
        else:
            key, others, is_there = name, unknown, find(name, columns)
        # Where only some files or records lack it, the suspects are what those files have, or a namesake.
        lacking = set(run.lacking.get(is_there or "", ()))
        suspects = [
            other
            for other in others
            if not is_there or _letters(other) == _letters(key) or lacking - set(run.lacking.get(other, ()))
        ]
        if not path and contract.unknown_fields == "drop":
            dropped |= dict.fromkeys(suspects, field)
        elif suspects:
            listed = ", ".join(f"'{other}'" for other in suspects[:10])
            hint = "Nothing was written. Rename that column with a step, drop it, or list it in the model."
            raise DataError(
                f"the masked field '{field.name}' may have arrived unmasked, as {listed}", field.where, hint
            )
    return dropped


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
