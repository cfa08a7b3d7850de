"""Messages as rows, by the rules for JSON Lines. Any other message stays whole, with its cause."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from lakelogic_spark.compiler.casts import json_sql
from lakelogic_spark.compiler.casts.json_shape import MAX_DEPTH, MAX_NUMBER, TEXT
from lakelogic_spark.compiler.effects import Effects
from lakelogic_spark.compiler.output import generated_columns
from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.sources.base import Usage
from lakelogic_spark.sources.files.columns import flattened, without_null_values
from lakelogic_spark.sources.kafka.records import DELETE, NO_OBJECT, records_of
from lakelogic_spark.sources.kafka.shapes import Shapes
from lakelogic_spark.spec import topic
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.spec.read_options import read_options
from lakelogic_spark.sql import hidden, places
from lakelogic_spark.sql.quoting import identifier, literal, literals
from lakelogic_spark.sql.scanning import mentions, names_a_result
from lakelogic_spark.sql.types import STRING, Columns, DataType, find, typed_nulls

_SAMPLE, _EXAMPLES, _MAX_ROUNDS = 200, 200, 20
_PLACE = (topic.PARTITION, topic.OFFSET, topic.TIME)
_OP, _IS_TOMBSTONE, _STRANGE = (hidden.PREFIX + name for name in ("op", "is_tombstone", "strange"))
_KEY = rf"({TEXT})(?=\s*:)"
_WITHOUT_STRINGS = literal(rf'{_KEY}|("){TEXT[1:-1]}(")')
_ONLY_KEYS = literal(rf'{_KEY}|{TEXT}|[^"]++')
_NOT_STRICT = (
    f"the message is not strict JSON, has a number of over {MAX_NUMBER:,} digits, is nested more than "
    f"{MAX_DEPTH} levels deep, or is one of too many different shapes"
)


@dataclass(frozen=True)
class Parsed:
    """`rows` has one for each of the `messages`, of which some are `readable` and some `tombstones`.

    `types` are those of the keys of this batch and the earlier ones.
    """

    rows: DataFrame
    messages: int
    readable: int
    tombstones: int
    types: Columns
    warnings: tuple[Problem, ...]


@dataclass
class MessageReader:
    """Reads one batch. `known` are the types that earlier batches gave."""

    contract: Contract
    expected: Mapping[str, DataType]
    usage: Usage
    known: Columns
    _refused: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._shapes = Shapes(self.contract, self.expected, self.usage, self.known)
        self._named = _named_columns(self.contract)

    def read(self, messages: DataFrame, name: str) -> Parsed:
        """`messages` have a `key`, a `value`, our columns for their place, and may have `hidden.FILE`.

        A sample gives the shape, and they are parsed as they are staged; once more if that finds a new shape.
        """
        records = records_of(messages, self.contract)
        self._learn(
            _outlines(records.where("cause IS NULL").limit(_SAMPLE).selectExpr(f"text AS {_STRANGE}"))
        )
        rows = self.usage.keep(self._parsed(records))
        found = _outlines(rows, f"count_if({hidden.CAUSE} IS NULL)", f"count_if({_IS_TOMBSTONE})")
        if self._converge(rows, found):
            rows = self.usage.keep(self._parsed(records))
            found = _outlines(rows, f"count_if({hidden.CAUSE} IS NULL)", f"count_if({_IS_TOMBSTONE})")
        # The messages with no outline come first, and all readable ones are among them.
        readable, tombstones = found[0][3:] if found and found[0].outline is None else (0, 0)
        total = sum(row.copies for row in found) if len(found) < _EXAMPLES else rows.count()
        frame, warnings = self._finished(rows, name, is_blank=not readable)
        return Parsed(frame, total, readable, tombstones, self._shapes.remembered, tuple(warnings))

    def _learn(self, outlines: Sequence[Row]) -> None:
        for row in outlines:
            is_new = row.outline is not None and row.outline not in self._refused
            if is_new and (reason := self._shapes.admit(row.example)) is not None:
                self._refused[row.outline] = reason

    def _converge(self, rows: DataFrame, found: Sequence[Row]) -> bool:
        """Look at the records that did not fit, until none is left. Return whether the shape has grown."""
        first = self._shapes.shape.grammar()
        for _ in range(_MAX_ROUNDS):
            before = self._shapes.shape.grammar()
            self._learn(found)
            if (grammar := self._shapes.shape.grammar()) == before and len(found) < _EXAMPLES:
                break
            left = rows.where(f"NOT {_STRANGE} RLIKE {literal(grammar)}")
            is_refused = f"{_outline(_STRANGE)} IN ({literals(self._refused)})" if self._refused else "FALSE"
            found = _outlines(left.where(f"NOT {is_refused}"))
        return self._shapes.shape.grammar() != first

    def _parsed(self, records: DataFrame) -> DataFrame:
        """A record that does not fit the shape has its text in `_STRANGE`."""
        shape, record = self._shapes.shape, self._shapes.columns(self._shapes.shape)
        fits = f"text RLIKE {literal(shape.grammar())} AND NOT {record.repeats_a_key('text')}"
        checked = records.selectExpr("*", f"stack(1, cause IS NULL AND coalesce({fits}, FALSE)) AS is_record")
        own = {
            hidden.RAW: "IF(is_record, NULL, coalesce(value, ''))",
            hidden.CAUSE: "IF(is_record, NULL, coalesce(cause, ''))",
            _STRANGE: "IF(is_record OR cause IS NOT NULL, NULL, text)",
            _IS_TOMBSTONE: "value IS NULL",
            _OP: "op",
            topic.KEY: "key" if topic.KEY in self._named else "IF(is_record, NULL, key)",
            topic.CHANGED_AT: "changed_at" if topic.CHANGED_AT in self._named else "CAST(NULL AS TIMESTAMP)",
        }
        own |= {name: name for name in (*_PLACE, hidden.FILE) if name in records.columns}
        kept = [f"{sql} AS {name}" for name, sql in own.items()]
        if not record.types:
            return checked.selectExpr(*kept)
        expanded, columns = record.expanded("IF(is_record, text, NULL)", fits=shape)
        data = (f"{sql} AS {identifier(name)}" for name, sql in columns.items())
        return checked.selectExpr(*kept, expanded).selectExpr(*data, *own)

    def _finished(self, rows: DataFrame, name: str, *, is_blank: bool) -> tuple[DataFrame, list[Problem]]:
        """Every batch has the columns of the earlier ones, and those that the model lists."""
        spec, contract = self.contract.source, self.contract
        data = [n for n in rows.columns if not hidden.is_hidden(n) and not n.startswith(topic.COLUMN_PREFIX)]
        earlier = {n: kind for n, kind in self.known.items() if not find(n, data)}
        place = hidden.FILE if hidden.FILE in rows.columns else places.place(name, *_PLACE, _IS_TOMBSTONE)
        values = {n: identifier(n) for n in data} | {n: f"CAST(NULL AS {k.sql})" for n, k in earlier.items()}
        values |= {n: f"CAST(NULL AS {self._type_of_nulls(n).sql})" for n in self._shapes.only_null}
        values |= {n: n for n in (topic.KEY, *_PLACE, topic.CHANGED_AT) if n in self._named}
        values |= self._operation(values)
        values |= {hidden.MESSAGE_KEY: topic.KEY, hidden.FILE: place, hidden.RAW: hidden.RAW}
        values[hidden.CAUSE] = f"IF({_STRANGE} IS NULL, {hidden.CAUSE}, {self._cause()})"
        frame = rows.selectExpr(*(f"{sql} AS {identifier(n)}" for n, sql in values.items()))
        if wanted := spec.flatten_nested:
            wanted = (
                wanted
                if isinstance(wanted, bool)
                else tuple(n for n in wanted if find(n, values) or not is_blank)
            )
            frame = flattened(frame, wanted, self.expected, spec.where)
        frame = without_null_values(frame, read_options(spec.options, None, spec.where).null_values)
        absent = list(self._absent(frame.columns))
        hint = "Check its name, or add a rename step."
        said = [warning(f"no message has had '{n}', so it is NULL", contract.model_at, hint) for n in absent]
        return frame.selectExpr(
            *map(identifier, frame.columns), *typed_nulls({n: self._type_of_nulls(n) for n in absent})
        ), ([] if is_blank else said)

    def _absent(self, present: Sequence[str]) -> Iterator[str]:
        """The model's columns that no message has had, bar those that a query or Python may make."""
        contract = self.contract
        generated = generated_columns(contract)
        queries = [effect.query for effect in Effects(contract).of(contract.steps) if effect.query]
        read = set[str]().union(*map(mentions, queries))
        for name in (name for name in self.expected if not (find(name, present) or contract.python_steps)):
            is_read = name.lower() in read and "join" not in read
            is_sourced = not queries or (is_read and not any(names_a_result(sql, name) for sql in queries))
            if is_sourced and "." not in name and name.lower() not in generated:
                yield name

    def _type_of_nulls(self, name: str) -> DataType:
        """Text suits all SQL but that which looks inside a value."""
        wanted = self.expected.get(find(name, self.expected) or "", STRING)
        return wanted if wanted.is_nested else STRING

    def _operation(self, values: Mapping[str, str]) -> dict[str, str]:
        """The column of the operation, in which a tombstone has a delete's code."""
        deletes, source = self.contract.target.deletes, self.contract.source.topic
        assert source
        if not deletes:
            return {topic.OPERATION: _OP} if source.is_debezium else {}
        name = Effects(self.contract).first_name(deletes.op_field)
        name = find(name, values) or name
        code = literal(DELETE if DELETE in deletes.values else deletes.values[0])
        own = "'u'" if name == topic.OPERATION else f"CAST({values.get(name, 'NULL')} AS STRING)"
        return {name: f"IF({_OP} = '{DELETE}', {code}, coalesce({_OP}, {own}))"}

    def _cause(self) -> str:
        text = _STRANGE
        reasons = {outline: reason for outline, reason in self._refused.items() if reason}
        entries = ", ".join(f"{outline}L, {literal(reason)}" for outline, reason in reasons.items())
        general = (
            f"CASE WHEN NOT {json_sql.is_object(text)} THEN {literal(NO_OBJECT)} "
            f"WHEN {json_sql.repeats_a_key(text)} THEN 'the message has the same key twice, ignoring case' "
            f"ELSE {literal(_NOT_STRICT)} END"
        )
        return (
            f"coalesce(try_element_at(map({entries}), {_outline(text)}), {general})" if reasons else general
        )


