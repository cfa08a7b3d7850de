"""The digest by which an erased value is recognised, in SQL and in Python. The two must agree.

A `form` says which spellings are one value: `text`, `caseless` or `number`. Padding never counts.
"""

import hashlib
import re
from contextlib import suppress
from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation

from lakelogic_spark.sql.text import WHITESPACE, trimmed

_PREFIX = "lakelogic erased "
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def digest_sql(text: str, form: str) -> str:
    """NULL gives a digest that no value has."""
    plain = trimmed(text)
    if form == "number":
        plain = f"coalesce(CAST(try_cast({plain} AS DECIMAL(38, 6)) AS STRING), {plain})"
    elif form == "caseless":
        plain = f"lower({plain})"
    return f"coalesce(sha2(concat('{_PREFIX}', {plain}), 256), '')"


def digest(value: str, form: str) -> str:
    plain = value.strip(WHITESPACE)
    if form == "number" and (number := as_number(plain)) is not None:
        plain = f"{number:f}"
    elif form == "caseless":
        plain = plain.lower()
    return hashlib.sha256((_PREFIX + plain).encode()).hexdigest()


def as_number(text: str) -> Decimal | None:
    """The number as a DECIMAL(38, 6) holds it, if the text is one that fits.

    >>> [as_number(text) for text in ("007", "-0", "1e2", "7a", "9" * 33)]
    [Decimal('7.000000'), Decimal('0.000000'), Decimal('100.000000'), None, None]
    """
    with suppress(InvalidOperation):
        if _NUMBER.fullmatch(text):
            number = Decimal(text).quantize(Decimal("1e-6"), context=Context(38, ROUND_HALF_UP))
            return number if number else number.copy_abs()
    return None
