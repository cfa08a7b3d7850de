"""Read a file of contracts, in whichever format it is."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract, ContractFile
from lakelogic_spark.spec.formats import yaml
from lakelogic_spark.spec.formats.lakelogic.contract import contract_of
from lakelogic_spark.spec.formats.odcs.contracts import read_odcs
from lakelogic_spark.spec.formats.odcs.document import is_odcs
from lakelogic_spark.spec.formats.project import disabled_at, load_project
from lakelogic_spark.spec.settings import Settings


def read_contracts(
    path: str | os.PathLike[str], variables: Mapping[str, object], env: str | None, phases: Mapping[str, str]
) -> ContractFile:
    """As much of each contract as is valid, with all its problems in `.warnings`, errors too."""
    project = load_project(path, variables, env)
    blank = Contract(Path(path).stem, FilePosition(storage.plain(path)))
    try:
        if is_odcs(document := yaml.read_yaml(path)):
            return read_odcs(document, project, env, phases)
    except SpecError as error:
        contract = replace(blank, disabled_at=disabled_at(Settings(blank.where), project))
        problems = [*project.problems, *error.problems]
    else:
        contract, problems = contract_of(document, blank.name, project, env, phases)
    return ContractFile((replace(contract, warnings=tuple(problems)),))
