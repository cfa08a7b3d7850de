"""An increment from a database: the rows from a little below the highest watermark on, less those seen.

A row can commit after one with a higher watermark was read. So each run reads again from a `low` mark,
and keeps a digest of every row that the next run will meet again.
"""

import datetime
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from typing import Protocol

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.delta.attempts import START_AGAIN
from lakelogic_spark.delta.cursor import Cursor, Position
from lakelogic_spark.delta.seen import KEY_DIGEST, ROW_DIGEST
from lakelogic_spark.errors import Problem, RunError, SpecError, suggest, warning
from lakelogic_spark.reports.model import now
from lakelogic_spark.sources.base import Batch, NothingNew, Unread
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.quoting import identifier
from lakelogic_spark.sql.text import as_text
from lakelogic_spark.sql.types import DATE, Columns, DataType, find

Watermark = datetime.date | Decimal
"""A value of a watermark. A time has no zone."""

_DAY = datetime.timedelta(days=1)
_IS_AHEAD, _STAYS = hidden.PREFIX + "is_ahead", hidden.PREFIX + "stays"
_DIGEST, _COPIES, _COPY = (hidden.PREFIX + name for name in ("digest", "copies", "copy"))


class Followed(Protocol):
    """A table or a query of a database. Conditions are in the database's SQL."""

    name: str
    columns: Columns
    key: Sequence[str]

    def quote(self, name: str) -> str: ...

    def constant(self, value: Watermark) -> str: ...

    def highest(self, column: str, condition: str) -> str | None:
        """As text."""

    def count(self, condition: str) -> int: ...

    def fetch(self, condition: str, flags: dict[str, str]) -> Batch:
        """The rows that meet `condition`, stored. Each of `flags` is a column that is 1 where it holds."""


