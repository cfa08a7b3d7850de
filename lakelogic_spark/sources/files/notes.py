"""What the readers detected and warn of, gathered over many files."""

from collections.abc import Sequence

from lakelogic_spark.errors import FilePosition, Problem, warning
from lakelogic_spark.sources.files.encodings import Encoding
from lakelogic_spark.spark.files import File


class ReadNotes:
    """What was detected and what deserves a warning, gathered over many files."""

    _MAX_WARNINGS = 20

    def __init__(self, where: FilePosition | None) -> None:
        self._where = where
        self._detected: dict[str, list[object]] = {}
        self._warned: dict[tuple[str, str], dict[str, None]] = {}

    def detect(self, **facts: object) -> None:
        for name, value in facts.items():
            if value not in self._detected.setdefault(name, []):
                self._detected[name].append(value)

    def warn(self, file: File, problem: str, hint: str = "") -> None:
        self._warned.setdefault((problem, hint), {})[file.path] = None

    def encoding(self, files: Sequence[File], encoding: Encoding) -> None:
        self.detect(encoding=str(encoding))
        if not encoding.certain and encoding.name != "utf-8":
            for file in files:
                self.warn(file, f"not UTF-8, so read as {encoding}", "Set the option encoding to confirm it.")

    def detected(self) -> dict[str, object]:
        """Each fact's value, or the list of its values where files differ."""
        return {name: values[0] if len(values) == 1 else values for name, values in self._detected.items()}

    def warnings(self) -> list[Problem]:
        found = [
            warning(f"{list_paths(list(paths))}: {problem}", self._where, hint)
            for (problem, hint), paths in self._warned.items()
        ]
        if (extra := len(found) - self._MAX_WARNINGS) > 0:
            found[-extra:] = [warning(f"{extra:,} more warnings about single files", self._where)]
        return found


def list_paths(paths: Sequence[str]) -> str:
    """A few of the paths, for a message."""
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
