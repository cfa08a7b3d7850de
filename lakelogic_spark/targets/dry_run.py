"""The target of a dry run."""

from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame

from lakelogic_spark.errors import Problem
from lakelogic_spark.spark.tables import compute
from lakelogic_spark.targets.base import Receipt, Target, Write


class DryRunTarget(Target):
    """Refuses what the `real` targets would, and computes every row without writing it."""

    def __init__(self, *real: Target) -> None:
        self.real = real

    def prepare(self, rows: DataFrame, inputs: Iterable[str] = ()) -> Sequence[Problem]:
        return [problem for target in self.real for problem in target.prepare(rows, inputs)]

    def check(self, write: Write) -> Sequence[Problem]:
        return [problem for target in self.real for problem in target.check(write)]

    def commit(self, write: Write) -> Receipt:
        compute(write.rows)
        return Receipt()
