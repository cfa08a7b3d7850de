"""Compare two DataFrames in two scans of each, without views, caches or writes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from lakelogic_spark.errors import RunError, SpecError
from lakelogic_spark.reconcile import buckets as bucketing
from lakelogic_spark.reconcile.columns import Pair, pair_columns
from lakelogic_spark.reconcile.projections import KINDS, MAX_EXAMPLES, Projection, Reconciliation
from lakelogic_spark.reports.validation import Bucket, Example, Sample, SchemaCheck, ValidationResult
from lakelogic_spark.spark.errors import quiet_query_logs, wrap_spark_errors
from lakelogic_spark.spark.session import is_utc
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.validation import PRESETS, Validation, column_rule
from lakelogic_spark.sql.hidden import REASON
from lakelogic_spark.sql.quoting import any_of, identifier, literals
from lakelogic_spark.sql.types import Columns

MAX_COLUMNS = 5_000
SMALL_ROWS = 20_000
"""Up to this many rows on both sides together, every row is compared by value."""
SAMPLE_ROWS = 10_000
"""Where no sample is stated, it holds at most about this many rows."""

_DIFFERS = f"kind IN ({literals(KINDS)})"


@dataclass(frozen=True)
class Comparison(ValidationResult):
    """The result of `compare`.

    `differences` has one row per missing, extra or changed row: `kind`, `key`, the changed `columns`,
    and the `source` and `target` values as text. Each action on it reads both inputs once more.
    """

    _differences: Callable[[], DataFrame] = field(kw_only=True, repr=False, compare=False)

    @property
    def differences(self) -> DataFrame:
        return self._differences()

    def without_rows(self) -> ValidationResult:
        """The result alone, which needs no Spark session."""
        return ValidationResult(*(getattr(self, item.name) for item in fields(ValidationResult)))


def compare(
    source: DataFrame,
    target: DataFrame,
    key_columns: Sequence[str] | str | None = None,
    *,
    rules: Mapping[str, Any] | None = None,
    buckets: int = 64,
    sample: float | None = None,
    count_tolerance: int = 0,
) -> Comparison:
    """Find every row and column in which `target` differs from `source`.

    Rows are a multiset, and without `key_columns` the whole row is the key. `rules` are by column, such
    as `{"price": {"tolerance": 0.01}, "loaded_at": "ignore"}`. Both inputs are read twice, so they must
    give the same rows each time. A difference is a result; an error means that nothing could be said.
    """
    keys = (key_columns,) if isinstance(key_columns, str) else tuple(key_columns or ())
    by_column = {name: column_rule(name, rule) for name, rule in (rules or {}).items()}
    with quiet_query_logs(), wrap_spark_errors("compare the rows"):
        return reconcile(source, target, Validation(keys, buckets, sample, count_tolerance, by_column))


def prepare(source: DataFrame, target: DataFrame, settings: Validation) -> Reconciliation:
    """Pair the columns, which raises every mistake in `settings` without reading a row."""
    utc = is_utc(source.sparkSession)
    pairing = pair_columns(_columns(source, "source"), _columns(target, "target"), settings, utc=utc)
    return Reconciliation(pairing, (REASON in source.columns, REASON in target.columns))


def reconcile(
    source: DataFrame,
    target: DataFrame,
    settings: Validation,
    keep: Callable[[DataFrame], DataFrame] | None = None,
) -> Comparison:
    """Compare two tables. `keep` stores the rows of the second scan, so that `differences` needs no third."""
    plan = prepare(source, target, settings)
    sides = [_project(uncollated(rows), plan.side(n)) for n, rows in enumerate((source, target))]
    sums = _sum_buckets(sides, plan, bucketing.fine_count(settings.buckets))
    source_rows, target_rows = sum(sums.source_rows), sum(sums.target_rows)
    fraction = settings.sample
    if fraction is None:
        fraction = min(PRESETS["medium"]["sample"], SAMPLE_ROWS / max(source_rows, 1))
    sampled, suspects = bucketing.in_sample(fraction), sums.suspects()
    everything = sums.mostly_differs or source_rows + target_rows <= SMALL_ROWS

    def classify(wanted: list[str]) -> DataFrame:
        chosen = sides if everything else [_filter_late(rows, any_of(wanted)) for rows in sides]
        left, right = (rows.selectExpr(*plan.packed(n)) for n, rows in enumerate(chosen))
        both = _collapsed(left.union(right)) if sums.is_skewed else left.union(right)
        return _project(both, plan.classified(sampled))

    classified = classify([*suspects, sampled])
    if keep:
        classified = keep(classified.where("kind IS NOT NULL OR sampled OR repeated"))
    counts, examples = _count_kinds(classified.selectExpr(*plan.summarised()))
    unexplained = sums.differing and not any(counts[kind] for kind in (*KINDS, "tolerated"))
    if unexplained or counts["missing"] - counts["extra"] != source_rows - target_rows:
        hint = "Compare tables that are not being written to, without random values or the current time."
        raise RunError("could not compare the rows: they changed between the two scans", hint=hint)

    def differences() -> DataFrame:
        return _project((classified if keep else classify(suspects)).where(_DIFFERS), plan.differences())

    return Comparison(
        source_rows=source_rows,
        target_rows=target_rows,
        missing=counts["missing"],
        extra=counts["extra"],
        changed=counts["changed"],
        tolerated=counts["tolerated"],
        unreadable=counts["unreadable"],
        count_tolerance=settings.count_tolerance,
        key_columns=_key_names(plan),
        columns={pair.name: counts[str(n)] for n, pair in plan.values.items() if counts[str(n)]},
        schema=_schema(plan),
        buckets=_reported(sums, settings.buckets),
        sample=Sample(float(fraction), counts["sample rows"], counts["sample differing"]),
        examples=tuple(_example(kind, row, plan) for kind in KINDS for row in examples.get(kind, ())),
        warnings=tuple(_key_warnings(plan, counts["repeated"], everything, sums.is_skewed)),
        _differences=differences,
    )


def agreement(source: DataFrame, target: DataFrame, settings: Validation) -> Comparison:
    """The comparison of these tables' columns, as if they had no rows. It runs no query."""
    plan = prepare(source, target, settings)
    counts = dict.fromkeys(("source_rows", "target_rows", *KINDS, "tolerated", "unreadable"), 0)
    return Comparison(
        **counts,
        count_tolerance=settings.count_tolerance,
        key_columns=_key_names(plan),
        columns={},
        schema=_schema(plan),
        buckets=(),
        sample=Sample(0.0, 0, 0),
        examples=(),
        warnings=(),
        _differences=lambda: reconcile(source.limit(0), target.limit(0), settings).differences,
    )


