"""A contract's transformation steps."""

from __future__ import annotations

from dataclasses import dataclass

from lakelogic_spark.errors import FilePosition, Problem, warning
from lakelogic_spark.spec.formats.yaml import Map, Seq

CLEANING = (
    "rename", "filter", "deduplicate", "deduplicate_by_latest", "select", "drop", "cast", "trim", "lower",
    "upper", "coalesce", "map_values", "split", "explode",
)  # fmt: skip
ENRICHING = (
    "sql", "derive", "lookup", "join", "rollup", "pivot", "unpivot", "bucket", "json_extract", "date_diff",
    "date_range_explode",
)  # fmt: skip


@dataclass(frozen=True)
class Step:
    """`number` is the place in the contract's list, from 1. Bare SQL stands under `settings["sql"]`."""

    kind: str
    settings: Map
    phase: str
    number: int
    where: FilePosition

    @property
    def label(self) -> str:
        return f"step {self.number} ({self.kind})"


def build_steps(items: Seq, problems: list[Problem]) -> tuple[Step, ...]:
    """The steps in the order they run: those of the pre phase, then the others."""
    steps: list[Step] = []
    unplaced: list[Step] = []
    for number, item in enumerate(items, 1):
        kinds = [key for key in item if key in CLEANING + ENRICHING]
        if len(kinds) != 1:
            where = item.key_at(kinds[1]) if kinds else item.where
            hint = (
                "Start each with its own '- '."
                if kinds
                else f"Choose from: {', '.join(CLEANING + ENRICHING)}."
            )
            problems.append(
                Problem(f"a step takes one transform, and has {' and '.join(kinds) or 'none'}", where, hint)
            )
            continue
        kind = kinds[0]
        settings = item[kind]
        if not isinstance(settings, Map):
            settings = Map(item.at(kind))
            settings.take("sql", item, kind)
        phase = item.get("phase", "pre" if kind in CLEANING else "post")
        step = Step(kind, settings, phase, number, item.key_at(kind))
        passed = next(
            (s for s in steps if s.phase == "post" and ("phase" not in item or s in unplaced)), None
        )
        if phase == "pre" and passed:
            message = (
                f"{step.label} is a pre step, so it runs before {passed.label}, which is listed above it"
            )
            problems.append(warning(message, step.where, "Give both a 'phase' to settle the order."))
        steps.append(step)
        if "phase" not in item:
            unplaced.append(step)
    return tuple(sorted(steps, key=lambda step: step.phase == "post"))
