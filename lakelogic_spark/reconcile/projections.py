"""The projections that hash two tables and that classify their rows, value by value.

They are lists of expressions rather than queries, because a comparison makes no views. Both sides meet
in one window per key, not in a join, which a repeated key would multiply.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from lakelogic_spark.reconcile.columns import Pair, Pairing
from lakelogic_spark.sql.hashing import row_hash
from lakelogic_spark.sql.hidden import REASON
from lakelogic_spark.sql.quoting import identifier, literal
from lakelogic_spark.sql.text import MAX_EXAMPLE_LENGTH, as_text

KINDS = ("missing", "extra", "changed")
MAX_EXAMPLES = 20
"""Of each kind."""

_COPIES_AT_ONCE = 10_000
_KEY = "PARTITION BY key_hash, key ORDER BY value"
_WHOLE_KEY = f"OVER ({_KEY} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)"
_EQUAL_ROWS = f"OVER ({_KEY} RANGE BETWEEN CURRENT ROW AND CURRENT ROW)"

Projection = list[str]


@dataclass(frozen=True)
class Reconciliation:
    """Column number n has its form in `c<n>`, its text in `t<n>` and its measure in `m<n>`.

    `reasons` says, for the source and for the target, whether it has a `REASON` column.
    """

    pairing: Pairing
    reasons: tuple[bool, bool]

    @property
    def keys(self) -> dict[int, Pair]:
        return {n: pair for n, pair in enumerate(self.pairing.pairs) if pair.is_key}

    @property
    def values(self) -> dict[int, Pair]:
        return {n: pair for n, pair in enumerate(self.pairing.pairs) if not pair.is_key}

    def side(self, side: int) -> list[Projection]:
        """One side's rows in the common form, with `key_hash`. The source is side 0."""
        forms = [f"{pair.form[side]} AS c{n}" for n, pair in enumerate(self.pairing.pairs)]
        notes = [f"{sql[side]} AS {name}" for name, sql in self._notes().items()]
        reason = identifier(REASON) if self.reasons[side] else "CAST(NULL AS STRING)"
        # The side's number keeps an unreadable row from matching one that is unreadable in the same way.
        reason = f"concat('{side}', {reason}) AS reason"
        key_hash = row_hash([f"c{n}" for n in self.keys], last="reason" if any(self.reasons) else None)
        return [[*forms, *notes, reason], ["*", f"{key_hash} AS key_hash"]]

    def hashed(self) -> Projection:
        return ["key_hash", f"{row_hash([f'c{n}' for n in self.values], last='key_hash')} AS row_hash"]

    def packed(self, side: int) -> Projection:
        """One side's rows as they are shuffled. `sources` and `targets` count the copies on each side."""
        return [
            "key_hash",
            f"{_struct([*(f'c{n}' for n in self.keys), *(['reason'] if any(self.reasons) else [])])} AS key",
            f"{_struct([f'c{n}' for n in self.values])} AS value",
            f"{_struct(list(self._notes()))} AS notes",
            f"{1 - side}L AS sources",
            f"{side}L AS targets",
        ]

    def classified(self, sampled: str) -> list[Projection]:
        """Each row with its `kind`: NULL if it needs no mention, `tolerated`, or one of `KINDS`."""
        noted = bool(self._notes())
        neighbours = [
            "key_hash", "key", "value", "sources", "targets", *(["notes"] if noted else []),
            f"sum(sources) {_WHOLE_KEY} AS key_sources",
            f"sum(targets) {_WHOLE_KEY} AS key_targets",
            f"sum(sources - targets) {_EQUAL_ROWS} AS surplus",
            f"lag(sources) OVER ({_KEY}) IS NULL AS opens_key",
            f"lag(value) OVER ({_KEY}) AS previous_value",
            *([f"lag(notes) OVER ({_KEY}) AS previous_notes"] if noted else []),
        ]  # fmt: skip
        kind = (
            "CASE WHEN surplus = 0 THEN NULL "
            "WHEN key_sources = 1 AND key_targets = 1 THEN IF(opens_key, NULL, 'changed') "
            "WHEN opens_key OR NOT value <=> previous_value THEN IF(surplus > 0, 'missing', 'extra') END"
        )
        carried = ["key", "value", "previous_value", *(["notes", "previous_notes"] if noted else [])]
        repeated = "opens_key AND greatest(key_sources, key_targets) > 1 AS repeated"
        facts = [*carried, f"{kind} AS kind", "surplus", "sources", f"{sampled} AS sampled", repeated]
        changed = ", ".join(f"IF({self._differs(n)}, '{n}', NULL)" for n in self.values) or "''"
        listed = ["*", f"IF(kind = 'changed', concat_ws(',', {changed}), NULL) AS changed"]
        steps = [neighbours, facts, listed]
        settled = "IF(changed = '', 'tolerated', kind) AS kind"
        return [*steps, [*carried, settled, "surplus", "sources", "sampled", "repeated", "changed"]]

    def summarised(self) -> Projection:
        """What the summary groups by. Only the first rows of each kind in a partition carry an example."""
        # Each call has its own counter, which advances only when its branch is taken.
        early = f"(monotonically_increasing_id() & 8589934591) < {MAX_EXAMPLES}"
        chosen = "CASE kind " + " ".join(f"WHEN '{kind}' THEN {early}" for kind in KINDS) + " END"

        def texts(numbers: Sequence[int], row: str = "") -> str:
            return _array([f"left({self._text(n, row)}, {MAX_EXAMPLE_LENGTH})" for n in numbers])

        example = (
            f"named_struct('key', {texts(list(self.keys))}, 'row', {texts(list(self.values))}, "
            f"'other', IF(kind = 'changed', {texts(list(self.values), 'previous_')}, NULL), "
            f"'changed', changed, 'surplus', surplus, 'reason', {self._reason()})"
        )
        return [
            "kind", "changed", "sampled", "repeated", "sources",
            f"{self._reason()} IS NOT NULL AS unreadable",
            "IF(kind IS NULL, 0, abs(surplus)) AS copies",
            f"CASE WHEN {chosen} THEN {example} END AS example",
        ]  # fmt: skip

    def differences(self) -> list[Projection]:
        """From classified rows of `KINDS`, one row per differing row, with its values as text."""

        def texts(pairs: dict[int, Pair], row: str = "") -> str:
            names = _array([literal(pair.name) for pair in pairs.values()])
            return f"map_from_arrays({names}, {_array([self._text(n, row) for n in pairs])})"

        everything = dict(enumerate(self.pairing.pairs))
        names = _array([literal(pair.name) for pair in self.pairing.pairs])
        described = [
            "kind",
            f"{texts(self.keys)} AS key",
            f"IF(kind = 'changed', transform(split(changed, ','), n -> {names}[CAST(n AS INT)]), "
            f"{_array([])}) AS columns",
            f"{texts(everything)} AS row",
            f"IF(kind = 'changed', {texts(everything, 'previous_')}, NULL) AS other",
            f"{self._reason()} AS reason",
            "surplus",
        ]
        # In two steps, so that a row with millions of copies never needs an array of that length.
        batches = f"explode(sequence(abs(surplus), 1, -{_COPIES_AT_ONCE})) AS remaining"
        copies = f"explode(sequence(1, least(remaining, {_COPIES_AT_ONCE}))) AS copy"
        sides = ["IF(surplus > 0, row, other) AS source", "IF(surplus > 0, other, row) AS target"]
        return [described, ["*", batches], ["*", copies], ["kind", "key", "columns", *sides, "reason"]]

    def _notes(self) -> dict[str, tuple[str, str]]:
        """What travels beside the forms without being compared."""
        notes: dict[str, tuple[str, str]] = {}
        for n, pair in enumerate(self.pairing.pairs):
            notes |= {name: sql for name, sql in ((f"t{n}", pair.shown), (f"m{n}", pair.measure)) if sql}
        return notes

    def _reason(self) -> str:
        return "substr(key.reason, 2)" if any(self.reasons) else "CAST(NULL AS STRING)"

    def _text(self, n: int, row: str) -> str:
        pair = self.pairing.pairs[n]
        if pair.shown:
            return f"{row}notes.t{n}"
        return as_text(f"key.c{n}" if pair.is_key else f"{row}value.c{n}", pair.kind, utc=self.pairing.utc)

    def _differs(self, n: int) -> str:
        tolerance = self.pairing.pairs[n].tolerance
        unequal = f"NOT value.c{n} <=> previous_value.c{n}"
        if tolerance is None:
            return unequal
        a, b, limit = f"notes.m{n}", f"previous_notes.m{n}", literal(tolerance)
        if isinstance(tolerance, float):
            # As doubles, 1.01 - 1.00 is a little over 0.01; allow for the spacing of doubles at that size.
            slack = f"2.3E-16 * least(abs({a}), abs({b}), 1.7E308)"
            return f"{unequal} AND NOT coalesce(abs({a} - {b}) <= {limit} + {slack}, FALSE)"
        gap = f"try_subtract(greatest({a}, {b}), least({a}, {b}))"
        return f"{unequal} AND NOT coalesce({a} IS NOT NULL AND {b} IS NOT NULL AND {gap} <= {limit}, FALSE)"


def _struct(columns: list[str]) -> str:
    return f"struct({', '.join(columns)})" if columns else "0"


def _array(texts: list[str]) -> str:
    return f"array({', '.join(texts)})" if texts else "CAST(array() AS ARRAY<STRING>)"
