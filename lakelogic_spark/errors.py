"""What went wrong, where, and what to do about it."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_secrets: set[str] = set()
SECRET_NAME = r"\w*(?:pas+w\w*|pwd|token|secret\w*|credentials?|(?:api|access|account|private)_?key)|sig"
"""A pattern for the names of settings whose values are secret."""
_WRITTEN_SECRET = re.compile(
    rf"""(?i)(\b(?:{SECRET_NAME})["']?\s*[:=](?![\s"']*(?:\$\{{|\{{\{{secrets/))\s*|//[^/:@\s]+:(?=[^/\s$]+@)).+"""
)
# The URL of a receiver of alerts is its password.
_RECEIVER = re.compile(
    r"(?i)(\b(?!s3|abfs|wasb|gs:|adl|dbfs|file|hdfs|kafka|postgres|mysql|mariadb)(?<!jdbc:)[a-z]\w*://).+"
)
_ORDINARY = re.compile(r"[A-Za-z_-]{0,10}\d{0,4}")


def keep_secret(value: str) -> str:
    """Remember a password or token, so that `scrub` removes it from all that we print."""
    if value:
        _secrets.add(value)
    return value


def scrub(text: str, *, foreign: bool = False) -> str:
    """Replace every remembered secret with `***`.

    One that could be an ordinary word, such as `postgres`, is replaced only where it stands as a secret,
    or anywhere as a word of a `foreign` text, such as a driver's message. Else it would blot out paths.
    """
    for secret in sorted(_secrets, key=len, reverse=True):
        if not _ORDINARY.fullmatch(secret):
            text = text.replace(secret, "***")
        elif secret in text:
            before = (
                rf"""\b(?i:{SECRET_NAME})["']?\s*[:=]\s*["']?|[:/](?={secret}@)"""
                + r"|(?<![\w/.-])" * foreign
            )
            text = re.sub(rf"({before}){secret}(?![\w/])", r"\1***", text)
    return text


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of, if any."""
    by_folded = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_folded, n=1, cutoff=0.6)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the nearest choice, or lists the choices when none is near.

    >>> suggest("sortby", ["on", "sort_by"])
    "Did you mean 'sort_by'?"
    >>> suggest("x", ["asc", "desc"])
    'Choose from: asc, desc.'
    """
    known = list(choices)
    if match := nearest(word, known):
        return f"Did you mean '{match}'?"
    if not known:
        return "There are none to choose from."
    return f"Choose from: {', '.join(known[:30])}{', ...' if len(known) > 30 else '.'}"


@dataclass(frozen=True)
class FilePosition:
    """A place in a YAML file. Lines and columns count from 1; `text` is that line."""

    file: str
    line: int = 1
    column: int = 1
    text: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Problem:
    """One error or warning: the problem, its place and its remedy.

    A message may quote the data. `shareable` is a wording that surely does not, for alerts.
    """

    message: str
    location: FilePosition | None = None
    hint: str = ""
    severity: str = "error"
    shareable: str = ""

    def brief(self) -> str:
        """The problem on one line, as reports hold it."""
        place = f"{self.location}: " if self.location else ""
        return scrub(f"{place}{self.message}" + (f". {self.hint}" if self.hint else ""))

    def __str__(self) -> str:
        place = self.location
        lines = [f"{f'{place}: ' if place else ''}{self.severity}: {self.message}"]
        if place and place.text.strip():
            start = max(0, place.column - 100)
            text = _RECEIVER.sub(r"\1***", _WRITTEN_SECRET.sub(r"\1***", place.text))
            lines.append(f"{place.line:>5} | {text[start : start + 160]}")
            lines.append(f"      | {' ' * (place.column - 1 - start)}^")
        if self.hint:
            lines.append(f"  {self.hint}")
        return scrub("\n".join(lines))


def shareable(message: str, location: FilePosition | None = None, hint: str = "") -> Problem:
    """An error whose message holds no value from the data."""
    return Problem(message, location, hint, shareable=message)


def warning(message: str, location: FilePosition | None = None, hint: str = "") -> Problem:
    """A problem that does not stop the work."""
    return Problem(message, location, hint, "warning")


class LakelogicError(Exception):
    """The root of our errors. `report` is the report of the run that failed, if one had begun."""

    exit_code = 3

    def __init__(
        self, problem: str | Iterable[Problem], location: FilePosition | None = None, hint: str = ""
    ) -> None:
        self.problems = [Problem(problem, location, hint)] if isinstance(problem, str) else list(problem)
        self.report: Any = None
        super().__init__("\n".join(map(str, self.problems)))


def brief(error: LakelogicError) -> str:
    """An error as a report holds it: one line per problem."""
    return "\n".join(problem.brief() for problem in error.problems)


class DataError(LakelogicError):
    """The data failed: a gate, a conflicting link, or a row that user SQL raised on."""

    exit_code = 1


class Breach(DataError):
    """A service level stopped the batch."""


class SpecError(LakelogicError):
    """The YAML or the command is wrong. Nothing was written."""

    exit_code = 2


class RunError(LakelogicError):
    """The work could not run: missing input, Spark or storage."""

    exit_code = 3


def as_our_error(error: Exception) -> LakelogicError:
    """Return one of our errors as it is, and any other as the cause of a `RunError`."""
    if isinstance(error, LakelogicError):
        return error
    first_line = next(iter(str(error).strip().splitlines()), "")
    ours = RunError(
        f"{type(error).__name__}: {scrub(first_line, foreign=True)[:500]}",
        hint="Run again with --verbose to see where.",
    )
    ours.__cause__ = error
    return ours


class MissingInput(RunError):
    """Nothing exists at the location."""


class CommitConflict(RunError):
    """Another writer changed the table first, so this commit was not made."""