def _outline(text: str) -> str:
    """A number shared by records that differ only in their values; NULL for what is no record."""
    keys = f"regexp_replace({text}, {_ONLY_KEYS}, '$1')"
    return f"CASE WHEN {text} IS NOT NULL THEN {json_sql.outline(text)} ^ xxhash64({keys}) END"


def _outlines(rows: DataFrame, *figures: str) -> list[Row]:
    """Each `outline` of `_STRANGE`, commonest first, with its `copies` and an `example` less strings."""
    example = (
        f"CASE WHEN {_STRANGE} IS NOT NULL THEN regexp_replace({_STRANGE}, {_WITHOUT_STRINGS}, '$1$2$3') END"
    )
    outlined = rows.selectExpr("*", f"{_outline(_STRANGE)} AS {hidden.PREFIX}outline")
    grouped = outlined.groupBy(F.col(f"{hidden.PREFIX}outline").alias("outline"))
    shown = f"min(IF({hidden.PREFIX}outline IS NULL, NULL, {example})) AS example"
    found = grouped.agg(*map(F.expr, ("count(*) AS copies", shown, *figures)))
    return found.orderBy(F.col("outline").isNotNull(), F.desc("copies"), "outline").limit(_EXAMPLES).collect()


def _named_columns(contract: Contract) -> set[str]:
    """Those of our columns that the contract names anywhere. Only they are added to the rows."""
    rules = (*contract.row_rules, *contract.dataset_rules)
    written = [
        contract.other_settings,
        *(step.settings for step in contract.steps),
        *(r.settings for r in rules),
    ]
    text = str(
        [*written, *(rule.columns for rule in rules), *(field.name for field in contract.fields)]
    ).lower()
    return {name for name in (topic.KEY, *_PLACE, topic.CHANGED_AT) if name in text}
