"""The tables that may hold a subject's rows: how to find those rows, and delete them."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakelogic_spark.compiler.quarantine import CONTRACT, OWN_COLUMNS, RAW, REPLAY, ROW_ID, stored_name
from lakelogic_spark.compiler.transforms.erasure import DIGEST, text_of
from lakelogic_spark.delta.erasures import digest_rows
from lakelogic_spark.delta.table import Table
from lakelogic_spark.errors import Problem, warning
from lakelogic_spark.spark.secrets import secret_row
from lakelogic_spark.spark.views import Views
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql import hidden
from lakelogic_spark.sql.digests import digest_sql
from lakelogic_spark.sql.quoting import any_of, identifier, identifiers, literal, literals
from lakelogic_spark.sql.text import WHITESPACE
from lakelogic_spark.sql.types import Columns
from lakelogic_spark.workflows.erase.keys import Key

_STORED = hidden.PREFIX + "stored"
_VALUE = hidden.PREFIX + "value"
_SHOWN = 10
_ESCAPING = (r"(\p{Punct})", r"\\$1")
_ERASED_ERROR = "(erased)"


@dataclass
class Search:
    """What all tables of one erasure are searched with: the `salts`, and the `names` of its contracts."""

    views: Views
    salts: Collection[str] = field(repr=False)
    names: Collection[str]
    _digests: dict[tuple[str, str, str], str] = field(default_factory=dict)

    def digests(self, key: Key, form: str) -> str:
        if (known := (key.given, key.form, form)) not in self._digests:
            rows = digest_rows(self.views.spark, key.digests(self.salts, form))
            self._digests[known] = self.views.add_input("digests", rows).sql
        return self._digests[known]

    def matches(self, key: Key, text: str, form: str | None = None) -> str:
        form = form or key.form
        return f"{digest_sql(text, form)} IN (SELECT {DIGEST} FROM {self.digests(key, form)})"

    def mentioning(self, rows: DataFrame, keys: Sequence[Key], text: str, before: str = "") -> DataFrame:
        """The rows whose `text` has a value as a word of its own, after a character of `before` if given."""
        values = sorted({value.strip(WHITESPACE).lower() for key in keys for value in key.values})
        listed = secret_row(self.views.spark, "listed", json.dumps(values))
        words = listed.selectExpr(f"explode(from_json(listed, 'ARRAY<STRING>')) AS {_VALUE}")
        start, end = (f"(?<=[{before}])" if before else r"(?<![\p{L}\p{N}])"), r"(?![\p{L}\p{N}])"
        quoted = f"regexp_replace({_VALUE}, {', '.join(map(literal, _ESCAPING))})"
        has_word = f"lower({text}) RLIKE concat({literal(start)}, {quoted}, {literal(end)})"
        return rows.join(words, F.expr(f"contains(lower({text}), {_VALUE}) AND {has_word}"), "left_semi")


class Holder:
    """A Delta table of a contract, in a `role`, with the keys that it has a column for."""

    def __init__(
        self, search: Search, contract: Contract, role: str, table: Table, keys: Sequence[Key]
    ) -> None:
        self.search, self.contract, self.role, self.table = search, contract, role, table
        self.columns, self.keys = table.columns(), keys
        self.texts = [(key, text) for key in keys if (text := self._text(key, self.columns))]

    def _text(self, key: Key, columns: Columns) -> str | None:
        return None if is_hidden(self.contract, key) else text_of(key.column, columns, f"{_STORED}.")

    def count(self) -> int:
        return self._count(self._matches()) if self.texts else 0

    def delete(self) -> None:
        """A MERGE, since the history would keep the values of a DELETE's condition."""
        for key, text in self.texts:
            if self._count(self.search.matches(key, text)):
                self.table.execute(
                    f"MERGE INTO {self.table.sql} AS {_STORED} USING {self.search.digests(key, key.form)} "
                    f"ON {digest_sql(text, key.form)} = {DIGEST} WHEN MATCHED THEN DELETE"
                )

    def doubts(self) -> Iterator[Problem]:
        """The rows that stay, though they may be the subject's."""
        for key, text in self.texts:
            is_cased = key.form == "text" and any(value.lower() != value.upper() for value in key.values)
            alike = (
                f"{self.search.matches(key, text, 'caseless')} AND NOT {self._matches()}" if is_cased else ""
            )
            if alike and (count := self._count(alike)):
                message = f"{self.table}: {_rows(count)} whose '{key.column}' differs from a key only in case"
                yield warning(message, hint="If it is the same subject, erase that spelling too.")

    def other_versions(self, memory: "Holder | None") -> int:
        """Under scd2, the versions that stay of the keys that lose one, and their records in the `memory`."""
        if not (self.contract.target.scd2 and self.texts):
            return 0
        key = identifiers(self.contract.target.key)
        flagged = f"SELECT {key}, {self._matches()} AS {_VALUE} FROM {self._from}"
        if memory and memory.texts:
            has_value = any_of(f"{text} IS NOT NULL" for _, text in memory.texts)
            flagged += f" UNION ALL SELECT {key}, {memory._matches()} FROM {memory._from} WHERE {has_value}"
        keys = f"SELECT count_if(NOT {_VALUE}) AS n FROM ({flagged}) GROUP BY {key} HAVING bool_or({_VALUE})"
        return int(self.table.spark.sql(f"SELECT sum(n) FROM ({keys})").collect()[0][0] or 0)

    @property
    def _from(self) -> str:
        return f"{self.table.sql} AS {_STORED}"

    def _matches(self) -> str:
        conditions = [self.search.matches(key, text) for key, text in self.texts]
        return f"({any_of(conditions or ['FALSE'])})"

    def _where(self, condition: str) -> DataFrame:
        return self.table.spark.sql(f"SELECT * FROM {self._from} WHERE {condition}")

    def _count(self, condition: str) -> int:
        return self._where(condition).count()


