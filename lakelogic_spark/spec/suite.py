"""Given/expect tests of one contract."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lakelogic_spark.errors import FilePosition, Problem, SpecError, suggest
from lakelogic_spark.spec.settings import Settings
from lakelogic_spark.sql.types import Columns, find

SOURCE = "source"


@dataclass(frozen=True)
class WrittenRow:
    """Values as they are written, by their column in lower case; nested ones as JSON."""

    texts: Mapping[str, str | None]
    written: Settings


@dataclass(frozen=True)
class Case:
    """One test. `inputs` has the rows of `SOURCE` and of each given link, by name in lower case."""

    name: str
    where: FilePosition
    inputs: Mapping[str, tuple[WrittenRow, ...]]
    accepted: tuple[WrittenRow, ...]
    quarantined: tuple[tuple[WrittenRow, frozenset[str]], ...]
    warned: Settings
    failed_dataset_rules: frozenset[str]


@dataclass(frozen=True)
class Suite:
    """A file of tests. `columns` are all that it names for each input, and `places` where it first does."""

    file: str
    contract: str
    columns: Mapping[str, Columns]
    places: Mapping[str, FilePosition]
    cases: tuple[Case, ...]
    part: str | None = None

    def require_links(self, declared: Iterable[str]) -> None:
        known = list(declared)
        unknown = [name for name in self.places if name != SOURCE and not find(name, known)]
        if unknown:
            raise SpecError(
                Problem(f"the contract has no link '{name}'", self.places[name], suggest(name, known))
                for name in unknown
            )
