"""One registered function per transform. Each extends `scope.flow` by the step's views."""

from lakelogic_spark.compiler.transforms import columns, joins, reshape, rows, values
from lakelogic_spark.compiler.transforms.registry import TRANSFORMS

__all__ = ["TRANSFORMS", "columns", "joins", "reshape", "rows", "values"]
