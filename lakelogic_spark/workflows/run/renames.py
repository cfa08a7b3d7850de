"""Notice that a contract's file has been renamed, before its first batch loads everything again."""

import os
import re

from lakelogic_spark.delta.cursor import Cursor
from lakelogic_spark.errors import Problem, SpecError, warning
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract


def require_same_identity(contract: Contract, cursor: Cursor, batch: Batch) -> list[Problem]:
    """Two contracts may feed one target from one source, but not two versions of one contract.

    A merge that orders its rows comes to the same table, so it only gets a warning.
    """
    file = os.path.basename(contract.where.file)
    if contract.identity_at and contract.name == file.rpartition(".")[0]:
        return []
    others = cursor.loaded_by_others(batch.position, batch.files)
    if not (name := next((name for name in others if _may_have_been(contract, name)), None)):
        return []
    message = f"this source is already loaded into the target, by a contract that was named {name}"
    hint = (
        f"If this is that contract, write 'identity: {name}' at its top level. "
        f"If it is another, write 'identity: {file.rpartition('.')[0]}'."
    )
    spec = contract.target
    if spec.is_keyed and (spec.scd2.timestamp if spec.scd2 else spec.sequence_by):
        return [warning(message, contract.where, hint)]
    raise SpecError(f"{message}, and would be loaded again", contract.where, hint)


def _may_have_been(contract: Contract, name: str) -> bool:
    if contract.identity_at:  # Only a slip in copying that name.
        given = re.sub(r"(?i)\.ya?ml$", "", os.path.basename(contract.name))
        return _unversioned(given).lower() == _unversioned(name).lower()
    files = (storage.beside(contract.where.file, name + ending) for ending in (".yaml", ".yml"))
    is_gone = not any(map(storage.is_file, files))
    return is_gone or _unversioned(name) == _unversioned(contract.name)


def _unversioned(name: str) -> str:
    """The name without a version at its end.

    >>> _unversioned("orders_v1.0"), _unversioned("orders-2.1"), _unversioned("store_12")
    ('orders', 'orders', 'store_12')
    """
    return re.sub(r"(?i)[_.-](v\d+([._]\d+)*|\d+(\.\d+)+)$", "", name)
