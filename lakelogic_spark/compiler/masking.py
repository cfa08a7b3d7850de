"""Hiding the values of masked fields."""

import re

from lakelogic_spark.spec.contract import Field
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import DataType

REDACTED = "***REDACTED***"


def masked(value: str, kind: DataType, field: Field, salt: str) -> str:
    """The masked value: text, except under `nullify`. NULL stays NULL."""
    if field.masking == "nullify":
        return f"CAST(NULL AS {kind.sql})"
    text = as_text(value, kind)
    if field.masking == "hash":
        # A hash from an earlier layer is left alone, so that layers agree.
        hidden = (
            f"CASE WHEN {text} RLIKE '^[0-9a-f]{{64}}\\\\z' "
            f"THEN {text} ELSE sha2(concat({salt}, {text}), 256) END"
        )
    elif field.masking == "partial":
        hidden = _from_template(text, field.masking_format) if field.masking_format else _partial(text)
    else:
        hidden = literal(REDACTED)
    return f"CASE WHEN {value} IS NOT NULL THEN {hidden} END"


def _partial(text: str) -> str:
    """A value so short that its ends would be all of it shows nothing."""
    return (
        f"CASE WHEN {text} LIKE '_%@_%' THEN concat(left({text}, "
        f"1), '***@', substring_index({text}, '@', -1)) "
        f"WHEN length({text}) > 2 THEN concat(left({text}, 1), '***', right({text}, 1)) ELSE '***' END"
    )


def _from_template(text: str, template: str) -> str:
    digits = f"regexp_replace({text}, '[^0-9]', '')"
    pieces, shown = [], 0
    for position, piece in enumerate(re.split(r"\{(first\d|last\d|domain)\}", template)):
        if position % 2 == 0:
            pieces.append(literal(piece))
        elif piece == "domain":
            pieces.append(
                f"CASE WHEN contains({text}, '@') THEN substring_index({text}, '@', -1) ELSE '' END"
            )
        else:
            count = int(piece[-1])
            shown += count
            last = f"right(CASE WHEN length({digits}) >= {count} THEN {digits} ELSE {text} END, {count})"
            pieces.append(last if piece.startswith("last") else f"left({text}, {count})")
    return f"CASE WHEN length({text}) > {shown} THEN concat({', '.join(pieces)}) ELSE '***' END"
