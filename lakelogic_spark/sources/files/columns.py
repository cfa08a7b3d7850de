"""What all formats share: columns united by name, partition folders, null_values and flatten_nested."""

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from urllib.parse import unquote

from pyspark.sql import DataFrame

from lakelogic_spark.compiler.casts import json_sql
from lakelogic_spark.compiler.casts.json_shape import Shape
from lakelogic_spark.errors import FilePosition, RunError, SpecError, suggest
from lakelogic_spark.sources.base import Batch
from lakelogic_spark.sources.files.json.reader import learn
from lakelogic_spark.sources.files.listing import Listing
from lakelogic_spark.spark.tables import columns_of
from lakelogic_spark.spec.read_options import read_options
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier, literal, literals
from lakelogic_spark.sql.types import BIGINT, DATE, INT, STRING, DataType, find

TEXT_COLUMNS = (hidden.FILE, hidden.RAW, hidden.CAUSE)
_CARRIED = (hidden.MESSAGE_KEY, hidden.ODD, *TEXT_COLUMNS)
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def data_columns(frame: DataFrame) -> list[str]:
    return [name for name in frame.columns if name not in _CARRIED]


def with_data(frame: DataFrame, columns: Mapping[str, str]) -> DataFrame:
    """These data columns, then the frame's hidden ones."""
    selected = [f"{value} AS {identifier(name)}" for name, value in columns.items()]
    return frame.selectExpr(*selected, *(name for name in _CARRIED if name in frame.columns))


def unchanged(frame: DataFrame) -> dict[str, str]:
    return {name: identifier(name) for name in data_columns(frame)}


def united(frames: Sequence[DataFrame]) -> tuple[DataFrame, list[str]]:
    """Frames of text columns as one, matched by name ignoring case; and the columns that some lack."""
    if len(frames) == 1:
        return frames[0], []
    own = [{name.lower(): name for name in data_columns(frame)} for frame in frames]
    names: dict[str, str] = {}
    for columns in own:
        names |= {folded: name for folded, name in columns.items() if folded not in names}
    aligned = []
    for frame, columns in zip(frames, own, strict=True):
        values = {name: identifier(columns[key]) for key, name in names.items() if key in columns}
        aligned.append(with_data(frame, dict.fromkeys(names.values(), "CAST(NULL AS STRING)") | values))
    while len(aligned) > 1:
        aligned = [*aligned[2:], aligned[0].union(aligned[1])]
    return aligned[0], [
        name for folded, name in names.items() if any(folded not in columns for columns in own)
    ]


def with_partitions(
    frame: DataFrame,
    paths: Mapping[str, str],
    expected: Mapping[str, DataType],
    stored: Mapping[str, DataType],
    *,
    typed: bool,
) -> DataFrame:
    """Add a column for each `name=value` folder. `paths` maps each file to its part under the location."""
    folders: dict[str, list[str]] = {}
    for below in paths.values():
        for name, value in re.findall(r"(?:^|(?<=/))([^/=]+)=([^/]*)/", below):
            folders.setdefault(name, []).append(value)
    columns = unchanged(frame)
    added: dict[str, str] = {}
    for name, values in folders.items():
        if find(unquote(name), columns):
            continue
        marker = literal(f"/{name}=")
        value = f"substring_index(substring_index({hidden.FILE}, {marker}, -1), '/', 1)"
        present = f"contains({hidden.FILE}, {marker}) AND {value} NOT IN ('', '{_NULL_FOLDER}')"
        if any("%" in written for written in values):
            value = (
                f"url_decode(regexp_replace(replace({value}, '+', '%2B'), '%(?![0-9A-Fa-f]{{2}})', '%25'))"
            )
        is_text = not typed or expected.get(find(name, expected) or "") == STRING
        held = stored.get(find(unquote(name), stored) or "", STRING)
        kind = STRING if is_text else _natural_type(set(values) - {"", _NULL_FOLDER}, held)
        value = f"IF({present}, try_cast({value} AS {kind.sql}), NULL)"
        known = find(unquote(name), added)
        added[known or unquote(name)] = f"coalesce({added[known]}, {value})" if known else value
    return with_data(frame, columns | added) if added else frame


def _natural_type(values: set[str], stored: DataType) -> DataType:
    """As Spark would infer it, except that 007 stays text, and so does 07 unless integers are `stored`."""
    if stored.is_integer:
        values = {re.sub("^0(?=[0-9]$)", "", value) for value in values}
    if not values:
        return stored if stored.is_integer or stored == DATE else STRING
    for kind, digits in ((INT, 8), (BIGINT, 17)):
        if all(re.fullmatch(f"0|-?[1-9][0-9]{{0,{digits}}}", value) for value in values):
            return kind
    try:
        are_dates = all(datetime.date.fromisoformat(value).isoformat() == value for value in values)
    except ValueError:
        return STRING
    return DATE if are_dates else STRING


