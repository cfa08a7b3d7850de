"""Read the sources that are not at a location: a Kafka topic, and a database."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote

from lakelogic_spark.errors import Problem, keep_secret, suggest, warning
from lakelogic_spark.spec import topic
from lakelogic_spark.spec.formats.lakelogic.periods import seconds_in
from lakelogic_spark.spec.formats.schema import no_effect
from lakelogic_spark.spec.location import Location
from lakelogic_spark.spec.read_options import VALUE_OPTIONS, check_options
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.spec.source import DATABASE_URL, Connection, SourceSpec, url_passwords
from lakelogic_spark.spec.topic import Topic
from lakelogic_spark.spec.values import parse_bool
from lakelogic_spark.spec.variables import REFERENCE

_ACCESS = (
    "brokers", "connection_string", "group_id", "security_protocol", "sasl_mechanism", "sasl_username",
    "sasl_password", "ssl_ca_location",
)  # fmt: skip
_TOPIC_OPTIONS = (
    *_ACCESS, "kind", "topic", "starting_offsets", "trigger", "processing_time", "max_offsets_per_trigger",
    "envelope", "fail_on_data_loss", "checkpoint", "batch_size",
)  # fmt: skip
_CHOICES = {
    "kind": ("kafka", "eventhubs"),
    "trigger": ("available_now", "processing_time", "continuous"),
    "envelope": ("none", "debezium"),
    "security_protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl_mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
}
_BOUNDS = ("partition_lower_bound", "partition_upper_bound")
_DATABASE_OPTIONS = (
    "partition_column", "partition_num", *_BOUNDS, "fetch_size", "user", "password", "driver",
    "allow_row_security",
)  # fmt: skip
_FILES_ONLY = ("pattern", "partition", "changed_files", "deletes")


def is_database(settings: Settings) -> bool:
    return settings.get("type", "").lower() == "database" or bool(
        DATABASE_URL.match(settings.get("path", ""))
    )


def with_stream_defaults(document: Settings) -> None:
    """A topic is followed by its offsets unless each run replaces the target. A tombstone needs a code."""
    source, settings = document.section("source"), document.section("materialization")
    if source.get("type") != "stream":
        return
    strategy = settings.get("strategy", "append")
    is_debezium = str(source.section("options").get("envelope")).lower() == "debezium"
    if source.get("load_mode", "full") == "full" and strategy != "overwrite":
        source["load_mode"] = "incremental"
    has_changes = source.get("load_mode") == "cdc" or (is_debezium and strategy in ("merge", "scd2"))
    if has_changes and (source.section("options") or "path" in source):
        source.setdefault("cdc_op_field", topic.OPERATION)
    if is_debezium and strategy == "scd2" and "timestamp_field" not in settings.section("scd2"):
        source.setdefault("cdc_timestamp_field", topic.CHANGED_AT)


def read_topic(source: Settings, problems: list[Problem]) -> SourceSpec:
    """With no path and no options, the rows are left to `stream_contract`."""
    options = source.section("options")
    texts, values = _options(options, _TOPIC_OPTIONS, problems)
    problems += _refused(source, (*_FILES_ONLY, "query", "watermark_field"), "a stream")
    if not texts and "path" not in source:
        return SourceSpec(Location("", source.where), options=values)
    if source.get("format", "json").lower() not in ("json", "jsonl", "ndjson", "kafka"):
        hint = "Decode the messages in a streaming DataFrame, and pass that to stream_contract."
        problems.append(Problem("only messages in JSON can be read", source.at("format"), hint))
    problems += _topic_mistakes(source, texts)
    interval = None
    if texts.get("trigger", "available_now").lower() != "available_now":
        if (interval := seconds_in(texts.get("processing_time", "30s"))) is None:
            message = f"processing_time cannot be '{texts['processing_time']}'"
            problems.append(Problem(message, options.at("processing_time"), "Write it like '30 seconds'."))
    elif "processing_time" in texts:
        hint = "To keep running, set 'trigger: processing_time'."
        problems.append(no_effect("processing_time", options.key_at("processing_time"), hint))
    found = Topic(
        texts.get("topic") or _reference(source.get("path", "")).removeprefix(topic.SCHEME),
        options.at("topic") if "topic" in texts else source.at("path"),
        {name: text for name, text in texts.items() if name in _ACCESS},
        _start(options, problems),
        _count(options, "max_offsets_per_trigger", problems),
        interval,
        texts.get("envelope", "").lower() == "debezium",
        _switch(options, "fail_on_data_loss", True, problems),
    )
    return SourceSpec(Location("", found.where), options=values, topic=found)


def _topic_mistakes(source: Settings, texts: Mapping[str, str]) -> Iterator[Problem]:
    options = source.section("options")
    for name, choices in _CHOICES.items():
        text = texts.get(name, choices[0])
        is_late = name in _ACCESS and REFERENCE.search(text)
        if text.lower() not in map(str.lower, choices) and not is_late:
            yield Problem(f"{name} cannot be '{text}'", options.at(name), suggest(text, choices))
    is_hub = texts.get("kind", "").lower() == "eventhubs" or "connection_string" in texts
    if (needed := "connection_string" if is_hub else "brokers") not in texts:
        example = "env:EVENT_HUB" if is_hub else "host:9092"
        yield Problem(
            f"the stream needs the option '{needed}'", options.where, f"Write '{needed}: {example}'."
        )
    if not (is_hub or "topic" in texts or "path" in source):
        yield Problem("the stream names no topic", options.where, "Add the option 'topic'.")
    if "topic" in texts and source.get("path", texts["topic"]).removeprefix(topic.SCHEME) != texts["topic"]:
        yield warning("'path' is not read, since there is a 'topic'", source.key_at("path"), "Keep one.")
    if ("sasl_username" in texts) != ("sasl_password" in texts):
        yield Problem("sasl_username and sasl_password go together", options.where, "Add the other.")
    yield from _written_secrets(options, texts, ("sasl_password", "connection_string"))


def _start(options: Settings, problems: list[Problem]) -> str | dict[int, int]:
    stated = options.get("starting_offsets") or "earliest"
    if str(stated).lower() in ("earliest", "latest"):
        return str(stated).lower()
    try:
        offsets = stated if isinstance(stated, Mapping) else json.loads(stated)
        if isinstance(first := next(iter(offsets.values())), Mapping) and len(offsets) == 1:
            offsets = first  # Spark's spelling has the topic's name around them.
        return {int(partition): int(offset) for partition, offset in offsets.items()}
    except (ValueError, TypeError, AttributeError, StopIteration):
        hint = "Write earliest, latest, or an offset for each partition, such as {0: 120, 1: 98}."
        problems.append(
            Problem(f"starting_offsets cannot be '{stated}'", options.at("starting_offsets"), hint)
        )
        return "earliest"


def read_database(
    settings: Settings, table: str | None, query: str | None, problems: list[Problem]
) -> SourceSpec:
    """A source or a link that reads the `query`, or else the `table`."""
    options, where = settings.section("options"), settings.at("path")
    texts, values = _options(options, _DATABASE_OPTIONS, problems)
    problems += _refused(settings, (*_FILES_ONLY, "format"), "a database")
    problems += _written_secrets(options, texts, ("password",))
    url = _reference(settings.get("path", ""))
    if not (DATABASE_URL.match(url) or url.startswith(("${", "{"))):
        hint = "Write 'path: env:NAME', for a variable with postgresql://user:password@host/db or a JDBC URL."
        problems.append(Problem("a database needs its URL as 'path'", where, hint))
    for password in (text for text in url_passwords(url) if not REFERENCE.fullmatch(text)):
        keep_secret(password), keep_secret(unquote(password))
        hint = "Put the URL in an environment variable, and write 'path: env:NAME'."
        problems.append(warning("the database's password is written in this file", where, hint))
    if not (query or table):
        hint = "Name the table in 'dataset', or write a 'query'."
        problems.append(Problem("nothing says what to read from the database", settings.where, hint))
    if "partition_num" in texts and "partition_column" not in texts:
        message = "partition_num needs a partition_column"
        problems.append(Problem(message, options.key_at("partition_num"), "Add one."))
    for name in (name for name in _BOUNDS if name in texts):
        problems.append(no_effect(name, options.key_at(name), "The bounds are asked of the database."))
    connection = Connection(
        url,
        where,
        texts.get("user"),
        texts.get("password"),
        texts.get("driver"),
        texts.get("partition_column"),
        _count(options, "partition_num", problems) or Connection.partitions,
        _count(options, "fetch_size", problems) or Connection.fetch_size,
    )
    return SourceSpec(
        Location("", where),
        options=values,
        sql=query.strip().rstrip("; \n") if query else None,
        table=None if query else table,
        connection=connection,
        allow_row_security=_switch(options, "allow_row_security", False, problems),
    )


def _options(
    options: Settings, known: Collection[str], problems: list[Problem]
) -> tuple[dict[str, str], Settings]:
    """The source's own options as text, and those that say how values are spelt."""
    texts, values = {}, Settings(options.where)
    for name, value in options.items():
        if name in VALUE_OPTIONS:
            values.take(name, options)
        elif name in known and value is not None:
            text = (
                ",".join(map(str, value)) if isinstance(value, list) else options.spellings.get(name, value)
            )
            texts[name] = _reference(str(text))
        elif name not in known and not name.startswith("x-"):
            hint = suggest(name, [*known, *VALUE_OPTIONS])
            problems.append(Problem(f"unknown option '{name}'", options.key_at(name), hint))
    problems += check_options(values, None, options.key_at)
    return texts, values


