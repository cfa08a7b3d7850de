"""A run's columns, for listeners: those that it reads and writes, their origins, and their drift."""

import os
from collections.abc import Iterator, Mapping

from lakelogic_spark.compiler.effects import effect_of
from lakelogic_spark.compiler.plan import Compiled
from lakelogic_spark.engine.events import JobFacts
from lakelogic_spark.engine.inputs import absolute_name
from lakelogic_spark.sources.base import Batch, Source
from lakelogic_spark.sources.registry import Data, open_source
from lakelogic_spark.spark.tables import data_columns
from lakelogic_spark.spec.contract import Contract, Step
from lakelogic_spark.sql.analysis import column_origins
from lakelogic_spark.sql.types import Columns, find

SOURCE = ""
"""The name of the source among the inputs; the others are links."""
_MAX_DRIFT = 20


def note_columns(
    facts: JobFacts,
    contract: Contract,
    compiled: Compiled,
    stored: Columns,
    source: Source,
    batches: Mapping[str, Batch],
    overrides: Mapping[str, Data],
) -> None:
    """`stored` are the target's columns, `batches` are by input, and `overrides` the caller's links."""
    columns = {role: data_columns(batch.frame) for role, batch in batches.items()}
    places, spark = {SOURCE: absolute_name(source)}, batches[SOURCE].frame.sparkSession
    for link in contract.links:
        given = overrides.get(find(link.name, overrides) or "")
        is_frame = not isinstance(given, str | os.PathLike | None)
        places[link.name] = link.name if is_frame else absolute_name(open_source(spark, link.source, given))
    facts.inputs, facts.output = {places[role]: columns[role] for role in places}, compiled.good.columns
    facts.origins = lambda column: [
        (places[role], name) for role, name in origins_of(contract, column, columns)
    ]
    new = [f"'{name}' is new" for name in facts.output if stored and not find(name, stored)]
    facts.drift = list(dict.fromkeys([*compiled.plan.drift, *new]))[:_MAX_DRIFT]
    if facts.drift and any(step.kind in ("python", "pivot") for step in contract.steps):
        facts.drift = ["some have changed; their names may come from the data"]


def origins_of(contract: Contract, column: str, inputs: Mapping[str, Columns]) -> list[tuple[str, str]]:
    """Each an input and one of its columns. What passes through Python cannot be traced."""
    names, found = {column.lower()}, list[tuple[str, str]]()
    for step in reversed(contract.steps):
        effect, before = effect_of(step), set[str]()
        if effect.is_code:
            return sorted(set(found))
        old_names = {new.lower(): old for old, new in effect.renames.items()}
        for name in names:
            if effect.query:
                made_of = {name, *column_origins(effect.query, name)}
                links = [link for link in inputs if link.lower() in effect.reads]
                found += [(link, origin) for link in links for origin in made_of]
                before |= made_of
            elif name in old_names:
                before.add(old_names[name])
            elif name in effect.writes:
                found += _fetched(step, name)
                before |= effect.reads
            else:
                before.add(name)
        names = before
    found += [(SOURCE, name) for name in names]
    spelt = ((role, find(name, inputs.get(find(role, inputs) or role, {}))) for role, name in found)
    return sorted({(find(role, inputs) or role, name) for role, name in spelt if name})


def _fetched(step: Step, name: str) -> Iterator[tuple[str, str]]:
    if step.kind == "lookup":
        yield step.settings["reference"], step.settings["value"]
    elif step.kind == "join":
        yield step.settings["reference"], name.removeprefix(step.settings.get("prefix", "").lower())