def without_null_values(frame: DataFrame, null_values: Sequence[str]) -> DataFrame:
    if not null_values:
        return frame
    kinds, columns = columns_of(frame), unchanged(frame)
    for name, value in columns.items():
        if kinds[name] == STRING:
            spelt = literals(sorted({text.strip(" ") for text in null_values}))
            columns[name] = f"IF(trim({value}) IN ({spelt}), NULL, {value})"
    return with_data(frame, columns)


def flattened(
    frame: DataFrame,
    wanted: bool | Sequence[str],
    expected: Mapping[str, DataType],
    where: FilePosition | None,
) -> DataFrame:
    """Replace each object, at any depth and in JSON text too, by `parent_child` columns."""
    names = data_columns(frame)
    if isinstance(wanted, bool):
        # An object that the model names as a whole stays whole.
        chosen = [name for name in names if not find(name, expected)]
    else:
        if unknown := [name for name in wanted if not find(name, names)]:
            message = f"flatten_nested names no column '{unknown[0]}'"
            raise SpecError(message, where, suggest(unknown[0], names))
        chosen = [name for name in names if find(name, wanted)]
    kinds = columns_of(frame)
    texts = [name for name in chosen if kinds[name] == STRING]
    objects = _holding_objects(frame, texts) if isinstance(wanted, bool) else texts
    flat: list[tuple[str, str]] = []
    for name in names:
        if name in objects:
            frame, opened = _opened(frame, name, expected, where)
            flat += opened
        elif name in chosen:
            flat += _leaves(name, identifier(name), kinds[name], expected)
        else:
            flat.append((name, identifier(name)))
    seen: set[str] = set()
    for name, _ in flat:
        if name.lower() in seen:
            message = f"flatten_nested would make two columns named '{name}'"
            raise RunError(message, where, "List only the columns to flatten.")
        seen.add(name.lower())
    return with_data(frame, dict(flat))


def _leaves(
    name: str, value: str, kind: DataType, expected: Mapping[str, DataType]
) -> Iterator[tuple[str, str]]:
    if kind.kind != "struct":
        yield name, value
        return
    for key, child in kind.children:
        inner = (f"{name}_{key}", f"{value}.{identifier(key)}")
        yield from [inner] if find(inner[0], expected) else _leaves(*inner, child, expected)


def _holding_objects(frame: DataFrame, texts: Sequence[str]) -> list[str]:
    """The text columns in which a value, among the first 1,000 rows, looks like a JSON object."""
    if not texts:
        return []
    looks = [f"bool_or({identifier(name)} RLIKE {literal(json_sql.OBJECT_START)})" for name in texts]
    found = frame.limit(1000).selectExpr(*looks).collect()[0]
    return [name for name, is_object in zip(texts, found, strict=True) if is_object]


def _opened(
    frame: DataFrame, name: str, expected: Mapping[str, DataType], where: FilePosition | None
) -> tuple[DataFrame, list[tuple[str, str]]]:
    """Parse a column of JSON text. The text stays beside its parts if any of it is no object."""
    column, shape = identifier(name), Shape(fields={})
    texts = frame.selectExpr(f"{column} AS text").where("trim(text) != ''")
    clean = learn(shape, texts, f"column '{name}'", where)
    prefix = f"{name.lower()}_"
    inner = {key[len(prefix) :]: kind for key, kind in expected.items() if key.lower().startswith(prefix)}
    record = json_sql.RecordColumns(shape, inner)
    if not record.types:
        return frame, [(name, column)]
    text = f"IF({column} RLIKE {literal(shape.grammar())}, {column}, NULL)"
    expanded, columns = record.expanded(text, f"{len(frame.columns)}_")
    kept = [] if clean and len(record.keys) == len(record.types) else [(name, column)]
    for key, value in columns.items():
        kept += _leaves(f"{name}_{key}", value, record.types[key], expected)
    return frame.selectExpr("*", expanded), kept


def with_value_options(batch: Batch, spec: SourceSpec, expected: Mapping[str, DataType]) -> Batch:
    """Apply `flatten_nested` and `null_values` to rows that are at no location."""
    frame = batch.frame
    if spec.flatten_nested:
        frame = flattened(frame, spec.flatten_nested, expected, spec.where)
    return replace(batch, frame=without_null_values(frame, read_options(spec.options, None).null_values))


def with_options(batch: Batch, listing: Listing, spec: SourceSpec, expected: Mapping[str, DataType]) -> Batch:
    """Apply `flatten_nested` and `null_values`, and refuse a column with a name that is reserved for ours."""
    frame, where = batch.frame, listing.location.where
    names = frame.columns[: -3 if frame.columns[-1] == hidden.CAUSE else -1]
    if reserved := [name for name in names if hidden.is_hidden(name.lower())]:
        raise RunError(f"{listing.location} has a column with the reserved name '{reserved[0]}'", where)
    if spec.flatten_nested and (batch.files or batch.format in ("table", "delta")):
        frame = flattened(frame, spec.flatten_nested, expected, where)
    return replace(batch, frame=without_null_values(frame, listing.options.null_values))
