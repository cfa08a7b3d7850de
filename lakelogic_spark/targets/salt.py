"""Tell whether a target's keys were hashed with today's salt. With another, every key would be new."""

import hashlib
import os
from functools import lru_cache

from pyspark.sql import DataFrame

from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import SpecError
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import identifier

SALT_CHECK = "lakelogic.saltCheck"
"""The table property that identifies the salt."""


def salt_check(contract: Contract) -> str | None:
    """Identifies the salt, if a key is hashed."""
    return check_of(contract.salt()) if _hashed_keys(contract) else None


def hashing_check(contract: Contract) -> str | None:
    """Identifies the salt, if any field is hashed."""
    return check_of(contract.salt()) if any(field.masking == "hash" for field in contract.fields) else None


@lru_cache(maxsize=8)
def check_of(salt: str) -> str:
    """A slow, short hash."""
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(salt), SALT_CHECK.encode(), 200_000, 4).hex()


def require_same_salt(table: Table, contract: Contract, rows: DataFrame, check: str) -> None:
    """A key that is already stored shows that the salt does not matter: an earlier layer hashed it."""
    if table.properties().get(SALT_CHECK, check) == check or table.read().isEmpty():
        return
    keys = _hashed_keys(contract)
    ours, theirs = (frame.selectExpr(*map(identifier, keys)) for frame in (rows, table.read()))
    if ours.dropna().intersect(theirs).isEmpty():
        is_full = contract.selection.load_mode == "full"
        again = "empty the table and load all rows again" if is_full else "run with --full-refresh"
        raise SpecError(
            f"the key '{keys[0]}' of {table} was hashed with another salt, so no row would find its own",
            contract.target.key_at,
            f"Set LAKELOGIC_PII_SALT as it was. To change the salt, {again}.",
        )


def _hashed_keys(contract: Contract) -> list[str]:
    return [
        name for name in contract.target.key if (field := contract.field(name)) and field.masking == "hash"
    ]
