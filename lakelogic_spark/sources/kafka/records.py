"""The JSON record in each message: its value, the row of a Debezium event, or a tombstone's key."""

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.casts import json_sql
from lakelogic_spark.compiler.casts.json_shape import MAX_STRING, TEXT
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.sources.files.encodings import is_utf8
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.quoting import literal
from lakelogic_spark.sql.types import STRING, DataType

MAX_MESSAGE = MAX_STRING
DELETE = "d"
NO_OBJECT = "the message is not exactly one valid JSON object"

_MEMBERS = DataType("map", children=(("key", STRING), ("value", STRING)))
_SCALAR = literal(rf"^(?:0|-?[1-9][0-9]*+|{TEXT})\z")
_OBJECT = literal(r"^\s*\{")
_BLANK = literal(r"^\s*\z")
_FRAMED = (
    "the message is binary, as a schema registry frames Avro and Protobuf: decode it for stream_contract"
)
_LARGE = f"the message has more than {MAX_MESSAGE:,} bytes, which Spark cannot parse"
_NO_VALUE = "the message has no value, which deletes its key only under 'load_mode: cdc'"
_NO_KEY = "the message has no value, and its key is neither a JSON object nor text for a key of one column"
_DEBEZIUM_CAUSES = {
    "event IS NULL": NO_OBJECT,
    "event['op'] IS NULL": "the message is no Debezium event, as it has no 'op'",
    "event['op'] = 't'": "the event truncates the table, which is not applied: empty the target yourself",
    "event['op'] NOT IN ('c', 'u', 'r', 'd')": "the event's op is none of c, u, r and d",
    "text IS NULL": "the event has no row in 'after', or for a delete in 'before'",
    "contains(value, '.connect.data.Decimal\"') OR contains(value, '.data.VariableScaleDecimal\"')": (
        "the event has decimals as bytes: set the connector's decimal.handling.mode to string"
    ),
    "event['op'] != 'd' AND contains(text, '\"__debezium_unavailable_value\"')": (
        "the event lacks a large value that did not change: set the table's REPLICA IDENTITY to FULL"
    ),
}


def records_of(messages: DataFrame, contract: Contract) -> DataFrame:
    """To a `key` and a `value` in bytes or text, add the record's `text` or the `cause` why there is none.

    Bytes that are not UTF-8 become hexadecimal. `op` and `changed_at` are NULL unless the message tells them.
    """
    assert contract.source.topic
    version, others = (
        messages.sparkSession.version,
        [n for n in messages.columns if n not in ("key", "value")],
    )
    key, value = "CAST(key AS STRING)", "CAST(value AS STRING)"
    is_framed = "substr(CAST(value AS BINARY), 1, 1) = X'00'"
    faults = (
        f"CASE WHEN octet_length(value) > {MAX_MESSAGE} THEN {literal(_LARGE)} "
        f"WHEN {is_framed} THEN {literal(_FRAMED)} "
        f"WHEN NOT {is_utf8(value, version)} THEN 'the message is not text in UTF-8' "
        f"WHEN {value} < '!' AND {value} RLIKE {_BLANK} THEN 'the message is empty' "
        f"WHEN value IS NULL THEN {_tombstone_fault(contract, key, version)} END"
    )
    checked = messages.selectExpr("*", f"stack(1, {faults}) AS cause")
    rows = checked.selectExpr(
        *others,
        "cause",
        f"IF({is_utf8(key, version)}, {key}, concat('0x', hex(key))) AS key",
        f"IF(cause IS NULL OR {is_utf8(value, version)}, {value}, concat('0x', hex(value))) AS value",
    )
    unmarked = "IF(startswith(value, '\\ufeff'), substr(value, 2), value)"
    rows = rows.selectExpr("*", f"IF(cause IS NULL, {unmarked}, NULL) AS text")
    op, changed_at, cause = "CAST(NULL AS STRING)", "CAST(NULL AS TIMESTAMP)", "cause"
    if contract.source.topic.is_debezium:
        rows = _events(rows)
        source = json_sql.opened("event['source']", _MEMBERS)
        micros = f"try_cast({source}['ts_us'] AS BIGINT)"
        millis = f"try_cast(coalesce({source}['ts_ms'], event['ts_ms']) AS BIGINT)"
        op, changed_at = "event['op']", f"timestamp_micros(coalesce({micros}, try_multiply({millis}, 1000)))"
        branches = " ".join(f"WHEN {sql} THEN {literal(why)}" for sql, why in _DEBEZIUM_CAUSES.items())
        cause = f"coalesce(cause, CASE WHEN value IS NULL THEN NULL {branches} END)"
    text = f"IF(value IS NULL, {_key_record(contract)}, text)" if contract.target.deletes else "text"
    return rows.selectExpr(
        *others,
        "key",
        "value",
        f"{text} AS text",
        f"{cause} AS cause",
        f"IF(value IS NULL, '{DELETE}', {op}) AS op",
        f"{changed_at} AS changed_at",
    )


def _events(rows: DataFrame) -> DataFrame:
    """Add each `event`'s members, and make its row the `text`. A converter may have put it in a `payload`."""
    top = json_sql.opened(f"IF({json_sql.is_object('text')}, text, NULL)", _MEMBERS)
    payload = json_sql.opened("top['payload']", _MEMBERS)
    outer = rows.selectExpr("*", f"stack(1, {top}) AS top").drop("text")
    events = outer.selectExpr("*", f"stack(1, IF(top['op'] IS NULL, coalesce({payload}, top), top)) AS event")
    return events.selectExpr("*", f"IF(event['op'] = '{DELETE}', event['before'], event['after']) AS text")


def _tombstone_fault(contract: Contract, key: str, version: str) -> str:
    if not contract.target.deletes:
        return literal(_NO_VALUE)
    has_form = "TRUE" if len(contract.target.key) == 1 else f"{key} RLIKE {_OBJECT}"
    return f"IF({is_utf8(key, version)} AND {has_form}, NULL, {literal(_NO_KEY)})"


def _key_record(contract: Contract) -> str:
    """A key is an object, bare or as a `payload`; or else the value of the primary key's one column."""
    is_wrapped = """contains(key, '"schema"') AND contains(key, '"payload"')"""
    key = f"coalesce(IF({is_wrapped}, {json_sql.opened('key', _MEMBERS)}['payload'], NULL), key)"
    name = Effects(contract).first_name(contract.target.key[0])
    as_string = f"to_json(map({literal(name)}, {key}))"
    opening = f"substring_index(to_json(map({literal(name)}, 0)), '0}}', 1)"
    return (
        f"CASE WHEN {key} RLIKE {_OBJECT} THEN {key} "
        f"WHEN {key} RLIKE {_SCALAR} THEN concat({opening}, {key}, '}}') ELSE {as_string} END"
    )
