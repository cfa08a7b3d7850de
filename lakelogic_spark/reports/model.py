"""The account of a run's rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Ledger:
    """Always `read - removed + added = quarantined + accepted`."""

    read: int = 0
    removed: int = 0
    added: int = 0
    quarantined: int = 0
    accepted: int = 0


@dataclass(frozen=True)
class StepCount:
    name: str
    phase: str
    rows_in: int
    rows_out: int


@dataclass
class RowRuleResult:
    name: str
    phase: str
    severity: str
    failed: int


@dataclass(frozen=True)
class DatasetRuleResult:
    """`check` is the generated name; `name` is the user's, else the same."""

    name: str
    check: str
    passed: bool
    value: Any
    severity: str = "error"