@dataclass
class DatabaseIncrement:
    table: Followed
    contract: Contract
    cursor: Cursor

    def __post_init__(self) -> None:
        selection, columns = self.contract.selection, self.table.columns
        wanted, self.where = selection.watermark_field or "", selection.where
        if not (name := find(wanted, columns)):
            raise SpecError(
                f"the source has no watermark column '{wanted}'", self.where, suggest(wanted, columns)
            )
        self.name, self.kind, field = name, columns[name], self.contract.field(name)
        if not (self.kind.is_temporal or self.kind.is_numeric) or (field and field.masking):
            message = f"the watermark '{name}' is {'masked' if field and field.masking else self.kind}"
            raise SpecError(
                message, self.where, "Name a timestamp, date or number that may be stored as it is."
            )
        if selection.overlap and isinstance(selection.overlap, Decimal) == self.kind.is_temporal:
            hint = f"Write it like {'10m' if self.kind.is_temporal else '1000'}."
            raise SpecError(
                f"watermark_overlap does not suit '{name}', which is {self.kind}", self.where, hint
            )
        self.way = f"{name.lower()} of {self.table.name}"

    def batch(self) -> Batch | NothingNew:
        before, is_backfill = self.cursor.position, bool(self.contract.selection.backfill)
        if before is not None and before.get("way") != self.way:
            message = f"{self.table.name} is not the source, or the watermark, that the earlier runs followed"
            raise RunError(message, self.where, START_AGAIN)
        before = None if before and before.get("unread") else before
        old = _parsed(before["low"], self.kind) if before else None
        high = self._highest(old)
        low = self._lowered(high, old)
        below = 0 if old is None else self.table.count(self._compared("<", old))
        flags = {_IS_AHEAD: self._from(old), _STAYS: self._from(low)}
        read = self.table.fetch("" if is_backfill or old is None else self._from(old), flags)
        ahead = read.frame.where(f"{_IS_AHEAD} = 1")
        total, staying = ahead.selectExpr("count(*)", f"count_if({_STAYS} = 1)").collect()[0]
        fresh = self._unseen(ahead, before)
        warnings = (*read.warnings, *self._late(below, before))
        is_new = bool(total) and (fresh is ahead or not fresh.isEmpty())
        whole = replace(read, frame=read.frame.drop(*flags), warnings=warnings)
        if is_backfill:
            whole = replace(whole, position=before or {"way": self.way, "unread": True})
        if before and not is_new:
            return whole if is_backfill else NothingNew(warnings, {**before, "below": below})
        position = {
            "way": self.way,
            "low": None if low is None else str(low),
            "below": below + total - staying,
            "columns": self._signature,
            "seen": self.cursor.keep_seen(self._digests(ahead.where(f"{_STAYS} = 1"))) if staying else None,
        }
        detected = read.detected | {"watermark": None if high is None else str(high)}
        found = replace(
            whole, frame=fresh.drop(*flags), position=position, detected=detected, pinned=fresh is ahead
        )
        return replace(whole, unread=Unread(found)) if is_backfill else found

    def _highest(self, old: Watermark | None) -> Watermark | None:
        """A time in the future is passed over, or one mistyped row would hide all that follow."""
        bounds: dict[str, Watermark] = {">=": Decimal(-(10**37)), "<=": Decimal(10**37)}
        if self.kind.is_temporal:
            bounds = {">=": datetime.datetime(1000, 1, 1), "<=": now().replace(tzinfo=None)}
        bounds |= {} if old is None else {">=": old}
        condition = " AND ".join(self._compared(sign, value) for sign, value in bounds.items())
        return _parsed(self.table.highest(self.name, condition), self.kind)

    def _lowered(self, high: Watermark | None, old: Watermark | None) -> Watermark | None:
        overlap, low = self.contract.selection.overlap, high
        if isinstance(high, Decimal) and isinstance(overlap, Decimal):
            low = Context(prec=80).subtract(high, overlap)
        elif isinstance(high, datetime.date) and isinstance(overlap, datetime.timedelta):
            # A date stands for its whole day, so any overlap reaches into the day before.
            low = high - (datetime.timedelta(-(-overlap // _DAY)) if self.kind == DATE else overlap)
        return max((mark for mark in (low, old) if mark is not None), default=None)

    def _compared(self, sign: str, value: Watermark) -> str:
        return f"{self.table.quote(self.name)} {sign} {self.table.constant(value)}"

    def _from(self, low: Watermark | None) -> str:
        """A row with no watermark may be new at any time."""
        return (
            "1 = 1"
            if low is None
            else f"({self._compared('>=', low)} OR {self.table.quote(self.name)} IS NULL)"
        )

    def _late(self, below: int, before: Position | None) -> list[Problem]:
        if not before or below <= before["below"]:
            return []
        message = (
            f"rows whose '{self.name}' is below {before['low']} have arrived too late, and are not read: "
            f"{below - before['below']:,}"
        )
        return [warning(message, self.where, f"Raise watermark_overlap. To get them now: {START_AGAIN}")]

    def _unseen(self, rows: DataFrame, before: Position | None) -> DataFrame:
        """Of equal rows, as many as there are more than before. A change of columns changes every digest."""
        is_alike = before and before["columns"] == self._signature
        if not (before and before["seen"]) or (self.contract.target.is_keyed and not is_alike):
            return rows
        if (seen := self.cursor.seen(before["seen"])) is None:
            message = f"the record of the rows that the last batch read from {self.table.name} is gone"
            raise RunError(message, self.where, START_AGAIN)
        name = ROW_DIGEST if is_alike else KEY_DIGEST
        counted = seen.groupBy(F.col(name).alias(_DIGEST)).agg(F.count("*").alias(_COPIES))
        joined = rows.withColumn(_DIGEST, F.expr(self._digest_sql(rows)[name])).join(counted, _DIGEST, "left")
        copy = F.expr(f"row_number() OVER (PARTITION BY {_DIGEST} ORDER BY {_DIGEST})")
        more = joined.where(f"{_COPIES} IS NOT NULL").withColumn(_COPY, copy).where(f"{_COPY} > {_COPIES}")
        return joined.where(f"{_COPIES} IS NULL").unionByName(more.drop(_COPY)).drop(_DIGEST, _COPIES)

    def _digests(self, rows: DataFrame) -> DataFrame:
        return rows.selectExpr(*(f"{sql} AS {name}" for name, sql in self._digest_sql(rows).items()))

    def _digest_sql(self, rows: DataFrame) -> dict[str, str]:
        def text(name: str, kind: DataType) -> str:
            value = identifier(name)
            return f"string(unix_micros({value}))" if kind.kind == "timestamp" else as_text(value, kind)

        def digest(texts: list[str]) -> str:
            return f"unhex(left(sha2(to_json(array({', '.join(texts)})), 256), 32))"

        texts = {name: text(name, kind) for name, kind in self.table.columns.items()}
        odd = [f"to_json({hidden.ODD})"] if hidden.ODD in rows.columns else []
        return {
            ROW_DIGEST: digest([*texts.values(), *odd]),
            KEY_DIGEST: digest([texts[name] for name in (*self.table.key, self.name)]),
        }

    @property
    def _signature(self) -> str:
        described = [(name, str(kind)) for name, kind in self.table.columns.items()]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:16]


def _parsed(text: str | None, kind: DataType) -> Watermark | None:
    """From the database's text, in a session in UTC, or from our own.

    >>> print(_parsed("2024-01-05 10:00:00.12+00", DataType("timestamp")))
    2024-01-05 10:00:00.120000
    """
    if text is None or not kind.is_temporal:
        return None if text is None else Decimal(text)
    if kind == DATE:
        return datetime.date.fromisoformat(text[:10])
    fraction = text[20:].partition("+")[0] if text[19:20] == "." else ""
    return datetime.datetime.fromisoformat(f"{text[:19]}.{fraction[:6]:0<6}")