class QuarantineHolder(Holder):
    """A row has the names that its columns had when it failed, and other contracts may share the table."""

    def _text(self, key: Key, columns: Columns) -> str | None:
        if is_hidden(self.contract, key) and self.contract.quarantine.mask:
            return None
        cases = [
            f"WHEN {_had(name)} THEN {text}"
            for name in dict.fromkeys(reversed(key.trail.names))
            if (text := text_of(stored_name(name), columns, f"{_STORED}."))
        ]
        return f"CASE WHEN NOT {self._is_own} THEN NULL {' '.join(cases)} END" if cases else None

    def doubts(self) -> Iterator[Problem]:
        yield from super().doubts()
        yield from self._unsearched()
        yield from self._foreign()

    def _unsearched(self) -> Iterator[Problem]:
        """The rows that have no key column, and a value somewhere in their text."""
        lacks = any_of(f"NOT ({any_of(map(_had, set(key.trail.names)))})" for key in self.keys)
        unknown = self._where(f"{self._is_own} AND NOT {self._matches()} AND ({RAW} IS NOT NULL OR {lacks})")
        data = [f"CAST({identifier(name)} AS STRING)" for name in self.columns if name not in OWN_COLUMNS]
        for what, rows, text in (
            ("unparsed line", unknown.where(f"{RAW} IS NOT NULL"), RAW),
            ("row", unknown.where(f"{RAW} IS NULL" if self._sets_a_key else "FALSE"), _joined(data)),
        ):
            found = self.search.mentioning(rows, self.keys, text)
            if ids := [row[0] for row in found.select(ROW_ID).limit(_SHOWN).collect()]:
                count = len(ids) if len(ids) < _SHOWN else found.count()
                message = f"{self.table}: {count:,} {what}{'s' * (count != 1)} may hold a value, and stay"
                hint = f"Look at {ROW_ID} IN ({literals(ids)}), and delete those that are the subject's."
                yield warning(message + "s" * (count == 1), hint=hint)

    def _foreign(self) -> Iterator[Problem]:
        for key in self.keys:
            if text := text_of(stored_name(key.column), self.columns, f"{_STORED}."):
                foreign = f"{CONTRACT} NOT IN ({literals(self.search.names)})"
                if count := self._count(f"{foreign} AND {self.search.matches(key, text)}"):
                    message = f"{self.table}: {_rows(count)} of other contracts with such a '{key.column}'"
                    yield warning(message, hint="Erase with those contracts too, or with their identity.")

    @property
    def _is_own(self) -> str:
        return f"({_STORED}.{CONTRACT} <=> {literal(self.contract.name)})"

    @property
    def _sets_a_key(self) -> bool:
        """Whether a step takes a key out of other columns, which a row may not have lived to see."""
        return any(key.trail.settled for key in self.keys)


class RunLogHolder(Holder):
    """A run log has no column of the data, but a run's error may quote a key. That error is blanked."""

    def _text(self, key: Key, columns: Columns) -> str | None:
        return None

    def count(self) -> int:
        return self._quoting().count()

    def delete(self) -> None:
        errors = self._quoting().selectExpr(f"error AS {_VALUE}").distinct()
        member = literal(r'"error": "(?:[^"\\]++|\\.)*+"'), literal(f'"error": "{_ERASED_ERROR}"')
        self.table.execute(
            f"MERGE INTO {self.table.sql} USING {self.search.views.add_input('errors', errors).sql} "
            f"ON error = {_VALUE} AND contract = {literal(self.contract.name)} WHEN MATCHED THEN "
            f"UPDATE SET error = {literal(_ERASED_ERROR)}, "
            f"report = regexp_replace(report, {', '.join(member)})"
        )

    def _quoting(self) -> DataFrame:
        failed = self._where(f"contract = {literal(self.contract.name)} AND error IS NOT NULL")
        return self.search.mentioning(failed, self.keys, "error", before=r"""'"({\[ =""")


def is_hidden(contract: Contract, key: Key) -> bool:
    """Whether the column is masked in a way that leaves no value to find it by."""
    field = contract.field(key.column)
    return bool(field and field.masking and field.masking != "hash")


def _had(name: str) -> str:
    """Whether a quarantined row had this column."""
    members = {json.dumps(part, ensure_ascii=False) + ":" for part in (name, name.partition(".")[0])}
    return (
        f"({any_of(f'contains(lower({_STORED}.{REPLAY}), {literal(member)})' for member in sorted(members))})"
    )


def _joined(texts: Sequence[str]) -> str:
    return f"concat_ws(' ', {', '.join([*texts, RAW])})"


def _rows(count: int) -> str:
    return "1 row stays" if count == 1 else f"{count:,} rows stay"


HOLDERS: dict[str, Callable[..., Holder]] = {"quarantine": QuarantineHolder, "run log": RunLogHolder}
