"""A Kafka topic as a source. Its position is the offsets that the target's last commit reached."""

from functools import cached_property

from pyspark.sql import DataFrame

from lakelogic_spark.delta.attempts import START_AGAIN
from lakelogic_spark.delta.cursor import Cursor, Position
from lakelogic_spark.errors import Problem, RunError, SpecError, warning
from lakelogic_spark.sources.base import Batch, NothingNew, SpecSource
from lakelogic_spark.sources.kafka.broker import Broker, Extent, Offsets
from lakelogic_spark.sources.kafka.messages import MessageReader, Parsed
from lakelogic_spark.sources.kafka.offsets import as_offsets, backlog, capped, first_start, resumed
from lakelogic_spark.spark.errors import wrap_spark_errors
from lakelogic_spark.spec import topic
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.topic import Topic
from lakelogic_spark.sql.types import Columns, parse_type

_FORMAT = "kafka"
_WIDE_BATCH = 100_000


class KafkaSource(SpecSource):
    """One run's batches. A drain stops at the `goal`: the ends that the topic had at its first batch.

    The position names the `drain`, by its run id. A retry that `resumes` it goes on to the same goal.
    """

    has_increments = True
    drain: str | None = None
    resumes = False
    goal: Offsets | None = None
    reached: Offsets | None = None
    _is_wide = False

    @property
    def topic(self) -> Topic:
        assert self.spec.topic
        return self.spec.topic

    @cached_property
    def broker(self) -> Broker:
        return Broker(self.topic.resolved_name(), self.topic.access(), self.topic.where)

    @property
    def left(self) -> int:
        """The offsets between the last batch and the goal."""
        return backlog(self.reached or {}, self.goal or {})

    def has_news(self) -> bool:
        """Whether the topic has changed since the last batch. The next ones go on to its new ends."""
        self.goal, self.resumes = None, False
        return self.broker.extent().end != self.reached

    @property
    def can_widen(self) -> bool:
        return bool(self.left) and not self._is_wide

    def widen(self) -> bool:
        """Let a batch whose columns did not suit the contract be followed by a larger try, once."""
        is_worth_it = self.can_widen
        self._is_wide = True
        return is_worth_it

    def read(self) -> Batch:
        raise SpecError(f"{self.name} can be read only as a contract's source", self.spec.where)

    def select(self, contract: Contract, cursor: Cursor) -> Batch | NothingNew:
        before = cursor.position
        if self.resumes and not (before and before.get("drain") == self.drain):
            return NothingNew()
        extent, name = self.broker.extent(), self.broker.topic
        self.name = topic.SCHEME + name
        if before is not None and before.get("way") != self.name:
            raise RunError(
                f"{self.name} is not the source that the earlier runs followed", self.spec.where, START_AGAIN
            )
        start, warnings = self._start(cursor, extent)
        if self.goal is None or warnings:
            self.goal = as_offsets(before["goal"]) if self.resumes and before and not warnings else extent.end
        goal = {part: min(self.goal.get(part, 0), end) for part, end in extent.end.items()}
        known = {key: parse_type(kind) for key, kind in (before or {}).get("types", {}).items()}
        # One commit must replace the whole target; and a dry run, which stays where it is, must see it all.
        limit = self.topic.max_offsets if cursor.is_moving and not cursor.is_afresh else None
        limit = max(limit, _WIDE_BATCH) if limit and self._is_wide and not known else limit
        with wrap_spark_errors(f"read {self.name}", self.spec.where):
            end, parsed = self._next(contract, start, goal, limit, known)
        self.goal, self.reached = goal, end
        position = self._position(extent, end, parsed.types if parsed else known)
        if parsed and not (parsed.readable or self._has_columns(contract, known)):
            message = (
                f"none of the {parsed.messages:,} messages of {self.name} is a JSON object, so the target's "
                "columns are unknown; they will be quarantined with the first one that is"
            )
            return NothingNew(
                (*warnings, warning(message, self.spec.where, "List the columns in the model."))
            )
        if not (parsed and parsed.messages):
            if cursor.is_incremental and not cursor.is_afresh:
                is_same = before and (before["id"], as_offsets(before["offsets"])) == (extent.id, end)
                return NothingNew(tuple(warnings), {} if is_same else position)
            return Batch(self.spark.range(0).select(), True, _FORMAT, position=position, is_blank=True)
        offsets = {str(part): {"from": start[part], "to": end[part]} for part in end}
        return Batch(
            parsed.rows,
            True,
            _FORMAT,
            {"format": _FORMAT, "location": self.name, "offsets": offsets},
            (*warnings, *parsed.warnings),
            position=position,
            is_blank=not parsed.readable,
            has_tombstones=bool(parsed.tombstones),
        )

    def _start(self, cursor: Cursor, extent: Extent) -> tuple[dict[int, int], list[Problem]]:
        if cursor.is_afresh or not cursor.is_incremental:
            expired = sum(extent.first.values())
            message = (
                f"the topic's first {expired:,} offsets have expired, so the target will lack their rows"
            )
            return dict(extent.first), [
                warning(message, self.spec.where)
            ] if expired and cursor.is_afresh else []
        before = cursor.position
        if before is None and self.topic.start != "earliest":
            before = cursor.origin(self._position(extent, first_start(self.topic, extent), {}))
        return resumed(self.topic, self.broker.topic, before, extent) if before else (dict(extent.first), [])

    def _next(
        self, contract: Contract, start: Offsets, goal: Offsets, limit: int | None, known: Columns
    ) -> tuple[dict[int, int], Parsed | None]:
        """A batch grows until it has something to load: offsets may be gaps, or of aborted transactions."""
        while backlog(start, end := capped(start, goal, limit)):
            reader = MessageReader(contract, self.expected, self.usage, known)
            parsed = reader.read(self._messages(start, end), self.name)
            is_enough = parsed.readable or (parsed.messages and self._has_columns(contract, known))
            if is_enough or limit is None or not backlog(end, goal):
                return end, parsed if parsed.messages else None
            limit *= 4
        return end, None

    def _has_columns(self, contract: Contract, known: Columns) -> bool:
        return bool(contract.fields or known or self.usage.has_target)

    def _messages(self, start: Offsets, end: Offsets) -> DataFrame:
        place = {"partition": topic.PARTITION, "offset": topic.OFFSET, "timestamp": topic.TIME}
        messages = self.broker.messages(self.spark, start, end)
        return messages.selectExpr(
            "key", "value", *(f"`{theirs}` AS {ours}" for theirs, ours in place.items())
        )

    def _position(self, extent: Extent, offsets: Offsets, types: Columns) -> Position:
        return {
            "way": self.name,
            "is_stream": True,
            "id": extent.id,
            "offsets": {str(part): offset for part, offset in offsets.items()},
            "drain": self.drain,
            "goal": {str(part): offset for part, offset in (self.goal or {}).items()},
            "types": {key: str(kind) for key, kind in types.items()},
        }