def _key_names(plan: Reconciliation) -> tuple[str, ...]:
    return tuple(pair.name for pair in plan.keys.values() if plan.pairing.keyed)


def _schema(plan: Reconciliation) -> SchemaCheck:
    retyped = {name: (str(a), str(b)) for name, (a, b) in plan.pairing.retyped.items()}
    return SchemaCheck(plan.pairing.missing, plan.pairing.extra, retyped)


def _columns(rows: DataFrame, side: str) -> Columns:
    if rows.isStreaming:
        raise SpecError(f"the {side} is a stream", hint="Compare two batch DataFrames.")
    names = Counter(name.lower() for name in rows.columns)
    if repeated := [name for name, count in names.items() if count > 1]:
        raise SpecError(f"the {side} has two columns named '{repeated[0]}'", hint="Rename or drop one.")
    if len(names) > MAX_COLUMNS:
        raise SpecError(f"the {side} has over {MAX_COLUMNS:,} columns", hint="Compare them in groups.")
    return {name: kind for name, kind in columns_of(rows).items() if name != REASON}


def uncollated(rows: DataFrame) -> DataFrame:
    """Text is compared byte by byte, even where a column's collation holds 'a' equal to 'A'."""
    fields = rows.schema.fields
    collated = {f.name for f in fields if getattr(f.dataType, "collation", "UTF8_BINARY") != "UTF8_BINARY"}
    if not collated:
        return rows
    plain = "CAST(CAST({0} AS BINARY) AS STRING) AS {0}"
    return rows.selectExpr(
        *((plain if f.name in collated else "{0}").format(identifier(f.name)) for f in fields)
    )


def _project(rows: DataFrame, projections: Iterable[Projection]) -> DataFrame:
    for projection in projections:
        rows = rows.selectExpr(*projection)
    return rows


def _filter_late(rows: DataFrame, condition: str) -> DataFrame:
    """A filter that Spark cannot push down, which would compute the key's hash once for each mention."""
    marked = rows.selectExpr("*", "spark_partition_id() AS fence")
    return marked.where(f"{condition} AND fence + spark_partition_id() >= 0")


