"""The model: the output's fields, with their types and masks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lakelogic_spark.errors import FilePosition
from lakelogic_spark.spec.values import ValueFormat
from lakelogic_spark.sql.types import DataType


@dataclass(frozen=True)
class Field:
    """One column of the model. `options` are its masking and spelling as written, for `diff`."""

    name: str
    type: DataType
    where: FilePosition
    values: ValueFormat = ValueFormat()
    required: bool = False
    masking: str | None = None
    masking_format: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
