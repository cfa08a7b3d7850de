"""Compare a migration's target with its mapped sources."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.migration import UNREADABLE_LINE
from lakelogic_spark.databases.difference import Difference, Keep
from lakelogic_spark.databases.extract import KEY_HASH
from lakelogic_spark.databases.sums import KEY_HASHES, BucketSums
from lakelogic_spark.reconcile.compare import (
    Comparison,
    agreement,
    prepare,
    reconcile,
    repeated_key_warning,
    uncollated,
)
from lakelogic_spark.reports.validation import Bucket, Sample
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import MAX_EXAMPLE_LENGTH, sortable
from lakelogic_spark.workflows.migrate.inputs import MappedRows
from lakelogic_spark.workflows.migrate.reading import TableRead

_ODD_VALUE = (
    f"try_element_at(transform(map_entries(map_filter({hidden.ODD}, (name, text) -> text IS NOT NULL)), "
    f"odd -> concat(odd.key, ': ', left(odd.value, {MAX_EXAMPLE_LENGTH}), ' cannot be read')), 1)"
)


def comparable(target: DataFrame) -> DataFrame:
    """The target's data columns, with a reason on each row that could not be read."""
    names = target.columns
    reason = UNREADABLE_LINE if hidden.RAW in names else _ODD_VALUE if hidden.ODD in names else None
    data = (identifier(name) for name in names if not hidden.is_hidden(name))
    return uncollated(target.selectExpr(*data, *([f"{reason} AS {hidden.REASON}"] if reason else [])))


@dataclass(frozen=True)
class Judge:
    """`keep` stores what is fetched from a database, and `keep_differences` the rows to be listed."""

    mapped: MappedRows
    keep: Keep
    keep_differences: Keep | None

    def by_rows(self, target: DataFrame) -> Comparison:
        """Spark compares all rows. A database vouches for those that were read from it."""
        if self.mapped.reads:
            prepare(self.mapped.expected, target, self.mapped.migration.validation)  # Before the long part.
        self.mapped.read_databases(self.keep)
        return reconcile(
            self.mapped.expected, target, self.mapped.migration.validation, self.keep_differences
        )

    def by_sums(self, read: TableRead, target: DataFrame) -> Comparison:
        """Spark's sums of the target against the database's. Only rows that may differ are fetched."""
        settings = self.mapped.migration.validation
        fraction = (settings.sample or 0.0) if settings.is_sample_stated else 0.0
        prepare(self.mapped.expected, target, settings)
        found = read.compare(target, self.keep, fraction)
        if not found.has_suspects:
            return self.agreed(read, target, found.source)
        stale, unsampled = found.stale.drop(KEY_HASH), replace(settings, sample=0.0)
        result = reconcile(self.mapped.expected, stale, unsampled, self.keep_differences)
        result = self._with_totals(result, found.source, found.held, self._key_check(read, target))
        return replace(result, sample=self._sample(read, found, fraction, result)) if fraction else result

    def agreed(self, read: TableRead, target: DataFrame, sums: BucketSums) -> Comparison:
        """The target has these `sums`, and so has the database."""
        result = agreement(self.mapped.expected, target, self.mapped.migration.validation)
        return self._with_totals(result, sums, sums, self._key_check(read, target))

    def _with_totals(
        self, result: Comparison, source: BucketSums, held: BucketSums, repeated: Callable[[], int] | None
    ) -> Comparison:
        count = self.mapped.migration.validation.buckets
        differing = {number % count for number in (source - held).buckets}
        sides = enumerate(zip(source.rows_by(count), held.rows_by(count), strict=True))
        buckets = tuple(Bucket(ours, theirs, number in differing) for number, (ours, theirs) in sides)
        if repeated and result.key_columns and (keys := repeated()):
            result = replace(result, warnings=(repeated_key_warning(result.key_columns, f"{keys:,}"),))
        return replace(result, source_rows=source.rows, target_rows=held.rows, buckets=buckets)

    def _key_check(self, read: TableRead, target: DataFrame) -> Callable[[], int] | None:
        """How to count the keys that repeat; None if the catalog says that none can."""
        stated = {name.lower() for name in self.mapped.migration.validation.key_columns}
        unique = read.extract.table.key
        if unique and all(read.fields.get(name, "").lower() in stated for name in unique):
            return None
        keys = [
            sortable(identifier(n), kind) for n, kind in columns_of(target).items() if n.lower() in stated
        ]
        counted = f"count(*) AS {hidden.PREFIX}copies"
        return lambda: (
            target.groupBy(*map(F.expr, keys))
            .agg(F.expr(counted))
            .where(f"{hidden.PREFIX}copies > 1")
            .count()
        )

    def _sample(self, read: TableRead, found: Difference, fraction: float, result: Comparison) -> Sample:
        sampled = f"{KEY_HASH} < {math.ceil(fraction * KEY_HASHES)}"
        if not (result.missing or result.extra or result.changed):
            return Sample(fraction, found.fetched.where(sampled).count(), 0)
        read.supply(found.fetched.where(sampled))
        part = reconcile(
            self.mapped.expected, found.stale.where(sampled).drop(KEY_HASH), self.mapped.migration.validation
        )
        return Sample(fraction, part.source_rows, part.missing + part.extra + part.changed)
