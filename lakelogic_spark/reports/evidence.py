"""What an HTML report shows beyond the JSON report: sample rows and SQL."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Statement:
    view: str
    phase: str
    label: str
    sql: str


@dataclass
class Details:
    """`samples` are quarantined rows by rule, as text under `columns`. `about` names a rule's columns."""

    statements: list[Statement] = field(default_factory=list)
    messages: dict[str, str] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    samples: dict[str, list[list[str | None]]] = field(default_factory=dict)
    about: dict[str, set[str]] = field(default_factory=dict)
