"""The keys to erase, and what they are called and look like in each contract. No message shows a value."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from lakelogic_spark.compiler.effects import effect_of
from lakelogic_spark.compiler.transforms.erasure import Trail, renamed, trail_of
from lakelogic_spark.errors import FilePosition, SpecError
from lakelogic_spark.spec import storage
from lakelogic_spark.spec.contract import Contract
from lakelogic_spark.sql.digests import as_number, digest
from lakelogic_spark.sql.text import WHITESPACE

MAX_KEYS = 100_000
MAX_BYTES = 20_000_000


def checked_keys(pairs: Iterable[tuple[str, object]]) -> dict[str, set[str]]:
    """The values by column, which is in lower case."""
    keys: dict[str, set[str]] = {}
    for column, value in pairs:
        if value is None or not str(value).strip(WHITESPACE):
            raise SpecError(f"a value for '{column}' is empty", hint="Is a variable unset?")
        keys.setdefault(column.strip().lower(), set()).add(str(value))
    if not keys:
        raise SpecError("there is no key to erase", hint="Pass --key COLUMN=VALUE, or --keys FILE.")
    if sum(map(len, keys.values())) > MAX_KEYS:
        raise SpecError(f"there are more than {MAX_KEYS:,} keys", hint="Erase them in parts.")
    return keys


def read_keys(path: str) -> list[tuple[str, str]]:
    """A CSV file of one column: its name, then its values."""
    hint = "Save it as UTF-8 CSV, with the column's name in the first line and one value in each other."
    try:
        data = storage.read(path, MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SpecError(f"{path} is larger than {MAX_BYTES:,} bytes", hint="Erase the keys in parts.")
        lines = csv.reader(io.StringIO(data.decode(json.detect_encoding(data)), newline=""), strict=True)
        rows = [(lines.line_num, cells) for cells in lines if "".join(cells).strip()]
    except OSError as error:
        raise SpecError(f"cannot read {path}: {error.strerror}", hint="Check its path.") from None
    except (UnicodeDecodeError, csv.Error):
        raise SpecError(f"{path} is not a CSV file of keys", hint=hint) from None
    for position, (line, cells) in enumerate(rows):
        if "".join(cells[1:]).strip() or (not position and set(cells[0]) & set(";\t|=@")):
            raise SpecError("this line is not one name or value", FilePosition(path, line), hint)
    if len(rows) < 2:
        raise SpecError(f"{path} has no value below its header", hint=hint)
    return [(rows[0][1][0], cells[0]) for _, cells in rows[1:]]


@dataclass
class Key:
    """The `values` to erase from one column of one contract. The user's name for it is `given`."""

    given: str
    trail: Trail
    values: set[str] = field(repr=False)
    form: str = "text"

    @property
    def column(self) -> str:
        return self.trail.names[-1]

    def digests(self, salts: Iterable[str], form: str | None = None) -> set[str]:
        """Of each value, and of its hashes: an earlier layer may have hashed a column that is not masked."""
        form = form or self.form
        spellings = {text for value in self.values for text in _spellings(value, form)}
        hashes = (
            hashlib.sha256(os.fsencode(salt + text)).hexdigest() for salt in salts for text in spellings
        )
        return {digest(text, form) for text in (*self.values, *hashes)}


def _spellings(value: str, form: str) -> set[str]:
    plain = value.strip(WHITESPACE)
    if form == "number" and (number := as_number(plain)) is not None:
        return {value, plain, f"{number:f}".rstrip("0").removesuffix(".")}
    return {value, plain, *((plain.lower(), plain.upper()) if form == "caseless" else ())}


def keys_by_contract(
    contracts: Sequence[Contract], feeds: Iterable[tuple[int, int]], keys: Mapping[str, set[str]]
) -> list[list[Key]]:
    """Each contract's keys. `feeds` pairs the position of a contract with that of one that reads its target.

    A column that a later layer renames is followed up and down those pairs.
    """
    found: list[list[Key]] = [[] for _ in contracts]
    for given, values in keys.items():
        trails = {n: trail_of(contract, given) for n, contract in enumerate(contracts)}
        pending = [n for n, trail in trails.items() if set(trail.names) != {given}]
        named = set(pending)
        for known in pending:
            for upstream, downstream in feeds:
                other = upstream if known == downstream else downstream
                if known not in (upstream, downstream) or other in named or contracts[other].field(given):
                    continue
                if other == downstream:
                    trails[other] = _from_source(contracts[other], trails[known].names[-1])
                elif not trails[known].settled:
                    trails[other] = trail_of(contracts[other], trails[known].names[0])
                named.add(other)
                pending.append(other)
        for position, trail in trails.items():
            found[position].append(Key(given, trail, values))
    return found


def _from_source(contract: Contract, name: str) -> Trail:
    for step in contract.steps:
        name = renamed(name, effect_of(step).renames)
    return trail_of(contract, name)