def _reference(text: str) -> str:
    """The contract format's `env:NAME` in our spelling.

    >>> _reference("env:BROKERS"), _reference("host:9092")
    ('${BROKERS}', 'host:9092')
    """
    return re.sub(r"^env:\s*([A-Za-z_]\w*)$", r"${\1}", text)


def _written_secrets(
    options: Settings, texts: Mapping[str, str], names: Collection[str]
) -> Iterator[Problem]:
    for name in (name for name in names if name in texts and not REFERENCE.fullmatch(texts[name])):
        keep_secret(texts[name])
        hint = f"Write '{name}: env:NAME', or in quotes {{{{secrets/SCOPE/KEY}}}}."
        yield Problem(f"{name} cannot be written in the file", replace(options.at(name), text=""), hint)


def _refused(settings: Settings, keys: Collection[str], what: str) -> Iterator[Problem]:
    for key in (key for key in keys if key in settings):
        yield Problem(f"'{key}' does not apply to {what}", settings.key_at(key), "Remove it.")


def _count(options: Settings, name: str, problems: list[Problem]) -> int | None:
    if options.get(name) is None:
        return None
    if re.fullmatch(r"[1-9][0-9_]{0,17}", text := str(options[name])):
        return int(text.replace("_", ""))
    problems.append(Problem(f"{name} cannot be '{text}'", options.at(name), "Write a whole number above 0."))
    return None


def _switch(options: Settings, name: str, default: bool, problems: list[Problem]) -> bool:
    stated = default if options.get(name) is None else options[name]
    if (switch := parse_bool(str(stated), switches=True, digits=True)) is None:
        problems.append(Problem(f"{name} cannot be '{stated}'", options.at(name), "Write true or false."))
    return default if switch is None else switch
