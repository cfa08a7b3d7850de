"""Read a contract's `source` and `links`."""

import datetime
import re
from dataclasses import replace

from lakelogic_spark.errors import Problem, suggest, warning
from lakelogic_spark.spec.formats.schema import no_effect
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import FORMATS, check_options
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.source import Link, Partition, Selection, SourceSpec
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.sql.types import find

_UNREAD_TYPES = ("iceberg", "stream", "database", "dlt", "sftp")


_UNUSED_STRATEGIES = ("lookback", "date_range", "manifest")


def build_source(source: Settings, problems: list[Problem]) -> tuple[SourceSpec, Selection]:
    if source.get("type") in _UNREAD_TYPES:
        hint = "Land the data in files or a table, or pass a DataFrame to run_contract."
        problems.append(Problem(f"source type '{source['type']}' is not supported", source.at("type"), hint))
    strategy = source.get("watermark_strategy")
    if strategy in _UNUSED_STRATEGIES:
        hint = "Use max_target with watermark_field, delta_version, or source.partition."
        message = f"watermark_strategy '{strategy}' is not supported"
        problems.append(Problem(message, source.at("watermark_strategy"), hint))
    if source.section("post_ingestion").get("action", "retain") != "retain":
        hint = "Source files are never moved or deleted; 'load_mode: incremental' reads each once."
        problems.append(no_effect("post_ingestion", source.key_at("post_ingestion"), hint))
    mode = source.get("load_mode", "full")
    if mode == "full" and ("watermark_field" in source or strategy == "delta_version"):
        message = "a full load uses no watermark"
        problems.append(warning(message, source.where, "Set 'load_mode: incremental'."))
    for key in ("changed_files", "deletes"):
        if mode == "full" and key in source:
            message = f"'{key}' has no effect on a full load"
            problems.append(warning(message, source.key_at(key), "Set 'load_mode: incremental'."))
    read = _source(source, problems)
    partition = source.section("partition")
    return replace(read, pattern=read.pattern or partition.get("file_pattern")), Selection(
        source.where,
        mode,
        source.get("watermark_field"),
        strategy == "delta_version",
        _partition(partition, problems) if partition else None,
        source.get("empty_behavior"),
        source.get("changed_files"),
        source.get("deletes", "warn"),
    )


def build_links(items: SettingsList, dataset: str | None, problems: list[Problem]) -> tuple[Link, ...]:
    links: dict[str, Link] = {}
    for item in items:
        if find(item["name"], [*links, "source", dataset or "source"]):
            message = f"the name '{item['name']}' is taken"
            problems.append(Problem(message, item.at("name"), "Give the link another."))
        if "table" in item and "path" in item:
            message = "'path' is not read, since the link has a 'table'"
            problems.append(warning(message, item.key_at("path"), "Keep one."))
        if "query" in item and "filter" in item:
            message = "'filter' is not used beside 'query'"
            problems.append(warning(message, item.key_at("filter"), "Move it into the query."))
        links[item["name"]] = Link(item["name"], _source(item, problems), item)
    return tuple(links.values())


def _source(settings: Settings, problems: list[Problem]) -> SourceSpec:
    key = "table" if "table" in settings else "path"
    text, kind = settings.get(key, ""), settings.get("type", "").lower()
    is_name = key == "table" or (kind == "table" and "/" not in text)
    location = Location(
        text if not text or Location(text).is_table or not is_name else f"table:{text}", settings.at(key)
    )
    names_format = "format" not in settings and kind not in ("", "table", "landing", "file", *_UNREAD_TYPES)
    format_key = "type" if names_format else "format"
    stated = settings.get(format_key, "").lower() or None
    if stated and stated not in FORMATS:
        message = f"format '{stated}' is not supported"
        problems.append(Problem(message, settings.at(format_key), suggest(stated, FORMATS)))
        stated = None
    options = settings.section("options")
    problems += check_options(options, stated, options.key_at)
    flatten = settings.get("flatten_nested", False)
    if isinstance(flatten, SettingsList):
        switch = parse_bool(flatten[0]) if len(flatten) == 1 else None
        flatten = tuple(flatten) if switch is None else switch
    return SourceSpec(
        location, None if location.is_table else stated, options, settings.get("pattern"), flatten
    )


def _partition(settings: Settings, problems: list[Problem]) -> Partition:
    def day(key: str) -> datetime.date | None:
        try:
            return datetime.date.fromisoformat(settings[key]) if key in settings else None
        except ValueError:
            problems.append(Problem(f"{key} is not a date", settings.at(key), "Write it like 2024-01-31."))
            return None

    codes = set(re.findall("%(.)", settings["format"]))
    if "Y" not in codes or not codes <= set("YmdHM"):
        message = "partition format needs %Y, and may use %m, %d, %H and %M"
        problems.append(Problem(message, settings.at("format"), "Write it like y_%Y/m_%m/d_%d."))
    days = settings.get("lookback_days"), day("start_date"), day("end_date")
    return Partition(settings["format"], *days, settings.where)
