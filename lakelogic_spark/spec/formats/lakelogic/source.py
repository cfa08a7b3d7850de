"""Read a contract's `source` and `links`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lakelogic_spark.errors import Problem, suggest, warning
from lakelogic_spark.spec.formats.lakelogic import live, periods
from lakelogic_spark.spec.formats.schema import no_effect
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import FORMATS, check_options
from lakelogic_spark.spec.settings import Settings, SettingsList
from lakelogic_spark.spec.source import Link, Partition, Selection, SourceSpec
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.sql.scanning import fault
from lakelogic_spark.sql.types import find

_UNREAD_TYPES = ("iceberg", "dlt", "sftp")
_NOT_FORMATS = ("", "table", "landing", "file", "stream", "database", "sql", *_UNREAD_TYPES)


def build_source(
    source: Settings, dataset: str | None, problems: list[Problem]
) -> tuple[SourceSpec, Selection]:
    if source.get("type") in _UNREAD_TYPES:
        hint = "Land the data in files or a table, or pass a DataFrame to run_contract."
        problems.append(Problem(f"source type '{source['type']}' is not supported", source.at("type"), hint))
    strategy = source.get("watermark_strategy")
    if strategy == "manifest":
        hint = "Use max_target with watermark_field, delta_version, or source.partition."
        message = f"watermark_strategy '{strategy}' is not supported"
        problems.append(Problem(message, source.at("watermark_strategy"), hint))
    if source.section("post_ingestion").get("action", "retain") != "retain":
        hint = "Source files are never moved or deleted; 'load_mode: incremental' reads each once."
        problems.append(no_effect("post_ingestion", source.key_at("post_ingestion"), hint))
    window = periods.read_window(source, problems)
    mode = "full" if window else source.get("load_mode", "full")
    if mode == "full" and not window and ("watermark_field" in source or strategy == "delta_version"):
        message = "a full load uses no watermark"
        problems.append(warning(message, source.where, "Set 'load_mode: incremental'."))
    for key in ("changed_files", "deletes"):
        if mode == "full" and key in source:
            message = f"'{key}' has no effect on a full load"
            problems.append(warning(message, source.key_at(key), "Set 'load_mode: incremental'."))
    read, partition = _own_source(source, dataset, problems), source.section("partition")
    selection = Selection(
        source.where,
        mode,
        source.get("watermark_field"),
        strategy == "delta_version",
        _partition(partition, problems) if partition else None,
        source.get("empty_behavior"),
        source.get("changed_files"),
        source.get("deletes", "warn"),
        overlap=periods.read_overlap(source, problems),
        window=window,
        is_stream=source.get("type") == "stream",
    )
    problems += _watermark_problems(source, read, selection)
    return replace(read, pattern=read.pattern or partition.get("file_pattern")), selection


def _own_source(source: Settings, dataset: str | None, problems: list[Problem]) -> SourceSpec:
    if source.get("type") == "stream":
        read = live.read_topic(source, problems)
    elif live.is_database(source):
        read = live.read_database(source, dataset, source.get("query"), problems)
    elif source.get("query") or source.get("type") == "sql":
        read = _query(source, problems)
    else:
        return _source(source, problems)
    return replace(read, flatten_nested=_flatten(source))


def _query(source: Settings, problems: list[Problem]) -> SourceSpec:
    where = source.at("query")
    if not source.get("query"):
        problems.append(Problem("a source of type sql needs a 'query'", source.at("type"), "Add one."))
    elif reason := fault(source["query"], query=True):
        problems.append(Problem(f"this SQL {reason}", where, "Write exactly one query."))
    if "path" in source:
        hint = "Remove it; or, if it is a database's URL, set 'type: database'."
        problems.append(warning("'path' is not read, since there is a 'query'", source.key_at("path"), hint))
    for key in (
        key for key in ("format", "pattern", "partition", "changed_files", "deletes") if key in source
    ):
        problems.append(Problem(f"'{key}' does not apply to a query", source.key_at(key), "Remove it."))
    options = source.section("options")
    problems += check_options(options, "table", options.key_at)
    return SourceSpec(Location("", where), options=options, sql=source.get("query"))


def _watermark_problems(source: Settings, read: SourceSpec, selection: Selection) -> Iterator[Problem]:
    is_followed = selection.load_mode != "full" and bool(selection.watermark_field)
    if selection.overlap is not None and not (read.connection and is_followed):
        message = "watermark_overlap is for an increment from a database"
        hint = "Remove it; a Delta table can be followed by its versions, which miss no row."
        yield Problem(message, source.key_at("watermark_overlap"), hint)
    if selection.by_version and (read.connection or read.sql or read.topic):
        message = f"{read} is not a Delta table, so it has no versions"
        yield Problem(message, source.at("watermark_strategy"), "Remove watermark_strategy.")
    if read.connection and selection.load_mode == "incremental" and not is_followed:
        hint = "Name a timestamp, date or number that rises with each change."
        yield Problem("an increment from a database needs a watermark_field", source.at("load_mode"), hint)
    if read.connection and is_followed and selection.overlap is None:
        message = "a row that commits after one with a higher watermark was read will never be loaded"
        hint = "Set watermark_overlap to more than the longest transaction takes, such as 10m."
        yield warning(message, source.key_at("watermark_field"), hint)


def build_links(items: SettingsList, dataset: str | None, problems: list[Problem]) -> tuple[Link, ...]:
    links: dict[str, Link] = {}
    for item in items:
        if find(item["name"], [*links, "source", dataset or "source"]):
            message = f"the name '{item['name']}' is taken"
            problems.append(Problem(message, item.at("name"), "Give the link another."))
        if "path" in item and live.is_database(item):
            links[item["name"]] = _database_link(item, problems)
            continue
        if "table" in item and "path" in item:
            message = "'path' is not read, since the link has a 'table'"
            problems.append(warning(message, item.key_at("path"), "Keep one."))
        if "query" in item and "filter" in item:
            message = "'filter' is not used beside 'query'"
            problems.append(warning(message, item.key_at("filter"), "Move it into the query."))
        links[item["name"]] = Link(item["name"], _source(item, problems), item)
    return tuple(links.values())


def _database_link(item: Settings, problems: list[Problem]) -> Link:
    """With no `table`, the database runs the `query`. Beside one, Spark runs it over that table."""
    query, settings = None if "table" in item else item.get("query"), Settings(item.where)
    for key in (key for key in item if key != "query" or not query):
        settings.take(key, item)
    if "query" in settings and "filter" in settings:
        message = "'filter' is not used beside 'query'"
        problems.append(warning(message, item.key_at("filter"), "Move it into the query."))
    if query and "{link}" in query:
        problems.append(Problem("{link} stands for no table", item.at("query"), "Name it in 'table'."))
    read = live.read_database(item, item.get("table", item["name"]), query, problems)
    return Link(item["name"], replace(read, flatten_nested=_flatten(item)), settings)


def _source(settings: Settings, problems: list[Problem]) -> SourceSpec:
    key = "table" if "table" in settings else "path"
    text, kind = settings.get(key, ""), settings.get("type", "").lower()
    is_name = key == "table" or (kind == "table" and "/" not in text)
    location = Location(
        text if not text or Location(text).is_table or not is_name else f"table:{text}", settings.at(key)
    )
    names_format = "format" not in settings and kind not in _NOT_FORMATS
    format_key = "type" if names_format else "format"
    stated = settings.get(format_key, "").lower() or None
    if stated and stated not in FORMATS:
        message = f"format '{stated}' is not supported"
        problems.append(Problem(message, settings.at(format_key), suggest(stated, FORMATS)))
        stated = None
    options = settings.section("options")
    problems += check_options(options, stated, options.key_at)
    return SourceSpec(
        location, None if location.is_table else stated, options, settings.get("pattern"), _flatten(settings)
    )


def _flatten(settings: Settings) -> bool | tuple[str, ...]:
    flatten = settings.get("flatten_nested", False)
    if not isinstance(flatten, SettingsList):
        return bool(flatten)
    switch = parse_bool(flatten[0]) if len(flatten) == 1 else None
    return tuple(flatten) if switch is None else switch


def _partition(settings: Settings, problems: list[Problem]) -> Partition:
    codes = set(re.findall("%(.)", settings["format"]))
    if "Y" not in codes or not codes <= set("YmdHM"):
        message = "partition format needs %Y, and may use %m, %d, %H and %M"
        problems.append(Problem(message, settings.at("format"), "Write it like y_%Y/m_%m/d_%d."))
    start, end = (periods.read_day(settings, key, problems) for key in ("start_date", "end_date"))
    return Partition(settings["format"], settings.get("lookback_days"), start, end, settings.where)
