"""The transforms. Importing a module of them registers its transforms in `registry.TRANSFORMS`."""

from lakelogic_spark.compiler.transforms import columns, joins, python, reshape, rows, values

__all__ = ["columns", "joins", "python", "reshape", "rows", "values"]
