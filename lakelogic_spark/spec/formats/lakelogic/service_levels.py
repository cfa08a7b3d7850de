"""Read `service_levels`, and the `slo` of project files. Where both set a level, the contract's wins."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import fields, replace

from lakelogic_spark.errors import Problem
from lakelogic_spark.spec.formats import schema
from lakelogic_spark.spec.formats.lakelogic.periods import seconds_in
from lakelogic_spark.spec.formats.project import ProjectFiles, layer_names
from lakelogic_spark.spec.operations import (
    LOAD_TIME,
    Anomaly,
    Availability,
    Bound,
    Freshness,
    Schedule,
    ServiceLevels,
)
from lakelogic_spark.spec.settings import Settings, overlaid


def require_clear_gate(document: Settings) -> list[Problem]:
    """Call it before the schema's check. Who asks for a gate must not get none for a slip of the hand."""
    own = document.section("service_levels")
    switches = (key for key in own if key == "on_breach" or schema.near_miss(key, ["on_breach"]))
    if all(str(own[key]).lower() == "warn" for key in switches):
        return []
    return schema.check_strictly(document, "service_levels", "contract")


def build_service_levels(document: Settings, project: ProjectFiles, problems: list[Problem]) -> ServiceLevels:
    layers, where = layer_names(document, project), document.key_at("service_levels")
    slo = overlaid((file.section("slo") for file in project.files), Settings(where))
    own = overlaid((f.section("service_levels") for f in (*project.files, document)), Settings(where))
    is_gate, found = own.get("on_breach") == "fail", list[Problem]()

    def of_layer(key: str) -> Settings:
        named = (name for name in slo.section(key) if name.lower() in layers)
        return overlaid(map(slo.section(key).section, named), Settings(slo.key_at(key)))

    if not layers[0] and (unused := next((key for key in ("freshness", "row_count") if slo.get(key)), None)):
        message = f"slo.{unused} is set by layer, and this contract names none"
        problems.append(schema.Notice(message, document.where, "Set info.target_layer."))
    inherited = of_layer("row_count")
    if is_gate or "row_count" in own:
        inherited.pop("warn_only", None)
    counts = overlaid([inherited, own.section("row_count")], Settings(where))
    bounds = _bounds(counts, "min_rows", "max_rows")
    bounds |= _bounds(slo.section("quality"), "min_good_ratio", "max_quarantine_ratio")
    bounds |= _bounds(own.section("quality"), "min_good_ratio", "max_quarantine_ratio")
    if {"min_rows", "max_rows"} <= set(bounds) and bounds["min_rows"].value > bounds["max_rows"].value:
        found.append(Problem("min_rows is above max_rows", bounds["min_rows"].where, "Swap them."))
    severities = slo.section("quality").section("by_severity")
    freshness = {level.name: level for level in _project_freshness(of_layer("freshness"))}
    if level := _freshness(own, found):
        freshness[level.name] = level
    levels = ServiceLevels(
        tuple(freshness.values()),
        _availability(own, found),
        bounds,
        {
            name.lower(): bound
            for name in severities
            for bound in _bounds(severities.section(name), "min_good_ratio").values()
        },
        _anomaly([slo, counts], found),
        _schedule(slo.section("schedule"), project.environment, problems),
        is_gate,
        counts.get("warn_only", False),
    )
    problems += found if is_gate else map(schema.as_notice, found)
    if is_gate and not found and replace(levels, schedule=None) == ServiceLevels(is_gate=True):
        hint = "Add freshness, availability, row_count or quality."
        problems.append(schema.Notice("on_breach has no level to judge", own.key_at("on_breach"), hint))
    return levels


def _bounds(settings: Settings, *keys: str) -> dict[str, Bound]:
    return {key: Bound(float(settings[key]), settings.key_at(key)) for key in keys if key in settings}


def _project_freshness(settings: Settings) -> Iterator[Freshness]:
    for name, key, columns in (
        ("freshness", "max_delay_minutes", settings.entries("check_column") or [LOAD_TIME]),
        ("source_freshness", "max_source_delay_minutes", settings.entries("source_check_columns")),
    ):
        if key in settings:
            yield Freshness(name, tuple(columns), float(settings[key]) / 60, settings.key_at(key))


def _freshness(own: Settings, problems: list[Problem]) -> Freshness | None:
    if "freshness" not in own:
        return None
    settings, where = own.section("freshness"), own.key_at("freshness")
    text = str(settings.get("threshold", "") if isinstance(own["freshness"], Settings) else own["freshness"])
    if not (seconds := seconds_in(text) or seconds_in(f"{text}h")):
        message = f"the threshold of freshness cannot be '{text}'" if text else "freshness needs 'threshold'"
        problems.append(Problem(message, settings.at("threshold"), "Write it like 90m, 6h or 2d."))
        return None
    return Freshness("freshness", (settings.get("field", LOAD_TIME),), seconds / 3600, where)


def _availability(own: Settings, problems: list[Problem]) -> Availability | None:
    if "availability" not in own:
        return None
    settings, where = own.section("availability"), own.key_at("availability")
    percent = re.fullmatch(r"(100(?:\.0+)?|\d{1,2}(?:\.\d+)?) *%?", str(settings.get("threshold")))
    if not percent or "field" not in settings:
        hint = "Write it like {field: customer_id, threshold: 99.5}."
        problems.append(Problem("availability needs a 'field', and a 'threshold' in percent", where, hint))
        return None
    if 0 < float(percent[1]) <= 1 and "%" not in percent[0]:
        message = f"this threshold is {percent[1]} percent"
        hint = f"Write {float(percent[1]) * 100:g} if you mean a share, or else {percent[1]}%."
        problems.append(schema.Notice(message, settings.at("threshold"), hint))
    return Availability(settings["field"], float(percent[1]), where)


def _anomaly(owners: list[Settings], problems: list[Problem]) -> Anomaly | None:
    if not (stated := [owner for owner in owners if "anomaly" in owner]):
        return None
    settings = overlaid(
        (owner.section("anomaly") for owner in stated), Settings(stated[-1].key_at("anomaly"))
    )
    if not settings.get("enabled", True):
        return None
    given = {item.name: settings[item.name] for item in fields(Anomaly) if item.name in settings}
    given |= {key: float(given[key]) for key in ("min_ratio", "max_ratio") if key in given}
    anomaly = Anomaly(settings.where, **given)
    if anomaly.min_ratio > anomaly.max_ratio:
        problems.append(Problem("min_ratio is above max_ratio", settings.at("min_ratio"), "Swap them."))
        return None
    return anomaly


def _schedule(settings: Settings, environment: str | None, problems: list[Problem]) -> Schedule | None:
    completion, key = None, "expected_completion_utc"
    try:
        completion = datetime.time.fromisoformat(settings[key].zfill(5)) if key in settings else None
    except ValueError:
        problems.append(schema.Notice(f"{key} is not a time", settings.at(key), 'Write it like "05:30".'))
    if settings.get("timezone", "UTC").upper() not in ("UTC", "ETC/UTC", "GMT", "Z"):
        problems.append(
            schema.no_effect("schedule.timezone", settings.key_at("timezone"), "Times are in UTC.")
        )
    minutes, named = settings.get("warn_if_duration_exceeds_minutes"), tuple(settings.entries("environments"))
    if completion is None and minutes is None:
        return None
    only_in = () if environment in named else named
    return Schedule(settings.where, completion, None if minutes is None else float(minutes), only_in)
