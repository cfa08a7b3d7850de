"""The contracts whose tables an erasure covers. Loading them needs no Spark."""

from collections.abc import Mapping

from lakelogic_spark.engine.definitions import check_file, errors_in
from lakelogic_spark.errors import Problem, SpecError, warning
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.formats.files import kind_of, passed_over, yaml_files


def contracts_in(
    path: str, variables: Mapping[str, object] | None, env: str | None
) -> tuple[list[Contract], list[Problem]]:
    """Disabled contracts count, as their tables remain. The warnings name the files that are left out."""
    path, contracts, errors = storage.plain(path), [], []
    left_out = dict(passed_over(path)) if storage.is_folder(path) else {}
    for file in yaml_files(path):
        if (kind := kind_of(file)) == "migration":
            left_out[file] = "a migration"
        for contract in check_file(file, variables, env).contracts if kind == "contract" else ():
            if contract.disabled_at and errors_in(contract.warnings):
                left_out[file] = "disabled, and has mistakes"
            else:
                contracts.append(contract)
                errors += errors_in(contract.warnings)
    if errors:
        raise SpecError(dict.fromkeys(errors))
    if not contracts:
        raise SpecError(f"there is no contract in {path}", hint="Give a contract, or a folder of them.")
    hint = "If it has tables that hold the subject, delete those rows yourself."
    return contracts, [warning(f"{file} is left out: {why}", hint=hint) for file, why in left_out.items()]
