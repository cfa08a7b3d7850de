"""The parts of a page that show a validation."""

from collections.abc import Sequence

from lakelogic_spark.reports.html.parts import Html, bar, markup, section, table, tag, tiles, value
from lakelogic_spark.reports.validation import Example, ValidationResult


def validation(result: ValidationResult) -> Html:
    figures = [
        ("source rows", result.source_rows, ""),
        ("target rows", result.target_rows, ""),
        *((kind, getattr(result, kind), "bad") for kind in ("missing", "extra", "changed")),
        *([("within tolerance", result.tolerated, "warn")] if result.tolerated else []),
    ]
    schema = [(name, "only in the source") for name in result.schema.missing]
    schema += [(name, "only in the target") for name in result.schema.extra]
    schema += [(n, f"{a} in the source, {b} in the target") for n, (a, b) in result.schema.retyped.items()]
    worst = sorted(result.columns.items(), key=lambda entry: -entry[1])
    columns = ((name, count, bar([(count, "bad")], result.changed)) for name, count in worst)
    by_kind = {
        kind: [e for e in result.examples if e.kind == kind] for kind in ("changed", "missing", "extra")
    }
    return markup(
        tiles(figures),
        _buckets(result),
        section("Schema", table(("", ""), schema)),
        section("Changed rows by column", table(("column", "rows", ""), columns)),
        section(_some("Changed rows", by_kind["changed"], result.changed), _side_by_side(by_kind["changed"])),
        section(
            _some("Missing from the target", by_kind["missing"], result.missing), _rows(by_kind["missing"])
        ),
        section(_some("Extra in the target", by_kind["extra"], result.extra), _rows(by_kind["extra"])),
    )


def _buckets(result: ValidationResult) -> Html:
    cells = []
    for number, bucket in enumerate(result.buckets):
        tone = "bad" if bucket.differs else "good" if bucket.source_rows else "plain"
        counts = f"bucket {number}: {bucket.source_rows:,} source rows, {bucket.target_rows:,} target rows"
        cells.append(tag(f"span.{tone}", "≠" if bucket.differs else "", title=counts))
    differing, sample = sum(bucket.differs for bucket in result.buckets), result.sample
    legend = (
        "Rows are spread by their key's hash. Red buckets differ, green ones match, grey ones are empty. "
        f"Rows sampled: {sample.rows:,}; differing: {sample.differing:,}."
    )
    title = f"Buckets: {differing:,} of {len(result.buckets):,} differ"
    return section(title, tag("div.map", cells), tag("small", legend))


def _some(title: str, examples: Sequence[Example], total: int) -> str:
    shown = sum(example.copies for example in examples)
    return title if shown >= total else f"{title}: {shown:,} of {total:,}"


def _side_by_side(examples: Sequence[Example]) -> Html:
    keys = list(examples[0].key) if examples else []
    lines = (
        (*map(value, example.key.values()), name, value(old, "good"), value(new, "bad"))
        for example in examples
        for name, (old, new) in example.columns.items()
    )
    return table([*keys, "column", "source", "target"], lines)


def _rows(examples: Sequence[Example]) -> Html:
    names = [*examples[0].key, *examples[0].row] if examples else []
    lines = (
        (*map(value, [*example.key.values(), *example.row.values()]), example.copies, example.reason)
        for example in examples
    )
    return table([*names, "copies", ""], lines)