def _sum_buckets(sides: list[DataFrame], plan: Reconciliation, count: int) -> bucketing.BucketComparison:
    # Summed before the union, so that scan, hash and sum are one loop of generated code.
    left, right = (
        rows.selectExpr(*plan.hashed())
        .groupBy(F.expr(bucketing.fine_bucket(count)).alias("bucket"))
        .agg(F.expr(f"array({', '.join(bucketing.SUMS)})").alias("sums"))
        .selectExpr(f"{side} AS side", "bucket", "sums")
        for side, rows in enumerate(sides)
    )
    found: tuple[dict[int, bucketing.Sums], ...] = ({}, {})
    for side, bucket, sums in left.union(right).collect():
        found[side][bucket] = sums
    return bucketing.compare_sums(found[0], found[1], count)


def _collapsed(rows: DataFrame) -> DataFrame:
    """Shrink a key with very many rows before one task receives it: matched rows become a mere count."""
    copies = [F.sum(name).alias(name) for name in ("sources", "targets")]
    notes = [
        F.expr(f"max(IF({name} > 0, notes, NULL))").alias(f"{name}_notes") for name in ("sources", "targets")
    ]
    distinct = rows.groupBy("key_hash", "key", "value").agg(*copies, *notes)
    value = "IF(sources = targets, NULL, value) AS value"
    note = "IF(sources = targets, NULL, IF(sources > targets, sources_notes, targets_notes)) AS notes"
    blanked = distinct.selectExpr("key_hash", "key", value, note, "sources", "targets")
    return blanked.groupBy("key_hash", "key", "value", "notes").agg(*copies)


def _count_kinds(rows: DataFrame) -> tuple[Counter[str], dict[str, list[Row]]]:
    """Counts by name, a changed column's name being its number, and examples by kind."""
    groups = rows.groupBy("kind", "changed", "sampled", "repeated", "unreadable", "example").agg(
        F.sum("copies").alias("copies"), F.sum("sources").alias("sources"), F.count("*").alias("found")
    )
    names = (
        "concat(array(kind, IF(sampled, 'sample rows', NULL), IF(repeated, 'repeated', NULL), "
        f"IF(sampled AND {_DIFFERS}, 'sample differing', NULL), IF(unreadable, 'unreadable', NULL)), "
        "split(coalesce(changed, ''), ','))"
    )
    amount = "CASE name WHEN 'sample rows' THEN sources WHEN 'repeated' THEN found ELSE copies END"
    examples = f"slice(sort_array(collect_list(IF(name = kind, example, NULL))), 1, {MAX_EXAMPLES})"
    named = groups.selectExpr("*", f"explode({names}) AS name").where("name != ''")
    totals = named.groupBy("name").agg(F.expr(f"sum({amount})"), F.expr(examples)).collect()
    return Counter({name: total for name, total, _ in totals}), {name: found for name, _, found in totals}


def _reported(sums: bucketing.BucketComparison, count: int) -> tuple[Bucket, ...]:
    differing = {number % count for number in sums.differing}
    return tuple(
        Bucket(sum(sums.source_rows[n::count]), sum(sums.target_rows[n::count]), n in differing)
        for n in range(count)
    )


def _example(kind: str, found: Row, plan: Reconciliation) -> Example:
    key = {pair.name: _typed(text, pair) for pair, text in zip(plan.keys.values(), found.key, strict=True)}
    names = [pair.name for pair in plan.values.values()]
    if kind != "changed":
        row = dict(zip(names, found.row, strict=True))
        return Example(kind, key, row=row, copies=abs(found.surplus), reason=found.reason)
    source, target = (found.row, found.other) if found.surplus > 0 else (found.other, found.row)
    changed = set(map(int, found.changed.split(",")))
    values = zip(plan.values, names, source, target, strict=True)
    return Example(kind, key, {name: (old, new) for n, name, old, new in values if n in changed})


def _typed(text: str | None, pair: Pair) -> str | int | None:
    """A whole-number key as a number; anything else stays text, which JSON cannot round."""
    whole = text and pair.kind.is_integer and text.isascii() and text.removeprefix("-").isdecimal()
    return int(text) if text and whole else text


def _key_warnings(plan: Reconciliation, repeated: int, exact: bool, skewed: bool) -> Iterable[str]:
    if plan.pairing.keyed and (repeated or skewed):
        yield repeated_key_warning(_key_names(plan), f"{'' if exact else 'at least '}{max(repeated, 1):,}")


def repeated_key_warning(key: Sequence[str], count: str) -> str:
    return (
        f"the key ({', '.join(key)}) is not unique: {count} of its values name several rows. "
        "Under such a value, unequal rows count as missing and extra, not as changed."
    )
