"""Choose how each column of a table is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lakelogic_spark.compiler.writes.evolution import widens
from lakelogic_spark.databases.catalog import CatalogColumn, CatalogTable
from lakelogic_spark.databases.codecs import Codec, converted
from lakelogic_spark.databases.dialect import ExactDialect
from lakelogic_spark.errors import SpecError, suggest
from lakelogic_spark.spec.source import SourceSpec
from lakelogic_spark.sql.types import TIMESTAMP, TIMESTAMP_NTZ, DataType, find

_ZONELESS = ("timestamp", "datetime")


@dataclass(frozen=True)
class ColumnUse:
    """What a reader knows of its columns' use. All names are in lower case.

    Only those `needed` are read, unless that is None. Those `unproven` are left out of the hash. A column
    arrives in its `required` or `preferred` type if it can. Unless the preference `is_binding`, it yields
    to a usual type that is wider, or of another kind. `local_times` with no zone are TIMESTAMP_NTZ.
    """

    needed: Collection[str] | None = None
    unproven: Collection[str] = ()
    preferred: Mapping[str, DataType] = field(default_factory=dict)
    is_binding: bool = True
    required: Mapping[str, DataType] = field(default_factory=dict)
    local_times: Collection[str] = ()


@dataclass(frozen=True)
class ReadColumn:
    """`sql` is its value in the database, where `is_mapped` holds for the rows whose stand-in it replaces.

    `usual` is its type where nothing is preferred. `is_local` says that only `local_times` changed that.
    """

    source: CatalogColumn
    codec: Codec
    usual: DataType
    sql: str
    is_mapped: str
    is_read: bool
    is_hashed: bool
    is_local: bool

    @property
    def name(self) -> str:
        return self.source.name


def read_columns(
    dialect: ExactDialect, table: CatalogTable, spec: SourceSpec, use: ColumnUse, *, utc: bool
) -> list[ReadColumn]:
    names = [column.name for column in table.columns]
    stated = {}
    for name, (kind, where) in spec.types.items():
        if not (found := find(name, names)):
            raise SpecError(f"{spec} has no column '{name}'", where, suggest(name, names))
        stated[found] = (kind, where)

    def codec_for(column: CatalogColumn, kind: DataType) -> Codec | None:
        codec = dialect.codec(column, kind, utc=utc)
        return codec if codec.kind == kind else converted(codec, kind, utc=utc)

    columns = []
    for column in table.columns:
        folded, usual = column.name.lower(), dialect.codec(column, None, utc=utc)
        if column.name in stated:
            kind, where = stated[column.name]
            if not (chosen := codec_for(column, kind)):
                message = f"column '{column.name}' is {column.declared}, which cannot be read as {kind}"
                raise SpecError(
                    message, where, f"Choose {usual.kind} or string, or convert it under 'fields'."
                )
            usual = chosen
        codec, preferred = usual, use.required.get(folded) or use.preferred.get(folded)
        is_zoneless = column.base in _ZONELESS and usual.kind == TIMESTAMP and column.name not in stated
        is_local = folded in use.local_times and is_zoneless
        if is_local:
            codec = dialect.codec(column, TIMESTAMP_NTZ, utc=utc)
        elif preferred and preferred != usual.kind and column.name not in stated:
            wished = codec_for(column, preferred) or usual
            suits = widens(usual.kind, preferred) or not (
                wished.is_converted or widens(preferred, usual.kind)
            )
            codec = wished if use.is_binding or suits or folded in use.required else usual
        sql = dialect.quote(column.name)
        found_stand_ins = (dialect.stand_in(column, *entry) for entry in spec.stand_ins.items())
        mapped = [entry for entry in found_stand_ins if entry] if codec.can_be_odd else []
        if mapped:
            sql = f"(CASE {' '.join(f'WHEN {holds} THEN {value}' for holds, value in mapped)} ELSE {sql} END)"
        is_read = use.needed is None or folded in use.needed
        is_hashed, is_mapped = (
            is_read and folded not in use.unproven,
            " OR ".join(holds for holds, _ in mapped),
        )
        columns.append(ReadColumn(column, codec, usual.kind, sql, is_mapped, is_read, is_hashed, is_local))
    return columns
