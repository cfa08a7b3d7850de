"""A contract's source and links."""

from __future__ import annotations

import datetime
import re
from dataclasses import dataclass, replace

from lakelogic_spark.errors import FilePosition, Problem, suggest, warning
from lakelogic_spark.spec.formats.yaml import Map, Seq
from lakelogic_spark.spec.inputs import Input
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import FORMATS, check_options
from lakelogic_spark.sql.types import find

_UNREAD_TYPES = ("iceberg", "stream", "database", "dlt", "sftp")
_UNUSED_STRATEGIES = ("lookback", "date_range", "manifest")


@dataclass(frozen=True)
class Partition:
    """Which dated folders to read."""

    format: str
    lookback_days: int | None
    start: datetime.date | None
    end: datetime.date | None
    where: FilePosition


@dataclass(frozen=True)
class SourceSpec:
    """`input.location` is empty when the caller is to supply the data."""

    input: Input
    where: FilePosition
    load_mode: str = "full"
    watermark_field: str | None = None
    by_version: bool = False
    partition: Partition | None = None
    empty_behavior: str | None = None


@dataclass(frozen=True)
class Link:
    name: str
    input: Input
    settings: Map


def moved(source: Input, text: str) -> Input:
    """`source` read from another place. The format follows that place, if it has an extension of its own."""
    location = Location(text)
    extensions = [
        re.sub(r"^.*?(\.\w+)?(\.gz)?/?$", r"\1", a.text.rpartition("/")[2]).lower()
        for a in (source.location, location)
    ]
    if not location.is_table and not source.location.is_table and extensions[0] == extensions[1] != "":
        return replace(source, location=location)
    return replace(source, location=location, format=None)


def build_source(source: Map, problems: list[Problem]) -> SourceSpec:
    if source.get("type") in _UNREAD_TYPES:
        hint = "Land the data in files or a table, or pass a DataFrame to run_contract."
        problems.append(Problem(f"source type '{source['type']}' is not supported", source.at("type"), hint))
    strategy = source.get("watermark_strategy")
    if strategy in _UNUSED_STRATEGIES:
        hint = "Use max_target with watermark_field, delta_version, or source.partition."
        problems.append(
            Problem(
                f"watermark_strategy '{strategy}' is not supported", source.at("watermark_strategy"), hint
            )
        )
    if source.section("post_ingestion").get("action", "retain") != "retain":
        hint = "Source files are never moved or deleted; 'load_mode: incremental' reads each once."
        problems.append(warning("'post_ingestion' has no effect here", source.key_at("post_ingestion"), hint))
    mode = source.get("load_mode", "full")
    if mode == "full" and ("watermark_field" in source or strategy == "delta_version"):
        problems.append(
            warning("a full load uses no watermark", source.where, "Set 'load_mode: incremental'.")
        )
    read = _input(source, problems)
    partition = source.section("partition")
    return SourceSpec(
        replace(read, pattern=read.pattern or partition.get("file_pattern")),
        source.where,
        mode,
        source.get("watermark_field"),
        strategy == "delta_version",
        _partition(partition, problems) if partition else None,
        source.get("empty_behavior"),
    )


def build_links(items: Seq, dataset: str | None, problems: list[Problem]) -> tuple[Link, ...]:
    links: dict[str, Link] = {}
    for item in items:
        if find(item["name"], [*links, "source", dataset or "source"]):
            problems.append(
                Problem(f"the name '{item['name']}' is taken", item.at("name"), "Give the link another.")
            )
        if "table" in item and "path" in item:
            problems.append(
                warning("'path' is not read, since the link has a 'table'", item.key_at("path"), "Keep one.")
            )
        links[item["name"]] = Link(item["name"], _input(item, problems), item)
    return tuple(links.values())


def _input(settings: Map, problems: list[Problem]) -> Input:
    key = "table" if "table" in settings else "path"
    text, kind = settings.get(key, ""), settings.get("type", "").lower()
    is_name = key == "table" or (kind == "table" and "/" not in text)
    location = Location(
        text if not text or Location(text).is_table or not is_name else f"table:{text}", settings.at(key)
    )
    format_key = (
        "format"
        if "format" in settings or kind in ("", "table", "landing", "file", *_UNREAD_TYPES)
        else "type"
    )
    stated = settings.get(format_key, "").lower() or None
    if stated and stated not in FORMATS:
        problems.append(
            Problem(f"format '{stated}' is not supported", settings.at(format_key), suggest(stated, FORMATS))
        )
        stated = None
    options = settings.section("options")
    problems += check_options(options, stated, options.key_at)
    flatten = settings.get("flatten_nested", False)
    if isinstance(flatten, Seq):
        switch = (
            {"true": True, "yes": True, "false": False, "no": False}.get(str(flatten[0]).lower())
            if len(flatten) == 1
            else None
        )
        flatten = tuple(flatten) if switch is None else switch
    return Input(location, None if location.is_table else stated, options, settings.get("pattern"), flatten)


def _partition(settings: Map, problems: list[Problem]) -> Partition:
    def day(key: str) -> datetime.date | None:
        try:
            return datetime.date.fromisoformat(settings[key]) if key in settings else None
        except ValueError:
            problems.append(Problem(f"{key} is not a date", settings.at(key), "Write it like 2024-01-31."))
            return None

    codes = set(re.findall("%(.)", settings["format"]))
    if "Y" not in codes or not codes <= set("YmdHM"):
        problems.append(
            Problem(
                "partition format needs %Y, and may use %m, %d, %H and %M",
                settings.at("format"),
                "Write it like y_%Y/m_%m/d_%d.",
            )
        )
    return Partition(
        settings["format"],
        settings.get("lookback_days"),
        day("start_date"),
        day("end_date"),
        settings.where,
    )
